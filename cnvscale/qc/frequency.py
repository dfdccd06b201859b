"""The frequency filter: count the calls that match each call at 50% reciprocal overlap.

Comparing every pair would be quadratic in a hot spot's carrier count. But call (s, e) matches (s', e') exactly when

    2s' <= s + e <= 2e',    (e - s) / 2 <= e' - s' <= 2 (e - s),    2s <= s' + e' <= 2e,

which is a box in (s', e', e' - s', s' + e'). The range count on a bounding volume hierarchy adds whole subtrees at
once, and stops as soon as its lower and upper bounds are on the same side of the limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask, inlined, kernel
from cnvscale.qc.missing import CNV_KEY, get_missing_counts

_LEAF_SIZE = 8
_INFINITY = 2**40


@dataclass(frozen=True)
class CarrierCounter:
    """The calls and samples among which frequency is measured."""

    call_sets: Sequence[pl.DataFrame]
    """A CNV is common if it is so in any set. Within a set, a sample's calls of one type are disjoint."""
    sample_counts: Ints
    """The number of samples on each chromosome."""
    missing_counts: pl.DataFrame
    """For each CNV, the number of those samples that have no genotype."""

    def find_common_cnvs(self, cnvs: pl.DataFrame, max_frequency: float) -> Mask:
        """Flag the rows of `cnvs` that more than `max_frequency` of the genotyped samples carry. Singletons pass."""
        genotyped_counts = self.sample_counts[cnvs["chrom"].to_numpy()] - get_missing_counts(cnvs, self.missing_counts)
        max_counts = np.maximum(1, (max_frequency * genotyped_counts + 1e-9).astype(np.int64))
        groups = _partition_intervals(cnvs.with_row_index("row"), "row")
        is_common = np.zeros(cnvs.height, np.bool_)
        for calls in self.call_sets:
            for key, carriers in _partition_intervals(calls).items():
                if key in groups:
                    rows = groups[key]["row"].to_numpy()
                    is_common[rows] |= find_common_intervals(groups[key], carriers, max_counts[rows])
        return is_common


def _partition_intervals(intervals: pl.DataFrame, *columns: str) -> dict[tuple[object, ...], pl.DataFrame]:
    return intervals.select(*CNV_KEY, *columns).partition_by("chrom", "duplication", as_dict=True)


def find_common_intervals(queries: pl.DataFrame, calls: pl.DataFrame, max_counts: Ints) -> Mask:
    """Flag each query that more than its `max_counts` of the `calls` match. All have one chromosome and type."""
    start, end, query_start, query_end = (
        frame[name].to_numpy().astype(np.int64) for frame in (calls, queries) for name in ("start", "end")
    )
    is_common = np.zeros(queries.height, np.bool_)
    # Every match covers the query's midpoint, so the depth there is an upper bound that excludes most queries.
    starts, ends, min_limit = np.sort(2 * start), np.sort(2 * end), max_counts.min()
    if len(starts) <= min_limit or not (starts[min_limit:] <= ends[: len(ends) - min_limit]).any():
        return is_common
    midpoints = query_start + query_end
    depth = np.searchsorted(starts, midpoints, "right") - np.searchsorted(ends, midpoints, "left")
    rows = np.flatnonzero(depth > max_counts)
    rows = rows[np.argsort(_compute_z_order(query_start[rows], query_end[rows]))]
    points = np.column_stack([start, end, end - start, start + end])[np.argsort(_compute_z_order(start, end))]
    is_common[rows] = _query_tree(points, query_start[rows], query_end[rows], max_counts[rows])
    return is_common


@kernel
def _compute_z_order(start: Ints, end: Ints) -> Ints:
    """Return Morton codes (interleaved bits), so that sorting groups calls with similar starts and ends."""
    key = np.zeros(len(start), np.int64)
    for call in range(len(start)):
        for bit in range(28):
            key[call] |= (start[call] >> bit & 1) << 2 * bit + 1 | (end[call] >> bit & 1) << 2 * bit
    return key


@inlined
def _build_tree(points: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the bounding box (low, high) and point count of each node. Node n has children 2n and 2n + 1."""
    leaf_count = 1
    while leaf_count * _LEAF_SIZE < len(points):
        leaf_count *= 2
    low, high = np.full((2 * leaf_count, 4), _INFINITY), np.full((2 * leaf_count, 4), -_INFINITY)
    size = np.zeros(2 * leaf_count, np.int64)
    for point in range(len(points)):
        node = leaf_count + point // _LEAF_SIZE
        size[node] += 1
        for axis in range(4):
            low[node, axis] = min(low[node, axis], points[point, axis])
            high[node, axis] = max(high[node, axis], points[point, axis])
    for node in range(leaf_count - 1, 0, -1):
        size[node] = size[2 * node] + size[2 * node + 1]
        for axis in range(4):
            low[node, axis] = min(low[2 * node, axis], low[2 * node + 1, axis])
            high[node, axis] = max(high[2 * node, axis], high[2 * node + 1, axis])
    return low, high, size


@inlined
def _matches_box(low: Ints, high: Ints, row: int, start: int, end: int) -> bool:
    """Return whether every point of a box matches the call. With `low` and `high` swapped, whether any might."""
    return (
        2 * high[row, 0] <= start + end <= 2 * low[row, 1]
        and end - start <= 2 * low[row, 2]
        and high[row, 2] <= 2 * (end - start)
        and 2 * start <= low[row, 3]
        and high[row, 3] <= 2 * end
    )


@kernel
def _query_tree(points: Ints, starts: Ints, ends: Ints, max_counts: Ints) -> Mask:
    low, high, size = _build_tree(points)
    leaf_count = len(size) // 2
    queue = np.empty(len(size), np.int64)
    is_common = np.zeros(len(starts), np.bool_)
    for query in range(len(starts)):
        start, end, max_count = starts[query], ends[query], max_counts[query]
        if query > 0 and (start, end, max_count) == (starts[query - 1], ends[query - 1], max_counts[query - 1]):
            is_common[query] = is_common[query - 1]
            continue
        queue[0], head, tail = 1, 0, 1
        lower_bound, upper_bound = 0, len(points)
        while lower_bound <= max_count < upper_bound:
            node = queue[head]
            head += 1
            if size[node] == 0 or not _matches_box(high, low, node, start, end):
                upper_bound -= size[node]
            elif _matches_box(low, high, node, start, end):
                lower_bound += size[node]
            elif node < leaf_count:
                queue[tail], queue[tail + 1] = 2 * node, 2 * node + 1
                tail += 2
            else:
                first_point = (node - leaf_count) * _LEAF_SIZE
                for point in range(first_point, first_point + size[node]):
                    is_match = _matches_box(points, points, point, start, end)
                    lower_bound += is_match
                    upper_bound -= not is_match
        is_common[query] = lower_bound > max_count
    return is_common
