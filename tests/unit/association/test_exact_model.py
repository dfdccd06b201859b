"""The exact model against SciPy and integer arithmetic, and its permutations against testing each one."""

from fractions import Fraction
from math import comb, log
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from cnvscale.association.models.exact import ExactModel
from cnvscale.association.phenotypes import SampleDesign, Trait
from cnvscale.association.resampling.family_wise import MinPCorrection, Resampler
from cnvscale.genome.chromosomes import ALL_CHROMOSOMES
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from tests.support.dense import from_dense, generate_dense_matrices, unpack_labels


def create_model(is_case, stratum=None, two_sided=False):
    zeros = np.zeros(len(is_case), np.int32)
    stratum = zeros if stratum is None else stratum.astype(np.int32)
    return ExactModel(
        Trait("t", is_case.astype(float), SampleDesign(stratum, zeros, zeros + ALL_CHROMOSOMES)), 0, two_sided
    )


def compute_log_p(strata, two_sided):
    """Each stratum is (case carriers, control carriers, other cases, other controls)."""
    counts = np.array(strata).ravel()
    category, stratum = np.repeat(np.arange(len(counts)) % 4, counts), np.repeat(np.arange(len(counts)) // 4, counts)
    return (
        create_model(category % 2 == 0, stratum, two_sided).compute_scores(from_dense((category < 2)[:, None])).log_p[0]
    )


def compute_log_p_with_integers(strata, two_sided):
    weights = np.array([1], object)
    for a, b, c, d in strata:
        weights = np.convolve(
            weights, np.array([comb(a + c, k) * comb(b + d, a + b - k) for k in range(a + b + 1)], object)
        )
    count = sum(stratum[0] for stratum in strata)
    max_weight = weights[count] * (1 + Fraction(1, 10**7))
    return log(sum(item for item in weights if item <= max_weight) if two_sided else sum(weights[count:])) - log(
        sum(weights)
    )


@pytest.mark.parametrize("two_sided", [False, True])
@pytest.mark.parametrize(
    "table",
    [
        (10, 0, 1881, 2336),
        (2, 48, 498, 499_452),
        (0, 30, 500, 500),
        (5, 5, 100, 100),
        (300, 20, 10_000, 10_000),
        (20, 300, 10_000, 9_000),
        (2_150, 38_000, 22_850, 437_000),
        (36_000, 34_000, 64_000, 66_000),
        (34_500, 35_000, 65_500, 65_000),
    ],
)
def test_p_equals_scipy_fisher_exact(table, two_sided):
    expected = stats.fisher_exact(np.reshape(table, (2, 2)), "two-sided" if two_sided else "greater").pvalue
    assert np.exp(compute_log_p([table], two_sided)) == pytest.approx(expected, rel=1e-6, abs=0)


counts = st.one_of(st.integers(0, 5), st.integers(0, 80))


@given(st.lists(st.tuples(counts, counts, counts, counts).filter(any), min_size=1, max_size=5), st.booleans())
def test_stratified_p_equals_integer_arithmetic(strata, two_sided):
    assert compute_log_p(strata, two_sided) == pytest.approx(compute_log_p_with_integers(strata, two_sided), abs=1e-7)


@pytest.mark.parametrize("two_sided", [False, True])
@pytest.mark.parametrize(
    "strata", [[(400, 3, 100, 9000)], [(300, 2, 50, 8000), (200, 0, 10, 4000), (1, 9, 5, 5)], [(1, 0, 0, 1)] * 120]
)
def test_log_p_is_accurate_in_the_far_tail(strata, two_sided):
    assert compute_log_p(strata, two_sided) == pytest.approx(compute_log_p_with_integers(strata, two_sided), abs=1e-6)


@given(generate_dense_matrices(), st.integers(0, 99), st.booleans(), st.sampled_from([1e-9, 0.01, 1.0]))
def test_min_p_equals_testing_each_permutation(dense, seed, two_sided, threshold):
    rng = np.random.default_rng(seed)
    stratum, matrix = rng.integers(0, 2, len(dense)), from_dense(dense)
    model = create_model(rng.random(len(dense)) < 0.4, stratum, two_sided)
    min_p = Resampler.from_threshold([(model, [model.compute_scores(matrix)])], (seed, 0), threshold).resample_block(3)

    seeds = np.random.SeedSequence((seed, 0), spawn_key=(3,))
    permutations = unpack_labels(model.draw_resamples(seeds)).T[::60]
    expected = [
        create_model(item, stratum, two_sided).compute_scores(matrix).log_p.min(initial=0) for item in permutations
    ]
    assert_allclose(min_p[::60], np.exp(expected), rtol=2e-7)


def test_p_fwer_counts_ties_and_the_observation_itself():
    correction = MinPCorrection(np.float32([0.01] + [0.1] * 38).astype(float))
    assert_allclose(correction.adjust_p_values(np.array([0.001, 0.01, 0.05, 0.1])), [1 / 40, 2 / 40, 2 / 40, 1])
    assert correction.get_threshold(0.05) == pytest.approx(0.1, rel=1e-5)
    assert correction.get_threshold(0.01) == 0


@pytest.mark.parametrize("two_sided", [False, True])
@pytest.mark.parametrize(
    ("strata", "rate", "odds"), [(1, 0.5, 1), (1, 0.05, 1.3), (4, 0.1, 1), (60, 0.3, 0.8), (3, 0.1, 9)]
)
def test_approximate_tables_give_nearly_exact_p(strata, rate, odds, two_sided):
    """A common CNV with a different start in item carrier, and a frequency that differs between strata."""
    rng, size = np.random.default_rng(strata), 6000
    stratum = rng.integers(0, strata, size)
    carriers = np.flatnonzero(rng.random(size) < 0.1 + 0.4 * (stratum % 2 == 0))
    is_case = rng.random(size) < special.expit(special.logit(rate) + np.log(odds) * np.isin(np.arange(size), carriers))
    count = len(carriers)
    matrix = GenotypeMatrix.from_runs(size, count, Runs(carriers, np.arange(count), np.full(count, count)))
    model = create_model(is_case, stratum, two_sided)

    def scan_matrix():
        statistics = model.compute_scores(matrix)
        resampler = Resampler.from_threshold([(model, [statistics])], (0, 0), 1.0)
        return statistics.log_p, len(statistics.tables.values), resampler.resample_block(0)

    exact, table_size, min_p = scan_matrix()
    with patch("cnvscale.association.models.p_tables._MAX_TOTAL_DEVIATION", 0):
        actual, approximate_size, resampled = scan_matrix()
    assert approximate_size < table_size / 2
    errors = np.abs(actual - exact) / np.maximum(1, -exact / 10)
    # If two counts are almost equally likely, a two-sided p may include the other one.
    assert np.quantile(errors, 0.995 if two_sided else 1) < 0.001
    assert abs(np.mean(np.log(resampled / min_p))) < 0.03
