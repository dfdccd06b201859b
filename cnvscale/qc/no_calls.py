"""Detect samples whose calls are absent from the input. Every test would count them as non-carriers."""

import logging
from typing import TYPE_CHECKING

import numpy as np

from cnvscale.stats.zero_counts import compute_max_zero_count, estimate_zero_count, tabulate_counts

if TYPE_CHECKING:  # That module loads Numba, which `ingest` does not need.
    from cnvscale.arrays import Ints

log = logging.getLogger(__name__)

_MIN_EXCESS_RATIO = 1.5
"""In a large cohort, a smaller excess can be significant only because the counts are not negative binomial."""


def warn_about_no_call_samples(call_counts: Ints, groups: Ints | None = None) -> bool:
    """Warn if far more samples have no call than the other samples' counts imply, and return whether they do.

    `call_counts` has a value for each assayed sample. `groups` holds codes of batches that may differ in call rate.
    """
    frequencies = tabulate_counts(call_counts, np.zeros(len(call_counts), np.int64) if groups is None else groups)
    observed, expected = np.count_nonzero(call_counts == 0), float(estimate_zero_count(frequencies))
    is_excess = _MIN_EXCESS_RATIO * expected < observed < len(call_counts)
    if not is_excess or observed <= compute_max_zero_count(frequencies):
        return False
    log.warning(
        f"{observed:,} of {len(call_counts):,} samples have no call, but the other samples' call counts imply about "
        f"{expected:,.0f}. They count as non-carriers, which biases effect sizes. If their calls are missing, ingest "
        "those calls or remove the samples from the sample table."
    )
    return True
