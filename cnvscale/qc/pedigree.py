"""Kinship coefficients of a pedigree, by the tabular method on a sparse matrix."""

import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.errors import InputError, format_values

log = logging.getLogger(__name__)

MIN_PEDIGREE_KINSHIP = 2.0**-8
"""That of third cousins."""
_CUTOFFS = (2.0**-40, 2.0**-16, 2.0**-12, 2.0**-8, 2.0**-5)
"""Intermediate coefficients below a cutoff count as 0. The first with which the matrix fits in memory is used."""
_MAX_ENTRY_COUNT = 24_000_000
_REMEDY = "Correct the parent IDs with `cnvscale ingest --samples`, or pass --relatives ignore."


@dataclass(frozen=True)
class Pedigree:
    """The individuals of a pedigree: the samples, and then their absent parents as founders."""

    parents: Ints
    """Individuals by 2: the indices of the father and the mother, or -1 if unknown."""
    ids: pl.Series
    sample_count: int

    def compute_kinship(self) -> pl.DataFrame:
        """Return `first` <= `second` and `kinship` for the related pairs of samples, and for inbred samples."""
        order = self._sort_individuals()
        for cutoff in _CUTOFFS:
            first, second, kinship, diagonal = _tabulate_kinship(self.parents, order, cutoff, _MAX_ENTRY_COUNT)
            if len(diagonal):
                break
        else:
            child_counts = np.bincount(self.parents[self.parents >= 0])
            raise InputError(
                f"The pedigree has over {_MAX_ENTRY_COUNT:,} pairs of close relatives, and the parent "
                f"{self.ids[int(child_counts.argmax())]!r} has {child_counts.max():,} children. {_REMEDY}"
            )
        if cutoff > _CUTOFFS[0]:
            log.warning("The pedigree is too large for exact kinship, so terms below %.2g are omitted.", cutoff)
        is_kept = (kinship >= MIN_PEDIGREE_KINSHIP) & (first < self.sample_count) & (second < self.sample_count)
        inbred = np.flatnonzero(diagonal > 0.5).astype(np.int32)
        first, second = np.append(first[is_kept], inbred), np.append(second[is_kept], inbred)
        kinship = np.append(kinship[is_kept], diagonal[inbred])
        return pl.DataFrame(
            {"first": np.minimum(first, second), "second": np.maximum(first, second), "kinship": kinship}
        )

    def _sort_individuals(self) -> Ints:
        """Return the individuals that have a parent or a child, with parents before their children."""
        father, mother = self.parents.T
        for child in np.flatnonzero((father == mother) & (father >= 0))[:1].tolist():
            parent_id = self.ids[int(father[child])]
            raise InputError(f"Sample {self.ids[child]!r} has {parent_id!r} as both father and mother. {_REMEDY}")
        order, cycle = _sort_topologically(self.parents)
        if len(cycle):
            relation = "parent" if len(cycle) == 1 else f"ancestor, through {format_values(self.ids.gather(cycle[1:]))}"
            raise InputError(f"In the pedigree, sample {self.ids[int(cycle[0])]!r} is its own {relation}. {_REMEDY}")
        return order


@kernel
def _sort_topologically(parents: Ints) -> tuple[Ints, Ints]:
    """Return the postorder of a depth-first search from each child, and the first cycle, which is empty if none."""
    unvisited, finished = -1, -2
    stack_index = np.full(len(parents), unvisited, np.int32)
    order, stack, count = np.empty(len(parents), np.int32), np.empty(len(parents), np.int32), 0
    for root in range(len(parents)):
        if stack_index[root] == finished or max(parents[root, 0], parents[root, 1]) < 0:
            continue
        stack[0], stack_index[root], top = root, 0, 0
        while top >= 0:
            child = stack[top]
            for parent in parents[child]:
                if parent >= 0 and stack_index[parent] >= 0:
                    return order[:0], stack[stack_index[parent] : top + 1]
                if parent >= 0 and stack_index[parent] == unvisited:
                    top += 1
                    stack[top], stack_index[parent] = parent, top
                    break
            else:
                order[count], stack_index[child] = child, finished
                count, top = count + 1, top - 1
    return order[:count], stack[:0]


@kernel
def _tabulate_kinship(parents: Ints, order: Ints, cutoff: float, capacity: int) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the off-diagonal entries and the diagonal, or empty arrays if there are `capacity` entries or more.

    For j earlier than i in `order`, K[i, j] = (K[father, j] + K[mother, j]) / 2 and K[i, i] = (1 + K[father, mother])
    / 2. The entries of row i are contiguous, and those of column j are a linked list.
    """
    size, count = len(parents), 0
    rows, columns, values = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    next_in_column, column_heads = np.empty(capacity, np.int32), np.full(size, -1, np.int32)
    row_starts, row_stops = np.zeros(size, np.int32), np.zeros(size, np.int32)
    diagonal, sums, relatives = np.full(size, 0.5), np.zeros(size), np.empty(size + 1, np.int32)
    for child in order:
        relative_count = 0
        for role in range(2):
            parent = parents[child, role]
            if parent < 0:
                continue
            if role == 1:  # `sums` holds half of the father's row.
                diagonal[child] += sums[parent]
            relatives[relative_count] = parent
            relative_count += sums[parent] == 0
            sums[parent] += diagonal[parent] / 2
            for entry in range(row_starts[parent], row_stops[parent]):
                relatives[relative_count] = columns[entry]
                relative_count += sums[columns[entry]] == 0
                sums[columns[entry]] += values[entry] / 2
            entry = column_heads[parent]
            while entry >= 0:
                relatives[relative_count] = rows[entry]
                relative_count += sums[rows[entry]] == 0
                sums[rows[entry]] += values[entry] / 2
                entry = next_in_column[entry]
        row_starts[child] = count
        for relative in relatives[:relative_count]:
            if sums[relative] >= cutoff:
                rows[count], columns[count], values[count] = child, relative, sums[relative]
                next_in_column[count], column_heads[relative] = column_heads[relative], count
                count += 1
                if count == capacity:
                    return rows[:0].copy(), columns[:0].copy(), values[:0].copy(), diagonal[:0]
            sums[relative] = 0
        row_stops[child] = count
    return rows[:count], columns[:count], values[:count], diagonal
