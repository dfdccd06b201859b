"""Pearson correlation and the biweight midcorrelation, as dot products of rows that are scaled to unit length."""

from typing import Literal

import numpy as np

from cnvscale.arrays import Floats, Ints, kernel, vectorized
from cnvscale.stats.terms import DesignMatrix

type Tuning = float | Literal["adaptive"]

MIN_TUNING = 2.0
"""The paper's tuning constant depends on the data's location. Unbounded, it can give most samples zero weight."""


def residualize_rows(values: Floats, basis: DesignMatrix) -> Floats:
    """Project the strata and covariates out of each row. `basis` is from `orthogonalize_values` with unit weights."""
    covariates = basis.values.astype(values.dtype)
    residuals = values - (values @ covariates) @ covariates.T
    _center_within_strata(residuals, basis.stratum, np.bincount(basis.stratum))
    return residuals


@kernel
def _center_within_strata(values: Floats, stratum: Ints, sizes: Ints) -> None:
    for row in values:
        sums = np.zeros(len(sizes))
        for sample in range(len(row)):
            sums[stratum[sample]] += row[sample]
        means = sums / sizes
        for sample in range(len(row)):
            row[sample] -= means[stratum[sample]]


def normalize_rows(values: Floats) -> Floats:
    """Center each row and scale it to unit length, so that dot products are Pearson correlations.

    A constant row becomes zero.
    """
    centered = values - values.mean(axis=1, keepdims=True)
    norm = np.sqrt(np.einsum("ij,ij->i", centered, centered))
    return centered / _mask_constant_rows(norm, values[:, 0])[:, None]


def _mask_constant_rows(norms: Floats, first_values: Floats) -> Floats:
    """Replace by infinity the centered `norms` that are only rounding error."""
    return np.where(norms > 1e-5 * np.abs(first_values) + 1e-20, norms, np.inf)


def correlate_subset(rows: Floats, values: Floats, samples: Ints) -> Floats:
    """Return `rows @ normalize_rows(values[:, samples]).T` without copying `values`, which would take most time."""
    padded, mask = np.zeros((len(rows), values.shape[1]), values.dtype), np.zeros(values.shape[1])
    padded[:, samples], mask[samples] = rows - rows.mean(axis=1, keepdims=True), 1
    return (values @ padded.T).T / _mask_constant_rows(_compute_centered_norms(values, mask), values[:, samples[0]])


@vectorized
def _compute_centered_norms(values: Floats, mask: Floats) -> Floats:
    norms, sample_count = np.empty(len(values), values.dtype), mask.sum()
    for row in range(len(values)):
        total = sum_of_squares = 0.0
        for sample in range(len(mask)):
            total += mask[sample] * values[row, sample]
        mean = total / sample_count
        for sample in range(len(mask)):
            sum_of_squares += mask[sample] * (values[row, sample] - mean) ** 2
        norms[row] = sum_of_squares**0.5
    return norms


def compute_tuning(values: Floats, tuning: Tuning) -> Floats:
    """Return each row's biweight tuning constant. `adaptive` is the paper's (MAD + median) / 2, with a lower bound."""
    if tuning != "adaptive":
        return np.full(len(values), tuning)
    median = np.median(values, axis=1)
    return np.maximum((np.median(np.abs(values - median[:, None]), axis=1) + median) / 2, MIN_TUNING)


def weight_rows(values: Floats, tuning: Floats) -> Floats:
    """Return unit-length rows whose dot products are biweight midcorrelations.

    Each deviation from the median has weight max(1 - u^2, 0)^2, where u = deviation / (`tuning` * MAD). A row whose
    MAD is 0 falls back to Pearson weights, as in WGCNA (Langfelder and Horvath, "Fast R functions for robust
    correlations and hierarchical clustering").
    """
    deviations = values - np.median(values, axis=1, keepdims=True)
    mad = np.median(np.abs(deviations), axis=1)
    u = deviations / (tuning * np.where(mad > 0, mad, 1))[:, None]
    weighted = deviations * np.maximum(1 - u * u, 0) ** 2
    weighted /= np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-30)
    weighted[mad == 0] = normalize_rows(values[mad == 0])
    return weighted.astype(values.dtype)
