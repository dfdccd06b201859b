"""Grow hidden units for two-hit effects, as in Fahlman and Lebiere's "The Cascade-Correlation Learning Architecture".

Sparse inputs leave a trained network in its linear range, and units with random weights die before they find a pair.
So a unit's input weights are chosen for its correlation with the residuals and frozen, and its output weight is fitted.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.working_sets import iterate_leads
from cnvscale.methods.workers import Weights
from cnvscale.stats.logistic import QuadraticTerm, compute_expit, fit_logistic
from cnvscale.stats.terms import ArrowMatrix, DesignMatrix

_MAX_LEAD_COUNT = _MAX_PAIR_COUNT = 64
_MIN_CONTROL_COUNT = 50_000
_MIN_Z = 3.0
_RIDGE = 0.25
"""A prior standard deviation of 2 for a log odds ratio, which keeps it finite if all carriers are cases."""


class Units(NamedTuple):
    """A term of the log odds: `intercept + relu(X[:, leads] @ inputs - thresholds) @ outputs`."""

    leads: Ints
    inputs: Floats
    thresholds: Floats
    outputs: Floats
    intercept: float


def fit_interaction_units(matrix: GenotypeMatrix, blocks: Ints, z_scores: Floats, labels: Labels) -> Units | None:
    """Return units for the pairs of loci, and the counts of loci, that the additive model in `labels.offset` misses.

    There is also a unit for each locus, because the additive model's effects include part of the interactions.
    """
    leads = np.sort([lead for lead, _ in islice(iterate_leads(matrix, blocks, z_scores), _MAX_LEAD_COUNT)])
    if (lead_count := len(leads)) < 2:
        return None
    sample_indices, columns = matrix.get_runs(np.isin(np.arange(matrix.variant_count), leads)).expand_pairs()
    genotypes = np.zeros((matrix.sample_count, lead_count), np.bool_)
    genotypes[sample_indices, columns] = True
    fitter = _UnitFitter(leads, genotypes, labels)
    # sqrt(2 ln M) is about the maximum z of M null pairs.
    min_z = max(_MIN_Z, np.sqrt(2 * np.log(lead_count * (lead_count - 1) / 2)))

    # The count units are nonzero from a sample's second and third locus, whichever they are.
    thresholds = np.array([1.0, 2.0] if lead_count > 2 else [])  # With two loci, the count is the only pair.
    inputs = np.ones((lead_count, len(thresholds)))
    units, wald_z = fitter.fit_units(inputs, thresholds)
    pair_z = np.abs(np.triu(fitter.test_pairs(units), 1))
    if len(pairs := np.argwhere(pair_z > min_z)[np.argsort(-pair_z[pair_z > min_z])[:_MAX_PAIR_COUNT]]):
        inputs = np.hstack([inputs, np.eye(lead_count)[pairs].sum(axis=1).T])
        thresholds = np.append(thresholds, np.ones(len(pairs)))
        units, wald_z = fitter.fit_units(inputs, thresholds)
    while (is_kept := np.abs(wald_z) > min_z).any():
        if is_kept.all():
            return units
        inputs, thresholds = inputs[:, is_kept], thresholds[is_kept]
        units, wald_z = fitter.fit_units(inputs, thresholds)
    return None


class _UnitFitter:
    """Logistic regressions on the training samples' dense genotypes at the leads."""

    def __init__(self, leads: Ints, genotypes: Mask, labels: Labels) -> None:
        cases, controls = (np.flatnonzero(labels.is_training & mask) for mask in (labels.is_case, ~labels.is_case))
        # Further controls add time and little power. Sampling them shifts the log odds by a constant.
        stride = max(len(controls) // max(4 * len(cases), _MIN_CONTROL_COUNT), 1)
        rows = np.append(cases, controls[::stride])
        self._leads, self._genotypes = leads, genotypes[rows].astype(np.float32)
        self._outcome, self._offset = labels.is_case[rows].astype(float), labels.offset[rows] + np.log(stride)

    def _compute_activations(self, inputs: Floats, thresholds: Floats) -> Floats:
        return np.maximum(self._genotypes @ inputs.astype(np.float32) - thresholds, 0)

    def fit_units(self, inputs: Floats, thresholds: Floats) -> tuple[Units, Floats]:
        """Fit the output weights of a unit for each lead and of the given units. Also return the latter's Wald z."""
        lead_count = len(self._leads)
        inputs, thresholds = np.hstack([np.eye(lead_count), inputs]), np.append(np.zeros(lead_count), thresholds)
        design = DesignMatrix(np.zeros(len(self._outcome), np.int32), 1, self._compute_activations(inputs, thresholds))
        initial = np.zeros(design.term_count)
        ridge = QuadraticTerm(initial, ArrowMatrix.from_diagonal(initial + _RIDGE, 1))
        fit = fit_logistic(design, self._outcome, initial, self._offset, ridge)
        intercept, outputs = fit.coefficients[0], fit.coefficients[1:]
        wald_z = outputs / np.sqrt(np.diag(np.linalg.inv(fit.information.eliminate_strata()[1])))
        return Units(self._leads, inputs, thresholds, outputs, intercept), wald_z[lead_count:]

    def test_pairs(self, units: Units) -> Floats:
        """Return the score test's z for the product of each two leads, given their main effects."""
        log_odds = units.intercept + self._compute_activations(units.inputs, units.thresholds) @ units.outputs
        fitted, genotypes = compute_expit(self._offset + log_odds), self._genotypes
        residual, weight = (values.astype(np.float32) for values in (self._outcome - fitted, fitted * (1 - fitted)))
        scores, both = ((genotypes.T * values) @ genotypes for values in (residual, weight))
        single = np.diag(both)[:, None] - both
        cells = np.array([both, single, single.T, weight.sum() - both - single - single.T])
        # As in Woolf's formula, the interaction's variance is the sum of the four cells' inverse information.
        return np.where(cells.min(axis=0) > 1e-3, scores * np.sqrt((1 / cells.clip(1e-3)).sum(axis=0)), 0)


def append_units(weights: Weights, frequency: Floats, units: Units) -> Weights:
    """Return a wider network whose log odds are those of `weights` plus `units`. It must have two hidden layers."""
    lead_frequency = frequency[units.leads]
    first = np.zeros((len(frequency), len(units.thresholds)))
    first[units.leads] = units.inputs * np.sqrt(lead_frequency * (1 - lead_frequency))[:, None]
    biases = lead_frequency @ units.inputs - units.thresholds
    # The second layer sums the positive and the negative terms apart, so that its ReLU changes neither.
    signs = np.array([1.0, -1.0])
    second = np.maximum(units.outputs[:, None] * signs, 0)

    def convert_array(values: Floats) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32)

    return {
        "first": torch.hstack([weights["first"], convert_array(first)]),
        # A network's output is relative to that at the mean genotype.
        "intercept": weights["intercept"] + float(units.intercept + np.maximum(biases, 0) @ units.outputs),
        "biases.0": torch.cat([weights["biases.0"], convert_array(biases)]),
        "biases.1": torch.cat([weights["biases.1"], torch.zeros(2)]),
        "weights.0": torch.block_diag(weights["weights.0"], convert_array(second)),  # type: ignore[no-untyped-call]
        "weights.1": torch.vstack([weights["weights.1"], convert_array(signs[:, None])]),
    }
