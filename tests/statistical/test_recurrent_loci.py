"""Loci that are known recurrent CNVs."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import cnvscale
from cnvscale.methods.recurrent.genotypes import RecurrentGenotypes
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort

SAMPLE_COUNT = 3000
START, END = 29_650_000, 30_200_000
"""16p11.2 on GRCh37."""
OPTIONS = {"permutations": 0, "alpha": 0.001}


@pytest.fixture(scope="module")
def calls():
    """60 deletions and 60 duplications, whose breakpoints are noisy enough that no segment has only their carriers."""
    rng = np.random.default_rng(0)
    rows = [
        (
            f"p{index}",
            "16",
            START + rng.integers(-150_000, 120_000),
            END + rng.integers(-120_000, 150_000),
            "DEL" if index < 60 else "DUP",
        )
        for index in range(120)
    ]
    small_starts = range(START, END, 10_000)
    rows += [(f"p{200 + index}", "16", start, start + 30_000, "DEL") for index, start in enumerate(small_starts)]
    return create_calls(*rows)


@pytest.fixture(scope="module")
def samples():
    rng, index = np.random.default_rng(1), np.arange(SAMPLE_COUNT)
    traits = {f"t{number}": rng.normal(size=SAMPLE_COUNT) + 1.5 * (index < 60) for number in range(3)}
    mirror = rng.normal(size=SAMPLE_COUNT) + 1.5 * ((index < 120) - 2.0 * (index < 60))
    disease = rng.random(SAMPLE_COUNT) < np.where(index < 60, 0.7, 0.1)
    return create_samples(SAMPLE_COUNT, age=rng.normal(size=SAMPLE_COUNT), disease=disease, mirror=mirror, **traits)


@pytest.fixture(scope="module")
def cohort(calls, samples):
    return ingest_cohort(calls, samples)


@pytest.mark.parametrize("options", [{}, {"max_p": 1e-4}, {"windows": 100_000}])
def test_whole_cnv_has_the_same_carriers_for_every_trait(cohort, options, monkeypatch):
    from_calls, call_counts = RecurrentGenotypes.from_calls, []
    monkeypatch.setattr(RecurrentGenotypes, "from_calls", lambda *values: call_counts.append(1) or from_calls(*values))
    loci = cnvscale.scan(cohort, trait="t?,disease", covariates="age", threads=1, **OPTIONS, **options).loci
    assert len(call_counts) == 1
    assert loci["cnv", "cnv_carriers"].rows() == [("16p11.2 del", 60)] * 4
    assert (loci["carriers"] != 60).any()
    assert (loci["cnv_fraction"] < 1).any()
    expected = cnvscale.call_recurrent(cohort, trait="t?,disease", covariates="age").recurrent_cnvs
    columns = "case_carriers", "beta", "se", "odds_ratio", "ci_lower", "ci_upper", "neg_log10_p"
    actual = loci.select("trait", *(pl.col(f"cnv_{name}").alias(name) for name in columns))
    assert_frame_equal(
        actual, expected.filter(cnv="16p11.2 del").select(actual.columns), check_row_order=False, rel_tol=1e-4
    )


def test_whole_cnv_has_the_exact_test_and_the_fraction_of_the_lead(cohort, calls, samples):
    (locus,) = cnvscale.scan(cohort, trait="disease", one_sided=True, **OPTIONS).loci.to_dicts()
    case_count, case_carriers = samples["disease"].sum(), samples["disease"][:60].sum()
    assert locus["cnv_p"] == pytest.approx(
        stats.hypergeom.sf(case_carriers - 1, SAMPLE_COUNT, case_count, 60), abs=0, rel=1e-6
    )
    covering = calls.filter(pl.col("start") <= locus["best_start"], pl.col("end") >= locus["best_end"], type="DEL")
    assert locus["cnv_fraction"] == pytest.approx((covering["end"] - covering["start"] > 100_000).mean())


def test_mirror_locus_is_the_deletion_and_the_duplication(cohort, samples):
    (locus,) = cnvscale.scan(
        cohort, trait="mirror", models="del,dup,mirror", transform="none", **OPTIONS
    ).loci.to_dicts()
    assert (locus["type"], locus["cnv"], locus["cnv_carriers"]) == ("MIRROR", "16p11.2 del, 16p11.2 dup", 120)
    genotypes = np.repeat([-1, 1, 0], [60, 60, SAMPLE_COUNT - 120])
    assert locus["cnv_beta"] == pytest.approx(stats.linregress(genotypes, samples["mirror"]).slope, rel=1e-4)


@pytest.mark.parametrize("recurrent_count", [0, 3, 50])
def test_small_cnv_inside_a_recurrent_region_is_not_named(recurrent_count):
    # The recurrent deletion has no effect, but can have most of the lead's carriers.
    is_case = (np.arange(SAMPLE_COUNT) < 30) | (np.arange(SAMPLE_COUNT) % 20 == 0)
    small = create_carrier_calls(range(30), "16", 29_900_000, 29_950_000)
    recurrent = create_carrier_calls(range(100, 100 + recurrent_count), "16", START, END)
    cohort = ingest_cohort(pl.concat([small, recurrent]), create_samples(SAMPLE_COUNT, disease=is_case))
    loci = cnvscale.scan(cohort, trait="disease", **OPTIONS).loci
    assert loci["carriers", "cnv", "cnv_carriers"].rows() == [(30 + recurrent_count, None, None)]


def test_larger_cnv_is_not_named_for_one_nested_in_it():
    large = create_carrier_calls(range(30), "15", 31_100_000, 32_450_000, "DUP")
    nested = create_carrier_calls(range(300, 900, 4), "15", 32_000_000, 32_450_000, "DUP")
    cohort = ingest_cohort(
        pl.concat([large, nested]), create_samples(SAMPLE_COUNT, disease=np.arange(SAMPLE_COUNT) < 330)
    )
    loci = cnvscale.scan(cohort, trait="disease", **OPTIONS).loci
    assert loci["cnv", "cnv_carriers"].rows() == [("15q13.3 dup", 30)]


@pytest.mark.parametrize(("build", "expected"), [("GRCh38", "16p11.2 del"), ("NCBI36", None)])
def test_names_need_a_build_with_definitions(calls, samples, build, expected):
    assert (
        cnvscale.scan(ingest_cohort(calls, samples, build=build), trait="t0", **OPTIONS).loci["cnv"].item() == expected
    )


def test_summary_and_report_show_the_cnv(cohort, run_cli, tmp_path):
    printed = run_cli("scan", cohort.root, "--trait", "disease", "--permutations", 0, "--out", tmp_path / "out").out
    assert "16p11.2 del" in printed
    cnvscale.call_recurrent(cohort, trait="disease,t0", prevalence=0.01, out=tmp_path / "out")
    page = cnvscale.report(tmp_path / "out", out=tmp_path / "report.html").read_text()
    section = page.split("Recurrent CNVs</h2>")[1].split("<h2")[0]
    assert section.count("<table>") == 3
    for text in ("16p11.2 dup", "lead carriers", "penetrance lower", "frequency upper", 'data-value="0.02"'):
        assert text in section
    page = cnvscale.report(tmp_path / "out", out=tmp_path / "report.html", min_count=61).read_text()
    section = page.split("Recurrent CNVs</h2>")[1].split("<h2")[0]
    assert "16p11.2 del" in section
    assert "<button>carriers" not in section
    assert "<button>frequency" not in section
