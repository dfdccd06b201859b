"""A survival trait's Cox regression on its strata and covariates, and what that implies for a variant's carriers."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.models.cox_terms import estimate_log_ratios
from cnvscale.association.phenotypes import Trait
from cnvscale.association.statistics import ScoreStatistics
from cnvscale.association.traits import UntestableTraitError
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.cox import CoxFit, RiskSets
from cnvscale.stats.hazard_ratios import approximate_level_ratios, approximate_log_ratios, move_estimate
from cnvscale.stats.masked_design import ImplicitBasis, MaskedDesign
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION
from cnvscale.stats.terms import compute_inverse_root

_MAX_CLOSED_FORM_CORRECTION = 0.01
"""The closed form is kept where its log hazard ratio differs from log(O / E) by about this or less."""
_MAX_SMALL_COHORT_SIZE, _MAX_RISK_CONCENTRATION = 5000, 0.1
"""With fewer samples or more concentrated risks, a risk set can be a few samples, and the closed form is poor."""
_MAX_STEP, _MAX_STEP_LEVERAGE, _MAX_MISSING_LEVERAGE, _MAX_MISSING_FRACTION = 0.03, 0.25, 0.005, 0.4
"""Beyond any of these, one Newton step for the covariates is not enough, and the whole model is fitted again."""
_MIN_INFORMATION = 1e-3
"""A fit that ends with less is diverging."""
_MIN_PIVOT = 0.05
"""With a smaller relative pivot, a term's offset or its collinearity could exceed the range of the log risk."""
_MAX_SQUARED_DECREMENT = 4


class _CarrierSums(NamedTuple):
    """Sums over the samples of the genotype x times their events, and of x and x^2 times their expected events."""

    observed: Floats
    expected: Floats
    information: Floats
    leverage: Floats
    """The score's variance is at most `information` times 1 minus this."""


class CoxNull:
    """Arrays have a row for each sample of the cohort. An untested sample is never at risk."""

    def __init__(self, trait: Trait, terms: MaskedDesign) -> None:
        assert trait.follow_up is not None
        status = np.where(terms.is_tested, trait.values, np.nan)
        risk_sets = RiskSets.from_times(*trait.follow_up, status, terms.stratum)
        self.fit, self._stratum = CoxFit.from_covariates(risk_sets, _build_covariates(terms)), terms.stratum
        if not self.fit.squared_decrement <= _MAX_SQUARED_DECREMENT:
            raise UntestableTraitError(
                f"The Cox model of {trait.name!r} does not converge. Check --covariates for extreme values, and for a "
                "column that determines the event times."
            )
        self._sample_count = int(np.count_nonzero(terms.is_tested))
        self._event_counts = np.bincount(terms.stratum[risk_sets.has_event], minlength=terms.stratum_count)
        self._gathered_row_count = 0
        self.lattice_step = max(1 - 2 * float(self._event_counts.sum()) / self._sample_count, 0)
        """The continuity correction. Rare events give residuals near 0 and 1, and common ones continuous residuals."""
        status -= self.fit.expected
        self.residual_trait = Trait(trait.name, status, trait.design)
        """The trait with the martingale residuals as its values."""

    @cached_property
    def _columns(self) -> Floats:
        return self.fit.compute_score_columns(np.arange(len(self._stratum), dtype=np.int32))

    def _sum_columns(self, matrix: GenotypeMatrix) -> Floats:
        """Sum `compute_score_columns`. A screened scan has too few carriers to be worth a row for every sample."""
        self._gathered_row_count += len(events := matrix.events)
        if self._gathered_row_count > len(self._stratum) // 2:
            return matrix.sum_over_samples(self._columns)
        signs = events >> 31
        rows = np.arange(len(events), dtype=events.dtype) ^ signs
        gathered = GenotypeMatrix(len(events), matrix.offsets, rows, values=matrix.values)
        return gathered.sum_over_samples(self.fit.compute_score_columns(events ^ signs))

    def _sum_carriers(self, matrix: GenotypeMatrix) -> _CarrierSums:
        sums, scale = self._sum_columns(matrix), 1 / self._event_counts.clip(1)
        expected, loadings = sums[:, 1], sums[:, 2:] @ self.fit.root
        information = expected if matrix.values is None else matrix.sum_squared_genotypes(self.fit.expected)
        if len(scale) == 1:
            explained = expected**2 * scale
        else:
            explained = matrix.sum_squared_group_totals(self._stratum, self.fit.expected, scale)
        leverage = (explained + np.einsum("ij,ij->i", loadings, loadings)) / information.clip(1e-12)
        is_at_risk = information > 1e-12
        return _CarrierSums(sums[:, 0].round(), expected * is_at_risk, information * is_at_risk, leverage.clip(0, 1))

    def compute_variance_ratios(self, scores: ScoreStatistics) -> Floats:
        """Return the Cox model's variance of each score over that for carriers of average risk, and at least 1.

        The ratio is large for carriers that are older or followed for longer. It is not used below 1, as carriers
        whose events are early have few expected events by that very fact.
        """
        *_, information, leverage = self._sum_carriers(scores.matrix)
        mean = self._event_counts.sum() / self._sample_count
        average = mean * scores.information * (1 - scores.resample_leverage).clip(MIN_RESIDUAL_FRACTION)
        return (information * (1 - leverage) / average.clip(1e-12)).clip(1)

    def estimate_effects(
        self, scores: ScoreStatistics, is_refined: Mask, design_effect: Floats | float = 1
    ) -> pl.DataFrame:
        """Do as `RegressionModel.estimate_effects`. `design_effect` is a factor on the estimates' variances."""
        matrix, is_testable = scores.matrix, np.isfinite(scores.variance)
        observed, expected, information, leverage = self._sum_carriers(matrix)
        total, needs_fit = max(int(self._event_counts.sum()), 1), np.zeros(len(observed), np.bool_)
        lost_observed, scale = np.zeros(len(observed)), np.ones(len(observed))
        if matrix.missing is not None:
            lost_observed, lost_expected = self._sum_columns(matrix.missing)[:, :2].T
            remaining = (1 - lost_expected / total).clip(1e-9)
            scale, leverage = (1 - lost_observed / total) / remaining, leverage / remaining
            expected, information = expected * scale, information * scale
            lost_fraction = np.maximum(1 - remaining, lost_observed / total)
            needs_fit = (leverage * lost_fraction > _MAX_MISSING_LEVERAGE) | (lost_fraction > _MAX_MISSING_FRACTION)
        if matrix.values is None:
            events, estimates = observed, approximate_log_ratios(observed, expected, leverage)
        else:
            events, carried = self._sum_columns(matrix.drop_values())[:, :2].T
            totals, variance = (total - lost_observed).clip(1e-9), information * (1 - leverage)
            estimates = self._approximate_valued_effects(matrix, observed, totals, scale)
            _inflate_estimates(estimates, ((information - expected**2 / totals) / variance.clip(1e-12)).clip(1, 100))
            # Losses and gains cancel in the leverage, and the error is in units of their root mean square.
            leverage = np.maximum(leverage, carried * scale / totals)
            information = np.sqrt(information * (carried * scale).clip(0))
        concentration = 0.0 if is_refined.all() else self._risk_concentration
        correction = (leverage + concentration) * np.abs(observed - expected)
        is_inexact = correction > _MAX_CLOSED_FORM_CORRECTION * information
        is_inexact |= concentration > _MAX_RISK_CONCENTRATION
        is_inexact = (events > 0.5) & (is_inexact | (self._sample_count <= _MAX_SMALL_COHORT_SIZE))
        is_refined = is_testable & (is_refined | is_inexact | (leverage > _MAX_STEP_LEVERAGE))
        if is_refined.any():
            estimates[is_refined] = self._refine_estimates(matrix.select_variants(is_refined), needs_fit[is_refined])
        estimates[~is_testable] = np.nan
        events = events.round().astype(np.int64)
        counts = {"case_carriers": events, "control_carriers": matrix.carrier_counts - events}
        return pl.DataFrame(_tabulate_estimates(estimates, design_effect) | counts, nan_to_null=True)

    def _approximate_valued_effects(
        self, matrix: GenotypeMatrix, observed: Floats, totals: Floats, scale: Floats
    ) -> Floats:
        """Do as `approximate_level_ratios`, with each variant's expected events multiplied by its `scale`."""
        group, variants = np.zeros(matrix.sample_count, np.int8), np.arange(matrix.variant_count)
        bounds, _, genotypes, rows = matrix.list_levels(group, 1, variants, self.fit.expected)
        expected = rows.prod(axis=1) * np.repeat(scale, np.diff(bounds))
        return approximate_level_ratios(observed, totals, bounds, genotypes, expected * (expected > 1e-9))

    @cached_property
    def _risk_concentration(self) -> float:
        """The mean over events of the sum of squared fractions of the risk, which is 1 / size for equal risks.

        The closed form overstates the information by about this fraction.
        """
        fit, sets = self.fit, self.fit.risk_sets
        terms = sets.event_counts / np.where(sets.event_counts > 0, fit.totals, 1) ** 2
        cumulative = np.cumsum(terms, dtype=np.longdouble)  # The terms span twice the range of the risks.
        sums = (cumulative[sets.stop] - cumulative[sets.start]).astype(float)
        return float(np.square(fit.risk, dtype=float) @ sums / max(self._event_counts.sum(), 1))

    def _refine_estimates(self, matrix: GenotypeMatrix, needs_fit: Mask) -> Floats:
        results = estimate_log_ratios(self.fit, matrix)
        needs_fit = needs_fit | (np.abs(results[:, 4]) > _MAX_STEP) | (results[:, 5] > _MAX_STEP_LEVERAGE)
        needs_fit &= np.isfinite(results[:, 0]) & bool(len(self.fit.covariates))
        selected = matrix.select_variants(needs_fit)
        for variant, row in enumerate(np.flatnonzero(needs_fit)):
            risk_sets = self.fit.risk_sets
            if selected.missing_counts[variant]:
                risk_sets = risk_sets.exclude_samples(selected.get_missing().get_carriers(variant))
            covariates = np.vstack([self.fit.covariates, selected.get_genotypes(variant)])
            initial = np.append(self.fit.coefficients, results[row, 0] - results[row, 4])
            _apply_fit(results[row, :4], CoxFit.from_coefficients(risk_sets, covariates, initial).find_maximum())
        return results[:, :4]


def _build_covariates(terms: MaskedDesign) -> Floats:
    """Return the terms, or if they are ill-conditioned, an orthogonal basis of them within strata."""
    if (terms.gram.compute_relative_pivots() >= _MIN_PIVOT).all():
        return terms.values if len(terms.columns) == len(terms.values) else terms.values[terms.columns]
    basis = ImplicitBasis.from_information(terms, terms.gram).compute_rows(np.float32)
    return np.multiply(basis.T, float(terms.gram.diagonal.sum()) ** 0.5, order="C")


def _inflate_estimates(estimates: Floats, ratios: Floats) -> None:
    """Adjust finite estimates for covariates that divide the score's variance by `ratios`."""
    rows = np.isfinite(estimates[:, 0])
    beta, ratio = estimates[rows, :1], ratios[rows, np.newaxis]
    estimates[rows, :3] = beta * ratio + (estimates[rows, :3] - beta) * np.sqrt(ratio)
    estimates[:, 3] *= np.sqrt(ratios)


def _apply_fit(estimate: Floats, fit: CoxFit) -> None:
    """Move an estimate to that of a fit whose last covariate is the genotype."""
    loadings = fit.information[-1, :-1] @ compute_inverse_root(fit.information[:-1, :-1])
    if (information := fit.information[-1, -1] - loadings @ loadings) > _MIN_INFORMATION:
        move_estimate(estimate, fit.coefficients[-1], information**-0.5)
    else:
        estimate[:] = np.nan


def _tabulate_estimates(estimates: Floats, design_effect: Floats | float) -> dict[str, Floats]:
    """An infinite estimate gives a hazard ratio of 0 or infinity with a one-sided interval, and no `beta`."""
    beta, lower, upper, standard_error = estimates.T
    is_finite = np.isfinite(beta)
    with np.errstate(over="ignore", invalid="ignore"):
        if np.any(design_effect != 1):
            widening, shift = np.sqrt(design_effect), np.log(design_effect)
            lower = np.where(is_finite, beta + (lower - beta) * widening, lower - shift)
            upper = np.where(is_finite, beta + (upper - beta) * widening, upper + shift)
            standard_error = standard_error * widening
        ratios = {"hazard_ratio": np.exp(beta), "ci_lower": np.exp(lower), "ci_upper": np.exp(upper)}
    return {"beta": np.where(is_finite, beta, np.nan), "se": standard_error} | ratios
