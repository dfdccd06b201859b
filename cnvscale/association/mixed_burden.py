"""Burden tests for cohorts with relatives: the mixed model's score test, with a saddlepoint over clusters."""

from typing import override

import numpy as np
from scipy import special

from cnvscale.arrays import Floats, Ints, expand_rows
from cnvscale.association.burden import (
    MIN_SADDLEPOINT_Z,
    Burden,
    BurdenModel,
    LogisticBurdenModel,
    ResultRow,
)
from cnvscale.association.covariates import Covariates
from cnvscale.association.models.cluster_null import GROUP_MODEL_VARIANCE, GROUP_VARIANCE, MODEL_VARIANCE, ClusterNull
from cnvscale.association.models.family_scores import FamilyScores
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.phenotypes import Trait
from cnvscale.association.unit_scores import UnitScores, cap_variances
from cnvscale.stats.least_squares import AddedTerm


class MixedBurdenModel(BurdenModel):
    """The test that all kinds of trait have in common."""

    name = "mixed model"
    _family: FamilyScores
    _scores: Floats
    """u, whose last column is tested."""

    @property
    @override
    def summary(self) -> dict[str, object]:
        return self._family.summary

    @override
    def compute_unit_scores(self) -> UnitScores:
        family, is_tested = self._family, self.trait.is_observed
        classes = self._classify_samples()
        scores = self._weight_scores(classes)
        null = ClusterNull.from_scores(family.clusters, is_tested, self._null, family.mixed, scores, classes)
        return UnitScores.from_clusters(family.clusters, null, expand_rows(scores, is_tested))

    def _weight_scores(self, classes: Ints) -> Floats:
        """Return the scores that the variance-component test sums."""
        return self._scores[:, -1]

    def _compute_mixed_variance(self, burden: Burden, variance: float, loadings: Floats) -> float:
        """Return b'Pb, given the `variance` and `loadings` without relatives."""
        mixed, unrelated = self._family.mixed, variance
        if not mixed.has_stratum_terms:
            sums = loadings[: len(self._stratum_weights)]
            unrelated += float(sums**2 @ (1 / self._stratum_weights) - sums.sum() ** 2 / self._stratum_weights.sum())
        quadratic = mixed.compute_variance(self._samples[burden.rows], burden.total)
        return float(mixed.adjust_variances(*map(np.array, (quadratic, unrelated, variance))))

    def _compute_p(self, burden: Burden, variance: float, loadings: Floats) -> float:
        """Return the two-sided p of the score, which has this variance in the mixed model."""
        null, score = self._family.null, float(self._scores[burden.rows, -1] @ burden.total)
        clusters, index = np.unique(
            self._family.clusters.find_clusters(self._samples[burden.rows]), return_inverse=True
        )
        weights = np.bincount(index, burden.total) / np.bincount(index)
        variances = null.variances[clusters]
        totals = weights**2 @ variances
        # As in a scan, the groups' actual variances replace the model's, unless these clusters' are larger.
        ratio = totals[GROUP_VARIANCE] / max(min(totals[MODEL_VARIANCE], totals[GROUP_MODEL_VARIANCE]), 1e-300)
        z = score / max(variance * ratio, 1e-300) ** 0.5
        if abs(z) < MIN_SADDLEPOINT_Z or not ratio:
            return float(2 * special.ndtr(-abs(z))) if ratio else 1.0
        parts = (clusters, weights), (self._samples, self._project_burden(burden, loadings))
        return max(
            null.distributions.compute_weighted_p(z, rows, weights, null.variances[rows, GROUP_VARIANCE])
            for rows, weights in parts
        )


class MixedLinearBurdenModel(MixedBurdenModel):
    """A quantitative trait, with effects from generalized least squares."""

    fit_values = NullFit.from_least_squares

    def __init__(self, trait: Trait, covariates: Covariates) -> None:
        super().__init__(trait, covariates)
        self._family, self._scores = FamilyScores.from_quantitative_fit(trait, trait.is_observed, self._null)
        self._residual_sum_of_squares = float(self._family.squares.sum(dtype=float))

    @override
    def _weight_scores(self, classes: Ints) -> Floats:
        return cap_variances(self._scores[:, -1], classes)

    @override
    def _estimate_effect(self, burden: Burden, variance: float, loadings: Floats) -> ResultRow:
        variance = self._compute_mixed_variance(burden, variance, loadings)
        score = self._scores[burden.rows, 0] @ burden.total
        term = AddedTerm(np.array(score), np.array(variance), self._residual_sum_of_squares, self._degrees_of_freedom)
        beta, standard_error = map(float, term.estimate_coefficient())
        return {"beta": beta, "se": standard_error, "p": self._compute_p(burden, variance, loadings)}


class MixedLogisticBurdenModel(MixedBurdenModel, LogisticBurdenModel):
    """A binary trait, with the odds ratio of the model without relatives and an error that allows for them."""

    def __init__(self, trait: Trait, covariates: Covariates) -> None:
        super().__init__(trait, covariates)
        self._family, self._scores = FamilyScores.from_binary_fit(trait, trait.is_observed, self._null, two_sided=True)

    @override
    def _estimate_effect(self, burden: Burden, variance: float, loadings: Floats) -> ResultRow:
        row = super()._estimate_effect(burden, variance, loadings)
        mixed_variance = self._compute_mixed_variance(burden, variance, loadings)
        if isinstance(standard_error := row.get("se"), float):
            row["se"] = standard_error * max(variance / mixed_variance, 1) ** 0.5
        return row | {
            "p": self._compute_p(burden, mixed_variance * self._compute_imputation_inflation(burden), loadings)
        }
