"""Random splits of samples into folds, and into training and test sets.

A `group` array holds a dense integer code for each sample, such as its family. No split separates a group.
"""

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask


def assign_folds(outcome: Floats, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return a fold index for each sample, stratified by a binary or quantitative `outcome`."""
    order = rng.permutation(len(outcome))
    folds = np.empty(len(outcome), np.int64)
    folds[order[np.argsort(outcome[order], kind="stable")]] = np.arange(len(outcome)) % fold_count
    return folds


def assign_group_folds(group: Ints, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return a fold index for each sample. The folds' group counts differ by at most one."""
    return rng.permutation(group.max() + 1)[group] % fold_count


def select_training_groups(group: Ints, test_fraction: float, rng: np.random.Generator) -> Mask:
    """Return the mask of training samples after holding out `test_fraction` of the groups, rounded up."""
    return rng.permutation(group.max() + 1)[group] >= test_fraction * (group.max() + 1)


def split_stratified_groups(is_case: Mask, group: Ints, fold_count: int, seed: int) -> tuple[Ints, Ints]:
    """Return the training and test indices of one fold of a stratified group k-fold split.

    The first fold with both classes on both sides is used, if there is one.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    splits = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed).split(is_case, is_case, group)
    return max(splits, key=lambda split: min(len(set(is_case[indices])) for indices in split))
