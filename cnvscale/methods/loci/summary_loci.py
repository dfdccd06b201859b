"""Independent signals from summary statistics, where the carriers are unknown.

The calls that cover both a lead and another variant also cover every variant between them. So the part of a score
that the lead explains is estimated as the smallest score on the way there, and what remains is tested again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints
from cnvscale.association.meta.combination import Combination
from cnvscale.genotypes.variant_types import TYPE_COMPLEXITY, list_related_types
from cnvscale.methods.loci.fine_mapping import MODEL_LOG_MARGIN, SIGNAL_SCHEMA, compute_credible_interval

_MAX_INTERVAL_GAP = 2_000_000
"""Genes or regions that are further apart, with no carrier of another between them, are taken to share no call."""
_MAX_NOISE_Z = 4
"""The standard deviations by which the calls that do not cover the lead can lower a score on the way."""
_RELATIVE_MODEL_MARGIN = 0.05
"""Models also tie within this fraction of log p, as their tails are approximated in different ways."""


@dataclass(frozen=True)
class CombinedScan:
    """One type's variants on one chromosome, with the results of `Combination.compute_log_p`."""

    combination: Combination
    table: pl.DataFrame
    """`start`, `end` and, for genes or regions, `name`, sorted by start."""
    has_segments: bool
    log_p: Floats
    guarded_log_p: Floats
    scores: Floats


@dataclass(frozen=True)
class _Signal:
    scan: CombinedScan
    lead: int
    log_p: float
    """Conditional on the earlier signals."""
    members: Ints
    """The variants that have over half of the lead's score, or over half of whose own score the lead explains."""
    models: frozenset[str]

    @property
    def type(self) -> str:
        return self.scan.combination.type

    def covers_lead(self, other: _Signal) -> bool:
        """Return whether a member overlaps the other signal's lead."""
        (start, end), members = other.scan.table["start", "end"].row(other.lead), self.scan.table[self.members]
        return bool(((members["start"] < end) & (members["end"] > start)).any())


def _find_min_between(values: Floats, start: Ints, end: Ints, lead: int) -> Floats:
    """Return for each variant the minimum of `values` over those after the lead that end before it starts.

    A gene that is nested in either, or that contains either, need not share their calls, so it is not between them.
    """
    indices = np.flatnonzero((start >= start[lead]) & (end > end[lead]))
    indices = indices[np.argsort(end[indices], kind="stable")]
    return np.minimum.accumulate(np.append(np.inf, values[indices]))[np.searchsorted(end[indices], start, "right")]


def _trace_signal(scan: CombinedScan, lead: int, breaks: Ints) -> tuple[Ints, Floats]:
    """Return the variants around the lead, and the magnitude of each one's score that the lead explains."""
    block = np.searchsorted(breaks, lead, "right")
    offset, variances = breaks[block - 1], scan.combination.variances
    indices = slice(offset, breaks[block])
    magnitudes = scan.scores[indices] * np.sign(scan.scores[lead])
    limits = magnitudes + _MAX_NOISE_Z * np.sqrt((variances[indices] - variances[lead]).clip(0))
    start, end = (scan.table[name].to_numpy()[indices] for name in ("start", "end"))
    right, left = (_find_min_between(limits, *each, lead - offset) for each in ((start, end), (-end, -start)))
    explained = np.minimum.reduce([magnitudes, left, right]).clip(None, abs(scan.scores[lead]))
    return offset + np.flatnonzero(explained > 0), explained[explained > 0]


def _select_forward(scan: CombinedScan, log_threshold: float) -> list[_Signal]:
    start, end = (scan.table[name].to_numpy() for name in ("start", "end"))
    gaps = start[1:] - np.maximum.accumulate(end)[:-1]
    breaks = np.flatnonzero(np.concatenate([[True], gaps > (0 if scan.has_segments else _MAX_INTERVAL_GAP), [True]]))
    candidates = np.flatnonzero(scan.guarded_log_p < log_threshold)
    significant = scan.combination.select_variants(scan.guarded_log_p < log_threshold)
    log_p, explained, signals = scan.guarded_log_p[candidates], np.zeros(len(start)), []
    while log_p.min() < log_threshold:
        tied = np.flatnonzero(np.isclose(log_p, log_p.min(), 1e-6, 0))
        index = tied[0 if scan.has_segments else (end - start)[candidates[tied]].argmin()]  # As in a scan.
        span, magnitudes = _trace_signal(scan, lead := int(candidates[index]), breaks)
        is_explained = (2 * magnitudes > np.abs(scan.scores[span])) & (scan.guarded_log_p[span] < log_threshold)
        is_member = (is_explained | (2 * magnitudes > abs(scan.scores[lead]))) & (explained[span] < magnitudes)
        members = np.union1d(span[is_member], [lead])
        signals.append(_Signal(scan, lead, log_p[index], members, frozenset([scan.combination.type])))
        explained[span] = np.maximum(explained[span], magnitudes)
        log_p[np.isin(candidates, np.append(span[is_explained], lead))] = 0
        if (is_changed := np.isin(candidates, span) & (log_p < log_threshold)).any():
            changed = candidates[is_changed]
            conditional = significant.compute_conditional_log_p(is_changed, (explained * np.sign(scan.scores))[changed])
            log_p[is_changed] = np.maximum(log_p[is_changed], conditional)
    return signals


def _merge_models(signals: Sequence[_Signal]) -> list[_Signal]:
    """Keep one signal where several models see the same calls: that of the simplest model among those that tie."""

    def is_same_signal(first: _Signal, second: _Signal) -> bool:
        is_related = first.type != second.type and bool(list_related_types(first.type, [second.type]))
        return is_related and (first.covers_lead(second) or second.covers_lead(first))

    remaining, kept = sorted(signals, key=lambda signal: signal.log_p), []
    while remaining:
        limit = remaining[0].log_p * (1 - _RELATIVE_MODEL_MARGIN) + MODEL_LOG_MARGIN
        tied = [each for each in remaining if each.log_p <= limit and is_same_signal(remaining[0], each)]
        lead = min([remaining[0], *tied], key=lambda signal: TYPE_COMPLEXITY[signal.type])
        same = [each for each in remaining if each is lead or is_same_signal(lead, each)]
        kept.append(replace(lead, models=frozenset(each.type for each in same)))
        remaining = [each for each in remaining if not any(each is other for other in same)]
    return kept


def _describe_signal(signal: _Signal) -> dict[str, object]:
    scan, members = signal.scan, signal.scan.table[signal.members]
    row: dict[str, object] = {"lead": signal.lead, "p_conditional": np.exp(signal.log_p)}
    row["models"] = ",".join(name for name in TYPE_COMPLEXITY if name in signal.models)
    if scan.has_segments:
        offset = int(np.searchsorted(signal.members, signal.lead))
        start, end = compute_credible_interval(members, scan.guarded_log_p[signal.members], offset)
        return row | {"start": start, "end": end}
    names = ", ".join(members["name"].drop_nulls().unique(maintain_order=True)) or None
    return row | {
        "start": members["start"].min(),
        "end": members["end"].max(),
        "intervals": members.height,
        "names": names,
    }


def find_summary_loci(scans: Mapping[str, CombinedScan], threshold: float) -> dict[str, pl.DataFrame]:
    """Return the rows of `fine_mapping.find_loci` for each type that has a locus on one chromosome."""
    log_threshold = float(np.log(max(threshold, 1e-300)))
    significant = (scan for scan in scans.values() if (scan.guarded_log_p < log_threshold).any())
    signals = _merge_models([signal for scan in significant for signal in _select_forward(scan, log_threshold)])
    rows = {name: [_describe_signal(signal) for signal in signals if signal.type == name] for name in scans}
    return {name: pl.DataFrame(each, SIGNAL_SCHEMA).sort("lead") for name, each in rows.items() if each}
