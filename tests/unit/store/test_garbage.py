"""A store deletes only its own files, including all that killed commands left."""

import shutil

import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.studies import STUDY, Study, find_files_with_id

USER_FILES = (
    "tables/Table1.csv",
    "tables/segments/notes.txt",
    "tables/segments/v1/part-00000.parquet",
    "tables/spark/0123456789ab/part-00000.parquet",
    "work/reads.bam",
    "work/2024/01.zip",
    "work/3f/0123456789abcdef0123456789abcd/out.txt",
    "work/training-1/state.pt",
    "manifests/array.json",
)
ORPHANED_FILES = (
    "tables/segments/0123456789ab/part-00000.parquet",
    "tables/segments/0123456789ab/part-00001.parquet#7",
    "tables/lease-0123456789ab/lease",
    "manifests/00000009.json#7",
    f"work/{'a' * 32}/tables/segments/0123456789ab/part-00000000.parquet",
    f"work/{'a' * 32}/{'b' * 16}-1/000000000.zip",
    f"work/training-{'c' * 32}/checkpoint_1/state.pt",
)


def create_files(directory, paths):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(path)


def list_existing(directory, paths):
    return tuple(path for path in paths if (directory / path).exists())


@pytest.fixture
def cohort(tmp_path):
    return ingest_cohort(
        create_carrier_calls([0, 1, 2]), create_samples(6, disease=[1, 1, 1, 0, 0, 0]), tmp_path / "cohort"
    )


@pytest.mark.parametrize("command", ["clean", "withdraw"])
def test_deletes_orphaned_files_and_keeps_user_files(cohort, tmp_path, command):
    project = tmp_path / "project"
    create_files(project, USER_FILES)
    cnvscale.scan(cohort, trait="disease", out=project)
    for directory in (project, cohort.root):
        create_files(directory, USER_FILES + ORPHANED_FILES)
    if command == "clean":
        assert [cnvscale.clean(store, keep=1) for store in (project, cohort.root)] == [len(ORPHANED_FILES)] * 2
    else:
        cnvscale.withdraw(cohort, id="p5", results=project)
    for directory in (project, cohort.root):
        assert list_existing(directory, USER_FILES + ORPHANED_FILES) == USER_FILES


@pytest.mark.parametrize("link", ["work", "tables/segments/0123456789ab"])
def test_does_not_follow_symbolic_links(cohort, tmp_path, link):
    create_files(tmp_path / "other", USER_FILES + ORPHANED_FILES)
    results = cnvscale.scan(cohort, trait="disease", out=tmp_path / "results")
    (results.root / link).symlink_to(tmp_path / "other" / link)
    assert cnvscale.clean(results.root) == 0
    cnvscale.withdraw(cohort, id="p5", results=results.root)
    assert list_existing(tmp_path / "other", USER_FILES + ORPHANED_FILES) == USER_FILES + ORPHANED_FILES


def test_withdrawal_fails_until_data_behind_a_link_is_deleted(cohort, tmp_path):
    shutil.move(cohort.root / "tables", tmp_path / "disk")
    (cohort.root / "tables").symlink_to(tmp_path / "disk")
    for _ in range(2):
        with pytest.raises(InputError, match=r"2 files with withdrawn data are behind a symbolic link"):
            cnvscale.withdraw(cohort.root, id="p0")
    for path in find_files_with_id("p0", tmp_path / "disk"):
        path.unlink()
    assert cnvscale.withdraw(cohort.root, id="p0").calls.height == 2


def test_study_keeps_inputs_inside_its_results_directory(tmp_path):
    study, text = Study(tmp_path / "work", people=300).add_batch(), STUDY.replace('"results"', '"."')
    for name in ("withdrawn.txt", f"{study.calls_directory.name}/*.tsv", "samples.tsv"):
        text = text.replace(f'"{name}"', f'"work/{name}"')
    (tmp_path / "study.toml").write_text(text)
    for count in (1, 2):
        (study.directory / "withdrawn.txt").write_text("\n".join(study.added_batches[0]["sample_id"][:count]))
        inputs = {path: path.read_bytes() for path in study.directory.rglob("*.*")}
        assert cnvscale.run(tmp_path / "study.toml").traits["people"].item() == study.added_batches[0].height - count
        assert {path: path.read_bytes() for path in study.directory.rglob("*.*")} == inputs


def test_study_neither_overwrites_nor_deletes_a_user_html_file(tmp_path):
    study = Study(tmp_path, people=1500, core_carriers=300).add_batch()
    create_files(study.results, ["report.html"])
    with pytest.raises(InputError, match="not a cnvscale report"):
        study.run()
    study.add_setting('report = "custom.html"')
    study.run()
    assert "Each line is a call" in (tmp_path / "custom.html").read_text()
    cnvscale.withdraw(study.cohort, id=study.added_batches[0]["sample_id"][0], results=study.results)
    assert (study.results / "report.html").read_text() == "report.html"
    assert "Each line is a call" not in (tmp_path / "custom.html").read_text()


def test_simulate_overwrites_only_its_own_output(tmp_path):
    for seed in range(2):
        cnvscale.simulate(tmp_path, people=50, seed=seed)
    (tmp_path / "samples.tsv").write_text("real data")
    with pytest.raises(InputError, match="has changed since"):
        cnvscale.simulate(tmp_path, people=50)
    assert (tmp_path / "samples.tsv").read_text() == "real data"
