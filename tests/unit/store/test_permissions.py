"""Other users get no access, and a store's group access carries over to its new files."""

import os
import stat

import pytest

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.studies import Study


@pytest.fixture(autouse=True)
def _default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def list_modes(directory):
    return {stat.S_IMODE(path.stat().st_mode) for path in (directory, *directory.rglob("*"))}


def test_no_output_is_readable_by_other_users(tmp_path):
    study = Study(tmp_path, people=300).add_batch()
    study.run()
    cnvscale.export(study.cohort, out=tmp_path / "export/tables")
    cnvscale.report(study.results, out=tmp_path / "export/report.html", figures=tmp_path / "export/figures")
    for directory in (study.cohort, study.results, tmp_path / "export"):
        assert list_modes(directory) == {0o640, 0o750}


@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o600, 0o700), (0o640, 0o750), (0o660, 0o2770)])
@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_later_writes_keep_the_group_access(tmp_path, file_mode, directory_mode, umask):
    cohort = ingest_cohort(create_carrier_calls([0, 1]), create_samples(4), tmp_path / "cohort")
    group_id = 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    for path in (cohort.root, *cohort.root.rglob("*")):
        os.chown(path, -1, group_id)
        path.chmod(directory_mode if path.is_dir() else file_mode)
    os.umask(umask)
    cnvscale.withdraw(cohort.root, id="p0")
    ingest_cohort(create_carrier_calls([2]), (), cohort.root)
    assert list_modes(cohort.root) == {file_mode, directory_mode}
    assert {path.stat().st_gid for path in cohort.root.rglob("*")} == {group_id}


def test_new_store_in_shared_directory_is_group_writable(tmp_path):
    (tmp_path / "cohort").mkdir()
    (tmp_path / "cohort").chmod(0o2770)
    assert list_modes(ingest_cohort(create_carrier_calls([0]), create_samples(2), tmp_path / "cohort").root) == {
        0o660,
        0o2770,
    }


def test_overwritten_export_keeps_its_mode(tmp_path):
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(2))
    path = cnvscale.export(cohort, out=tmp_path)["calls"]
    path.chmod(0o600)
    cnvscale.export(cohort, out=tmp_path, overwrite=True)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
