"""Fold assignment and train/test splits."""

import numpy as np
from numpy.random import default_rng
from numpy.testing import assert_array_equal

from cnvscale.stats.splits import assign_folds, assign_group_folds, select_training_groups, split_stratified_groups

FAMILY = np.arange(240) // 2
IS_CASE = np.arange(240) % 12 < 2


def test_folds_have_equal_case_and_control_counts():
    first, second = (assign_folds(IS_CASE.astype(float), 10, default_rng(seed)) for seed in (0, 1))
    assert np.bincount(first[IS_CASE]).tolist() == [4] * 10
    assert np.bincount(first[~IS_CASE]).tolist() == [20] * 10
    assert (first != second).any()


def test_folds_are_stratified_by_quantile_of_a_quantitative_outcome():
    outcome = default_rng(0).normal(size=60)
    folds = assign_folds(outcome, 3, default_rng(1))
    assert_array_equal(np.sort(folds[np.argsort(outcome)].reshape(20, 3)), [[0, 1, 2]] * 20)


def test_group_folds_are_balanced_and_keep_groups_together():
    folds = assign_group_folds(FAMILY, 3, default_rng(0))
    assert_array_equal(folds[::2], folds[1::2])
    assert np.bincount(folds).tolist() == [80] * 3


def test_test_group_count_is_rounded_up():
    is_training = select_training_groups(FAMILY, 0.21, default_rng(0))
    assert_array_equal(is_training[::2], is_training[1::2])
    assert np.count_nonzero(~is_training[::2]) == 26


def test_stratified_group_splits_keep_groups_together_and_preserve_the_case_fraction():
    splits = [split_stratified_groups(IS_CASE, FAMILY, 4, seed) for seed in range(10)]
    assert len({tuple(test) for _, test in splits}) == 10
    for training, test in splits:
        assert not set(FAMILY[training]) & set(FAMILY[test])
        assert (len(training), len(test), IS_CASE[test].sum()) == (180, 60, 10)
