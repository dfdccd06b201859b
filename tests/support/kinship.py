"""Access to the kinship that an analysis reads."""

import cnvscale
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.options.qc import QcOptions
from cnvscale.pipeline.cohort import load_kinship
from tests.support.cohorts import create_calls


def ingest_samples(samples, first_id, path=None):
    """Return a cohort of `samples`, in which `first_id` has the only call."""
    return cnvscale.ingest(path, calls=create_calls((first_id, "1", 1, 20_000, "DEL")), samples=samples, build="hg19")


def get_kinship(cohort, **options):
    """Map each pair of sample IDs, in sorted order, to its kinship. Return None if the cohort has no source of it."""
    ids = cohort.samples["sample_id"]
    pairs = load_kinship(cohort.samples, SampleIndex.from_ids(ids), QcOptions.from_keywords(**options), cohort)
    if pairs is None:
        return None
    kinship = dict(zip(zip(ids[pairs["first"]], ids[pairs["second"]], strict=True), pairs["kinship"], strict=True))
    assert len(kinship) == pairs.height
    return kinship
