"""Conversions between `GenotypeMatrix` and dense arrays, which are the oracle of its tests."""

import numpy as np
from hypothesis import strategies as st

from cnvscale.genotypes.matrix import GenotypeMatrix, Runs


def from_dense(dense):
    """Return a matrix that has `values` if any genotype is other than 0 and 1."""
    padded = np.pad(dense.astype(int), ((0, 0), (1, 1)))
    is_edge = np.diff(padded) != 0
    sample_index, first = np.nonzero(is_edge & (padded[:, 1:] != 0))
    stop, values = np.nonzero(is_edge & (padded[:, :-1] != 0))[1], dense[sample_index, first]
    return GenotypeMatrix.from_runs(*dense.shape, Runs(sample_index, first, stop), values if any(values != 1) else None)


def to_dense(matrix):
    dense = np.zeros((matrix.sample_count, matrix.variant_count), int)
    runs, values = matrix.get_valued_runs()
    for row, (sample_index, first, stop) in enumerate(zip(*runs, strict=True)):
        dense[sample_index, first:stop] += 1 if values is None else values[row]
    return dense


def unpack_labels(labels):
    """Expand one bit for each lane to an array of shape (samples, 512)."""
    return np.unpackbits(labels.view(np.uint8), axis=1, bitorder="little").astype(int)


@st.composite
def generate_dense_matrices(draw, max_sample_count=40):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, max_sample_count)), draw(st.integers(0, 25))
    return (rng.random(shape) < draw(st.sampled_from([0, 0.1, 0.5, 0.95, 1]))).astype(int)
