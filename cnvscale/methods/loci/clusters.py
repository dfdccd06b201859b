"""PeakCNV's clustering of regions: DBSCAN on distance and uniqueness, with eps from the k-distance curve."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from cnvscale.arrays import Floats, Ints

MIN_POINTS = 4


def find_knee(values: Floats) -> float:
    """Return the value at which the sorted curve lies furthest below the chord between its endpoints."""
    values = np.sort(values)
    return float(values[np.argmax(np.linspace(values[0], values[-1], len(values)) - values)])


def cluster_regions(start: Ints, end: Ints, shared_counts: Ints, min_shared_fraction: float) -> Ints:
    """Return each region's cluster label.

    `shared_counts[i, j]` is the number of cases that carry both regions i and j. A pair's shared fraction is relative
    to the region with fewer cases. Pairs above 1/2 are always in one cluster, and pairs below `min_shared_fraction`
    are not DBSCAN neighbours. A DBSCAN noise point is not discarded, because it may be an isolated true signal.
    """
    case_counts = np.diag(shared_counts).astype(np.float32)
    shared_fraction = shared_counts.astype(np.float32) / np.maximum(np.minimum.outer(case_counts, case_counts), 1)
    is_linked = shared_fraction > 0.5
    if len(start) > MIN_POINTS:
        gap = np.subtract.outer(start, end).astype(np.float32)
        gap = np.maximum(np.maximum(gap, gap.T), 0)
        # Both features are scaled to [0, 1]: the gap relative to the largest gap, and the unshared fraction of cases.
        distance = np.hypot(gap / gap.max(initial=1), 1 - shared_fraction)
        np.fill_diagonal(distance, 0)
        eps = find_knee(np.partition(distance, MIN_POINTS, axis=1)[:, MIN_POINTS])
        distance[(shared_fraction < min_shared_fraction) & (distance > 0)] = eps + 1
        labels = _run_dbscan(distance, eps)
        is_linked |= (labels[:, None] == labels) & (labels >= 0)
    return connected_components(is_linked, directed=False)[1]


def _run_dbscan(distance: Floats, eps: float) -> Ints:
    if not ((distance <= eps).sum(axis=1) >= MIN_POINTS).any():
        return np.full(len(distance), -1)  # No core point, as is usual by default: skip the slow import.
    from sklearn.cluster import DBSCAN

    return DBSCAN(max(eps, 1e-9), min_samples=MIN_POINTS, metric="precomputed").fit_predict(distance)
