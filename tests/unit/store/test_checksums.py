"""Damage to a store is an error that names the file, and never a changed result or a traceback."""

import os
import shutil
from pathlib import Path

import pytest

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.corruption import flip_bit


@pytest.fixture
def cohort(tmp_path):
    return ingest_cohort(
        create_carrier_calls(range(8)), create_samples(20, disease=[1] * 10 + [0] * 10), tmp_path / "cohort"
    )


@pytest.mark.parametrize("pattern", ["tables/calls/*/*", "tables/samples/*/*", "manifests/*"])
def test_flipped_bit_fails_scan_and_verification(cohort, run_cli, pattern):
    (path,) = cohort.root.glob(pattern)
    original = path.read_bytes()
    for seed in range(20):
        flip_bit(path, seed)
        for arguments in (("scan", "cohort", "--trait", "disease", "--out", "results"), ("verify-store", "cohort")):
            result = run_cli(*arguments)
            assert result.status == 1
            assert path.name in result.err
        path.write_bytes(original)
    assert run_cli("verify-store", "cohort").status == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ("query", "results", "select p from SEGMENTS"),
        ("export", "results", "--out", "tables"),
        ("report", "results", "--out", "report.html"),
        ("withdraw", "cohort", "--id", "p0", "--results", "results"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_every_reader_of_results_verifies_checksums(cohort, run_cli, tmp_path, arguments):
    flip_bit(cnvscale.scan(cohort, trait="disease", out=tmp_path / "results").list_files("segments")[0], 0)
    assert "does not match its checksum" in run_cli(*arguments).err
    assert run_cli("query", "results", "select count(*) from traits").status == 0


def test_verification_lists_damage_in_earlier_snapshots(cohort, run_cli):
    for age in range(3):
        cnvscale.ingest(cohort.root, samples=create_samples(20, age=[age] * 20))
    (samples,), (calls,) = cohort.list_files("samples"), cohort.list_files("calls")
    flip_bit(samples, 0)
    shutil.rmtree(calls.parent)
    (cohort.root / "manifests/00000002.json").write_text("{")
    (cohort.root / "manifests/00000003.json").unlink()
    lines = run_cli("verify-store", "cohort").err.splitlines()[1:]
    assert [line.split(maxsplit=1) for line in lines] == [
        ["manifests/00000002.json", "is not a valid manifest"],
        ["manifests/00000003.json", "is missing"],
        [str(calls.relative_to(cohort.root)), "is missing"],
        [str(samples.relative_to(cohort.root)), "does not match its checksum"],
    ]


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")
def test_parts_and_their_directories_are_synced_before_the_manifest(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced.append(str(Path(f"/proc/self/fd/{descriptor}").readlink()))
    )
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(2), tmp_path / "cohort")
    synced = [Path(path.partition("#")[0]) for path in synced]
    commit_index = synced.index(cohort.root / "manifests/00000001.json")
    for path in cohort.root.glob("tables/*/*/*"):
        assert {path, *path.parents[:4]} <= set(synced[:commit_index])
    assert cohort.root / "manifests" in synced[commit_index:]
