"""Null models, and the choice of one for a block of traits."""

from cnvscale.association.covariates import Covariates
from cnvscale.association.models.base import NullModel
from cnvscale.association.models.exact import ExactModel
from cnvscale.association.models.logistic import LogisticModel
from cnvscale.association.phenotypes import TraitBlock


def select_model_class(traits: TraitBlock, covariates: Covariates) -> type[NullModel]:
    """Return a mixed model if there are relatives. For a binary trait, covariates rule out the exact test."""
    if traits.kind == "survival":
        from cnvscale.association.models.cox import CoxModel
        from cnvscale.association.models.mixed_cox import MixedCoxModel

        return CoxModel if traits.design.families is None else MixedCoxModel
    if traits.design.families is not None:
        from cnvscale.association.models.mixed import MixedLinearModel, MixedLogisticModel

        return MixedLinearModel if traits.kind == "quantitative" else MixedLogisticModel
    if traits.kind == "quantitative":
        from cnvscale.association.models.linear import LinearModel  # It needs SciPy, which is slow to import.

        return LinearModel
    return LogisticModel if covariates.columns else ExactModel
