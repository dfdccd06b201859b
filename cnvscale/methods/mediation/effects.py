"""Each path's natural indirect effect and direct effect, as log odds ratios per unit of the CNV.

With a linear model gene = a CNV + ..., and a logistic model logit P(case) = b gene + c CNV + ..., the indirect effect
is ab and the direct effect is c (VanderWeele and Vansteelandt, "Odds ratios for mediation analysis for a dichotomous
outcome").
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import ndtri

from cnvscale.arrays import Floats, Ints
from cnvscale.methods.mediation.correlation import normalize_rows, residualize_rows
from cnvscale.methods.mediation.evidence import MIN_CLUMP_CORRELATION
from cnvscale.methods.mediation.features import TraitData
from cnvscale.methods.mediation.firth import fit_firth
from cnvscale.methods.mediation.selective import EdgeSelection
from cnvscale.stats.terms import DesignMatrix

_MAX_ADJUSTED_CNVS = 50
_SAMPLES_PER_ADJUSTED_CNV = 10
"""The outcome model has at most one other CNV for this many samples of the smaller class."""
_MIN_RESIDUAL_FRACTION = 1e-6
"""A term is collinear if the others leave less of its sum of squares. The features have single precision."""
_MAX_COMMON_LEVERAGE = 0.03
_RARE_PREVALENCE = 0.001
_MIN_CONTROL_CARRIERS = 5
_LEVELS = (np.arange(101) + 0.5) / 101


@dataclass(frozen=True)
class PathCoefficients:
    """Estimates and standard errors, with shape (2, paths). They are NaN for a path that is not identifiable."""

    gene_effect: Floats
    direct_effect: Floats
    slopes: Floats
    """The gene's slope on the CNV, with a first axis for the candidate prevalences."""


class MediationModel:
    """The regressions of one trait, adjusted for the strata, the covariates and other CNVs that affect the trait.

    The outcome model has all stable genes, so the direct effect is the part that none of them mediates.
    """

    def __init__(self, data: TraitData, stable_rows: Ints, lead_rows: Ints, prevalence: float | None) -> None:
        """`stable_rows` indexes the genes of `data`, and `lead_rows` the CNVs to adjust for, by decreasing priority."""
        self.cnvs, self.basis, self.outcome = data.cnvs.values, data.basis, data.lasso.outcome
        self.prevalences = [_RARE_PREVALENCE, float(self.outcome.mean())] if prevalence is None else [prevalence]
        """The data cannot tell a case-control study of a rare trait from a random sample, so the default has both."""
        self.genes = data.lasso.features[stable_rows].astype(float)
        lead_count = int(min(self.outcome.sum(), (1 - self.outcome).sum())) // _SAMPLES_PER_ADJUSTED_CNV
        self.leads = normalize_rows(self._adjust_cnvs(lead_rows[: min(lead_count, _MAX_ADJUSTED_CNVS)]))
        case_fractions = np.bincount(self.basis.stratum, self.outcome) / np.bincount(self.basis.stratum)
        self.is_informative = case_fractions[self.basis.stratum] % 1 > 0
        """Whether a sample's stratum has both classes. Firth's penalty on any other would shrink the effects."""

    def _adjust_cnvs(self, rows: Ints) -> Floats:
        return residualize_rows(self.cnvs[rows].astype(float), self.basis)

    def fit_paths(self, gene_indices: Ints, cnv_rows: Ints) -> PathCoefficients:
        """Fit the paths from each of `cnv_rows` through the stable gene at the same index of `gene_indices`."""
        coefficients, unique_rows = np.full((2 + len(self.prevalences), 2, len(cnv_rows)), np.nan), np.unique(cnv_rows)
        cnvs = self._adjust_cnvs(unique_rows)
        # A lead that is correlated with the path's CNV stands for the same signal, so it is no confounder.
        is_other_lead = np.abs(normalize_rows(cnvs) @ self.leads.T) < MIN_CLUMP_CORRELATION
        is_variable = np.square(cnvs).mean(axis=1) > _MIN_RESIDUAL_FRACTION * self.cnvs[unique_rows].var(axis=1)
        for is_adjusted in np.unique(is_other_lead, axis=0):
            adjustment = _Adjustment(self, self.leads[is_adjusted])
            for index in np.flatnonzero(is_variable & (is_other_lead == is_adjusted).all(axis=1)):
                has_cnv = cnv_rows == unique_rows[index]
                coefficients[:2, :, has_cnv] = adjustment.fit_outcome_model(cnvs[index], gene_indices[has_cnv])
                coefficients[2:, :, has_cnv] = adjustment.fit_mediator_models(cnvs[index], gene_indices[has_cnv])
        return PathCoefficients(coefficients[0], coefficients[1], coefficients[2:])


class _Adjustment:
    """What the paths share whose models have the same other CNVs."""

    def __init__(self, model: MediationModel, leads: Floats) -> None:
        terms = model.basis.append_column(leads.T)
        self.is_control, case_fraction = model.outcome == 0, model.outcome.mean()
        self.mediator_models = [
            _MediatorModel(
                terms, model.genes, np.where(self.is_control, (1 - each) / (1 - case_fraction), each / case_fraction)
            )
            for each in model.prevalences
        ]
        """Inverse probability weights undo the sampling by case status."""
        self.is_oversampled = [each < case_fraction / 2 for each in model.prevalences]
        self.trait_adjusted_model = _MediatorModel(
            terms.append_column(model.outcome), model.genes, np.ones(len(model.outcome))
        )
        self.samples, self.outcome = model.is_informative, model.outcome[model.is_informative]
        terms = terms.append_column(model.genes.T)[self.samples].drop_empty_strata()[0]
        is_kept = terms.compute_gram(np.ones(len(self.outcome))).compute_relative_pivots() > _MIN_RESIDUAL_FRACTION
        self.gene_columns = np.where(is_kept, np.cumsum(is_kept) - 1, -1)[-len(model.genes) :]
        """Each gene's column of `terms.values`, or -1 if it is collinear."""
        self.terms = replace(terms, values=terms.values[:, is_kept])
        self.basis = self.terms.orthogonalize_values(self.terms.compute_gram(np.ones(len(self.outcome))))
        self.warm_start = np.append(fit_firth(self.terms, self.outcome, np.zeros(self.terms.term_count))[0], 0)

    def fit_mediator_models(self, cnv: Floats, gene_indices: Ints) -> Floats:
        """Return the (prevalences, 2, genes) slopes and standard errors."""
        fits, min_information = [], _MIN_CONTROL_CARRIERS * np.square(cnv).max()
        for model, is_oversampled in zip(self.mediator_models, self.is_oversampled, strict=True):
            # Weighting fails if few controls are carriers. For a rare trait, cases have the controls' slope.
            if is_oversampled and np.square(model.residualize_values(cnv)[self.is_control]).sum() < min_information:
                fits.append(self.trait_adjusted_model.fit_slopes(cnv, gene_indices))
            else:
                fits.append(model.fit_slopes(cnv, gene_indices))
        return np.array(fits)

    def fit_outcome_model(self, cnv: Floats, gene_indices: Ints) -> Floats:
        """Return the (2, 2, genes) log odds ratios and standard errors of the genes, then of the CNV."""
        cnv, scale = cnv[self.samples], cnv.std()
        if np.square(residualize_rows(cnv[None], self.basis)).mean() <= _MIN_RESIDUAL_FRACTION * scale**2:
            return np.full((2, 2, len(gene_indices)), np.nan)
        # A common CNV adds little to any sample's leverage, so the leverages at `warm_start` suffice.
        max_updates = 1 if np.square(cnv).max() < _MAX_COMMON_LEVERAGE * (cnv @ cnv) else 10
        coefficients, errors = fit_firth(
            self.terms.append_column(cnv / scale), self.outcome, self.warm_start, max_updates
        )
        fits, columns = np.array([coefficients[self.terms.stratum_count :], errors]), self.gene_columns[gene_indices]
        gene_fits = np.where(columns >= 0, fits[:, columns], np.nan)
        return np.array([gene_fits, np.broadcast_to(fits[:, -1:] / scale, gene_fits.shape)])


class _MediatorModel:
    """The weighted least-squares regression of each gene on `terms` and one CNV at a time."""

    def __init__(self, terms: DesignMatrix, genes: Floats, weights: Floats) -> None:
        gram = terms.compute_gram(weights)
        self.weights, self.stratum_weights, self.basis = weights, gram.diagonal, terms.orthogonalize_values(gram)
        self.leverage = weights * (1 / gram.diagonal[terms.stratum] + np.square(self.basis.values).sum(axis=1))
        self.genes = np.array([self.residualize_values(gene) for gene in genes])

    def residualize_values(self, values: Floats) -> Floats:
        """Return the residuals of `values`, with shape (samples,), on the terms."""
        projections = self.basis.multiply_transposed(self.weights * values)
        projections[: self.basis.stratum_count] /= self.stratum_weights
        return values - self.basis.multiply_coefficients(projections)

    def fit_slopes(self, cnv: Floats, gene_indices: Ints) -> Floats:
        """Return the genes' slopes on `cnv`, and their standard errors.

        Those are the larger of the classical and the sandwich (HC2) ones: a CNV may change a gene's variance, but with
        few carriers the sandwich is often too small.
        """
        residuals, genes = self.residualize_values(cnv), self.genes[gene_indices]
        weighted = self.weights * residuals
        if (sum_of_squares := weighted @ residuals) < 1e-20:
            return np.full((2, len(genes)), np.nan)
        influence = weighted / sum_of_squares
        slopes, remainder = genes @ influence, np.maximum(1 - self.leverage - influence * residuals, 1e-6)
        squares = np.square(genes - np.outer(slopes, residuals))
        classical = squares @ self.weights / (remainder @ self.weights) * (influence @ influence)
        return np.array([slopes, np.sqrt(np.maximum(classical, squares @ (np.square(influence) / remainder)))])


def summarize_effects(
    coefficients: PathCoefficients, cnv_edges: EdgeSelection, gene_edges: EdgeSelection
) -> pl.DataFrame:
    """Return the effect columns of `paths`.

    An indirect effect's interval is the union over the prevalences, with and without the correction for selection.
    """
    gene_effect, gene_error = coefficients.gene_effect
    gene_quantiles = gene_edges.compute_quantiles(gene_effect, gene_error, _LEVELS)
    naive_gene_quantiles = _get_normal_quantiles(gene_effect, gene_error)
    estimates: list[Floats] = []
    limits: list[Floats] = []
    for estimate, standard_error in coefficients.slopes:
        quantiles = cnv_edges.compute_quantiles(estimate, standard_error, _LEVELS)
        estimates.append(_get_median(quantiles, estimate) * _get_median(gene_quantiles, gene_effect))
        limits.extend(_compute_product_limits(quantiles, gene_quantiles))
        # Near the threshold, the corrected limit that is farther from 0 is too sensitive to the margin's error.
        limits.extend(_compute_product_limits(_get_normal_quantiles(estimate, standard_error), naive_gene_quantiles))
    direct, half_width = coefficients.direct_effect[0], ndtri(0.975) * coefficients.direct_effect[1]
    columns = {
        "indirect_effect": np.mean(estimates, axis=0),
        "indirect_lower": np.min(limits, axis=0),
        "indirect_upper": np.max(limits, axis=0),
        "direct_effect": direct,
        "direct_lower": direct - half_width,
        "direct_upper": direct + half_width,
    }
    return pl.DataFrame(columns).fill_nan(None)


def _get_normal_quantiles(mean: Floats, standard_deviation: Floats) -> Floats:
    return mean[:, None] + standard_deviation[:, None] * ndtri(_LEVELS)


def _get_median(quantiles: Floats, estimate: Floats) -> Floats:
    """Return the median-unbiased estimate, except that the correction for selection stops at 0."""
    median = quantiles[:, len(_LEVELS) // 2]
    return np.where(median * estimate < 0, 0, median)


def _compute_product_limits(first: Floats, second: Floats) -> Floats:
    """Return the (2, paths) 2.5% and 97.5% quantiles of the product of two independent variables, given theirs."""
    limits, rank = np.empty((2, len(first))), round(0.025 * len(_LEVELS) ** 2)
    for path, pair in enumerate(zip(first.astype(np.float32), second.astype(np.float32), strict=True)):
        limits[:, path] = np.sort(np.outer(*pair), axis=None)[[rank, -1 - rank]]
    return limits
