"""Screens that earlier versions stored, which were trained on the raw channels."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_stored_model_scores_as_it_did(tmp_path, name):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/screen_models.zip", tmp_path)
    directory = tmp_path / name
    expected = pl.read_parquet(directory / "calls.parquet")
    calls = cnvscale.screen_predict(directory / "model", intensities=directory / "intensities.parquet").screen_calls
    assert set(expected["call"]) == {"positive", "negative"}
    assert_frame_equal(calls[:, : expected.width], expected, rel_tol=1e-4)
    # These models have no genotype clusters, so the plain screen has only dosage.
    assert calls["plain_call"].equals(calls["dosage_call"])
    assert calls.select("baf_z", "imbalance", "mosaic_fraction", "contamination").count().row(0) == (0, 0, 0, 0)
