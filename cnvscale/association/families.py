"""The relationship matrix R of a cohort, as one dense block for each family."""

import logging
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.clusters import CarrierClusters
from cnvscale.stats.block_diagonal import BlockDiagonalMatrix
from cnvscale.stats.components import label_components
from cnvscale.stats.variance_components import Spectrum

log = logging.getLogger(__name__)

_MIN_EIGENVALUE = -0.05
"""Estimation error gives identical twins slightly negative eigenvalues, which are not worth a message."""
_MAX_CACHED_SPECTRA = 3
"""For the autosomes, X and Y."""
_spectra: WeakKeyDictionary[Families, dict[bytes, Spectrum]] = WeakKeyDictionary()
"""It is not a field of `Families`, which is sent to workers."""


@dataclass(frozen=True, eq=False)
class Families:
    """The connected components of R, which is twice the kinship."""

    relationships: BlockDiagonalMatrix
    pairs: Ints
    """The indices of related samples, of shape (2, pairs)."""
    clusters: CarrierClusters

    @classmethod
    def from_pairs(cls, sample_count: int, first: Ints, second: Ints, kinship: Floats) -> Self:
        """Build R from distinct pairs with `first <= second`. A sample's kinship with itself defaults to 1/2."""
        matrix = BlockDiagonalMatrix.from_labels(label_components(sample_count, first, second, sample_count))
        samples = np.arange(sample_count)
        matrix.values[matrix.get_offsets(samples, samples)] = 1
        matrix.values[matrix.get_offsets(first, second)] = matrix.values[matrix.get_offsets(second, first)] = (
            2 * kinship
        )
        _log_negative_eigenvalues(matrix)
        order = np.lexsort((second, first, -kinship))
        pairs = np.array([first, second])[:, order[first[order] != second[order]]]
        return cls(matrix, pairs, CarrierClusters.from_relationships(matrix, pairs))

    def compute_spectrum(self, is_selected: Mask) -> Spectrum:
        """Decompose R for the selected samples. The latest results are cached, as traits often share samples."""
        if (spectrum := _spectra.get(self, {}).get(key := np.packbits(is_selected).tobytes())) is None:
            spectrum = Spectrum.from_relationships(self.relationships, is_selected)
            _spectra[self] = dict([*_spectra.get(self, {}).items(), (key, spectrum)][-_MAX_CACHED_SPECTRA:])
        return spectrum

    def select_pairs(self, is_selected: Mask) -> Ints:
        """Return the related pairs of two selected samples."""
        return self.pairs[:, is_selected[self.pairs].all(axis=0)]

    def count_related_samples(self, is_selected: Mask) -> int:
        """Count the selected samples that have a selected relative."""
        return int(np.count_nonzero(np.bincount(self.select_pairs(is_selected).ravel())))


def _log_negative_eigenvalues(matrix: BlockDiagonalMatrix) -> None:
    stacks = (blocks for blocks in matrix.split_blocks() if blocks.shape[1] > 2)
    if count := sum(np.count_nonzero(np.linalg.eigvalsh(blocks) < _MIN_EIGENVALUE) for blocks in stacks):
        log.info(
            f"The relationship matrix has {count:,} eigenvalues below {_MIN_EIGENVALUE}, as is usual after a "
            "threshold. Negative eigenvalues are set to 0."
        )
