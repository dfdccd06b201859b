"""Measure missing genotypes by CNV, and find the calls of CNVs with a high missing rate."""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.genome.overlaps import find_overlaps

MIN_MISSING_COUNT = 20
"""Do not filter a CNV with at most this many missing genotypes: they cannot cause a signal at any cohort size."""

CNV_KEY = ("chrom", "start", "end", "duplication")


def count_missing_runs(runs: pl.DataFrame) -> pl.DataFrame:
    """Return each distinct CNV of `runs`, with the number of samples that it is missing in as `people`."""
    return runs.group_by(CNV_KEY).agg(people=pl.col("sample_index").n_unique().cast(pl.Int64))


def select_poorly_genotyped_cnvs(missing_counts: pl.DataFrame, max_missing: float) -> pl.DataFrame:
    """Return the CNVs whose missing rate, `people` / `delivered_people`, exceeds `max_missing`.

    A CNV can have a row for each ingest batch. Each is evaluated separately, because a batch is often a stratum, and
    the samples of other batches would not dilute its bias.
    """
    high_rates = missing_counts.filter(pl.col("people") > max_missing * pl.col("delivered_people") + 1e-9)
    return high_rates.group_by(CNV_KEY).agg(pl.sum("people")).filter(pl.col("people") > MIN_MISSING_COUNT)


def get_missing_counts(intervals: pl.DataFrame, missing_counts: pl.DataFrame) -> Ints:
    """Return, for each interval, the maximum `people` of the CNVs of its type at 50% reciprocal overlap, or 0."""
    if missing_counts.is_empty():
        return np.zeros(intervals.height, np.int64)
    cnvs = intervals.select(CNV_KEY).unique()
    cnv_rows, count_rows = find_overlaps(cnvs, missing_counts, min_fraction=0.5)
    pairs = cnvs[cnv_rows].hstack(missing_counts[count_rows].rename(lambda name: f"other_{name}"))
    overlap = pl.min_horizontal("end", "other_end") - pl.max_horizontal("start", "other_start")
    matches = pairs.filter(2 * overlap >= pl.col("end") - pl.col("start"), duplication=pl.col("other_duplication"))
    counts = matches.group_by(CNV_KEY).agg(pl.max("other_people"))
    joined = intervals.select(CNV_KEY).join(counts, CNV_KEY, "left", maintain_order="left")
    return joined["other_people"].fill_null(0).to_numpy()
