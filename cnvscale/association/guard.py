"""The guard against uneven calling: a test against an interval of null hypotheses.

If the number of calls depends on the trait, as when cases have noisier DNA, every CNV is associated with it. The
carriers' null distribution may then have any exponential tilt from 0 to that of the calls outside the signals, and the
guarded p is the largest p over that interval. Unlike a covariate, this also holds for CNVs that the noise spares.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Mask
from cnvscale.association.call_counts import ChromosomeCalls, count_calls, find_common_segments
from cnvscale.association.models.regression import RegressionModel
from cnvscale.association.scan import ChromosomeScan
from cnvscale.association.statistics import Tilt

SIGNAL_LOG_P = np.log(1e-4)
"""Calls that touch a segment with a smaller guarded p are not counted, so that true loci do not hide each other."""
_MIN_GENOME_Z, _MIN_CHROMOSOME_Z = 4, 5
"""The |z| of the calls outside the signals from which the guard is on, for the genome and for one chromosome."""
_SCREEN_Z_MARGIN = 1
"""Signals are searched for only if the |z| of all calls is within this of those limits."""
_CODING_Z_MARGIN = 1
"""The calls of one coding alone must exceed a limit by this much."""
_MIN_SEGMENT_COUNT = 20
"""With fewer segments, the calls are mostly those of the tested CNV, and say nothing about calling in general."""
_MIN_HETEROGENEITY_Z = 3
_ROUND_COUNT = 3

type ScanExcludable = Callable[[list[int]], list[ChromosomeScan]]
"""Returns `select_excludable_segments` for each of some chromosomes."""


def select_excludable_segments(model: RegressionModel, scan: ChromosomeScan) -> ChromosomeScan:
    """Return the part of a scan of segments that the guard needs: the signals and the common segments."""
    is_common = find_common_segments(scan.variants, int(np.count_nonzero(model.is_tested)))
    return scan.select_variants(is_common | (scan.log_p < SIGNAL_LOG_P))


@dataclass(frozen=True)
class CallingGuard:
    """One trait's evidence for uneven calling, and the tilts if that activates the guard."""

    z: float = 0
    overall_tilts: Mapping[str, Tilt] = field(default_factory=dict)
    """For each coding."""
    local_tilts: Mapping[tuple[int, str], Tilt] = field(default_factory=dict)
    """For each chromosome and coding that has its own."""

    @classmethod
    def from_genome(
        cls,
        models: Mapping[int, RegressionModel],
        calls: Mapping[int, ChromosomeCalls],
        main_chromosomes: list[int],
        main_counts: Floats,
        scan_excludable: ScanExcludable,
    ) -> Self:
        """Examine the `main_chromosomes`, which have one model, together, and then each chromosome alone."""
        model = models[main_chromosomes[0]]
        z, may_be_uneven = _screen_calls(model, main_counts, _MIN_GENOME_Z - _SCREEN_Z_MARGIN)
        guard, scans = cls(z), {}
        if may_be_uneven:
            scans = dict(zip(main_chromosomes, scan_excludable(main_chromosomes), strict=True))
            guard = cls._from_scans(model, calls, list(scans.values()), main_counts, _MIN_GENOME_Z)
        z, local_tilts = guard.z, dict(guard.local_tilts)
        for chrom, model in models.items():
            if guard.is_active and chrom in main_chromosomes:
                continue
            if not _may_be_uneven(model, calls[chrom], calls[chrom].sum_over_rare_calls(model.residual)):
                continue
            scan = scans.get(chrom) or scan_excludable([chrom])[0]
            total, excluded = (
                float(model.residual[calls[chrom].segments.matrix.get_runs(is_selected).sample_index].sum())
                for is_selected in (None, calls[chrom].segments.find_segments(scan.variants.table))
            )
            if _may_be_uneven(model, calls[chrom], total - excluded):
                counts = count_calls(calls[chrom].segments, calls[chrom].sample_count)
                local = cls._from_scans(model, calls, [scan], counts, _MIN_CHROMOSOME_Z)
                for name, tilt in local.overall_tilts.items():
                    local_tilts[chrom, name] = _select_larger_tilt(tilt, guard.overall_tilts.get(name, Tilt()))
                    z = max(z, local.z, key=abs)
        return cls(z, guard.overall_tilts, local_tilts)

    @classmethod
    def _from_scans(
        cls,
        model: RegressionModel,
        calls: Mapping[int, ChromosomeCalls],
        scans: Sequence[ChromosomeScan],
        totals: Floats,
        min_z: float,
    ) -> Self:
        """Estimate the guard from the excludable segments and the call counts of chromosomes that have one model."""
        calls = {scan.variants.chrom: calls[scan.variants.chrom] for scan in scans}
        has_few_segments = sum(each.segments.table.height for each in calls.values()) < _MIN_SEGMENT_COUNT
        guard, previous_masks = cls(), dict[int, Mask]()
        for _ in range(_ROUND_COUNT):
            masks = {
                chrom: guard._find_excluded_segments(model, scan, calls[chrom])
                for chrom, scan in zip(calls, scans, strict=True)
            }
            if guard.is_active and all(np.array_equal(masks[chrom], previous_masks[chrom]) for chrom in calls):
                break
            remaining, previous_masks = _count_remaining_calls(totals[0], calls, masks), masks
            z, is_uneven = _screen_calls(model, remaining, min_z)
            if not guard.is_active and (not is_uneven or has_few_segments):
                return cls(z)
            guard = cls(z, *_estimate_tilts(model, calls, masks, remaining))
        return guard

    @property
    def is_active(self) -> bool:
        """Whether guarded p-values can differ from plain ones."""
        return bool(self.overall_tilts or self.local_tilts)

    def get_tilts(self, chrom: int) -> dict[str, Tilt]:
        """Return each coding's tilt on a chromosome."""
        return {**self.overall_tilts, **{name: tilt for (key, name), tilt in self.local_tilts.items() if key == chrom}}

    def _find_excluded_segments(self, model: RegressionModel, scan: ChromosomeScan, calls: ChromosomeCalls) -> Mask:
        """Return two masks of `calls.segments`, whose calls leave the count of all calls and that of rare calls."""
        is_signal = scan.log_p < SIGNAL_LOG_P
        if self.is_active:
            guarded = scan.select_variants(is_signal).apply_tilts(model, self.get_tilts(scan.variants.chrom))
            is_signal[is_signal.copy()] = guarded.guarded_log_p < SIGNAL_LOG_P
        is_common = find_common_segments(scan.variants, int(np.count_nonzero(model.is_tested)))
        masks = is_signal, is_signal | is_common
        return np.array([calls.segments.find_segments(scan.variants.table.filter(mask)) for mask in masks])


def _count_remaining_calls(total: Floats, calls: Mapping[int, ChromosomeCalls], masks: Mapping[int, Mask]) -> Floats:
    """Return the two call counts without the calls that touch an excluded segment."""
    remaining = np.stack([total, total])
    for chrom, by_class in masks.items():
        for counts, is_excluded in zip(remaining, by_class, strict=True):
            counts -= calls[chrom].count_touching_calls(is_excluded)
    return remaining.clip(0)


def _estimate_tilts(
    model: RegressionModel, calls: Mapping[int, ChromosomeCalls], masks: Mapping[int, Mask], remaining: Floats
) -> tuple[dict[str, Tilt], dict[tuple[int, str], Tilt]]:
    """Return the overall and local tilts. Each coding uses the call count with the larger lower confidence limit."""
    names, tilts, classes = next(iter(calls.values())).segments.coding_names, {}, []
    for coding, name in enumerate(names):
        estimates = [model.estimate_tilt(counts) for counts in remaining[:, coding]]
        classes.append(int(np.argmax([abs(tilt.value) - 2 * (tilt.error or np.inf) for tilt in estimates])))
        tilts[name] = estimates[classes[-1]]
    by_chromosome: dict[str, dict[int, Tilt]] = {name: {} for name in names}
    for chrom, chromosome in calls.items():
        coding_indices = chromosome.segments.table["type"].to_physical().to_numpy()
        is_excluded = np.choose(np.take(classes, coding_indices), masks[chrom])
        counts = (chromosome.count_touching_calls() - chromosome.count_touching_calls(is_excluded)).clip(0)
        for name, row in zip(names, counts, strict=True):
            by_chromosome[name][chrom] = model.estimate_tilt(row)
    local_tilts = ((name, _select_local_tilts(tilts[name], by_chromosome[name])) for name in names)
    return tilts, {(chrom, name): tilt for name, pairs in local_tilts for chrom, tilt in pairs}


def _screen_calls(model: RegressionModel, call_counts: Floats, min_z: float) -> tuple[float, bool]:
    """Return the z of the trait's association with the call count, and whether it or a coding's reaches `min_z`."""
    rows = np.vstack([call_counts.sum(axis=1), *call_counts])
    totals, by_coding = np.split(model.compute_covariate_z_scores(rows), [len(call_counts)])
    z = float(max(totals, key=abs))
    return z, abs(z) >= min_z or bool(np.abs(by_coding).max() >= min_z + _CODING_Z_MARGIN)


def _may_be_uneven(model: RegressionModel, calls: ChromosomeCalls, score: float) -> bool:
    """Screen the sum of residuals over a chromosome's rare calls, with a variance that ignores the covariates."""
    variance = calls.rare_variance * float(model.stratum_weights.sum())
    return score**2 > (_MIN_CHROMOSOME_Z - _SCREEN_Z_MARGIN) ** 2 * variance


def _select_larger_tilt(local: Tilt, overall: Tilt) -> Tilt:
    return Tilt(max(local.value, overall.value, key=abs), local.error)


def _select_local_tilts(overall: Tilt, estimates: Mapping[int, Tilt]) -> list[tuple[int, Tilt]]:
    """If Cochran's Q shows that chromosomes differ, return for each the larger of its own tilt and the overall one."""
    estimates = {chrom: tilt for chrom, tilt in estimates.items() if tilt.error}
    q = sum(((tilt.value - overall.value) / tilt.error) ** 2 for tilt in estimates.values())
    if q <= len(estimates) + _MIN_HETEROGENEITY_Z * np.sqrt(2 * len(estimates)):
        return []
    return [(chrom, _select_larger_tilt(tilt, overall)) for chrom, tilt in estimates.items()]
