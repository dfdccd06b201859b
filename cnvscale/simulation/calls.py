"""Random CNV intervals, and the calls that a SNP array would report for them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.errors import InputError
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import X

_LOG_LENGTH_SD = 0.9
_BREAKPOINT_SD = 0.15
"""The standard deviation of a breakpoint's error, as a fraction of the CNV's length."""
_MEAN_FLANK = 100_000
_PLANTED_SPACING = 4_000_000
"""Planted regions start at distinct multiples of this, so that their signals do not overlap."""


@dataclass(frozen=True)
class Cnvs:
    """Half-open intervals with a type, as parallel arrays."""

    chrom: Ints
    start: Ints
    end: Ints
    duplication: Mask

    def __getitem__(self, index: Ints | slice) -> Self:
        return type(self)(self.chrom[index], self.start[index], self.end[index], self.duplication[index])

    def __len__(self) -> int:
        return len(self.chrom)

    def arrange_in_pairs(self, first: int, gap: int) -> Self:
        """From index `first` on, move every second CNV to `gap` bases after its predecessor, and give it that type."""
        anchor = np.arange(len(self))
        anchor[first + 1 :: 2] -= 1
        shift = (np.arange(len(self)) - anchor) * (self.end - self.start + gap)
        return self[anchor].extend_intervals(-shift, shift)

    def extend_intervals(self, left: Floats | Ints, right: Floats | Ints) -> Self:
        """Subtract `left` from each start and add `right` to each end, both truncated to whole bases."""
        start, end = self.start - left.astype(np.int64), self.end + right.astype(np.int64)
        return type(self)(self.chrom, start, end, self.duplication)

    def to_frame(self) -> pl.DataFrame:
        """Return a frame with one column for each field."""
        return pl.DataFrame(vars(self))


@dataclass(frozen=True)
class CallSimulator:
    """Draws CNVs, and reports them as calls on evenly spaced probes. Both types are equally probable."""

    build: Build
    probe_spacing: int
    rng: np.random.Generator

    def draw_uniform(self, count: int, median_length: int) -> Cnvs:
        """Draw CNVs with starts uniform over the genome and log-normal lengths."""
        lengths = np.array(self.build.lengths)
        chrom = self.rng.choice(len(lengths), count, p=lengths / lengths.sum()).astype(np.int8)
        start = self.rng.integers(0, lengths[chrom])
        length = self.rng.lognormal(np.log(median_length), _LOG_LENGTH_SD, count).astype(np.int64)
        return Cnvs(chrom, start, start + length, self.rng.random(count) < 0.5)

    def draw_separated(self, count: int, length: int) -> Cnvs:
        """Draw autosomal CNVs whose starts are at least `_PLANTED_SPACING` apart."""
        slots = [
            (chrom, slot * _PLANTED_SPACING)
            for chrom in range(X)
            for slot in range(1, self.build.lengths[chrom] // _PLANTED_SPACING)
        ]
        if count > len(slots):
            raise InputError(
                f"Planted region count {count:,} exceeds the maximum of {len(slots)}. "
                "Reduce --cores, --protective-cores or --artefacts, or increase --shared-fraction."
            )
        chrom, start = np.array(slots)[self.rng.choice(len(slots), count, replace=False)].T
        return Cnvs(chrom.astype(np.int8), start, start + length, self.rng.random(count) < 0.5)

    def jitter_breakpoints(self, cnvs: Cnvs) -> Cnvs:
        """Add a normal error, proportional to the length, to each start and end."""
        return cnvs.extend_intervals(*self.rng.normal(0, _BREAKPOINT_SD, (2, len(cnvs))) * (cnvs.end - cnvs.start))

    def add_flanks(self, cnvs: Cnvs) -> Cnvs:
        """Extend each CNV on both sides by exponential lengths, so that it still covers the original."""
        return cnvs.extend_intervals(*self.rng.exponential(_MEAN_FLANK, (2, len(cnvs))))

    def create_calls(self, sample_index: Ints, cnvs: Cnvs) -> pl.DataFrame:
        """Return calls that span from the probe at or before each start to the probe at or after each last base."""
        spacing = self.probe_spacing
        max_probe = (np.array(self.build.lengths)[cnvs.chrom] - 1) // spacing
        first = np.clip(cnvs.start // spacing, 0, max_probe - 1)
        last = np.clip(-(-(cnvs.end - 1) // spacing), first + 1, max_probe)
        calls = Cnvs(cnvs.chrom, first * spacing, last * spacing + 1, cnvs.duplication).to_frame()
        return calls.with_columns(sample_index=sample_index.astype(np.int32), probes=last - first + 1)
