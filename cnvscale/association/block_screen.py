"""Find the variants whose p can be within a threshold, for several traits in one sweep and without covariate loadings.

A score's variance is x'Wx (1 - leverage). The leverage is at most the sum of the carriers' diagonal entries of the hat
matrix, which is one more column to sweep. The sweep applies a loose bound, and each model a tight one to the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Protocol, Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, kernel
from cnvscale.association.models.base import NullModel
from cnvscale.association.models.exact import ExactModel
from cnvscale.association.models.logistic import LogisticModel
from cnvscale.association.models.regression import RegressionModel
from cnvscale.association.residual_bound import ResidualBound, SignedBound
from cnvscale.association.statistics import MAX_SCREENED_LEVERAGE
from cnvscale.genotypes import simd
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.sweeps import PREFETCH_DISTANCE, decode_event
from cnvscale.stats.tail_bounds import compute_curvature, compute_max_log_ratios, compute_max_zero_ratio

_SCORE, _INFORMATION, _EXPLAINED, _MEAN = range(_COLUMN_COUNT := 4)
MAX_BLOCK_SIZE = 8
"""A sample's values for this many traits fill two cache lines."""
_TILE_SIZE = 128
_SAFETY_FACTOR = 2
"""Allows for the error of the saddlepoint approximation."""
_MIN_MEAN_STRATUM_SIZE = 5000
"""In smaller strata, the hat matrix's diagonal is a loose bound, so the strata's leverage is computed exactly."""


class TailBound(Protocol):
    """Decides from the sums over a variant's carriers whether its p can be within a threshold."""

    @property
    def min_squared_z(self) -> float:
        """No score with a smaller squared z qualifies, unless it is a case count's and exceeds its variance."""

    def find_candidates(self, score: Floats, mean: Floats, information: Floats, max_leverage: Floats) -> Mask:
        """Return which variants may qualify."""


@dataclass(frozen=True)
class _CaseCountBound:
    min_squared_z: float
    """It equals the critical log likelihood ratio."""
    curvature: float

    def find_candidates(self, score: Floats, mean: Floats, information: Floats, max_leverage: Floats) -> Mask:
        return compute_max_log_ratios(score, mean, information, max_leverage, self.curvature) >= self.min_squared_z


@dataclass(frozen=True)
class TraitScreen:
    """One null model's part of a screen."""

    model: RegressionModel
    bound: TailBound
    threshold: float

    @classmethod
    def from_model(cls, model: NullModel, threshold: float) -> Self | None:
        """Return the screen for p <= `threshold`, or None if there is no bound for the model's test."""
        if isinstance(model, ExactModel | LogisticModel):
            z = NormalDist().inv_cdf(min(_SAFETY_FACTOR * threshold, 0.5))
            curvature = compute_curvature(float(model.score_model.fitted.max()))
            return cls(model.score_model, _CaseCountBound(z**2 / 2, curvature), threshold)
        from cnvscale.association.models.linear import LinearModel  # It needs SciPy, which is slow to import.

        if isinstance(model, LinearModel):
            return cls(model, ResidualBound.from_null(model.empirical_null, threshold), threshold)
        return None

    @cached_property
    def signed_bound(self) -> TailBound:
        """The bound for genotypes with several values."""
        return SignedBound.from_null(self.model.empirical_null, self.threshold)

    @property
    def has_small_strata(self) -> bool:
        """Whether the strata's leverage takes a sweep of its own."""
        return len(self.model.stratum_weights) > max(1, len(self.model.weight) / _MIN_MEAN_STRATUM_SIZE)

    def list_columns(self, samples: Ints | slice) -> list[Floats]:
        """Return the samples' values of `_SCORE` to `_MEAN`. The mean is that of a case count, and otherwise 0."""
        model, weight = self.model, self.model.weight[samples]
        basis = model.implicit_basis if isinstance(samples, slice) else model.implicit_basis.take_rows(samples)
        leverages = basis.compute_leverages(weight)
        if not self.has_small_strata:
            inverse_weights = (1 / model.stratum_weights).astype(np.float32)
            leverages += weight * inverse_weights[model.stratum[samples] if len(inverse_weights) > 1 else 0]
        mean = model.fitted[samples] if isinstance(self.bound, _CaseCountBound) else np.zeros_like(leverages)
        return [model.residual[samples], weight, leverages, mean]


@dataclass(frozen=True)
class BlockScreen:
    """The screen of several traits, on the chromosomes that have one model key."""

    traits: Sequence[TraitScreen]
    columns: Floats
    """Of shape (samples, columns x traits)."""
    samples: Ints | slice
    """The sorted samples that have a row."""

    @classmethod
    def from_traits(cls, traits: Sequence[TraitScreen], matrices: Sequence[GenotypeMatrix]) -> Self:
        """Interleave the traits' columns, so that an event reads consecutive cache lines."""
        samples: Ints | slice = slice(None)
        if 0 < 2 * sum(len(matrix.events) for matrix in matrices) < matrices[0].sample_count:  # As on Y.
            samples = np.unique(np.concatenate([matrix.events[matrix.events >= 0] for matrix in matrices]))
        by_column = zip(*(trait.list_columns(samples) for trait in traits), strict=True)
        rows = [row for by_trait in by_column for row in by_trait]
        size = len(rows[0]) * len(rows)
        columns = simd.allocate_rows(size // 16 + 1).view(np.float32).reshape(-1)[:size].reshape(-1, len(rows))
        # One tuple type for every block size, so that the kernel is compiled once.
        rows = [np.require(row, np.float32, ["C", "W"]) for row in rows]
        _interleave_rows(tuple((rows * MAX_BLOCK_SIZE)[: MAX_BLOCK_SIZE * _COLUMN_COUNT]), columns)
        return cls(traits, columns, samples)

    def find_candidates(self, matrix: GenotypeMatrix) -> list[Ints]:
        """Return for each trait the sorted variants that can qualify. Those with a missing genotype always can."""
        # A variant with several genotypes can have only one in a trait's samples, so both tests are screened.
        candidates = self._apply_bounds(matrix.drop_values(), [trait.bound for trait in self.traits])
        if matrix.values is not None:
            signed = self._apply_bounds(matrix, [trait.signed_bound for trait in self.traits])
            candidates = [
                np.union1d(each, others[matrix.common_values[others] == 0])
                for each, others in zip(candidates, signed, strict=True)
            ]
        if matrix.missing is None:
            return candidates
        return [np.union1d(each, np.flatnonzero(matrix.missing_counts)).astype(np.int32) for each in candidates]

    def _apply_bounds(self, matrix: GenotypeMatrix, bounds: Sequence[TailBound]) -> list[Ints]:
        explained = np.zeros((len(self.traits), matrix.variant_count * any(t.has_small_strata for t in self.traits)))
        for row, trait in zip(explained, self.traits, strict=True):
            if trait.has_small_strata:
                model = trait.model
                row[:] = matrix.sum_squared_group_totals(model.stratum, model.weight, 1 / model.stratum_weights)
        limits = np.array([(bound.min_squared_z, getattr(bound, "curvature", 0.0)) for bound in bounds])
        events = matrix.events
        if not isinstance(self.samples, slice):
            rows = np.empty(matrix.sample_count, np.int32)
            rows[self.samples] = np.arange(len(self.samples))
            events = rows[events ^ (signs := events >> 31)] ^ signs
        variants, sums, sizes = _sweep_block(matrix.offsets, events, matrix.values, self.columns, explained, limits)
        candidates = []
        for index, (bound, size) in enumerate(zip(bounds, sizes, strict=True)):
            score, information, leverage, mean = sums[index, :size].T.astype(float, order="C")
            is_candidate = bound.find_candidates(score, mean, information, leverage.clip(0, MAX_SCREENED_LEVERAGE))
            candidates.append(variants[index, :size][is_candidate | (leverage > MAX_SCREENED_LEVERAGE)])
        return candidates


@kernel
def _interleave_rows(rows: tuple[Floats, ...], columns: Floats) -> None:
    for first in range(0, len(columns), _TILE_SIZE):
        for index in range(columns.shape[1]):
            row = rows[index]
            for sample in range(np.uint64(first), np.uint64(min(first + _TILE_SIZE, len(columns)))):
                columns[sample, index] = row[sample]


@kernel
def _sweep_block(
    offsets: Ints, events: Ints, genotypes: Ints | None, columns: Floats, explained: Floats, limits: Floats
) -> tuple[Ints, Floats, Ints]:
    """Return for each trait the variants that pass the loose bound, their sums and their number.

    `limits` has each trait's `min_squared_z` and `curvature`.
    """
    trait_count, variant_count = len(limits), len(offsets) - 2
    variants = np.empty((trait_count, variant_count), np.int32)
    sums, sizes = np.empty((trait_count, variant_count, _COLUMN_COUNT), np.float32), np.zeros(trait_count, np.int64)
    width, flat = columns.shape[1], columns.reshape(-1)
    running, carrier_count = np.zeros(width), 0
    factors = np.zeros((0 if genotypes is None else 256, width), np.float32)
    for value in range(-len(factors) // 2, len(factors) // 2):
        factors_by_trait = factors[value].reshape(_COLUMN_COUNT, trait_count)
        factors_by_trait[_SCORE], factors_by_trait[_INFORMATION], factors_by_trait[_EXPLAINED] = value, value**2, 1
    by_trait = running.reshape(_COLUMN_COUNT, trait_count)
    for variant in range(variant_count):
        for index in range(offsets[variant], offsets[variant + 1]):
            upcoming = width * decode_event(events[min(index + 2 * PREFETCH_DISTANCE, len(events) - 1)])[0]
            simd.prefetch(flat, upcoming)
            simd.prefetch(flat, upcoming + width - 1)
            sample_index, sign = decode_event(events[index])
            first = np.uint64(width * sample_index)
            if genotypes is None:
                for column in range(np.uint64(width)):
                    running[column] += sign * flat[first + column]
            else:  # The hat matrix's diagonal bounds the leverage of any genotypes, and the mean stays 0.
                for column in range(np.uint64(width)):
                    running[column] += sign * factors[genotypes[index], column] * flat[first + column]
            carrier_count += sign
            if carrier_count == 0:
                running[:] = 0  # Discards accumulated rounding error.
        for trait in range(np.uint64(trait_count)):
            score, information = by_trait[_SCORE, trait], by_trait[_INFORMATION, trait]
            mean, part = by_trait[_MEAN, trait], by_trait[_EXPLAINED, trait] * information
            part += explained[trait, variant] if explained.shape[1] else 0.0
            variance = information - part
            is_extreme = (score**2 >= limits[trait, 0] * variance) | (part > MAX_SCREENED_LEVERAGE * information)
            if (mean > 0) & (abs(score) >= variance):
                is_excess = score * (mean - variance) >= mean * variance
                is_deficit = compute_max_zero_ratio(mean, information, limits[trait, 1]) - score >= limits[trait, 0]
                is_extreme |= is_excess | ((score < 0) & (is_deficit | (-score * part >= variance * information)))
            if is_extreme and information > 0:
                row = np.uint64(sizes[trait])
                sums[trait, row, _SCORE], sums[trait, row, _INFORMATION] = score, information
                sums[trait, row, _EXPLAINED], sums[trait, row, _MEAN] = part / information, mean
                variants[trait, row], sizes[trait] = variant, sizes[trait] + 1
    return variants, sums, sizes
