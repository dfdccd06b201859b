"""`--phenotypes`, `--min-cases`, diseases of one sex, and the traits that are skipped."""

import pickle
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale.options.analysis import ScanOptions
from cnvscale.pipeline.cohort import load_cohort
from cnvscale.pipeline.traits import TraitPlan
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, to_one_based

SAMPLE_COUNT = 400
INDEX = np.arange(SAMPLE_COUNT)
IS_MALE = INDEX % 2 == 0
BASE = create_samples(SAMPLE_COUNT, sex=np.where(IS_MALE, "M", "F"))
CALLS = pl.concat(
    [
        create_carrier_calls(range(30)),
        create_carrier_calls(range(20, 400, 7), "2"),
        create_carrier_calls(range(0, 400, 9), "X", 50_000_000, 50_100_000),
        create_carrier_calls(range(0, 400, 18), "Y", 10_000_000, 10_100_000),
    ]
)


def create_phenotypes():
    rng = np.random.default_rng(0)
    return create_samples(
        SAMPLE_COUNT,
        age=rng.integers(40, 70, SAMPLE_COUNT),
        plate=INDEX % 3,
        t_common=((INDEX < 25) | (rng.random(SAMPLE_COUNT) < 0.2)).astype(int),
        t_height=np.where(rng.random(SAMPLE_COUNT) < 0.1, np.nan, rng.normal(size=SAMPLE_COUNT).round(3)),
        t_prostate=(IS_MALE & ((INDEX < 25) | (INDEX > 340))).astype(int),
        t_ovary=(~IS_MALE & (INDEX % 5 == 0)).astype(int),
        t_rare=(INDEX < 3).astype(int),
        t_universal=(INDEX > 4).astype(int),
        t_empty=np.zeros(SAMPLE_COUNT, int),
        t_codes=INDEX // 4 % 3,
        t_text=[f"word{index % 7}" for index in INDEX],
        t_days=INDEX % 9 - 1,
        t_confounded=(INDEX % 3 == 0).astype(int),
    ).fill_nan(None)


PHENOTYPES = create_phenotypes()
REASONS = {
    "t_rare": "too few cases among the samples that can be tested: 3, where --min-cases is 20",
    "t_universal": "too few controls",
    "t_empty": "no cases",
    "t_codes": "ambiguous",
    "t_text": "Say which are cases",
    "t_days": "--missing-values -1",
    "t_confounded": "confounded with the strata",
}


@pytest.fixture(scope="module")
def cohort():
    return ingest_cohort(CALLS, BASE)


@pytest.fixture(scope="module")
def ingested():
    return ingest_cohort(CALLS, [BASE, PHENOTYPES])


def run_scan(cohort, trait, **options):
    return cnvscale.scan(cohort, trait=trait, **{"permutations": 0} | options)


@pytest.mark.parametrize("command", ["scan", "burden", "peaks"])
def test_results_equal_those_of_the_ingested_table(command, cohort, ingested, tmp_path):
    shuffled = PHENOTYPES.sample(fraction=1, shuffle=True, seed=0).rename({"sample_id": "IID"})
    shuffled.drop("age").write_csv(text := tmp_path / "traits.txt", separator=" ", null_value="NA")
    shuffled["IID", "age"].write_parquet(parquet := tmp_path / "covariates.parquet")
    options = {"trait": "t_*", "covariates": "age,sex", "where": "age > 41"}
    options |= {} if command == "burden" else {"permutations": 0}
    results = getattr(cnvscale, command)(cohort, phenotypes=[text, parquet], **options)
    expected = getattr(cnvscale, command)(ingested, **options)
    assert set(results) == set(expected)
    for table, rows in expected.items():
        assert_frame_equal(results[table], rows, check_exact=True)
    assert {("t_common", None), ("t_prostate", "male"), ("t_ovary", "female")} <= {
        *results.traits["trait", "sex"].rows()
    }
    assert [(each.role, each.files) for each in results.manifest.runs[0].inputs[1:]] == [("phenotypes", 2)]


def test_column_in_both_tables_must_be_equal(ingested):
    assert run_scan(ingested, "t_common", phenotypes=PHENOTYPES[:100]).traits["people"].item() == SAMPLE_COUNT
    for changed in (1 - pl.col("t_common"), pl.when(pl.col("age") > 50).then("t_common")):
        table = PHENOTYPES.select("sample_id", changed.alias("T_Common"))
        with pytest.raises(
            cnvscale.InputError, match=r"'t_common' of --phenotypes the data frame differs .* 'p\d+' has"
        ):
            run_scan(ingested, "t_*", phenotypes=table)
    with pytest.raises(cnvscale.InputError, match=r"'sex' of --phenotypes .* in 200 samples"):
        run_scan(ingested, "t_common", phenotypes=BASE.with_columns(sex=pl.lit("M")))


def test_traits_beyond_the_memory_limit_are_read_from_a_temporary_file(ingested, monkeypatch):
    expected = run_scan(ingested, "t_*")
    monkeypatch.setattr("cnvscale.pipeline.trait_values._MAX_MEMORY_SIZE", SAMPLE_COUNT)
    assert_frame_equal(run_scan(ingested, "t_*").segments, expected.segments, check_exact=True)


def test_min_cases_and_the_sex_rule_apply_to_events(cohort):
    table = PHENOTYPES.with_columns(years=1 + INDEX * 37 % 101 / 7)
    results = run_scan(cohort, "t_[pru]*", phenotypes=table, exit_time="years")
    assert results.traits["trait", "sex"].rows() == [("t_prostate", "male"), ("t_universal", None)]
    assert "too few events" in results.skipped_traits["reason"].item()


def test_files_of_different_samples_are_stacked(cohort, ingested):
    results = run_scan(cohort, "t_height", phenotypes=[PHENOTYPES[:150], PHENOTYPES[150:]])
    assert_frame_equal(results.segments, run_scan(ingested, "t_height").segments)


def test_withdrawn_samples_are_not_tested(caplog):
    cohort = cnvscale.withdraw(ingest_cohort(CALLS, BASE), id="p123")
    caplog.clear()
    assert run_scan(cohort, "t_common", phenotypes=PHENOTYPES).traits["people"].item() == SAMPLE_COUNT - 1
    assert "p123" not in caplog.text


def test_study_runs_again_when_the_file_changes(tmp_path):
    ingest_cohort(CALLS, BASE, tmp_path / "cohort")
    (study := tmp_path / "study.toml").write_text(
        'cohort = "cohort"\nresults = "results"\n[scan]\ntrait = "t_*"\nphenotypes = "traits.csv"\npermutations = 0\n'
    )
    table = PHENOTYPES["sample_id", "t_common", "t_rare"]
    table.write_csv(tmp_path / "traits.csv")
    assert cnvscale.run(study).skipped_traits["trait"].to_list() == ["t_rare"]
    assert "To test it anyway, lower --min-cases." in (tmp_path / "results/report.html").read_text()
    table.with_columns(t_rare="t_common").write_csv(tmp_path / "traits.csv")
    results = cnvscale.run(study)
    assert results.traits["trait"].to_list() == ["t_common", "t_rare"]
    assert not results.count_rows("skipped_traits")


def test_study_with_an_ingest_accepts_file_columns_and_covariate_terms(tmp_path):
    for name, table in {"calls": to_one_based(CALLS), "samples": BASE, "traits": PHENOTYPES}.items():
        table.write_csv(tmp_path / f"{name}.csv")
    text = (
        'cohort = "cohort"\nresults = "results"\n[[ingest]]\ncalls = "calls.csv"\nsamples = "samples.csv"\n'
        'build = "GRCh37"\n[scan]\ntrait = "t_common"\nphenotypes = "traits.csv"\npermutations = 0\n'
    )
    (study := tmp_path / "study.toml").write_text(text + 'covariates = "aeg"')
    with pytest.raises(cnvscale.InputError, match="Did you mean 'age'"):
        cnvscale.run(study)
    assert not list(tmp_path.glob("cohort/**/*.parquet"))
    study.write_text(text + 'covariates = "age*sex"')
    assert cnvscale.run(study).traits["trait", "covariates"].rows() == [("t_common", "age,sex,age:sex")]


def test_wildcard_selects_only_the_traits_of_the_files(ingested):
    table = BASE.with_columns(FID="sample_id", asthma=PHENOTYPES["t_common"], t_height=PHENOTYPES["t_height"])
    for trait, expected in {"*": [], "*,age": ["age"], "*,t_o*": ["t_ovary"]}.items():
        results = run_scan(ingested, trait, phenotypes=table)
        assert results.traits["trait"].to_list() == ["asthma", "t_height", *expected]
        assert not results.count_rows("skipped_traits")
    with pytest.raises(cnvscale.InputError, match="--phenotypes, which has none"):
        run_scan(ingested, "*", phenotypes=BASE)


def test_pattern_for_numbered_covariates_cannot_match_a_trait_of_the_file(cohort):
    table = PHENOTYPES.select("sample_id", "t_common", PC1="age", PC2=pl.col("age") % 7, pcos="t_ovary")
    with pytest.raises(cnvscale.InputError, match=r"also 'pcos' of --phenotypes. Write 'PC\[0-9\]\*'"):
        run_scan(cohort, "*", phenotypes=table, covariates="pc*")
    results = run_scan(cohort, "*", phenotypes=table, covariates="PC[0-9]*")
    assert results.traits["trait", "covariates"].rows() == [("t_common", "PC1,PC2"), ("pcos", "PC1,PC2")]
    assert run_scan(cohort, "*", phenotypes=table, covariates="pc*,pcos").traits["covariates"].item() == "PC1,PC2,pcos"


def test_respelled_id_in_the_file_is_rejected(cohort):
    table = PHENOTYPES.with_columns(pl.col("sample_id").replace("p7", "P7"))
    with pytest.raises(cnvscale.InputError, match=r"only in letter case, .* 'P7' from 'p7'"):
        run_scan(cohort, "t_common", phenotypes=table)


def test_unusual_columns_are_skipped_or_rejected(cohort):
    table = PHENOTYPES.select("sample_id", "t_common", blob=pl.lit(b"\xff"))
    assert run_scan(cohort, "*", phenotypes=table).skipped_traits["trait"].to_list() == ["blob"]
    with pytest.raises(cnvscale.InputError, match="which is a pattern"):
        run_scan(cohort, "*", phenotypes=table.rename({"blob": "*"}))


def test_where_orders_only_iso_dates_as_text(cohort):
    visit = pl.date(2000 + pl.int_range(SAMPLE_COUNT) // 100, 3, 25)
    table = PHENOTYPES.with_columns(visit=visit, text=visit.dt.strftime("%d/%m/%Y"))
    for where in ("visit > '2002-01-01'", "year(visit::date) > 2001", "strptime(text, '%d/%m/%Y') > '2002-01-01'"):
        assert run_scan(cohort, "t_common", phenotypes=table, where=where).traits["people"].item() == 200
    for where in ("text > '2002-01-01'", "visit between '1/1/2002' and '9/9/2009'"):
        with pytest.raises(cnvscale.InputError, match="misorders dates"):
            run_scan(cohort, "t_common", phenotypes=table, where=where)


def test_report_of_many_traits_has_p_study_and_no_sample_id(tmp_path):
    cohort = cnvscale.withdraw(ingest_cohort(CALLS, BASE), id="p123")
    table = PHENOTYPES.select(
        "sample_id", "t_common", "t_prostate", "t_text", twin_of=pl.Series([f"p{123 + index % 3}" for index in INDEX])
    ).with_columns(visit=pl.format("came with {}", pl.col("sample_id").reverse()))
    results = run_scan(cohort, "*", phenotypes=table)
    assert results.skipped_traits["trait"].to_list() == ["t_text", "twin_of", "visit"]
    page = re.sub('"data:image.*?"', "", cnvscale.report(results, out=tmp_path / "report.html").read_text())
    assert not re.search(r"\bp\d+\b", page)
    for text in ("word0", "<button>p_study</button>", "tested in one sex only"):
        assert text in page


def test_each_failing_trait_is_recorded_with_its_reason(ingested):
    results = run_scan(ingested, "t_*")
    assert results.traits["trait"].to_list() == ["t_common", "t_height", "t_prostate", "t_ovary"]
    assert results.skipped_traits["trait"].to_list() == list(REASONS)
    for _, trait, reason in results.skipped_traits.rows():
        assert REASONS[trait] in reason


def test_run_stops_only_if_no_trait_can_be_tested_or_a_name_is_unknown(ingested):
    assert run_scan(ingested, "t_empty,t_common").skipped_traits["trait"].to_list() == ["t_empty"]
    for trait, message in {
        "t_empty": "^The trait 't_empty' has no cases",
        "t_empty,t_text": "^None of 't_empty', 't_text' can be tested. The trait 't_empty' has no cases",
        "t_common,t_absent": "'t_absent' is not a sample column",
    }.items():
        with pytest.raises(cnvscale.InputError, match=message):
            run_scan(ingested, trait)


def test_error_gives_each_kind_of_reason_once(cohort):
    table = PHENOTYPES.select("sample_id", a="t_empty", b="t_empty", c="t_rare")
    with pytest.raises(cnvscale.InputError, match=r"'a' has no cases. Its values are '0'. The trait 'c' has too few"):
        run_scan(cohort, "*", phenotypes=table)


def test_rerun_moves_a_trait_between_tested_and_skipped(ingested, tmp_path):
    for min_cases, skipped in [(None, []), (4, ["t_rare"]), (3, [])]:
        results = run_scan(ingested, "t_common,t_rare", min_cases=min_cases, out=tmp_path)
        assert results.count_rows("skipped_traits") == len(skipped)
        assert {*results.traits["trait"]} == {*results.segments["trait"]} == {"t_common", "t_rare"} - {*skipped}


def test_log_is_bounded_for_many_traits(cohort, caplog):
    columns = {f"t{index}": np.where(INDEX == 0, -9, INDEX < 3) for index in range(40)}
    with caplog.at_level("INFO"):
        run_scan(cohort, "t*", phenotypes=PHENOTYPES["sample_id", "t_common"].with_columns(**columns))
    assert (caplog.text.count("Skipped a trait"), caplog.text.count("Read -9")) == (10, 11)
    assert "Skipped 30 more traits" in caplog.text


@pytest.mark.parametrize(("trait", "sex"), [("t_prostate", "male"), ("t_ovary", "female")])
def test_disease_of_one_sex_equals_an_analysis_of_that_sex(trait, sex, ingested, caplog):
    results = run_scan(ingested, trait, covariates="age,sex", permutations=100)
    assert f"Tested in {sex}s only" in caplog.text
    assert "Dropped" not in caplog.text
    assert results.traits["people", "sex"].rows() == [(SAMPLE_COUNT // 2, sex)]
    assert ("Y" in results.segments["chrom"]) == (sex == "male")
    columns = ["chrom", "start", "carriers", "sample_count", "p", "beta"]
    expected = run_scan(ingested, trait, covariates="age", where=f"sex = '{sex}'")
    assert_frame_equal(results.segments[columns], expected.segments[columns], rel_tol=1e-3)


def test_by_sex_leaves_out_the_diseases_of_one_sex(ingested):
    results = run_scan(ingested, "t_common,t_prostate", by_sex=True)
    assert results.traits["trait"].to_list() == ["t_common", "t_prostate"]
    assert {*results.sex_differences["trait"]} == {"t_common"}
    with pytest.raises(cnvscale.InputError, match="--by-sex needs 't_prostate' to vary in both"):
        run_scan(ingested, "t_prostate", by_sex=True)


def test_blocks_have_one_kind_and_workers_get_no_other_values(cohort):
    rng = np.random.default_rng(0)
    columns = {f"t{index}": rng.random(SAMPLE_COUNT).round(index % 2 * 9) for index in range(64)}
    table = create_samples(SAMPLE_COUNT, **columns)
    options = ScanOptions.from_keywords(trait="t*", phenotypes=table)
    plan = TraitPlan.from_cohort(load_cohort(cohort, options), options)
    assert plan.split_blocks()[:2] == [("t0", "t2", "t4", "t6"), ("t1", "t3", "t5", "t7")]
    content = pickle.dumps(plan)
    assert len(content) < 8 * SAMPLE_COUNT * 16
    block = pickle.loads(content).decode_block(plan.read_block(["t0", "t2"]))
    np.testing.assert_array_equal(block.values, table.sort("sample_id")["t0", "t2"])
