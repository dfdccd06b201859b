"""The summaries that `meta-analyze` accepts and refuses, and its command line."""

import json
import shutil
from zipfile import ZipFile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import ingest_cohort
from tests.support.corruption import flip_bit
from tests.support.split_cohorts import (
    COHORT_NAMES,
    GENES,
    export_all_summaries,
    export_summaries,
    get_cohort,
    simulate_sample,
)

FILE_NAME = "disease.scan.summary.zip"
ROW_INDEX = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    """Each cohort's summaries of two traits by segments, and of one by genes."""
    export_all_summaries(directory := tmp_path_factory.mktemp("summaries"), trait="disease,measure")
    return export_all_summaries(directory, genes=GENES)


@pytest.fixture
def copied_directory(directories, tmp_path):
    return shutil.copytree(directories[0], tmp_path / "copy")


@pytest.fixture
def assert_refused(run_cli, tmp_path):
    def assert_error(message, *arguments):
        result = run_cli("meta-analyze", *arguments, "--out", "refused")
        assert (result.status, result.out) == (1, "")
        assert message in result.err
        assert not [path for path in (tmp_path / "refused").rglob("*") if path.is_file()]

    return assert_error


def ingest_changed_cohort(name, build="GRCh37", **columns):
    sample = simulate_sample()
    samples = sample.samples.filter(cohort=name).with_columns(**columns)
    return ingest_cohort(sample.calls.join(samples, "sample_id", "semi"), samples, build=build)


def test_command_line_prints_each_unit(run_cli):
    for name in COHORT_NAMES[:2]:
        cohort = get_cohort(name).root
        assert not run_cli("scan", cohort, "--trait", "disease", "--permutations", 0, "--out", f"{name}-scan").status
        assert not run_cli("call-recurrent", cohort, "--trait", "disease", "--out", f"{name}-scan").status
        assert "personal data" in run_cli("export", f"{name}-scan", "--format", "summary", "--out", name).err
    output = run_cli("meta-analyze", *COHORT_NAMES[:2], "--out", "results").out
    for expected in ("== meta-analyze recurrent ==", "16p11.2", "== meta-analyze ==", "Loci", "cohorts", "p_het"):
        assert expected in output
    output = run_cli("meta-analyze", "east-scan", f"north/{FILE_NAME}", "--out", "results").out
    assert "Loci" in output
    assert "Recurrent" not in output


def test_reruns_replace_only_their_own_analysis_and_traits(directories, tmp_path):
    first = cnvscale.meta_analyze(directories, out=tmp_path)
    expected = {table: rows.sort(pl.all()) for table, rows in first.items()}
    for table, rows in cnvscale.meta_analyze(directories[::-1], out=tmp_path).items():
        assert_frame_equal(rows.sort(pl.all()), expected[table])
    cnvscale.meta_analyze(directories, out=tmp_path, trait="MEAS*")
    results = cnvscale.meta_analyze(directories[:2], out=tmp_path, trait="disease", name="two", max_p=0.01)
    assert sorted(results.traits["analysis", "trait", "people"].rows()) == [
        ("meta-analyze", "disease", 2400),
        ("meta-analyze", "measure", 2400),
        ("meta-analyze genes", "disease", 2400),
        ("meta-analyze two", "disease", 1600),
        ("meta-analyze two genes", "disease", 1600),
    ]
    assert results.segments.filter(analysis="meta-analyze two")["p"].max() <= 0.01


def test_results_stores_give_the_result_of_their_summaries(directories):
    stores = [cnvscale.scan(get_cohort(name), trait="disease,measure", permutations=0) for name in COHORT_NAMES]
    results, expected = (cnvscale.meta_analyze(each, trait="measure") for each in (stores, directories))
    assert_frame_equal(results.segments, expected.segments)
    assert results.traits["cohorts"].item() == "cohort_1,cohort_2,cohort_3"
    with pytest.raises(InputError, match=r"--trait 'height' matches nothing\. Choose from 'disease', 'measure'"):
        cnvscale.meta_analyze(stores, trait="height")


def test_analysis_selects_among_the_scans_of_a_cohort(directories, copied_directory, caplog):
    export_summaries(get_cohort("east"), copied_directory, name="adjusted", covariates="age")
    with pytest.raises(InputError, match="select one with --analysis"):
        cnvscale.meta_analyze([copied_directory, directories[1]])
    sources = [copied_directory, directories[1], directories[2] / "disease.scan-genes.summary.zip"]
    assert set(cnvscale.meta_analyze(sources, analysis="scan").traits["cohorts"]) == {"copy,north"}
    assert "Skipped input 3" in caplog.text


def test_unusual_trait_and_directory_names(tmp_path, caplog):
    caplog.set_level("ERROR", "cnvscale")  # pytest-xdist cannot send a captured log that is not valid UTF-8.
    traits = ["../Größe [cm]", "A*", "x" * 300]
    names = ["UK Biobank [v2]/out", "München*/out", "caf\udce9/out"]
    for cohort_name, name in zip(COHORT_NAMES, names, strict=True):
        cohort = ingest_changed_cohort(cohort_name, **{trait: pl.col("measure") for trait in traits})
        export_summaries(cohort, tmp_path / name, trait=traits)
    results = cnvscale.meta_analyze([tmp_path / name for name in names])
    assert sorted(results.loci["trait"]) == sorted(traits)
    assert set(results.cohort_effects["cohort"]) == {*names[:2], r"caf\udce9/out"}


def test_subgroups_of_one_store_are_named_by_their_analyses(tmp_path):
    for sex in ("male", "female"):
        export_summaries(get_cohort(None), tmp_path / "all", trait="disease,measure", where=f"sex = '{sex}'", name=sex)
    assert set(cnvscale.meta_analyze(tmp_path / "all").traits["cohorts"]) == {"all/female,all/male"}


def test_summary_has_no_sample_id(tmp_path):
    sample, rename = simulate_sample(), pl.format("SECRET{}", "sample_id").alias("sample_id")
    cohort = ingest_cohort(sample.calls.with_columns(rename), sample.samples.with_columns(rename))
    options = {"trait": "disease,measure", "where": "sample_id <> 'SECRETp1'", "remove": ["SECRETp2"]}
    for command in ("scan", "call_recurrent"):
        export_summaries(cohort, tmp_path, command, **options)
    paths = list(tmp_path.iterdir())
    assert len(paths) == 4
    for path in paths:
        with ZipFile(path) as archive:
            for name in archive.namelist():
                content = archive.read(name)
                assert "SECRET" not in (content.decode() if "json" in name else pl.read_parquet(content).write_json())


def test_export_refuses_incomplete_rows(run_cli, assert_refused, directories, tmp_path):
    cnvscale.scan(get_cohort("east"), trait="disease", permutations=0, max_p=0.01, out=tmp_path / "filtered")
    assert "again with --max-p 1" in run_cli("export", "filtered", "--format", "summary", "--out", "summaries").err
    assert "would bias" in run_cli("export", "filtered", "--format", "summary", "--min-count", 5, "--out", "x").err
    assert not (tmp_path / "summaries").exists()
    assert_refused(f"of {tmp_path / 'filtered'}", "filtered", directories[1])


@pytest.mark.parametrize(
    ("message", "changes", "options"),
    [
        ("different genome builds", {"build": "GRCh38"}, {}),
        ("different transforms of 'measure'", {}, {"trait": "measure", "transform": "none"}),
        ("different case codings of 'disease'", {}, {"case": "0"}),
        ("different case codings of 'disease'", {"disease": pl.col("disease") + 1}, {}),
        ("different kinds of the trait 'disease'", {}, {"exit_time": "exit_age"}),
    ],
)
def test_incompatible_summaries_are_refused(assert_refused, directories, tmp_path, message, changes, options):
    other = export_summaries(ingest_changed_cohort("north", **changes), tmp_path / "other", **options)
    assert_refused(message, directories[0], other)


def test_inputs_that_are_not_summaries_are_refused(assert_refused, directories, write_file):
    assert_refused("needs two cohorts", directories[0])
    assert_refused("There is no file", directories[0], "absent")
    assert_refused("is not a summary", directories[0], path := write_file("text/results.tsv", "chrom\tp\n"))
    assert_refused("has no file *.summary.zip", directories[0], path.parent)
    assert_refused("cohort", directories[0], get_cohort("north").root)
    assert_refused("matches nothing", *directories, "--trait", "height")


@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
def test_truncated_summary_is_refused(assert_refused, directories, copied_directory, fraction):
    content = (path := copied_directory / FILE_NAME).read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    assert_refused(f"{path} is damaged", copied_directory, *directories[1:])


@pytest.mark.parametrize("seed", range(3))
def test_damage_to_the_last_analysis_leaves_no_result(assert_refused, directories, copied_directory, seed):
    flip_bit(path := copied_directory / FILE_NAME, seed)
    assert_refused(f"{path} is damaged", copied_directory, *directories[1:])


def test_newer_format_is_refused(assert_refused, directories, tmp_path):
    with ZipFile(path := tmp_path / FILE_NAME, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format_version": 99}))
    assert_refused("summary format 99", path, *directories)


def test_copied_summary_is_refused(assert_refused, directories, copied_directory):
    assert_refused("same cohort", *directories, copied_directory)
    assert_refused("same cohort", *directories, directories[0])


@pytest.mark.parametrize("options", [{"covariates": "age"}, {"permutations": 19, "seed": 5}, {"where": "age > 50"}])
def test_rescanned_cohort_is_refused(assert_refused, directories, tmp_path, options):
    assert_refused("same cohort", directories[0], export_summaries(get_cohort("east"), tmp_path / "again", **options))


def test_cohort_that_was_ingested_again_is_refused(assert_refused, directories, tmp_path):
    cohort = ingest_changed_cohort("east", bmi=pl.when(ROW_INDEX > 20).then(ROW_INDEX % 17))
    assert_refused("same cohort", directories[0], export_summaries(cohort, tmp_path / "again"))
    assert_refused("same cohort", directories[0], export_summaries(cohort, tmp_path / "again", covariates="bmi"))


@pytest.mark.parametrize("trait", ["disease", "measure"])
def test_grown_cohort_is_refused(assert_refused, directories, tmp_path, trait):
    grown = export_summaries(get_cohort(None), tmp_path / "grown", trait=trait, covariates="age")
    assert_refused("same cohort", directories[0], grown)


def test_only_intersecting_cohorts_get_a_warning(directories, tmp_path, caplog):
    cnvscale.meta_analyze(directories)
    assert "share samples" not in caplog.text
    cohort = simulate_sample().ingest_subset(ROW_INDEX < 1000)
    cnvscale.meta_analyze([directories[0], export_summaries(cohort, tmp_path)])
    assert "share samples" in caplog.text


def test_cohorts_with_the_same_sample_ids_and_breakpoints_are_accepted(directories, tmp_path, caplog):
    sample = simulate_sample()
    samples = sample.samples.filter(cohort="east").with_columns(pl.col("disease").shuffle(0))
    calls = sample.calls.join(samples, "sample_id", "semi")
    other = export_summaries(ingest_cohort(calls, samples), tmp_path)
    assert cnvscale.meta_analyze([directories[0] / FILE_NAME, other]).traits["people"].item() == 1600
    assert "share samples" not in caplog.text
