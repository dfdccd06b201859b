"""Simulated SNP arrays with the artifacts and the other abnormalities that `simulate --mode trisomy` lacks.

BAF follows from allele counts, so this shares no formula with the screen.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.methods.bistream.signals import Signals

NEW_BATCH = {"noise": 1.33, "shift": 0.2, "dye_bias": 0.02}
"""The arguments of `simulate_batch` for a batch that differs from the training samples."""
CHANGES = {"gain": (1, 0), "loss": (0, -1), "loh": (1, -1), "meiotic gain": (0, 0)}
"""The change in the copies of each haplotype. A meiotic gain adds a third haplotype."""


@dataclass(frozen=True)
class Batch:
    """LRR and BAF, of shape (samples, probes). The first `target_count` probes are on chromosome 21."""

    lrr: np.ndarray
    baf: np.ndarray
    target_count: int

    def to_channels(self, channels):
        """Return LRR and BAF, or X and Y with cross-hybridization and a dye bias that differ by probe."""
        if channels == "lrr-baf":
            return self.lrr, self.baf
        rng, probe_count = np.random.default_rng(1), self.baf.shape[1]
        low, high = rng.uniform(0, 0.08, probe_count), rng.uniform(0.94, 1, probe_count)
        middle = rng.normal(0.56, 0.08, probe_count).clip(0.35, 0.76)
        fraction = middle + (2 * self.baf - 1) * np.where(self.baf < 0.5, middle - low, high - middle)
        return 2**self.lrr * (1 - fraction), 2**self.lrr * fraction

    def to_signals(self):
        """Return LRR and BAF, centered on the median of the other autosomes."""
        target, reference = np.split(np.stack([self.lrr, self.baf], axis=1), [self.target_count], axis=2)
        baseline, counts = np.nanmedian(reference[:, 0], axis=1), (~np.isnan(reference[:, 0])).sum(axis=1)
        return Signals.from_intensities(target, baseline, counts, reference, is_lrr_baf=True)

    def to_frame(self, channels="lrr-baf", probe_count=None):
        """Return the first `probe_count` probes in long format, with the sample IDs s00000, s00001, ..."""
        first, second = (values[:, :probe_count] for values in self.to_channels(channels))
        index = pl.int_range(first.shape[1])
        chrom = pl.when(index < self.target_count).then(21).otherwise(1)
        probes = pl.select(Name=pl.format("snp{}", index), Chr=chrom, Position=1000 * (index + 1))
        rows = (
            build_sample_table(first[:, 0]).select("sample_id").join(probes, how="cross", maintain_order="left_right")
        )
        names = ("Log R Ratio", "B Allele Freq") if channels == "lrr-baf" else ("X", "Y")
        return rows.with_columns(pl.Series(names[0], first.ravel()), pl.Series(names[1], second.ravel()))


def build_sample_table(is_case):
    """Return the samples of `Batch.to_frame`, with the trait `trisomy`."""
    return pl.DataFrame({"sample_id": [f"s{index:05}" for index in range(len(is_case))], "trisomy": is_case * 1})


def simulate_batch(
    fractions, seed, *, change="gain", length=1, homozygous_length=0, contamination=0, is_maternal=False,
    noise=1, shift=0, wave_sd=0.015, dye_bias=0, probe_counts=(5458, 2000), allele_shape=0.8,
):  # fmt: skip
    """Simulate one array for each of `fractions`: the fraction of cells with `change` on `length` of the chromosome.

    BAF noise and dye bias differ by probe and by sample about as in HapMap's scans. `noise` scales LRR and BAF noise.
    """
    target_count, shape = probe_counts[0], (len(fractions), sum(probe_counts))
    probe_rng, rng = np.random.default_rng(0), np.random.default_rng(seed)
    frequency = probe_rng.beta(allele_shape, 0.8, shape[1])
    lrr_bias, baf_bias, log_sd = probe_rng.normal(0, [[0.08], [0.015], [0.25]], (3, shape[1]))
    first, second, third, fourth = (1.0 * (rng.random(shape, np.float32) < frequency) for _ in range(4))
    homozygous = np.s_[:, : int(homozygous_length * target_count)]
    second[homozygous] = first[homozygous]

    index = np.arange(shape[1])
    fraction = np.outer(fractions, (index < target_count) & (index >= (1 - length) * target_count))
    copies = [1 + fraction * difference for difference in CHANGES[change]] + [fraction * (change == "meiotic gain")]
    total, b_copies = sum(copies), copies[0] * first + copies[1] * second + copies[2] * third
    contaminant = fourth + (first if is_maternal else rng.random(shape, np.float32) < frequency)
    total = (1 - contamination) * total + contamination * 2
    baf = ((1 - contamination) * b_copies + contamination * contaminant) / total

    sample_bias, sample_sd, lrr_sd, offset, wave = rng.normal(size=(5, shape[0], 1))
    heterozygosity = 4 * baf * (1 - baf)
    baf += heterozygosity * (baf_bias + dye_bias + 0.012 * sample_bias)
    baf += noise * (0.01 + 0.02 * heterozygosity) * np.exp(log_sd + 0.17 * sample_sd) * rng.standard_t(10, shape)
    lrr = 0.48 * np.log2(total / 2) + lrr_bias + shift + 0.03 * offset + wave_sd * wave * (index < target_count)
    lrr += noise * 0.16 * np.exp(0.1 * lrr_sd) * rng.standard_normal(shape, np.float32)
    return Batch(lrr.astype(np.float32), baf.clip(0, 1).astype(np.float32), target_count)
