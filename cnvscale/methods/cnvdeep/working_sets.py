"""Choose the variants that a fit needs. The lasso would leave the others at zero, or split one effect among them."""

from collections.abc import Iterator

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, kernel
from cnvscale.genotypes.matrix import GenotypeMatrix

WORKING_SET_FRACTION = 0.85
"""A fit omits variants whose z is below this fraction of lambda, because their weights would stay 0."""
_MAX_TURNOVER = 0.5


def find_peaks(matrix: GenotypeMatrix, z_scores: Floats, max_deviance: float = 0) -> Mask:
    """Return the mask of variants with a positive z whose z^2 is within `max_deviance` of each neighbor's.

    Two variants are neighbors if the calls that start or end between them are under half of their carriers. Long
    calls give a locus thousands of segments, of which this leaves a few.
    """
    counts = np.maximum(matrix.carrier_counts, 1)
    turnover = np.cumsum(np.diff(matrix.offsets[:-1]) / np.maximum(counts, np.append(1, counts[:-1])))
    squares = np.square(z_scores, dtype=float)
    return (z_scores > 0) & (squares >= _compute_window_maxima(squares, turnover) - max_deviance - 1e-9)


@kernel
def _compute_window_maxima(values: Floats, positions: Floats) -> Floats:
    """Return the maximum of the values within `_MAX_TURNOVER` of each sorted position, by a monotonic queue."""
    maxima, queue, head, tail, next_index = np.empty(len(values)), np.empty(len(values), np.int64), 0, 0, 0
    for index, position in enumerate(positions):
        while next_index < len(values) and positions[next_index] < position + _MAX_TURNOVER:
            while tail > head and values[queue[tail - 1]] <= values[next_index]:
                tail -= 1
            queue[tail], tail, next_index = next_index, tail + 1, next_index + 1
        while positions[queue[head]] <= position - _MAX_TURNOVER:
            head += 1
        maxima[index] = values[queue[head]]
    return maxima


def iterate_leads(matrix: GenotypeMatrix, blocks: Ints, priorities: Floats | Ints) -> Iterator[tuple[int, Mask]]:
    """Form loci greedily, in descending order of `priorities`. Yield each one's lead and the mask of its variants.

    A locus has the variants of the lead's block that share over half of their carriers with it.
    """
    is_unassigned = np.ones(matrix.variant_count, np.bool_)
    for lead in np.argsort(-priorities, kind="stable"):
        if is_unassigned[lead]:
            members = is_unassigned & (blocks == blocks[lead]) & matrix.find_near_copies(lead)
            is_unassigned &= ~members
            yield int(lead), members
