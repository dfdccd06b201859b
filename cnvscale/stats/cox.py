"""Cox's proportional hazards regression with strata, late entry and Breslow's treatment of ties.

Samples are never sorted. Each is at risk over a range of the distinct event times, so a sum over every risk set is a
cumulative sum of what enters and leaves.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, inlined, kernel, vectorized
from cnvscale.stats import tiles
from cnvscale.stats.elementary import compute_exp
from cnvscale.stats.terms import ArrowMatrix, compute_inverse_root

_MAX_STEP_COUNT = 60
_TOLERANCE, _LARGE_COHORT_TOLERANCE = 1e-4, 1e-2
"""The squared length of the remaining Newton step, in standard errors."""
_MIN_LARGE_COHORT_SIZE, _PILOT_STRIDE, _MAX_PILOT_STEP_COUNT = 50_000, 16, 3
_BUCKETS_PER_INDEX = 4
_MAX_LOG_RISK, _MAX_LOG_RISK_STEP = 30, 8
"""A longer step for a rare category could end where the likelihood is too flat to return from."""
_MAX_RISK = float(np.exp(_MAX_LOG_RISK))
EVENT_COUNT, HAZARD, WEIGHTED_MEANS = 0, 1, 2
"""The columns of `CoxFit.cumulative`: d, d / S0, and then d / S0 times the risk set's mean of each covariate."""


@dataclass(frozen=True)
class RiskSets:
    """Each stratum has an index for its origin, followed by one for each of its distinct event times in order."""

    start: Ints
    stop: Ints
    """A sample is at risk at the indices k with start < k <= stop."""
    has_event: Mask
    """Whether each sample has the event, which is then at its `stop`."""
    is_origin: Mask

    @classmethod
    def from_times(cls, entry: Floats, exit: Floats, status: Floats, stratum: Ints) -> Self:
        """`status` is 1 for an event, 0 for censoring, and NaN for a sample to ignore. Others need entry < exit."""
        events = np.flatnonzero(has_event := status == 1)
        times, origins = _list_event_times(exit, stratum, events[np.argsort(exit[events])])
        start, stop = _index_times(entry, exit, status, stratum, times, origins)
        return cls(start, stop, has_event, np.isinf(times))

    def exclude_samples(self, is_excluded: Mask) -> Self:
        """Return the risk sets in which these samples are never at risk."""
        return replace(
            self, start=np.where(is_excluded, self.stop, self.start), has_event=self.has_event & ~is_excluded
        )

    @cached_property
    def event_counts(self) -> Ints:
        """d: the number of events at each index."""
        return np.bincount(self.stop[self.has_event], minlength=len(self.is_origin))


@dataclass(frozen=True)
class CoxFit:
    """The partial likelihood and its derivatives at `coefficients`."""

    risk_sets: RiskSets
    covariates: Floats
    """C-contiguous, of shape (terms, samples)."""
    coefficients: Floats
    risk: Floats
    """Each sample's exp(linear predictor)."""
    totals: Floats
    """S0: the sum of `risk` over each risk set."""
    expected: Floats
    """Each sample's cumulative hazard. The martingale residual is `has_event` minus this."""
    log_likelihood: float
    gradient: Floats

    @classmethod
    def from_covariates(cls, risk_sets: RiskSets, covariates: Floats) -> Self:
        """Maximize the likelihood. In a large cohort, a case-cohort sample gives the start and its information."""
        initial = np.zeros(len(covariates))
        is_sampled = risk_sets.has_event.copy()
        is_sampled[::_PILOT_STRIDE] = True
        if len(is_sampled) < max(_MIN_LARGE_COHORT_SIZE, 2 * int(is_sampled.sum())) or not len(initial):
            return cls.from_coefficients(risk_sets, covariates, initial).find_maximum()
        rows = np.flatnonzero(is_sampled)
        sample = RiskSets(risk_sets.start[rows], risk_sets.stop[rows], risk_sets.has_event[rows], risk_sets.is_origin)
        pilot = cls.from_coefficients(sample, covariates.take(rows, axis=1), initial, _PILOT_STRIDE)
        pilot = pilot.find_maximum(_LARGE_COHORT_TOLERANCE, _PILOT_STRIDE)
        fit = cls.from_coefficients(risk_sets, covariates, pilot.coefficients)
        for _ in range(_MAX_PILOT_STEP_COUNT):
            direction = pilot.root.T @ fit.gradient
            if direction @ direction < _LARGE_COHORT_TOLERANCE or np.abs(step := pilot.root @ direction).max() > 1:
                break
            fit = cls.from_coefficients(risk_sets, covariates, fit.coefficients + step)
        return fit.find_maximum(2 * _LARGE_COHORT_TOLERANCE)

    @classmethod
    def from_coefficients(
        cls, risk_sets: RiskSets, covariates: Floats, coefficients: Floats, censored_weight: float = 1
    ) -> Self:
        """Evaluate the likelihood, with each censored sample standing for `censored_weight` samples."""
        start, stop, counts = risk_sets.start, risk_sets.stop, risk_sets.event_counts
        design = start, covariates, np.arange(len(covariates)), risk_sets.has_event
        risk, event_total = _compute_risk(design, np.append(0.0, coefficients), float(censored_weight))
        totals, hazard = _sum_risk(start, stop, risk_sets.is_origin, counts, risk)
        expected, gradient = _compute_expected(design, stop, risk, hazard)
        log_likelihood = event_total - float((counts * np.log(totals)).sum())
        return cls(risk_sets, covariates, coefficients, risk, totals, expected, log_likelihood, gradient)

    def find_maximum(self, tolerance: float = _TOLERANCE, censored_weight: float = 1) -> Self:
        """Run Newton's method. A coefficient with an infinite estimate stops where its gradient has vanished."""
        fit, step_size = self, 1.0
        for _ in range(_MAX_STEP_COUNT):
            direction = fit.root.T @ fit.gradient
            if step_size * (direction @ direction) < tolerance:
                break
            step = fit.root @ direction
            step *= step_size / max(fit._compute_max_increase(step) / _MAX_LOG_RISK_STEP, 1)
            trial = self.from_coefficients(self.risk_sets, self.covariates, fit.coefficients + step, censored_weight)
            # Near the maximum, the gain is below the likelihood's rounding error, but the gradient still shows it.
            is_converging = np.square(fit.root.T @ trial.gradient).sum() < direction @ direction < 1
            if is_converging or trial.log_likelihood >= fit.log_likelihood:
                fit, step_size = trial, min(2 * step_size, 1)
            else:
                step_size /= 4
        return fit

    def _compute_max_increase(self, step: Floats) -> float:
        """Return the largest increase in log risk from `step` in a sample at risk, less the mean over the events."""
        changes = step.astype(self.covariates.dtype) @ self.covariates
        largest = changes.max(where=self.risk_sets.start != self.risk_sets.stop, initial=-np.inf)
        return float(largest - changes @ self.expected / self.expected.sum())

    @property
    def squared_decrement(self) -> float:
        """The squared length of the remaining Newton step, in standard errors."""
        return float(np.square(self.root.T @ self.gradient).sum())

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        sets = self.risk_sets
        arguments = sets.start, sets.stop, sets.is_origin, sets.event_counts
        means, cumulative = _sum_covariates(*arguments, self.risk, self.totals, self.covariates)
        design = sets.start, self.covariates, np.arange(len(self.covariates)), sets.has_event
        return cumulative, ArrowMatrix.from_products(*_sum_products(design, self.expected)).corner - means.T @ means

    @property
    def cumulative(self) -> Floats:
        """The sums from the stratum's origin to each index, of shape (indices, 2 + terms)."""
        return self._sums[0]

    @property
    def information(self) -> Floats:
        """Minus the Hessian of the log likelihood."""
        return self._sums[1]

    @cached_property
    def root(self) -> Floats:
        """R, such that RR' is the inverse of `information`."""
        return compute_inverse_root(self.information)

    def compute_score_columns(self, samples: Ints) -> Floats:
        """Return a row for each of `samples`: its event, `expected`, and its loadings.

        The sum of the loadings over a set of samples is the information between its indicator and the covariates.
        """
        sets = self.risk_sets
        arguments = sets.start[samples], sets.stop[samples], sets.has_event[samples]
        return _compute_score_columns(*arguments, self.risk[samples], samples, self.covariates, self.cumulative)


@kernel
def _list_event_times(exit: Floats, stratum: Ints, events: Ints) -> tuple[Floats, Ints]:
    """Return the time at each index and each stratum's origin, given the samples with an event in order of time."""
    origins, latest = np.ones(stratum.max() + 2, np.int64), np.full(stratum.max() + 1, -np.inf)
    event_times, event_strata = exit[events], stratum[events]
    for time, group in zip(event_times, event_strata):  # noqa: B905 (Numba has no `strict`.)
        origins[group + 1] += time > latest[group]
        latest[group] = time
    origins = np.cumsum(origins) - 1
    times, ends = np.full(origins[-1], -np.inf), origins[:-1].copy()
    for time, group in zip(event_times, event_strata):  # noqa: B905
        ends[group] += time > times[ends[group]]
        times[ends[group]] = time
    return times, origins


@inlined
def _find_bucket(grids: Floats, group: int | np.uint32, time: float) -> np.uint64:
    """A stratum's grid is its first bucket, first event time, buckets for each unit of time, and last bucket."""
    bucket = grids[group, 0] + (time - grids[group, 1]) * grids[group, 2]
    return np.uint64(min(max(bucket, grids[group, 0]), grids[group, 3]))


@kernel
def _index_times(
    entry: Floats, exit: Floats, status: Floats, stratum: Ints, times: Floats, origins: Ints
) -> tuple[Ints, Ints]:
    """Find for each time the last index of its stratum that is not later. Buckets of equal width narrow the search."""
    buckets, grids = np.zeros(_BUCKETS_PER_INDEX * len(times), np.int32), np.zeros((len(origins) - 1, 4))
    for group in range(len(grids)):
        origin, last = origins[group], origins[group + 1] - 1
        first_bucket, last_bucket = _BUCKETS_PER_INDEX * origin, _BUCKETS_PER_INDEX * last
        grids[group, 0], grids[group, 3], buckets[first_bucket] = first_bucket, last_bucket, origin
        if last > origin + 1:
            grids[group, 1] = times[origin + 1]
            grids[group, 2] = (last_bucket - first_bucket) / (times[last] - times[origin + 1])
        for index in range(origin + 1, last + 1):
            buckets[_find_bucket(grids, group, times[index]) + np.uint64(1)] = index
    for bucket in range(1, len(buckets)):  # Each gets the last index of the buckets before it.
        buckets[bucket] = max(buckets[bucket], buckets[bucket - 1])
    start, stop = np.zeros(len(exit), np.int32), np.zeros(len(exit), np.int32)
    for source, indices in ((entry, start), (exit, stop)):
        for sample in range(len(source)):
            if not np.isnan(status[sample]):
                time = source[sample]
                position = _find_bucket(grids, np.uint32(stratum[sample]), time)
                low, high = buckets[position], buckets[position + np.uint64(1)]
                while high - low > 2:
                    middle = (low + high + 1) >> 1
                    low, high = (middle, high) if times[middle] <= time else (low, middle - 1)
                # Most buckets have at most two times, and a branch on their number would be unpredictable.
                count = (times[np.uint32(min(low + 1, high))] <= time) + (times[np.uint32(high)] <= time)
                indices[sample] = min(low + count, high)
    return start, stop


@vectorized
def _compute_risk(design: tiles.DesignArrays, coefficients: Floats, censored_weight: float) -> tuple[Floats, float]:
    """Return `risk`, and the linear predictor's sum over the events. The design's mask is `has_event`."""
    has_event, tile, event_total = design[3], np.empty(tiles.TILE_SIZE), 0.0
    risk = np.empty(len(has_event), np.float32)
    for start in range(0, len(risk), tiles.TILE_SIZE):
        first, size = tiles.get_tile(start, len(risk))
        tiles.multiply_tile(design, start, coefficients, len(design[2]), tile)
        for row in range(size):
            log_risk, is_event = min(max(tile[row], -_MAX_LOG_RISK), _MAX_LOG_RISK), has_event[first + row]
            event_total += log_risk if is_event else 0.0
            risk[first + row] = (
                compute_exp(log_risk - _MAX_LOG_RISK) * _MAX_RISK * (1.0 if is_event else censored_weight)
            )
    return risk, event_total


@kernel
def _sum_risk(start: Ints, stop: Ints, is_origin: Mask, event_counts: Ints, risk: Floats) -> tuple[Floats, Floats]:
    """Return S0, which is 1 at an index with no event, and the cumulative hazard."""
    totals, hazard = np.zeros(len(is_origin)), np.zeros(len(is_origin))
    for sample in range(len(start)):
        first, last = np.uint32(start[sample]), np.uint32(stop[sample])
        weight = risk[sample] * (first != last)
        totals[first] -= weight
        totals[last] += weight
    total = 0.0
    for index in range(len(totals) - 1, -1, -1):
        total = 0.0 if is_origin[index] else total + totals[index]
        totals[index] = max(total, 1e-30) if event_counts[index] else 1.0
    for index in range(len(totals)):
        hazard[index] = 0.0 if is_origin[index] else hazard[index - 1] + event_counts[index] / totals[index]
    return totals, hazard


@kernel
def _compute_expected(design: tiles.DesignArrays, stop: Ints, risk: Floats, hazard: Floats) -> tuple[Floats, Floats]:
    """Return `expected` and `gradient`. The design has `start` in place of the strata."""
    start, has_event, expected = design[0], design[3], np.empty(len(risk))
    residuals, residual_sums, gradient = tiles.allocate_products(design, 1, 1)
    for tile_start in range(0, len(risk), tiles.TILE_SIZE):
        first, size = tiles.get_tile(tile_start, len(risk))
        for row in range(size):
            sample = first + row
            expected[sample] = risk[sample] * (hazard[np.uint32(stop[sample])] - hazard[np.uint32(start[sample])])
            residuals[0, row] = has_event[sample] - expected[sample]
        tiles.add_tile_products(design, tile_start, residuals, 0, residual_sums, gradient)
    return expected, gradient[0]


@vectorized
def _sum_products(design: tiles.DesignArrays, expected: Floats) -> tuple[Floats, Floats]:
    """Return Z' diag(expected) Z for `ArrowMatrix.from_products`."""
    term_count = len(design[2])
    vectors, sums, products = tiles.allocate_products(design, 1, term_count + 1)
    for start in range(0, len(expected), tiles.TILE_SIZE):
        first, size = tiles.get_tile(start, len(expected))
        for row in range(size):
            vectors[term_count, row] = expected[first + row]
        tiles.weight_tile(design, start, vectors)
        tiles.add_tile_products(design, start, vectors, term_count, sums, products)
    return sums, products


@kernel
def _sum_covariates(
    start: Ints, stop: Ints, is_origin: Mask, event_counts: Ints, risk: Floats, totals: Floats, covariates: Floats
) -> tuple[Floats, Floats]:
    """Return each risk set's mean covariates times sqrt(d), and `CoxFit.cumulative`."""
    term_count = len(covariates)
    means, cumulative = np.zeros((term_count, len(totals))), np.zeros((len(totals), 2 + term_count))
    for term in range(term_count):  # One term's sums fit in the cache.
        sums, values, total = means[term], covariates[term], 0.0
        for sample in range(len(start)):
            first, last = np.uint32(start[sample]), np.uint32(stop[sample])
            value = np.float64(risk[sample]) * values[sample] * (first != last)
            sums[first] -= value
            sums[last] += value
        for index in range(len(sums) - 1, -1, -1):
            total = 0.0 if is_origin[index] else total + sums[index]
            sums[index] = total / totals[index]
    for index in range(len(totals)):
        if not is_origin[index]:
            hazard, scale = event_counts[index] / totals[index], np.sqrt(event_counts[index])
            cumulative[index, EVENT_COUNT] = cumulative[index - 1, EVENT_COUNT] + event_counts[index]
            cumulative[index, HAZARD] = cumulative[index - 1, HAZARD] + hazard
            for term in range(term_count):
                column = WEIGHTED_MEANS + term
                cumulative[index, column] = cumulative[index - 1, column] + hazard * means[term, index]
                means[term, index] *= scale
    return means.T, cumulative


@kernel
def _compute_score_columns(
    start: Ints, stop: Ints, has_event: Mask, risk: Floats, samples: Ints, covariates: Floats, cumulative: Floats
) -> Floats:
    columns = np.empty((len(samples), 2 + len(covariates)), np.float32)
    for tile_start in range(0, len(samples), tiles.TILE_SIZE):
        first, size = tiles.get_tile(tile_start, len(samples))
        # The inner loops run over samples, so that their cache misses overlap.
        for row in range(first, first + size):
            hazard = cumulative[np.uint32(stop[row]), HAZARD] - cumulative[np.uint32(start[row]), HAZARD]
            columns[row, 0], columns[row, 1] = has_event[row], risk[row] * hazard
        for term in range(len(covariates)):
            column = np.uint32(WEIGHTED_MEANS + term)
            for row in range(first, first + size):
                mean = cumulative[np.uint32(stop[row]), column] - cumulative[np.uint32(start[row]), column]
                columns[row, column] = columns[row, 1] * covariates[term, np.uint32(samples[row])] - risk[row] * mean
    return columns
