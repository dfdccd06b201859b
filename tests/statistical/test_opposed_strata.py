"""Tests of a CNV whose frequency is above a half in one group of samples and below it in another."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import cnvscale
from cnvscale.association.block_screen import BlockScreen, TraitScreen
from cnvscale.association.models.linear import LinearModel
from cnvscale.association.models.logistic import LogisticModel
from cnvscale.association.resampling.family_wise import Resampler
from cnvscale.association.resampling.labels import draw_bernoulli_labels
from tests.support.dense import from_dense, to_dense, unpack_labels
from tests.support.survival import fit_reference
from tests.support.valued import build_matrix, fit_null_model

_ADJUSTMENTS = {
    "stratum": {"covariates": "age"},
    "covariate": {"covariates": "age,batch", "strata": ()},
    "component": {"covariates": "age,component", "strata": ()},
}
_SCAN_OPTIONS = {"build": "GRCh37", "permutations": 0}


def build_inputs(is_carrier, **columns):
    """Return the calls and samples for a mask of shape (samples, variants). Variants are adjacent."""
    samples = pl.DataFrame(columns).with_columns(sample_id=pl.format("S{}", pl.row_index()))
    sample_index, first, stop = from_dense(is_carrier).get_runs()
    calls = pl.DataFrame({"sample_id": samples["sample_id"][sample_index], "start": 2000 * first, "end": 2000 * stop})
    return {"calls": calls.with_columns(chrom=pl.lit("1"), type=pl.lit("DEL")), "samples": samples}


def simulate_variant(frequencies, effect, sample_count=20_000):
    """Return the carriers, and the columns of samples whose batches have these frequencies and unequal risks."""
    rng, batch = np.random.default_rng(0), np.arange(sample_count) % 2
    is_carrier, age = rng.random(sample_count) < np.take(frequencies, batch), rng.normal(size=sample_count)
    log_risk = effect * is_carrier + batch / 2 - 3.5
    columns = {"batch": batch, "age": age, "component": batch + 0.01 * rng.normal(size=sample_count)}
    time = rng.exponential(np.exp(-log_risk))
    columns |= {"disease": rng.logistic(size=sample_count) < log_risk, "event": time < 1, "time": time.clip(None, 1)}
    return is_carrier, columns


def compute_exact_p(is_carrier, is_case, batch):
    """Return P(|S| >= |s|) for the case carrier count less its mean, given each batch's margins."""
    masses = np.ones(1)
    for members in (batch == 0, batch == 1):
        margins = members.sum(), is_case[members].sum(), is_carrier[members].sum()
        masses = np.convolve(masses, stats.hypergeom(*margins).pmf(np.arange(margins[1] + 1)))
    distances = np.abs((counts := np.arange(len(masses))) - masses @ counts)
    return masses[distances >= distances[np.count_nonzero(is_carrier & is_case)] - 1e-9].sum()


@pytest.mark.parametrize("adjustment", _ADJUSTMENTS)
@pytest.mark.parametrize(
    ("frequencies", "effect"), [((0.98, 0.02), 1.1), ((1, 0.01), 1.5), ((0.99, 0.003), -1.8), ((0.8, 0.1), 0.15)]
)
def test_p_and_odds_ratio_agree_with_the_exact_test_and_statsmodels(frequencies, effect, adjustment):
    is_carrier, columns = simulate_variant(frequencies, effect)
    options = build_inputs(is_carrier[:, None], **columns) | _ADJUSTMENTS[adjustment] | _SCAN_OPTIONS
    row = cnvscale.scan(trait="disease", **options).segments.row(0, named=True)
    is_case, batch = columns["disease"], columns["batch"]
    fit = sm.Logit(is_case, np.column_stack([is_carrier, batch, 1 - batch, columns["age"]])).fit(disp=False)
    assert row["beta"] == pytest.approx(fit.params[0], abs=0.25 * fit.bse[0])
    assert row["se"] == pytest.approx(fit.bse[0], rel=0.1)
    tolerance = 0.6 if adjustment == "component" else 0.05  # Its noise makes the score differ from the exact test's.
    assert row["p"] == pytest.approx(compute_exact_p(is_carrier, is_case, batch), rel=tolerance)


@pytest.mark.parametrize("is_refined", [False, True])
@pytest.mark.parametrize("change", ["missing", "gain"])
def test_missing_or_varied_genotypes(change, is_refined):
    is_carrier, columns = simulate_variant((1, 0.01), 1.5)
    is_case, batch, genotypes = columns["disease"], columns["batch"], -is_carrier.astype(int)
    is_missing = np.random.default_rng(1).random(len(batch)) < 0.2 * (change == "missing") * (2 - batch)
    genotypes[np.argmin(is_case | is_carrier)] = 1
    genotypes = genotypes if change == "gain" else is_carrier
    model = fit_null_model(LogisticModel, is_case, columns["age"][:, None], batch)
    scores = model.compute_scores(build_matrix(genotypes[:, None], is_missing[:, None]))
    row = model.estimate_effects(scores, np.array([is_refined])).row(0, named=True)
    design = np.column_stack([genotypes, batch, 1 - batch, columns["age"]])
    fit = sm.Logit(is_case[~is_missing], design[~is_missing]).fit(disp=False)
    expected_p = compute_exact_p(*(each[~is_missing] for each in (is_carrier, is_case, batch)))
    assert model.compute_p_values(scores)[0] == pytest.approx(np.log(expected_p), abs=0.4)
    assert (row["beta"], row["se"]) == pytest.approx((fit.params[0], fit.bse[0]), abs=0.25 * fit.bse[0])


@pytest.mark.parametrize("model_class", [LogisticModel, LinearModel])
def test_sex_difference_ignores_a_stratum_in_which_all_are_carriers(model_class):
    is_carrier, columns = simulate_variant((1, 0.02), 0.5)
    batch, sex = columns["batch"], np.arange(len(is_carrier)) // 2 % 2
    values = columns["disease"] | (is_carrier & (sex == 0) & (batch == 1) & (columns["age"] > 0.8))
    values = values if model_class is LogisticModel else values.astype(float)
    log_p = []
    for is_selected in (batch >= 0, batch == 1):
        arguments = []
        for is_tested in (is_selected & (sex == 0), is_selected & (sex == 1)):
            model = fit_null_model(model_class, values, np.empty((len(batch), 0)), batch, is_tested)
            arguments += model, model.compute_scores(from_dense((is_carrier & is_tested)[:, None]))
        log_p.append(model_class.compare_effects(*arguments)[0])
    assert log_p[0] == pytest.approx(log_p[1], rel=0.15)
    assert log_p[0] < np.log(0.1)


@pytest.mark.parametrize(("frequencies", "effect"), [((0.98, 0.02), 1), ((1, 0.01), 0.3)])
def test_hazard_ratio_agrees_with_statsmodels(frequencies, effect):
    is_carrier, columns = simulate_variant(frequencies, effect, 6000)
    options = build_inputs(is_carrier[:, None], **columns) | _SCAN_OPTIONS
    row = cnvscale.scan(trait="event", exit_time="time", **options).segments.row(0, named=True)
    beta, error = fit_reference([is_carrier], 0 * columns["time"], columns["time"], columns["event"], columns["batch"])
    assert (row["beta"], row["se"]) == pytest.approx((beta, error), abs=0.1 * error)


@pytest.fixture(scope="module", params=[(0, 20), (15, 15)])
def null_cohort(request):
    """A store of variants with these counts of non-carriers in batch 0 and carriers in batch 1, chosen at random."""
    rng, size = np.random.default_rng(0), 400
    minorities = [rng.permuted(np.tile(np.arange(size) < count, (4000, 1)), axis=1).T for count in request.param]
    is_case, time = rng.permuted(np.tile(np.arange(size) < 20, (2, 1)), axis=1).ravel(), rng.random(2 * size)
    columns = {"batch": np.repeat([0, 1], size), "age": rng.normal(size=2 * size), "disease": is_case, "time": time}
    columns["level"] = np.tile(rng.exponential(size=size) ** 2, 2)
    return cnvscale.ingest(**build_inputs(np.vstack([~minorities[0], minorities[1]]), **columns), build="GRCh37")


@pytest.mark.parametrize("has_relatives", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"trait": "disease", "covariates": "age"},
        {"trait": "level", "transform": "none"},
        {"trait": "disease", "exit_time": "time"},
    ],
)
def test_null_p_is_the_tail_frequency_of_the_score(null_cohort, options, has_relatives):
    kinship = pl.DataFrame({"ID1": ["S0", "S400"], "ID2": ["S1", "S401"], "Kinship": 0.25}) if has_relatives else ()
    rows = cnvscale.scan(null_cohort, permutations=0, kinship=kinship, **options).segments
    distances, p = np.abs(rows["score"].to_numpy()), rows["p"].to_numpy()
    margin = 0 if options["trait"] == "level" else 0.3  # Case counts that are equal tie.
    frequencies = 1 - np.searchsorted(np.sort(distances), distances - margin) / len(p)
    is_tail = (frequencies > 0.003) & (frequencies < 0.05)
    assert 0.6 < np.median((p / frequencies)[is_tail]) < 1.6
    assert 0.001 < (p < 0.01).mean() < 0.015  # The p-values of case counts are discrete.


def simulate_model(model_class, sample_count=1200):
    """Return a model with four strata, and variants with extreme frequencies in them."""
    rng = np.random.default_rng(0)
    stratum, age = rng.choice(4, sample_count, p=[0.03, 0.07, 0.4, 0.5]), rng.normal(size=(sample_count, 1))
    values = rng.logistic(size=sample_count) + 0.3 * age[:, 0]
    values = values > 2 if model_class is LogisticModel else np.exp(values / 3)
    frequencies = rng.choice([0, 0.02, 0.1, 0.95, 1], (4, 400), p=[0.1, 0.3, 0.3, 0.2, 0.1])[stratum]
    return fit_null_model(model_class, values, age, stratum), rng.random(frequencies.shape) < frequencies


def test_folded_genotypes_are_differences_from_the_known_majority():
    (model, is_carrier), rng = simulate_model(LinearModel), np.random.default_rng(1)
    is_missing = rng.random(is_carrier.shape) < 0.3 * (np.arange(400) % 3 > 0)
    genotypes = is_carrier * rng.choice([-1, 2], is_carrier.shape, p=[0.9, 0.1]) * ~is_missing
    folded = model.compute_scores(build_matrix(genotypes, is_missing)).folded
    for members in (model.stratum == stratum for stratum in range(4)):
        is_majority = 2 * (genotypes[members] == -1).sum(axis=0) > (~is_missing[members]).sum(axis=0)
        genotypes[members] += is_majority * ~is_missing[members]
    is_folded = folded.columns >= 0
    assert np.count_nonzero(is_folded) > 100
    np.testing.assert_array_equal(to_dense(folded.matrix)[:, folded.columns[is_folded]], genotypes[:, is_folded])


@pytest.mark.parametrize("model_class", [LogisticModel, LinearModel])
def test_screens_keep_every_small_p(model_class):
    model, is_carrier = simulate_model(model_class)
    scores = model.compute_scores(matrix := from_dense(is_carrier))
    p = np.exp(model.compute_p_values(scores))
    for threshold in np.geomspace(0.003, 0.2, 10):
        screen = BlockScreen.from_traits([TraitScreen.from_model(model, threshold)], [matrix])
        assert not np.setdiff1d(np.flatnonzero(p <= threshold), screen.find_candidates(matrix)[0]).size
    groups = [(model, [scores.select_variants(np.arange(400) < 100)])]
    screened, full = (Resampler.from_threshold(groups, (0, 0), limit).resample_block(0) for limit in (0.01, 1))
    np.testing.assert_allclose(screened, full, rtol=1e-6)


def test_a_resample_with_the_observed_score_has_the_observed_p():
    model, is_carrier = simulate_model(LogisticModel)
    scores = model.compute_scores(from_dense(is_carrier))
    min_p = Resampler.from_trial_block([(model, [scores])], (0, 0), 512).resample_block(0)
    labels = draw_bernoulli_labels(model.fitted, np.random.SeedSequence((0, 0), spawn_key=(0, 0)))
    residuals = unpack_labels(labels).T - model.fitted
    terms = np.column_stack([model.basis, np.eye(4)[model.stratum]])
    weighted = terms.T * model.weight
    centered = is_carrier - terms @ np.linalg.solve(weighted @ terms, weighted @ is_carrier)
    expected = [model.compute_p_values(replace(scores, score=row @ centered)).min() for row in residuals[:20]]
    np.testing.assert_allclose(np.log(min_p[:20]), expected, rtol=1e-3)


@pytest.mark.parametrize("effect", [0.3, 1.1])
@pytest.mark.parametrize("has_strata", [False, True])
def test_meta_analysis_agrees_with_the_exact_test(has_strata, effect, tmp_path):
    is_carrier, columns = simulate_variant((0.98, 0.02), effect)
    for cohort in range(2):  # Each cohort has both batches, or one of them.
        is_member = (np.arange(len(is_carrier)) >> has_strata) % 2 == cohort
        inputs = build_inputs(is_carrier[is_member, None], **{key: each[is_member] for key, each in columns.items()})
        results = cnvscale.scan(trait="disease", covariates="age", **inputs, **_SCAN_OPTIONS)
        cnvscale.export(results, format="summary", out=tmp_path / str(cohort))
    row = cnvscale.meta_analyze([tmp_path / "0", tmp_path / "1"]).segments.row(0, named=True)
    is_case, batch = columns["disease"], columns["batch"]
    fit = sm.Logit(is_case, np.column_stack([is_carrier, batch, 1 - batch])).fit(disp=False)
    assert (row["beta"], row["se"]) == pytest.approx((fit.params[0], fit.bse[0]), abs=0.25 * fit.bse[0])
    assert np.log(row["p"]) == pytest.approx(np.log(compute_exact_p(is_carrier, is_case, batch)), abs=0.4)
