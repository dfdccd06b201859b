"""A name that exists is literal, on a disk and on S3."""

import pytest
from obstore.store import LocalStore

from cnvscale import InputError
from cnvscale.locations import S3Url
from cnvscale.store.files.sources import list_file_versions
from tests.support.cohorts import create_calls, create_samples, get_stored_calls, ingest_cohort

FILES = [
    *("freeze[2]/calls1.tsv", "freeze2/calls1.tsv", "freeze2/other.tsv"),
    *("a*/calls1.tsv", "a?/calls1.tsv", "ab/calls1.tsv"),
    *("batch1/x.tsv", "batch2/x.tsv", "batch3/x.tsv", "batch1/v[1]/y.tsv", "batch1/v1/y.tsv", "batch2/v1/y.tsv"),
]


@pytest.fixture(params=["disk", "s3"])
def match_files(request, tmp_path, monkeypatch):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    # Only listings are needed, so a local store substitutes for the client of a prefix.
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(
        "cnvscale.store.files.remote.create_client",
        lambda url: LocalStore(tmp_path / (url.key if (tmp_path / url.key).is_dir() else "empty")),
    )
    root = tmp_path if request.param == "disk" else S3Url("s3://bucket")
    return lambda pattern: [str(path).removeprefix(f"{root}/") for path in list_file_versions([root / pattern])]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("freeze[2]/calls*.tsv", ["freeze[2]/calls1.tsv"]),
        ("freeze[2]/calls1.tsv", ["freeze[2]/calls1.tsv"]),
        ("freeze[2]/**", ["freeze[2]/calls1.tsv"]),
        ("a*/*.tsv", ["a*/calls1.tsv"]),
        ("a?/*.tsv", ["a?/calls1.tsv"]),
        ("batch[12]/*.tsv", ["batch1/x.tsv", "batch2/x.tsv"]),
        ("batch*/v[1]/*.tsv", ["batch1/v[1]/y.tsv", "batch2/v1/y.tsv"]),
        ("**/y.tsv", ["batch1/v1/y.tsv", "batch1/v[1]/y.tsv", "batch2/v1/y.tsv"]),
        ("batch2/**/*.tsv", ["batch2/v1/y.tsv", "batch2/x.tsv"]),
    ],
)
def test_existing_names_are_literal_and_other_names_are_patterns(match_files, pattern, expected):
    assert match_files(pattern) == expected


@pytest.mark.parametrize("pattern", ["freeze[2]/other.tsv", "freeze[2]/oth*.tsv"])
def test_existing_directory_does_not_fall_back_to_a_pattern(match_files, pattern):
    with pytest.raises(InputError, match="There is no file"):
        match_files(pattern)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_working_directory_is_not_a_pattern(tmp_path, monkeypatch, extension):
    for directory, chrom in (("freeze[2]", "1"), ("freeze2", "2")):
        (tmp_path / directory).mkdir()
        calls = create_calls(("p0", chrom, 1001, 9000, "DEL"))
        getattr(calls, f"write_{extension}")(tmp_path / directory / f"calls1.{extension}")
    monkeypatch.chdir(tmp_path / "freeze[2]")
    cohort = ingest_cohort(f"calls*.{extension}", create_samples(1), "cohort")
    assert get_stored_calls(cohort, "chrom") == [("1",)]
