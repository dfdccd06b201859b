"""A resumed map gives the results of an uninterrupted one."""

import numpy as np
import pytest

from cnvscale.runtime import checkpoints
from cnvscale.store.files.directories import open_directory
from cnvscale.tables import LOCI
from tests.support.corruption import flip_bit


@pytest.fixture
def resume_shards(tmp_path):
    def map_items(shard):
        saved = checkpoints.Checkpoints(open_directory(tmp_path), "work")
        return list(saved.resume_shards("label", range(4), lambda items: map(shard, items)))

    return map_items


@pytest.fixture(autouse=True)
def _save_every_second_shard(monkeypatch):
    """Each reading of the clock advances it by 0.6 save intervals."""
    times = iter(np.arange(10**5) * 0.6 * checkpoints.SAVE_INTERVAL_SECONDS)
    monkeypatch.setattr(checkpoints, "monotonic", lambda: next(times))


def test_recomputes_a_damaged_checkpoint(resume_shards, tmp_path):
    expected = resume_shards(lambda item: np.full(9, item))
    (path,) = tmp_path.rglob("000000000.zip")
    original = path.read_bytes()
    for seed in range(300):
        path.write_bytes(original)
        flip_bit(path, seed)
        np.testing.assert_array_equal(resume_shards(lambda item: np.full(9, item)), expected)


def test_restores_results_that_have_no_table(resume_shards):
    resume_shards(lambda item: {LOCI: LOCI.build_frame([{"start": item}])} if item % 2 else {})
    restored = resume_shards(lambda item: pytest.fail(f"Item {item} was computed again."))
    assert [tables and tables[LOCI]["start"].item() for tables in restored] == [{}, 1, {}, 3]
