"""Null models on dense genotypes with several values, and independent fits to compare them with."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from cnvscale.association.covariates import Covariates
from cnvscale.association.phenotypes import SampleDesign, TraitBlock
from tests.support.dense import from_dense


def draw_rare_genotypes(rng, sample_count, frequency):
    """Return losses and gains of one or two copies."""
    return rng.choice([-2, -1, 1, 2], sample_count, p=[0.1, 0.4, 0.4, 0.1]) * (rng.random(sample_count) < frequency)


def draw_common_genotypes(rng, shifts):
    """Return the copy changes of a multi-allelic CNV with 0 to 6 copies. `shifts` raise each sample's mean."""
    return rng.binomial(6, special.expit(shifts - 0.4)) - 2


def fit_null_model(model_class, values, covariates, stratum, is_selected=None, **follow_up):
    """Fit a trait on `covariates` of shape (samples, terms), in the selected samples."""
    is_selected = np.ones(len(values), np.bool_) if is_selected is None else is_selected
    design = SampleDesign(stratum.astype(np.int32), np.zeros(len(values), np.int8), is_selected.astype(np.int32))
    names = tuple(f"x{index}" for index in range(covariates.shape[1]))
    kind = "binary" if values.dtype == np.bool_ else "quantitative"
    traits = TraitBlock(("trait",), kind, values.astype(float)[:, None], design, **follow_up)
    return next(model_class.fit_traits(traits, 0, Covariates(names, covariates.T.copy(), is_selected, ()), True))


def build_matrix(genotypes, is_missing=None):
    """Return the matrix of `genotypes`, of shape (samples, variants)."""
    if is_missing is None:
        return from_dense(genotypes)
    return replace(from_dense(genotypes * ~is_missing), missing=from_dense(is_missing.astype(int)))


def fit_firth(design, is_case):
    """Return the last coefficient and its profile limits, by maximizing the penalized likelihood numerically."""

    def compute_loss(coefficients):
        log_odds = design @ coefficients
        probability = special.expit(log_odds)
        weighted = design * (probability * (1 - probability))[:, None]
        information = design.T @ weighted
        leverage = np.einsum("ij,ij->i", design @ np.linalg.inv(information), weighted)
        value = is_case @ log_odds - np.logaddexp(0, log_odds).sum() + np.linalg.slogdet(information)[1] / 2
        return -value, -design.T @ (is_case - probability + leverage * (0.5 - probability))

    def compute_excess(beta):
        def compute_profile_loss(others):
            value, gradient = compute_loss(np.append(others, beta))
            return value, gradient[:-1]

        return optimize.minimize(compute_profile_loss, fit.x[:-1], jac=True).fun - fit.fun - 1.920729

    fit = optimize.minimize(compute_loss, np.zeros(design.shape[1]), jac=True)
    beta = fit.x[-1]
    return beta, *(optimize.brentq(compute_excess, beta, beta + width, xtol=1e-4) for width in (-8, 8))
