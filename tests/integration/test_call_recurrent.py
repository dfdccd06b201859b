"""`call-recurrent`: denominators, lists of definitions, the results store and studies."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from cnvscale.cli import main
from cnvscale.methods.recurrent.catalog import LOCI
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.recurrent import PROXIMAL_16P, simulate_nested_cohort
from tests.support.writers import build_vcf_header

NESTED_CARRIERS = {"15q13.3 dup": 60, "15q13.3 CHRNA7 dup": 60, "16p11.2 del": 5}


@pytest.fixture(scope="module")
def cohort():
    return ingest_cohort(*simulate_nested_cohort(400))


def count_carriers(results):
    return dict(results.recurrent_carriers["cnv"].value_counts().rows())


def get_counts(results, *cnvs):
    rows = results.recurrent_cnvs
    return [rows.filter(cnv=cnv)["carriers", "sample_count"].row(0) for cnv in cnvs]


def test_without_a_trait_every_cnv_has_a_frequency(cohort, tmp_path, capsys):
    assert not main(["call-recurrent", str(cohort.root), "--out", str(tmp_path / "results")])
    assert capsys.readouterr().out.index("15q13.3 dup") < 1000
    results = cnvscale.open_store(tmp_path / "results")
    rows = results.recurrent_cnvs
    assert count_carriers(results) == dict(rows.filter(pl.col("carriers") > 0)["cnv", "carriers"].rows())
    assert count_carriers(results) == NESTED_CARRIERS
    assert rows["trait"].null_count() == rows["p"].null_count() == rows.height > 100
    absent = rows.filter(cnv="22q11.2 del")["frequency", "frequency_lower", "frequency_upper"].row(0)
    assert absent == pytest.approx((0, 0, 1 - 0.025 ** (1 / 400)))
    assert get_counts(cnvscale.call_recurrent(cohort, where="sex = 'male'"), "15q13.3 dup") == [(30, 200)]


def test_unassayed_and_missing_samples_leave_the_denominator(tmp_path):
    samples = create_samples(100, sex=["female"] * 90 + [None] * 10, disease=[1, 0] * 49 + [None] * 2)
    genotypes = ["0/1"] * 4 + ["./."] * 6 + ["0/0"] * 50
    record = "\t".join(["16\t29600000\t.\tN\t<DEL>\t.\tPASS\tEND=30200000;SVTYPE=DEL\tGT", *genotypes])
    (vcf := tmp_path / "calls.vcf").write_text(build_vcf_header(samples["sample_id"][:60]) + record + "\n")
    ingest_cohort(vcf, samples[:60], tmp_path / "cohort", chromosomes="1-22,X")
    cohort = ingest_cohort(create_carrier_calls([60]), samples[60:], tmp_path / "cohort", chromosomes="1-15,X")
    cnvs = "16p11.2 del", "16p11.2 dup", "3q29 del", "Xp22.31 del"
    assert get_counts(cnvscale.call_recurrent(cohort), *cnvs) == [(4, 54), (0, 60), (0, 100), (0, 90)]
    assert get_counts(cnvscale.call_recurrent(cohort, trait="disease"), *cnvs) == [(4, 54), (0, 60), (0, 98), (0, 90)]


def test_a_cohort_with_no_carrier_has_rows_without_tests():
    cohort = ingest_cohort(create_carrier_calls(range(5)), create_samples(100, disease=[0, 1] * 50))
    for permutations in (0, 19):
        results = cnvscale.call_recurrent(cohort, trait="disease", permutations=permutations)
        assert results.recurrent_carriers.is_empty()
        assert results.recurrent_cnvs["carriers"].sum() == results.recurrent_cnvs["p"].count() == 0


def test_grch38_has_its_own_coordinates_and_ncbi36_needs_definitions():
    calls, samples = create_carrier_calls([0], "17", 36_450_000, 37_860_000), create_samples(10)
    assert count_carriers(cnvscale.call_recurrent(ingest_cohort(calls, samples, build="GRCh38"))) == {"17q12 del": 1}
    cohort = ingest_cohort(calls, samples, build="hg18")
    with pytest.raises(InputError, match=r"cohort is on NCBI36.*--definitions"):
        cnvscale.call_recurrent(cohort)
    results = cnvscale.call_recurrent(cohort, definitions=calls.drop("sample_id"))
    assert count_carriers(results) == {"chr17:36450000-37860000 del": 1}


def test_many_traits_equal_single_ones_and_runs_replace_only_their_traits(cohort, tmp_path):
    phenotypes = cohort.samples.select(
        "sample_id", **{f"d{index}": pl.col("disease").shift(index) for index in range(5)}
    )
    options = {"phenotypes": phenotypes, "prevalence": "D1=0.02", "threads": 1}
    together = cnvscale.call_recurrent(cohort, trait="d?,height", **options)
    assert together.recurrent_cnvs.filter(prevalence=0.02)["trait"].unique().to_list() == ["d1"]
    cnvscale.call_recurrent(cohort, out=tmp_path / "results")
    cnvscale.call_recurrent(cohort, trait="d1", out=tmp_path / "results", **options)
    separate = cnvscale.call_recurrent(cohort, trait="height", out=tmp_path / "results")
    expected = together.recurrent_cnvs.filter(pl.col("trait").is_in(["d1", "height"]))
    assert_frame_equal(separate.recurrent_cnvs.drop("p_study"), expected.drop("p_study"))
    assert count_carriers(separate) == count_carriers(together) == NESTED_CARRIERS
    cnvscale.verify_store(tmp_path / "results")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prevalence": 0.1}, "--prevalence has no effect without --trait"),
        ({"trait": "height", "prevalence": 0.1}, "--prevalence has no effect without a binary trait"),
        ({"trait": "disease", "exit_time": "time", "prevalence": 0.1}, "without a binary trait"),
        ({"trait": "disease", "prevalence": "5%"}, "--prevalence cannot be '5%'"),
        ({"trait": "disease", "prevalence": 1}, "--prevalence cannot be '1': input should be less than 1"),
        (
            {"trait": "disease", "prevalence": {"diseas": 0.1}},
            "'diseas', which is not a binary.*Did you mean 'disease'",
        ),
    ],
)
def test_invalid_prevalence(cohort, options, message):
    with pytest.raises(InputError, match=message):
        cnvscale.call_recurrent(cohort, **options)


def test_a_list_has_types_fractions_and_unique_names(cohort, tmp_path):
    (path := tmp_path / "list.csv").write_text(
        "name,region,type,min_overlap\n"
        "large,chr15:31000001-32500000,gain,\n"
        "small,chr15:32000001-32500000,,\n"
        "strict,chr16:29500001-30200000,loss,0.9\n"
        "twice,chr16:30100001-30900000,loss,0\n"
        "twice,chr1:1-1000,loss,\n"
    )
    results = cnvscale.call_recurrent(cohort, definitions=path)
    assert dict(results.recurrent_cnvs["cnv", "carriers"].rows()) == {
        "twice chr1:1-1000": 0,
        "large": 60,
        "small del": 0,
        "small dup": 60,
        "strict": 0,
        "twice chr16:30100001-30900000": 5,
    }
    path.write_text(path.read_text().replace("0.9", "90"))
    with pytest.raises(InputError, match="min_overlap must be from 0 to 1, not '90'"):
        cnvscale.call_recurrent(cohort, definitions=path)


def test_dosage_scores_may_have_been_saved_as_decimals(cohort, tmp_path):
    (path := tmp_path / "scores.csv").write_text(
        "name,location,Haploinsufficiency Score,Triplosensitivity Score\n"
        "proximal,chr16:29650000-30200000,3.0,\n"
        "other,chr1:1-1000,30.0,40.0\n"
    )
    results = cnvscale.call_recurrent(cohort, definitions=path)
    assert results.recurrent_cnvs["cnv", "type", "carriers"].rows() == [("proximal", "DEL", 5)]


@pytest.mark.parametrize(
    ("file_name", "cnv_count", "expected_counts"),
    [
        ("CNVS.KK.2019.Sorted.txt", 57, [5]),
        ("ClinGen_region_curation_list_GRCh37.tsv", 62, [5]),
        ("ClinGen_region_curation_list_GRCh38.tsv", 62, [5]),
        ("Decipher_GD.bed.gz", 54, []),
        ("UKBB_GD.Owen_2018.bed.gz", 54, [5, 60, 60]),
        ("lit_GDs.all.DEL.bed.gz", 53, [5]),
        ("lit_GDs.all.DUP.bed.gz", 40, [60]),
    ],
)
def test_published_lists(cohort, public_data, file_name, cnv_count, expected_counts):
    path = public_data / "reference/disorders" / file_name
    if "GRCh38" in file_name:
        with pytest.raises(InputError, match="is on GRCh38, but the cohort is on GRCh37"):
            cnvscale.call_recurrent(cohort, definitions=path)
        cohort = ingest_cohort(create_carrier_calls(range(5), **PROXIMAL_16P), create_samples(9), build="GRCh38")
    results = cnvscale.call_recurrent(cohort, definitions=path)
    assert results.recurrent_cnvs["cnv"].n_unique() == results.recurrent_cnvs.height == cnv_count
    assert sorted(count_carriers(results).values()) == expected_counts


def test_a_study_reruns_after_a_withdrawal_and_hides_small_counts(tmp_path):
    calls, samples = simulate_nested_cohort(400)
    ingest_cohort(calls, samples, tmp_path / "cohort")
    (withdrawn := tmp_path / "withdrawn.txt").write_text("")
    (study := tmp_path / "study.toml").write_text(
        'cohort = "cohort"\nresults = "results"\nwithdrawn = "withdrawn.txt"\n'
        '[call_recurrent]\ntrait = "disease"\nprevalence = { disease = 0.01 }\n'
    )
    snapshot = cnvscale.run(study).manifest.snapshot
    assert cnvscale.run(study).manifest.snapshot == snapshot
    assert "15q13.3 CHRNA7 dup" in (tmp_path / "results/report.html").read_text()

    cnvscale.call_recurrent(tmp_path / "cohort", where="sex = 'male'", out=tmp_path / "results")
    assert count_carriers(cnvscale.run(study)) == NESTED_CARRIERS

    withdrawn.write_text("p120\n")
    results = cnvscale.run(study)
    assert count_carriers(results) == NESTED_CARRIERS | {"16p11.2 del": 4}
    for path in (tmp_path / "results").rglob("recurrent_carriers/**/*.parquet"):
        assert "p120" not in pl.read_parquet(path)["sample_id"]

    cnvscale.export(results, out=tmp_path / "export", min_count=5)
    assert not (tmp_path / "export/recurrent_carriers.tsv").exists()
    rows = pl.read_csv(tmp_path / "export/recurrent_cnvs.tsv", separator="\t", null_values="NA", infer_schema=False)
    assert rows.filter(cnv="16p11.2 del")["carriers", "frequency_upper", "p", "penetrance"].row(0) == (None,) * 4
    assert rows.filter(cnv="15q13.3 dup")["carriers"].item() == "60"


def test_the_docs_name_every_locus():
    page = (Path(__file__).parents[2] / "docs/recurrent.md").read_text()
    assert [locus.name for locus in LOCI if f"`{locus.name}`" not in page] == []
    assert f"{sum(len(locus.types) for locus in LOCI)} known CNVs at {len(LOCI)} loci" in page
