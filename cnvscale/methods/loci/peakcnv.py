"""PeakCNV: cluster the significant regions, and select the most independent region of each cluster.

The paper is "PeakCNV: A multi-feature ranking algorithm-based tool for genome-wide copy number variation-association
study".
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from cnvscale import limits
from cnvscale.arrays import Ints
from cnvscale.association.models.base import NullModel
from cnvscale.association.scan import ChromosomeScan
from cnvscale.errors import InputError
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.variants import VariantSet
from cnvscale.methods.loci.clusters import cluster_regions
from cnvscale.methods.loci.ir_score import compute_ir_scores, compute_uniqueness

_BOUNDS = {"start": pl.min("start"), "end": pl.max("end")}


class PeakSettings(NamedTuple):
    """The values of `--least-shared`, `--flank-share` and `--merge-distance`."""

    min_shared_fraction: float
    flank_fraction: float
    merge_distance: int


def find_peaks(
    model: NullModel, scan: ChromosomeScan, threshold: float, settings: PeakSettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the significant regions and the peaks of a scan of one type that has a p below `threshold`.

    Both have `lead`, the index of the segment with the smallest p, and `cluster`, which counts from 0.
    """
    segments = scan.variants.table.select("start", "end", log_p=scan.guarded_log_p).with_row_index("lead")
    regions = _merge_intervals(segments.filter(np.exp(scan.guarded_log_p) < threshold), max_gap=1)
    if regions.height > limits.MAX_PEAK_REGION_COUNT:
        raise InputError(
            f"One chromosome has {regions.height:,} significant regions of one type, and PeakCNV can cluster "
            f"{limits.MAX_PEAK_REGION_COUNT:,}. Use a smaller --alpha."
        )
    carriers = replace(scan.variants, matrix=scan.variants.matrix.drop_missing())
    matrix = VariantSet.from_intervals(carriers, regions, 0).matrix
    shared_counts = _count_shared_carriers(matrix.select_samples(model.trait.is_case))
    regions = _rank_regions(regions, shared_counts, settings).hstack(_count_carriers(model, matrix))

    # Each selected region absorbs its cluster's nearby regions, and then nearby peaks merge.
    selected = {name: pl.col(name).filter("selected").first().over("cluster") for name in ("start", "end", "ir_score")}
    gap = pl.max_horizontal(pl.col("start") - selected["end"], selected["start"] - pl.col("end"))
    candidates = regions.filter(gap <= settings.merge_distance)
    candidates = candidates.select("lead", "start", "end", "log_p", "cluster", selected["ir_score"])
    peaks = _merge_intervals(candidates, settings.merge_distance)
    return regions, peaks.hstack(_count_carriers(model, VariantSet.from_intervals(carriers, peaks, 0).matrix))


def _merge_intervals(rows: pl.DataFrame, max_gap: int) -> pl.DataFrame:
    """Merge sorted, disjoint intervals across gaps. Each result has the other columns of its smallest p."""
    group = (pl.col("start") - pl.col("end").shift() > max_gap).fill_null(True).cum_sum().alias("group")
    other_columns = pl.exclude(*_BOUNDS).get(pl.col("log_p").arg_min())
    return rows.group_by(group, maintain_order=True).agg(other_columns, **_BOUNDS).drop("group")


def _count_shared_carriers(matrix: GenotypeMatrix) -> Ints:
    """Return X'X."""
    sample_index, region = matrix.get_runs().expand_pairs()
    shape = matrix.variant_count, matrix.sample_count
    transposed = sparse.csr_array((np.ones(len(region), np.int32), (region, sample_index)), shape)
    return (transposed @ transposed.T).toarray()


def _rank_regions(regions: pl.DataFrame, shared_counts: Ints, settings: PeakSettings) -> pl.DataFrame:
    start, end, log_p = (regions[name].to_numpy() for name in ("start", "end", "log_p"))
    cluster = cluster_regions(start, end, shared_counts, settings.min_shared_fraction)
    scores, is_flank = np.zeros(len(cluster)), np.zeros(len(cluster), np.bool_)
    for members in (np.flatnonzero(cluster == index) for index in np.flatnonzero(np.bincount(cluster) > 1)):
        counts = shared_counts[np.ix_(members, members)]
        scores[members] = compute_ir_scores(compute_uniqueness(counts), np.diag(counts))
        # A flank's few unique cases are noise, whose low Kendall correlations would often give it the top score.
        is_contained = counts > settings.flank_fraction * np.diag(counts)[:, None]
        is_flank[members] = (is_contained & (log_p[members] < log_p[members, None])).any(axis=1)
    regions = regions.with_columns(cluster=cluster, ir_score=scores.round(9), flank=is_flank)
    top_lead = pl.col("lead").sort_by("flank", -pl.col("ir_score"), "log_p", "lead").first().over("cluster")
    return regions.with_columns(selected=pl.col("lead") == top_lead)


def _count_carriers(model: NullModel, matrix: GenotypeMatrix) -> pl.DataFrame:
    case_count = int((model.is_tested & model.trait.is_case).sum())
    control_count, case_carriers = int(model.is_tested.sum()) - case_count, matrix.sum_over_samples(model.trait.is_case)
    counts = pl.DataFrame({"region_cases": case_carriers, "region_controls": matrix.carrier_counts - case_carriers})
    return counts.with_columns(
        case_control_ratio=(pl.col("region_cases") / case_count) / (pl.col("region_controls") / control_count)
    )
