"""Missing genotypes are stored by sample, and follow replacement, withdrawal and the edits of a study."""

import random
import shutil
from pathlib import Path

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import create_carrier_calls, create_samples, get_missing_runs, ingest_cohort, read_directory
from tests.support.studies import assert_same_tables, copy_inputs, find_files_with_id
from tests.support.writers import build_vcf_header

SAMPLES = create_samples(12, sex=["M"] * 6 + ["F"] * 6)
STUDY = """cohort = "cohort"
results = "results"
withdrawn = "withdrawn.txt"

[[ingest]]
calls = "*.vcf"
samples = "samples.tsv"
build = "GRCh37"
"""


@pytest.fixture
def write_vcf(write_file):
    def write_records(name, indices, *records):
        """Each record is (chrom, start, ALT, FILTER, genotypes), with a character of `01.` for each sample."""
        lines = (
            "\t".join([chrom, str(start), ".", "N", alt, ".", filters, f"END={start + 8000}", "GT", *genotypes]) + "\n"
            for chrom, start, alt, filters, genotypes in records
        )
        return write_file(name, build_vcf_header([f"p{index}" for index in indices]) + "".join(lines))

    return write_records


@pytest.fixture
def ingest(tmp_path):
    return lambda calls, samples=SAMPLES, **options: ingest_cohort(calls, samples, tmp_path / "cohort", **options)


@pytest.fixture
def run_study(tmp_path, write_file):
    """Return a function that runs the study in `study/`, and compares its cohort with that of a first run."""
    write_file("study/study.toml", STUDY)
    write_file("study/withdrawn.txt", "")
    write_file("study/samples.tsv", SAMPLES.write_csv(separator="\t"))

    def run_and_compare():
        directories = tmp_path / "study", copy_inputs(tmp_path / "study")
        for directory in directories:
            cnvscale.run(directory / "study.toml")
        cohort, expected = (Snapshot.open(directory / "cohort") for directory in directories)
        assert_same_tables(cohort, expected)
        return cohort

    return run_and_compare


def create_record(genotypes, start=1000, chrom="1", alt="<DEL>", filters="PASS"):
    return chrom, start, alt, filters, genotypes


def get_missing_ids(cohort):
    return [sample_id for (sample_id,) in get_missing_runs(cohort, "sample_id")]


@pytest.mark.parametrize(
    ("alt", "types"),
    [("<DUP>", ["DUP"]), ("<DEL>,<INS>", ["DEL"]), ("<CN1>,<CN2>", ["DUP"]), ("<INV>", [])]
    + [(alt, ["DEL", "DUP"]) for alt in ("<DEL>,<DUP>", "<CN0>,<CN2>")],
)
def test_stores_a_run_for_each_type_of_the_record(ingest, write_vcf, alt, types):
    cohort = ingest(write_vcf("a.vcf", range(3), create_record("0.0", alt=alt, filters="LowQual")))
    assert get_missing_runs(cohort) == [("p1", "1", 1000, 9000, cnv_type, "LowQual") for cnv_type in types]
    assert "missing_genotypes" not in cohort
    assert ("missing_runs" in cohort) == bool(types)


def test_only_males_have_runs_on_y(ingest, write_vcf):
    records = (create_record("0...", 9_000_000, chrom) for chrom in "XY")
    cohort = ingest(write_vcf("a.vcf", range(4), *records), create_samples(4, sex=["M", "M", "F", None]))
    assert get_missing_runs(cohort, "sample_id", "chrom") == [("p1", "X"), ("p1", "Y"), ("p2", "X"), ("p3", "X")]
    assert cohort.samples["assayed_chromosomes"].to_list() == ["1-22,X,Y"] * 3 + ["1-22,X"]


def test_applies_id_pattern_and_chromosomes(ingest, write_vcf):
    path = write_vcf("a.vcf", range(3), create_record("1.0"), create_record("10.", chrom="2"))
    cohort = ingest(path, pl.DataFrame({"id": list("012")}), id_pattern=r"p(\d)", chromosomes="2")
    assert get_missing_runs(cohort, "sample_id", "chrom") == [("2", "2")]


def test_repeated_ingest_stores_runs_once_and_changes_no_file(ingest, write_vcf, write_file, tmp_path):
    samples = write_file("samples.csv", SAMPLES.write_csv())
    first, copy = (write_vcf(name, range(3), create_record("1.0")) for name in ("a.vcf", "b.vcf"))
    assert get_missing_ids(ingest([first, copy], samples)) == get_missing_ids(ingest(first)) == ["p1"]
    before = read_directory(tmp_path / "cohort")
    ingest([first, copy], samples)
    assert read_directory(tmp_path / "cohort") == before


def test_replace_covers_its_samples_and_chromosomes(ingest, write_vcf):
    ingest(write_vcf("a.vcf", range(3), create_record("0.."), create_record("0..", chrom="2")))
    cohort = ingest(write_vcf("b.vcf", range(2), create_record(".0", 50_000)), replace=True, chromosomes="1")
    assert get_missing_runs(cohort, "sample_id", "chrom") == [("p0", "1"), ("p1", "2"), ("p2", "1"), ("p2", "2")]
    assert "missing_runs" not in ingest(create_carrier_calls([0]), replace=True)


@pytest.mark.parametrize("is_same_ingest", [False, True])
@pytest.mark.parametrize(
    ("indices", "records", "expected"),
    [
        ([1], [create_record("0")], ["p2"]),
        ([0, 1, 2], [create_record("01.")], ["p2"]),
        ([0, 1, 2], [create_record("000", filters="LowQual")], ["p1", "p2"]),
        ([0, 1, 2], [create_record("000", alt="<DUP>"), create_record("000", 1001)], ["p1", "p2"]),
        ([5, 6], [create_record("00")], ["p1", "p2"]),
        ([0, 1, 2], [create_record("...", start) for start in range(1000, 1004)], ["p1", "p2"]),
    ],
    ids=["single-sample", "same samples", "failed record", "other records", "other samples", "merge"],
)
def test_genotype_at_the_same_record_resolves_a_run(ingest, write_vcf, is_same_ingest, indices, records, expected):
    paths = [write_vcf("a.vcf", range(3), create_record("0..")), write_vcf("b.vcf", indices, *records)]
    for calls in [paths] if is_same_ingest else paths:
        cohort = ingest(calls)
    assert get_missing_ids(cohort) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([("1", range(6)), ("2", range(5))], [("p5", "2")]),
        ([("1", range(4)), ("2", range(2))], [("p2", "2"), ("p3", "2")]),
        ([("1", range(5)), ("2", range(1, 6))], [("p0", "2"), ("p5", "1")]),
        ([("1", range(6)), ("2", range(5)), ("1", range(6, 12)), ("2", range(6, 12))], [("p5", "2")]),
        ([("1", range(6)), ("1", range(6, 12))], []),
        ([("1", range(6)), ("1", range(5, 12))], []),
        ([("1", range(12)), ("X", range(6)), ("X", range(6, 12))], []),
        ([("1", range(6)), ("2", range(5)), ("2", [5])], []),
        ([("1", range(12)), ("Y", range(5))], [("p5", "Y")]),
    ],
    ids=["one", "half", "both", "two batches", "disjoint", "shared control", "by sex", "own file", "Y"],
)
def test_sample_is_missing_in_the_related_vcfs_that_lack_it(ingest, write_vcf, files, expected):
    paths = [
        write_vcf(f"{number}.vcf", indices, create_record("1".ljust(len(indices), "0"), 9_000_000 + number, chrom))
        for number, (chrom, indices) in enumerate(files)
    ]
    assert get_missing_runs(ingest(paths), "sample_id", "chrom") == expected


def test_random_ingests_match_a_set_model(ingest, write_vcf, monkeypatch):
    for name in ("part_buffer._ROWS_PER_PART", "missing_merge._ROWS_PER_BUCKET"):
        monkeypatch.setattr(f"cnvscale.ingestion.{name}", 15)
    rng, expected = random.Random(0), set()
    for number in range(8):
        indices, is_replacement = rng.sample(range(12), 7), number % 3 == 2
        sites = rng.sample([(chrom, start) for chrom in ("1", "2", "10") for start in (1000, 1500, 20_000)], 6)
        records = [create_record(rng.choices("001..", k=7), start, chrom) for chrom, start in sites]
        values = {
            (f"p{i}", *record[:2]): value for record in records for i, value in zip(indices, record[4], strict=True)
        }
        replaced_ids = {sample_id for sample_id, *_ in values if is_replacement}
        expected = {run for run in expected if run not in values and run[0] not in replaced_ids}
        expected |= {run for run, value in values.items() if value == "."}
        path = write_vcf(f"{number}.vcf", indices, *records)
        cohort = ingest(path, replace=is_replacement, append=not is_replacement)
        assert get_missing_runs(cohort, "sample_id", "chrom", "start") == sorted(expected, key=str)


def test_withdrawal_erases_runs_and_export_withholds_them(ingest, write_vcf, tmp_path):
    path, directory = write_vcf("a.vcf", range(9, 12), create_record("1..")), tmp_path / "cohort"
    ingest(path)
    assert cnvscale.info(directory)["missing runs"].rows() == [("DEL", 2, 2)]
    exported = cnvscale.export(directory, out=tmp_path / "export")["missing_runs"]
    assert exported.read_text().splitlines()[1] == "p10\t1\t1001\t9000\tDEL\t"
    with pytest.raises(InputError, match="forbids individual-level data"):
        cnvscale.export(directory, tables="missing_runs", out=tmp_path / "other", min_count=5)
    assert get_missing_ids(cnvscale.withdraw(directory, id="p10")) == get_missing_ids(ingest([path, path])) == ["p11"]
    assert "missing_runs" not in cnvscale.withdraw(directory, id="p11")
    assert not find_files_with_id("p10", directory) + find_files_with_id("p11", directory)
    assert cnvscale.verify_store(directory)
    cnvscale.export(directory, out=tmp_path / "export", min_count=5, overwrite=True)
    assert not exported.exists()


def test_study_matches_a_first_run_after_each_edit(run_study, write_vcf, write_file, tmp_path):
    write_vcf("study/1.vcf", range(12), create_record("1.00000000.0"), create_record("000000......", 9_000_000, "Y"))
    assert get_missing_ids(run_study()) == ["p1", "p10"]
    write_vcf("study/2.vcf", range(11), create_record("10000000000", chrom="2"))
    write_vcf("study/3.vcf", [1], create_record("0"), create_record("1", 77_000))
    assert get_missing_ids(run_study()) == ["p10", "p11"]
    samples = SAMPLES.with_columns(sex=pl.Series(["M"] * 7 + ["F"] * 5))[:11]
    write_file("study/samples.tsv", samples.write_csv(separator="\t"))
    assert get_missing_ids(run_study()) == ["p10", "p6"]
    write_file("study/withdrawn.txt", "p1\np10\n")
    assert get_missing_ids(run_study()) == ["p6"]
    assert not find_files_with_id("p10", tmp_path / "study/cohort")
    assert not find_files_with_id('"start":77000', tmp_path / "study/cohort")


def test_study_keeps_untracked_runs(run_study, write_vcf, write_file, tmp_path):
    write_vcf("study/1.vcf", range(3), create_record("1.0"))
    directory = run_study().root
    ingest_cohort(write_vcf("manual.vcf", range(3, 6), create_record("1.0")), (), directory)
    for disposition, expected in (("keep", ["p1", "p4"]), ("drop", ["p1"])):
        cnvscale.run(write_file("study/study.toml", f'untracked_data = "{disposition}"\n{STUDY}'))
        assert get_missing_ids(Snapshot.open(directory)) == expected


class TestStoresWithCounts:
    """tests/fixtures/create_missing_counts.py wrote these stores. 30 of 100 samples have no genotype at a deletion."""

    @pytest.fixture(autouse=True)
    def _unpack_stores(self, tmp_path, monkeypatch):
        shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "missing_counts.zip", tmp_path)
        monkeypatch.chdir(tmp_path)

    def test_counts_and_their_filter_remain_after_an_ingest(self, write_vcf, caplog):
        path = write_vcf("new.vcf", [100, 101], create_record("0.", chrom="2"))
        cohort = ingest_cohort(path, create_samples(102)[100:], "cohort")
        assert cohort.missing_genotypes.rows() == [("1", 10_000, 18_000, "DEL", 30, 100)]
        assert get_missing_ids(cohort) == ["p101"]
        assert cnvscale.scan(cohort, trait="disease", permutations=0).segments["type"].to_list() == ["DUP"]
        assert "again with --replace" in caplog.text

    def test_replace_converts_counts_to_runs(self):
        cohort = ingest_cohort("a.vcf", "samples.tsv", "cohort", replace=True)
        assert (len(get_missing_ids(cohort)), "missing_genotypes" in cohort) == (30, False)

    @pytest.mark.parametrize("is_archived", [False, True])
    def test_study_parses_its_files_again_unless_archived(self, tmp_path, is_archived):
        if is_archived:
            Path("a.vcf").unlink()
            Path("study.toml").write_text('archived = "."\n' + Path("study.toml").read_text())
        cnvscale.run("study.toml")
        cohort = Snapshot.open(tmp_path / "study-cohort")
        counts = cohort.count_rows("missing_runs"), cohort.count_rows("missing_genotypes")
        assert counts == ((0, 1) if is_archived else (30, 0))
        cnvscale.run("study.toml")
        assert cohort.open_latest().manifest.snapshot == cohort.manifest.snapshot

    def test_study_upgrade_does_not_revert_a_manual_replacement(self):
        ingest_cohort(create_carrier_calls([0], "2"), (), "study-cohort", replace=True)
        with pytest.raises(InputError, match="A manual `ingest --replace` removed 2 calls"):
            cnvscale.run("study.toml")
