"""The base of the regression models: score statistics from one sweep."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from cnvscale.arrays import Array, Floats, Ints, Mask, expand_rows, kernel, vectorized
from cnvscale.association.covariates import Covariates
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.association.models.folding import fold_genotypes
from cnvscale.association.models.genotype_shapes import SKEWNESS, describe_genotypes, describe_uncentered_genotypes
from cnvscale.association.models.missing_samples import Refit, refit_without_missing
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.models.shared_terms import get_shared_terms
from cnvscale.association.phenotypes import Trait, TraitBlock
from cnvscale.association.statistics import FoldedScores, ScoreStatistics, Tilt
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.masked_design import ImplicitBasis, MaskedDesign
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION

_RESIDUAL, _AUXILIARY, _WEIGHT, _LOADINGS = 0, 1, 2, slice(3, None)
_MAX_GATHERED_FRACTION = 0.5
_COLUMNS_LOCK = threading.Lock()
"""Keeps the threads that scan a trait's chromosomes from each building its table. A model must remain picklable."""


class RegressionModel[Statistics: ScoreStatistics = Any](ABC):
    """A null regression. Its arrays have a row for each sample of the cohort, which is 0 for untested samples.

    The covariates are shared with other traits' models, so a model's own size does not depend on their number.
    """

    residual: Floats
    """The values whose sum over the carriers is the score."""
    weight: Floats
    """The diagonal of W."""
    stratum: Ints
    """Indices into `stratum_weights`. Those of untested samples are valid but arbitrary."""
    empirical_null: EmpiricalNull
    """The distributions of the terms of a score."""

    def __init__(self, trait: Trait, chrom: int, terms: MaskedDesign, dropped: Sequence[str], two_sided: bool) -> None:
        self.trait, self.dropped_covariates, self.two_sided = trait, dropped, two_sided
        self.is_tested, self.stratum, self.resample_key = terms.is_tested, terms.stratum, (chrom,)
        values = np.ascontiguousarray(trait.values, float)
        fit, (residual, self._auxiliary) = self.fit_values(terms, values)
        self.residual, self.weight = residual.astype(np.float32, copy=False), fit.weight.astype(np.float32)
        self.fitted, self.stratum_weights, self.implicit_basis = fit.fitted, fit.stratum_weights, fit.basis
        self.degrees_of_freedom = int(terms.gram.diagonal.sum()) - terms.stratum_count - fit.basis.rank
        residual_squares, total_squares = _sum_squares(values, fit.fitted, self.is_tested)
        self.residual_sum_of_squares = max(residual_squares, 1e-300)
        is_explained = self.residual_sum_of_squares < 1e-6 * total_squares
        self.is_saturated = is_explained or self.degrees_of_freedom < 2 or not total_squares
        self._columns: Floats | None = None
        self._gathered_row_count = 0

    def _expand_rows(self, values: Array) -> Array:
        return expand_rows(values, self.is_tested)

    def _count_degrees_of_freedom(self, scores: ScoreStatistics) -> Ints | int:
        if scores.shift is None:
            return max(self.degrees_of_freedom, 2)
        return (self.degrees_of_freedom - scores.matrix.missing_counts).clip(2)

    @classmethod
    def fit_traits(cls, traits: TraitBlock, chrom: int, covariates: Covariates, two_sided: bool) -> Iterator[Self]:
        """Fit each trait. Its model does not depend on the other traits."""
        shared = get_shared_terms(traits.design, chrom, covariates)
        for trait in traits.split_traits():
            if (is_tested := shared.is_testable & trait.is_observed).any():
                yield cls(trait, chrom, *shared.select_samples(is_tested), two_sided)

    @cached_property
    def responses(self) -> Floats:
        """`residual` and the auxiliary column, of shape (samples, 2)."""
        return np.column_stack([self.residual, self._auxiliary.astype(np.float32)])

    @cached_property
    def _stored_stratum_weights(self) -> Floats:
        """The sums of the single-precision weights, which reach 0 when a refit subtracts every sample's."""
        return self.implicit_basis.design.sum_by_stratum(self.weight)

    @cached_property
    def basis(self) -> Floats:
        """Q, of shape (samples, covariates)."""
        return self.implicit_basis.compute_rows(np.float32)

    @property
    def score_model(self) -> Self:
        """This model."""
        return self

    @property
    def summary(self) -> dict[str, object]:
        """The model's own columns of the `traits` table."""
        return {}

    def _sweep_matrix(self, matrix: GenotypeMatrix) -> tuple[ScoreStatistics, Refit | None]:
        """Return the statistics, with the sums of the auxiliary column as `expected`, and any refit."""
        gathered, stratum, columns = self._gather_columns(matrix)
        sums = gathered.sum_over_samples(columns)
        score, auxiliary, information = (sums[:, column].copy() for column in (_RESIDUAL, _AUXILIARY, _WEIGHT))
        loadings, weighted_sum, shapes = sums[:, _LOADINGS], information, None
        if matrix.values is not None:
            information, shapes = describe_genotypes(matrix, self.weight, self.residual)
        if len(self.stratum_weights) == 1:
            explained = weighted_sum**2 / self.stratum_weights[0]
        else:
            explained = matrix.sum_squared_group_totals(self.stratum, self.weight, 1 / self.stratum_weights)
        leverage = np.minimum((np.einsum("ij,ij->i", loadings, loadings) + explained) / information.clip(1e-300), 1)
        scores = ScoreStatistics(
            matrix, score, auxiliary, information, leverage, leverage, loadings.astype(np.float32), None, shapes=shapes
        )
        if not (has_missing := matrix.missing_counts > 0).any():
            return fold_genotypes(self, scores), None
        refit = refit_without_missing(gathered, stratum, columns, self._stored_stratum_weights, loadings)
        leverage = np.where(has_missing, (refit.explained / information.clip(1e-300)).clip(0, 1), leverage)
        return fold_genotypes(self, replace(scores, leverage=leverage)), refit

    def _gather_columns(self, matrix: GenotypeMatrix) -> tuple[GenotypeMatrix, Ints, Floats]:
        """Return a matrix with the same variants, and the stratum and the columns to sum for each of its samples.

        For a small matrix, each event gets a row of its own. Once those have cost about as much as a row for every
        sample would, that table is built and kept. The sums are the same either way.
        """
        events = np.concatenate([matrix.events, matrix.get_missing().events]) if matrix.missing else matrix.events
        self._gathered_row_count += len(events)
        if self._gathered_row_count > _MAX_GATHERED_FRACTION * len(self.weight):
            with _COLUMNS_LOCK:
                if self._columns is None:
                    self._columns = self._build_columns(np.arange(len(self.weight)), self.implicit_basis)
            return matrix, self.stratum, self._columns
        signs, count = events >> 31, len(matrix.events)
        samples, rows = (events ^ signs).astype(np.intp), np.arange(len(events), dtype=events.dtype) ^ signs
        missing = matrix.missing and GenotypeMatrix(len(rows), matrix.missing.offsets, rows[count:])
        basis = self.implicit_basis.take_rows(samples)
        gathered = GenotypeMatrix(len(rows), matrix.offsets, rows[:count], missing, matrix.values)
        return gathered, basis.design.stratum, self._build_columns(samples, basis)

    def _build_columns(self, samples: Ints, basis: ImplicitBasis) -> Floats:
        columns = np.empty((len(samples), _LOADINGS.start + basis.rank), np.float32)
        basis.write_rows(_gather_responses(samples, self.residual, self._auxiliary, self.weight, columns), columns)
        return columns

    @cached_property
    def score_scale(self) -> float:
        """The factor that puts scores in units that cohorts have in common. Only survival scores need one."""
        return 1.0

    def describe_variants(self, statistics: Statistics, is_refined: Mask) -> pl.DataFrame:
        """Return the effects, and the scores that a meta-analysis combines."""
        return self.estimate_effects(statistics, is_refined).with_columns(self._describe_scores(statistics))

    def _describe_scores(self, scores: ScoreStatistics) -> pl.DataFrame:
        is_testable, scale = np.isfinite(variance := scores.variance), self.score_scale
        columns = {
            "score": np.where(is_testable, scores.score * scale, 0),
            "score_variance": np.where(is_testable, variance * scale**2, 0),
            "leverage": scores.leverage,
            "skewness": np.ones(len(variance)) if scores.shapes is None else scores.shapes[:, SKEWNESS],
        }
        columns = {name: values.astype(np.float32) for name, values in columns.items()}
        if folded := scores.select_folded():
            columns["leverage"][folded.indices] = folded.leverage
            columns["skewness"][folded.indices] = self._compute_folded_skewness(folded)
        return pl.DataFrame(columns).with_columns(expected_cases=pl.lit(None, pl.Float32))

    def _compute_folded_skewness(self, folded: FoldedScores) -> Floats:
        return describe_uncentered_genotypes(folded.matrix, self.weight)[folded.variants, SKEWNESS]

    def compute_covariate_z_scores(self, rows: Floats) -> Floats:
        """Return the score z of each of `rows` as one more covariate, or 0 if the strata and covariates explain it."""
        sums = self.implicit_basis.compute_scores(np.ascontiguousarray(rows), self.weight, self.residual)
        score, information, loadings, stratum_sums = sums
        variance = information - (1 / self.stratum_weights) @ stratum_sums**2 - np.square(loadings).sum(axis=0)
        is_testable = (variance > MIN_RESIDUAL_FRACTION * information) & (not self.is_saturated)
        return np.where(is_testable, score / np.sqrt(variance.clip(1e-300)), 0)

    @abstractmethod
    def fit_values(self, terms: MaskedDesign, values: Floats) -> tuple[NullFit, tuple[Floats, Floats]]:
        """Return the null fit, the test's residual, and one more column to sum. `values` may be NaN if untested."""

    @abstractmethod
    def compute_scores(self, matrix: GenotypeMatrix) -> Statistics:
        """Sweep a matrix of tested samples."""

    @abstractmethod
    def estimate_effects(self, statistics: Statistics, is_refined: Mask, with_interval: bool = True) -> pl.DataFrame:
        """Return the effects of `describe_variants`. Without `with_interval`, a costly interval may be null."""

    @abstractmethod
    def estimate_tilt(self, call_counts: Floats) -> Tilt:
        """Return the tilt that fits the carriers of all calls, given each sample's number of calls."""

    @abstractmethod
    def tilt_statistics(self, statistics: Statistics, tilt: Tilt) -> Statistics:
        """Return the statistics for p-values under the hypothesis that the carriers' distribution has this tilt."""

    @abstractmethod
    def compute_p_values(self, statistics: Statistics) -> Floats:
        """Return the natural logarithm of each variant's p-value."""


@kernel
def _gather_responses(samples: Ints, residual: Floats, auxiliary: Floats, weight: Floats, columns: Floats) -> Floats:
    """Write the columns before the loadings, and return the weights."""
    weights = np.empty(len(samples), weight.dtype)
    for row in range(len(samples)):
        sample = np.uint64(samples[row])
        columns[row, _RESIDUAL], columns[row, _AUXILIARY] = residual[sample], auxiliary[sample]
        columns[row, _WEIGHT] = weights[row] = weight[sample]
    return weights


@vectorized
def _sum_squares(values: Floats, fitted: Floats, is_tested: Mask) -> tuple[float, float]:
    """Return the tested samples' residual and total sums of squares. The total is exactly 0 for a constant trait."""
    origin, count, total, squares, residual_squares = values[is_tested.argmax()], 0, 0.0, 0.0, 0.0
    for sample in range(len(values)):
        deviation, residual = values[sample] - origin, values[sample] - fitted[sample]
        deviation, residual = (deviation, residual) if is_tested[sample] else (0.0, 0.0)
        count, total, squares = count + is_tested[sample], total + deviation, squares + deviation * deviation
        residual_squares += residual * residual
    return residual_squares, squares - total * total / count
