"""Fold genotypes: subtract the majority's genotype in each cell of samples where that is not 0.

The tail approximations give a variant one leverage, as if its frequency were the same in all samples. If nearly all
of one stratum and few of another are carriers, the score depends on the former's non-carriers and the latter's
carriers, whose skewnesses are opposite. The folded genotype is nonzero only for these samples. It has the same score,
because each stratum's residuals sum to 0.

A cell is a stratum. If the covariates explain much of a genotype, strata are split by the fitted genotype.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.models.genotype_shapes import describe_genotypes
from cnvscale.association.statistics import FoldedGenotypes, ScoreStatistics
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION

_MIN_STRATA_R_SQUARED, _MIN_COVARIATE_R_SQUARED = 0.05, 0.2
"""Of the centered genotype. The second is higher because splitting the strata takes a pass over all samples."""
_MIN_COVARIATE_CARRIER_COUNT, _CHANCE_FACTOR = 10, 3
"""With fewer carriers, or an R^2 within this factor of covariates / samples, the covariates' fit can be chance."""
_DIRECTION_RESOLUTION = 4
"""The length, over the root of the covariate count, to which loadings are scaled and rounded to share their cells."""
_BIN_COUNT = 24


class _Regression(Protocol):
    """The attributes of `RegressionModel` that folding reads."""

    is_tested: Mask
    residual: Floats
    weight: Floats
    stratum: Ints
    stratum_weights: Floats
    degrees_of_freedom: int

    @property
    def basis(self) -> Floats: ...


def fold_genotypes[Statistics: ScoreStatistics](model: _Regression, scores: Statistics) -> Statistics:
    """Return `scores` with `folded` set for the variants whose frequency differs enough between cells."""
    is_candidate, directions = _find_candidates(model, scores)
    if not len(variants := np.flatnonzero(is_candidate)):
        return replace(scores, folded=None)
    candidates, columns, parts = scores.matrix.select_variants(is_candidate), np.full(len(is_candidate), -1), []
    directions, direction_indices = np.unique(directions, axis=0, return_inverse=True)
    for index, direction in enumerate(directions):
        matrix = candidates.select_variants(is_selected := direction_indices == index)
        cell = _assign_cells(model, direction)
        if len((majorities := _list_majorities(matrix, cell, model.is_tested))[0]):
            folded, is_folded = _subtract_majorities(matrix, cell, model.is_tested, *majorities)
            columns[variants[is_selected][is_folded]] = columns.max() + 1 + np.arange(folded.variant_count)
            parts.append(folded)
    if columns.max() < 0:
        return replace(scores, folded=None)
    folded = GenotypeMatrix.concatenate_variants(parts)
    moments = describe_genotypes(folded, model.weight, model.residual)
    return replace(scores, folded=FoldedGenotypes(columns, folded, *moments))


def _find_candidates(model: _Regression, scores: ScoreStatistics) -> tuple[Mask, Ints]:
    """Return which variants have a large R^2, and for each of those the rounded direction of its loadings, or 0."""
    matrix, leverage, covariate_count = scores.matrix, scores.leverage, scores.loadings.shape[1]
    is_candidate = (leverage > _MIN_STRATA_R_SQUARED) & (leverage < 1 - MIN_RESIDUAL_FRACTION)
    if not len(rows := np.flatnonzero(is_candidate)):
        return is_candidate, rows
    information, total = scores.information[rows], float(model.stratum_weights.sum())
    sums = information if matrix.values is None else matrix.sum_over_samples(model.weight)[rows]
    remaining = total if matrix.missing is None else total - matrix.missing.sum_over_samples(model.weight)[rows]
    squares = (information - sums**2 / np.maximum(remaining, 1e-300)).clip(1e-300)
    is_explained = information * (1 - leverage[rows]) < (1 - _MIN_STRATA_R_SQUARED) * squares
    norms = np.linalg.norm(loadings := scores.loadings[rows].astype(float), axis=1)
    min_r_squared = _MIN_COVARIATE_R_SQUARED + _CHANCE_FACTOR * covariate_count / max(model.degrees_of_freedom, 1)
    is_split = (norms**2 > min_r_squared * squares) & (matrix.carrier_counts[rows] >= _MIN_COVARIATE_CARRIER_COUNT)
    is_candidate[rows] = is_kept = is_explained & (is_split | (len(model.stratum_weights) > 1))
    scales = is_split * _DIRECTION_RESOLUTION * covariate_count**0.5 / norms.clip(1e-100)
    return is_candidate, np.rint(loadings * scales[:, np.newaxis])[is_kept].astype(np.int32)


def _assign_cells(model: _Regression, direction: Ints) -> Ints:
    """Return each sample's stratum, split by bins of the covariates' combination `direction` unless that is 0."""
    if not direction.any():
        return model.stratum
    scale = model.stratum_weights.sum() ** 0.5 / np.linalg.norm(direction)  # It gives the combination unit variance.
    positions = 2 * np.arcsinh(model.basis @ (scale * direction).astype(np.float32)) + _BIN_COUNT / 2
    return model.stratum.astype(np.int32) * _BIN_COUNT + positions.clip(0, _BIN_COUNT - 1).astype(np.int32)


def _list_majorities(matrix: GenotypeMatrix, cell: Ints, is_tested: Mask) -> tuple[Ints, Ints, Ints]:
    """Return the variant, cell and nonzero genotype wherever over half of a cell's known genotypes are equal."""
    variants, parts = np.arange(matrix.variant_count), []
    sizes = np.bincount(cell, is_tested)
    for chunk in matrix.split_variants(variants, len(sizes)):
        bounds, cells, genotypes, rows = matrix.list_levels(cell, len(sizes), variants[chunk], cell)
        counts = sizes[cells]
        if matrix.missing is not None:
            ones = np.ones((len(cell), 1), np.int32)
            counts -= matrix.missing.sum_listed_groups(cell, ones, variants[chunk], bounds, cells)[:, 0]
        majorities = np.array([np.repeat(variants[chunk], np.diff(bounds)), cells, genotypes])
        parts.append(majorities[:, 2 * rows[:, 1] > counts])
    variants, cells, genotypes = np.hstack(parts)
    return variants, cells, genotypes


def _subtract_majorities(
    matrix: GenotypeMatrix, cell: Ints, is_tested: Mask, variants: Ints, cells: Ints, genotypes: Ints
) -> tuple[GenotypeMatrix, Mask]:
    """Return the folded matrix of the variants that have both a majority and a minority, and which those are."""
    shape = int(cell.max()) + 1, matrix.variant_count
    # Adding runs also joins adjacent ones, so a cell's samples are expanded once for each change of its majority.
    by_cell = GenotypeMatrix.from_runs(*shape, Runs(cells, variants, variants + 1), -genotypes)
    (cells, first, stop), offsets = by_cell.add_overlapping_runs(False).get_valued_runs()
    assert offsets is not None
    members = np.flatnonzero(is_tested & np.isin(cell, cells, kind="table"))
    members = members[np.argsort(cell[members], kind="stable")]
    member_ranges = (np.searchsorted(cell[members], cells, side) for side in ("left", "right"))
    run_indices, member_indices = Runs(np.arange(len(cells)), *member_ranges).expand_pairs()
    runs, values = matrix.get_valued_runs()
    added = members[member_indices], first[run_indices], stop[run_indices]
    values = np.append(np.ones(len(runs.first), np.int8) if values is None else values, offsets[run_indices])
    runs = Runs(*map(np.append, runs, added, strict=True))
    folded = GenotypeMatrix.from_runs(len(cell), shape[1], runs, values).add_overlapping_runs(False)
    if matrix.missing is not None:
        folded = replace(folded.subtract_runs(matrix.missing).add_overlapping_runs(False), missing=matrix.missing)
    is_folded = (np.bincount(variants, minlength=shape[1]) > 0) & (folded.carrier_counts > 0)
    return folded.select_variants(is_folded), is_folded
