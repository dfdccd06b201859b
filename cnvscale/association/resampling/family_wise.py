"""Family-wise p-values from the distribution of the genome's minimum p over resamples of the trait (min-P).

Only a resample's minimum matters, so a pass screens out the variants that cannot reach a threshold. A block in which
some resample reaches nothing is repeated with a looser threshold. The threshold affects the time, never the results.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, groupby
from typing import Any, Protocol, Self

import numpy as np

from cnvscale.arrays import Floats
from cnvscale.association.statistics import VariantStatistics
from cnvscale.genotypes.simd import LANES

_CHUNK_EVENT_COUNT = 1 << 19
_THRESHOLD_GROWTH = 4
_MAX_TRIAL_EXCESS = 2
"""The trial's screens are kept if their threshold is at most this many times the one that is needed."""
_TIE_TOLERANCE = 1e-6
"""The relative difference below which a resampled p ties with an observed one. P-value tables are single precision."""


class Screen(Protocol):
    """The variants that can reach a threshold, and the critical values that they must pass."""

    def update_min_p(self, min_p: Floats, resamples: Any) -> None:
        """Lower each resample's entry of `min_p` to these variants' minimum p, if that is within the threshold."""


class ResamplingModel[Statistics](Protocol):
    """The part of a null model that resamples the trait."""

    @property
    def resample_key(self) -> tuple[int, ...]:
        """The spawn key of the model's random stream. A trait's models with equal keys use the same resamples."""

    def draw_resamples(self, seed: np.random.SeedSequence) -> Any:
        """Draw `LANES` resamples of the trait, in the form that the model's screens take."""

    def build_screens(self, chromosomes: Sequence[Statistics], threshold: float) -> Sequence[Screen]:
        """Screen the variants of all chromosomes that use this model's resamples."""


type Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
type ResampleGroup = tuple[ResamplingModel[Any], list[VariantStatistics]]


@dataclass(frozen=True)
class ScaledResampling:
    """Another model's resamples, with their p-values divided by `factor`. That makes the correction stricter."""

    model: ResamplingModel[Any]
    factor: float

    @property
    def resample_key(self) -> tuple[int, ...]:
        """The other model's key."""
        return self.model.resample_key

    def draw_resamples(self, seed: np.random.SeedSequence) -> Any:
        """Draw the other model's resamples."""
        return self.model.draw_resamples(seed)

    def build_screens(self, chromosomes: Sequence[Any], threshold: float) -> Sequence[Screen]:
        """Screen for p-values that are within `threshold` after the division."""
        screens = self.model.build_screens(chromosomes, min(1.0, threshold * self.factor))
        return [_ScaledScreen(screen, self.factor) for screen in screens]


@dataclass(frozen=True)
class _ScaledScreen:
    screen: Screen
    factor: float

    def update_min_p(self, min_p: Floats, resamples: Any) -> None:
        self.screen.update_min_p(scaled := np.minimum(min_p * self.factor, 1), resamples)
        np.minimum(min_p, scaled / self.factor, out=min_p, where=scaled < np.minimum(min_p * self.factor, 1))


def derive_entropy(seed: int, trait: str) -> tuple[int, int]:
    """Return the entropy of a trait's random stream, which does not depend on the run's other traits."""
    return seed, int.from_bytes(hashlib.sha256(trait.encode()).digest()[:16])


@dataclass(frozen=True)
class Resampler:
    """Computes the minimum p of blocks of `LANES` resamples."""

    groups: list[ResampleGroup]
    """Those with equal keys should be adjacent, so that they are drawn once."""
    entropy: tuple[int, int]
    threshold: float
    screens: list[Sequence[Screen]]
    first_block: Floats | None = None
    """The result of block 0, if it is known."""

    @classmethod
    def from_threshold(
        cls, groups: list[ResampleGroup], entropy: tuple[int, int], threshold: float, map_items: Mapper = map
    ) -> Self:
        """Screen the variants of each group at `threshold`, or at 1 if that is smaller."""
        threshold = min(1.0, threshold)
        screens = map_items(lambda group: group[0].build_screens(group[1], threshold), groups)
        return cls(groups, entropy, threshold, list(screens))

    @classmethod
    def from_trial_block(
        cls, groups: list[ResampleGroup], entropy: tuple[int, int], resample_count: int, map_items: Mapper = map
    ) -> Self:
        """Choose the threshold from the first block, just loose enough that few blocks need a second pass."""
        variant_count = sum(statistics.matrix.variant_count for _, chromosomes in groups for statistics in chromosomes)
        groups = [(model, chunk) for model, chromosomes in groups for chunk in _split_chromosomes(chromosomes)]
        trial = cls.from_threshold(groups, entropy, 200 / max(variant_count, 1), map_items)
        # Each screen starts from p = 1, so that the result does not depend on their order.
        while (min_p := trial._resample_screens(0, map_items)).max() > trial.threshold:
            trial = cls.from_threshold(groups, entropy, trial.threshold * _THRESHOLD_GROWTH, map_items)
        threshold = 1.6 * float(min_p.max())
        if resample_count > LANES and not threshold <= trial.threshold <= _MAX_TRIAL_EXCESS * threshold:
            trial = cls.from_threshold(groups, entropy, threshold, map_items)
        return replace(trial, first_block=min_p)

    def _iterate_screens(self, index: int) -> Iterator[tuple[Iterable[Screen], Any]]:
        """Yield the screens of each random stream, with its resamples of one block."""
        pairs = zip((model for model, _ in self.groups), self.screens, strict=True)
        for key, members in groupby(pairs, lambda pair: pair[0].resample_key):
            models, screens = zip(*members, strict=True)
            yield (
                chain(*screens),
                models[0].draw_resamples(np.random.SeedSequence(self.entropy, spawn_key=(index, *key))),
            )

    def _resample_screens(self, index: int, map_items: Mapper) -> Floats:
        minimums = [np.ones(LANES)]
        for screens, resamples in self._iterate_screens(index):
            minimums += map_items(partial(_compute_min_p, resamples), screens)
        return np.min(minimums, axis=0)

    def resample_block(self, index: int) -> Floats:
        """Return the minimum p of each resample of one block."""
        if index == 0 and self.first_block is not None:
            return self.first_block
        min_p = np.ones(LANES)
        for screens, resamples in self._iterate_screens(index):
            for screen in screens:
                screen.update_min_p(min_p, resamples)
        if min_p.max() <= self.threshold:
            return min_p
        return self.from_threshold(self.groups, self.entropy, self.threshold * _THRESHOLD_GROWTH).resample_block(index)

    def resample_blocks(self, indices: range) -> Floats:
        """Return the minimum p of each resample of several blocks."""
        return np.concatenate([self.resample_block(index) for index in indices])


def _compute_min_p(resamples: Any, screen: Screen) -> Floats:
    screen.update_min_p(min_p := np.ones(LANES), resamples)
    return min_p


def _split_chromosomes(chromosomes: list[VariantStatistics]) -> list[list[VariantStatistics]]:
    """Split a large genome into chunks, whose screens can be built in parallel."""
    chunk_indices = np.cumsum([0, *(len(statistics.matrix.events) for statistics in chromosomes)]) // _CHUNK_EVENT_COUNT
    return [list(compress(chromosomes, chunk_indices[:-1] == index)) for index in np.unique(chunk_indices[:-1])]


def plan_blocks(resample_count: int, max_shard_count: int = 64) -> list[range]:
    """Split the block indices for `resample_count` resamples into shards."""
    blocks = range(-(-resample_count // LANES))
    shard_size = -(-len(blocks) // max_shard_count)
    return [blocks[first : first + shard_size] for first in range(0, len(blocks), shard_size)]


@dataclass(frozen=True)
class MinPCorrection:
    """Family-wise correction by the sorted minimum p-values of the resamples."""

    min_p: Floats

    def adjust_p_values(self, p: Floats) -> Floats:
        """Return (1 + resamples whose minimum is at most p) / (1 + resamples)."""
        adjusted, limits = np.ones(np.shape(p)), p * (1 + _TIE_TOLERANCE)
        is_small = limits < self.min_p[-1]  # Few are, and a search costs more than the rest of a result row.
        adjusted[is_small] = (1 + np.searchsorted(self.min_p, limits[is_small], side="right")) / (1 + len(self.min_p))
        return adjusted

    def get_threshold(self, alpha: float) -> float:
        """Return the p below which the adjusted p is at most `alpha`, or 0 if there are too few resamples."""
        rank = int(alpha * (1 + len(self.min_p)) + 1e-9) - 1
        return float(self.min_p[min(rank, len(self.min_p) - 1)]) / (1 + _TIE_TOLERANCE) if rank >= 0 else 0.0


@dataclass(frozen=True)
class BonferroniCorrection:
    """Family-wise correction without resampling, which is an upper bound."""

    test_count: int

    def adjust_p_values(self, p: Floats) -> Floats:
        """Return min(1, p x tests)."""
        return np.minimum(1.0, p * self.test_count)

    def get_threshold(self, alpha: float) -> float:
        """Return the p below which the adjusted p is at most `alpha`."""
        return alpha / max(self.test_count, 1)


class Correction(Protocol):
    """A family-wise correction of one trait's tests."""

    def adjust_p_values(self, p: Floats) -> Floats:
        """Return the family-wise p of each p."""

    def get_threshold(self, alpha: float) -> float:
        """Return the p below which the adjusted p is at most `alpha`."""


@dataclass(frozen=True)
class StudyCorrection:
    """Bonferroni's correction over traits, applied to the smallest of one trait's family-wise p-values.

    Resamples are too few to resolve alpha / `trait_count` for many traits, but the Bonferroni bound always holds.
    """

    corrections: Sequence[Correction]
    trait_count: int

    def adjust_p_values(self, p: Floats) -> Floats:
        """Return min(1, traits x the family-wise p)."""
        return np.minimum(1.0, self.trait_count * np.min([each.adjust_p_values(p) for each in self.corrections], 0))

    def get_threshold(self, alpha: float) -> float:
        """Return the p below which the adjusted p is at most `alpha`."""
        return max(each.get_threshold(alpha / self.trait_count) for each in self.corrections)
