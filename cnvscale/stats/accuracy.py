"""Classification metrics with 95% confidence intervals."""

import numpy as np
import polars as pl
from scipy import stats
from sklearn.metrics import roc_curve

from cnvscale.arrays import Floats, Mask
from cnvscale.stats.proportions import estimate_proportions

_ROC_POINT_COUNT = 200


def compute_binomial_interval(successes: float, trials: float) -> tuple[float, float]:
    """Return the Clopper-Pearson interval. Unlike in `scipy.stats.binomtest`, `successes` may be fractional."""
    _, lower, upper = estimate_proportions(successes, trials) if trials else (0, 0, 1)
    return float(lower), float(upper)


def _compute_placements(scores: Floats, is_case: Mask) -> list[Floats]:
    """Return for each case, and then for each control, the fraction of the other class that it outranks."""
    ranks = stats.rankdata(scores)
    return [(ranks[group] - stats.rankdata(scores[group])) / np.count_nonzero(~group) for group in (is_case, ~is_case)]


def _summarize_placements(cases: Floats, controls: Floats, min_value: float) -> tuple[float, float, float]:
    """Return the cases' mean and its limits, with the variance of DeLong, DeLong and Clarke-Pearson."""
    mean, margin = cases.mean(), 1.96 * np.sqrt(sum(group.var(ddof=1) / len(group) for group in (cases, controls)))
    return float(mean), float(max(mean - margin, min_value)), float(min(mean + margin, 1))


def estimate_auc(scores: Floats, is_case: Mask) -> tuple[float, float, float]:
    """Return the AUC and its lower and upper limits."""
    cases, controls = _compute_placements(scores, is_case)
    return _summarize_placements(cases, controls, 0)


def estimate_auc_difference(first: Floats, second: Floats, is_case: Mask) -> tuple[float, float, float]:
    """Return the AUC of the scores `first` minus that of `second` on the same samples, and its limits."""
    cases, controls = map(
        np.subtract, _compute_placements(first, is_case), _compute_placements(second, is_case), strict=True
    )
    return _summarize_placements(cases, controls, -1)


def compute_roc_curve(scores: Floats, is_case: Mask) -> pl.DataFrame:
    """Return about 200 evenly spaced points of the ROC curve, from (0, 0) to (1, 1)."""
    rates = roc_curve(is_case, scores, drop_intermediate=False)[:2]
    curve = pl.DataFrame(rates, ["false_positive_rate", "true_positive_rate"], orient="col")
    return curve.filter((pl.sum_horizontal(pl.all()) * _ROC_POINT_COUNT / 2).ceil().is_last_distinct())


def evaluate_log_odds(log_odds: Floats, is_case: Mask) -> tuple[float, ...]:
    """Return the AUC and then the accuracy at a probability of 0.5, each followed by its lower and upper limits."""
    correct_count = int(((log_odds > 0) == is_case).sum())
    accuracy_limits = compute_binomial_interval(correct_count, len(is_case))
    return *estimate_auc(log_odds, is_case), correct_count / len(is_case), *accuracy_limits


def estimate_ppv(
    sensitivity: float, false_positive_rate: float, case_count: int, control_count: int, prevalence: float
) -> dict[str, float | None]:
    """Return the positive predictive value at `prevalence`, as `ppv`, `ppv_lower` and `ppv_upper`.

    The limits combine the Clopper-Pearson limits of both rates. A value is None where both rates are 0.
    """
    true_rates = sensitivity, *compute_binomial_interval(sensitivity * case_count, case_count)
    lower, upper = compute_binomial_interval(false_positive_rate * control_count, control_count)
    rates = zip(("ppv", "ppv_lower", "ppv_upper"), true_rates, (false_positive_rate, upper, lower), strict=True)
    return {
        name: tpr * prevalence / (tpr * prevalence + fpr * (1 - prevalence)) if tpr or fpr else None
        for name, tpr, fpr in rates
    }
