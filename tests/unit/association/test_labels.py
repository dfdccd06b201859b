"""Resampled case labels, with one bit in each SIMD lane."""

from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from cnvscale.association.resampling.labels import (
    PermutationGroups,
    draw_bernoulli_labels,
    draw_permuted_labels,
    sum_over_cases,
)
from tests.support.dense import unpack_labels

group_sizes = st.integers(0, 3) | st.integers(0, 6000)


@given(st.lists(st.tuples(group_sizes, group_sizes).filter(any), min_size=1, max_size=4))
def test_permutations_keep_each_group_case_count(sizes):
    group = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), np.sum(sizes, axis=1)))
    cases = np.array(sizes)[:, 0].copy()
    groups = PermutationGroups.from_codes(group, group >= 0)
    labels = unpack_labels(draw_permuted_labels(len(group), groups, cases, np.random.SeedSequence(1)))
    assert (np.eye(len(sizes))[group].T @ labels == cases[:, None]).all()


@pytest.mark.parametrize(("size", "cases"), [(6, 3), (9, 2), (8, 7)])
def test_case_sets_are_uniform_and_lanes_are_independent(size, cases):
    groups = PermutationGroups.from_codes(np.zeros(size, int), np.ones(size, bool))
    blocks = [
        draw_permuted_labels(size, groups, np.array([cases]), np.random.SeedSequence(seed)) for seed in range(100)
    ]
    _, sets = np.unique([2 ** np.arange(size) @ unpack_labels(block) for block in blocks], return_inverse=True)
    assert sets.max() + 1 == comb(size, cases)
    assert stats.chisquare(np.bincount(sets.ravel())).pvalue > 1e-3
    pairs = stats.contingency.crosstab(sets[:, ::2].ravel(), sets[:, 1::2].ravel()).count
    assert stats.chi2_contingency(pairs).pvalue > 1e-3


@pytest.mark.parametrize("size", [2900, 5000])
def test_large_group_permutations_give_hypergeometric_counts(size):
    groups = PermutationGroups.from_codes(np.zeros(size, int), np.ones(size, bool))
    blocks = [draw_permuted_labels(size, groups, np.array([260]), np.random.SeedSequence(seed)) for seed in range(20)]
    counts = np.concatenate([unpack_labels(block)[: size // 2].sum(axis=0) for block in blocks])
    assert counts.mean() == pytest.approx(130, abs=0.3)
    assert counts.var() == pytest.approx(stats.hypergeom(size, 260, size // 2).var(), rel=0.05)


@given(st.integers(1, 50), st.integers(0, 20))
def test_sums_over_cases_equal_a_dense_product(size, column_count):
    rng = np.random.default_rng(size)
    labels, is_selected = (
        draw_bernoulli_labels(rng.random(size), np.random.SeedSequence(column_count)),
        rng.random(size) < 0.8,
    )
    values, group = rng.normal(size=(size, column_count)), rng.integers(0, 3, size)
    sums, counts = sum_over_cases(labels, is_selected, values, group, 3)
    cases = unpack_labels(labels) * is_selected[:, None]
    assert_allclose(sums, cases.T @ values, atol=1e-12)
    assert_allclose(counts, np.eye(3)[group].T @ cases)
