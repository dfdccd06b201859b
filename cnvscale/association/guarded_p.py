"""The guarded p-value: the largest p over the tilts of the null distribution that uneven calling can cause."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.models.regression import RegressionModel
from cnvscale.association.statistics import ScoreStatistics, Tilt
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.variant_types import PER_COPY_TYPES, list_related_types

_SIGNS = {"DEL": -1, "DUP": 1}


def guard_variants(
    model: RegressionModel, matrix: GenotypeMatrix, log_p: Floats, types: pl.Series, tilts: Mapping[str, Tilt]
) -> Floats:
    """Return the guarded log p of variants of these `types`, given the tilt of each type of call."""
    guarded = log_p.copy()
    for name, tilt in tilts.items():
        if (rows := find_tilted_rows(matrix, types, name)).any():
            selected = matrix.drop_values().select_variants(rows)
            guarded[rows] = np.maximum(guarded[rows], compute_guarded_log_p(model, selected, log_p[rows], tilt))
    if tilts and (rows := ~matrix.is_uniform).any():
        statistics = model.compute_scores(matrix.select_variants(rows))
        tilted = tilt_valued_statistics(model, statistics, tilts)
        tilted_log_p = np.maximum(log_p[rows], model.compute_p_values(tilted))
        guarded[rows] = np.where(statistics.score * tilted.score > 0, tilted_log_p, 0)
    return guarded


def find_tilted_rows(matrix: GenotypeMatrix, types: pl.Series, name: str) -> Mask:
    """Return the variants with one genotype whose carriers can have calls of the type `name`."""
    is_per_copy = (types := types.cast(pl.String)).is_in(PER_COPY_TYPES).to_numpy()
    is_related = types.is_in(list_related_types(name, types.unique().to_list())).to_numpy()
    return np.where(is_per_copy, matrix.common_values * _SIGNS[name] > 0, is_related)


def compute_guarded_log_p(model: RegressionModel, matrix: GenotypeMatrix, log_p: Floats, tilt: Tilt) -> Floats:
    """Return the largest log p over the tilts from 0, which gave `log_p`, to `tilt`, for a matrix of 0 and 1."""
    statistics = model.compute_scores(matrix)
    is_affected = statistics.score * tilt.value > 0  # The tilt moves the null mean away from any other score.
    tilted = model.tilt_statistics(statistics.select_variants(is_affected), tilt)
    score, tilted_log_p = tilted.score, model.compute_p_values(tilted)
    guarded_log_p = log_p.copy()
    guarded_log_p[is_affected] = np.where(score * tilt.value > 0, np.maximum(log_p[is_affected], tilted_log_p), 0)
    return guarded_log_p


def tilt_valued_statistics[Statistics: ScoreStatistics](
    model: RegressionModel[Statistics],
    statistics: Statistics,
    tilts: Mapping[str, Tilt],
    direction: Floats | None = None,
) -> Statistics:
    """Return the statistics of a matrix with values under the least favourable tilts of its losses and its gains.

    Each type's tilt counts only where it moves the null mean in `direction`, by default that of the score.
    """
    null, matrix = model.empirical_null, statistics.matrix
    score, inflation = statistics.score, np.ones(matrix.variant_count)
    for name, tilt in tilts.items():
        values = matrix.get_values()
        weights = replace(matrix, values=values * (values * _SIGNS[name] > 0)).sum_over_samples(model.weight)
        tables = null.get_tilted(tilt.value).tables
        shift = (tables.means[0] - null.tables.means[0]) * weights / null.unit
        is_affected = shift * (statistics.score if direction is None else direction) > 0
        score = score - shift * is_affected
        inflation += is_affected * tables.pooled_variance * (tilt.error * weights) ** 2 / statistics.variance
    widest = max((0, *(tilt.value for tilt in tilts.values())), key=lambda t: null.get_tilted(t).tables.pooled_variance)
    return replace(statistics, score=score / np.sqrt(inflation), tilt=widest)
