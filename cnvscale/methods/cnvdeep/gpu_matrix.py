"""The products of `GenotypeMatrix` as torch operations, for a GPU.

CUDA's `cumsum` and `index_add` add in an order that varies between runs, which changes a floating-point sum. So the
terms are converted to 64-bit fixed point, whose sums are exact in any order.
"""

import torch
from torch import Tensor

from cnvscale.arrays import split_range
from cnvscale.genotypes.matrix import GenotypeMatrix

_CHUNK_RUN_COUNT = 1 << 19
"""Bounds each temporary array to 256 MB at 64 columns."""


class GpuMatrix:
    """The runs of `matrix`, on `device`."""

    def __init__(self, matrix: GenotypeMatrix, device: torch.device) -> None:
        self.sample_count, self.variant_count = matrix.sample_count, matrix.variant_count
        runs = [torch.tensor(field, device=device) for field in matrix.get_runs()]
        self._chunks = [[field[chunk] for field in runs] for chunk in split_range(len(runs[0]), _CHUNK_RUN_COUNT)]

    def sum_over_variants(self, weights: Tensor) -> Tensor:
        """Return XW for W of shape (variants, columns). A run adds the difference between two prefix sums of W."""
        integers, unit = _convert_to_fixed_point(weights)
        prefix = _sum_prefixes(torch.nn.functional.pad(integers, (0, 0, 1, 0)))
        sums = integers.new_zeros(self.sample_count, weights.shape[1])
        for sample_index, first, stop in self._chunks:
            sums.index_add_(0, sample_index, prefix.index_select(0, stop).sub_(prefix.index_select(0, first)))
        return (sums * unit).to(weights.dtype)

    def sum_over_samples(self, values: Tensor) -> Tensor:
        """Return X'V for V of shape (samples, columns), as the prefix sums of the changes at the runs' ends."""
        integers, unit = _convert_to_fixed_point(values)
        changes = integers.new_zeros(self.variant_count + 1, values.shape[1])
        for sample_index, first, stop in self._chunks:
            terms = integers.index_select(0, sample_index)
            changes.index_add_(0, first, terms).index_add_(0, stop, terms, alpha=-1)
        return (_sum_prefixes(changes)[:-1] * unit).to(values.dtype)


def _convert_to_fixed_point(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return int64 multiples of a unit, and the unit, such that the absolute values sum to at most 2^61."""
    unit = values.abs().sum(dtype=torch.float64).clamp(min=1e-200) * 2.0**-61
    return (values.double() / unit).long(), unit


def _sum_prefixes(integers: Tensor) -> Tensor:
    """Return the prefix sums down each column, plus the total of all earlier columns.

    One scan of the flattened array is parallel, whereas `cumsum(0)` has one thread for each column. The totals cancel
    in the differences of `sum_over_variants`, and are 0 in `sum_over_samples`.
    """
    return integers.T.flatten().cumsum(0).view(integers.shape[::-1]).T.contiguous()
