"""The fits on all training samples: pre-training on other traits, and the final network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.methods.cnvdeep.fitting import TrainingJob, transfer_weights
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.network import create_weights
from cnvscale.methods.cnvdeep.problem import Problem
from cnvscale.methods.cnvdeep.working_sets import WORKING_SET_FRACTION, find_peaks
from cnvscale.methods.workers import Weights

STABLE_PENALTY = 0.5
"""The lambda of a stable locus in the final network."""
_PEAK_DEVIANCE = 3.0
_PRETRAINING_FRACTION = 0.85
"""Of sqrt(2 ln G), which is about the maximum z of G null variants. It admits about one null locus."""


@dataclass(frozen=True)
class FittedNetwork:
    """Weights, and the problem that they were fitted on."""

    weights: Weights
    problem: Problem

    def find_selected_variants(self) -> Ints:
        """Return the variants with a nonzero group norm, as indices in the source matrix."""
        return self.problem.variant_indices[self.weights["first"].any(dim=1).numpy()]


@dataclass(frozen=True)
class NetworkFitter:
    """Fits networks on variants of `genome`. `run_job` runs `train_network`, possibly on several workers."""

    genome: GenotypeMatrix
    epochs: int
    seed: int
    run_job: Callable[[TrainingJob], Weights]

    def pretrain_network(self, labels: Labels, is_unpenalized: bool = False) -> FittedNetwork:
        """Fit a network from random weights, on the variants that pass the paper's filter."""
        z_scores, penalty_factors = labels.compute_scores(self.genome)
        variant_mask: Mask = z_scores > 0
        if is_unpenalized:
            return self.fit_network(labels, np.where(variant_mask, 0, np.inf))
        penalty = _PRETRAINING_FRACTION * np.sqrt(2 * np.log(max(int(variant_mask.sum()), 2)))
        # Noise puts a peak beside the causal region, which is the nearby variant that has the most carriers.
        variant_mask = find_peaks(self.genome, z_scores, _PEAK_DEVIANCE)
        variant_mask &= z_scores > WORKING_SET_FRACTION * penalty
        variant_mask = find_peaks(self.genome, np.where(variant_mask, self.genome.carrier_counts, 0.0))
        return self.fit_network(labels, np.where(variant_mask, penalty * penalty_factors, np.inf))

    def fit_network(self, labels: Labels, penalties: Floats, pretrained: FittedNetwork | None = None) -> FittedNetwork:
        """Fit a network on the variants with finite `penalties`, starting from `pretrained` or from random weights."""
        problem = Problem.from_matrix(self.genome, np.isfinite(penalties), labels)
        if pretrained is None:
            weights = create_weights(len(problem.variant_indices), self.seed)
        else:
            weights = transfer_weights(pretrained.weights, pretrained.problem.variant_indices, problem.variant_indices)
        if len(problem.variant_indices):
            weights = self.run_job(TrainingJob(problem, weights, penalties[problem.variant_indices], self.epochs))
        return FittedNetwork(weights, problem)
