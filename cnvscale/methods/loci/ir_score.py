"""PeakCNV's uniqueness matrix and its independence ranking score (the paper's equations 1 and 2)."""

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel


def compute_uniqueness(shared_counts: Ints) -> Ints:
    """Return U[i, j], the number of cases that carry region i but not j, from the number that carry both."""
    return np.diag(shared_counts)[:, None] - shared_counts


def compute_ir_scores(uniqueness: Ints, case_carrier_counts: Ints) -> Floats:
    """Return IR[i] = sum_j U[i, j] / case_carrier_counts[i] - sum_{j != i} tau(U[i], U[j]), for one cluster.

    U is `uniqueness`, with shape (regions, regions), and tau is Kendall's tau-b. Tau is undefined for a constant row,
    whose case carriers all carry every other region. That is maximal dependence, so it is taken as 1.
    """
    rows = np.ascontiguousarray(uniqueness, np.int32)
    size = len(rows)
    untied_pairs = np.array([size**2 - (np.unique(row, return_counts=True)[1] ** 2).sum() for row in rows]) / 2
    is_defined = untied_pairs > 0
    taus = np.full(size, size - 1.0)
    taus[is_defined] = _sum_taus(rows[is_defined], untied_pairs[is_defined] ** -0.5) - 1 + np.count_nonzero(~is_defined)
    return rows.sum(axis=1) / np.maximum(case_carrier_counts, 1) - taus


@inlined
def _compare_values(left: int, right: int) -> float:
    return 1.0 if left > right else -1.0 if left < right else 0.0


@kernel
def _sum_taus(rows: Ints, scale: Floats) -> Floats:
    """Return each row's sum of tau-b with every row, itself included. `scale` is untied_pairs ** -0.5.

    Tau-b is a dot product of the rows' signs over pairs of columns, scaled to unit length. Summing the scaled
    signs first makes the total cost cubic in the region count, instead of quartic.
    """
    row_count, size = rows.shape
    sums, sign_sums, signs = np.zeros(row_count), np.empty(size), np.empty(size)
    for first in range(1, size):
        sign_sums[:] = 0
        for row in range(row_count):
            pivot, weight = rows[row, first], scale[row]
            for second in range(first):
                sign_sums[second] += weight * _compare_values(pivot, rows[row, second])
        for row in range(row_count):
            pivot = rows[row, first]
            for second in range(first):
                signs[second] = _compare_values(pivot, rows[row, second])
            sums[row] += scale[row] * np.dot(signs[:first], sign_sums[:first])
    return sums
