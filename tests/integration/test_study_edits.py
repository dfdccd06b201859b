"""After an edit, `run` gives the tables of a first run, or raises and changes no file."""

import shutil

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.pipeline.study import batches as study_batches
from cnvscale.pipeline.study import runner
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import (
    create_calls,
    create_carrier_calls,
    create_samples,
    get_stored_calls,
    read_directory,
    to_one_based,
)
from tests.support.studies import STUDY, Study, assert_same_tables, copy_inputs


@pytest.fixture(autouse=True)
def _skip_report(monkeypatch):
    monkeypatch.setattr(runner, "update_report", lambda results, _: results)


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path / "study", people=600)
    for _ in range(2):
        study.add_batch().run()
    return study


@pytest.fixture
def parsed_files(monkeypatch):
    names, read_batch = [], study_batches.read_batch
    monkeypatch.setattr(
        study_batches,
        "read_batch",
        lambda paths, *arguments: names.extend(path.name for path in paths) or read_batch(paths, *arguments),
    )
    return names


def edit_table(path, transform):
    transform(pl.read_csv(path, separator="\t", infer_schema=False)).write_csv(path, separator="\t")


def assert_equals_first_run(study, inputs=None):
    results = study.run()
    first = inputs or copy_inputs(study.directory)
    assert_same_tables(results, cnvscale.run(first / "study.toml"))
    assert_same_tables(Snapshot.open(study.cohort), Snapshot.open(first / "cohort"))
    return results


def assert_raises_without_changes(study, message):
    before = read_directory(study.directory)
    with pytest.raises(InputError, match=message):
        study.run()
    assert read_directory(study.directory) == before


@pytest.mark.parametrize(
    "edit", ["remove non-carriers", "add non-carriers", "remove batch", "rename trait", "empty a column"]
)
def test_applies_a_sample_table_edit_without_parsing_calls(study, parsed_files, edit):
    carriers, previous = study.calls["sample_id"].implode(), Snapshot.open(study.results).traits
    transforms = {
        "remove non-carriers": lambda rows: rows.filter(pl.col("sample_id").is_in(carriers)),
        "add non-carriers": lambda rows: pl.concat([rows, rows.with_columns(sample_id="new" + pl.col("sample_id"))]),
        "remove batch": lambda rows: rows.drop("batch"),
        "rename trait": lambda rows: rows.rename({"disease": "disease_v2"}),
        "empty a column": lambda rows: rows.with_columns(sex=None),
    }
    edit_table(study.directory / "samples.tsv", transforms[edit])
    if edit == "rename trait":
        assert_raises_without_changes(study, "'disease' is not a sample column")
        study.replace_text('"disease"', '"disease*"')
    assert not study.run().traits.equals(previous)
    assert not parsed_files or edit == "empty a column"
    assert_equals_first_run(study)


def test_sex_correction_retypes_x_and_parses_only_the_affected_batch(study, parsed_files):
    female = study.added_batches[0].filter(sex="female")["sample_id"][0]
    calls = create_calls((female, "X", 90_000_001, 90_050_000, "1"), (female, "X", 95_000_001, 95_050_000, "2"))
    to_one_based(calls).rename({"type": "cn"}).write_csv(study.calls_directory / "x.tsv", separator="\t")
    study.run()
    parsed_files.clear()
    edit_table(
        study.directory / "samples.tsv",
        lambda rows: rows.with_columns(sex=pl.when(sample_id=female).then(pl.lit("male")).otherwise("sex")),
    )
    study.run()
    cohort = Snapshot.open(study.cohort)
    assert cohort.calls.filter(sample_id=female, chrom="X").select("start", "type").rows() == [(95_000_000, "DUP")]
    assert "X" in cohort.samples.filter(sample_id=female)["assayed_chromosomes"].item()
    assert parsed_files == ["x.tsv"]
    assert_equals_first_run(study)


def test_rejects_removing_a_carrier_from_the_sample_table(study):
    carrier = study.calls.join(study.added_batches[0], "sample_id", "semi")["sample_id"][0]
    edit_table(study.directory / "samples.tsv", lambda rows: rows.filter(pl.col("sample_id") != carrier))
    assert_raises_without_changes(study, f"not in the sample table: '{carrier}'")


@pytest.mark.parametrize("is_deleted", [True, False])
def test_removes_the_calls_of_a_retracted_file(study, is_deleted):
    if is_deleted:
        (study.calls_directory / "1.tsv").unlink()
        assert_raises_without_changes(study, "`archived`.*`retracted`")
    study.add_setting('retracted = "batches/1.tsv"')
    assert_equals_first_run(study)
    assert Snapshot.open(study.cohort).calls.height == study.calls.join(study.added_batches[1], "sample_id").height
    assert Snapshot.open(study.cohort).calls.join(study.added_batches[0], "sample_id", "semi").is_empty()


def test_keeps_archived_calls_across_new_batches_edits_and_withdrawal(study):
    study.add_batch()
    carrier = study.calls.join(study.added_batches[0], "sample_id", "semi")["sample_id"][0]
    (study.directory / "withdrawn.txt").write_text(carrier)
    edit_table(study.directory / "samples.tsv", lambda rows: rows.drop("batch"))
    with_all_files = copy_inputs(study.directory)
    for name in "12":
        (study.calls_directory / f"{name}.tsv").unlink()
    assert_raises_without_changes(study, "`archived`")
    study.add_setting('archived = "batches"')
    assert_equals_first_run(study, with_all_files)
    expected = get_stored_calls(Snapshot.open(study.cohort))
    shutil.rmtree(study.calls_directory)
    cnvscale.clean(study.cohort, keep=1)
    study.run()
    assert get_stored_calls(Snapshot.open(study.cohort)) == expected
    study.replace_text("build", "zero_based = true\nbuild")
    assert_raises_without_changes(study, "Restore them")


@pytest.mark.parametrize("change", ["rename", "copy", "split", "move study"])
def test_accepts_renamed_copied_split_and_moved_files(study, change):
    path = study.calls_directory / "1.tsv"
    header, *rows = path.read_text().splitlines(keepends=True)
    if change == "rename":
        path.rename(path.with_name("first.tsv"))
    elif change == "copy":
        shutil.copy(path, path.with_name("1 copy.tsv"))
        assert_equals_first_run(study)
        path.unlink()
    elif change == "split":
        path.unlink()
        for offset in range(2):
            path.with_name(f"1-{offset}.tsv").write_text("".join([header, *rows[offset::2]]))
    else:
        moved = study.directory.rename(study.directory.with_name("moved"))
        before = read_directory(moved)
        cnvscale.run(moved / "study.toml")
        assert read_directory(moved) == before
        moved.rename(study.directory)
    assert_equals_first_run(study)


def test_rewritten_file_that_loses_most_carriers_requires_corrected(study):
    edit_table(study.calls_directory / "2.tsv", lambda rows: rows.head(4))
    assert_raises_without_changes(study, r"2\.tsv has changed.*`corrected`")
    study.add_setting('corrected = "batches/2.tsv"')
    assert_equals_first_run(study)


def test_later_ingest_table_replaces_calls_until_it_is_removed(study):
    original = get_stored_calls(Snapshot.open(study.cohort))
    call = study.calls.join(study.added_batches[0], "sample_id", "semi").head(1)
    to_one_based(call).with_columns(pl.col("end") + 5).write_csv(study.directory / "correction.tsv", separator="\t")
    table = '[[ingest]]\ncalls = "correction.tsv"\nbuild = "GRCh37"\n'
    study.replace_text("[scan]", f"{table}[scan]")
    assert_raises_without_changes(study, r"\[\[ingest\]\] 2: 1 calls overlap.*`replace`.*`append`")
    study.replace_text(table, table := f"{table}replace = true\n")
    assert_equals_first_run(study)
    assert Snapshot.open(study.cohort).calls.join(call, "sample_id", "semi")["end"].to_list() == [call["end"][0] + 5]
    study.replace_text(table, "")
    study.add_setting('retracted = "correction.tsv"')
    study.run()
    assert get_stored_calls(Snapshot.open(study.cohort)) == original


def test_manually_ingested_data_require_untracked_data(study):
    extra = create_samples(4, disease=[1, 0, 1, 0], sex=["M"] * 4)
    cnvscale.ingest(study.cohort, calls=create_carrier_calls([0]), samples=extra, build="GRCh37")
    with_extra = Snapshot.open(study.cohort)
    assert_raises_without_changes(study, "1 calls and samples.*`untracked_data`")
    study.add_setting('untracked_data = "keep"')
    study.run()
    cohort = Snapshot.open(study.cohort)
    assert get_stored_calls(cohort) == get_stored_calls(with_extra)
    assert cohort.samples.equals(with_extra.samples.select(cohort.samples.columns))
    assert study.add_batch().run().traits["people"].item() == 604
    study.replace_text('untracked_data = "keep"', "")
    assert_raises_without_changes(study, "`untracked_data`")
    study.add_setting('untracked_data = "drop"')
    assert_equals_first_run(study)


def test_accepts_a_cohort_manually_ingested_from_the_study_files(tmp_path):
    study = Study(tmp_path / "study", people=300).add_batch()
    cnvscale.ingest(study.cohort, calls=study.calls_directory / "1.tsv", samples=study.added_batches[0], build="hg19")
    assert_equals_first_run(study.add_batch())


def test_rejects_equal_base_names_across_batches(tmp_path, write_file):
    write_file("samples.tsv", "id\ns1\ns2\n")
    text = 'cohort = "c"\nresults = "r"\n[[ingest]]\ncalls = "*/*.bed"\nsamples = "samples.tsv"\nbuild = "hg19"'
    write_file("a/s1.bed", "chr1\t100\t5000\tDEL\n")
    cnvscale.run(write_file("study.toml", text))
    write_file("b/s1.bed", "chr2\t100\t5000\tDEL\n")
    with pytest.raises(InputError, match="may be different samples"):
        cnvscale.run(tmp_path / "study.toml")


def test_vcf_non_carrier_can_be_removed_from_and_added_to_the_sample_table(tmp_path, write_file):
    header = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    header += '##INFO=<ID=END,Number=1,Type=Integer,Description="">\n'
    header += "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\n"
    write_file("calls.vcf", header + "1\t100\t.\tN\t<DEL>\t.\t.\tEND=5000\tGT\t0/1\t0/0\t0/0\n")
    path = write_file(
        "study.toml", STUDY.replace("batches/*.tsv", "calls.vcf").replace('withdrawn = "withdrawn.txt"', "")
    )
    for rows in (["a\t1", "b\t0"], ["a\t1", "b\t0", "c\t0"], ["a\t1", "c\t0"]):
        write_file("samples.tsv", "\n".join(["id\tdisease", *rows]))
        assert cnvscale.run(path).traits["people"].item() == len(rows)


@pytest.mark.parametrize(("entry", "message"), [("batches/l.tsv", "neither an input"), ("*/1.tsv", "not patterns")])
def test_rejects_a_retraction_that_matches_no_file(study, entry, message):
    study.add_setting(f'retracted = "{entry}"')
    assert_raises_without_changes(study, message)


def test_retracting_a_directory_excludes_its_sample_table(tmp_path, write_file):
    for name in "ab":
        write_file(f"{name}/samples.tsv", f"id\n{name}1\n{name}2\n")
        write_file(f"{name}/calls.tsv", f"id,chr,start,end,type\n{name}1,1,1,5000,DEL\n")
    text = 'cohort = "c"\nresults = "r"\n[[ingest]]\ncalls = "*/calls.tsv"\nsamples = "*/samples.tsv"\nbuild = "hg19"'
    for prefix in ("", 'retracted = "a"\n'):
        cnvscale.run(write_file("study.toml", prefix + text))
    assert Snapshot.open(tmp_path / "c").samples["sample_id"].to_list() == ["b1", "b2"]


def test_renamed_file_is_not_treated_as_archived(study, parsed_files):
    study.add_setting('archived = "batches"')
    path = (study.calls_directory / "1.tsv").rename(study.calls_directory / "first.tsv")
    study.run()
    assert not parsed_files
    edit_table(path, lambda rows: rows.with_columns(pl.col("end").cast(pl.Int64) + 1))
    assert_equals_first_run(study)


def test_rejects_a_run_that_would_restore_manually_removed_calls(study):
    path = study.directory / "fewer.tsv"
    calls = study.calls.join(study.added_batches[0], "sample_id", "semi").unique("sample_id")
    to_one_based(calls).write_csv(path, separator="\t")
    expected = get_stored_calls(cnvscale.ingest(study.cohort, calls=path, build="hg19", replace=True))
    assert_raises_without_changes(study, "which this run would restore")
    study.replace_text("[scan]", '[[ingest]]\ncalls = "fewer.tsv"\nbuild = "hg19"\nreplace = true\n[scan]')
    study.run()
    assert get_stored_calls(Snapshot.open(study.cohort)) == expected


def test_untracked_call_becomes_tracked_when_the_study_matches_its_file(study):
    expected, path = get_stored_calls(Snapshot.open(study.cohort)), study.directory / "extra.tsv"
    to_one_based(create_calls((study.added_batches[0]["sample_id"][0], "1", 1, 5000, "DEL"))).write_csv(
        path, separator="\t"
    )
    cnvscale.ingest(study.cohort, calls=path, build="hg19")
    study.add_setting('untracked_data = "keep"')
    study.run()
    path.rename(study.calls_directory / "extra.tsv")
    study.run()
    study.add_setting('retracted = "batches/extra.tsv"')
    study.run()
    assert get_stored_calls(Snapshot.open(study.cohort)) == expected
