"""The screen passes every variant whose p is within the threshold, also where the null distribution is extreme."""

import numpy as np
import pytest

from cnvscale.association.block_screen import BlockScreen, TraitScreen
from cnvscale.association.covariates import Covariates
from cnvscale.association.models import select_model_class
from cnvscale.association.phenotypes import SampleDesign, TraitBlock
from cnvscale.genome.chromosomes import ALL_CHROMOSOMES
from tests.support.dense import from_dense

_SAMPLE_COUNT, _VARIANT_COUNT = 500, 1000


def fit_model(kind, values, stratum, terms):
    zeros, names = np.zeros(_SAMPLE_COUNT, np.int32), tuple(map(str, range(len(terms))))
    traits = TraitBlock(("t",), kind, values[:, None], SampleDesign(stratum, zeros, zeros + ALL_CHROMOSOMES))
    covariates = Covariates(names, terms, zeros == 0, names)
    return next(select_model_class(traits, covariates).fit_traits(traits, 0, covariates, True))


def assert_screen_is_complete(model, is_carrier):
    matrix = from_dense(is_carrier)
    p = np.exp(model.compute_p_values(model.compute_scores(matrix)))
    assert (p <= 0.03).any()
    for threshold in np.geomspace(1e-4, 0.03, 20):
        (candidates,) = BlockScreen.from_traits([TraitScreen.from_model(model, threshold)], [matrix]).find_candidates(
            matrix
        )
        assert not np.setdiff1d(np.flatnonzero(p <= threshold), candidates).size
        assert np.count_nonzero(p[candidates] > 0.3) < 0.5 * np.count_nonzero(p > 0.3)


@pytest.mark.parametrize("has_covariate", [True, False])
def test_deficit_of_cases_in_carriers_of_unequal_risk(has_covariate):
    rng = np.random.default_rng(0)
    stratum = rng.integers(2, size=_SAMPLE_COUNT, dtype=np.int32)
    terms = rng.normal(size=(int(has_covariate), _SAMPLE_COUNT))
    values = (rng.logistic(size=_SAMPLE_COUNT) < 5 * stratum - 3 + 2 * terms.sum(axis=0)).astype(float)
    model = fit_model("binary", values, stratum, terms)
    log_odds = -4 - np.outer(model.score_model.residual, np.linspace(0, 4, _VARIANT_COUNT))
    assert_screen_is_complete(model, rng.logistic(size=log_odds.shape) < log_odds)


def test_score_at_the_edge_of_the_support():
    rng = np.random.default_rng(0)
    stratum, terms = np.zeros(_SAMPLE_COUNT, np.int32), rng.normal(size=(8, _SAMPLE_COUNT))
    values = np.linspace(0, 1, _SAMPLE_COUNT)
    basis = np.linalg.qr(np.column_stack([stratum + 1, values]))[0]
    terms -= terms @ basis @ basis.T  # The residuals remain uniform, and the leverage's bound is loose for pairs.
    is_carrier = np.eye(_SAMPLE_COUNT, dtype=np.bool_)
    assert_screen_is_complete(
        fit_model("quantitative", values, stratum, terms),
        np.hstack([is_carrier, is_carrier | np.roll(is_carrier, 1, 0)]),
    )
