"""A design matrix with implicit stratum indicators, and linear algebra on information matrices."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, compute_dense_ranks, kernel

_MAX_FEW_STRATA = 20
COLLINEARITY_TOLERANCE = 1e-9
"""A term is dependent if the preceding terms leave less than this fraction of its sum of squares."""


@dataclass(frozen=True)
class ArrowMatrix:
    """The symmetric matrix [[diag(diagonal), border], [border', corner]], whose size is linear in the stratum count."""

    diagonal: Floats
    """Shape (strata,)."""
    border: Floats
    """Shape (strata, other terms)."""
    corner: Floats
    """Shape (other terms, other terms)."""

    @classmethod
    def from_diagonal(cls, diagonal: Floats, stratum_count: int) -> Self:
        """Create a diagonal matrix, whose first `stratum_count` rows are the strata."""
        strata, others = np.split(diagonal, [stratum_count])
        return cls(strata, np.zeros((stratum_count, len(others))), np.diag(others))

    @classmethod
    def from_products(cls, stratum_sums: Floats, products: Floats) -> Self:
        """Return X'WX from the sums of `tiles.add_tile_products`, for the vectors of `tiles.weight_tile`."""
        size = products.shape[1]
        return cls(
            stratum_sums[:, size], stratum_sums[:, :size], np.tril(products[:size]) + np.tril(products[:size], -1).T
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(self.diagonal + other.diagonal, self.border + other.border, self.corner + other.corner)

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.diagonal - other.diagonal, self.border - other.border, self.corner - other.corner)

    def __matmul__(self, vector: Floats) -> Floats:
        strata, others = vector[: len(self.diagonal)], vector[len(self.diagonal) :]
        return np.append(self.diagonal * strata + self.border @ others, strata @ self.border + self.corner @ others)

    def eliminate_strata(self) -> tuple[Floats, Floats]:
        """Return border / diagonal and the Schur complement of the diagonal.

        For X'WX, these are the terms' weighted means in each stratum, and their Gram matrix within strata.
        """
        stratum_means = self.border / np.maximum(self.diagonal, 1e-300)[:, None]
        return stratum_means, self.corner - self.border.T @ stratum_means

    def compute_relative_pivots(self) -> Floats:
        """Return the fraction of each term's sum of squares that the strata and the preceding terms leave.

        It is 0 for a dependent term, so the first of several collinear terms is the one with a positive value.
        """
        (_, remainder), pivots = self.eliminate_strata(), np.zeros(len(self.corner))
        for column in range(len(pivots)):
            if remainder[column, column] > COLLINEARITY_TOLERANCE * self.corner[column, column]:
                pivots[column] = remainder[column, column] / self.corner[column, column]
                remainder -= np.outer(remainder[column], remainder[column] / remainder[column, column])
        return pivots

    def solve_system(self, right_side: Floats) -> Floats:
        """Solve self @ x = right_side. A relative ridge of 1e-13 keeps x finite if the matrix is singular."""
        diagonal, ridge = np.abs(self.diagonal) + 1e-30, np.diag(1e-13 * np.abs(np.diag(self.corner)) + 1e-30)
        stratum_means, complement = replace(self, diagonal=diagonal).eliminate_strata()
        strata, others = right_side[: len(diagonal)], right_side[len(diagonal) :]
        solution = np.linalg.solve(complement + ridge, others - strata @ stratum_means)
        return np.append(strata / diagonal - stratum_means @ solution, solution)


@dataclass(frozen=True)
class DesignMatrix:
    """X = [one indicator column for each stratum, values]. The indicator columns are not stored."""

    stratum: Ints
    """Each sample's stratum index, with shape (samples,)."""
    stratum_count: int
    values: Floats
    """The other terms, with shape (samples, term_count - stratum_count)."""

    def __getitem__(self, rows: Ints | Mask | slice) -> Self:
        return type(self)(self.stratum[rows], self.stratum_count, self.values[rows])

    @property
    def term_count(self) -> int:
        """The number of columns of X."""
        return self.stratum_count + self.values.shape[1]

    @property
    def has_many_strata(self) -> bool:
        """Whether the strata's coefficients are so many that their estimation error must be accounted for."""
        return self.stratum_count > _MAX_FEW_STRATA

    def drop_empty_strata(self) -> tuple[Self, Ints]:
        """Return X without the columns of strata that have no sample, and the indices of the remaining strata."""
        return type(self)(*compute_dense_ranks(self.stratum), self.values), np.flatnonzero(np.bincount(self.stratum))

    def append_column(self, column: Floats) -> Self:
        """Return [X, column]."""
        return replace(self, values=np.column_stack([self.values, column]))

    def multiply_coefficients(self, coefficients: Floats) -> Floats:
        """Return Xb, for coefficients b of shape (terms,)."""
        return coefficients[self.stratum] + self.values @ coefficients[self.stratum_count :]

    def multiply_transposed(self, weights: Floats) -> Floats:
        """Return X'w, for weights w of shape (samples,)."""
        return np.append(np.bincount(self.stratum, weights, self.stratum_count), weights @ self.values)

    def compute_gram(self, weights: Floats) -> ArrowMatrix:
        """Return X'WX with W = diag(weights), for non-negative weights of shape (samples,)."""
        diagonal, border = np.zeros(self.stratum_count), np.zeros((self.stratum_count, self.values.shape[1]))
        _add_stratum_rows(diagonal, border, self.stratum, weights, self.values)
        scaled = self.values * np.sqrt(weights)[:, None]
        return ArrowMatrix(diagonal, border, scaled.T @ scaled)  # BLAS computes one triangle of a symmetric product.

    def orthogonalize_values(self, gram: ArrowMatrix) -> Self:
        """Return the same column space, with `values` orthonormal and orthogonal to the strata.

        `gram` is X'WX, and W defines the inner product. Columns are dropped as in `compute_inverse_root`.
        """
        stratum_means, complement = gram.eliminate_strata()
        root = compute_inverse_root(complement)
        values = self.values @ root
        values -= (stratum_means @ root).take(self.stratum, axis=0)
        return replace(self, values=values)


def compute_inverse_root(information: Floats) -> Floats:
    """Return R, with shape (terms, rank), such that R' information R is the identity.

    Directions with an eigenvalue of at most 1e-6, such as a category with no case, are dropped.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    is_informative = eigenvalues > 1e-6
    return eigenvectors[:, is_informative] / np.sqrt(eigenvalues[is_informative])


@kernel
def _add_stratum_rows(diagonal: Floats, border: Floats, stratum: Ints, weights: Floats, values: Floats) -> None:
    for sample in range(len(stratum)):
        row = np.uint64(stratum[sample])
        diagonal[row] += weights[sample]
        for term in range(values.shape[1]):
            border[row, term] += weights[sample] * values[sample, term]
