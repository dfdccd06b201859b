"""Times to event: hazard ratios against statsmodels, and a quick version of the calibration benchmark."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from statsmodels.duration.hazard_regression import PHReg

import cnvscale
from cnvscale.stats.cox import CoxFit, RiskSets
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.genotypes import ingest_genotypes
from tests.support.loco import CHROMOSOME_ROWS, simulate_polygenic_cohort
from tests.support.survival import CONDITIONS, draw_times, fit_reference, simulate_survival

TIMES = {"trait": "event", "exit_time": "exit", "entry_time": "entry", "permutations": 0}


def ingest_carriers(is_carrier, samples):
    """CNV j is a deletion at j + 1 Mb."""
    calls = (
        create_carrier_calls(np.flatnonzero(row), start=index * 10**6, end=index * 10**6 + 50_000)
        for index, row in enumerate(is_carrier, 1)
    )
    return ingest_cohort(pl.concat(calls), samples)


@pytest.mark.parametrize(
    ("sample_count", "event_fraction", "stratum_count", "max_missing_fraction"),
    [(300, 1, 1, 0), (900, 0.4, 60, 0), (6000, 0.1, 3, 0), (900, 0.5, 2, 0.3)],
)
def test_hazard_ratios_match_statsmodels(sample_count, event_fraction, stratum_count, max_missing_fraction, tmp_path):
    """The CNVs are rare or common, linked to a covariate or not, and have hazard ratios from 0.2 to 12."""
    rng = np.random.default_rng(sample_count)
    age, score, site = *rng.normal(size=(2, sample_count)), rng.integers(stratum_count, size=sample_count)
    log_odds, linkage, beta = np.array([[-4, 0, 2.5], [-3, 1, 0], [-1, 0, 1.6], [0, 2, -1.6], [2, -1, 0.5]]).T
    is_carrier = rng.logistic(size=(len(beta), sample_count)) < log_odds[:, None] + linkage[:, None] * age
    entry = rng.uniform(0, 3, sample_count)
    log_hazard = age + 0.3 * score + site % 2 + beta @ is_carrier
    event, exit = draw_times(log_hazard, entry, rng.uniform(1, 5, sample_count), event_fraction, rng)
    entry, exit = np.floor(4 * entry), np.floor(4 * exit) + 1  # Exit times tie with each other and with entry times.
    is_missing = rng.random(is_carrier.shape) < np.linspace(0.1, 1, len(beta))[:, None] * max_missing_fraction * event
    samples = create_samples(sample_count, age=age, score=score, site=site, entry=entry, exit=exit, event=event)
    cohort = ingest_genotypes(is_carrier, is_missing, samples, tmp_path / "calls.vcf")
    rows = cnvscale.scan(cohort, covariates="age,score", strata="site", **TIMES).segments
    assert rows["odds_ratio"].is_null().all()
    for row, carriers, is_known in zip(rows.iter_rows(named=True), is_carrier, ~is_missing, strict=True):
        columns = [values[is_known] for values in (carriers, age, score)]
        expected, error = fit_reference(columns, *(values[is_known] for values in (entry, exit, event, site)))
        assert row["hazard_ratio"] == pytest.approx(np.exp(expected), rel=0.015)
        assert row["beta"] == pytest.approx(np.log(row["hazard_ratio"]))
        assert row["se"] == pytest.approx(error, rel=0.03)
        limits = np.log([row["ci_lower"], row["ci_upper"]])
        assert limits == pytest.approx(expected + np.array([-1.96, 1.96]) * error, abs=0.3 * error)
        events = event[carriers & is_known]
        assert (row["case_carriers"], row["control_carriers"]) == (events.sum(), len(events) - events.sum())


def test_hazard_ratio_of_a_weak_signal_in_small_risk_sets_matches_statsmodels():
    rng, sample_count = np.random.default_rng(0), 6000
    entry, site = rng.uniform(0, 100, sample_count), rng.integers(20, size=sample_count)
    is_carrier, event = rng.random(sample_count) < 0.03, np.ones(sample_count, int)
    exit = entry + rng.exponential(np.exp(-0.25 * is_carrier))
    cohort = ingest_carriers(
        is_carrier[None], create_samples(sample_count, site=site, entry=entry, exit=exit, event=event)
    )
    row = cnvscale.scan(cohort, strata="site", **TIMES).segments.row(0, named=True)
    assert row["p"] > 1e-3
    assert (row["beta"], row["se"]) == pytest.approx(fit_reference([is_carrier], entry, exit, event, site), abs=0.005)


def test_large_cohort_fit_matches_statsmodels():
    """Its fit starts from a case-cohort sample. One covariate is a rare category, and another has no event."""
    rng, sample_count = np.random.default_rng(0), 50_000
    age, is_rare, is_immune = rng.normal(size=sample_count), *(rng.random((2, sample_count)) < 0.001)
    entry, stratum = (
        rng.integers(3, size=sample_count).astype(float),
        rng.integers(2, size=sample_count, dtype=np.int32),
    )
    event, exit = draw_times(age + 5 * is_rare - 50 * is_immune, entry, 3, 0.02, rng)
    covariates, exit = np.array([age, is_rare, is_immune]), np.ceil(exit)
    fit = CoxFit.from_covariates(RiskSets.from_times(entry, exit, event.astype(float), stratum), covariates)
    model = PHReg(exit, covariates.T, event, entry + 0.5, stratum)
    assert fit.gradient == pytest.approx(model.score(fit.coefficients), abs=1e-3)
    assert fit.information == pytest.approx(np.array(-model.hessian(fit.coefficients)), abs=1e-3)
    assert fit.gradient @ np.linalg.solve(fit.information, fit.gradient) < 0.02


@pytest.mark.parametrize("condition", ["collinear", "stratum_offset", "untested_outlier", "tested_outlier"])
def test_ill_conditioned_covariates_give_the_same_hazard_ratio(condition):
    """Each pair of covariates spans the model of age and score, without the first sample. The CNV is linked to age."""
    rng, sample_count = np.random.default_rng(0), 1000
    age, score, site = *rng.normal(size=(2, sample_count)), rng.integers(3, size=sample_count)
    is_carrier, is_first = rng.logistic(size=sample_count) < age - 2, np.arange(sample_count) == 0
    event, exit = draw_times(age + score, entry := np.zeros(sample_count), rng.uniform(1, 5, sample_count), 0.2, rng)
    event[0], exit[0] = 0, 3 if condition == "tested_outlier" else -1
    first, second = {
        "collinear": (age, age + 1e-3 * score),
        "stratum_offset": (age + 200 * site, score),
        "untested_outlier": (age + 2500 * is_first, score),
        "tested_outlier": (age - 2500 * is_first, score),
    }[condition]
    samples = create_samples(sample_count, a=first, b=second, site=site, entry=entry, exit=exit, event=event)
    rows = cnvscale.scan(ingest_carriers([is_carrier], samples), covariates="a,b", strata="site", **TIMES).segments
    expected, _ = fit_reference([is_carrier[1:], age[1:], score[1:]], entry[1:], exit[1:], event[1:], site[1:])
    assert rows["beta"].item() == pytest.approx(expected, abs=0.015)


def test_monotone_likelihoods_give_one_sided_intervals():
    """The CNVs' carriers are censored late, have the first events, and are censored before any event."""
    exit, index = np.arange(1.0, 201), np.arange(200)
    event = (index >= 3) & (index < 150)
    is_carrier = np.array([index >= 195, (index >= 3) & (index < 7), index < 3])
    cohort = ingest_carriers(is_carrier, create_samples(200, exit=exit, event=event))
    none, first, unexposed = cnvscale.scan(cohort, **TIMES | {"entry_time": None}).segments.to_dicts()
    assert (none["hazard_ratio"], none["ci_lower"], none["beta"], none["se"]) == (0, 0, None, None)
    assert (first["hazard_ratio"], first["ci_upper"], first["beta"]) == (np.inf, np.inf, None)
    assert (unexposed["hazard_ratio"], unexposed["ci_upper"], unexposed["p"]) == (None, None, pytest.approx(1))
    for carriers, limit, supremum in ((is_carrier[0], none["ci_upper"], -25), (is_carrier[1], first["ci_lower"], 25)):
        model = PHReg(exit, carriers[:, None].astype(float), event)
        target = model.loglike(np.array([supremum])) - stats.chi2.ppf(0.95, 1) / 2
        expected = optimize.brentq(lambda beta: model.loglike(np.array([beta])) - target, 0, supremum)  # noqa: B023
        assert limit == pytest.approx(np.exp(expected), rel=0.03)


def test_null_cnvs_of_old_or_long_followed_samples_are_calibrated():
    rng, sample_count, cnv_count = np.random.default_rng(0), 3000, 90
    age, is_long = rng.normal(size=sample_count), rng.random(sample_count) < 0.1
    linkage = np.resize([2 * age, 5 * is_long, -2 * age], (cnv_count, sample_count))
    log_odds = np.resize([-6, -6, 4, -4, -4, 3], cnv_count)[:, None] + linkage
    is_carrier = rng.logistic(size=log_odds.shape) < log_odds
    columns = {}
    for index in range(21):
        log_hazard = age + (index == 20) * 1.5 * is_carrier[0]
        times = draw_times(log_hazard, 0, np.where(is_long, 10, 1), 0.15, rng)
        columns[f"event_{index}"], columns[f"event_{index}_exit"] = times
    cohort = ingest_carriers(is_carrier, create_samples(sample_count, age=age, **columns))
    rows = cnvscale.scan(cohort, trait="event_*", exit_time="{trait}_exit", covariates="age", permutations=0, max_p=1)
    p = rows.segments.filter(pl.col("trait") != "event_20")["p"].to_numpy().reshape(-1, 3)
    old, long_followed, young = (p < 0.05).mean(axis=0)
    assert (old, young) == pytest.approx((0.05, 0.05), abs=0.025)
    assert 0 < long_followed < 0.05  # The variance ignores that late risk sets are mostly carriers.
    assert p.min() > 1e-5
    assert rows.segments.filter(trait="event_20")["p"][0] < 1e-5


def test_higher_risk_never_lowers_p_and_the_screen_keeps_every_row():
    """Each CNV has two carriers, and both have the event. That score is at the edge of its support."""
    rng, sample_count = np.random.default_rng(0), 8000
    event, exit = draw_times(np.zeros(sample_count), 0, rng.uniform(1, 5, sample_count), 0.005, rng)
    is_carrier = np.zeros((20, sample_count), np.bool_)
    is_carrier[np.arange(40) // 2, np.flatnonzero(event)[np.argsort(exit[event == 1])]] = True
    cohort = ingest_carriers(is_carrier, create_samples(sample_count, exit=exit, event=event))
    rows, screened = (
        cnvscale.scan(cohort, **TIMES | {"entry_time": None}, max_p=limit).segments for limit in (1, 1e-4)
    )
    assert rows["p"].min() > 0.005**2 / 3
    assert screened["p"].to_list() == pytest.approx(rows.filter(pl.col("p") <= 1e-4)["p"].to_list())
    assert screened.height > 10


def test_tails_of_rare_events_match_the_hypergeometric():
    """With one follow-up for all samples, the score is a count of events."""
    index, counts = np.arange(6000), [(3, 2), (10, 2), (10, 4), (50, 3), (200, 6)]
    is_carrier = [(index < events) | (index >= 6000 - carriers + events) for carriers, events in counts]
    cohort = ingest_carriers(is_carrier, create_samples(6000, exit=np.ones(6000), event=index < 30))
    expected = [stats.hypergeom.sf(events - 1, 6000, 30, carriers) for carriers, events in counts]
    assert cnvscale.scan(cohort, **TIMES | {"entry_time": None}).segments["p"].to_list() == pytest.approx(
        expected, rel=0.5
    )


@pytest.mark.parametrize("condition", ["rare_events", "frailty", "relatives"])
def test_few_false_loci_and_power(condition, tmp_path):
    cohort = simulate_survival(0, 6, 2, tmp_path, **CONDITIONS[condition])
    outcome = cohort.evaluate_command(permutations=499, threads=1)
    assert outcome.null_trait_count == 6
    assert outcome.false_positive_count <= 2  # At a rate of 5%, more has probability 0.002.
    assert outcome.power >= 0.4


def test_loco_and_sex_chromosomes_match_statsmodels(tmp_path):
    simulated, rng = simulate_polygenic_cohort(tmp_path), np.random.default_rng(0)
    samples, entry = simulated.samples, np.zeros(simulated.samples.height)
    event, exit = draw_times(samples["height"].to_numpy(), entry, rng.uniform(1, 5, len(entry)), 0.5, rng)
    exit, is_male = np.ceil(4 * exit), (samples["sex"] == "male").to_numpy()
    cohort = ingest_cohort(simulated.calls, samples.with_columns(disease=event, exit=exit))
    results = cnvscale.scan(cohort, trait="disease", exit_time="exit", loco=simulated.loco, permutations=99)
    assert results.loci["chrom"].to_list() == ["2"]
    for chrom in ("2", "X", "Y"):
        row, prediction = (
            results.segments.filter(chrom=chrom).row(0, named=True),
            simulated.predictions[CHROMOSOME_ROWS[chrom]],
        )
        carriers = samples["sample_id"].is_in(
            simulated.calls.filter(chrom=chrom, start=row["start"])["sample_id"].implode()
        )
        is_tested = ~np.isnan(prediction) & (is_male | (chrom != "Y"))
        columns = [values[is_tested] for values in (carriers.to_numpy(), prediction, *[is_male] * (chrom == "X"))]
        expected, _ = fit_reference(columns, entry[is_tested], exit[is_tested], event[is_tested])
        assert row["beta"] == pytest.approx(expected, abs=0.015)


def test_guard_removes_the_loci_of_uneven_calling_and_keeps_a_true_one():
    rng, sample_count = np.random.default_rng(0), 2000
    is_noisy = rng.random(sample_count) < 0.5
    is_carrier = rng.random((60, sample_count)) < np.where(is_noisy, 0.08, 0.01)
    event, exit = draw_times(2 * is_noisy + 2.5 * is_carrier[0], 0, rng.uniform(1, 5, sample_count), 0.4, rng)
    cohort = ingest_carriers(is_carrier, create_samples(sample_count, exit=exit, event=event))
    results = cnvscale.scan(cohort, **TIMES | {"entry_time": None})
    assert results.traits["guarded"].item()
    assert (results.segments["p"] < results.traits["p_threshold"].item()).sum() > 10
    assert results.loci["end"].to_list() == [1_050_000]
