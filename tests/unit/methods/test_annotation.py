"""Random placement of regions, and tissue-enriched gene sets."""

import numpy as np
import polars as pl
import pytest

from cnvscale import InputError
from cnvscale.methods.annotation.enrichment import Background
from cnvscale.methods.annotation.gene_sets import derive_tissue_set


def test_random_regions_avoid_gaps_and_are_otherwise_uniform():
    genes = pl.DataFrame({"chrom": [0, 0], "start": [0, 990_000], "end": [10, 10**6]})
    gaps = pl.DataFrame({"chrom": [0], "start": [100_000], "end": [600_000]})
    regions = Background(genes, gaps).draw_regions(np.full(500, 1000), np.random.default_rng(0))
    assert (regions["end"] - regions["start"]).to_list() == [1000] * 500
    assert not regions["start"].is_between(100_000, 599_000).any()
    assert regions["start"].is_between(0, 10**6).all()
    assert (regions["start"] < 100_000).mean() == pytest.approx(0.2, abs=0.06)


def test_tissue_set_requires_fourfold_and_minimum_expression():
    levels = {"aliases": ["A", "B", "C"], "Frontal cortex": [8, 7, 0.5], "liver": [1, 2, 0], "lung": [3, 2, 0]}
    expression = pl.DataFrame(levels, strict=False)
    assert derive_tissue_set(expression, ["*cortex"])["members"].to_list() == [["A"]]
    with pytest.raises(InputError, match=r"--tissues brain must match .*'liver'"):
        derive_tissue_set(expression, ["brain"])
