"""A null regression's residuals and score variances under a linear mixed model.

With A the inverse of h R + (1 - h) I and G = W^(1/2) A W^(1/2), the score of a genotype x is x'u for u = Ar with the
terms Z projected out, and its variance is x'Px for P = G - GZ (Z'GZ)^-1 Z'G. For a quantitative trait W = I, and this
is generalized least squares.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, expand_rows, kernel
from cnvscale.association.models.null_fit import NullFit
from cnvscale.genotypes import simd
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.sweeps import PREFETCH_DISTANCE, decode_event
from cnvscale.stats.block_diagonal import FIRST_MEMBER, FIRST_VALUE, POSITION, SIZE, BlockDiagonalMatrix
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION
from cnvscale.stats.terms import compute_inverse_root
from cnvscale.stats.variance_components import Spectrum

_MAX_DENSE_STRATA, _MAX_DENSE_VALUES = 128, 1 << 22
"""Z has an indicator for each stratum up to these limits, and otherwise an intercept."""


@dataclass(frozen=True)
class MixedFit:
    """Arrays have a row for each sample of the cohort, which is 0 for untested samples."""

    heritability: float
    precision: BlockDiagonalMatrix
    """A."""
    weights: BlockDiagonalMatrix
    """G."""
    loadings: Floats
    """L, such that P = G - LL'."""
    has_stratum_terms: bool
    mean_precision: float
    """trace(G) / trace(W): the variance of a genotype that relatives do not share, over that without relatives."""

    @classmethod
    def from_null_fit(cls, spectrum: Spectrum, is_tested: Mask, fit: NullFit, residuals: Floats) -> tuple[Self, Floats]:
        """Fit h to the first column of `residuals`, and return u for each column. Rows are the tested samples."""
        stratum, stratum_count = fit.terms.stratum, fit.terms.stratum_count
        has_stratum_terms = stratum_count <= max(1, min(_MAX_DENSE_STRATA, _MAX_DENSE_VALUES // len(is_tested)))
        indicators = np.eye(stratum_count)[stratum] if has_stratum_terms else np.ones(len(stratum))
        terms = expand_rows(np.column_stack([indicators, fit.terms.values]), is_tested)
        weight, residuals = expand_rows(fit.weight, is_tested), expand_rows(residuals, is_tested)
        heritability = spectrum.fit_heritability(terms, residuals[:, 0])
        precision = spectrum.compute_precision(heritability)
        weights = precision.scale_entries(np.sqrt(weight))

        # A sample that is almost certain to be a control or a case must not take on its relatives' residuals.
        damping = np.sqrt(np.minimum(weight / fit.weight.mean(), 1))[:, None]
        scores = residuals + damping * (precision.multiply_values(residuals) - residuals)
        weighted_terms = weights.multiply_values(terms)
        root = compute_inverse_root(terms.T @ weighted_terms)
        loadings = weighted_terms @ root
        scores = (scores - loadings @ (root.T @ (terms.T @ scores)))[is_tested]
        if not has_stratum_terms:
            for column in scores.T:
                column -= fit.weight * (np.bincount(stratum, column) / fit.stratum_weights)[stratum]
        samples = np.arange(len(is_tested))
        mean_precision = float(weights.get_entries(samples, samples).sum(dtype=float) / fit.weight.sum())
        loadings = loadings.astype(np.float32)
        return cls(heritability, precision, weights, loadings, has_stratum_terms, mean_precision), scores

    def compute_quadratic_forms(self, matrix: GenotypeMatrix) -> tuple[Floats, Floats]:
        """Return x'Gx and x'Px for each variant."""
        weights, loadings = self.weights, matrix.sum_over_samples(self.loadings)
        quadratic = _sweep_quadratic_form(matrix.offsets, matrix.events, matrix.values, weights.layout, weights.values)
        return quadratic, quadratic - np.einsum("ij,ij->i", loadings, loadings)

    def compute_variance(self, samples: Ints, values: Floats) -> float:
        """Return v'Pv for the vector v that has `values` at `samples`, and is otherwise 0."""
        loadings = values @ self.loadings.take(samples, axis=0)
        return self.weights.compute_quadratic_form(samples, values) - float(loadings @ loadings)

    def adjust_variances(self, mixed: Floats, unrelated: Floats, target: Floats) -> Floats:
        """Extend the variances in `mixed` to the terms that they lack: any further strata or covariates.

        These change the variance without relatives from `unrelated` to `target`. What they remove from x may be shared
        by relatives, so the more they remove, the more the rest is taken to be unshared, which has a larger variance.
        """
        efficiency = mixed.clip(0) / (unrelated := unrelated.clip(1e-300))
        unshared_fraction = (2 * (1 - target / unrelated)).clip(0, 1)
        variance = target * (efficiency + unshared_fraction * (self.mean_precision - efficiency).clip(0))
        return np.where(variance > MIN_RESIDUAL_FRACTION * target, variance, np.inf)


@kernel
def _sweep_quadratic_form(offsets: Ints, events: Ints, genotypes: Ints | None, layout: Ints, values: Floats) -> Floats:
    """Return x'Gx for each variant. An event costs O(the size of its sample's block)."""
    forms, current = np.empty(len(offsets) - 2), np.zeros(len(layout), np.int8)
    total, carrier_count = 0.0, 0
    for variant in range(len(forms)):
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(layout, decode_event(events[min(index + PREFETCH_DISTANCE, len(events) - 1)])[0])
            upcoming = decode_event(events[min(index + PREFETCH_DISTANCE // 2, len(events) - 1)])[0]
            simd.prefetch(values, layout[upcoming, FIRST_VALUE])
            sample, sign = decode_event(events[index])
            first_member, first_value, position = (
                layout[sample, FIRST_MEMBER],
                layout[sample, FIRST_VALUE],
                layout[sample, POSITION],
            )
            current[first_member + position], shared = 0, 0.0
            value = 1 if genotypes is None else genotypes[index]
            for other in range(layout[sample, SIZE]):
                shared += values[first_value + other] * current[first_member + other]
            current[first_member + position], carrier_count = value * (sign > 0), carrier_count + sign
            change = sign * value * (2 * shared + value * values[first_value + position])
            total = total + change if carrier_count else 0.0
        forms[variant] = total
    return forms
