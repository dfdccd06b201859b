"""Simulated SNP arrays with and without trisomy 21. Response and noise match Illumina scans of HapMap samples."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask

_LRR_PER_DOUBLING = 0.48
"""The change in LRR when the copy number doubles, as between one X and two."""
_PROBE_COUNT, _GENE_COUNT, _OTHER_PROBE_COUNT = 5458, 321, 2000
_PROBE_BIAS_SD, _SAMPLE_SHIFT_SD, _WAVE_SD, _BAF_SD, _MISSING_RATE = 0.08, 0.03, 0.015, 0.03, 0.002
_ARRAY_SEED = 21
"""Fixes the probes across seeds, so that a model trained on one batch can be applied to another."""
_GENE_STARTS = 14_500_000 + 100_000 * np.arange(_GENE_COUNT)


class TrisomyArrays(NamedTuple):
    """`lrr` and `baf` have the shape (samples, probes). The probes of chromosome 21 come first."""

    lrr: Floats
    baf: Floats
    is_case: Mask
    chrom: Ints
    position: Ints
    gene_indices: Ints
    """The gene of each probe of chromosome 21."""


def add_trisomy(lrr: Floats, baf: Floats, fraction: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return `lrr` and `baf`, of shape (samples, probes), with a third copy in `fraction` of each sample's cells.

    At each heterozygous probe, the third copy duplicates one of the two alleles at random.
    """
    allele_shift = fraction[:, None] * np.where(np.abs(baf - 0.5) < 0.25, rng.choice([-0.5, 0.5], baf.shape), 0)
    return lrr + _LRR_PER_DOUBLING * np.log2(1 + fraction[:, None] / 2), baf + allele_shift / (2 + fraction[:, None])


def simulate_arrays(
    sample_count: int, mosaic_fraction: float, lrr_sd: float, batch_shift: float, seed: int
) -> TrisomyArrays:
    """Return the arrays of `sample_count` samples, of which a sixth are cases.

    LRR is the sum of a probe bias, `batch_shift`, a sample shift, a wave on chromosome 21 and noise. Its standard
    deviation across a sample's probes is about `lrr_sd`.
    """
    probe_rng, rng = np.random.default_rng(_ARRAY_SEED), np.random.default_rng(seed)
    probe_counts = 2 + probe_rng.multivariate_hypergeometric([30] * _GENE_COUNT, _PROBE_COUNT - 2 * _GENE_COUNT)
    genes = zip(_GENE_STARTS, probe_counts, strict=True)
    positions = [start + 1000 * np.arange(1, count + 1) for start, count in genes]
    chrom = np.append(np.full(_PROBE_COUNT, 21), probe_rng.integers(1, 21, _OTHER_PROBE_COUNT))
    position = np.concatenate([*positions, probe_rng.integers(1_000_000, 50_000_000, _OTHER_PROBE_COUNT)])
    bias, allele_frequency = probe_rng.normal(0, _PROBE_BIAS_SD, len(chrom)), probe_rng.beta(0.8, 0.8, len(chrom))

    is_case = rng.permutation(sample_count) < round(sample_count / 6)
    noise_sd = np.sqrt(max(lrr_sd**2 - _PROBE_BIAS_SD**2, 0)) * rng.lognormal(0, 0.1, (sample_count, 1))
    lrr = bias + batch_shift + rng.normal(0, _SAMPLE_SHIFT_SD, (sample_count, 1))
    lrr += noise_sd * rng.normal(size=lrr.shape)
    chr21 = np.s_[:, :_PROBE_COUNT]
    lrr[chr21] += rng.normal(0, _WAVE_SD, (sample_count, 1))
    baf = rng.binomial(2, allele_frequency, lrr.shape) / 2
    lrr[chr21], baf[chr21] = add_trisomy(lrr[chr21], baf[chr21], is_case * mosaic_fraction, rng)
    baf = np.clip(baf + _BAF_SD * lrr_sd / 0.18 * rng.normal(size=baf.shape), 0, 1)
    lrr[rng.random(lrr.shape) < _MISSING_RATE] = np.nan
    return TrisomyArrays(lrr, baf, is_case, chrom, position, np.repeat(np.arange(_GENE_COUNT), probe_counts))


def simulate_trisomy(
    sample_count: int, mosaic_fraction: float, lrr_sd: float, batch_shift: float, seed: int
) -> dict[str, pl.DataFrame]:
    """Return `simulate_arrays` as the tables `intensities`, `samples`, `probes` and `genes`."""
    lrr, baf, is_case, chrom, position, _ = simulate_arrays(sample_count, mosaic_fraction, lrr_sd, batch_shift, seed)
    sample_ids = pl.Series([f"sim{seed}_{number + 1}" for number in range(sample_count)])
    probe_names = pl.Series([f"snp{number + 1}" for number in range(len(chrom))])
    intensities = {
        "SNP Name": probe_names.gather(np.tile(np.arange(len(chrom)), sample_count)),
        "Sample ID": sample_ids.gather(np.repeat(np.arange(sample_count), len(chrom))),
        "Log R Ratio": lrr.ravel().round(4),
        "B Allele Freq": baf.ravel().round(4),
    }
    symbols = [f"SIM{number + 1}" for number in range(_GENE_COUNT)]
    return {
        "intensities": pl.DataFrame(intensities, nan_to_null=True),
        "samples": pl.DataFrame({"sample_id": sample_ids, "trisomy": is_case.astype(np.int8)}),
        "probes": pl.DataFrame({"Name": probe_names, "Chr": chrom, "Position": position}),
        "genes": pl.DataFrame({"symbol": symbols, "chrom": 21, "start": _GENE_STARTS, "end": _GENE_STARTS + 50_000}),
    }
