"""The logistic score test, with saddlepoint p-values and a parametric bootstrap."""

from dataclasses import replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Self, override

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.association.models.independent import IndependentModel, RegressionScreen, ResampleBlock
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.models.probability_bins import ProbabilityBins
from cnvscale.association.models.valued_logistic import compare_log_odds_ratios, estimate_log_odds_ratios
from cnvscale.association.resampling.labels import draw_bernoulli_labels, sum_over_cases
from cnvscale.association.statistics import FoldedScores, ScoreStatistics, Tilt
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.stats import saddlepoint
from cnvscale.stats.firth import estimate_firth_effects
from cnvscale.stats.interaction import compute_interaction_log_p
from cnvscale.stats.logistic import compute_expit
from cnvscale.stats.masked_design import MaskedDesign
from cnvscale.stats.odds_ratios import estimate_score_effects

_TAIL_LOG_P = np.log(0.02)
"""Below this, the binomial approximation is replaced by the saddlepoint over every carrier's fitted probability."""
_SAFETY_FACTOR = 2
"""The binomial approximation is a lower bound on p only up to the saddlepoint's error."""
_MAX_SMALL_STRATUM_SIZE, _MIN_SMALL_STRATUM_COUNT = 200, 30
"""The score's variance is corrected for the intercepts of small strata only where there are many of them."""
_MAX_TILT = 10


class LogisticModel(IndependentModel[ScoreStatistics]):
    """The null model of a binary trait with covariates."""

    name = "logistic score"

    @property
    def is_case(self) -> Mask:
        """Whether each sample is a case."""
        return self.trait.is_case

    @cached_property
    def bins(self) -> ProbabilityBins:
        """The binned fitted probabilities."""
        return ProbabilityBins.from_probabilities(self.fitted)

    @cached_property
    def empirical_null(self) -> EmpiricalNull:  # type: ignore[override]
        """The residuals' distributions under the model, for genotypes with several values."""
        return EmpiricalNull.from_probabilities(self.fitted, self.is_tested)

    @override
    def fit_values(self, terms: MaskedDesign, values: Floats) -> tuple[NullFit, tuple[Floats, Floats]]:
        fit = NullFit.from_logistic_regression(terms, values)
        return fit, (fit.compute_residuals(values), fit.fitted)

    @cached_property
    def _own_information(self) -> Floats | None:
        """The part of each sample's weight that it alone contributes to its stratum's intercept, in small strata."""
        is_small = self.implicit_basis.design.gram.diagonal <= _MAX_SMALL_STRATUM_SIZE
        if np.count_nonzero(is_small) < _MIN_SMALL_STRATUM_COUNT:
            return None
        return (self.weight**2 * (is_small / self.stratum_weights)[self.stratum]).astype(np.float32)

    @override
    def compute_scores(self, matrix: GenotypeMatrix) -> ScoreStatistics:
        scores, refit = self._sweep_matrix(matrix)
        if self._own_information is not None:
            # Fitted weights understate the variance by 1 - 1 / size: the hypergeometric's divisor is size - 1.
            own_leverage = matrix.sum_squared_genotypes(self._own_information) / scores.information.clip(1e-300)
            leverage = (1 - (1 - scores.leverage) / (1 - own_leverage).clip(0.5)).clip(0)
            scores = replace(scores, leverage=np.where(np.isinf(scores.variance), 1, leverage))
        if refit is None:
            return scores
        if matrix.values is not None:
            return scores.shift_null_mean(refit.projection[:, 0])
        # A Newton step can overshoot, and make a case or a control among the carriers impossible.
        cases, controls = scores.expected, matrix.carrier_counts - scores.expected
        limits = np.minimum(0.1 * cases, 0.5) - cases, controls - np.minimum(0.1 * controls, 0.5)
        return scores.shift_null_mean(refit.projection[:, 0].clip(*limits))

    def compute_p_values(self, statistics: ScoreStatistics) -> Floats:
        """Return log p from the double saddlepoint, or from weighted draws if the genotypes have several values."""
        if statistics.shapes is not None:
            return self.compute_empirical_log_p(statistics, Draws.from_scores(statistics, self.empirical_null.unit))
        variants = np.arange(len(statistics.score))
        return self._compute_log_p(statistics, slice(None), statistics.score, statistics.matrix, variants, _TAIL_LOG_P)

    def _compute_log_p(
        self,
        scores: ScoreStatistics,
        rows: Ints | slice,
        score: Floats,
        matrix: GenotypeMatrix,
        variants: Ints,
        tail_log_p: Floats | float,
    ) -> Floats:
        """`rows` of `scores` and `variants` of `matrix` are the variant of each entry of `score`."""
        leverage, (mean, variance) = scores.leverage[rows], (moment[rows] for moment in _compute_moments(scores))
        log_p = saddlepoint.compute_binomial_log_p(score, mean, variance, leverage, self.two_sided)
        tail = np.flatnonzero(log_p < tail_log_p)
        arguments = variants[tail], score[tail], leverage[tail], None if scores.shift is None else mean[tail]
        log_p[tail] = self.bins.apply_kernel(saddlepoint.compute_full_log_p, matrix, *arguments, self.two_sided)
        if folded := _select_folded(scores, rows):
            kernel = saddlepoint.compute_full_log_p
            folded.update_p_values(log_p, self.bins.apply_folded_kernel(kernel, folded, score, self.two_sided))
        return log_p

    @override
    def estimate_tilt(self, call_counts: Floats) -> Tilt:
        if not (call_counts := call_counts * self.is_tested).any():
            return Tilt()
        tilt = saddlepoint.solve_tilt(self.bins.sum_by_bin(call_counts), float(call_counts @ self.is_case))[0]
        return Tilt(float(np.clip(tilt, -_MAX_TILT, _MAX_TILT)), float(call_counts @ self.weight) ** -0.5)

    @override
    def tilt_statistics(self, statistics: ScoreStatistics, tilt: Tilt) -> ScoreStatistics:
        growth = np.expm1(tilt.value)
        shift = statistics.matrix.sum_over_samples(growth * self.weight / (1 + growth * self.fitted))
        if statistics.shift is not None:  # Two shifts of the log odds add, and their probabilities do not.
            cases, counts = statistics.expected, statistics.matrix.carrier_counts
            fractions = [
                (mean / counts.clip(1)).clip(1e-12, 1 - 1e-12)
                for mean in (cases, cases + shift, cases + statistics.shift)
            ]
            before, tilted, refitted = (np.log(fraction / (1 - fraction)) for fraction in fractions)
            shift = counts * (compute_expit(refitted + tilted - before) - fractions[2])
        return statistics.shift_null_mean(tilt.widen_shift(statistics, shift))

    @override
    def compare_effects(self, statistics: ScoreStatistics, other: Self, other_statistics: ScoreStatistics) -> Floats:
        if statistics.matrix.values is not None:
            return compare_log_odds_ratios(self, statistics, other, other_statistics)
        chunks, variants = [], np.arange(len(statistics.score))
        for chunk in statistics.matrix.split_variants(variants, self.bins.bin_count):
            groups = self._list_bins(statistics, variants[chunk]), other._list_bins(other_statistics, variants[chunk])
            chunks.append(compute_interaction_log_p(*groups))
        return np.concatenate(chunks)

    def _list_bins(self, scores: ScoreStatistics, rows: Ints) -> tuple[Floats, Ints, Floats, Floats]:
        """Return the score, bounds, bins and leverage of `saddlepoint` for the sorted `rows`."""
        means = None if scores.shift is None else scores.expected[rows] + scores.shift[rows]
        (bounds, bins), leverage = self.bins.list_carriers(scores.matrix, rows, means), scores.leverage[rows]
        if folded := _select_folded(scores, rows):
            folded_bounds, folded_bins = self.bins.list_folded(folded)
            first, stop = bounds[:-1].copy(), bounds[1:].copy()
            first[folded.indices], stop[folded.indices] = len(bins) + folded_bounds[:-1], len(bins) + folded_bounds[1:]
            bins = np.vstack([bins, folded_bins])[Runs(rows, first, stop).expand_pairs()[1]]
            bounds, leverage[folded.indices] = np.append(0, np.cumsum(stop - first)), folded.leverage
        return scores.score[rows], bounds, bins, leverage

    @override
    def estimate_effects(
        self, statistics: ScoreStatistics, is_refined: Mask, with_interval: bool = True
    ) -> pl.DataFrame:
        if (matrix := statistics.matrix).values is None:
            effects, case_counts = self._estimate_carrier_effects(statistics, is_refined, with_interval)
        else:
            effects = estimate_log_odds_ratios(self, statistics, is_refined, with_interval)
            if folded := statistics.select_folded():
                scores, rows = self.compute_scores(folded.select_matrix()), folded.indices
                scores = replace(
                    scores, score=statistics.score[rows], information=folded.information, leverage=folded.leverage
                )
                effects[rows] = estimate_log_odds_ratios(self, scores, is_refined[rows], with_interval)
            case_counts = matrix.drop_values().sum_over_samples(self.is_case)
        beta, lower, upper, standard_error = effects.T
        columns = {"beta": beta, "se": standard_error, "odds_ratio": np.exp(beta)}
        with np.errstate(over="ignore"):  # Carriers with almost no information have an unbounded interval.
            columns |= {"ci_lower": np.exp(lower), "ci_upper": np.exp(upper)}
        counts = {"case_carriers": case_counts, "control_carriers": matrix.carrier_counts - case_counts}
        return pl.DataFrame(columns | counts, nan_to_null=True)

    @override
    def _describe_scores(self, scores: ScoreStatistics) -> pl.DataFrame:
        if scores.shapes is not None:
            return super()._describe_scores(scores)
        mean, information = _compute_moments(scores)
        rows = super()._describe_scores(replace(scores, information=information))
        expected = pl.Series(mean, dtype=pl.Float32)
        folded = scores.select_folded()
        return rows.with_columns(expected_cases=expected.scatter(np.sort(folded.indices), None) if folded else expected)

    def _estimate_carrier_effects(
        self, statistics: ScoreStatistics, is_refined: Mask, with_interval: bool
    ) -> tuple[Floats, Ints]:
        """Return rows of (log odds ratio, lower limit, upper limit, standard error), and the case carrier counts."""
        score, leverage, matrix = statistics.score, statistics.leverage, statistics.matrix
        expected, variance = _compute_moments(statistics)
        effects = estimate_score_effects(score, expected, variance, leverage, matrix.carrier_counts)
        if len(refined := np.flatnonzero(is_refined)):
            selected, variants = matrix.drop_missing().select_variants(is_refined), np.arange(len(refined))
            arguments = score[refined], leverage[refined], None if statistics.shift is None else expected[refined]
            effects[refined] = self.bins.apply_kernel(
                estimate_firth_effects, selected, variants, *arguments, with_interval
            )
        if folded := _select_folded(statistics):  # One 2x2 table cannot describe these, so all get Firth's estimate.
            effects[folded.indices] = self.bins.apply_folded_kernel(
                estimate_firth_effects, folded, score, with_interval
            )
        return effects, np.rint(score + expected).astype(np.int64)

    @cached_property
    def _expected_sums(self) -> tuple[Floats, Floats]:
        """Q'fitted, and the sum of the fitted values in each stratum."""
        by_stratum = np.bincount(self.stratum, self.fitted, len(self.stratum_weights)).astype(float)
        return np.einsum("i,ij->j", self.fitted, self.basis), by_stratum

    @override
    def draw_resamples(self, seed: np.random.SeedSequence) -> ResampleBlock:
        """Make each sample a case with its fitted probability."""
        labels = draw_bernoulli_labels(self.fitted, seed)
        sums, case_counts = sum_over_cases(labels, self.is_tested, self.basis, self.stratum, len(self.stratum_weights))
        expected_sums, expected_counts = self._expected_sums
        projection, shifts = (
            sums - expected_sums,
            (case_counts - expected_counts[:, None]) / self.stratum_weights[:, None],
        )
        return ResampleBlock.from_labels(labels, projection, shifts)

    @override
    def get_sum_range(self, matrix: GenotypeMatrix) -> tuple[int, Ints | int]:
        return (0, matrix.carrier_counts) if matrix.values is None else super().get_sum_range(matrix)

    @override
    def find_critical_scores(self, scores: ScoreStatistics, threshold: float) -> tuple[Floats, Floats]:
        if scores.shapes is not None:
            return super().find_critical_scores(scores, threshold)
        find_distance = partial(saddlepoint.find_critical_scores, scores.expected, scores.information, scores.leverage)
        upper = find_distance(True, np.log(threshold))
        lower = find_distance(False, np.log(threshold)) if self.two_sided else np.full_like(upper, np.inf)
        if folded := scores.select_folded():
            # The loose bound of `BlockScreen`, which holds for any probabilities.
            z = -NormalDist().inv_cdf(min(_SAFETY_FACTOR * threshold, 0.5))
            variance = folded.information * (1 - folded.leverage)
            for distances in (upper, lower)[: 1 + self.two_sided]:
                limits = distances[folded.indices], z * np.sqrt(variance / 2), variance
                distances[folded.indices] = np.minimum.reduce(limits)
        return -lower, upper

    @override
    def compute_resampled_p(self, screen: RegressionScreen, hits: Ints, score: Floats, max_p: Floats) -> Floats:
        if screen.scores.shapes is not None:
            return super().compute_resampled_p(screen, hits, score, max_p)
        rows, tail_log_p = screen.variants[hits[:, 0]], np.log(_SAFETY_FACTOR * max_p + 1e-300).clip(None, _TAIL_LOG_P)
        return np.exp(self._compute_log_p(screen.scores, rows, score, screen.matrix, hits[:, 0], tail_log_p))


def _select_folded(scores: ScoreStatistics, rows: Ints | slice = slice(None)) -> FoldedScores | None:
    """Return `select_folded` with the variance after any shift."""
    return scores.folded and replace(scores, information=_compute_moments(scores)[1]).select_folded(rows)


def _compute_moments(scores: ScoreStatistics) -> tuple[Floats, Floats]:
    """Return the null mean and variance of the case carrier count, after any shift."""
    if scores.shift is None:
        return scores.expected, scores.information
    mean, counts = scores.expected + scores.shift, scores.matrix.carrier_counts.clip(1)
    before, after = ((cases * (1 - cases / counts)).clip(1e-300) for cases in (scores.expected, mean))
    # Unequal probabilities lower the binomial variance by a fraction that is proportional to p (1 - p).
    lost_fraction = (1 - scores.information / before).clip(0, 1) * np.minimum(after, before) / before
    return mean, np.where(scores.shift == 0, scores.information, after * (1 - lost_fraction))
