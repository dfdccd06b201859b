"""Independent signals by stepwise conditioning, each with its best-fitting model and an interval for its position.

Conditioning on a signal excludes its carriers. That is exact for every test and any effect size, and it changes only
the variants that those carriers' calls overlap, so only they are tested again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.models.base import NullModel
from cnvscale.association.scan import ChromosomeScan
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.variant_types import TYPE_COMPLEXITY
from cnvscale.methods.loci.calls import CallLookup, find_related_variants

_CREDIBLE_MASS = 0.95
_MAX_CONDITIONAL_LOG_P = np.log(0.01)
"""A signal is dropped if its log p given the other signals exceeds this."""
MODEL_LOG_MARGIN = np.log(20)
"""Models tie within this difference in log p. Otherwise one duplication in a case would turn a DEL locus into ANY."""
_MAX_NESTED_FRACTION = 0.1
"""A CNV is nested in another if at most this fraction of its own carriers have a call at the other's lead."""
_ROUNDING_TOLERANCE = 1e-6
"""The relative difference in log p between intervals with the same carriers."""
SIGNAL_SCHEMA = pl.Schema(
    {"lead": int, "start": int, "end": int, "p_conditional": float, "models": str, "intervals": int, "names": str}
)


@dataclass(frozen=True, eq=False)
class _Signal:
    lead: int
    log_p: float
    """Conditional on the other known signals."""
    is_carrier: Mask
    extent: tuple[int, int]
    """The start and end of the union of the lead and its carriers' calls."""
    span: Ints
    """The sorted indices of the variants that overlap `extent`, and are significant or can share those calls."""
    matrix: GenotypeMatrix
    """The genotypes of `span`."""
    is_fixed: bool = False
    """Whether the lead must stay. Given the other, each of two nested CNVs ties with it where they overlap."""

    @property
    def lead_offset(self) -> int:
        """The index of the lead in `span`."""
        return int(np.searchsorted(self.span, self.lead))

    def includes_carriers(self, other: _Signal) -> bool:
        """Return whether the lead is in the span of `other`, and has most of its carriers."""
        return self.lead in other.span and bool(self.is_carrier[other.is_carrier].mean() > 0.5)


@dataclass(frozen=True)
class _FineMapper:
    model: NullModel
    scan: ChromosomeScan
    calls: CallLookup
    log_threshold: float

    @cached_property
    def _types(self) -> Ints:
        return self.scan.variants.table["type"].to_physical().to_numpy()

    @cached_property
    def _complexity(self) -> Ints:
        ranks = [TYPE_COMPLEXITY[name] for name in self.scan.variants.coding_names]
        return np.array(ranks, np.int8)[self._types]

    @cached_property
    def _is_significant(self) -> Mask:
        return self.scan.guarded_log_p < self.log_threshold

    def _create_signal(self, lead: int, log_p: float) -> _Signal:
        variants = self.scan.variants
        is_carrier = variants.matrix.get_carriers(lead)
        start, end, variant_type = variants.table["start", "end", "type"].row(lead)
        calls = self.calls.list_carrier_calls(is_carrier, start, end, variant_type)
        extent = int(calls["start"].to_numpy().min(initial=start)), int(calls["end"].to_numpy().max(initial=end))
        in_span = find_related_variants(variants, *extent, variant_type)
        # A common deletion's carriers lack the duplication at that site, which thereby has the opposite association.
        in_span |= self._is_significant & find_related_variants(variants, *extent, "ANY")
        matrix = variants.matrix.select_variants(in_span)
        return _Signal(lead, log_p, is_carrier, extent, np.flatnonzero(in_span), matrix)

    def _compute_conditional_log_p(self, signals: Sequence[_Signal], variants: Ints, matrix: GenotypeMatrix) -> Floats:
        """Test `variants`, whose genotypes are `matrix`, without the carriers of the signals that span any of them."""
        carriers = [signal.is_carrier for signal in signals if np.isin(variants, signal.span).any()]
        if not carriers:
            return self.scan.guarded_log_p[variants]
        matrix = exclude_samples(matrix, np.logical_or.reduce(carriers))
        log_p = self.scan.test_matrix(self.model, matrix, self.scan.variants.table["type"][variants])
        return np.where(matrix.carrier_counts > 0, log_p, 0)

    def _compute_lead_log_p(self, signal: _Signal, others: Sequence[_Signal]) -> float:
        is_lead = signal.span == signal.lead
        return self._compute_conditional_log_p(others, signal.span[is_lead], signal.matrix.select_variants(is_lead))[0]

    def _select_lead(self, variants: Ints, log_p: Floats) -> int:
        """Return the index in `variants` of the smallest p, among the significant ones of the simplest tied model."""
        log_p, complexity = np.where(self._is_significant[variants], log_p, np.inf), self._complexity[variants]
        log_p[complexity != complexity[log_p <= log_p.min() + MODEL_LOG_MARGIN].min()] = np.inf
        if self.scan.variants.has_segments:
            return int(log_p.argmin())
        # Many intervals have the same carriers, and rounding must not choose among them. The shortest is the lead.
        tied = np.flatnonzero(np.isclose(log_p, log_p.min(), _ROUNDING_TOLERANCE, 0))
        start, end = (self.scan.variants.table[name].to_numpy()[variants[tied]] for name in ("start", "end"))
        return int(tied[(end - start).argmin()])

    def select_forward(self) -> list[_Signal]:
        """Add the smallest conditional p as a signal, until none is below the threshold."""
        log_p, signals = self.scan.guarded_log_p.copy(), list[_Signal]()
        while len(candidates := np.flatnonzero(log_p < self.log_threshold)):
            lead = int(candidates[self._select_lead(candidates, log_p[candidates])])
            signals.append(signal := self._simplify_model(self._create_signal(lead, log_p[lead]), signals))
            # Conditioning may only raise p. Lowering it would be a further test, which the correction does not cover.
            conditional_log_p = self._compute_conditional_log_p(signals, signal.span, signal.matrix)
            log_p[signal.span] = np.maximum(log_p[signal.span], conditional_log_p)
            log_p[lead] = 0
        return signals

    def _simplify_model(self, signal: _Signal, earlier: Sequence[_Signal]) -> _Signal:
        """Prefer a simpler model that ties once it also lacks the earlier carriers: ANY without deletions is DUP."""
        if not earlier or not self._complexity[signal.lead]:
            return signal
        log_p = self._compute_conditional_log_p(earlier, signal.span, signal.matrix)
        is_tied = np.abs(log_p - log_p[signal.lead_offset]) <= MODEL_LOG_MARGIN
        offset = self._select_lead(signal.span, np.where(is_tied, log_p, np.inf))
        lead = int(signal.span[offset])
        is_simpler = self._complexity[lead] < self._complexity[signal.lead] and log_p[offset] < 0
        return self._create_signal(lead, signal.log_p) if is_simpler else signal

    def separate_nested_signals(self, signals: Sequence[_Signal]) -> list[_Signal]:
        """Remove a long CNV's carriers from the later signals within it, if it is more significant than they are."""
        signals = list(signals)
        for index in range(len(signals)):
            outer = signals[index]
            nested = {
                later: replace(inner, is_carrier=inner.is_carrier & ~outer.is_carrier, is_fixed=True)
                for later, inner in enumerate(signals)
                if later > index and self._is_nested(inner, outer)
            }
            others = [nested.get(other, each) for other, each in enumerate(signals) if other != index]
            inner_log_p = [self.scan.guarded_log_p[inner.lead] for inner in nested.values()]
            if nested and self._compute_lead_log_p(outer, others) < min(inner_log_p):
                signals = [*others[:index], replace(outer, is_fixed=True), *others[index:]]
        return signals

    def _is_nested(self, inner: _Signal, outer: _Signal) -> bool:
        if not inner.includes_carriers(outer):
            return False
        table, is_inner_carrier = self.scan.variants.table, inner.is_carrier & ~outer.is_carrier
        start, end = table["start", "end"].row(outer.lead)
        calls = self.calls.list_carrier_calls(is_inner_carrier, start, end, table["type"][inner.lead])
        return calls["sample_index"].n_unique() <= _MAX_NESTED_FRACTION * int(np.count_nonzero(is_inner_carrier))

    def drop_repeats(self, signals: Sequence[_Signal]) -> list[_Signal]:
        """Drop each signal that is an earlier one under a worse model, such as the heterozygotes of a HOMDEL."""

        def is_repeated_signal(signal: _Signal, earlier: _Signal) -> bool:
            return self._types[signal.lead] != self._types[earlier.lead] and signal.includes_carriers(earlier)

        return [
            each
            for index, each in enumerate(signals)
            if not any(is_repeated_signal(each, other) for other in signals[:index])
        ]

    def eliminate_backward(self, signals: list[_Signal]) -> list[_Signal]:
        """Drop the signals that later ones explain. A lead may lie between two signals, where their calls overlap."""
        kept = list(signals)
        for signal in signals:
            others = [other for other in kept if other is not signal]
            if self._compute_lead_log_p(signal, others) > max(_MAX_CONDITIONAL_LOG_P, signal.log_p):
                kept = others
        return kept

    def relocate_leads(self, signals: list[_Signal]) -> list[_Signal]:
        """Choose each lead again given the other signals, because a neighbor's calls bias the lead towards it."""
        signals = list(signals)
        for index in [*range(len(signals))] * 2:
            signal = signals[index]
            log_p = self._compute_conditional_log_p(signals[:index] + signals[index + 1 :], signal.span, signal.matrix)
            offset = signal.lead_offset
            if not signal.is_fixed:
                offset = self._select_lead(signal.span, log_p * self._compute_tail_factors(signal))
            signals[index] = replace(signal, log_p=log_p[offset])
            if offset != signal.lead_offset and log_p[offset] < 0:
                signals[index] = self._create_signal(int(signal.span[offset]), log_p[offset])
        return signals

    def _compute_tail_factors(self, signal: _Signal) -> Floats:
        """Return factors of at most 1 that make the span's log p comparable between models.

        Varied genotypes have their own tail approximation, which can differ far more than the models' fits do for a
        strong signal. The difference is measured on the most significant uniform variant.
        """
        is_varied, log_p = ~signal.matrix.is_uniform, self.scan.log_p[signal.span]
        offset = int(np.where(is_varied, 0, log_p).argmin())
        if not is_varied.any() or is_varied[offset] or not self._is_significant[signal.span[offset]]:
            return np.ones(len(log_p))
        matrix = signal.matrix.select_variants(np.arange(len(log_p)) == offset)
        statistics = self.model.compute_scores(replace(matrix, values=matrix.get_values()))
        return np.where(is_varied, log_p[offset] / min(self.model.compute_p_values(statistics)[0], log_p[offset]), 1)

    def describe_signal(self, signal: _Signal, signals: Sequence[_Signal]) -> dict[str, object]:
        """Return the signal's row of `find_loci`."""
        span, table = signal.span, self.scan.variants.table[signal.span]
        log_p = self._compute_conditional_log_p([each for each in signals if each is not signal], span, signal.matrix)
        shared_counts = signal.matrix.drop_values().sum_over_samples(signal.is_carrier)
        is_covered = 2 * shared_counts > np.count_nonzero(signal.is_carrier)
        is_near_copy = is_covered | (2 * shared_counts > signal.matrix.carrier_counts)
        is_explained = self._is_significant[span] & (log_p < self.log_threshold) & is_near_copy | (span == signal.lead)
        row: dict[str, object] = {"lead": signal.lead, "p_conditional": np.exp(signal.log_p)}
        row["models"] = ",".join(table["type"].filter(is_explained).unique().sort())
        has_lead_type = self._types[span] == self._types[signal.lead]
        if self.scan.variants.has_segments:
            start, end = compute_credible_interval(table, np.where(has_lead_type, log_p, np.inf), signal.lead_offset)
            return row | {"start": start, "end": end}
        members = table.filter(has_lead_type & (is_covered | is_explained))
        names = members["name"].drop_nulls().unique(maintain_order=True).to_list() if "name" in members else []
        start, end = members.select(
            pl.min("start").clip(signal.extent[0]), pl.max("end").clip(None, signal.extent[1])
        ).row(0)
        return row | {"start": start, "end": end, "intervals": members.height, "names": ", ".join(names) or None}


def compute_credible_interval(segments: pl.DataFrame, log_p: Floats, lead_offset: int) -> tuple[int, int]:
    """Weight each segment by length / p, and span the lead and the 95% credible set."""
    start, end = (segments[name].to_numpy() for name in ("start", "end"))
    weight = (end - start) * np.exp(log_p.min() - log_p)
    order = np.argsort(-weight, kind="stable")
    set_size = np.searchsorted(np.cumsum(weight[order]), _CREDIBLE_MASS * weight.sum()) + 1
    members = np.append(order[:set_size], lead_offset)
    return int(start[members].min()), int(end[members].max())


def exclude_samples(matrix: GenotypeMatrix, is_excluded: Mask) -> GenotypeMatrix:
    """Return the matrix in which these samples are missing for every variant."""
    matrix, excluded = matrix.select_samples(~is_excluded), np.flatnonzero(is_excluded)
    excluded_runs = excluded, np.zeros_like(excluded), np.full_like(excluded, matrix.variant_count)
    runs = Runs(*map(np.concatenate, zip(matrix.get_missing().get_runs(), excluded_runs, strict=True)))
    return replace(matrix, missing=GenotypeMatrix.from_runs(matrix.sample_count, matrix.variant_count, runs))


def _to_log(threshold: float) -> float:
    return np.log(threshold) if threshold > 0 else -np.inf


def find_significant_variants(scan: ChromosomeScan, threshold: float) -> Mask:
    """Return which variants can lead a locus. If any can, `find_loci` returns a row."""
    return scan.guarded_log_p < _to_log(threshold)


def find_loci(model: NullModel, scan: ChromosomeScan, calls: CallLookup, threshold: float) -> pl.DataFrame:
    """Return a row for each signal with p below `threshold`, in the order of the variants.

    `lead` is a variant's index. `start`, `end`, `p_conditional`, `models`, `intervals` and `names` are as in `loci`.
    """
    mapper = _FineMapper(model, scan, calls, _to_log(threshold))
    signals = mapper.drop_repeats(mapper.separate_nested_signals(mapper.select_forward()))
    signals = mapper.relocate_leads(mapper.eliminate_backward(signals))
    return pl.DataFrame([mapper.describe_signal(signal, signals) for signal in signals], SIGNAL_SCHEMA).sort("lead")
