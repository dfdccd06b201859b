"""One trait's mixed model and the null distribution of its scores, which `scan` and `burden` have in common."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, expand_rows
from cnvscale.association.clusters import CarrierClusters
from cnvscale.association.models.cluster_null import ClusterNull
from cnvscale.association.models.mixed_fit import MixedFit
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.models.standardized_residuals import StandardizedResiduals
from cnvscale.association.phenotypes import Trait

_CLASSES_PER_LOGIT, _MAX_LOG_ODDS_RATIO = 2, 3
"""Lone carriers are grouped by their fitted log odds, relative to the mean."""


@dataclass(frozen=True)
class FamilyScores:
    """The constructors also return u, with a row for each tested sample."""

    clusters: CarrierClusters
    mixed: MixedFit
    null: ClusterNull
    squares: Floats
    """Each sample's part of the residual sum of squares of generalized least squares."""
    summary: dict[str, object]
    """Columns of the `traits` table."""

    @classmethod
    def from_quantitative_fit(cls, trait: Trait, is_tested: Mask, fit: NullFit) -> tuple[Self, Floats]:
        """The columns of u are for the residuals in trait units, and for the standardized ones that are tested."""
        residual = trait.values[is_tested] - fit.fitted
        standardized = StandardizedResiduals.from_fit(fit, residual, trait.design.sex[is_tested])
        residuals = np.column_stack([residual, standardized.values])
        return cls._from_residuals(trait, is_tested, fit, residuals, standardized.distribution)

    @classmethod
    def from_martingale_fit(cls, trait: Trait, is_tested: Mask, fit: NullFit, step: float) -> tuple[Self, Floats]:
        """There is one column of u, on one scale in all strata. `step` is the continuity correction, in events."""
        residual = trait.values[is_tested] - fit.fitted
        variance = max(float(residual @ residual) / max(len(residual) - fit.terms.term_count, 1), 1e-300)
        classes = np.zeros(len(residual), np.int32)
        result, scores = cls._from_residuals(trait, is_tested, fit, residual[:, None] / variance**0.5, classes)
        return result._set_lattice(step / variance**0.5, two_sided=True), scores

    @classmethod
    def from_binary_fit(cls, trait: Trait, is_tested: Mask, fit: NullFit, two_sided: bool) -> tuple[Self, Floats]:
        """There is one column of u."""
        probability, mean = fit.fitted.clip(1e-12, 1 - 1e-12), np.clip(fit.fitted.mean(), 1e-12, 1 - 1e-12)
        log_odds_ratio = np.log(probability / (1 - probability) * (1 - mean) / mean)
        classes = (
            log_odds_ratio.clip(-_MAX_LOG_ODDS_RATIO, _MAX_LOG_ODDS_RATIO) + _MAX_LOG_ODDS_RATIO
        ) * _CLASSES_PER_LOGIT
        residuals = (trait.values[is_tested] - fit.fitted)[:, None]
        result, scores = cls._from_residuals(trait, is_tested, fit, residuals, classes.round().astype(np.int32))
        return result._set_lattice(1, two_sided), scores

    def _set_lattice(self, step: float, two_sided: bool) -> Self:
        distributions = replace(self.null.distributions, step=step / self.null.distributions.unit, two_sided=two_sided)
        return replace(self, null=replace(self.null, distributions=distributions))

    @classmethod
    def _from_residuals(
        cls, trait: Trait, is_tested: Mask, fit: NullFit, residuals: Floats, classes: Ints
    ) -> tuple[Self, Floats]:
        families = trait.design.families
        assert families is not None
        mixed, scores = MixedFit.from_null_fit(families.compute_spectrum(is_tested), is_tested, fit, residuals)
        null = ClusterNull.from_scores(families.clusters, is_tested, fit, mixed, scores[:, -1], classes)
        related_count = families.count_related_samples(is_tested)
        heritability = mixed.heritability if related_count else None
        summary: dict[str, object] = {"heritability": heritability, "related_samples": related_count}
        squares = expand_rows((residuals[:, 0] * scores[:, 0]).astype(np.float32), is_tested)
        return cls(families.clusters, mixed, null, squares, summary), scores
