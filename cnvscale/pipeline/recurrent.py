"""The tables of `call-recurrent`: carriers and frequencies, which need no trait."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.genome.intervals import CHROM_AS_NAME
from cnvscale.methods.recurrent.definitions import RecurrentCnv
from cnvscale.methods.recurrent.genotypes import RecurrentGenotypes
from cnvscale.options.recurrent import CallRecurrentOptions
from cnvscale.pipeline.cohort import Cohort, load_cohort, validate_cohort_options
from cnvscale.runtime.factory import open_runtime
from cnvscale.stats.proportions import estimate_proportions
from cnvscale.store.provenance import describe_analysis
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import QC, RECURRENT_CARRIERS, RECURRENT_CNVS


def count_recurrent_cnvs(
    snapshot: Snapshot, options: CallRecurrentOptions, definitions: Sequence[RecurrentCnv]
) -> Snapshot:
    """Commit the carriers and frequencies of a run without traits."""
    validate_cohort_options(snapshot, options)
    with open_result_store(options.out, options.analysis_name, snapshot.build) as results, open_runtime(options):
        cohort = load_cohort(snapshot, options)
        genotypes, carriers = genotype_cohort(cohort, definitions)
        rows = build_frequency_rows(genotypes, np.ones(cohort.samples.height, np.bool_))
        results.write_partitions({QC: cohort.qc, RECURRENT_CNVS: rows, RECURRENT_CARRIERS: carriers})
        return results.commit_partitions(options, describe_analysis(snapshot, options))


def genotype_cohort(cohort: Cohort, definitions: Sequence[RecurrentCnv]) -> tuple[RecurrentGenotypes, pl.DataFrame]:
    """Return the genotypes, and the rows of `recurrent_carriers`."""
    build = cohort.snapshot.build
    genotypes = RecurrentGenotypes.from_calls(cohort.calls, cohort.missing_runs, cohort.design, definitions, build)
    sample_index, cnv_index = genotypes.carriers
    return genotypes, pl.DataFrame([cohort.samples["sample_id"][sample_index], genotypes.table["cnv"][cnv_index]])


def build_frequency_rows(genotypes: RecurrentGenotypes, is_selected: Mask) -> pl.DataFrame:
    """Return each CNV's definition, and its counts and frequency in the selected samples."""
    carriers, sample_counts = genotypes.count_samples(is_selected)
    frequency = build_estimate_columns("frequency", estimate_proportions(carriers, sample_counts))
    return genotypes.table.with_columns(CHROM_AS_NAME, *frequency, carriers=carriers, sample_count=sample_counts)


def build_estimate_columns(name: str, estimates: Floats) -> list[pl.Series]:
    """Name the rows of an estimate and its limits. NaN becomes null."""
    names = name, f"{name}_lower", f"{name}_upper"
    return [pl.Series(each, values, nan_to_null=True) for each, values in zip(names, estimates, strict=True)]
