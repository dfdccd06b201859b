"""The overlap join of half-open intervals."""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, kernel
from cnvscale.genome.exons import count_exon_bases
from cnvscale.genome.intervals import to_genome_positions


def find_overlaps(left: pl.DataFrame, right: pl.DataFrame, min_fraction: float = 0) -> tuple[Ints, Ints]:
    """Return the (left, right) row indices of each overlapping pair.

    Both frames have a `chrom` index and half-open `start` and `end`, in any row order. A pair overlaps by at least
    one base and at least `min_fraction` of the right interval. Pairs are sorted by left row, and then by the right
    interval's start, end and row. If `right` has `exons`, only their bases count.
    """
    if "exons" in right:
        left_rows, right_rows = find_overlaps(left, right.drop("exons"))
        start, end = (left[column].to_numpy()[left_rows] for column in ("start", "end"))
        covered_bases, exon_bases = count_exon_bases(right, right_rows, start, end)
        is_covered = covered_bases >= count_required_bases(exon_bases, min_fraction)
        return left_rows[is_covered], right_rows[is_covered]
    left_start, left_end, right_start, right_end = (
        to_genome_positions(intervals, column).to_numpy() for intervals in (left, right) for column in ("start", "end")
    )
    order = np.lexsort((right_end, right_start)).astype(np.int32)
    left_rows, first, stop = find_overlap_runs(
        np.arange(left.height, dtype=np.int32), left_start, left_end, right_start[order], right_end[order], min_fraction
    )
    run_lengths = stop - first
    sorted_rows = np.repeat(stop - np.cumsum(run_lengths), run_lengths)
    sorted_rows += np.arange(len(sorted_rows))
    return np.repeat(left_rows, run_lengths), order[sorted_rows]


@kernel
def count_required_bases(lengths: Ints, min_fraction: float) -> Ints:
    """Return the number of bases that make up `min_fraction` of each length, and at least 1."""
    # The tolerance keeps a rounding error in the product from requiring one more base.
    return np.maximum(1, np.ceil(lengths * min_fraction - 1e-6)).astype(np.int64)


@kernel
def find_overlap_runs(
    group: Ints, left_start: Ints, left_end: Ints, right_start: Ints, right_end: Ints, min_fraction: float
) -> tuple[Ints, Ints, Ints]:
    """Return runs (group, first, stop): the group's left intervals cover the right intervals `first:stop`.

    A group covers a right interval if its overlaps total at least one base and at least `min_fraction` of that
    interval. The left intervals of a group, such as one sample's calls, must be adjacent in the arrays and disjoint.
    Right intervals are sorted by start and may overlap. All positions are on one axis. The results are int32.
    """
    required_bases = count_required_bases(right_end - right_start, min_fraction)
    max_end = right_end.copy()
    for right in range(1, len(max_end)):
        max_end[right] = max(max_end[right], max_end[right - 1])
    covered_bases, last_group = np.zeros(len(max_end), np.int64), np.full(len(max_end), -1, np.int32)
    runs, run_count = np.empty((len(group) + 1, 3), np.int32), 0
    for left in range(len(group)):
        current_group, start, end = group[left], left_start[left], left_end[left]
        for right in range(np.searchsorted(max_end, start, "right"), len(max_end)):
            if right_start[right] >= end:
                break
            if last_group[right] != current_group:
                last_group[right], covered_bases[right] = current_group, 0
            previous_bases = covered_bases[right]
            covered_bases[right] += max(0, min(right_end[right], end) - max(right_start[right], start))
            if not previous_bases < required_bases[right] <= covered_bases[right]:
                continue
            if run_count and runs[run_count - 1, 0] == current_group and runs[run_count - 1, 2] == right:
                runs[run_count - 1, 2] += 1
                continue
            if run_count == len(runs):
                runs = np.concatenate((runs, runs))
            runs[run_count, 0], runs[run_count, 1], runs[run_count, 2] = current_group, right, right + 1
            run_count += 1
    return runs[:run_count, 0], runs[:run_count, 1], runs[:run_count, 2]
