"""Matrices that are block-diagonal after a permutation of their rows, with many small dense blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnvscale.arrays import Array, Floats, Ints, kernel

FIRST_MEMBER, SIZE, FIRST_VALUE, POSITION = range(4)
"""The columns of `BlockDiagonalMatrix.layout`."""


@dataclass(frozen=True)
class BlockDiagonalMatrix:
    """A square matrix. Blocks of one size are stored together, so that NumPy can process them as a stack."""

    members: Ints
    """The row indices, ordered by their block's size and then by block."""
    shapes: Sequence[tuple[int, int]]
    """(block count, block size) of each stack."""
    layout: Ints
    """For each row: its block's offset in `members`, the block's size, the row's offset in `values`, and its
    position in the block."""
    values: Floats

    @classmethod
    def from_labels(cls, label: Ints) -> Self:
        """Return a matrix of zeros that has a block for each distinct non-negative label."""
        size = np.bincount(label)[label]
        members = np.argsort(size * len(label) + label, kind="stable").astype(np.int32)
        size, index = size[members], np.arange(len(label))
        first_member = np.maximum.accumulate(np.where(np.diff(label[members], prepend=-1), index, 0))
        layout = np.empty((len(label), 4), np.int32)
        layout[members] = np.column_stack([first_member, size, np.cumsum(size) - size, index - first_member])
        shapes = [(int(count // size), size) for size, count in enumerate(np.bincount(size)) if count]
        return cls(members, shapes, layout, np.zeros(size.sum()))

    def split_members(self) -> list[Ints]:
        """Return each stack's row indices, of shape (blocks, size)."""
        return _split_array(self.members, self.shapes)

    def split_blocks(self) -> list[Floats]:
        """Return a view of each stack, of shape (blocks, size, size)."""
        return _split_array(self.values, [(count, size, size) for count, size in self.shapes])

    def replace_blocks(self, stacks: Sequence[Floats], dtype: type = np.float64) -> Self:
        """Return the matrix with the same structure and these stacks."""
        return replace(self, values=np.concatenate([stack.ravel() for stack in stacks], dtype=dtype))

    def scale_entries(self, scale: Floats) -> Self:
        """Return diag(scale) M diag(scale)."""
        factors = (scale[members] for members in self.split_members())
        stacks = [
            blocks * rows[:, :, None] * rows[:, None] for blocks, rows in zip(self.split_blocks(), factors, strict=True)
        ]
        return self.replace_blocks(stacks, self.values.dtype.type)

    def get_offsets(self, rows: Ints, columns: Ints) -> Ints:
        """Return the indices in `values` of entries that lie within a block."""
        return self.layout[rows, FIRST_VALUE] + self.layout[columns, POSITION]

    def get_entries(self, rows: Ints, columns: Ints) -> Floats:
        """Return entries that lie within a block."""
        return self.values[self.get_offsets(rows, columns)]

    def multiply_values(self, values: Floats) -> Floats:
        """Return the product with an array of shape (rows,) or (rows, columns)."""
        table = np.ascontiguousarray(values, np.float64).reshape(len(values), -1)
        return _multiply_table(self.members, self.layout, self.values, table).reshape(values.shape)

    def compute_quadratic_form(self, rows: Ints, values: Floats) -> float:
        """Return v'Mv for the vector v that has `values` in the distinct `rows`, and is otherwise 0."""
        vector = np.zeros(len(self.members))
        vector[rows] = values
        return _sum_row_products(self.members, self.layout, self.values, rows.astype(np.int64), vector)


def _split_array(array: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    chunks = np.split(array, np.cumsum([np.prod(shape) for shape in shapes[:-1]], dtype=np.int64))
    return [chunk.reshape(shape) for chunk, shape in zip(chunks, shapes, strict=True)]


@kernel
def _sum_row_products(members: Ints, layout: Ints, values: Floats, rows: Ints, vector: Floats) -> float:
    total = 0.0
    for row in rows:
        for index in range(layout[row, SIZE]):
            other, entry = members[layout[row, FIRST_MEMBER] + index], values[layout[row, FIRST_VALUE] + index]
            total += vector[row] * entry * vector[other]
    return total


@kernel
def _multiply_table(members: Ints, layout: Ints, values: Floats, table: Floats) -> Floats:
    product = np.zeros_like(table)
    for row in range(len(table)):
        for index in range(layout[row, SIZE]):
            other, entry = members[layout[row, FIRST_MEMBER] + index], values[layout[row, FIRST_VALUE] + index]
            for column in range(table.shape[1]):
                product[row, column] += entry * table[other, column]
    return product
