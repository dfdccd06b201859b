"""The posterior probability that each CNV affects the trait, directly or through the stable genes.

Two responses are regressed jointly on all CNVs: the gene score, which is the lasso's linear predictor, and the trait's
residual on that score. A CNV's pair of effects has a spike-and-slab prior with normal components for a mediated
effect, a direct effect and both. A fourth is an effect on one gene, which the score would dilute with the other genes.
The weights and covariances are estimated by stochastic EM, so the data determine how much each response counts.
The likelihood is Gaussian, so genes become normal scores and each CNV's z for the trait is scaled to its logistic one.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, kernel, vectorized
from cnvscale.methods.mediation.calibration import compute_adjusted_normal_scores, compute_z_scales
from cnvscale.methods.mediation.correlation import normalize_rows, residualize_rows
from cnvscale.methods.mediation.features import TraitData

MIN_CLUMP_CORRELATION = 0.5
_CLUMP_BATCH_COUNT, _LEADS_PER_BATCH = 6, 64
_MAX_EFFECTS_PER_CLUMP = 3
_BURN_IN_SWEEPS, _AVERAGED_SWEEPS = 50, 150
_PRIOR_VARIANCES = 9 * np.array([[1, 0.01], [0.01, 1], [1, 1], [0.01, 1]])
"""Each component's prior variances of the direct and the mediated effect, in units of their sampling variances."""
_GENE_COMPONENT, _GENE_EFFECT_VARIANCE, _MAX_GENE_P_FWER = 3, 25, 0.05
_MAX_CONDITIONING_STEPS = 6
_PRIOR_EFFECT_COUNT = 2
"""The weight of `_PRIOR_VARIANCES` in a component's covariance, as a number of effects."""
_PRIOR_NULL_FRACTION = 0.1
"""The prior on the component weights adds this many null CNVs for each CNV."""


@dataclass(frozen=True)
class CnvEvidence:
    """The result of `estimate_evidence`."""

    probabilities: Floats
    """Each CNV's posterior inclusion probability."""
    lead_rows: Ints
    """The most probable CNV of each clump that more likely than not has an effect, by decreasing probability."""


def estimate_evidence(data: TraitData, gene_edges: pl.DataFrame, entropy: tuple[int, int]) -> CnvEvidence:
    """Run the Gibbs sampler. `gene_edges` has the stable genes, if any, and its `row` indexes the genes of `data`."""
    cnvs, rng = data.compute_adjusted_cnvs(), np.random.default_rng([*entropy, 5])
    degrees_of_freedom = max(len(data.residual) - data.basis.term_count, 1)
    genes = compute_adjusted_normal_scores(data.genes.values[gene_edges["row"].to_numpy()], data.basis, rng)
    responses = _build_responses(data, gene_edges, genes, rng) * np.float32(degrees_of_freedom**0.5)
    scales = np.ones((len(cnvs), len(responses)))
    scales[:, 0] = compute_z_scales(cnvs, data.outcome, data.fitted)
    # If one class is rare, effects that absorb its samples reduce the variance, but not the other samples' residuals.
    min_trait_noise = np.square(1 - 2 * data.fitted).mean()
    members, bounds = find_clumps(cnvs, np.square(cnvs @ responses.T * scales).sum(axis=1))
    effect_bounds = np.append(0, np.minimum(np.diff(bounds), _MAX_EFFECTS_PER_CLUMP).cumsum())
    effect_rows, effects = np.full(effect_bounds[-1], -1), np.zeros((effect_bounds[-1], len(responses)))
    components = np.full(len(effects), -1)
    prior_variances = _PRIOR_VARIANCES if len(responses) == 2 else _PRIOR_VARIANCES[:1, :1]
    prior_covariances = prior_variances[:, None] * np.eye(len(responses))
    covariances, odds = prior_covariances, np.full(len(prior_variances), 0.03 / len(prior_variances))
    clump_indices = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))[members.argsort()]
    significant_genes = genes[(gene_edges["p_fwer"] <= _MAX_GENE_P_FWER).to_numpy()]
    significant_genes = compute_adjusted_normal_scores(significant_genes, data.basis, rng).astype(cnvs.dtype)
    totals = np.zeros(len(cnvs))
    gene_factors = _compute_gene_factors(significant_genes, cnvs, clump_indices, degrees_of_freedom)
    for sweep in range(_BURN_IN_SWEEPS + _AVERAGED_SWEEPS):
        noise = (responses @ responses.T + np.eye(len(responses))) / degrees_of_freedom
        noise[0, 0] = max(noise[0, 0], min_trait_noise)
        model = _build_model(noise, covariances, odds)
        state = effect_rows, components, effects, responses
        probabilities = _sweep_clumps(cnvs, scales, members, bounds, effect_bounds, gene_factors, model, state, rng)
        totals += probabilities * (sweep >= _BURN_IN_SWEEPS)
        groups = [effects[components == component] for component in range(len(odds))]
        counts = np.array([len(group) for group in groups])
        products = np.array([group.T @ group for group in groups]) + _PRIOR_EFFECT_COUNT * prior_covariances
        covariances = products / (counts + _PRIOR_EFFECT_COUNT)[:, None, None]
        odds = (counts + 1 / len(odds)) / (len(cnvs) * (1 + _PRIOR_NULL_FRACTION) - counts.sum())
    probabilities = totals / _AVERAGED_SWEEPS
    clump_totals = np.add.reduceat(probabilities[members], bounds[:-1])
    clumps = (members[bounds[clump] : bounds[clump + 1]] for clump in np.argsort(-clump_totals, kind="stable"))
    leads = [next(clumps) for _ in range((clump_totals > 0.5).sum())]
    return CnvEvidence(probabilities, np.array([rows[probabilities[rows].argmax()] for rows in leads], int))


def _build_responses(data: TraitData, gene_edges: pl.DataFrame, genes: Floats, rng: np.random.Generator) -> Floats:
    """Return orthonormal rows: the trait's residual on the gene score, then that score unless it is zero."""
    # A gene that is stable by chance would lend its eQTLs to the score, so a large `p_fwer` discounts it.
    weights = gene_edges["coefficient"] * gene_edges["frequency"] * (1 - gene_edges["p_fwer"])
    if (gene_score := weights.to_numpy() @ genes).any():  # A sample can be an outlier in all the genes.
        gene_score = compute_adjusted_normal_scores(gene_score[None], data.basis, rng)[0]
    trait, score = normalize_rows(residualize_rows(np.array([data.residual, gene_score], float), data.basis))
    residual = normalize_rows((trait - (trait @ score) * score)[None])[0]
    return np.array([residual, score] if score.any() else [residual], np.float32)


def _compute_gene_factors(genes: Floats, cnvs: Floats, clumps: Ints, degrees_of_freedom: int) -> Floats:
    """Return each CNV's log Bayes factor for an effect on one of `genes`, which are significant for the trait.

    A response for each gene would multiply the sampler's cost by the gene count, so these are computed once. A gene's
    strongest CNVs are regressed out in turn, or CNVs outside their `clumps` would gain by correlation with them.
    """
    if not len(genes):
        return np.full(len(cnvs), -np.inf)
    squares, is_final = np.zeros((len(genes), len(cnvs))), np.zeros((len(genes), len(cnvs)), bool)
    for _ in range(_MAX_CONDITIONING_STEPS):
        genes = normalize_rows(genes)
        correlations = np.where(is_final, 0, genes @ cnvs.T)
        squares = np.where(is_final, squares, degrees_of_freedom * np.square(correlations))
        leads = np.abs(correlations).argmax(axis=1)
        slopes = correlations[np.arange(len(genes)), leads]
        if not (is_strong := degrees_of_freedom * np.square(slopes) > _GENE_EFFECT_VARIANCE).any():
            break
        is_final[is_strong] |= clumps == clumps[leads[is_strong], None]
        genes -= (slopes * is_strong)[:, None] * cnvs[leads]
    factors = (squares * _GENE_EFFECT_VARIANCE / (1 + _GENE_EFFECT_VARIANCE) - np.log1p(_GENE_EFFECT_VARIANCE)) / 2
    return np.logaddexp.reduce(factors, axis=0) - np.log(len(genes))


def find_clumps(cnvs: Floats, priority: Floats) -> tuple[Ints, Ints]:
    """Group each of the CNVs with the highest `priority` with the ungrouped CNVs that are correlated with it.

    `cnvs` has unit-length rows. Clump k is `members[bounds[k] : bounds[k + 1]]`, and every other CNV is its own clump.
    Return (`members`, `bounds`).
    """
    order, leads = np.argsort(-priority, kind="stable"), np.full(len(cnvs), -1)
    for _ in range(_CLUMP_BATCH_COUNT):
        candidates = order[leads[order] < 0][:_LEADS_PER_BATCH]
        for row, correlations in zip(candidates, cnvs[candidates] @ cnvs.T, strict=True):
            if leads[row] < 0:
                leads[(np.abs(correlations) >= MIN_CLUMP_CORRELATION) & (leads < 0)] = row
                leads[row] = row
    leads = np.where(leads < 0, np.arange(len(cnvs)), leads)
    members = np.argsort(leads, kind="stable")
    return members, np.append(np.flatnonzero(np.diff(leads[members], prepend=-1)), len(cnvs))


def _build_model(noise: Floats, covariances: Floats, odds: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each component's (constant, Q, M, L), for a CNV's least-squares effects z with covariance `noise`.

    The log posterior odds are constant + z'Qz, and the effects' posterior is normal with mean Mz and covariance LL'.
    For `_GENE_COMPONENT`, a factor from `_compute_gene_factors` replaces z'Qz.
    """
    precisions = np.linalg.inv(noise + covariances)
    shrinkage = covariances @ precisions
    constants = np.log(odds) + np.linalg.slogdet(noise @ precisions)[1] / 2
    quadratics = (np.linalg.inv(noise) - precisions) / 2
    constants[_GENE_COMPONENT:], quadratics[_GENE_COMPONENT:] = np.log(odds[_GENE_COMPONENT:]), 0
    return constants, quadratics, shrinkage, np.linalg.cholesky(shrinkage @ noise)


@vectorized
def _compute_dot_product(first: Floats, second: Floats) -> float:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return float(total)


@kernel
def _add_effect(residuals: Floats, cnv: Floats, effect: Floats, scales: Floats, sign: float) -> None:
    for response in range(len(residuals)):
        slope = np.float32(sign * effect[response] / scales[response])
        for sample in range(len(cnv)):
            residuals[response, sample] += slope * cnv[sample]


@kernel
def _sweep_clumps(
    cnvs: Floats,
    scales: Floats,
    members: Ints,
    bounds: Ints,
    effect_bounds: Ints,
    gene_factors: Floats,
    model: tuple[Floats, Floats, Floats, Floats],
    state: tuple[Ints, Ints, Floats, Floats],
    rng: np.random.Generator,
) -> Floats:
    """Resample each effect in `state` given the others, and return each CNV's conditional probability of having one.

    An effect is absent or at any CNV of its clump, as in SuSiE (Wang et al.). Updating one CNV at a time would leave it
    at the first of several correlated CNVs. `scales` multiplies each CNV's z for each response, and effects are in
    those units.
    """
    (constants, quadratics, shrinkage, roots), (effect_rows, components, effects, residuals) = model, state
    component_count, response_count = len(constants), len(residuals)
    max_size, probabilities = np.diff(bounds).max(), np.zeros(len(cnvs))
    z, weights = np.empty((max_size, response_count)), np.empty((max_size, component_count))
    for clump in range(len(bounds) - 1):
        first, size = bounds[clump], bounds[clump + 1] - bounds[clump]
        effect_count, is_current = effect_bounds[clump + 1] - effect_bounds[clump], False
        for effect in range(effect_bounds[clump], effect_bounds[clump + 1]):
            if effect_rows[effect] >= 0:
                _add_effect(residuals, cnvs[effect_rows[effect]], effects[effect], scales[effect_rows[effect]], 1.0)
                effect_rows[effect], components[effect], is_current = -1, -1, False
            # The gene factors do not depend on the other effects, so only a clump's first effect may count them.
            effect_index = effect - effect_bounds[clump]
            if not is_current or effect_index == 1:
                max_log_odds = 0.0
                for member in range(size):
                    row = members[first + member]
                    for i in range(response_count):
                        z[member, i] = scales[row, i] * _compute_dot_product(cnvs[row], residuals[i])
                    for component in range(component_count):
                        log_odds = constants[component]
                        if component == _GENE_COMPONENT:
                            log_odds += -np.inf if effect_index else gene_factors[row]
                        for i in range(response_count):
                            for j in range(response_count):
                                log_odds += z[member, i] * quadratics[component, i, j] * z[member, j]
                        weights[member, component], max_log_odds = log_odds, max(max_log_odds, log_odds)
                total, is_current = effect_count * math.exp(-max_log_odds), True
                for member in range(size):
                    for component in range(component_count):
                        weights[member, component] = math.exp(weights[member, component] - max_log_odds)
                        total += weights[member, component]
            remainder = rng.random() * total
            for member in range(size):
                row, weight = members[first + member], 0.0
                for component in range(component_count):
                    weight += weights[member, component]
                    if remainder >= 0 > remainder - weights[member, component]:
                        deviates = rng.standard_normal(response_count)
                        effects[effect] = shrinkage[component] @ z[member] + roots[component] @ deviates
                        _add_effect(residuals, cnvs[row], effects[effect], scales[row], -1.0)
                        effect_rows[effect], components[effect], is_current = row, component, False
                    remainder -= weights[member, component]
                probabilities[row] += (1 - probabilities[row]) * weight / total
    return probabilities
