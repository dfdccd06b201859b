"""Scans of genes, windows and regions that are read from files."""

import pytest
from scipy import stats

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort
from tests.support.reference_files import GTF
from tests.support.studies import Study


@pytest.fixture(scope="module")
def cohort():
    calls = create_calls(
        ("p0", "1", 1, 3000, "DEL"),
        ("p0", "1", 6001, 12_000, "DEL"),
        ("p1", "1", 9000, 12_000, "DEL"),
        ("p2", "1", 9001, 12_000, "DEL"),
        ("p9", "1", 1, 20_000, "DUP"),
    )
    return ingest_cohort(calls, create_samples(10, disease=[1] * 3 + [0] * 7))


@pytest.mark.parametrize(("fraction", "carriers"), [(0, [2, 1]), (0.6, [1, 1]), (0.7, [1])])
def test_gene_carriers_follow_min_overlap(cohort, write_file, fraction, carriers):
    regions = cnvscale.scan(cohort, trait="disease", genes=write_file("a.gtf", GTF), min_overlap=fraction).regions
    assert regions["carriers"].to_list() == carriers
    assert set(regions.select("name", "gene_id", "start", "end").rows()) == {("Abc1", "ENSG01.5", 1000, 9000)}


def test_windows_and_regions_use_the_exact_test(cohort, write_file, tmp_path):
    windows = cnvscale.scan(cohort, trait="disease", windows=10_000).regions.filter(type="DEL")
    assert windows.select("start", "end", "carriers").rows() == [(0, 10_000, 3), (5000, 15_000, 3), (10_000, 20_000, 3)]
    cnvscale.scan(cohort, trait="disease", out=tmp_path / "out")
    results = cnvscale.scan(
        cohort, trait="disease", out=tmp_path / "out", regions=write_file("r.bed", "1\t0\t10000\t=mine\n2\t0\t9\tb\n")
    )
    assert results.regions.select("name", "p").row(0) == ("=mine", pytest.approx(stats.hypergeom.sf(2, 10, 3, 3)))
    assert results.traits["analysis"].to_list() == ["scan", "scan regions"]
    assert "segments" in results


def test_rerun_removes_stale_tables(tmp_path):
    tables = cnvscale.simulate(people=500)
    options = {
        "calls": tables["calls"],
        "samples": tables["samples"],
        "build": "hg19",
        "trait": "disease",
        "out": tmp_path,
    }
    assert "sex_differences" in cnvscale.scan(**options, by_sex=True)
    cnvscale.burden(**options)
    assert set(cnvscale.scan(**options)) == {"segments", "loci", "locus_calls", "burden", "traits", "qc"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bed", "chr1\t0\t9000\nchrl2\t0\t9000\n", "line 2: 'chrl2' is not a human chromosome"),
        ("a.bed", "chrM\t0\t9000\n", "no regions on chromosomes"),
        ("a.tsv", "chrom\tstart\tend\n1\t0\t9000\n", "counts from 0, end its name with .bed"),
    ],
)
def test_rejects_invalid_regions(cohort, write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        cnvscale.scan(cohort, trait="disease", regions=write_file(name, content))


def test_logs_skipped_regions_on_other_contigs(cohort, write_file, caplog):
    caplog.set_level("INFO", "cnvscale")
    regions = write_file("a.bed", "chrom\tstart\tend\nchr1\t0\t9000\nchrM\t0\t9000\n")
    assert set(cnvscale.scan(cohort, trait="disease", regions=regions).regions.select("start", "end").rows()) == {
        (0, 9000)
    }
    assert "Skipped 1 rows" in caplog.text


def test_each_region_is_tested_for_its_own_type(cohort, write_file):
    path = write_file("a.bed", "1\t0\t9000\ta\tloss\n1\t0\t9000\tb\tgain\n1\t0\t9000\tc\t.\n")
    regions = cnvscale.scan(cohort, trait="disease", regions=path).regions
    expected = [("a", "DEL", 2), ("b", "DUP", 1), ("c", "DEL", 2), ("c", "DUP", 1)]
    assert sorted(regions.select("name", "type", "carriers").rows()) == expected


def test_deletion_carriers_are_not_reported_under_a_duplication_syndrome(public_data):
    calls = create_carrier_calls(range(8), "22", 19_000_000, 21_460_000)
    cohort = ingest_cohort(calls, create_samples(40, disease=[1] * 10 + [0] * 30))
    regions = cnvscale.scan(cohort, trait="disease", regions=public_data / "reference/disorders/Decipher_GD.bed.gz")
    assert regions.regions["name"].item().startswith("22q11 deletion syndrome")


@pytest.mark.parametrize(
    "arguments",
    [
        ["chr1:1-8,999", "1:9000-9000", "a.bed"],
        ["a.bed", "chr1:1-8,999,1:9,000-9,000"],
        ["chr1:1-8999", "--regions", "1:9000-9000;1:9000-9000", "--regions", "a.bed"],
    ],
)
def test_region_strings_are_one_based_and_mix_with_files(cohort, run_cli, write_file, arguments):
    write_file("a.bed", "1\t9000\t9001\n")
    assert run_cli("scan", cohort.root, "--trait", "disease", "--out", "out", "--regions", *arguments).status == 0
    results = cnvscale.open_store("out")
    expected = [(0, 8999, 1), (8999, 9000, 2), (9000, 9001, 3)]
    assert results.regions.filter(type="DEL").select("start", "end", "carriers").rows() == expected
    run = results.manifest.runs[0]
    assert len(run.options["regions"]) >= 2
    assert [each.files for each in run.inputs if each.role == "regions" and each.sha256] == [1]


def test_existing_file_takes_precedence_over_a_region_string(cohort, write_file, monkeypatch):
    monkeypatch.chdir(write_file("chr1:1-100", "1\t9000\t9001\n").parent)
    assert set(cnvscale.scan(cohort, trait="disease", regions="chr1:1-100").regions["start"]) == {9000}


@pytest.mark.parametrize(("region", "message"), [("1:9-1", "ends before it starts"), ("1:1-300000000", "past the")])
def test_rejects_invalid_region_strings(cohort, run_cli, region, message):
    result = run_cli("scan", cohort.root, "--trait", "disease", "--out", "out", "--regions", region)
    assert result.status == 1
    assert message in result.err


def test_study_reruns_only_if_a_region_string_changes(tmp_path):
    study = Study(tmp_path, people=300).add_batch()
    (tmp_path / "a.bed").write_text("2\t0\t200000000\n")
    study.replace_text("permutations = 600", 'permutations = 0\nregions = ["chr1:1-190,000,000", "a.bed"]')
    snapshot = cnvscale.run(study.path).manifest.snapshot
    assert cnvscale.run(study.path).manifest.snapshot == snapshot
    study.replace_text("chr1:", "chr3:")
    assert set(cnvscale.run(study.path).regions["chrom"]) == {"2", "3"}
