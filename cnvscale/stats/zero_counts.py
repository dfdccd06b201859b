"""The number of zeros that the positive values of a count variable imply.

For a negative binomial with frequencies f, (x + 1) f[x + 1] = (a + b x) f[x], and a Poisson has b = 0. Fitting a and b
by moments on x = 1 to `_MAX_COUNT` - 1 gives f[0] = f[1] / a. Only low counts enter, so outliers have no influence.
"""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # That module loads Numba, which `ingest` does not need.
    from cnvscale.arrays import Floats, Ints

_MAX_COUNT = 6
TABLE_WIDTH = _MAX_COUNT + 2
"""A table of frequencies has a column for each count from 0 to `_MAX_COUNT`, and one for all higher counts."""
_MIN_INTERCEPT_RATIO = 1 / 8
"""The lower limit of a, relative to its Poisson estimate. It allows a negative binomial size down to about 0.25."""
_MIN_GROUP_Z = 4
_BOOTSTRAP_COUNT = 1000


def tabulate_counts(counts: Ints, groups: Ints) -> Floats:
    """Return the result of `pool_frequencies` for the samples with these `counts` and group indices."""
    cells = groups.astype(np.int64) * TABLE_WIDTH + counts.clip(0, TABLE_WIDTH - 1).astype(np.int64)
    table = np.bincount(cells, minlength=(groups.max(initial=0) + 1) * TABLE_WIDTH)
    return pool_frequencies(table.reshape(-1, TABLE_WIDTH))


def pool_frequencies(frequencies: Ints) -> Floats:
    """Return the frequencies of the positive counts, from a table of shape (groups, `TABLE_WIDTH`).

    Groups whose mean positive count is consistent with the overall mean share a row, as small rows bias the estimate.
    """
    table = frequencies[:, 1:].astype(float)
    values, pooled = np.arange(1, TABLE_WIDTH), table.sum(axis=0) / max(table.sum(), 1)
    deviations = values - pooled @ values
    is_distinct = (table @ deviations) ** 2 > _MIN_GROUP_Z**2 * table.sum(axis=1) * (pooled @ deviations**2)
    return np.vstack([table[is_distinct], table[~is_distinct].sum(axis=0)])


def estimate_zero_count(frequencies: Floats) -> Floats:
    """Return the expected number of zeros, summed over the groups of `frequencies`, of shape (..., groups, counts)."""
    x = np.arange(1, _MAX_COUNT)
    lower, upper = frequencies[..., :-2], frequencies[..., 1:-1] * (x + 1)
    m0, m1, m2 = (lower @ x**power for power in range(3))
    # If every count is 1, any number of zeros is plausible. If nearly all are high, a stray 1 implies few.
    pseudocount = frequencies[..., -1] / np.maximum(frequencies.sum(axis=-1), 1) + 1e-9
    total, moment = upper.sum(axis=-1) + pseudocount, upper @ x + pseudocount * m1 / np.maximum(m0, 1)
    slope = np.maximum(0, (m0 * moment - m1 * total) / np.maximum(m0 * m2 - m1**2, 1))
    intercept = np.maximum(total - slope * m1, _MIN_INTERCEPT_RATIO * total) / np.maximum(m0, 1)
    return np.asarray((frequencies[..., 0] / intercept).sum(axis=-1))


def compute_max_zero_count(frequencies: Floats) -> int:
    """Return an upper prediction limit for the number of zeros, at 99.5%, by a Poisson bootstrap."""
    rng = np.random.default_rng(0)
    resamples = rng.poisson(
        frequencies + 0.1 * (frequencies[:, -1:] > 0), (_BOOTSTRAP_COUNT, *frequencies.shape)
    ).astype(float)
    return int(np.quantile(rng.poisson(estimate_zero_count(resamples).clip(1, 1e12)), 0.995))
