"""A trait's regression on its strata and covariates alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Mask, vectorized
from cnvscale.stats.logistic import LogisticLikelihood, compute_expit
from cnvscale.stats.masked_design import ImplicitBasis, MaskedDesign
from cnvscale.stats.terms import ArrowMatrix, DesignMatrix

_SINGLE_CLASS_LOG_ODDS = 45
"""The start for a stratum of only cases or only controls. Newton's method would approach infinity by 1 a step."""


@dataclass(frozen=True)
class NullFit:
    """Fitted values and weights W, with a row for each one of the design matrix. They are 0 for untested samples."""

    fitted: Floats
    weight: Floats
    basis: ImplicitBasis
    """Q, which spans the covariates within strata such that Q'WQ = I."""

    @classmethod
    def from_least_squares(cls, terms: DesignMatrix | MaskedDesign, values: Floats) -> Self:
        """Fit a linear regression."""
        design = MaskedDesign.from_matrix(terms)
        basis = ImplicitBasis.from_information(design, design.gram)
        return cls(design.fit_least_squares(values), design.is_tested.astype(float), basis)

    @classmethod
    def from_logistic_regression(cls, terms: DesignMatrix | MaskedDesign, is_case: Floats) -> Self:
        """Fit a logistic regression. Without covariates, the fit is each stratum's case fraction."""
        design = MaskedDesign.from_matrix(terms)
        case_sums = design.multiply_transposed(is_case)
        sample_counts, case_counts = design.gram.diagonal, case_sums[: design.stratum_count]
        log_odds = np.log((case_counts + 1e-9) / (sample_counts - case_counts + 1e-9))
        if not len(design.columns):
            fitted, information = design.multiply_coefficients(compute_expit(log_odds)), design.gram
        else:
            probabilities = compute_expit(log_odds)
            null_total = case_counts @ np.log(probabilities) + (sample_counts - case_counts) @ np.log1p(-probabilities)
            log_odds = np.where(case_counts % sample_counts, log_odds, np.sign(log_odds) * _SINGLE_CLASS_LOG_ODDS)
            likelihood, start = LogisticLikelihood(design, is_case), np.pad(log_odds, (0, len(design.columns)))
            fit = likelihood.evaluate_coefficients(start + _estimate_discriminant(design.gram, case_sums))
            if not fit.log_likelihood > null_total - 1e-3:
                fit = likelihood.evaluate_coefficients(start)
            information, fitted = likelihood.find_maximum(fit).information, likelihood.fitted
        weight = 1 - fitted
        weight *= fitted
        return cls(fitted, weight, ImplicitBasis.from_information(design, information))

    @cached_property
    def terms(self) -> DesignMatrix:
        """The strata, with Q as `values`."""
        design = self.basis.design
        return DesignMatrix(design.stratum, design.stratum_count, self.basis.compute_rows(float))

    @cached_property
    def stratum_weights(self) -> Floats:
        """The sum of the weights in each stratum."""
        return self.basis.design.sum_by_stratum(self.weight)

    def compute_residuals(self, values: Floats) -> Floats:
        """Return `values` less `fitted`, and 0 for untested samples."""
        return _subtract_tested(values, self.fitted, self.basis.design.is_tested)

    def select_tested(self) -> Self:
        """Return the fit with a row for each tested sample."""
        rows = np.flatnonzero(self.basis.design.is_tested)
        return type(self)(self.fitted[rows], self.weight[rows], self.basis.take_rows(rows))


@vectorized
def _subtract_tested(values: Floats, fitted: Floats, is_tested: Mask) -> Floats:
    residuals = np.empty(len(values))
    for sample in range(len(values)):
        residual = values[sample] - fitted[sample]
        residuals[sample] = residual if is_tested[sample] else 0.0
    return residuals


def _estimate_discriminant(gram: ArrowMatrix, case_sums: Floats) -> Floats:
    """Return what Fisher's linear discriminant adds to the strata's log odds, given X'X and X'y.

    It estimates the logistic coefficients consistently for normal covariates, and saves about two Newton steps.
    """
    sample_counts, stratum_count = gram.diagonal, len(gram.diagonal)
    fractions, (stratum_means, complement) = case_sums[:stratum_count] / sample_counts, gram.eliminate_strata()
    slopes = gram.solve_system(case_sums)[stratum_count:]
    total, explained = sample_counts @ (fractions * (1 - fractions)), slopes @ complement @ slopes
    if not explained < total / 2:
        return np.zeros(len(case_sums))
    scale = sample_counts.sum() / (total - explained)
    squared_distance = scale * explained / total
    return np.append(-scale * stratum_means @ slopes - (0.5 - fractions) * squared_distance, scale * slopes)
