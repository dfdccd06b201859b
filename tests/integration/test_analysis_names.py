"""Runs of `burden` and `call-recurrent` that ask different questions keep each other's results."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale.store.transaction import open_transaction
from tests.support.cohorts import ingest_cohort
from tests.support.recurrent import simulate_nested_cohort

REGION = "chr15:32100001-32200000"
GENES = pl.DataFrame({"chrom": "15", "start": 31_900_000, "end": 32_100_000, "symbol": "A"})


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return ingest_cohort(*simulate_nested_cohort(400), tmp_path_factory.mktemp("names") / "cohort")


def test_burden_runs_coexist(cohort, tmp_path, caplog):
    variants = {
        "burden": {},
        "burden given 15q13.3 dup": {"condition": "15q13.3 dup"},
        "burden regions": {"regions": REGION},
        "burden whole genes": {"genes": GENES, "gene_overlap": "whole"},
        "burden men": {"name": "men", "where": "sex = 'male'"},
    }
    cnvscale.scan(cohort, trait="disease", name="men", permutations=0, out=tmp_path)
    expected = {}
    for name, options in variants.items():
        results = cnvscale.burden(cohort, trait="disease", out=tmp_path, **options)
        expected[name] = results.burden.filter(analysis=name)
    assert set(results.traits["analysis"]) == {"men", *variants}
    assert_frame_equal(results.burden, pl.concat(expected[name] for name in sorted(variants)))
    assert set(results.burden_regions["analysis"]) == {"burden regions"}
    assert "This replaced" not in caplog.text
    page = cnvscale.report(results, out=tmp_path / "report.html").read_text()
    assert all(f">{name}</td>" in page.split("Burden</h2>")[1].split("<h2")[0] for name in variants)
    assert page.count("also had a variance-component") == 1


def test_burden_that_was_stored_without_a_name_has_the_default(cohort, tmp_path):
    stored = cnvscale.burden(cohort, trait="disease", out=tmp_path)
    with open_transaction(stored) as writer:
        (part,) = stored.manifest.tables["burden"]
        earlier = writer.commit(stored, {"burden": [writer.rewrite_part(part, stored.burden.drop("analysis"))]})
    assert_frame_equal(earlier.burden, stored.burden)
    results = cnvscale.burden(cohort, trait="disease", name="second", out=tmp_path)
    assert_frame_equal(pl.read_parquet(results.get_table_location("burden")).filter(analysis="burden"), stored.burden)


def test_a_list_of_definitions_keeps_the_builtin_results(cohort, tmp_path):
    builtin = cnvscale.call_recurrent(cohort, trait="disease", prevalence=0.1, out=tmp_path)
    results = cnvscale.call_recurrent(cohort, definitions=GENES, out=tmp_path)
    for table in ("recurrent_cnvs", "recurrent_carriers"):
        assert_frame_equal(results[table].filter(analysis="call-recurrent"), builtin[table])
    assert results.recurrent_carriers.filter(analysis="call-recurrent definitions").height == 120
    page = cnvscale.report(results, out=tmp_path / "report.html").read_text()
    assert "call-recurrent definitions found carriers of 1 of 2 recurrent CNVs." in page


def test_warns_only_if_replaced_results_had_other_options(cohort, tmp_path, caplog):
    options = {"permutations": 0, "out": tmp_path, "regions": REGION}
    cnvscale.scan(cohort, trait="disease", **options)
    cnvscale.scan(cohort, trait="disease,time", **options)
    cnvscale.scan(cohort, trait="height", covariates="age", **options)
    assert "This replaced" not in caplog.text
    cnvscale.scan(cohort, trait="disease", models="any", **options | {"regions": "chr16:29650840-30200773"})
    assert "replaced results of `scan regions` that had another --models, --regions. " in caplog.text


def test_a_study_repeats_burden_and_call_recurrent(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("cnvscale.pipeline.study.runner.update_report", lambda results, _: results)  # It is slow.
    (path := tmp_path / "study.toml").write_text(
        f"cohort = '{cohort.root}'\nresults = 'results'\n"
        "[[burden]]\ntrait = 'disease'\n[[burden]]\ntrait = 'disease'\ncondition = '15q13.3'\n"
        "[[call_recurrent]]\n[[call_recurrent]]\nname = 'men'\nwhere = \"sex = 'male'\"\n"
    )
    results = cnvscale.run(path)
    assert set(results.burden["analysis"]) == {"burden", "burden given 15q13.3"}
    assert set(results.recurrent_carriers["analysis"]) == {"call-recurrent", "call-recurrent men"}
    assert cnvscale.run(path).manifest.snapshot == results.manifest.snapshot
