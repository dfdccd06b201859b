"""The bi-stream CNN's input layout, layers and dropout."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from cnvscale import InputError
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.bistream.network import Network, _apply_dropout


def test_layout_has_a_column_per_gene_and_wraps_long_genes():
    layout = MapLayout.from_genes(np.repeat([3, 5, 9], [2, 33, 1]), is_paper_size=False)
    assert_array_equal(layout.column, np.repeat([0, 1, 2, 3], [2, 32, 1, 1]))
    assert_array_equal(layout.row, [0, 1, *range(32), 0, 0])


def test_paper_layout_rejects_more_than_642_columns():
    with pytest.raises(InputError, match="require 643 columns"):
        MapLayout.from_genes(np.arange(643), is_paper_size=True)


def test_layers_have_the_papers_sizes_and_the_released_tensor_names():
    network = Network(MapLayout.from_genes(np.arange(642), is_paper_size=True))
    sizes = {name: tensor.numel() for name, tensor in network.named_parameters() if name.endswith("weight")}
    assert sizes == {
        **{f"first.{stream}.weight": 9 * 16 for stream in (0, 1)},
        **{f"{layer}.{stream}.weight": 9 * 16 * 16 for layer in ("second", "third") for stream in (0, 1)},
        "merged.weight": 9 * 32 * 16,
        "hidden.weight": 157 * 157 * 16 * 512,
        "output.weight": 512 * 2,
    }


def test_dropout_zeroes_a_quarter_and_preserves_the_mean():
    values = torch.ones(4, 16, 30, 30).contiguous(memory_format=torch.channels_last)
    output = _apply_dropout(values, torch.Generator().manual_seed(0))
    assert ((output == 0).float().mean().item(), output.mean().item()) == pytest.approx((0.25, 1), abs=0.01)
