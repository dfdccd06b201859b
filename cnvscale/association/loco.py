"""Null models that adjust each chromosome for the polygenic prediction from all the others (LOCO)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from cnvscale.arrays import Floats
from cnvscale.association.covariates import Covariates
from cnvscale.association.models import select_model_class
from cnvscale.association.models.base import NullModel
from cnvscale.association.phenotypes import TraitBlock
from cnvscale.genome.chromosomes import X

_MAX_CACHE_SIZE = 1 << 28
"""In bytes, for the models of one block of traits."""
_MODEL_BYTES_PER_TERM, _MODEL_BYTES_PER_SAMPLE = 8, 64
"""The approximate size of a model for each sample."""


@dataclass(frozen=True, eq=False)
class LocoModels(Mapping[int, NullModel]):
    """One trait's model for each chromosome.

    In a biobank, 24 models would take gigabytes. So a model is fitted when it is needed, and only some are kept.
    """

    trait: TraitBlock
    covariates: Covariates
    predictions: Floats
    """Of shape (23, samples). X and Y use the last row."""
    two_sided: bool
    max_cache_count: int
    shared_models: Mapping[int, NullModel] = field(default_factory=dict)
    """For each chromosome, the model of its key in `SampleDesign.model_keys`. It serves the guard and the resamples."""
    _cache: dict[int, NullModel] = field(default_factory=dict)

    @classmethod
    def from_block(cls, traits: TraitBlock, name: str, covariates: Covariates, two_sided: bool) -> Self:
        """Read the predictions of one trait of a block. The result has no chromosome until it has `shared_models`."""
        trait = select_traits(traits, [name])
        model_size = len(trait.values) * (_MODEL_BYTES_PER_SAMPLE + _MODEL_BYTES_PER_TERM * len(covariates.names))
        max_cache_count = _MAX_CACHE_SIZE // (model_size * len(traits.names))
        return cls(trait, covariates, covariates.prediction_readers[name](), two_sided, max_cache_count)

    def fit_model(self, chrom: int) -> NullModel:
        """Fit the model of a chromosome that has tested samples."""
        covariates = self.covariates.add_prediction(self.predictions[min(chrom, X)])
        key, model_class = self.trait.design.model_keys[chrom], select_model_class(self.trait, covariates)
        return next(model_class.fit_traits(self.trait, key, covariates, self.two_sided))

    def __getitem__(self, chrom: int) -> NullModel:
        shared_model = self.shared_models[chrom]
        if chrom == self.trait.design.model_keys[chrom]:
            return shared_model
        model = self._cache.get(chrom) or self.fit_model(chrom)
        if len(self._cache) < self.max_cache_count:
            self._cache[chrom] = model
        return model

    def __contains__(self, chrom: object) -> bool:
        return chrom in self.shared_models

    def __iter__(self) -> Iterator[int]:
        return iter(self.shared_models)

    def __len__(self) -> int:
        return len(self.shared_models)


def select_traits(traits: TraitBlock, names: Sequence[str]) -> TraitBlock:
    """Return the block of the named traits."""
    return replace(traits, names=tuple(names), values=traits.values.T[[traits.names.index(name) for name in names]].T)


def get_shared_models(models: Mapping[int, NullModel]) -> Mapping[int, NullModel]:
    """Return for each chromosome the one model that stands for all chromosomes with the same samples and strata."""
    return models.shared_models if isinstance(models, LocoModels) else models
