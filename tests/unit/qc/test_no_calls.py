"""The number of samples with no call, against the distributions that generated the counts."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from cnvscale.qc.no_calls import warn_about_no_call_samples
from cnvscale.stats.zero_counts import estimate_zero_count, tabulate_counts


@pytest.mark.parametrize(
    "distribution", [stats.poisson(0.3), stats.poisson(3), stats.nbinom(2, 0.4), stats.nbinom(0.5, 0.2)]
)
def test_expected_zero_count_matches_the_distribution(distribution):
    counts = distribution.rvs(200_000, random_state=0)
    expected = estimate_zero_count(tabulate_counts(counts, np.arange(len(counts)) // 96))
    assert expected == pytest.approx(len(counts) * distribution.pmf(0), rel=0.1)
    assert not warn_about_no_call_samples(counts)


@pytest.mark.parametrize(("sample_count", "mean"), [(2000, 2), (500, 5), (100, 30)])
def test_warns_if_a_fifth_of_the_samples_lose_their_calls(sample_count, mean, caplog):
    counts = np.random.default_rng(0).poisson(mean, sample_count)
    assert not warn_about_no_call_samples(counts)
    counts[::5] = 0
    assert warn_about_no_call_samples(counts)
    assert f"{np.count_nonzero(counts == 0)} of {sample_count:,} samples have no call" in caplog.text


def test_batch_with_a_low_call_rate_is_not_reported_but_an_empty_batch_is():
    batches = np.arange(6000) % 3
    counts = np.random.default_rng(0).poisson(np.array([0.1, 4, 4])[batches])
    assert not warn_about_no_call_samples(counts, batches)
    assert warn_about_no_call_samples(counts * (batches > 0), batches)


@pytest.mark.parametrize("counts", [[], [0] * 100, [1] * 5 + [0] * 1000])
def test_counts_without_information_give_no_warning(counts):
    assert not warn_about_no_call_samples(np.array(counts, np.int64))


def test_autism_cohort_gives_no_warning(autism):
    counts = autism.samples.join(autism.calls.group_by("sample_id").len(), "sample_id", "left")
    assert not warn_about_no_call_samples(counts.select(pl.col("len").fill_null(0)).to_series().to_numpy())
