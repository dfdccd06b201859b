"""Burden tests of a survival trait: the saddlepoint on martingale residuals, with Cox's estimate of the effect."""

from dataclasses import replace
from typing import override

import numpy as np

from cnvscale.arrays import Floats, Ints, expand_rows
from cnvscale.association.burden import MAX_STANDARD_ERROR, Burden, BurdenModel, ResultRow
from cnvscale.association.covariates import Covariates
from cnvscale.association.mixed_burden import MixedBurdenModel
from cnvscale.association.models.cox_null import CoxNull
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.association.models.family_scores import FamilyScores
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.phenotypes import FollowUp, Trait
from cnvscale.association.unit_scores import UnitScores, classify_samples
from cnvscale.stats.cox import CoxFit
from cnvscale.stats.empirical_saddlepoint import build_histogram
from cnvscale.stats.masked_design import MaskedDesign


class CoxBurdenModel(BurdenModel):
    """Its `trait` has the martingale residuals as values."""

    name = "Cox score"
    fit_values = NullFit.from_least_squares

    def __init__(self, trait: Trait, covariates: Covariates) -> None:
        assert trait.follow_up is not None
        rows, values = trait.is_observed, trait.values.copy()
        terms, _ = covariates.build_terms(trait.design.assay_strata, rows)
        follow_up = FollowUp(*(times[rows] for times in trait.follow_up))
        self._cox = CoxNull(replace(trait, values=values[rows], follow_up=follow_up), MaskedDesign.from_matrix(terms))
        values[rows] = self._cox.residual_trait.values
        super().__init__(Trait(trait.name, values, trait.design), covariates)
        self._is_case = trait.is_case[rows]
        self._scale = max(self._residual_sum_of_squares / self._degrees_of_freedom, 1e-300) ** 0.5
        histogram = build_histogram(self._residual / self._residual.std().clip(1e-150))
        groups, step = np.zeros(len(self._values), np.int32), self._cox.lattice_step / self._scale
        self._distribution = EmpiricalNull([histogram], groups, step=step)

    @property
    @override
    def effect_variance(self) -> float:
        """That of a log hazard ratio with a standard deviation of 1, as far as a quantitative trait's allows."""
        return min(max(self._scale**2, 1e-9), super().effect_variance)

    @override
    def _classify_samples(self) -> Ints:
        fitted = self._null.basis.design.fit_least_squares(np.asarray(self._is_case, float))
        return classify_samples(fitted, np.zeros(len(fitted), np.int32))

    @override
    def compute_unit_scores(self) -> UnitScores:
        classes = self._classify_samples()
        scores = UnitScores.from_samples(self._residual / self._scale, classes, self.trait.is_observed)
        return self._add_relative_variances(scores, classes)

    def _add_relative_variances(self, scores: UnitScores, classes: Ints) -> UnitScores:
        expected = self._cox.fit.expected
        ratios = expected / (np.bincount(classes, expected) / np.bincount(classes)).clip(1e-300)[classes]
        return replace(scores, relative_variances=expand_rows(ratios, self.trait.is_observed))

    def _compute_inflation(self, burden: Burden, loadings: Floats) -> float:
        """Return the score's variance over that for samples of average risk, and at least 1, as a scan does."""
        expected, projected = self._cox.fit.expected, self._project_burden(burden, loadings)
        ratio = float(expected @ projected**2) / max(float(expected.mean() * (projected @ projected)), 1e-300)
        return max(ratio, 1) * self._compute_imputation_inflation(burden)

    @override
    def _estimate_effect(self, burden: Burden, variance: float, loadings: Floats) -> ResultRow:
        variance *= self._compute_inflation(burden, loadings)
        z = float(self._residual[burden.rows] @ burden.total) / self._scale / variance**0.5
        p = self._compute_saddlepoint_p(self._distribution, z, burden, loadings)
        return {"p": p} | self._fit_hazard_ratio(burden)

    def _fit_hazard_ratio(self, burden: Burden, design_effect: float = 1) -> ResultRow:
        """Return `beta` and `se`, unless the estimate is infinite."""
        null, unit = self._cox.fit, float(np.median(burden.observed[burden.observed > 0]))
        if not np.asarray(self._is_case)[burden.rows].any():
            return {}
        covariates = np.vstack([null.covariates, np.bincount(burden.rows, burden.total / unit, len(self._values))])
        fit = CoxFit.from_coefficients(null.risk_sets, covariates, np.append(null.coefficients, 0)).find_maximum()
        variance = float(np.square(fit.root[-1]).sum())
        # Where the likelihood is monotone, each Newton step stays near 1 and the information vanishes.
        if not 0 < variance < MAX_STANDARD_ERROR**2 or abs(fit.root[-1] @ (fit.root.T @ fit.gradient)) > 0.5:
            return {}
        return {"beta": fit.coefficients[-1] / unit, "se": (variance * design_effect) ** 0.5 / unit}


class MixedCoxBurdenModel(MixedBurdenModel, CoxBurdenModel):
    """It has the hazard ratio of the model without relatives, and an error that allows for them."""

    def __init__(self, trait: Trait, covariates: Covariates) -> None:
        super().__init__(trait, covariates)
        arguments = self.trait, trait.is_observed, self._null, self._cox.lattice_step
        self._family, self._scores = FamilyScores.from_martingale_fit(*arguments)

    @override
    def compute_unit_scores(self) -> UnitScores:
        return self._add_relative_variances(super().compute_unit_scores(), self._classify_samples())

    @override
    def _estimate_effect(self, burden: Burden, variance: float, loadings: Floats) -> ResultRow:
        mixed_variance = self._compute_mixed_variance(burden, variance, loadings)
        inflation = self._compute_inflation(burden, loadings)
        row = self._fit_hazard_ratio(burden, max(variance / mixed_variance, 1))
        return row | {"p": self._compute_p(burden, mixed_variance * inflation, loadings)}
