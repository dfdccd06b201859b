"""Regress a trait on a per-sample burden, such as the number of calls or of a gene set's genes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from scipy import special

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.covariates import Covariates
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.models.standardized_residuals import StandardizedResiduals
from cnvscale.association.phenotypes import Trait
from cnvscale.association.unit_scores import UnitScores, cap_variances, classify_samples
from cnvscale.stats.few_carriers import compute_exact_score_p, shift_probabilities
from cnvscale.stats.least_squares import AddedTerm
from cnvscale.stats.logistic import LogisticFit, QuadraticTerm, fit_logistic
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION
from cnvscale.stats.terms import ArrowMatrix, DesignMatrix

type ResultRow = dict[str, object]
type SparseVector = tuple[Ints, Floats]
"""The indices and values of the nonzero entries."""

_LOG_LIKELIHOOD_TOLERANCE = 1e-4
_MAX_SPARSE_FRACTION = 0.5
_MAX_EXACT_INFORMATION, _MAX_EXACT_LEVERAGE = 10, 0.2
MAX_STANDARD_ERROR = 100
"""A larger standard error, for a step of the burden's median, indicates separation and an infinite estimate."""
MIN_SADDLEPOINT_Z = 1.5
"""The saddlepoint needs a pass over all samples, so smaller scores get the normal tail."""


class Burden(NamedTuple):
    """A burden at the model's `rows` for which it is nonzero."""

    rows: Ints
    observed: Floats
    imputed: Floats

    @property
    def total(self) -> Floats:
        """The observed and the imputed part together."""
        return self.observed + self.imputed


class BurdenModel(ABC):
    """A null model to which one burden at a time is added. Its arrays have a row for each observed sample."""

    name: str
    fit_values: Callable[[DesignMatrix, Floats], NullFit]
    _is_case: Mask | None = None

    def __init__(self, trait: Trait, covariates: Covariates) -> None:
        self.trait, self._values = trait, trait.values[trait.is_observed]
        terms, self.dropped_covariates = covariates.build_terms(trait.design.assay_strata, trait.is_observed)
        self._null, self._row_index = self.fit_values(terms, self._values), np.cumsum(trait.is_observed) - 1
        self._residual, self._stratum_weights = self._values - self._null.fitted, self._null.stratum_weights
        self._residual_sum_of_squares = float(self._residual @ self._residual)
        # The null model's information matrix is diagonal.
        self._information = np.append(self._stratum_weights, np.ones(self._null.terms.values.shape[1]))
        self._samples = np.flatnonzero(trait.is_observed)
        self._degrees_of_freedom = max(len(self._values) - len(self._information) - 1, 1)

    @property
    def summary(self) -> dict[str, object]:
        """The model's own columns of the `traits` table."""
        return {}

    @property
    def effect_variance(self) -> float:
        """The variance of a random effect on the scale of `compute_unit_scores`: that of half a standard deviation."""
        return 0.25

    @abstractmethod
    def compute_unit_scores(self) -> UnitScores:
        """Return the residuals and their distributions, for the variance-component test."""

    def test_burden(self, observed: SparseVector, imputed: SparseVector) -> ResultRow:
        """Return the result row of a burden, given its two parts as vectors over the cohort's samples."""
        burden = self._merge_parts(observed, imputed)
        rows, total = burden.rows, burden.total
        terms, weight = self._null.terms[rows], self._null.weight[rows]
        information, loadings = float(weight @ total**2), terms.multiply_transposed(weight * total)
        variance = information - float(loadings**2 @ (1 / self._information))
        row = self._summarize_burden(burden)
        if variance <= max(MIN_RESIDUAL_FRACTION * information, 1e-9) or not burden.observed.any():
            return row | {"p": 1.0}
        return row | self._estimate_effect(burden, variance, loadings)

    def _merge_parts(self, observed: SparseVector, imputed: SparseVector) -> Burden:
        samples, values = observed[0], np.array([observed[1], np.zeros(len(observed[1]))])
        if len(imputed[0]):
            values = np.array([np.bincount(*part, len(self._row_index)) for part in (observed, imputed)])
            values = values[:, samples := np.flatnonzero(values.any(axis=0))]
        is_observed = self.trait.is_observed[samples]
        return Burden(self._row_index[samples[is_observed]], *values[:, is_observed])

    def _summarize_burden(self, burden: Burden) -> ResultRow:
        count = len(self._values)
        row = {"sample_count": count, "carriers": np.count_nonzero(burden.observed), "mean": burden.total.sum() / count}
        if self._is_case is not None:
            is_case, case_count = self._is_case[burden.rows], np.count_nonzero(self._is_case)
            for group, is_member, size in ("case", is_case, case_count), ("control", ~is_case, count - case_count):
                row[f"{group}_carriers"] = np.count_nonzero(burden.observed[is_member])
                row[f"{group}_mean"] = burden.total[is_member].sum() / size if size else None
        return row

    def _classify_samples(self) -> Ints:
        """Return classes of samples whose residuals have about the same distribution."""
        return classify_samples(self._null.fitted, np.zeros(len(self._values), np.int32))

    @cached_property
    def _stratum_sizes(self) -> Ints:
        return np.bincount(self._null.terms.stratum)

    @cached_property
    def _stratum_squares(self) -> Floats:
        return np.bincount(self._null.terms.stratum, self._residual**2).astype(float)

    def _compute_imputation_inflation(self, burden: Burden) -> float:
        """Return the score's variance over the model's, where the genotyped samples have above-average residuals."""
        if not burden.imputed.any():
            return 1
        rows, terms = burden.rows, self._null.terms
        means = np.bincount(terms.stratum[rows], burden.total, terms.stratum_count) / self._stratum_sizes
        actual = 1 - burden.imputed @ self._residual[rows] ** 2 / (means @ self._stratum_squares)
        modeled = 1 - burden.imputed @ self._null.weight[rows] / (means @ self._stratum_weights)
        return max(1.0, float(actual) / max(float(modeled), 1e-3))

    def _project_burden(self, burden: Burden, loadings: Floats) -> Floats:
        """Return the burden's residual on the strata and covariates, for all rows."""
        projected = -self._null.terms.multiply_coefficients(loadings / self._information)
        projected[burden.rows] += burden.total
        return projected

    def _compute_saddlepoint_p(self, null: EmpiricalNull, z: float, burden: Burden, loadings: Floats) -> float:
        """Return the two-sided p of a score of unrelated samples, whose residuals have the distributions `null`."""
        if abs(z) < MIN_SADDLEPOINT_Z:
            return float(2 * special.ndtr(-abs(z)))
        # Residuals are not independent draws. The burden itself is the right weight for a lone carrier in a small
        # stratum, and its projection is for a burden that the strata mostly explain.
        projected = self._project_burden(burden, loadings)
        return max(
            null.compute_weighted_p(z, burden.rows, burden.total), null.compute_weighted_p(z, slice(None), projected)
        )

    @abstractmethod
    def _estimate_effect(self, burden: Burden, variance: float, loadings: Floats) -> ResultRow:
        """Return `beta`, `se` and `p`, given the variance of the burden's score and `loadings`, X'Wb."""


class LinearBurdenModel(BurdenModel):
    """The least-squares effect of a burden on a quantitative trait, with p from the empirical saddlepoint."""

    name = "linear"
    fit_values = NullFit.from_least_squares

    def __init__(self, trait: Trait, covariates: Covariates) -> None:
        super().__init__(trait, covariates)
        sex = trait.design.sex[trait.is_observed]
        self._standardized = StandardizedResiduals.from_fit(self._null, self._residual, sex)
        self._distributions = EmpiricalNull(self._standardized.histograms, self._standardized.distribution)

    @override
    def compute_unit_scores(self) -> UnitScores:
        classes = classify_samples(self._null.fitted, self._standardized.distribution)
        return UnitScores.from_samples(
            cap_variances(self._standardized.values, classes), classes, self.trait.is_observed
        )

    @override
    def _estimate_effect(self, burden: Burden, variance: float, loadings: Floats) -> ResultRow:
        rows, total = burden.rows, burden.total
        score = np.array(self._residual[rows] @ total)
        term = AddedTerm(score, np.array(variance), self._residual_sum_of_squares, self._degrees_of_freedom)
        z = float(self._standardized.values[rows] @ total) / variance**0.5
        p = self._compute_saddlepoint_p(self._distributions, z, burden, loadings)
        beta, standard_error = term.estimate_coefficient()
        return {"beta": float(beta), "se": float(standard_error), "p": float(p)}


class LogisticBurdenModel(BurdenModel):
    """The likelihood-ratio test of a burden on a binary trait, or an exact test if its carriers are few."""

    name = "logistic likelihood ratio"
    fit_values = NullFit.from_logistic_regression

    def __init__(self, trait: Trait, covariates: Covariates) -> None:
        super().__init__(trait, covariates)
        self._is_case = self._values == 1

    @cached_property
    def _has_both_classes(self) -> Mask:
        """For each stratum. The samples of the other strata have no information."""
        return np.asarray(np.bincount(self._null.terms.stratum, self._values) % self._stratum_sizes > 0)

    @property
    @override
    def effect_variance(self) -> float:
        """That of a log odds ratio with a standard deviation of 1."""
        return max(float(self._null.weight.mean()), 1e-9)

    @override
    def compute_unit_scores(self) -> UnitScores:
        values = self._residual / self.effect_variance**0.5
        return UnitScores.from_samples(values, self._classify_samples(), self.trait.is_observed)

    @override
    def _estimate_effect(self, burden: Burden, variance: float, loadings: Floats) -> ResultRow:
        is_informative = self._has_both_classes[self._null.terms.stratum[burden.rows]]
        burden = Burden(*(field[is_informative] for field in burden))  # type: ignore[arg-type]
        if not (is_carrier := burden.observed > 0).any():
            return {"p": 1.0}
        strata_inflation = self._compute_strata_inflation(burden)
        inflation = strata_inflation * self._compute_imputation_inflation(burden)
        fit, gain = self._fit_alternative(burden.rows, burden.total)
        row: ResultRow = {"p": float(special.chdtrc(1, max(2 * gain, 0) / inflation))}
        beta_variance = fit.information.solve_system(np.append(np.zeros(len(fit.coefficients) - 1), 1))[-1]
        carriers, observed = burden.rows[is_carrier], burden.observed[is_carrier]
        if 0 < beta_variance * np.median(observed) ** 2 < MAX_STANDARD_ERROR**2:
            row |= {"beta": fit.coefficients[-1] / inflation, "se": (beta_variance / inflation) ** 0.5}
        # The exact test treats fitted probabilities as fixed, so carriers must have low leverage.
        leverage = 1 - strata_inflation * variance / (self._null.weight[burden.rows] @ burden.total**2)
        if self._null.weight[carriers].sum() <= _MAX_EXACT_INFORMATION and leverage <= _MAX_EXACT_LEVERAGE:
            # Carriers are among the genotyped samples, whose residuals sum to minus those of the missing samples.
            expected_score = -float(burden.imputed @ self._residual[burden.rows])
            probabilities = shift_probabilities(observed, self._null.fitted[carriers], expected_score)
            p = compute_exact_score_p(observed, probabilities, self._values[carriers])
            return row if p is None else row | {"p": p}
        return row

    def _compute_strata_inflation(self, burden: Burden) -> float:
        """Return the score's variance given each stratum's case count, over that of the fixed-effects model.

        It is m / (m - 1) for strata of m samples. The likelihood ratio and beta are too large by about this factor,
        and for matched pairs by exactly 2. With few strata, the ordinary test is kept.
        """
        if not self._null.terms.has_many_strata:
            return 1
        terms, weighted = self._null.terms, self._null.weight[burden.rows] * burden.total
        stratum = terms.stratum[burden.rows]
        sums, squares = (
            np.bincount(stratum, part, terms.stratum_count) for part in (weighted, weighted * burden.total)
        )
        variances = (squares - sums**2 / self._stratum_weights).clip(0)
        return 1 + float(variances @ (1 / (self._stratum_sizes - 1).clip(1)) / max(variances.sum(), 1e-300))

    def _fit_alternative(self, rows: Ints, burden: Floats) -> tuple[LogisticFit, float]:
        """Return the fit and its log-likelihood gain, from the fewest rows that give them within the tolerance."""
        start: Floats = np.zeros(len(self._information) + 1)
        for exact_rows, exact_burden in self._expand_rows(rows, burden):
            fit, gain, error = self._fit_rows(exact_rows, exact_burden, start)
            if error <= _LOG_LIKELIHOOD_TOLERANCE:
                break
        return fit, gain

    def _expand_rows(self, rows: Ints, burden: Floats) -> Iterator[SparseVector]:
        """Yield the burden at the carriers, then at their whole strata, and then at all informative strata."""
        stratum, max_count = self._null.terms.stratum, _MAX_SPARSE_FRACTION * len(self._values)
        if len(rows) < max_count:
            yield rows, burden
        dense = np.bincount(rows, burden, len(stratum)).astype(float)
        has_carrier = np.bincount(stratum[rows], minlength=len(self._stratum_sizes)) > 0
        if self._stratum_sizes @ has_carrier < max_count:
            yield (rows := np.flatnonzero(has_carrier[stratum])), dense[rows]
        yield (rows := np.flatnonzero(self._has_both_classes[stratum])), dense[rows]

    def _fit_rows(self, rows: Ints, burden: Floats, start: Floats) -> tuple[LogisticFit, float, float]:
        """Fit with the other rows' log likelihood approximated by a quadratic, and store the coefficients in `start`.

        Return the fit, whose strata are those of `rows`, its gain over the null model, and the size of the cubic term.
        """
        terms, strata = self._null.terms[rows].drop_empty_strata()
        used = np.append(strata, np.arange(len(self._stratum_weights), len(start)))
        values, fitted, weight = self._values[rows], self._null.fitted[rows], self._null.weight[rows]
        terms = terms.append_column(np.zeros(len(rows)))
        information = ArrowMatrix.from_diagonal(np.append(self._information, 0)[used], len(strata))
        others = QuadraticTerm(-terms.multiply_transposed(values - fitted), information - terms.compute_gram(weight))
        terms.values[:, -1] = burden
        fit = fit_logistic(terms, values, start[used], special.logit(fitted), others)
        start[used] = fit.coefficients
        shifts, covariates = np.split(fit.coefficients[:-1], [len(strata)])
        error = np.linalg.norm(covariates) ** 3 / np.sqrt(self._stratum_weights.sum())
        gain = fit.log_likelihood - float(np.log(np.where(values == 1, fitted, 1 - fitted)).sum())
        return fit, gain, float(error + others.information.diagonal @ np.abs(shifts) ** 3)
