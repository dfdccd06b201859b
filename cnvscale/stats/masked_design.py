"""A design matrix whose rows and columns are selected without a copy, so that many traits can share its values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from cnvscale.arrays import Floats, Ints, Mask, kernel, vectorized
from cnvscale.stats.terms import ArrowMatrix, DesignMatrix, compute_inverse_root
from cnvscale.stats.tiles import (
    TILE_SIZE,
    DesignArrays,
    add_tile_products,
    allocate_products,
    get_tile,
    multiply_tile,
    weight_tile,
)

_MIN_REMAINING_FRACTION = 0.01
"""A Gram matrix is found by subtraction only if each term keeps this much of its sum of squares."""


@dataclass(frozen=True)
class MaskedDesign:
    """X = [one indicator column for each stratum, `columns` of `values`], with rows of 0 for untested samples."""

    stratum: Ints
    """Each sample's stratum index, which is arbitrary but valid for an untested sample."""
    stratum_count: int
    values: Floats
    """C-contiguous and finite, of shape (any terms, samples). Products are in double precision for either type."""
    columns: Ints
    is_tested: Mask
    known_gram: ArrowMatrix | None = None
    """X'X, if it was derived from another design's."""

    @classmethod
    def from_matrix(cls, terms: DesignMatrix | Self) -> Self:
        """Select all rows and columns of a `DesignMatrix`. A `MaskedDesign` is returned as it is."""
        if not isinstance(terms, DesignMatrix):
            return terms
        stratum, values = np.ascontiguousarray(terms.stratum, np.int32), np.ascontiguousarray(terms.values.T, float)
        return cls(stratum, terms.stratum_count, values, np.arange(len(values)), np.ones(len(stratum), np.bool_))

    @classmethod
    def from_samples(cls, stratum: Ints, values: Floats, is_tested: Mask) -> Self:
        """Select all columns of `values`, of shape (terms, samples), and the strata that have a tested sample."""
        stratum, values = np.ascontiguousarray(stratum, np.int32), np.ascontiguousarray(values)
        return cls(stratum, int(stratum.max()) + 1, values, np.arange(len(values)), is_tested)._drop_empty_strata()

    @property
    def arrays(self) -> DesignArrays:
        """The design as an argument of a kernel."""
        return self.stratum, self.values, self.columns, self.is_tested

    @property
    def term_count(self) -> int:
        """The number of columns of X."""
        return self.stratum_count + len(self.columns)

    @cached_property
    def gram(self) -> ArrowMatrix:
        """X'X. Its diagonal holds the strata's sample counts."""
        return self.known_gram or ArrowMatrix.from_products(*_compute_gram(self.arrays, self.stratum_count))

    def take_rows(self, rows: Ints) -> Self:
        """Return a copy of the rows with these indices."""
        stratum, values = self.stratum.take(rows), _take_columns(self.values, rows)
        return type(self)(stratum, self.stratum_count, values, self.columns, self.is_tested.take(rows))

    def select_samples(self, is_tested: Mask) -> Self:
        """Return the design of a subset of the tested samples, without the strata that this leaves empty."""
        removed, gram = np.flatnonzero(self.is_tested > is_tested), None
        if 8 * len(removed) < len(is_tested):
            gram = self.gram - self.take_rows(removed).gram
            if (np.diag(gram.corner) < _MIN_REMAINING_FRACTION * np.diag(self.gram.corner)).any():
                gram = None
        return replace(self, is_tested=is_tested, known_gram=gram)._drop_empty_strata()

    def select_columns(self, is_selected: Mask) -> Self:
        """Return the design with the selected `columns`."""
        gram = self.gram
        gram = ArrowMatrix(gram.diagonal, gram.border[:, is_selected], gram.corner[np.ix_(is_selected, is_selected)])
        return replace(self, columns=self.columns[is_selected], known_gram=gram)

    def _drop_empty_strata(self) -> Self:
        if (is_used := (gram := self.gram).diagonal > 0).all():
            return self
        ranks = (np.cumsum(is_used, dtype=np.int32) - 1).clip(0)
        gram = ArrowMatrix(gram.diagonal[is_used], gram.border[is_used], gram.corner)
        return replace(self, stratum=ranks[self.stratum], stratum_count=len(gram.diagonal), known_gram=gram)

    def multiply_coefficients(self, coefficients: Floats) -> Floats:
        """Return Xb, for coefficients b of shape (terms,)."""
        result = np.empty(len(self.stratum))
        _multiply_coefficients(self.arrays, coefficients, result)
        return result

    def multiply_transposed(self, values: Floats) -> Floats:
        """Return X'v, for v of shape (samples,). The entries of untested samples may be NaN."""
        return np.append(*_multiply_transposed(self.arrays, self.stratum_count, np.ascontiguousarray(values, float)))

    def sum_by_stratum(self, values: Floats) -> Floats:
        """Return the tested samples' sum in each stratum."""
        return replace(self, columns=self.columns[:0]).multiply_transposed(values)

    def fit_least_squares(self, values: Floats) -> Floats:
        """Return the fitted values of a linear regression."""
        return self.multiply_coefficients(self.gram.solve_system(self.multiply_transposed(values)))


@dataclass(frozen=True)
class ImplicitBasis:
    """Q = XC, which spans the columns of X within strata such that Q'WQ = I. Its rows are computed on demand."""

    design: MaskedDesign
    coefficients: Floats
    """C', of shape (rank, terms). Row j is 0 for the first j terms after the strata, which halves the work."""

    @classmethod
    def from_information(cls, design: MaskedDesign, information: ArrowMatrix) -> Self:
        """`information` is X'WX. Directions are dropped as in `compute_inverse_root`."""
        stratum_means, complement = information.eliminate_strata()
        root = np.linalg.qr(compute_inverse_root(complement).T, "r")
        return cls(design, np.ascontiguousarray(np.hstack([-root @ stratum_means.T, root])))

    @property
    def rank(self) -> int:
        """The number of columns of Q."""
        return len(self.coefficients)

    def take_rows(self, rows: Ints) -> Self:
        """Return the rows with these indices."""
        return replace(self, design=self.design.take_rows(rows))

    def write_rows(self, weight: Floats, table: Floats) -> None:
        """Write diag(weight) Q to the last columns of `table`, which has a row for each sample."""
        _write_rows(self.design.arrays, self.coefficients, weight, table)

    def compute_rows(self, dtype: DTypeLike) -> Floats:
        """Return Q, with rows of 0 for untested samples."""
        table = np.empty((len(self.design.stratum), self.rank), dtype)
        self.write_rows(self.design.is_tested.astype(dtype), table)
        return table

    def compute_scores(self, rows: Floats, weight: Floats, residual: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return v'residual, v'Wv, Q'Wv and the strata's sums of Wv for each row v, from which a constant is removed.

        The last two have the shapes (rank, rows) and (strata, rows).
        """
        design, means = self.design, rows[:, :: rows.shape[1] // 1024 + 1].mean(axis=1, dtype=float)
        sums, stratum_sums, products = _multiply_rows(
            design.arrays, design.stratum_count, rows, means, weight, residual
        )
        return sums[0], sums[1], self.coefficients @ np.vstack([stratum_sums, products.T]), stratum_sums

    def compute_leverages(self, weight: Floats) -> Floats:
        """Return each sample's weight times |q|^2, in the type of `weight`."""
        leverages = np.empty_like(weight)
        _compute_leverages(self.design.arrays, self.coefficients, weight, leverages)
        return leverages


@kernel
def _take_columns(values: Floats, indices: Ints) -> Floats:
    """Do as `values.take(indices, axis=1)`, in half the time."""
    result = np.empty((len(values), len(indices)), values.dtype)
    for row in range(len(values)):
        for column in range(len(indices)):
            result[row, column] = values[row, np.uint64(indices[column])]
    return result


@vectorized
def _compute_gram(design: DesignArrays, stratum_count: int) -> tuple[Floats, Floats]:
    is_tested, term_count = design[3], len(design[2])
    vectors, stratum_sums, products = allocate_products(design, stratum_count, term_count + 1)
    for start in range(0, len(is_tested), TILE_SIZE):
        first, size = get_tile(start, len(is_tested))
        for row in range(size):
            vectors[term_count, row] = 1.0 if is_tested[first + row] else 0.0
        weight_tile(design, start, vectors)
        add_tile_products(design, start, vectors, term_count, stratum_sums, products)
    return stratum_sums, products


@vectorized
def _multiply_coefficients(design: DesignArrays, coefficients: Floats, result: Floats) -> None:
    is_tested, tile = design[3], np.empty(TILE_SIZE)
    for start in range(0, len(is_tested), TILE_SIZE):
        first, size = get_tile(start, len(is_tested))
        multiply_tile(design, start, coefficients, len(design[2]), tile)
        for row in range(size):
            value = tile[row]
            result[first + row] = value if is_tested[first + row] else 0.0


@vectorized
def _multiply_transposed(design: DesignArrays, stratum_count: int, values: Floats) -> tuple[Floats, Floats]:
    is_tested = design[3]
    vectors, stratum_sums, products = allocate_products(design, stratum_count, 1)
    for start in range(0, len(is_tested), TILE_SIZE):
        first, size = get_tile(start, len(is_tested))
        for row in range(size):
            value = values[first + row]
            vectors[0, row] = value if is_tested[first + row] else 0.0
        add_tile_products(design, start, vectors, 0, stratum_sums, products)
    return stratum_sums, products


@vectorized
def _multiply_rows(
    design: DesignArrays, stratum_count: int, rows: Floats, means: Floats, weight: Floats, residual: Floats
) -> tuple[Floats, Floats, Floats]:
    vectors, stratum_sums, products = allocate_products(design, stratum_count, len(rows))
    sums = np.zeros((2, len(rows)))
    for start in range(0, len(weight), TILE_SIZE):
        first, size = get_tile(start, len(weight))
        for index in range(len(rows)):
            score, information, mean = 0.0, 0.0, means[index]
            for row in range(size):
                value = rows[index, first + row] - mean
                vectors[index, row] = weighted = weight[first + row] * value
                score, information = score + value * residual[first + row], information + value * weighted
            sums[0, index] += score
            sums[1, index] += information
        add_tile_products(design, start, vectors, 0, stratum_sums, products)
    return sums, stratum_sums, products


@vectorized
def _write_rows(design: DesignArrays, coefficients: Floats, weight: Floats, table: Floats) -> None:
    tile, rank = np.empty(TILE_SIZE), len(coefficients)
    for start in range(0, len(weight), TILE_SIZE):
        first, size = get_tile(start, len(weight))
        for index in range(rank):
            multiply_tile(design, start, coefficients[index], len(design[2]) - index, tile)
            column = np.uint64(table.shape[1] - rank + index)
            for row in range(size):
                table[first + row, column] = weight[first + row] * tile[row]


@vectorized
def _compute_leverages(design: DesignArrays, coefficients: Floats, weight: Floats, leverages: Floats) -> None:
    tile, squares = np.empty(TILE_SIZE), np.zeros(TILE_SIZE)
    for start in range(0, len(weight), TILE_SIZE):
        first, size = get_tile(start, len(weight))
        for index in range(len(coefficients)):
            multiply_tile(design, start, coefficients[index], len(design[2]) - index, tile)
            for row in range(size):
                squares[row] += tile[row] * tile[row]
        for row in range(size):
            leverages[first + row], squares[row] = weight[first + row] * squares[row], 0.0
