"""Pedigree kinship, against the recursive definition."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import polars as pl
import pytest

from cnvscale import InputError
from cnvscale.qc import pedigree


def compute_kinship(parents, sample_count=None):
    ids = pl.Series(range(len(parents))).cast(pl.String)
    pairs = pedigree.Pedigree(np.array(parents, np.int32), ids, sample_count or len(parents)).compute_kinship()
    return {(first, second): kinship for first, second, kinship in pairs.iter_rows()}


def compute_recursively(parents):
    """Karigl's recursion, for a pedigree in which parents precede their children."""

    @cache
    def compute_pair(first, second):
        if first < 0:
            return 0
        if first == second:
            return (1 + compute_pair(*sorted(parents[first]))) / 2
        return sum(compute_pair(*sorted((first, parent))) for parent in parents[second]) / 2

    return {pair: compute_pair(*pair) for pair in combinations_with_replacement(range(len(parents)), 2)}


def simulate_population(generation_size, generation_count, seed):
    """Return the parents of a closed population with random mating, of which a tenth are unknown."""
    rng = np.random.default_rng(seed)
    offsets = np.repeat(np.arange(-1, generation_count - 1), generation_size)[:, None] * generation_size
    parents = offsets + 2 * rng.integers(0, generation_size // 2, (len(offsets), 2)) + [0, 1]
    return np.where((offsets < 0) | (rng.random(parents.shape) < 0.1), -1, parents)


@pytest.mark.parametrize(("generation_size", "generation_count"), [(4, 30), (16, 12), (60, 5)])
def test_inbred_pedigree_in_any_order_matches_recursion(generation_size, generation_count):
    parents = simulate_population(generation_size, generation_count, 0)
    new_indices = np.random.default_rng(1).permutation(len(parents))
    expected = {
        tuple(sorted(new_indices[[first, second]])): kinship
        for (first, second), kinship in compute_recursively(parents.tolist()).items()
        if (kinship > 0.5 if first == second else kinship >= 2**-8)
    }
    shuffled = np.append(new_indices, -1)[parents][np.argsort(new_indices)]
    assert compute_kinship(shuffled) == pytest.approx(expected, abs=1e-10)


def test_deep_lineage_takes_linear_space():
    kinship = compute_kinship([(index - 1, -1) for index in range(20_000)])
    assert len(kinship) == sum(20_000 - distance for distance in range(1, 8))
    assert kinship[12_000, 12_007] == 2**-8


def test_pedigree_beyond_the_memory_limit_omits_distant_terms(monkeypatch, caplog):
    parents = simulate_population(400, 8, 0)
    exact = compute_kinship(parents)
    monkeypatch.setattr(pedigree, "_MAX_ENTRY_COUNT", 1_000_000)
    approximate = compute_kinship(parents)
    assert "too large for exact kinship" in caplog.text
    assert all(0 <= value - approximate.get(pair, 0.5 * (pair[0] == pair[1])) < 0.01 for pair, value in exact.items())
    with pytest.raises(InputError, match="the parent '0' has 2,000 children"):
        compute_kinship([(-1, -1), *[(0, -1)] * 2000])


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ([(-1, -1), (0, 1)], "'1' is its own parent"),
        ([(1, -1), (-1, 2), (3, -1), (1, -1)], "'1' is its own ancestor, through '2', '3'"),
        ([(-1, -1), (0, 0)], "'1' has '0' as both father and mother"),
    ],
)
def test_rejects_impossible_pedigree(parents, message):
    with pytest.raises(InputError, match=f"{message}.+--relatives ignore"):
        compute_kinship(parents)
