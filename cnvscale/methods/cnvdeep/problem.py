"""The data of one fit, with duplicate rows of genotypes merged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs, get_sample_hashes
from cnvscale.methods.cnvdeep.labels import Labels

_OFFSET_BINS_PER_LOGIT = 100


@dataclass(frozen=True)
class Problem:
    """Weighted observations of a logistic fit. Samples with equal genotypes share a row of `matrix`.

    Each carrier is one observation. Non-carriers, the majority, have row 0, and are merged by case status and by
    offset in bins of 0.01 logit. `row_indices`, `is_case`, `offset` and `sample_counts` have one entry per observation.
    """

    variant_indices: Ints
    """For each column of `matrix`, its index in the source matrix."""
    matrix: GenotypeMatrix
    row_indices: Ints
    is_case: Mask
    offset: Floats
    sample_counts: Ints
    gradient_sd: float

    @classmethod
    def from_matrix(cls, source: GenotypeMatrix, variant_mask: Mask, labels: Labels) -> Self:
        """Build the problem for the training samples of `labels` and the variants in `variant_mask`."""
        matrix, carriers, row_indices = deduplicate_rows(source.select_variants(variant_mask), labels.is_training)
        is_non_carrier = labels.is_training.copy()
        is_non_carrier[carriers] = False
        non_carriers = np.flatnonzero(is_non_carrier)
        offset, is_case = labels.offset[non_carriers], labels.is_case[non_carriers]
        bins = 2 * ((offset - offset.min(initial=0)) * _OFFSET_BINS_PER_LOGIT).astype(np.int64) + is_case
        bin_sizes = np.bincount(bins)
        occupied = np.flatnonzero(bin_sizes)
        return cls(
            np.flatnonzero(variant_mask),
            matrix,
            np.append(row_indices, np.zeros_like(occupied)),
            np.append(labels.is_case[carriers], occupied % 2 == 1),
            np.append(labels.offset[carriers], np.bincount(bins, offset)[occupied] / bin_sizes[occupied]),
            np.append(np.ones_like(carriers), bin_sizes[occupied]),
            labels.gradient_sd,
        )

    @cached_property
    def sample_count(self) -> int:
        """The number of training samples."""
        return int(self.sample_counts.sum())

    @cached_property
    def _row_weights(self) -> Floats:
        return np.bincount(self.row_indices, self.sample_counts, self.matrix.sample_count).astype(float)

    @cached_property
    def frequency(self) -> Floats:
        """Each variant's carrier rate, kept half a sample away from 0 and 1."""
        return self.matrix.sum_over_samples(self._row_weights).clip(0.5, self.sample_count - 0.5) / self.sample_count

    def compute_gradient_sds(self) -> Floats:
        """Return each variant's `gradient_sd` at its marginal effect, which with few cases exceeds the null value."""
        case_counts = np.bincount(self.row_indices, self.sample_counts * self.is_case, self.matrix.sample_count)
        carrier_risk = self.matrix.sum_over_samples(case_counts.astype(float)) / (self.frequency * self.sample_count)
        risk = case_counts.sum() / self.sample_count
        return self.gradient_sd * np.sqrt((carrier_risk * (1 - carrier_risk) / max(risk * (1 - risk), 1e-12)).clip(1))

    def sum_correlated(self, values: Floats) -> Floats:
        """Return R @ `values` for the variants' correlation matrix R, with `values` as the lower bound."""
        standard_deviation = np.sqrt(self.frequency * (1 - self.frequency))
        scaled = values / standard_deviation
        row_sums = self.matrix.sum_over_variants(scaled[:, None])[:, 0] * self._row_weights
        moments = self.matrix.sum_over_samples(row_sums) / self.sample_count
        return np.maximum((moments - self.frequency * (self.frequency @ scaled)) / standard_deviation, values)

    def get_shard(self, rank: int, world_size: int) -> tuple[GenotypeMatrix, Ints]:
        """Return the matrix of the observations `[rank::world_size]`, and the index of each one's row in it."""
        if world_size == 1:
            return self.matrix, self.row_indices
        row_mask, row_indices = np.zeros(self.matrix.sample_count, np.bool_), self.row_indices[rank::world_size]
        row_mask[row_indices] = True
        matrix, carriers, shard_rows = deduplicate_rows(self.matrix, row_mask)
        return matrix, np.append(0, shard_rows)[np.searchsorted(carriers, row_indices, "right")]


def deduplicate_rows(matrix: GenotypeMatrix, sample_mask: Mask) -> tuple[GenotypeMatrix, Ints, Ints]:
    """Merge equal rows of the samples in `sample_mask`, by a 64-bit hash of their runs.

    Return a matrix of an empty row and then the distinct rows, the carriers' sample indices, and each carrier's row.
    """
    sample_index, start, stop = matrix.select_samples(sample_mask).get_runs()
    boundary_hashes, row_hashes = get_sample_hashes(matrix.variant_count + 1), np.zeros(len(sample_mask), np.int64)
    np.add.at(row_hashes, sample_index, boundary_hashes[stop] - boundary_hashes[start])
    carriers = np.flatnonzero(row_hashes)
    _, representatives, inverse = np.unique(row_hashes[carriers], return_index=True, return_inverse=True)
    row_indices = np.zeros(len(sample_mask), np.int32)
    row_indices[carriers[representatives]] = np.arange(1, len(representatives) + 1)
    is_kept = row_indices[sample_index] > 0
    runs = Runs(row_indices[sample_index[is_kept]], start[is_kept], stop[is_kept])
    return GenotypeMatrix.from_runs(len(representatives) + 1, matrix.variant_count, runs), carriers, inverse + 1
