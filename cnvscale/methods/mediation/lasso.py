"""L1-penalized logistic regression by coordinate descent.

The algorithm is from Friedman, Hastie and Tibshirani, "Regularization paths for generalized linear models via
coordinate descent". It runs on an active set, which grows until no other feature violates the KKT conditions.
"""

import math
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.stats.logistic import compute_expit

_MAX_ADDED_FEATURES = 100


@dataclass(frozen=True)
class Lasso:
    """Minimizes mean deviance / 2 + penalty * sum(|coefficients|), with an unpenalized intercept.

    Each method takes `samples`, the indices of the samples to use.
    """

    features: Floats
    """Shape (features, samples)."""
    outcome: Floats
    """1 for a case and 0 for a control."""
    offset: Floats
    """Each sample's fixed log odds."""

    def compute_max_penalty(self, samples: Ints) -> float:
        """Return approximately the smallest penalty at which every coefficient is zero."""
        residual = self.outcome[samples] - compute_expit(self.offset[samples])
        return float(np.abs(self._compute_gradient(samples, residual - residual.mean())).max())

    def _compute_gradient(self, samples: Ints, residual: Floats) -> Floats:
        padded = np.zeros(len(self.outcome), self.features.dtype)
        padded[samples] = residual / len(samples)
        return self.features @ padded

    def fit_coefficients(self, samples: Ints, penalty: float, warm_start: Floats | None = None) -> Floats:
        """Return the coefficients, followed by the intercept."""
        solution = np.zeros(len(self.features) + 1) if warm_start is None else warm_start.copy()
        active, outcome = np.flatnonzero(solution[:-1]), self.outcome[samples]
        while True:
            design = np.ascontiguousarray(np.vstack([self.features[active][:, samples], np.ones(len(samples))]))
            active_solution = solution[np.append(active, -1)]
            residual = _descend_coordinates(design, outcome, self.offset[samples], active_solution, penalty)
            solution[np.append(active, -1)] = active_solution
            gradient = np.abs(self._compute_gradient(samples, residual))
            gradient[active] = 0
            if not len(violators := np.flatnonzero(gradient > penalty * (1 + 1e-5))):
                return solution
            active = np.union1d(active, violators[np.argsort(-gradient[violators])[:_MAX_ADDED_FEATURES]])

    def compute_deviance(self, samples: Ints, solution: Floats) -> float:
        """Return the binomial deviance of a result of `fit_coefficients`, summed over `samples`."""
        active = np.flatnonzero(solution[:-1])
        log_odds = self.offset[samples] + solution[-1] + solution[active] @ self.features[active][:, samples]
        return float(2 * np.logaddexp(0, (1 - 2 * self.outcome[samples]) * log_odds).sum())


@kernel
def _descend_coordinates(design: Floats, outcome: Floats, offset: Floats, solution: Floats, penalty: float) -> Floats:
    """Update `solution` in place by IRLS, and return the residuals. The last row of `design` is not penalized."""
    sample_count, term_count = len(outcome), len(design)
    for _ in range(100):
        fitted = 1 / (1 + np.exp(-(offset + solution @ design)))
        weight = np.maximum(fitted * (1 - fitted), 1e-3)
        weighted, residual = design * weight, outcome - fitted
        curvature = (weighted * design).sum(axis=1) / sample_count + 1e-12
        for iteration in range(1000):
            max_change = 0.0
            for term in range(term_count):
                if solution[term] == 0 and iteration % 10:
                    continue
                score = np.dot(design[term], residual) / sample_count + curvature[term] * solution[term]
                threshold = penalty * (term < term_count - 1)
                shrunk = math.copysign(max(abs(score) - threshold, 0.0), score) / curvature[term]
                change = shrunk - solution[term]
                if change != 0:
                    for sample in range(sample_count):
                        residual[sample] -= change * weighted[term, sample]
                    solution[term], max_change = shrunk, max(max_change, curvature[term] * change**2)
            if max_change < 1e-10 and iteration % 10 == 0:
                break
        if iteration == 0:
            break
    return outcome - 1 / (1 + np.exp(-(offset + solution @ design)))
