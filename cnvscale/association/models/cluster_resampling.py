"""Resample a trait in a cohort with relatives, by drawing each cluster's score from its group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.genotypes.index import IndexedMatrix
from cnvscale.genotypes.matrix import MAX_SUM, GenotypeMatrix
from cnvscale.genotypes.simd import LANES

_MIN_CYCLE_LENGTH = 1 << 13
"""A small group is repeated, so that two clusters rarely have the same values in all lanes."""
_MAX_QUANTIZED_VALUE = 32_000


@dataclass(frozen=True)
class ClusterSums:
    """For each variant, the clusters whose draws are summed."""

    matrix: GenotypeMatrix
    draws: Floats
    """The fields of `Draws`, of shape (variants, 3)."""
    shapes: Floats | None

    def get_draws(self, rows: Ints | slice = slice(None)) -> Draws:
        """Return the draws of some variants."""
        return replace(Draws(*self.draws[rows].T), shapes=None if self.shapes is None else self.shapes[rows])

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the selected variants."""
        shapes = None if self.shapes is None else self.shapes[is_selected]
        return type(self)(self.matrix.select_variants(is_selected), self.draws[is_selected], shapes)


@dataclass(frozen=True, eq=False)
class ClusterResampling:
    """Each group's values in a random cyclic order. A cluster reads `LANES` consecutive ones from a random position."""

    null: EmpiricalNull
    resample_key: tuple[int, ...]
    values: Ints
    scale: float
    """The factor from `values` to scores."""
    cycles: Ints
    """Each cluster's offset into `values` and the length of its group's cycle, of shape (2, clusters)."""

    @classmethod
    def from_groups(cls, null: EmpiricalNull, pools: list[Floats], resample_key: tuple[int, ...]) -> Self:
        """Quantize the `pools` of the groups from 1, which are in multiples of `null.unit`. Group 0 is always 0."""
        pools, rng = [np.zeros(1), *pools], np.random.default_rng(0)
        step = max(float(np.abs(pool).max()) for pool in pools) / _MAX_QUANTIZED_VALUE or 1
        cycles = [
            rng.permutation(np.tile(np.round(pool / step).astype(np.int16), -(-_MIN_CYCLE_LENGTH // len(pool))))
            for pool in pools
        ]
        lengths = np.array(list(map(len, cycles)))
        offsets = np.cumsum(lengths + LANES) - lengths - LANES
        values = np.concatenate([part for cycle in cycles for part in (cycle, cycle[:LANES])])
        return cls(null, resample_key, values, step * null.unit, np.array([offsets, lengths], np.int32)[:, null.group])

    def draw_resamples(self, seed: np.random.SeedSequence) -> Ints:
        """Return each cluster's index into `values`. In each lane, the clusters' values are independent."""
        offsets, lengths = self.cycles
        return offsets + (np.random.default_rng(seed).random(len(offsets)) * lengths).astype(np.int32)

    def build_screens(self, chromosomes: Sequence[ClusterSums], threshold: float) -> list[ClusterScreen]:
        """Convert each variant's critical scores to bounds on its sum of quantized values."""
        screens = []
        for sums in chromosomes:
            low, high = np.array(self.null.find_critical_scores(sums.get_draws(), threshold)) / self.scale
            is_reachable = (low >= -MAX_SUM) | (high <= MAX_SUM)
            low, high = (bound[is_reachable].clip(-MAX_SUM - 1, MAX_SUM + 1).astype(np.int32) for bound in (low, high))
            reachable = sums.select_variants(is_reachable)
            if reachable.shapes is not None:
                reachable = replace(reachable, matrix=IndexedMatrix.from_matrix(reachable.matrix))
            screens.append(ClusterScreen(self, threshold, reachable, low, high))
        return screens


@dataclass(frozen=True)
class ClusterScreen:
    """One chromosome's variants that can reach `threshold`, with a sum of at most `low` or at least `high`."""

    model: ClusterResampling
    threshold: float
    sums: ClusterSums
    low: Ints
    high: Ints

    def update_min_p(self, min_p: Floats, resamples: Ints) -> None:
        """Lower each resample's entry of `min_p` to these variants' minimum p, if that is within the threshold."""
        model, matrix = self.model, self.sums.matrix
        for hits in matrix.find_extreme_sums(model.values, resamples, self.low, self.high):
            variant, lane, total = hits.T
            draws, max_p = self.sums.get_draws(variant), np.minimum(min_p[lane], self.threshold)
            p = model.null.compute_resampled_p(total * model.scale, draws, matrix, variant, max_p, model.scale)
            np.minimum.at(min_p, lane, p)
