"""A logistic lasso whose lambda is chosen by validation. It is a baseline, and finds the final network's inputs."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Mask
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.methods.cnvdeep.fitting import TrainingJob, predict_log_odds, train_network
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.network import Network
from cnvscale.methods.cnvdeep.problem import Problem
from cnvscale.methods.cnvdeep.working_sets import WORKING_SET_FRACTION, find_peaks
from cnvscale.methods.workers import WorkerGroup

_GENOME_PENALTIES = (5, 4, 3.5, 3, 2.5, 2)
_PRIOR_PENALTIES = (5, 3, 2, 1.5, 1)
_EPOCHS = 30


class LassoFit(NamedTuple):
    """The result of `Lasso.fit_penalties`."""

    log_odds: Floats
    """For all samples, with the offset."""
    penalties: Floats
    """Per variant, as in `TrainingJob`. It is infinite where the weight is 0."""


class Lasso:
    """Fits on the training samples of `labels`. Its candidates are the peaks of z and the variants in `is_prior`."""

    def __init__(self, genome: GenotypeMatrix, labels: Labels, is_prior: Mask) -> None:
        self._genome, self._labels, self.scores = genome, labels, labels.compute_scores(genome)
        self._is_candidate = find_peaks(genome, self.scores.z) | is_prior

    def fit_penalties(self, penalties: Floats) -> LassoFit:
        """Fit the lasso. An infinite lambda excludes a variant."""
        variant_mask = self._is_candidate & (self.scores.z > WORKING_SET_FRACTION * penalties)
        fitted_penalties = np.full(len(penalties), np.inf)
        if not variant_mask.any():
            return LassoFit(self._labels.offset, fitted_penalties)
        matrix = self._genome.select_variants(variant_mask)
        problem = Problem.from_matrix(matrix, np.ones(matrix.variant_count, np.bool_), self._labels)
        penalties = (penalties * self.scores.penalty_factors)[variant_mask]
        job = TrainingJob(problem, Network(matrix.variant_count, (1,)).state_dict(), penalties, _EPOCHS)
        weights = train_network(job, WorkerGroup())
        fitted_penalties[variant_mask] = np.where(weights["first"][:, 0].numpy(), penalties, np.inf)
        return LassoFit(self._labels.offset + predict_log_odds(weights, problem.frequency, matrix), fitted_penalties)


class LassoTuner:
    """Chooses lambda on the training samples outside `inner_mask`, by fits on those inside it."""

    def __init__(self, genome: GenotypeMatrix, labels: Labels, inner_mask: Mask, is_prior: Mask) -> None:
        self.lasso, self._is_prior = Lasso(genome, labels, is_prior), is_prior
        self._inner_lasso = Lasso(genome, labels.select_samples(inner_mask), is_prior)
        self._is_case, self._is_validation = labels.is_case, labels.is_training & ~inner_mask
        self._exclusion = np.full(genome.variant_count, np.inf)

    @cached_property
    def plain_fit(self) -> LassoFit:
        """The fit with one lambda for all variants."""
        return self.lasso.fit_penalties(self._tune_penalty(self._exclusion, True, _GENOME_PENALTIES))

    def fit_with_prior(self) -> LassoFit:
        """Return the fit with one lambda for the variants in `is_prior`, and another for the rest."""
        if not (is_prior := self._is_prior).any():
            return self.plain_fit
        penalties = self._tune_penalty(self._exclusion, is_prior, _PRIOR_PENALTIES)
        return self.lasso.fit_penalties(self._tune_penalty(penalties, ~is_prior, _GENOME_PENALTIES))

    def _tune_penalty(self, penalties: Floats, is_tuned: Mask | bool, grid: tuple[float, ...]) -> Floats:
        """Return `penalties`, with the value of `grid` that has the smallest validation loss where `is_tuned`."""
        losses: list[float] = []
        for penalty in grid:
            log_odds = self._inner_lasso.fit_penalties(np.where(is_tuned, penalty, penalties)).log_odds
            losses.append(np.logaddexp(0, np.where(self._is_case, -log_odds, log_odds)[self._is_validation]).sum())
            if len(losses) > 2 and losses[-3] < losses[-2] < losses[-1]:  # Smaller ones overfit more, and are slow.
                break
        return np.where(is_tuned, grid[int(np.argmin(losses))], penalties)
