"""The protocol of a null model. Scans, resampling and fine-mapping use a model only through it."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.covariates import Covariates
from cnvscale.association.models.regression import RegressionModel
from cnvscale.association.phenotypes import Trait, TraitBlock
from cnvscale.association.resampling.family_wise import ResamplingModel
from cnvscale.association.statistics import VariantStatistics
from cnvscale.genotypes.matrix import GenotypeMatrix


class VariantTest[Statistics: VariantStatistics = Any](Protocol):
    """The part of a null model that tests variants. A matrix with values may have only varied ones: see `valued`."""

    @property
    def resampling_models(self) -> Sequence[ResamplingModel[Any]]:
        """The models that resample the trait for `p_fwer`, each for its part of the variants."""

    def split_statistics(self, statistics: Statistics) -> Sequence[Any]:
        """Return the statistics of each of `resampling_models`."""

    def compute_scores(self, matrix: GenotypeMatrix) -> Statistics:
        """Sweep a matrix of tested samples. A sample with a missing genotype is left out of that variant's test."""

    def compute_p_values(self, statistics: Statistics) -> Floats:
        """Return the natural logarithm of each variant's p-value."""

    def describe_variants(self, statistics: Statistics, is_refined: Mask) -> pl.DataFrame:
        """Return `beta`, `se`, `ci_lower`, `ci_upper`, `score` and the model's other result columns for each variant.

        A model whose estimate is costly may approximate it where `is_refined` is false.
        """


class NullModel[Statistics: VariantStatistics = Any](VariantTest[Statistics], Protocol):
    """One trait's distribution without genetic effects on the chromosomes with one key of `SampleDesign.model_keys`."""

    trait: Trait
    is_tested: Mask
    """Whether each sample is in the model."""
    degrees_of_freedom: int
    """The number of tested samples less the number of fitted terms."""
    is_saturated: bool
    """Whether the strata and covariates predict the trait perfectly, or it is constant."""
    dropped_covariates: Sequence[str]
    """The covariate terms that were dropped as constant or collinear."""

    @property
    def name(self) -> str:
        """The name of the test in the `traits` table."""

    @property
    def summary(self) -> dict[str, object]:
        """The model's own columns of the `traits` table."""

    @classmethod
    def fit_traits(cls, traits: TraitBlock, chrom: int, covariates: Covariates, two_sided: bool) -> Iterator[Self]:
        """Fit each trait of `traits.split_traits(chrom)` in the samples that are tested on `chrom`."""

    @property
    def is_case(self) -> Mask | None:
        """Whether each sample is a case, or None if the trait has no cases."""

    @property
    def score_model(self) -> RegressionModel:
        """The regression with the same samples and terms, which tests for uneven calling and for sex differences."""
