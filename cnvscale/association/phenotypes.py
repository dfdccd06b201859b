"""Traits, and the samples and strata in which they are tested. Arrays have a row for each sample of the cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.families import Families
from cnvscale.association.resampling.labels import PermutationGroups
from cnvscale.genome.chromosomes import CHROMOSOMES, X, Y
from cnvscale.genome.ploidy import FEMALE, MALE, UNKNOWN_SEX

type TraitKind = Literal["binary", "quantitative", "survival"]

SEX_COUNT = len((UNKNOWN_SEX, MALE, FEMALE))


@dataclass(frozen=True)
class SampleDesign:
    """What all traits have in common: each sample's stratum, sex and assayed chromosomes."""

    stratum: Ints
    sex: Ints
    assayed: Ints
    """Bit masks of chromosomes, which are 0 for samples that QC removed."""
    families: Families | None = None
    """The relatives to model, or None if the samples are treated as unrelated."""

    @cached_property
    def _tested_chromosomes(self) -> Ints:
        return self.assayed & ~((self.sex == UNKNOWN_SEX) * (1 << X) | (self.sex != MALE) * (1 << Y))

    def is_tested(self, chrom: int | Ints, samples: Ints | slice = slice(None)) -> Mask:
        """Return which samples count on a chromosome: those assayed on it, of known sex on X, and male on Y."""
        return self._tested_chromosomes[samples] >> chrom & 1 == 1

    def get_strata(self, chrom: int) -> Ints:
        """Return each sample's stratum on a chromosome. X is also stratified by sex."""
        return self.stratum * SEX_COUNT + self.sex if chrom == X else self.stratum

    @cached_property
    def model_keys(self) -> list[int]:
        """For each chromosome, the first one with the same samples and strata, whose null model it can use."""
        masks = np.unique_values(self.assayed)
        patterns = [(masks >> chrom & 1).tobytes() for chrom in range(X)]
        return [*map(patterns.index, patterns), X, Y]

    @cached_property
    def assay_strata(self) -> Ints:
        """The strata split by assayed chromosomes, for models of the whole genome."""
        return np.unique(self.stratum.astype(np.int64) << 32 | self.assayed, return_inverse=True)[1]


class FollowUp(NamedTuple):
    """A sample is at risk of a trait's event at the times t with entry < t <= exit."""

    entry: Floats
    exit: Floats


@dataclass(frozen=True)
class Trait:
    """One trait's values."""

    name: str
    values: Floats
    """1 for a case and 0 for a control, or a measurement. NaN excludes the sample."""
    design: SampleDesign
    follow_up: FollowUp | None = None
    """The times of a survival trait, whose cases are the samples with the event."""

    @cached_property
    def is_observed(self) -> Mask:
        """Whether each sample has a value."""
        return ~np.isnan(self.values)

    @cached_property
    def is_case(self) -> Mask:
        """Whether each sample is a case. It has no meaning for a quantitative trait."""
        return np.asarray(self.values == 1)

    @cached_property
    def case_count(self) -> int:
        """The number of cases."""
        return int(np.count_nonzero(self.is_case))

    @cached_property
    def permutation_groups(self) -> PermutationGroups:
        """Groups within which one permutation keeps the case count of every chromosome's strata fixed."""
        strata = self.design.get_strata(X).astype(np.int64)
        return PermutationGroups.from_codes(strata << len(CHROMOSOMES) | self.design.assayed, self.is_observed)

    def is_tested(self, chrom: int) -> Mask:
        """Return which samples are in the trait's denominator on a chromosome."""
        return self.is_observed & self.design.is_tested(chrom)

    def varies_within(self, stratum: Ints) -> bool:
        """Return whether any stratum has two samples with different values."""
        examples = np.full(stratum.max() + 1, np.nan)
        stratum, values = stratum[self.is_observed], self.values[self.is_observed]
        examples[stratum] = values
        return bool((examples[stratum] != values).any())


@dataclass(frozen=True)
class TraitBlock:
    """Traits of one kind, which are fitted and scanned together. Each has its own missing samples."""

    names: tuple[str, ...]
    kind: TraitKind
    values: Floats
    """Of shape (samples, traits), in column-major order, with NaN where a trait is missing."""
    design: SampleDesign
    follow_ups: Mapping[str, FollowUp] = field(default_factory=dict)
    """The times of each survival trait, by name."""

    def select_samples(self, is_selected: Mask) -> Self:
        """Return the block with every trait missing in the unselected samples."""
        return replace(self, values=np.where(is_selected, self.values.T, np.nan).T)

    def split_traits(self, chrom: int | None = None) -> list[Trait]:
        """Return a view of each trait, or of each that has a tested sample on `chrom`."""
        columns = zip(self.names, self.values.T, strict=True)
        traits = [Trait(name, values, self.design, self.follow_ups.get(name)) for name, values in columns]
        return [trait for trait in traits if chrom is None or trait.is_tested(chrom).any()]
