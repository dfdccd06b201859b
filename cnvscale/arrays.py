"""Array types, and the decorators that compile loops over them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def split_range(count: int, chunk_size: int) -> list[slice]:
    """Split `range(count)` into slices of at most `chunk_size` items."""
    return [slice(first, min(first + chunk_size, count)) for first in range(0, count, chunk_size)]


def expand_rows(values: Array, is_selected: Mask) -> Array:
    """Return an array with `values` in the selected rows, and 0 in the others."""
    if len(values) == len(is_selected):
        return values
    rows = np.zeros((len(is_selected), *values.shape[1:]), values.dtype)
    rows[is_selected] = values
    return rows


def compute_dense_ranks(codes: Ints) -> tuple[Ints, int]:
    """Return the dense rank of each small non-negative integer, counted from 0, and the number of distinct values."""
    cumulative_counts = np.cumsum(np.bincount(codes) > 0, dtype=np.int32)
    return cumulative_counts[codes] - 1, int(cumulative_counts[-1])


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial loop. It releases the GIL, so that shards can run it in parallel."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def vectorized[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that may reorder its floating-point sums, which SIMD reductions require. NaN is preserved."""
    flags = {"reassoc", "contract", "nsz"}
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy", fastmath=flags)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper into the kernels that call it, which avoids reference counting on each call."""
    return cast(Function, njit(inline="always", error_model="numpy")(function))


@kernel
def initialize_numba() -> None:
    """Load Numba's compiler tables, as the first call of any kernel does. That takes 0.4 s, which I/O can overlap."""
