"""The removal of relatives, and the splitting of families that are too large to model."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cnvscale.qc import relatives

PAIRS = st.sets(st.tuples(st.integers(0, 12), st.integers(0, 12)).filter(lambda pair: pair[0] < pair[1]))


def to_edges(pairs):
    return np.array(list(pairs), np.int32).reshape(-1, 2).T.copy()


def get_component_sizes(sample_count, first, second):
    graph = coo_array((np.ones(len(first)), (first, second)), (sample_count, sample_count))
    return np.bincount(connected_components(graph, directed=False)[1])


def remove_by_minimum_degree(pairs):
    removed = set()
    while pairs:
        degrees = np.bincount(np.ravel(list(pairs)))
        sample = min(np.flatnonzero(degrees), key=degrees.__getitem__)
        removed |= {other for pair in pairs if sample in pair for other in pair} - {sample}
        pairs = {pair for pair in pairs if removed.isdisjoint(pair)}
    return removed


@settings(deadline=None)
@given(PAIRS)
def test_removed_relatives_are_the_greedy_minimal_vertex_cover(pairs):
    removed = set(np.flatnonzero(relatives.select_relatives_to_remove(13, *to_edges(pairs))))
    assert all(removed & set(pair) for pair in pairs)
    assert all(any(removed & set(pair) == {sample} for pair in pairs) for sample in removed)
    assert removed == remove_by_minimum_degree(pairs)


def test_trio_retains_both_parents():
    assert relatives.select_relatives_to_remove(3, *to_edges([(0, 1), (0, 2)])).tolist() == [True, False, False]


def test_only_families_beyond_the_limits_are_oversized():
    sizes = [2001, *range(2000, 1992, -1), 60, 1]
    labels = np.repeat(np.arange(len(sizes)), sizes)
    first = np.flatnonzero(labels[1:] == labels[:-1]).astype(np.int32)
    is_oversized, max_size = relatives.find_oversized_families(len(labels), first, first + 1)
    assert max_size == 2001
    assert np.array_equal(is_oversized, labels < 3)  # Six blocks of about 2000 x 2000 fit.


def test_split_removes_few_samples_of_a_giant_component():
    first, second = np.random.default_rng(0).integers(0, 10_000, (2, 8000), np.int32)
    is_retained = ~relatives.split_families(10_000, first, second)
    is_edge = is_retained[first] & is_retained[second]
    assert get_component_sizes(10_000, first, second).max() > 6000
    assert get_component_sizes(10_000, first[is_edge], second[is_edge]).max() == relatives.SPLIT_FAMILY_SIZE
    assert is_retained.mean() > 0.93
