"""Select samples to exclude, so that the remaining samples are unrelated or their families are small.

The related pairs (`first`, `second`) are the distinct edges of a graph on the samples.
"""

import heapq

import numpy as np

from cnvscale.arrays import Ints, Mask, kernel
from cnvscale.stats.components import find_root, label_components

MAX_FAMILY_SIZE = 2000
MAX_BLOCK_ENTRY_COUNT = 25_000_000
"""The limit of the sum of squared family sizes, as the mixed model holds each family as a dense block."""
SPLIT_FAMILY_SIZE = 50


def select_relatives_to_remove(sample_count: int, first: Ints, second: Ints) -> Mask:
    """Return the complement of a maximal independent set.

    The greedy minimum-degree rule retains the sample with the fewest remaining relatives, removes those relatives
    and repeats. In a trio it retains both parents.
    """
    return _remove_by_degree(*_build_adjacency(sample_count, first, second))


def select_relatives_by_status(first: Ints, second: Ints, is_case: Mask, is_control: Mask) -> Mask:
    """Apply `select_relatives_to_remove`, but give cases priority if it would remove far more of them than of controls.

    That rule retains no affected child of a trio. Under the null hypothesis, a selection by status biases no CNV.
    """
    is_removed = select_relatives_to_remove(len(is_case), first, second)
    case_count, control_count = (is_case & ~is_removed).sum(), (is_control & ~is_removed).sum()
    if 2 * case_count * is_control.sum() >= control_count * is_case.sum():
        return is_removed
    # Each case costs up to two parents, so this many leave at least as many controls as cases.
    candidates = np.flatnonzero(is_case & is_removed)
    preferred_count = np.clip((control_count - case_count) // 3, 0, len(candidates))
    is_preferred = is_case & ~is_removed
    is_preferred[candidates[np.linspace(0, len(candidates), preferred_count, endpoint=False, dtype=int)]] = True
    is_edge = is_preferred[first] & is_preferred[second]
    is_preferred &= ~select_relatives_to_remove(len(is_case), first[is_edge], second[is_edge])
    is_removed = np.zeros_like(is_case)
    is_removed[first[is_preferred[second]]] = is_removed[second[is_preferred[first]]] = True
    is_edge = ~is_removed[first] & ~is_removed[second]
    return is_removed | select_relatives_to_remove(len(is_case), first[is_edge], second[is_edge])


def find_oversized_families(sample_count: int, first: Ints, second: Ints) -> tuple[Mask, int]:
    """Return the members of the largest connected components, which must be split, and the largest size."""
    labels = label_components(sample_count, first, second, sample_count)
    sizes = np.bincount(labels, minlength=sample_count)
    largest = np.flatnonzero(sizes > SPLIT_FAMILY_SIZE)
    largest = largest[np.argsort(-sizes[largest], kind="stable")]
    savings = sizes[largest] * (sizes[largest] - SPLIT_FAMILY_SIZE)
    entry_counts = np.square(sizes[sizes > 1]).sum() - (np.cumsum(savings) - savings)
    is_split = (sizes[largest] > MAX_FAMILY_SIZE) | (entry_counts > MAX_BLOCK_ENTRY_COUNT)
    return np.isin(labels, largest[is_split]), int(sizes.max())


def split_families(sample_count: int, first: Ints, second: Ints) -> Mask:
    """Return the samples to remove so that no connected component exceeds `SPLIT_FAMILY_SIZE`.

    Samples are added in increasing order of degree, except those that would make a component too large.
    """
    offsets, neighbors = _build_adjacency(sample_count, first, second)
    return _grow_components(offsets, neighbors, np.argsort(np.diff(offsets), kind="stable"), SPLIT_FAMILY_SIZE)


def _build_adjacency(sample_count: int, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Return the graph in compressed sparse row form."""
    degrees = np.bincount(first, minlength=sample_count) + np.bincount(second, minlength=sample_count)
    offsets = np.append(0, np.cumsum(degrees))
    return offsets, _fill_neighbors(offsets, first, second)


@kernel
def _fill_neighbors(offsets: Ints, first: Ints, second: Ints) -> Ints:
    neighbors, cursors = np.empty(offsets[-1], np.int32), offsets.copy()
    for edge in range(len(first)):
        neighbors[cursors[first[edge]]] = second[edge]
        cursors[first[edge]] += 1
        neighbors[cursors[second[edge]]] = first[edge]
        cursors[second[edge]] += 1
    return neighbors


@kernel
def _remove_by_degree(offsets: Ints, neighbors: Ints) -> Mask:
    sample_count = len(offsets) - 1
    degrees, is_removed = offsets[1:] - offsets[:-1], np.zeros(sample_count, np.bool_)
    heap = [degrees[sample] * sample_count + sample for sample in range(sample_count) if degrees[sample]]
    heapq.heapify(heap)
    while heap:
        degree, sample = divmod(heapq.heappop(heap), sample_count)
        if is_removed[sample] or degree != degrees[sample]:
            continue
        for relative in neighbors[offsets[sample] : offsets[sample + 1]]:
            if is_removed[relative]:
                continue
            is_removed[relative] = True
            for other in neighbors[offsets[relative] : offsets[relative + 1]]:
                degrees[other] -= 1
                if degrees[other] and not is_removed[other]:
                    heapq.heappush(heap, degrees[other] * sample_count + other)
    return is_removed


@kernel
def _grow_components(offsets: Ints, neighbors: Ints, order: Ints, max_size: int) -> Mask:
    parents, sizes = np.arange(len(order)), np.zeros(len(order), np.int64)  # The size is 0 until a sample is added.
    last_counted = np.full(len(order), -1)
    for sample in order:
        relatives, size = neighbors[offsets[sample] : offsets[sample + 1]], 1
        for relative in relatives:
            root = find_root(parents, relative)
            if last_counted[root] != sample:
                last_counted[root] = sample
                size += sizes[root]
        if size <= max_size:
            for relative in relatives:
                if sizes[relative]:
                    parents[find_root(parents, relative)] = sample
            sizes[sample] = size
    return sizes == 0
