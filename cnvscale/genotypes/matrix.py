"""The genotype matrix X of samples by variants, which is nonzero where the sample carries the variant.

X is never built. A call is one run of equal values, so a product with k columns costs O(calls x k) at any call length.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from cnvscale.arrays import Array, Floats, Ints, Mask
from cnvscale.genotypes import lane_sweeps, simd, sweeps

MAX_SUM = 2**31 - 3
"""The largest sum over a variant's carriers in `find_extreme_sums`, which must fit in 32 bits."""
_MAX_GROUP_ROWS = 1 << 21
_COUNTER_BITS = 32
_HIT_BUFFER_ROWS = 1 << 16


class Runs(NamedTuple):
    """For each run, sample `sample_index` carries the variants `first` to `stop - 1`."""

    sample_index: Ints
    first: Ints
    stop: Ints

    def expand_pairs(self) -> tuple[Ints, Ints]:
        """Return the sample index and the variant index of each nonzero genotype."""
        lengths = self.stop - self.first
        variants = np.arange(lengths.sum()) + np.repeat(self.stop - np.cumsum(lengths), lengths)
        return np.repeat(self.sample_index, lengths), variants


@dataclass(frozen=True)
class GenotypeMatrix:
    """X as the events at which runs start and end. `sweeps` describes the encoding."""

    sample_count: int
    offsets: Ints
    events: Ints
    missing: GenotypeMatrix | None = None
    """1 where the genotype is unknown, and X is then 0. Selections keep it, and products ignore it."""
    values: Ints | None = None
    """For each event, its run's genotype in 8 bits. None if all are 1. Methods that concern carriers ignore them."""

    @classmethod
    def from_runs(cls, sample_count: int, variant_count: int, runs: Runs, values: Ints | None = None) -> Self:
        """Encode runs and their nonzero genotypes. Runs must not be empty, and one sample's must not overlap."""
        sample_index, first, stop = (np.ascontiguousarray(field, np.int32) for field in runs)
        values = None if values is None else np.ascontiguousarray(values, np.int8)
        offsets, events, genotypes = sweeps.encode_runs(variant_count, sample_index, first, stop, values)
        return cls(sample_count, offsets, events, None, None if values is None else genotypes)

    @classmethod
    def concatenate_variants(cls, matrices: Sequence[GenotypeMatrix]) -> Self:
        """Concatenate the variants of matrices that have the same samples."""
        shifts = np.cumsum([0, *(len(matrix.events) for matrix in matrices)])
        offsets = [matrix.offsets[1:-1] + shift for matrix, shift in zip(matrices, shifts, strict=False)]
        events = np.concatenate([matrix.events for matrix in matrices])
        result = cls(matrices[0].sample_count, np.concatenate([shifts[:1], *offsets, shifts[-1:]]), events)
        if any(matrix.values is not None for matrix in matrices):
            result = replace(result, values=np.concatenate([matrix.get_values() for matrix in matrices]))
        if all(matrix.missing is None for matrix in matrices):
            return result
        return replace(result, missing=cls.concatenate_variants([matrix.get_missing() for matrix in matrices]))

    @property
    def variant_count(self) -> int:
        """The number of columns of X."""
        return len(self.offsets) - 2

    @cached_property
    def carrier_counts(self) -> Ints:
        """The number of carriers of each variant."""
        return sweeps.count_carriers(self.offsets, self.events)

    def count_new_carriers(self) -> Ints:
        """Return the number of runs that start at each variant, and at most its carrier count."""
        starts = (np.diff(self.offsets[:-1]) + np.diff(self.carrier_counts, prepend=0)) >> 1
        return np.minimum(starts, self.carrier_counts).astype(np.int32)

    @property
    def missing_counts(self) -> Ints:
        """The number of samples whose genotype is unknown, for each variant."""
        return np.zeros(self.variant_count, np.int32) if self.missing is None else self.missing.carrier_counts

    def get_missing(self) -> GenotypeMatrix:
        """Return `missing`, or a matrix of zeros if every genotype is known."""
        return self.missing or GenotypeMatrix(self.sample_count, np.zeros_like(self.offsets), self.events[:0])

    def drop_missing(self) -> Self:
        """Return the matrix with unknown genotypes counted as 0."""
        return self if self.missing is None else replace(self, missing=None)

    def get_values(self) -> Ints:
        """Return `values`, or ones for a matrix of 0 and 1."""
        return np.ones(len(self.events), np.int8) if self.values is None else self.values

    def drop_values(self) -> Self:
        """Return the matrix that is 1 for every carrier."""
        return self if self.values is None else replace(self, values=None)

    @cached_property
    def common_values(self) -> Ints:
        """For each variant, the genotype that all its carriers have, or 0 if they have several."""
        if self.values is None:
            return np.ones(self.variant_count, np.int8)
        return sweeps.find_common_values(self.offsets, self.events, self.values)

    @property
    def is_uniform(self) -> Mask:
        """Whether all carriers of each variant have one genotype."""
        return self.common_values != 0

    def get_runs(self, is_selected: Mask | None = None) -> Runs:
        """Return the runs over all variants, or over the selected ones renumbered, sorted by `stop`."""
        return self.get_valued_runs(is_selected)[0]

    def get_valued_runs(self, is_selected: Mask | None = None) -> tuple[Runs, Ints | None]:
        """Return `get_runs`, and the runs' genotypes if the matrix has `values`."""
        mask = np.ones(self.variant_count, np.bool_) if is_selected is None else np.ascontiguousarray(is_selected)
        *runs, values = sweeps.decode_runs(self.sample_count, self.offsets, self.events, self.values, mask)
        return Runs(*runs), None if self.values is None else values

    def _replace_events(self, offsets: Ints, events: Ints, values: Ints, missing: GenotypeMatrix | None = None) -> Self:
        return type(self)(self.sample_count, offsets, events, missing, None if self.values is None else values)

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the selected variants. Runs that cover none of them are dropped, so later sweeps cost less."""
        if (count := int(np.count_nonzero(is_selected))) == self.variant_count:
            return self
        missing = self.missing and self.missing.select_variants(is_selected)
        if not count:
            return self._replace_events(np.zeros(2, np.int64), np.empty(0, np.int32), np.empty(0, np.int8), missing)
        arrays = self.offsets, self.events, self.values, np.ascontiguousarray(is_selected)
        return self._replace_events(*sweeps.select_events(self.sample_count, *arrays), missing)

    def merge_variants(self, first: Ints) -> Self:
        """Keep the variants at the sorted indices `first`. Unlike `select_variants`, this keeps every event."""
        offsets = np.concatenate([[0], self.offsets[first + 1], self.offsets[-1:]])
        return replace(self, offsets=offsets, missing=self.missing and self.missing.merge_variants(first))

    def select_samples(self, is_selected: Mask) -> Self:
        """Return the same variants, with the genotypes of unselected samples set to 0."""
        if is_selected.all():
            return self
        missing = self.missing and self.missing.select_samples(is_selected)
        return self._replace_events(*sweeps.filter_events(self.offsets, self.events, self.values, is_selected), missing)

    def subtract_runs(self, other: GenotypeMatrix) -> Self:
        """Return the matrix that equals this one where `other` is 0, and is 0 elsewhere."""
        arrays = self.offsets, self.events, self.values, other.offsets, other.events
        return self._replace_events(*sweeps.subtract_events(self.sample_count, *arrays))

    def add_overlapping_runs(self, is_indicator: bool) -> Self:
        """Add up each sample's overlapping runs. With `is_indicator`, return 1 where their sum is nonzero."""
        arrays = self.offsets, self.events, self.get_values()
        offsets, events, values = sweeps.add_overlapping_runs(self.sample_count, *arrays, is_indicator)
        return type(self)(self.sample_count, offsets, events, None, None if is_indicator else values)

    def split_variants(self, variants: Ints, group_count: int) -> list[slice]:
        """Split `variants` into at least one chunk, so that `list_groups` returns a bounded number of rows for each."""
        row_counts = np.minimum(self.carrier_counts[variants], group_count * len(self._levels))
        bounds = np.flatnonzero(np.diff((np.cumsum(row_counts) - row_counts) // _MAX_GROUP_ROWS)) + 1
        return [slice(first, stop) for first, stop in pairwise([0, *bounds, len(variants)])]

    def list_groups(self, group: Ints, group_count: int, variants: Ints, values: Array) -> tuple[Ints, Ints, Floats]:
        """Return (bounds, group indices, rows of the carriers' mean value and count) for the groups with a carrier.

        `variants` must be sorted. Rows `bounds[j]` to `bounds[j + 1] - 1` belong to `variants[j]`.
        """
        return self._list_keys(None, range(1, 2), group, group_count, variants, values)

    def list_levels(
        self, group: Ints, group_count: int, variants: Ints, values: Array
    ) -> tuple[Ints, Ints, Ints, Floats]:
        """Do as `list_groups` for each pair of a group and a genotype: (bounds, group indices, genotypes, rows)."""
        levels = self._levels
        bounds, keys, rows = self._list_keys(self.values, levels, group, group_count, variants, values)
        level_indices, group_indices = np.divmod(keys, group_count)
        return bounds, group_indices, level_indices + levels.start, rows

    @cached_property
    def _levels(self) -> range:
        return (
            range(1, 2)
            if self.values is None
            else range(int(self.values.min(initial=1)), int(self.values.max(initial=1)) + 1)
        )

    def _list_keys(
        self, genotypes: Ints | None, levels: range, group: Ints, group_count: int, variants: Ints, values: Array
    ) -> tuple[Ints, Ints, Floats]:
        max_row_count = int(np.minimum(self.carrier_counts[variants], group_count * len(levels)).sum())
        keys, indices = (group_count, levels.start, len(levels)), variants.astype(np.int64)
        return sweeps.list_groups(self.offsets, self.events, genotypes, group, keys, indices, values, max_row_count)

    def sum_listed_groups(self, group: Ints, values: Array, variants: Ints, bounds: Ints, indices: Ints) -> Ints:
        """Sum integers of shape (samples, columns) over the carriers in each group that another matrix listed."""
        return sweeps.sum_listed_groups(self.offsets, self.events, group, values, variants, bounds, indices)

    def get_carriers(self, variant: int) -> Mask:
        """Return which samples have a nonzero genotype at one variant."""
        sample_indices = np.arange(self.sample_count, dtype=np.int32)
        return self.count_by_group(sample_indices, self.sample_count, np.array([variant]))[0] > 0

    def get_genotypes(self, variant: int) -> Ints:
        """Return one column of X."""
        runs, values = self.get_valued_runs(np.arange(self.variant_count) == variant)
        genotypes = np.zeros(self.sample_count, np.int8)
        genotypes[runs.sample_index] = 1 if values is None else values
        return genotypes

    def find_near_copies(self, variant: int) -> Mask:
        """Find the variants that have over half of the rarer one's carriers in common with `variant`."""
        shared_counts = self.drop_values().sum_over_samples(self.get_carriers(variant))
        return 2 * shared_counts > np.minimum(self.carrier_counts, self.carrier_counts[variant])

    def sum_over_samples(self, values: Array) -> Array:
        """Return X'V for V of shape (samples,) or (samples, columns), summed as float64 or as wrapping int64."""
        sums = np.empty((self.variant_count, *values.shape[1:]), np.float64 if values.dtype.kind == "f" else np.int64)
        sweep = sweeps.sum_column if values.ndim == 1 else sweeps.sum_over_samples
        sweep(self.offsets, self.events, self.values, np.ascontiguousarray(values), sums)
        return sums

    def sum_powers(self, weights: Floats) -> Floats:
        """Return the carriers' sums of weight * genotype ** k for k from 0 to 3, of shape (4, variants)."""
        return sweeps.sum_powers(self.offsets, self.events, self.get_values(), np.ascontiguousarray(weights))

    def sum_squared_genotypes(self, weights: Floats) -> Floats:
        """Return x'Wx for each variant x, for the diagonal matrix W of `weights`."""
        return self.sum_over_samples(weights) if self.values is None else self.sum_powers(weights)[2]

    def sum_over_variants(self, weights: Floats) -> Floats:
        """Return XW for a matrix of 0 and 1, and W of shape (variants, columns)."""
        return sweeps.sum_over_variants(self.sample_count, self.offsets, self.events, np.ascontiguousarray(weights))

    def count_by_group(self, group: Ints, group_count: int, variants: Ints, values: Floats | None = None) -> Array:
        """Count the carriers of sorted `variants`, or sum their `values`, as an array of shape (variants, groups)."""
        totals = np.empty((len(variants), group_count), np.int32 if values is None else np.float64)
        sweeps.sum_by_group(self.offsets, self.events, group, variants.astype(np.int64), values, totals)
        return totals

    def sum_squared_group_totals(self, group: Ints, values: Floats, scale: Floats) -> Floats:
        """Return the sum over groups of `scale` times the square of their x'values, in time independent of them."""
        return sweeps.sum_squared_group_totals(self.offsets, self.events, self.values, group, values, scale)

    def find_extreme_counts(self, labels: Array, low: Ints, high: Ints) -> Iterator[Ints]:
        """Find the entries of X'L that are at most `low` or at least `high`, for L with one bit in each SIMD lane.

        Yields batches of (variant, lane, count) rows in variant order. Each batch overwrites the previous one.
        """
        counter = simd.allocate_rows(_COUNTER_BITS + 1)
        counter[:] = 0
        sweep = partial(lane_sweeps.find_extreme_counts, *self._unit_events, labels, low, high, counter)
        return self._iterate_hits(sweep)

    def find_extreme_sums(self, pool: Ints, window: Ints, low: Ints, high: Ints) -> Iterator[Ints]:
        """Do as `find_extreme_counts`, where sample i has the 16-bit integer `pool[window[i] + j]` in lane j."""
        sums = np.zeros(simd.LANES, np.int32)
        sweep = partial(lane_sweeps.find_extreme_sums, *self._unit_events, pool, window, low, high, sums)
        return self._iterate_hits(sweep)

    @cached_property
    def _unit_events(self) -> tuple[Ints, Ints, Ints | None]:
        """The offsets, events and signs, with a run repeated for each copy. A loop in the kernels would be slower."""
        if self.values is None or max(-self._levels[0], self._levels[-1]) == 1:
            return self.offsets, self.events, self.values
        return lane_sweeps.repeat_events(self.offsets, self.events, self.values)

    def _iterate_hits(self, sweep: Callable[[Ints, Ints], int]) -> Iterator[Ints]:
        state, hits = np.zeros(4, np.int64), np.empty((_HIT_BUFFER_ROWS, 3), np.int32)
        while state[0] < self.variant_count:
            yield hits[: sweep(state, hits)]


@lru_cache(maxsize=4)
def get_sample_hashes(count: int) -> Ints:
    """Return fixed random integers. The sums over two different sets collide with probability about 2^-63."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, count, np.int64)
