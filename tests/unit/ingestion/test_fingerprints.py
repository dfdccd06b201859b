"""Manifests store these digests. If a value changes, existing cohorts and studies no longer recognize their inputs."""

import pytest

import cnvscale
from cnvscale.store.snapshot import Snapshot

STUDY = """
cohort = "cohort"
results = "results"
archived = "old"
corrected = "new"

[[ingest]]
calls = "new/*.tsv"
samples = "samples.tsv"
build = "GRCh37"
assign = "batch=1"
"""


@pytest.fixture(autouse=True)
def _write_inputs(write_file, tmp_path, monkeypatch):
    write_file("new/calls.tsv", "id\tchr\tstart\tend\ttype\na\t1\t1\t5000\tDEL\n")
    write_file("samples.tsv", "id\na\nb\n")
    write_file("study.toml", STUDY)
    monkeypatch.chdir(tmp_path)


def test_ingest_key_is_stable():
    cohort = cnvscale.ingest("cohort", calls="new/*.tsv", samples="samples.tsv", build="GRCh37", assign="batch=1")
    assert cohort.manifest.find_run("ingest").key[:16] == "0c861aa33974612a"


def test_study_digests_are_stable(tmp_path):
    cnvscale.run("study.toml")
    cohort = Snapshot.open(tmp_path / "cohort")
    state = cohort.manifest.study
    (batch,) = state.batches
    file_key, content, path_digests = cohort.read_part(batch.tables["study_files"][0]).row(0)
    assert state.key[:16] == "d644a9c5d701720d"
    assert batch.options_digest[:16] == "1a821b99d5492941"
    assert file_key[:16] == "6def6ab53a6f55b2"
    assert content[-16:] == "0ee4fc995513.tsv"
    assert path_digests == ["977dfd8bf83f3358", "11507a0e2f5e69d5", "cdb4ee2aea69cc6a"]
