"""Connected components of a graph, by union-find."""

import numpy as np

from cnvscale.arrays import Ints, inlined, kernel


@inlined
def find_root(parent: Ints, node: int) -> int:
    """Return the root of a node's tree, and halve the path to it."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def label_components(node_count: int, first: Ints, second: Ints, max_size: Ints | int) -> Ints:
    """Return each component's smallest node. An edge is skipped if, in its turn, it would exceed its `max_size`."""
    return _join_edges(node_count, first, second, np.full(len(first), max_size, np.int64))


@kernel
def _join_edges(node_count: int, first: Ints, second: Ints, max_sizes: Ints) -> Ints:
    parent, sizes = np.arange(node_count), np.ones(node_count, np.int64)
    for edge in range(len(first)):
        one, other = find_root(parent, int(first[edge])), find_root(parent, int(second[edge]))
        if one != other and sizes[one] + sizes[other] <= max_sizes[edge]:
            parent[max(one, other)], sizes[min(one, other)] = min(one, other), sizes[one] + sizes[other]
    for node in range(node_count):
        parent[node] = parent[parent[node]]
    return parent
