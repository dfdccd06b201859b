"""Sweep a genotype matrix for the terms of each variant's partial likelihood, and maximize that.

The carriers' risk changes only where one of them enters or leaves, so a variant's cost depends on its carriers and
missing samples, and not on the cohort.
"""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, inlined, kernel
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.sweeps import decode_event
from cnvscale.stats.cox import EVENT_COUNT, HAZARD, WEIGHTED_MEANS, CoxFit
from cnvscale.stats.hazard_ratios import EXPECTED, LOADINGS, estimate_log_ratio

_MAX_TOTAL_RATIO = 1.2
"""S0 varies by less than this factor within a section of the event times, so one f can stand for a part of it."""
_MAX_SECTION_FRACTION = 0.3
"""Above this fraction of S0 in carriers and missing samples, the rest varies too much within a section."""
_BINS_PER_LOGIT, _MIN_LOGIT, _MAX_LOGIT = 6, -24, 16
_BIN_COUNT = _BINS_PER_LOGIT * (_MAX_LOGIT - _MIN_LOGIT)
_BLOCK_BITS = 5
_MISSING_EVENTS, _MISSING_RISK, _BLOCKS = range(3)
"""The columns of the changes at an index. The first applies to the index itself, and the others after it."""
_CARRIERS, _RISK, _WEIGHTED_COVARIATES = range(3)
"""The columns within the block of each genotype."""


def estimate_log_ratios(fit: CoxFit, matrix: GenotypeMatrix) -> Floats:
    """Return for each variant the estimate of `estimate_log_ratio`, followed by its two results."""
    missing, sets = matrix.get_missing(), fit.risk_sets
    levels = np.unique(matrix.get_values())
    level_indices = np.searchsorted(levels, matrix.get_values())
    events = matrix.offsets, matrix.events, levels.astype(float), level_indices, missing.offsets, missing.events
    model = fit.risk, fit.covariates, fit.totals, fit.cumulative, np.ascontiguousarray(fit.root)
    return _sweep_variants(*events, sets.start, sets.stop, sets.has_event, *model, fit.gradient.copy())


@inlined
def _find_section_ends(totals: Floats) -> Ints:
    ends, last = np.empty(len(totals), np.int32), len(totals) - 1
    low = high = totals[last]
    for index in range(last, -1, -1):
        low, high = min(low, totals[index]), max(high, totals[index])
        if high > _MAX_TOTAL_RATIO * low:
            last, low, high = index, totals[index], totals[index]
        ends[index] = last
    return ends


@inlined
def _has_same_shares(terms: Floats, term: int, state: Floats, risk: float, columns: Ints) -> bool:
    """Return whether each genotype has nearly the same part of the carriers' risk in `state` as in a term."""
    total = 0.0
    for level in range(len(columns)):
        total += terms[term, level + 1, EXPECTED]
    for level, column in enumerate(columns):
        current, previous = state[column + _RISK] * total, terms[term, level + 1, EXPECTED] * risk
        if max(current, previous) > _MAX_TOTAL_RATIO * min(current, previous):
            return False
    return True


@kernel
def _add_score(
    gradient: Floats,
    sign: int,
    values: Floats,
    risk: float,
    has_event: bool,
    last: Floats,
    first: Floats,
    previous: Floats,
) -> None:
    """Add a sample's score residual. The last three arguments are `cumulative` at its stop, its start and stop - 1."""
    for term in range(len(values)):
        column = WEIGHTED_MEANS + term
        score = risk * (last[column] - first[column] - values[term] * (last[HAZARD] - first[HAZARD]))
        if has_event:
            score += values[term] - (last[column] - previous[column]) / (last[HAZARD] - previous[HAZARD])
        gradient[term] += sign * score


@kernel
def _collect_terms(
    terms: Floats,
    columns: Ints,
    changes: Floats,
    counts: Ints,
    block_counts: Ints,
    totals: Floats,
    cumulative: Floats,
    section_ends: Ints,
) -> int:
    """Write the first rows of `terms`, and return their number. `columns` starts the block of each carried genotype.

    The indices with nearly the same fractions of the risk make one term.
    """
    state, first, risk, covariate_count = np.zeros(changes.shape[1]), 0, 0.0, terms.shape[2] - LOADINGS
    term_by_bin, term_count = np.full(_BIN_COUNT + 2, -1, np.int32), 0
    for block in range(len(block_counts)):
        for index in range(block << _BLOCK_BITS, (block + 1) << _BLOCK_BITS if block_counts[block] else 0):
            if not counts[index]:
                continue
            while risk and first < index:  # Add the indices previous < k <= first.
                is_large = risk + state[_MISSING_RISK] > _MAX_SECTION_FRACTION * totals[first + 1]
                previous, first = first, first + 1 if is_large else min(section_ends[first + 1], index)
                count = cumulative[first, EVENT_COUNT] - cumulative[previous, EVENT_COUNT]
                hazard = cumulative[first, HAZARD] - cumulative[previous, HAZARD]
                kept_count = count - changes[index, _MISSING_EVENTS] * (first == index)
                if kept_count < 0.5:
                    continue
                other_risk = count / hazard - state[_MISSING_RISK] - risk
                if other_risk > math.exp(-_MAX_LOGIT) * risk:
                    row = int(max(math.log(risk / other_risk) - _MIN_LOGIT, 0) * _BINS_PER_LOGIT)
                else:
                    other_risk, row = 0.0, _BIN_COUNT + 1
                term = term_by_bin[row]
                if term < 0 or (len(columns) > 1 and not _has_same_shares(terms, term, state, risk, columns)):
                    term_by_bin[row] = term = term_count
                    terms[term], term_count = 0, term_count + 1
                scale = kept_count / (risk + other_risk)
                terms[term, 0, EXPECTED] += scale * other_risk
                for level in range(len(columns)):
                    level_risk, weighted = state[columns[level] + _RISK], columns[level] + _WEIGHTED_COVARIATES
                    terms[term, level + 1, EXPECTED] += scale * level_risk
                    for covariate in range(covariate_count):
                        column = WEIGHTED_MEANS + covariate
                        mean_sum = (cumulative[first, column] - cumulative[previous, column]) * (level_risk / hazard)
                        terms[term, level + 1, LOADINGS + covariate] += scale * (state[weighted + covariate] - mean_sum)
            first, risk = index, 0.0
            state[_MISSING_RISK] += changes[index, _MISSING_RISK]
            for start in columns:
                # Without a carrier, the factor discards accumulated rounding error.
                factor = 1.0 if state[start + _CARRIERS] + changes[index, start + _CARRIERS] else 0.0
                for column in range(start, start + _WEIGHTED_COVARIATES + covariate_count):
                    state[column] = (state[column] + changes[index, column]) * factor
                state[start + _RISK] = max(state[start + _RISK], 1e-100) * factor
                risk += state[start + _RISK]
    return term_count


@kernel
def _sweep_variants(
    offsets: Ints,
    events: Ints,
    levels: Floats,
    level_indices: Ints,
    missing_offsets: Ints,
    missing_events: Ints,
    start: Ints,
    stop: Ints,
    has_event: Mask,
    risk: Floats,
    covariates: Floats,
    totals: Floats,
    cumulative: Floats,
    root: Floats,
    gradient: Floats,
) -> Floats:
    results, section_ends = np.empty((len(offsets) - 2, 6)), _find_section_ends(totals)
    block_width, level_counts = _WEIGHTED_COVARIATES + len(covariates), np.zeros(len(levels), np.int32)
    changes = np.zeros((len(totals), _BLOCKS + len(levels) * block_width))
    terms = np.empty((len(totals), len(levels) + 1, LOADINGS + len(covariates)))
    block_counts = np.zeros((len(totals) >> _BLOCK_BITS) + 1, np.int32)
    counts, observed = np.zeros(len(block_counts) << _BLOCK_BITS, np.int32), 0.0
    remaining_count = event_count = int(np.count_nonzero(has_event))
    for variant in range(len(results)):
        for is_missing in (False, True):
            bounds, source = (missing_offsets, missing_events) if is_missing else (offsets, events)
            for position in range(bounds[variant], bounds[variant + 1]):
                (sample, sign), block = decode_event(source[position]), 0
                if is_missing:
                    changes[stop[sample], _MISSING_EVENTS] += sign * has_event[sample]
                    remaining_count -= sign * has_event[sample]
                    sums = cumulative[stop[sample]], cumulative[start[sample]], cumulative[stop[sample] - 1]
                    _add_score(gradient, -sign, covariates[:, sample], risk[sample], has_event[sample], *sums)
                else:
                    level = level_indices[position]
                    observed, block = observed + sign * has_event[sample] * levels[level], _BLOCKS + level * block_width
                    level_counts[level] += sign
                for index, direction in ((start[sample], sign), (stop[sample], -sign)):
                    counts[index] += sign
                    block_counts[index >> _BLOCK_BITS] += sign
                    weight = direction * float(risk[sample])
                    changes[index, _MISSING_RISK if is_missing else block + _RISK] += weight
                    if not is_missing:
                        changes[index, block + _CARRIERS] += direction
                        for term in range(len(covariates)):
                            changes[index, block + _WEIGHTED_COVARIATES + term] += weight * covariates[term, sample]
        carried = np.flatnonzero(level_counts)
        columns, genotypes = _BLOCKS + carried * block_width, np.append(0.0, levels[carried])
        term_count = _collect_terms(terms, columns, changes, counts, block_counts, totals, cumulative, section_ends)
        result, scaled_root = results[variant], root * math.sqrt(event_count / max(remaining_count, 1))
        result[4], result[5] = estimate_log_ratio(
            terms[:term_count], genotypes, observed, gradient, scaled_root, result[:4]
        )
    return results
