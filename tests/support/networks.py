"""A small CNVDeep training problem."""

from types import SimpleNamespace

import numpy as np

from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.problem import Problem
from tests.support.dense import from_dense


def make_small_problem():
    """Return `dense` genotypes of 3,000 samples at 30 variants, of which 4 are causal, `is_case` and the `problem`."""
    rng = np.random.default_rng(0)
    dense = (rng.random((3000, 30)) < 0.03).astype(int)
    is_case = rng.random(3000) < 1 / (1 + np.exp(0.1 - dense[:, :4] @ [2, 1.5, 1, 0.5]))
    labels = Labels(is_case, np.zeros(3000), np.ones(3000, bool))
    problem = Problem.from_matrix(from_dense(dense), np.ones(30, bool), labels)
    return SimpleNamespace(dense=dense, is_case=is_case, problem=problem)
