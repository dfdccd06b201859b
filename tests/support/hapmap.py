"""The 77 Illumina scans of HapMap samples in the public test data."""

import gzip

import numpy as np
import polars as pl
from scipy.io import netcdf_file

from cnvscale.simulation.trisomy import add_trisomy


def read_scans(public_data):
    """Return LRR and BAF, each of shape (scans, probes), the probe table and the sample table."""
    directory = public_data / "intensities/hapmap"
    lrr, baf, scan_ids = _read_variables(directory / "illumina_bl.nc.gz", "LogRRatio", "BAlleleFreq", "sampleID")
    scans = pl.read_csv(directory / "scan_annot.tsv", separator="\t", infer_schema=False)
    assert scans["scanID"].cast(int).to_list() == scan_ids.tolist()
    probes = pl.read_csv(directory / "snp_annot.tsv.gz", separator="\t", columns=["rsID", "chromosome", "position"])
    return lrr, baf, probes, scans.select(sample_id="scanID", family_id="family", sex="sex")


def read_raw_intensities(public_data):
    """Return X and Y, in the order of `read_scans`."""
    return _read_variables(public_data / "intensities/hapmap/illumina_qxy.nc.gz", "X", "Y")


def _read_variables(path, *names):
    with gzip.open(path) as file, netcdf_file(file, mmap=False) as data:
        return [
            np.where(data.variables[name][:] == -9999, np.nan, data.variables[name][:]).astype(float) for name in names
        ]


def to_long_format(lrr, baf, probes, sample_ids):
    """Return one row for each sample and probe."""
    rows = sample_ids.to_frame("sample_id").join(probes, how="cross", maintain_order="left_right")
    return rows.with_columns(lrr=pl.Series(lrr.ravel()), baf=pl.Series(baf.ravel()))


def add_trisomic_copies(lrr, baf, probes, scans, fraction=1.0):
    """Return intensities and samples for each scan and for a copy, in the same family, with a simulated trisomy 21."""
    is_on_21, trisomic_lrr, trisomic_baf = (probes["chromosome"] == 21).to_numpy(), lrr.copy(), baf.copy()
    trisomic_lrr[:, is_on_21], trisomic_baf[:, is_on_21] = add_trisomy(
        lrr[:, is_on_21], baf[:, is_on_21], np.full(len(lrr), fraction), np.random.default_rng(0)
    )
    samples = pl.concat([scans.with_columns(trisomy=0), scans.with_columns(pl.col("sample_id") + "+21", trisomy=1)])
    rows = to_long_format(np.vstack([lrr, trisomic_lrr]), np.vstack([baf, trisomic_baf]), probes, samples["sample_id"])
    return rows, samples
