"""`--loco` in `scan` and `peaks`: agreement with dense regressions, and the handling of traits and samples."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import special, stats

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import ingest_cohort
from tests.support.loco import CHROMOSOME_ROWS, SAMPLE_COUNT, simulate_polygenic_cohort, write_step_1
from tests.support.pedigrees import simulate_families


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return simulate_polygenic_cohort(tmp_path_factory.mktemp("step1"))


@pytest.fixture(scope="module")
def cohort(data):
    samples = data.samples.with_columns(height_2=-pl.col("height"), rare=pl.int_range(SAMPLE_COUNT) < 15)
    return ingest_cohort(data.calls, samples)


def build_regression(data, row, trait, sex=None):
    """Return the trait, the null model's terms and the genotype, for the samples that a result row tests."""
    carriers = data.calls.filter(pl.col("start") < row["end"], pl.col("end") > row["start"], chrom=row["chrom"])
    genotype = data.samples["sample_id"].is_in(carriers["sample_id"].implode()).to_numpy()
    prediction, is_male = data.predictions[CHROMOSOME_ROWS[row["chrom"]]], (data.samples["sex"] == "male").to_numpy()
    terms = [np.ones(SAMPLE_COUNT), data.samples["age"], prediction, *[is_male] * (row["chrom"] == "X" and not sex)]
    is_tested = ~np.isnan(prediction) & (is_male | (row["chrom"] != "Y")) & (not sex or is_male == (sex == "male"))
    values = data.samples[trait].to_numpy().astype(float)
    return values[is_tested], np.column_stack(terms)[is_tested], genotype[is_tested].astype(float)


def fit_least_squares(values, terms, genotype):
    design = np.column_stack([terms, genotype])
    coefficients, squares, *_ = np.linalg.lstsq(design, values)
    return coefficients[-1], np.sqrt(squares[0] / np.subtract(*design.shape) * np.linalg.inv(design.T @ design)[-1, -1])


@pytest.mark.parametrize("unit", [{}, {"windows": 5_000_000}])
def test_effects_equal_least_squares_with_the_chromosome_prediction(data, cohort, unit):
    options = {"covariates": "age", "transform": "none", "by_sex": True, "permutations": 0} | unit
    results = cnvscale.scan(cohort, trait="height", loco=data.loco, **options)
    rows = results["regions" if unit else "segments"]
    assert set(rows["chrom"]) == set(CHROMOSOME_ROWS)
    expected = [fit_least_squares(*build_regression(data, row, "height")) for row in rows.iter_rows(named=True)]
    assert_allclose(rows["beta", "se"].to_numpy(), expected, atol=1e-5)
    rows = results.sex_differences
    assert set(rows["chrom"]) == set(CHROMOSOME_ROWS) - {"Y"}
    for sex in ("male", "female"):
        expected = [fit_least_squares(*build_regression(data, row, "height", sex)) for row in rows.rows(named=True)]
        assert_allclose(rows[f"{sex}_beta"], np.array(expected)[:, 0], atol=1e-5)


def test_binary_trait_agrees_with_a_dense_score_test(data, cohort):
    rows = cnvscale.scan(cohort, trait="disease", covariates="age", loco=data.loco, permutations=0).segments
    for row in rows.iter_rows(named=True):
        values, terms, genotype = build_regression(data, row, "disease")
        coefficients = np.zeros(terms.shape[1])
        for _ in range(20):
            fitted = special.expit(terms @ coefficients)
            weighted = terms.T * fitted * (1 - fitted)
            coefficients += np.linalg.solve(weighted @ terms, terms.T @ (values - fitted))
        residual = genotype - terms @ np.linalg.solve(weighted @ terms, weighted @ genotype)
        score, deviation = abs(genotype @ (values - fitted)), np.sqrt(weighted[0] @ residual**2)
        # p is a sum over whole counts of cases, which moves it by up to half a count.
        assert stats.norm.isf(row["p"] / 2) * deviation == pytest.approx(score, abs=0.6, rel=0.03)


@pytest.mark.parametrize("chrom", ["9", "X"])
def test_prediction_acts_as_a_sample_column_does(data, chrom):
    cohort = ingest_cohort(data.calls, data.samples.with_columns(score=data.predictions[CHROMOSOME_ROWS[chrom]]))
    actual, expected = (
        cnvscale.scan(cohort, trait="disease", permutations=0, **options).segments.filter(chrom=chrom)
        for options in ({"loco": data.loco}, {"covariates": "score"})
    )
    assert_frame_equal(actual, expected, rel_tol=1e-4)


def test_command_line_reports_the_covariate_and_the_excluded_samples(data, run_cli):
    ingest_cohort(data.calls, data.samples, "cohort")
    for command in ("scan", "peaks"):
        outcome = run_cli(command, "cohort", "--trait", "disease", "--loco", data.loco, "--out", "results")
        assert "no prediction in --loco are excluded: 20 from disease." in outcome.err
    results = cnvscale.open_store("results")
    assert results.traits["test", "covariates", "people"].rows() == [("logistic score", "LOCO", SAMPLE_COUNT - 20)] * 2
    assert results.loci["chrom", "start"].rows() == results.peaks["chrom", "start"].rows() == [("2", 10_000_000)]


def test_results_do_not_depend_on_the_scale_the_cache_or_the_block(data, cohort, tmp_path, monkeypatch):
    options = {"covariates": "age", "permutations": 100, "threads": 1}
    expected = cnvscale.scan(cohort, trait="height", loco=data.loco.with_name("fit_1.loco"), **options).segments
    monkeypatch.setattr("cnvscale.association.loco._MAX_CACHE_SIZE", 0)
    monkeypatch.setattr("cnvscale.pipeline.traits._MIN_BLOCK_COUNT", 1)
    loco = write_step_1(tmp_path, data.samples["sample_id"], {"height": data.predictions * -1000 + 50})
    results = cnvscale.scan(cohort, trait="height*", loco=loco, **options)
    assert_frame_equal(results.segments.filter(trait="height"), expected, rel_tol=1e-3)


def test_unlisted_trait_of_a_pattern_is_tested_without_predictions(data, cohort, caplog):
    results = cnvscale.scan(cohort, trait="height*", loco=data.loco, permutations=0)
    assert "Tested without LOCO predictions" in caplog.text
    assert results.traits["covariates", "people"].rows() == [("LOCO", SAMPLE_COUNT - 20), (None, SAMPLE_COUNT)]
    expected = cnvscale.scan(cohort, trait="height_2", permutations=0).segments
    assert_frame_equal(results.segments.filter(trait="height_2"), expected)


@pytest.mark.parametrize(
    ("trait", "file", "message"),
    [
        ("height,height_2", "fit_pred.list", "has no line for 'height_2'. It lists 'height', 'disease'"),
        ("height_*", "fit_pred.list", "has no line for 'height_2'"),
        ("height,disease", "fit_1.loco", "has the predictions of one trait"),
        ("rare", "fit_1.loco", "has no cases among .* 20 samples have no prediction in --loco"),
        ("height", "absent.list", "There is no file"),
    ],
)
def test_unusable_predictions_stop_the_run(data, cohort, trait, file, message):
    with pytest.raises(InputError, match=message):
        cnvscale.scan(cohort, trait=trait, loco=data.loco.with_name(file))


def test_study_runs_again_only_if_the_predictions_of_its_trait_change(data, cohort, tmp_path):
    def run_study(**predictions):
        write_step_1(tmp_path / "step1", data.samples["sample_id"], predictions)
        run = cnvscale.run(tmp_path / "study.toml").manifest.runs[-1]
        return run.id, [record.sha256 for record in run.inputs]

    scan = 'trait = "height"\nloco = "step1/fit_pred.list"\npermutations = 0'
    (tmp_path / "study.toml").write_text(f'cohort = "cohort"\nresults = "results"\n[scan]\n{scan}\n')
    ingest_cohort(data.calls, data.samples, tmp_path / "cohort")
    original, changed = data.predictions, data.predictions[::-1]
    first = run_study(height=original, disease=original)
    assert run_study(height=original, disease=changed) == first
    assert run_study(height=changed, disease=changed)[1] != first[1]


def test_data_frame_is_rejected(cohort):
    with pytest.raises(InputError, match="it must be a path"):
        cnvscale.scan(cohort, trait="height", loco=pl.DataFrame({"a": [1]}))


def test_mixed_model_adjusts_for_the_prediction_as_for_a_sample_column(tmp_path):
    families = simulate_families("mixed", ["normal", "cases_16"], 0, 2, 0, tmp_path, sample_count=1000)
    options = families.options | {"permutations": 0}
    results = cnvscale.scan(families.store, trait="null_*", loco=families.write_loco(tmp_path), **options)
    assert results.traits["test", "covariates"].rows() == [("mixed model", "age,sex,LOCO")] * 2
    calls = families.store.calls.select("sample_id", "chrom", "start", "end", "type")
    for number, trait in enumerate(results.traits["trait"], 1):
        chrom, *values = (tmp_path / f"step1_{number}.loco").read_text().splitlines()[3].split()
        cohort = ingest_cohort(calls, families.samples.with_columns(score=np.array(values, float)))
        expected = cnvscale.scan(cohort, trait=trait, **options | {"covariates": "age,sex,score"}).segments
        actual = results.segments.filter(trait=trait, chrom=chrom)
        assert actual.height > 100
        assert_frame_equal(actual, expected.filter(chrom=chrom), rel_tol=1e-3, abs_tol=1e-4)
