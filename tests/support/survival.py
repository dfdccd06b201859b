"""Simulated times to event, and statsmodels' Cox regression as an oracle."""

import numpy as np
import polars as pl
from statsmodels.duration.hazard_regression import PHReg

import cnvscale
from tests.support.conditions import (
    CALLED_CHROMOSOMES,
    LOCUS_COUNT,
    ConditionCohort,
    create_region_calls,
    create_regions,
    list_trait_names,
)
from tests.support.pedigrees import simulate_families

CONDITIONS = {
    "rare_events": {"event_fraction": 0.005, "sample_count": 20_000, "max_ratio": 60},
    "frailty": {"event_fraction": 0.5, "frailty_sd": 1.5, "max_ratio": 10},
    "rare_events_frailty": {"event_fraction": 0.005, "frailty_sd": 1.5, "sample_count": 20_000, "max_ratio": 80},
    "all_events": {"event_fraction": 1, "frailty_sd": 1, "max_ratio": 4},
    "linked_risk": {"event_fraction": 0.1, "is_linked": True, "max_ratio": 10},
    "plates": {"event_fraction": 0.05, "has_plates": True, "max_ratio": 15},
    "relatives": {"event_fraction": 0.3, "frailty_sd": 1, "has_relatives": True, "max_ratio": 10},
    "rare_events_relatives": {"event_fraction": 0.02, "frailty_sd": 1.5, "has_relatives": True, "max_ratio": 30},
}
"""The arguments of `simulate_survival` for each condition of the calibration."""
_CARRIER_COUNT, _LINKED_COUNT, _PLATE_SIZE = 80, 40, 96


def draw_times(log_hazard, entry, follow_up, event_fraction, rng):
    """Return the event and exit time of each sample, under a hazard that is scaled to give `event_fraction`."""
    delay = rng.exponential(np.exp(-log_hazard))
    if event_fraction == 1:
        return np.ones(len(delay), np.int8), entry + delay
    delay /= np.quantile(delay / follow_up, event_fraction)
    return (delay <= follow_up).astype(np.int8), entry + np.minimum(delay, follow_up)


def fit_reference(columns, entry, exit, event, stratum=None):
    """Return the log hazard ratio of the first column, and its standard error."""
    # PHReg has a sample at risk at its entry time.
    model = PHReg(exit, np.column_stack(columns).astype(float), event, np.nextafter(entry, np.inf), stratum)
    fit = model.fit()
    return fit.params[0], fit.bse[0]


def simulate_survival(
    seed,
    null_trait_count,
    planted_trait_count,
    directory,
    *,
    event_fraction,
    max_ratio,
    frailty_sd=0,
    sample_count=5000,
    is_linked=False,
    has_plates=False,
    has_relatives=False,
):
    """Return a cohort whose traits each have their own exit time. Planted hazard ratios range up to `max_ratio`.

    With `is_linked`, null CNVs of all frequencies are linked to age, which is a strong covariate, or to long follow-up,
    which is none. With `has_relatives`, the samples are sibships, and the frailty is genetic.
    """
    rng = np.random.default_rng(seed)
    if has_relatives:
        families = simulate_families("sibships", "normal", seed, 0, 0, directory, sample_count=sample_count)
        samples, calls = families.samples, [families.store.calls]
    else:
        tables = cnvscale.simulate(
            people=sample_count, calls_per_person=25_000 / sample_count, cores=0, seed=int(rng.integers(2**31))
        )
        samples = tables["samples"].select("sample_id", "sex", "age")
        calls = [tables["calls"].filter(pl.col("chrom").is_in(CALLED_CHROMOSOMES))]
    sample_ids, count, age = samples["sample_id"], samples.height, samples["age"].to_numpy()
    age, planted_loci = (age - age.mean()) / age.std(), create_regions(LOCUS_COUNT, 24_000_000)
    is_carrier = rng.random((LOCUS_COUNT, count)) < _CARRIER_COUNT / count
    calls.append(create_region_calls(planted_loci, is_carrier, sample_ids, rng))
    entry, is_long = rng.uniform(0, 3, count), rng.random(count) < 0.15
    follow_up = rng.uniform(1, 5, count) * np.where(is_long & is_linked, 10, 1)
    if is_linked:
        log_odds = np.linspace(-7, 3, _LINKED_COUNT)[:, None] + np.resize(
            [age, -age, 4 * is_long], (_LINKED_COUNT, count)
        )
        is_null_carrier = rng.logistic(size=log_odds.shape) < log_odds
        calls.append(create_region_calls(create_regions(_LINKED_COUNT, 30_000_000), is_null_carrier, sample_ids, rng))
    plate = rng.permutation(count) // _PLATE_SIZE * has_plates
    columns = {"entry": entry} | ({"plate": plate} if has_plates else {})
    planted_log_ratios = np.linspace(0.5, 1, LOCUS_COUNT) * np.log(max_ratio) @ is_carrier
    for name in list_trait_names(null_trait_count, planted_trait_count):
        frailty = rng.normal(size=count)
        if has_relatives:
            pedigree = families.pedigree
            frailty = pedigree.draw_genetic_values([1.0], rng.integers(2**63))[pedigree.sample_members, 0]
        log_hazard = (1 if is_linked else 0.7) * age + frailty_sd * frailty + rng.normal(size=plate.max() + 1)[plate]
        log_hazard += name.startswith("planted") * planted_log_ratios
        columns[name], columns[f"exit_{name}"] = draw_times(log_hazard, entry, follow_up, event_fraction, rng)
    calls = pl.concat(
        [frame.select("sample_id", "chrom", "start", "end", "type") for frame in calls], how="vertical_relaxed"
    )
    store = cnvscale.ingest(calls=calls, samples=samples.with_columns(**columns), build="GRCh37")
    options = {"covariates": "age,sex", "exit_time": "exit_{trait}", "entry_time": "entry"}
    return ConditionCohort(store, options, planted_loci)
