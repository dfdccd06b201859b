"""`clean` deletes only unreferenced files, and invalidates concurrent writers."""

import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.options.study import DiffOptions
from cnvscale.store.results import open_result_store
from cnvscale.store.transaction import CommitConflict, open_transaction
from cnvscale.tables import DEEP_SCORES, INTAKE
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort


@pytest.fixture
def cohort(tmp_path):
    samples = create_samples(5, disease=[1, 1, 0, 0, 0])
    return ingest_cohort(create_carrier_calls([0, 1, 2]), samples, tmp_path / "cohort")


def test_keeps_the_requested_snapshots_and_foreign_files(cohort):
    for age in range(3):
        latest = cnvscale.ingest(cohort.root, samples=create_samples(5, age=[age] * 5))
    (cohort.root / "notes.txt").write_text("mine")
    assert cnvscale.clean(cohort.root) == 0
    assert cnvscale.clean(cohort.root, keep=2) == 4
    assert {snapshot.samples["age"][0] for snapshot in latest.open_latest().iterate_history()} == {1, 2}
    assert (cohort.root / "notes.txt").exists()
    with pytest.raises(InputError, match="Open it again"):
        cohort["samples"]


def test_concurrent_writer_cannot_commit_after_clean(cohort, tmp_path):
    with open_transaction(cohort) as writer:
        part = writer.write_part(INTAKE, INTAKE.build_frame([]))
        cnvscale.clean(cohort.root, keep=1)
        with pytest.raises(CommitConflict):
            writer.commit(cohort, {"intake": [part]})
    results = cnvscale.scan(cohort.root, trait="disease", out=tmp_path / "results")
    with open_result_store(results.root, "score", None) as stale_writer:
        stale_writer.write_partition(DEEP_SCORES, DEEP_SCORES.build_frame([]))
        cnvscale.clean(results.root)
        with pytest.raises(CommitConflict):
            stale_writer.commit_partitions(DiffOptions(results=None), [])
