"""Fisher's exact test and its stratified form, resampled by permuting case labels within strata."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Array, Floats, Ints, Mask, kernel
from cnvscale.association.covariates import Covariates
from cnvscale.association.models.independent import RegressionScreen, ResampleBlock
from cnvscale.association.models.logistic import LogisticModel
from cnvscale.association.models.p_tables import Margins, PValueTables
from cnvscale.association.phenotypes import Trait, TraitBlock
from cnvscale.association.resampling.family_wise import Screen
from cnvscale.association.resampling.labels import draw_permuted_labels
from cnvscale.association.statistics import ScoreStatistics
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.exact_tails import compute_exact_log_p
from cnvscale.stats.hypergeometric import TABLE_FLOOR
from cnvscale.stats.masked_design import MaskedDesign

_MAX_SELECTED_FRACTION = 0.95
"""If more variants can reach a threshold, sweeping the others costs less than a selection."""


@dataclass(frozen=True)
class ExactStatistics:
    """Each variant's observed log p, and its p-value table in single precision."""

    matrix: GenotypeMatrix
    log_p: Floats
    tables: PValueTables

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the statistics of the selected variants."""
        matrix, tables = self.matrix.select_variants(is_selected), self.tables.select_variants(is_selected)
        return type(self)(matrix, self.log_p[is_selected], tables)


type _Statistics = ExactStatistics | ScoreStatistics
"""Genotypes with several values have no table, and get the score test of the logistic model."""


class ExactModel:
    """The null model of a binary trait without covariates, conditional on each stratum's case count."""

    dropped_covariates: Sequence[str] = ()
    is_saturated = False
    resample_key = ()
    """One permutation serves the whole genome."""

    def __init__(self, trait: Trait, chrom: int, two_sided: bool) -> None:
        self.trait, self.chrom, self.two_sided = trait, chrom, two_sided
        self.is_tested, self.is_case = trait.is_tested(chrom), trait.is_case
        self.name = "stratified exact" if trait.design.stratum.any() else "Fisher's exact"
        self._margins = Margins.from_strata(trait.design.get_strata(chrom), self.is_tested, self.is_case)
        self.degrees_of_freedom = int(self._margins.sample_counts.sum()) - len(self._margins.sample_counts)

    @classmethod
    def fit_traits(cls, traits: TraitBlock, chrom: int, covariates: Covariates, two_sided: bool) -> Iterator[Self]:
        """Count each trait's margins."""
        return (cls(trait, chrom, two_sided) for trait in traits.split_traits(chrom))

    @property
    def summary(self) -> dict[str, object]:
        """No column of the `traits` table is particular to this test."""
        return {}

    @cached_property
    def score_model(self) -> LogisticModel:
        """The logistic model with the same strata, which gives the scores and effects."""
        values = np.empty((0, len(self.is_tested)), np.float32)
        terms = MaskedDesign.from_samples(self._margins.stratum, values, self.is_tested)
        return LogisticModel(self.trait, self.chrom, terms, (), self.two_sided)

    @property
    def resampling_models(self) -> Sequence[Self]:
        """This model."""
        return [self]

    def split_statistics(self, statistics: _Statistics) -> Sequence[_Statistics]:
        """Return the statistics that the model resamples."""
        if isinstance(statistics, ExactStatistics):
            return [statistics]
        if statistics.shift is not None:
            statistics = self.score_model.compute_scores(statistics.matrix.drop_missing())
        return [replace(statistics, resample_leverage=statistics.leverage)]  # It is corrected for small strata.

    def compute_scores(self, matrix: GenotypeMatrix) -> _Statistics:
        """Count the case carriers, and compute their null distribution. A permutation has no missing genotypes."""
        if matrix.values is not None:
            return self.score_model.compute_scores(matrix)
        log_p, tables = self._test_variants(matrix.drop_missing())
        if (has_missing := matrix.missing_counts > 0).any():
            log_p[has_missing] = self._test_variants(matrix.select_variants(has_missing))[0]
        return ExactStatistics(matrix, log_p, replace(tables, values=tables.values.astype(np.float32)))

    def _test_variants(self, matrix: GenotypeMatrix) -> tuple[Floats, PValueTables]:
        tables, is_approximate = PValueTables.from_margins(matrix, self._margins, self.two_sided)
        case_counts = matrix.sum_over_samples(self.is_case)
        p = tables.get_p_values(case_counts)
        log_p = np.log(np.maximum(p, TABLE_FLOOR))
        # A table's p is 0 where it underflows.
        for is_selected, is_wide in (((p == 0) & ~is_approximate, False), (is_approximate, True)):
            for variants, counts in self._margins.iterate_counts(matrix, np.flatnonzero(is_selected)):
                log_p[variants] = compute_exact_log_p(case_counts[variants], *counts, self.two_sided, is_wide)
        return log_p, tables

    def compute_p_values(self, statistics: _Statistics) -> Floats:
        """Return log p, which `compute_scores` looked up for a matrix of 0 and 1."""
        return (
            statistics.log_p
            if isinstance(statistics, ExactStatistics)
            else self.score_model.compute_p_values(statistics)
        )

    def describe_variants(self, statistics: _Statistics, is_refined: Mask) -> pl.DataFrame:
        """Return the effects and scores of the logistic model."""
        if isinstance(statistics, ExactStatistics):
            statistics = self.score_model.compute_scores(statistics.matrix)
        return self.score_model.describe_variants(statistics, is_refined)

    @cached_property
    def _group_case_counts(self) -> Ints:
        return self.trait.permutation_groups.sum_by_group(self.is_case)

    def draw_resamples(self, seed: np.random.SeedSequence) -> Array:
        """Return permuted case labels, with one bit for each sample and lane."""
        return draw_permuted_labels(len(self.is_case), self.trait.permutation_groups, self._group_case_counts, seed)

    def build_screens(self, chromosomes: Sequence[_Statistics], threshold: float) -> list[Screen]:
        """Return one screen of the variants whose table has a p within `threshold`, and those of any scores."""
        counts = [each for each in chromosomes if isinstance(each, ExactStatistics)]
        screens: list[Screen] = [self._build_count_screen(counts, threshold)] if counts else []
        scores = (each for each in chromosomes if isinstance(each, ScoreStatistics))
        return screens + [_ScoreScreen(self.score_model.build_screen(each, threshold, False)) for each in scores]

    def _build_count_screen(self, chromosomes: Sequence[ExactStatistics], threshold: float) -> CountScreen:
        matrix = GenotypeMatrix.concatenate_variants([statistics.matrix.drop_missing() for statistics in chromosomes])
        tables = PValueTables.concatenate_variants([statistics.tables for statistics in chromosomes])
        low, high = _find_critical_counts(tables.values, tables.offset, tables.min_count, tables.size, threshold)
        is_reachable = (low >= 0) | (high <= matrix.carrier_counts)
        if np.count_nonzero(is_reachable) > _MAX_SELECTED_FRACTION * len(is_reachable):
            return CountScreen(matrix, tables, low, high)
        matrix, tables = matrix.select_variants(is_reachable), tables.select_variants(is_reachable)
        return CountScreen(matrix, tables, low[is_reachable], high[is_reachable])


@dataclass(frozen=True)
class _ScoreScreen:
    screen: RegressionScreen

    def update_min_p(self, min_p: Floats, resamples: Array) -> None:
        self.screen.update_min_p(min_p, ResampleBlock.from_labels(resamples, np.empty((len(min_p), 0))))


@dataclass(frozen=True)
class CountScreen:
    """Variants whose p is within the threshold at case carrier counts of at most `low` or at least `high`."""

    matrix: GenotypeMatrix
    tables: PValueTables
    low: Ints
    high: Ints

    def update_min_p(self, min_p: Floats, resamples: Array) -> None:
        """Lower each resample's entry of `min_p` to these variants' minimum p, if that is within the threshold."""
        tables = self.tables
        for hits in self.matrix.find_extreme_counts(resamples, self.low, self.high):
            _update_min_p(min_p, hits, tables.values, tables.offset, tables.min_count, tables.size)


@kernel
def _find_critical_counts(
    values: Floats, offset: Ints, min_count: Ints, size: Ints, threshold: float
) -> tuple[Ints, Ints]:
    """Return the largest lower-tail and the smallest upper-tail count whose p is within the threshold and below 1."""
    low, high = np.empty_like(min_count), np.empty_like(min_count)
    threshold = min(threshold, 1 - 1e-9)
    for variant in range(len(offset)):
        lower, upper = 0, size[variant]
        while upper > 0 and values[offset[variant] + upper - 1] <= threshold:
            upper -= 1
        while lower < upper and values[offset[variant] + lower] <= threshold:
            lower += 1
        low[variant] = min_count[variant] + lower - 1 if lower else -1
        high[variant] = min_count[variant] + upper
    return low, high


@kernel
def _update_min_p(min_p: Floats, hits: Ints, values: Floats, offset: Ints, min_count: Ints, size: Ints) -> None:
    for row in range(len(hits)):
        variant, lane, count = hits[row, 0], hits[row, 1], hits[row, 2]
        p = values[offset[variant] + min(max(count - min_count[variant], 0), size[variant] - 1)]
        min_p[lane] = min(min_p[lane], p)
