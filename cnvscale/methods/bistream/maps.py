"""The layout of a chromosome's probes in the network's two input maps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Ints
from cnvscale.errors import InputError

_COMPACT_HEIGHT, _PAPER_SIZE = 32, 642
_MIN_WIDTH = 24
"""The convolutions and pooling reduce a narrower map to nothing."""


@dataclass(frozen=True)
class MapLayout:
    """Each probe's row and column in a map of `shape` (height, width). A column is a gene, and a row is a SNP in it."""

    row: Ints
    column: Ints
    shape: tuple[int, int]

    @classmethod
    def from_genes(cls, gene: Ints, is_paper_size: bool) -> Self:
        """Lay out probes, sorted by position, by their `gene` index. A gene with more probes than rows wraps."""
        height, index = _PAPER_SIZE if is_paper_size else _COMPACT_HEIGHT, np.arange(len(gene))
        row = (index - np.maximum.accumulate(np.where(np.diff(gene, prepend=gene[0] - 1), index, 0))) % height
        column = np.cumsum(row == 0) - 1
        width = int(column[-1]) + 1
        if is_paper_size and width > _PAPER_SIZE:
            raise InputError(f"The probes require {width} columns, and --map paper has {height}. Pass --map compact.")
        return cls(row, column, (height, _PAPER_SIZE if is_paper_size else max(width, _MIN_WIDTH)))
