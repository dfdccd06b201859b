"""The linear mixed model with covariance sigma^2 (h R + (1 - h) I), for a block-diagonal relationship matrix R."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Mask, kernel
from cnvscale.stats.block_diagonal import BlockDiagonalMatrix
from cnvscale.stats.terms import compute_inverse_root

MAX_HERITABILITY = 0.95
"""Duplicates with equal values make the likelihood unbounded at 1."""
_BISECTION_COUNT, _MAX_ITERATION_COUNT, _TOLERANCE = 24, 50, 1e-6


@dataclass(frozen=True)
class Spectrum:
    """R = U diag(eigenvalues) U' for the selected samples. Each other sample is independent, with variance 1."""

    rotation: BlockDiagonalMatrix
    """U'."""
    eigenvalues: Floats
    """Negative ones are set to 0, which gives the nearest positive semi-definite matrix."""
    sample_count: int

    @classmethod
    def from_relationships(cls, relationships: BlockDiagonalMatrix, is_selected: Mask) -> Self:
        """Decompose each block."""
        eigenvalues, stacks = np.empty(len(is_selected)), []
        for members, blocks in zip(relationships.split_members(), relationships.split_blocks(), strict=True):
            is_kept = is_selected[members]
            selected = np.where(is_kept[:, None] & is_kept[:, :, None], blocks, np.eye(members.shape[1]))
            eigenvalues[members], vectors = decompose_blocks(selected)
            stacks.append(vectors.mT)
        return cls(relationships.replace_blocks(stacks), eigenvalues.clip(0), int(np.count_nonzero(is_selected)))

    def fit_heritability(self, terms: Floats, values: Floats) -> float:
        """Return the maximum-likelihood h of a regression. Rows of unselected samples must be 0.

        The coefficients and h are updated in turn, which converges quickly, as they are asymptotically independent.
        """
        data = np.column_stack([terms, values])
        is_affected = np.abs(self.eigenvalues - 1) > 1e-9
        rotated, excess = self.rotation.multiply_values(data)[is_affected], self.eigenvalues[is_affected] - 1
        other_gram, heritability = data.T @ data - rotated.T @ rotated, 0.0
        for _ in range(_MAX_ITERATION_COUNT):
            scaled = rotated / np.sqrt(1 + heritability * excess)[:, None]
            gram = other_gram + scaled.T @ scaled
            root = compute_inverse_root(gram[:-1, :-1])
            contrast = np.append(-root @ (gram[:-1, -1] @ root), 1)
            squares, other_squares = np.square(rotated @ contrast), max(contrast @ other_gram @ contrast, 0)
            previous, heritability = heritability, _maximize_profile(excess, squares, other_squares, self.sample_count)
            if abs(heritability - previous) < _TOLERANCE:
                break
        return heritability

    def compute_precision(self, heritability: float) -> BlockDiagonalMatrix:
        """Return the inverse of h R + (1 - h) I, in single precision."""
        rotation, inverse = self.rotation, 1 / (1 + heritability * (self.eigenvalues - 1))
        stacks = zip(rotation.split_members(), rotation.split_blocks(), strict=True)
        return rotation.replace_blocks(
            [rows.mT * inverse[members][:, None] @ rows for members, rows in stacks], np.float32
        )


def decompose_blocks(blocks: Floats) -> tuple[Floats, Floats]:
    """Do as `numpy.linalg.eigh`, in any order. Its overhead would dominate for the many blocks of size 1 and 2."""
    if blocks.shape[1] == 1:
        return blocks[:, 0], np.ones_like(blocks)
    if blocks.shape[1] > 2:
        return np.linalg.eigh(blocks)
    first, second, shared = blocks[:, 0, 0], blocks[:, 1, 1], blocks[:, 0, 1]
    angle, radius = np.arctan2(2 * shared, first - second) / 2, np.hypot(shared, (first - second) / 2)
    cosine, sine = np.cos(angle), np.sin(angle)
    eigenvalues = (first + second)[:, None] / 2 + radius[:, None] * [1, -1]
    return eigenvalues, np.column_stack([cosine, -sine, sine, cosine]).reshape(-1, 2, 2)


@kernel
def _maximize_profile(excess: Floats, squares: Floats, other_squares: float, sample_count: int) -> float:
    """Bisect the derivative of the log likelihood, given the rotated residuals' `squares` and eigenvalues less 1."""
    low, high = 0.0, MAX_HERITABILITY
    for _ in range(_BISECTION_COUNT):
        middle, trace, total, slope = (low + high) / 2, 0.0, other_squares, 0.0
        for index in range(len(excess)):
            inverse = 1 / (1 + middle * excess[index])
            trace += excess[index] * inverse
            total += squares[index] * inverse
            slope += squares[index] * excess[index] * inverse**2
        low, high = (middle, high) if sample_count * slope > trace * total else (low, middle)
    return high if high == MAX_HERITABILITY else low
