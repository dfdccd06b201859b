"""Fixed-effect estimates over cohorts, and the heterogeneity of the cohorts' own effects.

Inverse-variance weights are biased when a cohort has few case carriers, and undefined when it has none. So odds and
hazard ratios come from a likelihood with one effect for all cohorts, where their rows allow that.
"""

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.meta.binary_terms import BinaryTerms
from cnvscale.association.meta.combination import Combination
from cnvscale.association.meta.terms import SCORE, compute_leverage, read_column
from cnvscale.stats.firth import estimate_firth_effects
from cnvscale.stats.logistic import compute_expit
from cnvscale.stats.odds_ratios import NORMAL_QUANTILE, estimate_score_effects

_RATIO_COLUMNS = {"binary": "odds_ratio", "survival": "hazard_ratio"}
_MAX_UNSEEN_EVENTS = -np.log(0.025)
"""The upper confidence limit of a Poisson mean after no event."""
_MAX_NEWTON_STEP_COUNT, _MAX_NEWTON_STEP = 60, 1.0


def _select_likelihood(combination: Combination) -> str:
    likelihoods = {"binary": "binomial", "survival": "poisson"}
    return "normal" if combination.type == "DOSAGE" else likelihoods.get(combination.nulls.kind, "normal")


def estimate_effects(combination: Combination, is_refined: Mask) -> pl.DataFrame:
    """Return the effect columns. A binary trait has Firth's estimate where `is_refined`, as in a scan."""
    match _select_likelihood(combination):
        case "binomial":
            effects = _estimate_log_odds_ratios(combination, is_refined | combination.is_opposed)
        case "poisson":
            effects = _estimate_log_hazard_ratios(combination.matrix.sum_over_samples(_list_events(combination.rows)))
        case _:
            effects = _average_effects(combination.matrix.sum_over_samples(_list_weighted_effects(combination.rows)))
    beta, lower, upper, standard_error = effects.T
    columns = {
        "beta": np.where(np.isinf(beta), np.nan, beta),
        "se": standard_error,
        "ci_lower": lower,
        "ci_upper": upper,
    }
    if name := _RATIO_COLUMNS.get(combination.nulls.kind):
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(beta), "ci_lower": np.exp(lower), "ci_upper": np.exp(upper)}
    return pl.DataFrame(columns, nan_to_null=True)


def _estimate_log_odds_ratios(combination: Combination, is_refined: Mask) -> Floats:
    terms = combination.terms
    assert isinstance(terms, BinaryTerms)
    totals = combination.totals
    score, leverage = totals[:, SCORE].copy(), compute_leverage(totals)
    counts = np.ceil(combination.matrix.sum_over_samples(terms.counts.sum(axis=0)) - 1e-6).astype(np.int32)
    effects = estimate_score_effects(score, *terms.get_null_moments(totals), leverage, counts)
    if is_refined.any():
        row_indices, bounds = combination.group_rows(is_refined)
        terms, leverage = terms.select_rows(row_indices).complement_common_rows(bounds)
        effects[is_refined] = estimate_firth_effects(score[is_refined], *terms.list_bins(bounds), leverage, True)
    return effects


def _list_events(rows: pl.DataFrame) -> Floats:
    """Return the counts of the Poisson likelihood that has each row's estimate and error.

    The columns are the observed and the expected events of gains, and then those of a row that is mostly losses.
    """
    beta, error, events, score = (read_column(rows, name) for name in ("beta", "se", "case_carriers", "score"))
    sign = np.where(read_column(rows, "skewness") < 0, -1, 1)
    observed = np.where(has_estimate := np.isfinite(beta) & (error > 0), error.clip(1e-100) ** -2.0, events)
    expected = np.where(has_estimate, observed * np.exp(-sign * beta), (events - sign * score).clip(1e-6))
    counts = np.column_stack([observed, expected]) * (read_column(rows, "score_variance") > 0)[:, np.newaxis]
    return np.hstack([counts * (sign == part)[:, np.newaxis] for part in (1, -1)])


def _fit_poisson(totals: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the log hazard ratio, its information and the maximum log likelihood, from sums of `_list_events`."""
    gains, expected_gains, losses, expected_losses = np.where(totals > 1e-8, totals, 0).T
    difference = gains - losses
    # The score equation is quadratic in the ratio. Each branch is the form of its root that has no cancellation.
    information = np.sqrt(difference**2 + 4 * expected_gains * expected_losses)
    is_gain = (difference > 0) | (expected_losses == 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        beta = np.log((np.abs(difference) + information) / (2 * np.where(is_gain, expected_gains, expected_losses)))
    beta *= np.where(is_gain, 1, -1)
    return beta, information, difference * np.where(np.isfinite(beta), beta, 0) - information


def _estimate_log_hazard_ratios(totals: Floats) -> Floats:
    beta, information, _ = _fit_poisson(totals)
    error = np.where(information > 0, information, np.nan) ** -0.5
    limit = np.log(_MAX_UNSEEN_EVENTS / (totals[:, 1] + totals[:, 3]).clip(1e-8))
    lower = np.select([beta == -np.inf, beta == np.inf], [beta, -limit], beta - NORMAL_QUANTILE * error)
    upper = np.select([beta == -np.inf, beta == np.inf], [limit, beta], beta + NORMAL_QUANTILE * error)
    return np.column_stack([beta, lower, upper, error])


def _list_weighted_effects(rows: pl.DataFrame) -> Floats:
    """Return each row's weight and weighted effect. Without a finite estimate, a row gives its one-step estimate."""
    beta, error, score, variance = (read_column(rows, name) for name in ("beta", "se", "score", "score_variance"))
    weight = np.where(has_estimate := np.isfinite(beta) & (error > 0), error.clip(1e-100) ** -2.0, variance)
    return np.column_stack([weight, np.where(has_estimate, weight * beta, score), weight > 0])


def _average_effects(totals: Floats) -> Floats:
    weight = np.where(totals[:, 2] > 0.5, totals[:, 0].clip(1e-300), np.nan)
    beta, error = totals[:, 1] / weight, weight**-0.5
    return np.column_stack([beta, beta - NORMAL_QUANTILE * error, beta + NORMAL_QUANTILE * error, error])


def compute_heterogeneity(combination: Combination) -> Floats:
    """Return twice the log likelihood ratio of separate effects against one. For the normal, that is Cochran's Q.

    Each variant's rows must be adjacent, as `Combination.select_variants` leaves them.
    """
    bounds, rows = np.append(0, np.cumsum(combination.matrix.carrier_counts)), combination.rows
    match _select_likelihood(combination):
        case "binomial":
            terms = combination.terms
            assert isinstance(terms, BinaryTerms)
            separate, common = (_fit_binomial(terms, each) for each in (np.arange(bounds[-1] + 1), bounds))
        case "poisson":
            parts = (columns := _list_events(rows)), combination.matrix.sum_over_samples(columns)
            separate, common = (_fit_poisson(each)[2] for each in parts)
        case _:
            parts = (columns := _list_weighted_effects(rows)), combination.matrix.sum_over_samples(columns)
            separate, common = (each[:, 1] ** 2 / each[:, 0].clip(1e-300) / 2 for each in parts)
    return 2 * (combination.matrix.sum_over_samples(separate) - common).clip(0)


def _fit_binomial(terms: BinaryTerms, bounds: Ints) -> Floats:
    """Return the log likelihood ratio of one effect for each variant's rows, where each row has its own intercept.

    A row's non-carriers are modelled by its leverage, as in `saddlepoint`.
    """
    row_count = len(terms.score)
    variants, bins = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), terms.list_bins(bounds)[1]
    probability, counts = bins.reshape(row_count, 2 * len(terms.counts), 2).T
    leverage, mean = terms.leverage.clip(1e-7), (counts * probability).sum(axis=0)
    # The first axis is the carriers, then the non-carriers.
    multiplicity = np.stack([np.ones(row_count), (1 - leverage) / leverage])
    spare = counts.sum(axis=0) - mean
    score = terms.score.clip(-np.minimum(mean, spare * multiplicity[1]), np.minimum(spare, mean * multiplicity[1]))
    cases, tilts = multiplicity * mean + [score, -score], np.zeros((2, row_count))
    for _ in range(_MAX_NEWTON_STEP_COUNT):
        fitted = compute_expit(np.log(probability / (1 - probability)) + tilts[:, np.newaxis])
        gradient = cases - multiplicity * (counts * fitted).sum(axis=1)
        weight = (multiplicity * (counts * fitted * (1 - fitted)).sum(axis=1)).clip(1e-9)
        intercept_step, fraction = gradient.sum(axis=0) / weight.sum(axis=0), weight[0] / weight.sum(axis=0)
        effect_step = np.bincount(variants, gradient[0] - weight[0] * intercept_step, len(bounds) - 1)[variants]
        effect_step /= np.bincount(variants, weight[1] * fraction)[variants]
        effect_step = effect_step.clip(-_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
        intercept_step = (intercept_step - fraction * effect_step).clip(-_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
        tilts += (steps := np.stack([intercept_step + effect_step, intercept_step]))
        if np.abs(steps * gradient).max(initial=0) < 1e-7:
            break
    cgf = (counts * np.log1p(probability * np.expm1(tilts[:, np.newaxis]))).sum(axis=1)
    return np.bincount(variants, (cases * tilts - multiplicity * cgf).sum(axis=0), len(bounds) - 1)
