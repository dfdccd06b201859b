"""The genome-wide correction of a meta-analysis, which has no samples to resample.

It is the expected number of clusters of adjacent variants below a p-value, by the approximation for a sampled
Ornstein-Uhlenbeck process in Siegmund and Yakir, "The Statistics of Gene Mapping". A variant with too few carriers to
reach that p-value does not count, as in Tarone, "A modified Bonferroni method for discrete data".
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints
from cnvscale.association.meta.alignment import AlignedRows
from cnvscale.association.meta.combination import CohortNulls
from cnvscale.association.meta.terms import read_column

COUNTED_COLUMNS = "carriers", "new_carriers", "score_variance", "expected_cases"
_NESTED_TYPES = {"HOMDEL": ["DEL"], "ANY": ["DEL", "DUP"], "MIRROR": ["DEL", "DUP"], "DOSAGE": ["DEL", "DUP", "MIRROR"]}
_TYPICAL_Z = 5
_MIN_LOG_PROBABILITY_SD = 0.15
_LOG_P_GRID = -np.arange(64.0)[::-1] / 2
_DISTANCES = np.geomspace(1e-6, 100, 64)
"""The grid of -log(correlation) between adjacent variants."""
_VARIANCES = np.geomspace(0.01, 1e6, 24)
"""The grid of a score's variance, in squared steps of its lattice."""


@dataclass(frozen=True)
class ClusterCorrection:
    """Family-wise correction by the effective number of tests at each p-value of a grid."""

    test_counts: Floats

    @classmethod
    def from_types(cls, types: Iterable[AlignedRows]) -> Self:
        """Count one chromosome's tests. A variant counts less the more it resembles one of an earlier type."""
        rates, earlier = _tabulate_rates(), dict[str, pl.DataFrame]()
        counts = np.zeros(rates.size)
        for aligned in types:
            distances, variances, min_log_p = _describe_tests(aligned)
            indices = (
                _find_grid_indices(distances, _DISTANCES),
                _find_grid_indices(variances / max(_get_lattice_step(aligned), 1e-9) ** 2, _VARIANCES),
                (len(_LOG_P_GRID) - 1 + np.floor(2 * min_log_p)).clip(0).astype(np.intp),
            )
            earlier[aligned.type] = tests = aligned.variants.select("start", "end", variance=variances)
            others = [earlier[name] for name in _NESTED_TYPES.get(aligned.type, ()) if name in earlier]
            weights = np.min([_compute_unshared_fractions(tests, each) for each in others], 0) if others else None
            counts += np.bincount(np.ravel_multi_index(indices, rates.shape, "clip"), weights, rates.size)
        return cls((counts.reshape(rates.shape).cumsum(axis=2) * rates).sum(axis=(0, 1)))

    @classmethod
    def from_chromosomes(cls, parts: Iterable[Self], fraction: float) -> Self:
        """Add up the tests of chromosomes that have this `fraction` of the genome's rows."""
        return cls(sum((part.test_counts for part in parts), np.zeros(len(_LOG_P_GRID))) / fraction)

    @cached_property
    def _log_counts(self) -> Floats:
        """The log of the expected number of clusters, which must not fall as p rises."""
        return np.maximum.accumulate(np.log(self.test_counts.clip(1)) + _LOG_P_GRID)

    def adjust_p_values(self, p: Floats) -> Floats:
        """Return the expected number of null clusters with a p-value this small, and at most 1."""
        adjusted, is_small = np.ones(np.shape(p)), p < self.get_threshold(1)
        factors = np.interp(np.log(p[is_small].clip(1e-300)), _LOG_P_GRID, self._log_counts - _LOG_P_GRID)
        adjusted[is_small] = np.minimum(p[is_small] * np.exp(factors), 1)
        return adjusted

    def get_threshold(self, alpha: float) -> float:
        """Return the p below which the adjusted p is at most `alpha`."""
        excess = min(np.log(alpha) - self._log_counts[0], 0)
        return float(np.exp(np.interp(np.log(alpha), self._log_counts, _LOG_P_GRID) + excess))


def _get_lattice_step(aligned: AlignedRows) -> float:
    """Return 0 if the case probabilities are nearly equal, as variants then share a few attainable p-values."""
    deviation = aligned.rows.select((pl.col("expected_cases") / pl.col("carriers")).clip(1e-6).log().std()).item()
    return (
        0 if aligned.nulls.kind == "binary" and not (deviation or 0) >= _MIN_LOG_PROBABILITY_SD else aligned.nulls.step
    )


def _describe_tests(aligned: AlignedRows) -> tuple[Floats, Floats, Floats]:
    """Return each variant's distance from the previous one, its variance, and a lower bound on its log p."""
    rows, matrix = aligned.rows, aligned.matrix
    cohort, carriers, variances = (
        rows["cohort"].to_numpy(),
        *(read_column(rows, name) for name in ("carriers", "score_variance")),
    )
    # Equal weights within a cohort keep the covariates from adding noise to the correlations.
    weights = (np.bincount(cohort, variances) / np.bincount(cohort, carriers).clip(1))[cohort]
    columns = weights * carriers, variances, _bound_log_p(aligned.nulls, rows)
    totals, variances, min_log_p = matrix.sum_over_samples(np.column_stack(columns)).T
    runs, totals = matrix.get_runs(), totals.clip(1e-12)
    shared = totals - np.bincount(
        runs.first, (weights * read_column(rows, "new_carriers"))[runs.sample_index], len(totals)
    )
    correlations = np.append(0, shared[1:] / np.sqrt(totals[1:] * totals[:-1]))
    return -np.log(correlations.clip(1e-40, 1)), variances.clip(1e-12), min_log_p


def _compute_unshared_fractions(tests: pl.DataFrame, others: pl.DataFrame) -> Floats:
    """Return the probability that the other type's test at each start is not significant too, if this one is.

    One's genotypes are nested in the other's, so their correlation is at least the ratio of their standard deviations.
    """
    from scipy import special

    matches = others[(np.searchsorted(others["start"].to_numpy(), tests["start"].to_numpy(), "right") - 1).clip(0)]
    is_covered = ((matches["start"] <= tests["start"]) & (matches["end"] > tests["start"])).to_numpy()
    correlations = np.exp(-np.abs(np.log((matches["variance"] / tests["variance"]).to_numpy())) / 2) * is_covered
    return np.asarray(special.erf(_TYPICAL_Z * np.sqrt((1 - correlations) / (1 + correlations) / 2)))


def _bound_log_p(nulls: CohortNulls, rows: pl.DataFrame) -> Floats:
    """Return a lower bound on each row's log p, which its carriers reach if all have the most extreme value."""
    carriers = read_column(rows, "carriers")
    if nulls.kind != "binary":
        histograms = (np.abs(row) for row in nulls.rows["values", "counts"].iter_rows())
        extremes = [
            counts[values >= values.max() - nulls.step / 8].sum() / counts.sum() for values, counts in histograms
        ]
        return carriers * np.log(extremes)[rows["cohort"].to_numpy()]
    mean = np.nan_to_num(read_column(rows, "expected_cases") / carriers.clip(1)).clip(1e-100, 1 - 1e-9)
    # Unequal probabilities have less variance than equal ones, and a smaller product.
    ratio = read_column(rows, "score_variance") / (carriers * mean * (1 - mean)).clip(1e-100)
    return carriers * np.log(np.minimum(mean, 1 - mean) * ratio.clip(1e-3, 1) ** 4)


def _find_grid_indices(values: Floats, grid: Floats) -> Ints:
    """Return the nearest point of a geometric grid, which may be past its end."""
    return np.rint(np.log(values.clip(grid[0]) / grid[0]) / np.log(grid[1] / grid[0])).astype(np.intp)


@cache
def _tabulate_rates() -> Floats:
    """Return the probability that a cluster starts at a variant, over p, for each distance, variance and log p."""
    from scipy import special  # It is slow to import.

    z = -special.ndtri(np.exp(_LOG_P_GRID).clip(None, 0.01) / 2)
    # The saddlepoint of a Poisson count. On a lattice, the factors are the mean of P(p <= t) / t over its offsets.
    tilts = 1 + special.lambertw((z**2 / 2 / _VARIANCES[:, np.newaxis] - 1) / np.e).real
    factors = -np.expm1(-tilts) / tilts
    y = z * np.sqrt(_DISTANCES[:, np.newaxis, np.newaxis] / 2)
    return factors * y * (2 * special.ndtr(y) - 1) / (y * special.ndtr(y) + np.exp(-(y**2) / 2) / np.sqrt(2 * np.pi))
