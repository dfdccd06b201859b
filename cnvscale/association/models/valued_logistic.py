"""A binary trait's effects per copy, for variants whose carriers have several genotypes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, compute_dense_ranks, kernel, split_range
from cnvscale.association.statistics import ScoreStatistics
from cnvscale.stats.binned_logistic import (
    COLUMN_COUNT,
    COUNT,
    GENOTYPE,
    INTERCEPT,
    PROBABILITY,
    SLOPE,
    TERM_COUNT,
    TILT,
)
from cnvscale.stats.logistic import compute_expit
from cnvscale.stats.odds_ratios import NORMAL_QUANTILE
from cnvscale.stats.valued_odds_ratios import (
    BinnedVariants,
    approximate_valued_effects,
    compare_valued_effects,
    estimate_valued_firth_effects,
)

if TYPE_CHECKING:
    from cnvscale.association.models.logistic import LogisticModel

_BINS_PER_LOGIT = 4
"""Every bin has a row of non-carriers, so these bins are wider than `ProbabilityBins`."""
_MAX_LOG_ODDS = 12
_MAX_TABLE_FREQUENCY, _MIN_STEP_VARIANCE = 0.25, 5
_MAX_POOLED_FRACTION = 0.005
_CHUNK_SIZE = 1 << 13


def estimate_log_odds_ratios(
    model: LogisticModel, statistics: ScoreStatistics, is_refined: Mask, with_interval: bool
) -> Floats:
    """Return rows of (log odds ratio per copy, lower and upper 95% limit, standard error), or NaN if untestable."""
    effects, is_testable = np.full((len(is_refined), 4), np.nan), _is_testable(statistics)
    if (is_selected := is_testable & is_refined).any():
        chunks = _bin_variants(model, statistics.select_variants(is_selected))
        effects[is_selected] = np.concatenate([estimate_valued_firth_effects(chunk, with_interval) for chunk in chunks])
    if len(variants := np.flatnonzero(is_testable & np.isnan(effects[:, 0]))):
        effects[variants] = _approximate_effects(model, statistics, variants)
    return effects


def compare_log_odds_ratios(
    model: LogisticModel, statistics: ScoreStatistics, other: LogisticModel, other_statistics: ScoreStatistics
) -> Floats:
    """Do as `IndependentModel.compare_effects`."""
    log_p = np.zeros(len(statistics.score))
    if (is_testable := _is_testable(statistics) & _is_testable(other_statistics)).any():
        chunks = _bin_variants(model, statistics.select_variants(is_testable))
        other_chunks = _bin_variants(other, other_statistics.select_variants(is_testable))
        log_p[is_testable] = np.concatenate(list(map(compare_valued_effects, chunks, other_chunks, strict=True)))
    return log_p


def _is_testable(statistics: ScoreStatistics) -> Mask:
    return np.isfinite(statistics.variance) & (statistics.information > 1e-7)


def _approximate_effects(model: LogisticModel, statistics: ScoreStatistics, variants: Ints) -> Floats:
    matrix, group = statistics.matrix, np.zeros(len(model.fitted), np.int8)
    bounds, _, genotypes, rows = matrix.list_levels(group, 1, variants, model.fitted)
    probability, counts = rows[:, 0].clip(1e-12, 1 - 1e-12), rows[:, 1]
    # Unequal probabilities have less variance than equal ones, as if there were fewer controls.
    weight = probability * (1 - probability)
    ratios = statistics.information[variants] / np.add.reduceat(genotypes**2 * counts * weight, bounds[:-1])
    weight = (weight * np.repeat(ratios, np.diff(bounds))).clip(1e-12)
    controls = probability * weight / (probability - weight).clip(1e-300)
    controls = np.minimum(controls, np.maximum(1 - probability, weight))
    levels: Floats = np.column_stack([genotypes, counts * probability, counts * controls])
    if matrix.missing is not None:  # The remaining samples' intercept moves every carrier's odds.
        columns = np.column_stack([model.is_tested, model.fitted, model.fitted + model.residual])
        size, *cases = (columns.sum(axis=0) - matrix.missing.sum_over_samples(columns)[variants]).T
        before, after = (np.log(count.clip(0.5) / (size - count).clip(0.5)) for count in cases)
        totals = levels[:, 1] + levels[:, 2]
        log_odds = np.log(probability / controls) + np.repeat(after - before, np.diff(bounds))
        levels[:, 1], levels[:, 2] = totals * compute_expit(log_odds), totals * compute_expit(-log_odds)
    score, leverage = statistics.score[variants], statistics.leverage[variants]
    beta, error = approximate_valued_effects(score, leverage, bounds, levels)
    # The table ignores the non-carriers' probabilities. With so many carriers, one Newton step is accurate.
    is_common = matrix.carrier_counts[variants] > _MAX_TABLE_FREQUENCY * np.count_nonzero(model.is_tested)
    variance = statistics.variance[variants]
    is_common &= variance > _MIN_STEP_VARIANCE
    beta, error = np.where(is_common, (score / variance, variance**-0.5), (beta, error))
    return np.column_stack([beta, beta - NORMAL_QUANTILE * error, beta + NORMAL_QUANTILE * error, error])


def _bin_variants(model: LogisticModel, statistics: ScoreStatistics) -> Iterator[BinnedVariants]:
    """Yield the rows of `binned_logistic` for each chunk of variants."""
    matrix, fitted, tested = statistics.matrix, model.fitted.clip(1e-12, 1 - 1e-12), model.is_tested
    log_odds = np.log(fitted / (1 - fitted)).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    group, bin_count = compute_dense_ranks(((log_odds + _MAX_LOG_ODDS) * _BINS_PER_LOGIT).astype(np.int32))
    bins = np.zeros((bin_count, COLUMN_COUNT))
    bins[:, INTERCEPT], bins[:, COUNT] = 1, np.bincount(group, tested)
    for column, values in ((SLOPE, log_odds), (PROBABILITY, fitted)):
        bins[:, column] = np.bincount(group, values * tested) / bins[:, COUNT].clip(1)
    bins[:, SLOPE] -= np.average(bins[:, SLOPE], weights=np.bincount(group, model.weight))
    missing, variances = matrix.get_missing(), statistics.variance
    for chunk in split_range(matrix.variant_count, _CHUNK_SIZE):
        variants = np.arange(chunk.start, chunk.stop)
        carriers = matrix.list_levels(group, bin_count, variants, fitted)
        null_scores = np.zeros((len(variants), TERM_COUNT))
        null_scores[:, TILT] = 0 if statistics.shift is None else statistics.shift[chunk]
        rows = _list_rows(bins, carriers, missing.list_groups(group, bin_count, variants, model.residual), null_scores)
        yield *rows, null_scores, statistics.score[chunk], variances[chunk]


@kernel
def _list_rows(
    bins: Floats, carriers: tuple[Ints, Ints, Ints, Floats], missing: tuple[Ints, Ints, Floats], null_scores: Floats
) -> tuple[Ints, Floats]:
    """Return the bounds and rows of carriers and non-carriers. Subtract the missing samples from `null_scores`."""
    (bounds, groups, genotypes, carrier_rows), (missing_bounds, missing_groups, missing_rows) = carriers, missing
    offsets, row_count = np.zeros(len(bounds), np.int64), 0
    rows = np.empty((len(groups) + len(bins) * len(null_scores), COLUMN_COUNT))
    for variant in range(len(null_scores)):
        counts = bins[:, COUNT].copy()
        for index in range(missing_bounds[variant], missing_bounds[variant + 1]):
            group, residual_sum = missing_groups[index], missing_rows[index, 0] * missing_rows[index, 1]
            counts[group] -= missing_rows[index, 1]
            null_scores[variant, INTERCEPT] -= residual_sum
            null_scores[variant, SLOPE] -= residual_sum * bins[group, SLOPE]
        for index in range(bounds[variant], bounds[variant + 1]):
            rows[row_count] = bins[groups[index]]
            rows[row_count, TILT] = rows[row_count, GENOTYPE] = genotypes[index]
            rows[row_count, PROBABILITY], rows[row_count, COUNT] = carrier_rows[index, 0], carrier_rows[index, 1]
            counts[groups[index]] -= carrier_rows[index, 1]
            row_count += 1
        # The non-carriers of a rare variant barely move, so two rows suffice to hold the intercept and the slope.
        is_rare, first = counts.sum() > (1 - _MAX_POOLED_FRACTION) * bins[:, COUNT].sum(), row_count
        for group in np.flatnonzero(counts):
            if is_rare and row_count > first and bins[group, SLOPE] * rows[row_count - 1, SLOPE] > 0:
                pooled = rows[row_count - 1]
                pooled[COUNT] += counts[group]
                for column in (SLOPE, PROBABILITY):
                    pooled[column] += (bins[group, column] - pooled[column]) * counts[group] / pooled[COUNT]
            else:
                rows[row_count] = bins[group]
                rows[row_count, COUNT], row_count = counts[group], row_count + 1
        offsets[variant + 1] = row_count
    return offsets, rows[:row_count]
