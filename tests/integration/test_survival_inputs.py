"""`scan --exit-time`: the time and event columns, their errors, and the outputs."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.survival import draw_times, fit_reference

SAMPLE_COUNT, CARRIER_COUNT = 400, 40
CALLS = create_carrier_calls(range(CARRIER_COUNT))
TIMES = {"trait": "event", "exit_time": "exit", "entry_time": "entry", "permutations": 0}


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    entry = rng.integers(0, 300, SAMPLE_COUNT)
    event, exit = draw_times(1.5 * (np.arange(SAMPLE_COUNT) < CARRIER_COUNT), entry, 900, 0.5, rng)
    return create_samples(SAMPLE_COUNT, entry=entry, exit=np.ceil(exit), event=event)


@pytest.fixture(scope="module")
def results(samples):
    return scan_samples(samples)


def scan_samples(samples, **options):
    return cnvscale.scan(ingest_cohort(CALLS, samples), **TIMES | options)


def assert_same_tests(results, expected):
    assert_frame_equal(results.segments.drop("trait"), expected.segments.drop("trait"))


def convert_to_dates(samples, *names):
    return samples.with_columns(
        pl.Series(name, [date(2010, 1, 1) + timedelta(days) for days in samples[name]]) for name in names
    )


@pytest.mark.parametrize(
    ("codes", "options"), [((1, 2), {}), (("Alive", "Dead"), {}), (("lost", "relapse"), {"case": "relapse"})]
)
def test_event_codes(samples, results, codes, options):
    coded = samples.with_columns(pl.col("event").replace_strict([0, 1], codes))
    assert_same_tests(scan_samples(coded, **options), results)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime, pl.String])
def test_dates_are_equivalent_to_days(samples, results, dtype):
    dated = convert_to_dates(samples, "entry", "exit").with_columns(pl.col("entry", "exit").cast(dtype))
    assert_same_tests(scan_samples(dated), results)


def test_each_trait_has_its_own_event_time_beside_one_censoring_time(samples, results):
    onset = pl.when(pl.col("event") == 1).then("exit")
    wide = samples.select(
        "sample_id", "entry", d_a="event", d_a_age=onset, d_b="event", d_b_age=onset + 5000, last="exit"
    )
    wide_results = scan_samples(wide, trait="d_*", exit_time="{trait}_age,last")
    assert wide_results.traits["trait", "exit_time"].rows() == [("d_a", "d_a_age,last"), ("d_b", "d_b_age,last")]
    same, shifted = wide_results.segments["hazard_ratio"]
    assert same == pytest.approx(results.segments["hazard_ratio"].item())
    assert shifted != pytest.approx(same, rel=0.1)


def test_invalid_times_are_counted_and_excluded(samples, caplog):
    exit = samples["exit"].clone().scatter(range(5), [None, np.inf, -np.inf, samples["entry"][3], -5])
    invalid = scan_samples(samples.with_columns(exit, samples["entry"].clone().scatter(5, None)))
    assert invalid.traits["people", "invalid_time_samples"].row(0) == (SAMPLE_COUNT - 6, 6)
    assert "not after entry are excluded: 6 from event" in caplog.text
    excluded = samples.with_columns(samples["event"].clone().scatter(range(6), None))
    assert_same_tests(invalid, scan_samples(excluded))


def test_every_sample_may_have_the_event(samples):
    all_events = samples.filter(event=1)
    results = cnvscale.scan(ingest_cohort(CALLS.join(all_events, "sample_id", "semi"), all_events), **TIMES)
    assert results.traits["cases", "controls"].row(0) == (all_events.height, 0)
    assert results.segments["hazard_ratio"].item() > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exit_time": None}, "--entry-time has no effect without --exit-time"),
        ({"exit_time": "exits"}, "--exit-time 'exits' is not a sample column. Did you mean"),
        ({"exit_time": "text"}, "'text' has 'lost'.*--missing-values"),
        ({"exit_time": "day"}, "'day' holds dates, and 'entry' holds numbers"),
        ({"exit_time": "day", "entry_time": None}, "holds dates.*--entry-time"),
        ({"exit_time": "entry", "entry_time": "exit"}, "400 samples have a time that is missing"),
        ({"exit_time": "event"}, "'event' cannot be both"),
        ({"trait": "weight"}, "'weight' is quantitative"),
        ({"by_sex": True}, "--by-sex does not support --exit-time"),
        ({"one_sided": True}, "always two-sided"),
        ({"quantitative": True}, "cannot be combined with --quantitative"),
    ],
)
def test_invalid_options(samples, options, message):
    text = samples["exit"].cast(pl.String).scatter(0, "lost")
    samples = convert_to_dates(samples.with_columns(day="exit", text=text, weight="exit"), "day")
    with pytest.raises(InputError, match=message):
        cnvscale.scan(ingest_cohort(CALLS, samples), **{k: v for k, v in (TIMES | options).items() if v is not None})


def test_regions_report_and_export(samples, results, tmp_path):
    regions = scan_samples(samples, windows=10_000).regions
    assert regions["hazard_ratio"].to_list() == pytest.approx([results.loci["hazard_ratio"].item()] * regions.height)
    page = re.sub('base64,[^"]*', "", cnvscale.report(results, out=tmp_path / "report.html").read_text())
    assert all(text in page for text in ("hazard ratio", "carrier events", "censored", "Cox regression"))
    assert not re.search("odds ratio|Case/control|case carriers", page)
    cnvscale.export(results, out=tmp_path / "tables")
    assert pl.read_csv(tmp_path / "tables/loci.tsv", separator="\t")["hazard_ratio"].item() > 2


def test_tcga_leukaemia(public_data, run_cli, tmp_path):
    directory, event, exit = public_data / "survival", "Overall_Survival_Status", "days_to_last_followup"
    inputs = "--calls", directory / "LAML_CBS_segments.tsv.gz", "--samples", directory / "tcga_laml_annot.tsv"
    assert run_cli("ingest", "cohort", *inputs, "--build", "GRCh37").status == 0
    run = run_cli("scan", "cohort", "--trait", event, "--exit-time", exit, "--permutations", 999, "--out", "results")
    assert run.status == 0, run.err
    cohort, results = (cnvscale.open_store(tmp_path / name) for name in ("cohort", "results"))
    assayed = cohort.samples.filter(pl.col("assayed_chromosomes").fill_null("") != "")
    samples = assayed.filter(pl.col(exit) > 0)
    counts = results.traits["people", "cases", "invalid_time_samples"].row(0)
    assert counts == (samples.height, samples[event].sum(), assayed.height - samples.height)
    row = results.segments.sort("p").row(0, named=True)
    calls = cohort.calls.filter(pl.col("start") <= row["start"], pl.col("end") >= row["end"])
    carriers = samples["sample_id"].is_in(calls.filter(chrom=row["chrom"], type=row["type"])["sample_id"].implode())
    expected, _ = fit_reference([carriers], np.zeros(samples.height), *samples[exit, event].to_numpy().T)
    assert row["hazard_ratio"] == pytest.approx(np.exp(expected), rel=0.015)
