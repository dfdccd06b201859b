"""The exact test's p-value for every possible count of case carriers, which permutations look up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.genotypes.matrix import GenotypeMatrix, get_sample_hashes
from cnvscale.stats import hypergeometric

_MIN_WIDE_VARIANCE = 25
"""The variance of the case carrier count from which a variant's table is wide, and may be approximated."""
_MAX_TOTAL_DEVIATION, _MAX_TOTAL_VARIANCE = 250_000, 3_000_000
"""Limits on one chromosome's wide tables. Size grows with the standard deviation, and time with strata the variance."""


@dataclass(frozen=True)
class Margins:
    """The sample and case counts of the strata that have a tested sample, and each sample's index into them."""

    stratum: Ints
    is_case: Mask
    sample_counts: Ints
    case_counts: Ints

    @classmethod
    def from_strata(cls, stratum: Ints, is_tested: Mask, is_case: Mask) -> Self:
        """Count the tested samples of each stratum."""
        counts = np.bincount(3 * stratum + is_tested + (is_tested & is_case), minlength=3 * stratum.max() + 3)
        sample_counts, case_counts = counts[1::3] + counts[2::3], counts[2::3]
        is_used = sample_counts > 0
        is_used[0] = True  # Untested samples also need a valid index.
        indices = (np.cumsum(is_used, dtype=np.int32) - 1)[stratum]
        return cls(indices, is_case, sample_counts[is_used], case_counts[is_used])

    @cached_property
    def _carrier_hashes(self) -> Ints:
        return get_sample_hashes(3 * len(self.case_counts))[self.stratum]

    @cached_property
    def _missing_hashes(self) -> Ints:
        return get_sample_hashes(3 * len(self.case_counts))[self.stratum + len(self.case_counts) * (1 + self.is_case)]

    @cached_property
    def _indicators(self) -> Mask:
        return np.column_stack([np.ones_like(self.is_case), self.is_case])

    def hash_variants(self, matrix: GenotypeMatrix) -> Ints:
        """Return a hash of each variant's counts of carriers, missing controls and missing cases in each stratum."""
        profile = matrix.sum_over_samples(self._carrier_hashes)
        return profile if matrix.missing is None else profile + matrix.missing.sum_over_samples(self._missing_hashes)

    def iterate_counts(
        self, matrix: GenotypeMatrix, variants: Ints
    ) -> Iterator[tuple[Ints, tuple[Ints, hypergeometric.Margins]]]:
        """Yield chunks of sorted `variants`, each with its bounds and margins, less the missing samples."""
        for chunk in matrix.split_variants(variants, len(self.case_counts)) if len(variants) else ():
            bounds, strata, rows = matrix.list_groups(
                self.stratum, len(self.case_counts), variants[chunk], self.is_case
            )
            sample_counts, case_counts = self.sample_counts[strata], self.case_counts[strata]
            if matrix.missing is not None:
                missing = matrix.missing.sum_listed_groups(
                    self.stratum, self._indicators, variants[chunk], bounds, strata
                )
                sample_counts, case_counts = sample_counts - missing[:, 0], case_counts - missing[:, 1]
            yield variants[chunk], (bounds, (rows[:, 1].astype(np.int64), sample_counts, case_counts))


@dataclass(frozen=True)
class PValueTables:
    """Variant j's table is `values[offset[j]:][:size[j]]`, for case carrier counts from `min_count[j]` upwards.

    Variants with the same margins use one table.
    """

    values: Floats
    offset: Ints
    min_count: Ints
    size: Ints

    @classmethod
    def from_margins(cls, matrix: GenotypeMatrix, margins: Margins, two_sided: bool) -> tuple[Self, Mask]:
        """Return the tables, and which variants have an approximate one that is accurate enough only for resampling."""
        _, examples, example_index = np.unique(margins.hash_variants(matrix), return_index=True, return_inverse=True)
        source, shift = _assign_table_sources(matrix, margins, examples)
        sources = np.unique(source)
        chunks = [
            hypergeometric.compute_p_tables(*counts, two_sided) for _, counts in margins.iterate_counts(matrix, sources)
        ] or [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
        min_count, size, values = (np.concatenate(arrays) for arrays in zip(*chunks, strict=True))
        row = np.searchsorted(sources, source)[example_index]
        tables = cls(values, (np.cumsum(size) - size)[row], min_count[row] + shift[example_index], size[row])
        return tables, (source != examples)[example_index]

    @classmethod
    def concatenate_variants(cls, parts: Sequence[PValueTables]) -> Self:
        """Concatenate the tables of several matrices."""
        shifts = np.cumsum([0, *(len(part.values) for part in parts)])
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.offset + shift for part, shift in zip(parts, shifts, strict=False)]),
            np.concatenate([part.min_count for part in parts]),
            np.concatenate([part.size for part in parts]),
        )

    def select_variants(self, variants: Mask | Ints) -> PValueTables:
        """Return the tables of some variants."""
        return PValueTables(self.values, self.offset[variants], self.min_count[variants], self.size[variants])

    def get_p_values(self, case_counts: Ints) -> Floats:
        """Look up one count for each variant."""
        return self.values[self.offset + np.clip(case_counts - self.min_count, 0, self.size - 1)]


def _assign_table_sources(matrix: GenotypeMatrix, margins: Margins, examples: Ints) -> tuple[Ints, Ints]:
    """Return for each example the variant whose table it uses, and the shift of its counts from that variant's.

    Each example is its own source unless the tables would exceed the limits. A common CNV with varied breakpoints
    makes 100,000 wide tables, and then those with nearly the same moments use one.
    """
    source, shift = examples.copy(), np.zeros(len(examples), np.int32)

    def is_within_limits(variance: Floats) -> bool:
        wide = variance[variance >= _MIN_WIDE_VARIANCE]
        is_fast = len(margins.case_counts) == 1 or wide.sum() <= _MAX_TOTAL_VARIANCE
        return bool(is_fast and np.sqrt(wide).sum() <= _MAX_TOTAL_DEVIATION)

    case_fraction = margins.case_counts / np.maximum(margins.sample_counts, 1)
    if is_within_limits(max_variance := matrix.carrier_counts[examples] * (case_fraction * (1 - case_fraction)).max()):
        return source, shift
    rows = np.flatnonzero(max_variance >= _MIN_WIDE_VARIANCE)
    rows = rows[np.argsort(examples[rows])]
    chunks = margins.iterate_counts(matrix, examples[rows])
    moments = np.concatenate([hypergeometric.compute_moments(*counts) for _, counts in chunks])
    if is_within_limits(moments[:, 1]):
        return source, shift
    is_wide = moments[:, 1] >= _MIN_WIDE_VARIANCE
    rows, (mean, variance, third) = rows[is_wide], moments[is_wide].T
    # One bin on any axis moves a count at 5 standard deviations by at most 0.05 of one.
    bins = 50 * np.log(variance), mean % 1 * np.ceil(20 / np.sqrt(variance)), 80 * third / variance**1.5 + 32
    bin_index = np.ravel_multi_index([axis.astype(int) for axis in bins], (2000, 8, 64))
    _, first, inverse = np.unique(bin_index, return_index=True, return_inverse=True)
    source[rows], shift[rows] = examples[rows[first[inverse]]], np.round(mean - mean[first[inverse]])
    return source, shift
