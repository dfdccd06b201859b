"""Training examples that add a mosaic aneuploidy, or a change that resembles one, to the arrays of controls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Floats, Mask
from cnvscale.methods.bistream.profiles import (
    COPY_NEUTRAL,
    FRACTIONS,
    LOSS,
    Profile,
    compute_baf_shift,
    compute_log2_copy_ratio,
    compute_mean_deviation,
)

_EXAMPLE_COUNTS = {"case": 2, "mosaic": 13, "control": 7, "wave": 2, "loh": 4, "opposite": 1, "partial": 3}
"""The composition of every 32 examples. Only the first two kinds are positive."""
_KINDS = np.repeat(list(_EXAMPLE_COUNTS), list(_EXAMPLE_COUNTS.values()))
_MIN_Z = 4.5
"""The minimum expected z-score of a positive example. Weaker ones would teach the network to call noise."""
_DOSAGE_WEIGHT = 0.6
"""Discounts the z-score of dosage, which GC waves give heavy tails."""
_JITTER, _HOMOZYGOUS_RATE, _SPARSE_RATE, _SPARSE_BAF_NOISE_SD = 0.7, 0.06, 0.1, 0.2
_REAL_LOSS_RATE = 0.4
_MAX_WAVE_Z, _MAX_LOH_WAVE_Z, _MIN_DECOY_FRACTION, _MAX_PARTIAL_LENGTH = 6, 3, 0.05, 0.6


@dataclass(frozen=True)
class Augmentation:
    """The source of a network's training examples."""

    controls: Sequence[Profile]
    cases: Sequence[Profile]
    copy_change: int
    """`GAIN` or `LOSS`: the change in the cases."""
    response: float
    """The change in log2 ratio when the copy number doubles."""

    def draw_examples(self, count: int, streams: Sequence[int], rng: np.random.Generator) -> tuple[Floats, Mask]:
        """Return tracks of shape (`count`, 2, probes) and their labels, for a network that reads `streams`."""
        # Systematic sampling gives every batch nearly the same composition, which lowers the gradient's variance.
        kinds = _KINDS[((np.arange(count) + rng.random()) * len(_KINDS) / count).astype(int)]
        tracks = np.empty((count, 2, len(self.controls[0].baf)), np.float32)
        for index, kind in enumerate(kinds):
            tracks[index] = self._draw_profile(kind, streams, rng).build_tracks()
        return tracks, np.isin(kinds, ["case", "mosaic"])

    def _draw_profile(self, kind: str, streams: Sequence[int], rng: np.random.Generator) -> Profile:
        if kind == "mosaic" and self.copy_change == LOSS and rng.random() < _REAL_LOSS_RATE:
            # A full monosomy has no split, or only that of failed probes, so it is no extreme form of a mosaic.
            case = self.cases[int(rng.integers(len(self.cases)))]
            if -case.dosage >= _MIN_Z * case.dosage_sd:
                return case
        if kind == "case":
            case = self.cases[int(rng.integers(len(self.cases)))]
            indices, deviations = case.measure_deviations()
            if (
                _combine_z_scores(case, case.dosage, np.asarray(deviations.sum() / max(len(indices), 1)), streams)
                >= _MIN_Z
            ):
                return case
        profile = self._draw_control(rng)
        if kind in ("case", "mosaic"):
            fraction = self._find_min_fraction(profile, streams) ** rng.random()
            return self._add_change(profile, self.copy_change, fraction, rng)
        if kind == "wave":
            max_shift = min(_MAX_WAVE_Z * profile.dosage_sd, abs(float(self._compute_dosage(1, self.copy_change))) / 2)
            return self._add_wave(profile, max_shift, rng)
        if kind == "partial":
            length = int(rng.uniform(0, _MAX_PARTIAL_LENGTH) * len(profile.baf))
            start = int(np.clip(rng.integers(-length // 2, len(profile.baf)), 0, len(profile.baf) - length))
            segment = slice(start, start + length)
            return self._add_change(profile, self.copy_change, min(rng.uniform(0.3, 2), 1), rng, segment)
        if kind == "control" or 0 not in streams:  # Only dosage distinguishes the other two kinds from a mosaic.
            return profile
        if kind == "opposite":
            return self._add_change(profile, -self.copy_change, _MIN_DECOY_FRACTION ** rng.random(), rng)
        # The same split needs a trisomy in over twice the fraction, so LOH with under half of that dosage is negative.
        fraction = rng.uniform(_MIN_DECOY_FRACTION, 0.6)
        max_shift = abs(float(self._compute_dosage(min(2 * fraction, 1), self.copy_change))) / 2 - 2 * profile.dosage_sd
        return self._add_change(
            self._add_wave(profile, min(max(max_shift, 0), _MAX_LOH_WAVE_Z * profile.dosage_sd), rng),
            COPY_NEUTRAL,
            fraction,
            rng,
        )

    def _add_wave(self, profile: Profile, max_shift: float, rng: np.random.Generator) -> Profile:
        return replace(profile, log_ratios=profile.log_ratios + self.copy_change * float(rng.uniform(0, max_shift)))

    def _draw_control(self, rng: np.random.Generator) -> Profile:
        """Return a control with extra error in its baseline and its noise.

        Some have no heterozygous SNP, and some have the standard errors of an array with few probes on other autosomes.
        """
        control, jitter = self.controls[int(rng.integers(len(self.controls)))], _JITTER
        if control.baf_noise_sd < _SPARSE_BAF_NOISE_SD and rng.random() < _SPARSE_RATE:
            control, jitter = replace(control, dosage_sd=2 * control.dosage_sd, baf_noise_sd=_SPARSE_BAF_NOISE_SD), 1.1
        return replace(
            control,
            log_ratios=control.log_ratios + float(rng.normal(0, jitter * control.dosage_sd)),
            baf=np.zeros_like(control.baf) if rng.random() < _HOMOZYGOUS_RATE else control.baf,
            baf_noise=control.baf_noise * np.exp(jitter * control.baf_noise_sd * rng.normal()),
        )

    def _compute_dosage(self, fraction: Floats | float, copy_change: int) -> Floats:
        return self.response * compute_log2_copy_ratio(np.asarray(fraction), copy_change)

    def _find_min_fraction(self, profile: Profile, streams: Sequence[int]) -> float:
        """Return the smallest mosaic fraction whose expected z-score on this array is `_MIN_Z`, or else 1."""
        deviation = compute_mean_deviation(compute_baf_shift(FRACTIONS, self.copy_change), profile.baf_noise)
        z_scores = _combine_z_scores(profile, self._compute_dosage(FRACTIONS, self.copy_change), deviation, streams)
        return float(np.interp(_MIN_Z, z_scores, FRACTIONS))

    def _add_change(
        self, profile: Profile, copy_change: int, fraction: float, rng: np.random.Generator, probes: slice = np.s_[:]
    ) -> Profile:
        log_ratios, baf = profile.log_ratios.copy(), profile.baf.copy()
        log_ratios[probes] += self._compute_dosage(fraction, copy_change)
        indices = np.flatnonzero(np.abs(baf[probes] - 0.5) < 0.25)
        baf[probes][indices] += compute_baf_shift(np.asarray(fraction), copy_change) * rng.choice([-1, 1], len(indices))
        return replace(profile, log_ratios=log_ratios, baf=baf)


def _combine_z_scores(profile: Profile, dosage: Floats | float, deviation: Floats, streams: Sequence[int]) -> Floats:
    """Return the norm of the z-scores that `dosage` and a mean `deviation` would have on this array in `streams`."""
    snp_count = len(profile.measure_deviations()[0]) if 1 in streams else 0
    baf_z = np.maximum(profile.compute_baf_z(deviation, snp_count), 0) if snp_count else 0
    return np.hypot((0 in streams) * _DOSAGE_WEIGHT * dosage / profile.dosage_sd, baf_z)
