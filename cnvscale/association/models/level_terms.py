"""The terms of a difference between two scores whose genotypes have several values."""

from collections.abc import Sequence

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.association.models.genotype_shapes import CENTER, NON_CARRIER_FRACTION
from cnvscale.association.statistics import ScoreStatistics


def split_terms_by_level(
    score: Floats, terms: Floats, statistics: Sequence[ScoreStatistics]
) -> tuple[Floats, Ints, Floats]:
    """Return the last arguments of `compute_mixed_log_p`, with a term for each genotype of each group of samples.

    `terms` has shape (variants, groups, 3). A group's draws keep their variance, and their weights are multiplied
    by the genotype less its center, as in `compute_level_log_p`.
    """
    variants, parts = np.arange(len(score)), []
    for group, scores in enumerate(statistics):
        assert scores.shapes is not None
        zeros = np.zeros(scores.matrix.sample_count, np.int8)
        bounds, _, genotypes, rows = scores.matrix.list_levels(zeros, 1, variants, zeros)
        center, fraction = scores.shapes[:, [CENTER, NON_CARRIER_FRACTION]].T.astype(float)
        indices, common = np.repeat(variants, np.diff(bounds)), np.flatnonzero(center)
        weights = genotypes - center[indices]
        scale = (1 - fraction) / np.bincount(indices, rows[:, 1] * weights**2, len(score)).clip(1e-12)
        counts = np.append(rows[:, 1] * scale[indices], fraction[common] / center[common] ** 2)
        indices, weights = np.append(indices, common), np.append(weights, -center[common])
        parts.append((indices, terms[indices, group] * np.column_stack([np.ones(len(counts)), counts, weights])))
    indices, levels = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(indices, kind="stable")
    indices, levels = indices[order], levels[order]
    bounds = np.searchsorted(indices, np.arange(len(score) + 1))
    max_weights = np.maximum.reduceat(np.abs(levels[:, 2]), bounds[:-1]).clip(1e-300)
    levels[:, 2] /= max_weights[indices]
    return score / max_weights, bounds, levels
