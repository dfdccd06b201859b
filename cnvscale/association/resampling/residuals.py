"""Permute quantized residuals within groups, for 512 resamples at once."""

import numpy as np

from cnvscale.arrays import Ints, Mask, inlined, kernel
from cnvscale.association.resampling.labels import PermutationGroups
from cnvscale.genotypes.simd import LANES

_MIN_ROTATION_SAMPLES, _MIN_ROTATION_GROUP_SIZE = 5001, 16


def permute_within_groups(values: Ints, groups: PermutationGroups, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return (pool, window) such that in lane j, sample i has the value `pool[window[i] + j]` from its group.

    Samples and values are each put in a random cyclic order, and lane j rotates the values by j. Every lane is a
    uniform permutation, and the pool fits in the cache. A short cycle has few rotations, so a small cohort or group
    gets an independent permutation in each lane.
    """
    sizes = np.diff(groups.bounds)
    is_rotated = (sizes >= _MIN_ROTATION_GROUP_SIZE) & (len(groups.members) >= _MIN_ROTATION_SAMPLES)
    pool = np.empty(np.where(is_rotated, sizes + LANES, sizes * LANES).sum(), values.dtype)
    window: Ints = np.zeros(len(values), "int32" if len(pool) < 2**31 else "int64")
    _fill_pool(pool, window, values[groups.members], groups.members.copy(), groups.bounds, is_rotated, rng)
    return pool, window


@inlined
def _shuffle_range(values: Ints, first: int, size: int, rng: np.random.Generator) -> None:
    for index in range(size - 1, 0, -1):
        other = first + int(rng.random() * (index + 1))
        values[first + index], values[other] = values[other], values[first + index]


@kernel
def _fill_pool(
    pool: Ints, window: Ints, values: Ints, members: Ints, bounds: Ints, is_rotated: Mask, rng: np.random.Generator
) -> None:
    offset = 0
    for group in range(len(is_rotated)):
        first, size = bounds[group], bounds[group + 1] - bounds[group]
        _shuffle_range(members, first, size, rng)
        for index in range(size):
            window[members[first + index]] = offset + index * (1 if is_rotated[group] else LANES)
        if is_rotated[group]:
            _shuffle_range(values, first, size, rng)
            for index in range(size + LANES):
                pool[offset + index] = values[first + index] if index < size else pool[offset + index - size]
            offset += size + LANES
            continue
        for lane in range(LANES):
            _shuffle_range(values, first, size, rng)
            for index in range(size):
                pool[offset + index * LANES + lane] = values[first + index]
        offset += size * LANES
