"""`burden` with survival traits: statsmodels's estimates, error rates and power."""

import numpy as np
import polars as pl
import pytest
from scipy import special

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.survival import fit_reference

SIZE, REGION_COUNT = 3000, 120


def run_burden(is_carrier, columns, regions, **options):
    """CNV k starts at k + 1 Mb, and the odd ones are duplications."""
    calls = pl.concat(
        create_carrier_calls(np.flatnonzero(row), "1", index * 10**6, index * 10**6 + 9000, ["DUP", "DEL"][index % 2])
        for index, row in enumerate(is_carrier, 1)
    )
    cohort = ingest_cohort(calls, create_samples(SIZE, **columns))
    return cnvscale.burden(
        cohort, trait="event*", exit_time="time_{trait}", covariates="age", regions=regions, **options
    )


def draw_events(name, log_hazard, follow_up, rng):
    times = rng.exponential(np.exp(-log_hazard))
    return {name: times < follow_up, f"time_{name}": np.minimum(times, follow_up)}


def test_estimates_equal_statsmodels():
    rng = np.random.default_rng(0)
    age, is_carrier = rng.normal(size=SIZE), rng.random((5, SIZE)) < 0.1
    count = is_carrier[:4:2].sum(axis=0)
    columns = draw_events("event", age / 2 + count / 2 - 2, rng.uniform(0, 2, SIZE), rng) | {"age": age}
    is_carrier[4] &= ~columns["event"]
    results = run_burden(is_carrier, columns, "1:5000000-5009000", adjust_burden=False)
    row = results.burden.filter(type="both", size="any", measure="calls").row(0, named=True)
    expected = fit_reference([is_carrier.sum(axis=0), age], np.zeros(SIZE), columns["time_event"], columns["event"])
    assert (row["beta"], row["se"]) == pytest.approx(expected, abs=1e-3)
    assert row["case_carriers"] == np.sum(is_carrier.any(axis=0) & columns["event"])
    assert row["p"] == pytest.approx(2 * special.ndtr(-abs(expected[0] / expected[1])), rel=0.2)
    no_events = results.burden_regions.filter(type="DEL").row(0, named=True)
    assert no_events["beta"] is None
    assert no_events["p"] < 1e-8


@pytest.mark.parametrize(("log_rate", "has_relatives"), [(-5, False), (-1, False), (-3, True)])
def test_sets_are_calibrated_and_powered(log_rate, has_relatives):
    """A third of the null CNVs are linked to age, and a third to a long follow-up, which is not a covariate."""
    rng = np.random.default_rng(1)
    age, is_long = rng.normal(size=SIZE), rng.random(SIZE) < 0.15
    links = np.resize([0 * age, age, 4 * is_long], (REGION_COUNT, SIZE))
    is_carrier = rng.logistic(size=links.shape) < rng.uniform(-7, -4, (REGION_COUNT, 1)) + links
    is_carrier[:2] = rng.random((2, SIZE)) < 0.05
    columns, follow_up = {"age": age}, rng.uniform(0.5, 2, SIZE) * np.where(is_long, 8, 1)
    for index in range(4):
        frailty = np.repeat(rng.normal(0, 0.7, SIZE // 2), 2) * has_relatives
        log_hazard = log_rate + age / 2 + frailty + 2.0 * is_carrier[0] - 2.0 * is_carrier[1]
        columns |= draw_events(f"event{index}", log_hazard, follow_up, rng)
    ids = np.reshape([f"p{index}" for index in range(SIZE)], (-1, 2))
    options = {"kinship": pl.DataFrame({"ID1": ids[:, 0], "ID2": ids[:, 1], "Kinship": 0.25})} if has_relatives else {}
    regions = [f"1:{index * 10**6}-{index * 10**6 + 1_009_000}" for index in range(1, REGION_COUNT, 2)]
    results = run_burden(is_carrier, columns, regions, adjust_burden=False, **options)
    is_planted = pl.col("start") < 10**6
    assert set(results.traits["test"]) == {"mixed model" if has_relatives else "Cox score"}
    assert results.burden_regions.filter(is_planted)["p_variance"].median() < 1e-4
    for p in results.burden_regions.filter(~is_planted).select("p", "p_variance"):
        assert (p < 0.05).mean() < 0.075
        assert p.min() > 1e-4
