"""PeakCNV."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import cnvscale
from cnvscale import InputError
from cnvscale.methods.loci.clusters import cluster_regions, find_knee
from cnvscale.methods.loci.ir_score import compute_ir_scores, compute_uniqueness
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, simulate_cohort

CASES = [set(range(10)), {0, 1, 2, 3, 4, 5, 10}, {4, 5, 6, 7, 11}]


def count_shared_cases(sets):
    return np.array([[len(first & second) for second in sets] for first in sets])


def run_peaks(regions, controls=(), **options):
    """Each region is (its case carriers, start, end)."""
    calls = pl.concat(
        create_carrier_calls(carriers, "1", start + 1, end) for carriers, start, end in [*regions, *controls]
    )
    return cnvscale.peaks(
        ingest_cohort(calls, create_samples(500, disease=np.arange(500) < 50)),
        trait="disease",
        permutations=0,
        **options,
    )


def test_ir_scores_equal_a_worked_example():
    # A shares 6 cases with B and 4 with C, and B shares 2 with C. They have 10, 7 and 5.
    assert compute_uniqueness(count_shared_cases(CASES)).tolist() == [[0, 4, 6], [1, 0, 5], [1, 3, 0]]
    # Over the pairs of columns (1,2), (1,3), (2,3), the rows go: A up up up, B down up up, C up down down.
    # So tau(A, B) = (2 - 1) / 3, tau(A, C) = (1 - 2) / 3 and tau(B, C) = (0 - 3) / 3.
    expected = [10 / 10 - (1 / 3 - 1 / 3), 6 / 7 - (1 / 3 - 1), 4 / 5 - (-1 / 3 - 1)]
    regions = [(cases, index * 100_000, index * 100_000 + 5000) for index, cases in enumerate(CASES)]
    results = run_peaks(regions, flank_share=1)
    assert results.peak_regions["cluster"].to_list() == [1, 1, 1]
    assert_allclose(results.peak_regions["ir_score"], expected)
    assert results.peaks["ir_score"].to_list() == pytest.approx([max(expected)])
    # By default B and C are flanks of A, which has 6 of B's 7 cases and 4 of C's 5.
    assert run_peaks(regions).peak_regions.select("flank", "selected").rows() == [
        (False, True),
        (True, False),
        (True, False),
    ]


@given(st.lists(st.sets(st.integers(0, 8), min_size=1), min_size=2, max_size=9))
def test_ir_scores_equal_pairwise_scipy_tau(sets):
    shared = count_shared_cases(sets)
    unique = compute_uniqueness(shared)
    taus = np.nan_to_num([[stats.kendalltau(first, second).statistic for second in unique] for first in unique], nan=1)
    expected = unique.sum(axis=1) / np.diag(shared) - (taus.sum(axis=1) - 1)
    assert_allclose(compute_ir_scores(unique, np.diag(shared)), expected, atol=1e-9)


def test_single_region_is_a_peak():
    results = run_peaks([(range(10), 0, 5000)], controls=[(range(100, 109), 1000, 2500)])
    columns = ["start", "end", "ir_score", "region_cases", "region_controls", "case_control_ratio"]
    assert results.peaks.select(columns).rows() == [(0, 5000, 0, 10, 9, pytest.approx((10 / 50) / (9 / 450)))]


@pytest.mark.parametrize("count", [2, 7])
def test_identical_regions_have_no_tau_and_give_one_peak(count):
    results = run_peaks([(range(10), index * 100_000, index * 100_000 + 5000) for index in range(count)])
    assert results.peak_regions["ir_score"].to_list() == [1 - count] * count
    assert results.peaks.select("start", "case_control_ratio").rows() == [(0, np.inf)]


@pytest.mark.parametrize(("gap", "expected"), [(1000, [(0, 11_000)]), (1001, [(0, 5000), (6001, 11_001)])])
def test_peaks_merge_within_a_thousand_bases(gap, expected):
    results = run_peaks([(range(10), 0, 5000), (range(10, 20), 5000 + gap, 10_000 + gap)])
    assert results.peaks.select("start", "end").rows() == expected


def test_independent_signals_are_kept_unless_least_shared_is_zero():
    regions = [(range(7 * index, 7 * index + 7), index * 10**6, index * 10**6 + 5000) for index in range(7)]
    assert run_peaks(regions).peaks.height == 7
    assert run_peaks(regions, least_shared=0).peaks.height < 7


def test_dbscan_clusters_regions_with_few_shared_cases():
    sets = [{0, 1, 2, *range(10 * index + 10, 10 * index + 17)} for index in range(6)] + [{98}, {99}]
    start = np.array([0, 10, 20, 30, 40, 50, 5000, 9000])
    assert cluster_regions(start, start + 5, count_shared_cases(sets), 0.1).tolist() == [0] * 6 + [1, 2]
    assert find_knee(np.array([1, 1.1, 1.2, 1.3, 5, 9])) == 1.3


def test_uncorrected_threshold_gives_more_regions_than_peaks():
    cohort, _ = simulate_cohort(people=3000, calls_per_person=10)
    results = cnvscale.peaks(cohort, trait="disease", uncorrected=True, least_shared=0, permutations=0)
    regions = results.peak_regions
    assert regions.height > 2 * results.peaks.height > 50
    assert regions["selected"].sum() == regions["cluster"].n_unique() == regions["cluster"].max()
    assert regions["p"].max() < 0.05


def test_rejects_a_quantitative_trait():
    with pytest.raises(InputError, match="is quantitative"):
        cnvscale.peaks(ingest_cohort(create_carrier_calls([0]), create_samples(9, level=range(9))), trait="level")


def test_top_peak_in_the_autism_cohort(autism):
    peak = cnvscale.peaks(autism, trait="Condition").peaks.sort("p").row(0, named=True)
    assert (peak["chrom"], peak["best_start"], peak["case_carriers"]) == ("X", 62_357_809, 24)


def test_runs_on_the_peakcnv_example_files(public_data, tmp_path):
    for status in ("case", "control"):
        calls = public_data / f"peakcnv/{status}.bed"
        ingest_cohort(calls, (), tmp_path / "cohort", type="DEL", samples_from_calls=True, assign={"status": status})
    results = cnvscale.peaks(tmp_path / "cohort", trait="status", uncorrected=True)
    assert results.peak_regions.height >= results.peaks.height > 0
    assert (results.peaks["case_control_ratio"] > 1).all()
