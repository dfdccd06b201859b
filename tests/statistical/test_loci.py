"""Fine-mapping of independent loci."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, simulate_cohort
from tests.support.scoring import match_causal_regions

MODEL_OPTIONS = {
    "exact": {"trait": "disease"},
    "stratified": {"trait": "disease", "strata": "half"},
    "logistic": {"trait": "disease", "covariates": "age"},
    "linear": {"trait": "level"},
}


def find_loci(*groups, **options):
    """Each group is (sample indices, start, end) in kb. The first 1,000 samples are cases."""
    rng, disease = np.random.default_rng(0), np.arange(4000) < 1000
    samples = create_samples(
        4000,
        disease=disease,
        half=np.arange(4000) % 2,
        age=rng.normal(size=4000),
        level=2 * disease + rng.normal(size=4000),
    )
    calls = pl.concat(
        create_carrier_calls(carriers, "1", 1000 * start + 1, 1000 * end) for carriers, start, end in groups
    )
    loci = cnvscale.scan(ingest_cohort(calls, samples), permutations=0, alpha=0.001, **options).loci
    return loci.with_columns(pl.col("start", "end", "best_start", "best_end") // 1000)


@pytest.mark.parametrize("test", MODEL_OPTIONS)
def test_flank_of_a_strong_signal_is_not_a_locus(test):
    groups = [
        (range(100), 100, 140),
        (range(100, 200), 0, 140),
        (range(200, 300), 100, 300),
        (range(1000, 1040), 50, 60),
    ]
    assert find_loci(*groups, **MODEL_OPTIONS[test]).select("start", "end", "carriers").rows() == [(100, 140, 300)]


@pytest.mark.parametrize("test", MODEL_OPTIONS)
def test_adjacent_signals_are_two_loci(test):
    groups = [(range(50), 100, 140), (range(50, 99), 140, 180), (range(100, 120), 100, 180)]
    loci = find_loci(*groups, **MODEL_OPTIONS[test])
    assert loci.select("start", "end").rows() == [(100, 140), (140, 180)]
    assert (loci["p_conditional"] >= loci["p"]).all()
    assert (loci["ci_lower"] < loci["beta" if test == "linear" else "odds_ratio"]).all()


def test_conditional_p_excludes_the_first_signal_carriers():
    loci = find_loci((range(50), 100, 140), (range(50, 70), 140, 180), (range(100, 120), 100, 180), trait="disease")
    assert loci["p_conditional"][1] == pytest.approx(stats.hypergeom.sf(19, 3930, 930, 20))


def test_overlap_of_two_signals_is_not_a_locus():
    groups = [(range(30), 0, 50), (range(30, 70), 0, 110), (range(70, 110), 100, 200), (range(110, 140), 150, 200)]
    assert find_loci(*groups, trait="disease").select("best_start", "best_end").rows() == [(0, 50), (150, 200)]


def test_a_credible_interval_weights_segments_by_length_over_p():
    # One case fewer makes p about 4 times larger, and ten fewer a million times.
    groups = [(range(19), 0, 300), (range(19, 29), 100, 200), ([29], 100, 110)]
    assert find_loci(*groups, trait="disease").select("start", "end", "best_start", "best_end").rows() == [
        (100, 200, 100, 110)
    ]


def test_no_signal_gives_an_empty_table_and_a_message(run_cli, tmp_path):
    ingest_cohort(create_carrier_calls([0]), create_samples(4, disease=[1, 0, 1, 0]), tmp_path / "cohort")
    for command, title in (("scan", "Loci"), ("peaks", "Peaks")):
        result = run_cli(command, "cohort", "--trait", "disease", "--out", "out")
        assert f"{title}: none" in result.out
        assert "Nothing is significant" in result.err
        assert run_cli("query", "out", f"select count(p) as n from {title}").out == "n\n0\n"


def test_each_causal_region_is_reported_once():
    cohort, tables = simulate_cohort(people=40_000, cores=20, batches=3, artefacts=10, seed=77)
    for reports in (cnvscale.scan(cohort, trait="disease").loci, cnvscale.peaks(cohort, trait="disease").peaks):
        is_causal = list(match_causal_regions(reports, tables["truth"]))
        assert sum(is_causal) >= 18
        assert len(is_causal) - sum(is_causal) <= 1
