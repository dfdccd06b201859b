"""Test a matrix with values under any null model.

A *uniform* variant, whose carriers all have one genotype, is tested as 0 and 1. So the mirror model gives exactly the
p of the deletion model where there are only deletions. The other variants are *varied*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.models.base import NullModel, VariantTest
from cnvscale.association.resampling.family_wise import ResamplingModel
from cnvscale.association.statistics import VariantStatistics
from cnvscale.genotypes.matrix import GenotypeMatrix, get_sample_hashes

_MAX_DISTINCT_FRACTION = 0.9
"""With fewer repeats, a selection costs more than it saves."""


def adapt_model(model: NullModel, matrix: GenotypeMatrix) -> VariantTest:
    """Return the test of this matrix, and of any selection from it."""
    return model if matrix.values is None else _SplitTest(model)


@dataclass(frozen=True)
class SplitStatistics:
    """The statistics of a matrix's uniform variants, as 0 and 1, and those of its varied ones."""

    matrix: GenotypeMatrix
    uniform: VariantStatistics
    varied: VariantStatistics

    @property
    def is_uniform(self) -> Mask:
        """Whether each variant is uniform."""
        return self.matrix.is_uniform

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the statistics of the selected variants."""
        return type(self)(
            self.matrix.select_variants(is_selected),
            self.uniform.select_variants(is_selected[self.is_uniform]),
            self.varied.select_variants(is_selected[~self.is_uniform]),
        )


@dataclass(frozen=True)
class _SplitTest:
    model: NullModel

    def compute_scores(self, matrix: GenotypeMatrix) -> SplitStatistics:
        is_uniform = matrix.is_uniform
        uniform, varied = matrix.drop_values().select_variants(is_uniform), matrix.select_variants(~is_uniform)
        return SplitStatistics(matrix, self.model.compute_scores(uniform), self.model.compute_scores(varied))

    def compute_p_values(self, statistics: SplitStatistics) -> Floats:
        log_p = np.empty(len(is_uniform := statistics.is_uniform))
        log_p[is_uniform] = self.model.compute_p_values(statistics.uniform)
        log_p[~is_uniform] = self.model.compute_p_values(statistics.varied)
        return log_p

    def describe_variants(self, statistics: SplitStatistics, is_refined: Mask) -> pl.DataFrame:
        is_uniform = statistics.is_uniform
        uniform = self.model.describe_variants(statistics.uniform, is_refined[is_uniform])
        uniform = scale_effects(uniform, statistics.matrix.common_values[is_uniform])
        if is_uniform.all():
            return uniform
        varied = self.model.describe_variants(statistics.varied, is_refined[~is_uniform])
        rows = np.where(is_uniform, np.cumsum(is_uniform), uniform.height + np.cumsum(~is_uniform)) - 1
        return pl.concat([uniform, varied], how="diagonal_relaxed")[rows]

    @property
    def resampling_models(self) -> Sequence[ResamplingModel[Any]]:
        return [*self.model.resampling_models] * 2

    def split_statistics(self, statistics: SplitStatistics) -> Sequence[Any]:
        parts = (_drop_repeated_variants(part) for part in (statistics.uniform, statistics.varied))
        return [each for part in parts for each in self.model.split_statistics(part)]


def _drop_repeated_variants(statistics: VariantStatistics) -> VariantStatistics:
    """Keep one of the variants with the same genotypes, which have the same p in a resample. Models often coincide."""
    hashes = (matrix := statistics.matrix).sum_over_samples(get_sample_hashes(matrix.sample_count))
    if np.count_nonzero(np.diff(np.sort(hashes))) > _MAX_DISTINCT_FRACTION * len(hashes):
        return statistics
    is_first = np.zeros(len(hashes), np.bool_)
    is_first[np.unique(hashes, return_index=True)[1]] = True
    return statistics.select_variants(is_first)


def scale_effects(effects: pl.DataFrame, genotypes: Ints) -> pl.DataFrame:
    """Convert the effects of being a carrier to effects for each copy gained, given the carriers' genotypes."""
    if not len(rows := np.flatnonzero(genotypes != 1)):
        return effects
    scale, is_loss = pl.lit(pl.Series(1 / genotypes[rows].astype(float))), pl.lit(pl.Series(genotypes[rows] < 0))
    ratios = [name for name in ("odds_ratio", "hazard_ratio") if name in effects]
    first, second = (pl.col(name) ** scale if ratios else pl.col(name) * scale for name in ("ci_lower", "ci_upper"))
    scaled = effects[rows].select(
        pl.col("beta") * scale,
        pl.col("se") * scale.abs(),
        *(pl.col(name) ** scale for name in ratios),
        ci_lower=pl.when(is_loss).then(second).otherwise(first),
        ci_upper=pl.when(is_loss).then(first).otherwise(second),
    )
    if "score" in effects:
        scaled = scaled.hstack(_scale_scores(effects[rows], genotypes[rows]))
    return effects.with_columns(effects[column.name].scatter(rows, column) for column in scaled)


def _scale_scores(rows: pl.DataFrame, genotypes: Ints) -> pl.DataFrame:
    values = pl.lit(pl.Series(genotypes, dtype=pl.Float32))
    return rows.select(
        pl.col("score") * values,
        pl.col("score_variance") * values**2,
        pl.col("skewness") * values.sign(),
        pl.when(values.abs() == 1).then("expected_cases"),
    )
