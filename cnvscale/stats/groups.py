"""Statistics by group, in one pass over values that are NaN where missing."""

from typing import NamedTuple, Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, kernel


class GroupStatistics(NamedTuple):
    """The count, the sum and the range of each group's values. An empty group has the range from inf to -inf."""

    counts: Floats
    sums: Floats
    minima: Floats
    maxima: Floats

    @classmethod
    def from_values(cls, values: Floats, groups: Ints, group_count: int) -> Self:
        """Summarize `values` by their indices in `groups`, which are below `group_count`."""
        return cls(*_accumulate_statistics(values, groups, group_count).T)

    @property
    def is_varying(self) -> Mask:
        """Whether each group has two different values."""
        return self.minima < self.maxima


@kernel
def _accumulate_statistics(values: Floats, groups: Ints, group_count: int) -> Floats:
    table = np.zeros((group_count, 4))
    table[:, 2], table[:, 3] = np.inf, -np.inf
    for index, value in enumerate(values):
        if not np.isnan(value):
            group = np.uint64(groups[index])
            table[group, 0] += 1
            table[group, 1] += value
            if value < table[group, 2]:
                table[group, 2] = value
            if value > table[group, 3]:
                table[group, 3] = value
    return table
