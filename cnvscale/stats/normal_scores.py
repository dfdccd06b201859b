"""The rank-based inverse normal transformation."""

from functools import cache

import numpy as np

from cnvscale.arrays import Array, Floats, Ints, kernel

_GROUP_BITS = 2
_SIGN_BIT = np.uint64(1 << 63)
_GRID_SIZE, _TAIL_FRACTION = 8192, 1 / 64
"""Outside the tails, a Taylor polynomial at the nearest of these quantiles is accurate to about 1e-15."""


def compute_normal_scores(values: Floats, groups: Ints) -> Floats:
    """Return Blom's normal scores of the mid-ranks within each of the `groups` 0 to 3, and NaN for NaN.

    NumPy sorts integers several times faster than it finds a sorting permutation. So each key has the group, the
    leading bits of the value, and the index.
    """
    values, index_bits = np.asarray(values, np.float64), len(values).bit_length()
    keys, counts = _pack_keys(values, groups, index_bits)
    keys.sort()
    quantiles = _rank_keys(keys, values, counts, index_bits)
    scores = np.full(len(values), np.nan)
    tail = _expand_scores(quantiles, keys, _tabulate_grid(), scores)
    scores[keys[tail]] = _compute_normal_quantiles(quantiles[tail])
    return scores


def _compute_normal_quantiles(probabilities: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri(probabilities))


@cache
def _tabulate_grid() -> Floats:
    """Return the normal quantile function and its derivative at each multiple of 1 / `_GRID_SIZE`."""
    scores = _compute_normal_quantiles(np.arange(_GRID_SIZE + 1) / _GRID_SIZE)
    return np.column_stack([scores, np.sqrt(2 * np.pi) * np.exp(scores**2 / 2)])


@kernel
def _expand_scores(quantiles: Floats, indices: Array, grid: Floats, scores: Floats) -> Ints:
    """Set `scores[indices]`, faster than `ndtri`. Return the positions in the tails, which are not set."""
    tail, tail_count = np.empty(len(quantiles), np.int64), 0
    for position in range(len(quantiles)):
        if not _TAIL_FRACTION < quantiles[position] < 1 - _TAIL_FRACTION:
            tail[tail_count], tail_count = position, tail_count + 1
            continue
        nearest = np.uint64(quantiles[position] * _GRID_SIZE + 0.5)
        x, step = grid[nearest, 0], grid[nearest, 1] * (quantiles[position] - nearest / _GRID_SIZE)
        square = x * x
        fourth_order = x * (7 / 24 + square / 4) + step * (7 / 120 + square * (46 / 120 + square * (24 / 120)))
        second_order = x / 2 + step * ((1 + 2 * square) * (1 / 6) + step * fourth_order)
        scores[indices[position]] = x + step * (1 + step * second_order)
    return tail[:tail_count]


@kernel
def _pack_keys(values: Floats, groups: Ints, index_bits: int) -> tuple[Array, Ints]:
    keys, counts, key_count = np.empty(len(values), np.uint64), np.zeros(1 << _GROUP_BITS, np.int64), 0
    for index, value in enumerate(values):
        if not np.isnan(value):
            bits = np.float64(value + 0.0).view(np.uint64)  # The sum turns -0.0 into 0.0.
            bits ^= np.uint64(np.int64(bits) >> 63) | _SIGN_BIT  # Integers now sort as the values do.
            prefix = bits >> np.uint64(_GROUP_BITS + index_bits) << np.uint64(index_bits)
            keys[key_count] = np.uint64(groups[index]) << np.uint64(64 - _GROUP_BITS) | prefix | np.uint64(index)
            counts[groups[index]] += 1
            key_count += 1
    return keys[:key_count], counts


@kernel
def _rank_keys(keys: Array, values: Floats, counts: Ints, index_bits: int) -> Floats:
    """Replace the sorted keys by the indices of the sorted values, and return the quantiles of their mid-ranks."""
    quantiles, group_starts, shift = np.empty(len(keys)), np.cumsum(counts) - counts, np.uint64(index_bits)
    index_mask, start = np.uint64((1 << index_bits) - 1), 0
    while start < len(keys):
        group, prefix, end, is_tied = keys[start] >> np.uint64(64 - _GROUP_BITS), keys[start] >> shift, start + 1, True
        keys[start] &= index_mask
        while end < len(keys) and keys[end] >> shift == prefix:
            keys[end] &= index_mask
            is_tied &= values[keys[end]] == values[keys[start]]
            end += 1
        if not is_tied:  # The values differ only in the bits that the keys lack.
            keys[start:end] = keys[start:end][np.argsort(values[keys[start:end]], kind="mergesort")]
        while start < end:
            tie_end = end if is_tied else start + 1
            while tie_end < end and values[keys[tie_end]] == values[keys[start]]:
                tie_end += 1
            rank = (start + tie_end + 1) / 2 - group_starts[group]
            for index in range(start, tie_end):
                quantiles[index] = (rank - 3 / 8) / (counts[group] + 1 / 4)
            start = tie_end
    return quantiles
