"""The feature names of a matrix."""

import polars as pl
import pytest

from cnvscale import InputError
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.samples.matrix import read_matrix
from cnvscale.formats.tabular.reader import TableReader


def test_matrix_requires_feature_names_and_drops_a_total_row(write_file):
    sample_index = SampleIndex.from_ids(pl.Series(["a", "b"]))
    matrix = read_matrix(TableReader(write_file("a.csv", "gene,a,b\nMYC,1,2\nAR,3,4\nTotal,4,6\n")), sample_index, None)
    assert (matrix.features, matrix.values.tolist()) == (["MYC", "AR"], [[1, 2], [3, 4]])
    with pytest.raises(InputError, match="begins with the sample 'a'"):
        read_matrix(TableReader(write_file("b.csv", "a,b\n1,2\n3,4\n")), sample_index, None)
