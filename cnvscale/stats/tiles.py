"""Products with one tile of a design matrix's rows, from which the kernels of the null models are composed.

A kernel does all its work on a tile while that is in the CPU cache, so it reads the terms from memory once. The
loops run over the samples of a tile with unsigned indices, which lets the compiler vectorize them.
"""

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, inlined, vectorized

TILE_SIZE = 512

type DesignArrays = tuple[Ints, Floats, Ints, Mask]
"""`stratum`, `values`, `columns` and `is_tested` of a `MaskedDesign`."""


@inlined
def get_tile(start: int, sample_count: int) -> tuple[np.uint64, np.uint64]:
    """Return the first sample and the size of the tile at `start`."""
    return np.uint64(start), np.uint64(min(TILE_SIZE, sample_count - start))


@inlined
def _get_four_columns(columns: Ints, term: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """Return the columns from `term` on, padded with the last one."""
    last = len(columns) - 1
    second, third, fourth = columns[min(term + 1, last)], columns[min(term + 2, last)], columns[min(term + 3, last)]
    return np.uint64(columns[term]), np.uint64(second), np.uint64(third), np.uint64(fourth)


@vectorized
def multiply_tile(design: DesignArrays, start: int, coefficients: Floats, used_count: int, result: Floats) -> None:
    """Write the tile's Xb to `result`. Only the last `used_count` columns may have nonzero coefficients."""
    stratum, values, columns, _ = design
    (first, size), term_count = get_tile(start, len(stratum)), len(columns)
    stratum_count = len(coefficients) - term_count
    if stratum_count == 1:
        intercept = coefficients[0]
        for row in range(size):
            result[row] = intercept
    else:
        for row in range(size):
            result[row] = coefficients[np.uint32(stratum[first + row])]
    for term in range(term_count - used_count, term_count, 4):
        (c0, c1, c2, c3), index = _get_four_columns(columns, term), stratum_count + term
        b0, b1 = coefficients[index], coefficients[index + 1] if term + 1 < term_count else 0.0
        b2 = coefficients[index + 2] if term + 2 < term_count else 0.0
        b3 = coefficients[index + 3] if term + 3 < term_count else 0.0
        for row in range(size):
            i = first + row
            result[row] += b0 * values[c0, i] + b1 * values[c1, i] + b2 * values[c2, i] + b3 * values[c3, i]


@inlined
def _add_totals(products: Floats, vector: int, term: int, totals: tuple[float, float, float, float]) -> None:
    if vector < len(products):
        for offset in range(min(4, products.shape[1] - term)):
            products[vector, term + offset] += totals[offset]


@vectorized
def add_tile_products(
    design: DesignArrays, start: int, vectors: Floats, triangle_size: int, stratum_sums: Floats, products: Floats
) -> None:
    """Add the tile's X'v for each row v of `vectors`, in the arrays of `allocate_products`.

    For j < `triangle_size`, row j of `products` is only valid up to column j.
    """
    stratum, values, columns, _ = design
    first, size = get_tile(start, len(stratum))
    for vector in range(0, len(vectors), 2):  # The sums of two vectors by four columns fit in the registers of AVX2.
        other = min(vector + 1, len(vectors) - 1)
        for term in range(0, other + 1 if other < triangle_size else len(columns), 4):
            c0, c1, c2, c3 = _get_four_columns(columns, term)
            u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = 0.0
            for row in range(size):
                u, v, i = vectors[vector, row], vectors[other, row], first + row
                x0, x1, x2, x3 = values[c0, i], values[c1, i], values[c2, i], values[c3, i]
                u0, u1, u2, u3 = u0 + u * x0, u1 + u * x1, u2 + u * x2, u3 + u * x3
                v0, v1, v2, v3 = v0 + v * x0, v1 + v * x1, v2 + v * x2, v3 + v * x3
            _add_totals(products, vector, term, (u0, u1, u2, u3))
            _add_totals(products, vector + 1, term, (v0, v1, v2, v3))
    if len(stratum_sums) == 1:
        for vector in range(len(vectors)):
            total = 0.0
            for row in range(size):
                total += vectors[vector, row]
            stratum_sums[0, vector] += total
    else:
        for row in range(size):
            index = np.uint32(stratum[first + row])
            for vector in range(len(vectors)):
                stratum_sums[index, vector] += vectors[vector, row]


@vectorized
def weight_tile(design: DesignArrays, start: int, vectors: Floats) -> None:
    """Write w times each column to the first rows of `vectors`, whose next row holds w."""
    stratum, values, columns, _ = design
    (first, size), term_count = get_tile(start, len(stratum)), len(columns)
    for term in range(term_count):
        column = np.uint64(columns[term])
        for row in range(size):
            vectors[term, row] = vectors[term_count, row] * values[column, first + row]


@inlined
def allocate_products(design: DesignArrays, stratum_count: int, vector_count: int) -> tuple[Floats, Floats, Floats]:
    """Return `vectors`, `stratum_sums` and `products` for `add_tile_products`."""
    # With a stride that is a power of 2, the rows of a sample would compete for one set of the cache.
    vectors = np.zeros((vector_count, TILE_SIZE + 8))
    return vectors, np.zeros((stratum_count, vector_count)), np.zeros((vector_count, len(design[2])))
