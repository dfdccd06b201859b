"""P-values of edges and paths, and the paper's replication test in an independent cohort.

Stability selection only ranks the paths, so no model is refitted for a permutation.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
from scipy.special import ndtri

from cnvscale.arrays import Floats, Ints
from cnvscale.association.resampling.family_wise import MinPCorrection
from cnvscale.association.resampling.labels import PermutationGroups
from cnvscale.methods.mediation.correlation import normalize_rows, residualize_rows
from cnvscale.methods.mediation.features import TraitData
from cnvscale.methods.mediation.stability import CnvSelector
from cnvscale.stats.least_squares import compute_t_test_log_p


class PathPermutationTest:
    """Permutes the trait and the genes within strata, independently of each other and of the CNVs.

    A path's statistic is |correlation of CNV and gene| + |correlation of gene and trait|.
    """

    def __init__(self, data: TraitData, selector: CnvSelector, paths: pl.DataFrame) -> None:
        """Set up the test of `paths`, whose `gene_row` and `cnv_row` index the genes and CNVs of `selector`."""
        self.all_genes, self.residual, samples = data.lasso.features, data.residual, np.arange(len(data.residual))
        self.strata = PermutationGroups.from_codes(data.basis.stratum, samples >= 0)
        """Residuals sum to 0 in each stratum, so permuting across strata would understate a correlation's variance."""
        self.stable_rows, self.entropy = selector.stable_rows, selector.subsampling.entropy
        self.stable_genes = selector.normalize_genes(samples)
        """The weighted unit-length rows of the genes `all_genes[stable_rows]`."""
        self.path_cnvs = selector.normalize_cnvs(paths["cnv_row"].to_numpy(), samples)
        """The weighted unit-length row of each path's CNV."""
        self.path_genes = paths["gene_row"].to_numpy()
        """Each path's index in `stable_genes`."""

    def _correlate_traits(self, residuals: Floats) -> Floats:
        """Return the |correlation| of each row of `residuals` with every gene."""
        return np.abs(residuals @ self.all_genes.T) / np.sqrt(len(self.residual))

    def _compute_statistics(self, trait_correlations: Floats, gene_orders: Ints) -> Floats:
        """Return the (permutations, paths) statistics, with the genes' samples in each row of `gene_orders`."""
        statistics = trait_correlations[:, self.stable_rows[self.path_genes]]
        for gene in np.unique(self.path_genes):
            has_gene = self.path_genes == gene
            statistics[:, has_gene] += np.abs(self.stable_genes[gene][gene_orders] @ self.path_cnvs[has_gene].T)
        return statistics

    def permute_block(self, permutations: slice) -> tuple[Floats, Ints]:
        """Return each permutation's maximum gene-trait |correlation|, and each path's exceedance count."""
        rng, identity = np.random.default_rng([*self.entropy, 3, permutations.start]), np.arange(len(self.residual))
        orders = np.tile(identity, (2, permutations.stop - permutations.start, 1))
        for members in np.split(self.strata.members, self.strata.bounds[1:-1]):
            orders[..., members] = rng.permuted(orders[..., members], axis=2)
        correlations = self._correlate_traits(self.residual[orders[0]])
        observed = self._compute_statistics(self._correlate_traits(self.residual[None]), identity[None])
        exceedances = (self._compute_statistics(correlations, orders[1]) >= observed - 1e-6).sum(axis=0)
        return correlations.max(axis=1), exceedances

    def compute_p_values(self, blocks: Iterable[tuple[Floats, Ints]]) -> tuple[Floats, Floats]:
        """Reduce the results of `permute_block` to each path's p and each stable gene's family-wise (max-T) p."""
        block_maxima, exceedances = zip(*blocks, strict=True)
        maxima, observed = np.concatenate(block_maxima), self._correlate_traits(self.residual)[self.stable_rows]
        # 1 - |correlation| is monotone in p, which is all that the min-p correction requires.
        gene_p_fwer = MinPCorrection(np.sort(1 - maxima)).adjust_p_values(1 - observed)
        return (1 + np.sum(exceedances, axis=0)) / (1 + len(maxima)), gene_p_fwer


def compute_edge_p_values(data: TraitData, selector: CnvSelector, gene_rows: Ints, cnv_rows: Ints) -> Floats:
    """Test these (gene, CNV) pairs of `selector`, with a Bonferroni correction over all pairs of `data`.

    This is a t test on the rank-based inverse normal transform (Blom's scores) of each gene, which is valid however
    rare the CNV is. Ties are broken at random, because otherwise a gene that is mostly zero would stay skewed.
    """
    sample_count, rng = len(data.residual), np.random.default_rng([*selector.subsampling.entropy, 4])
    ranks = np.lexsort((rng.random(selector.genes.shape), selector.genes)).argsort(axis=1)
    scores = normalize_rows(residualize_rows(ndtri((ranks + 5 / 8) / (sample_count + 1 / 4)), data.basis))
    correlations = np.einsum("ij,ij->i", normalize_rows(selector.cnvs[cnv_rows]), scores[gene_rows])
    p = np.exp(compute_t_test_log_p(correlations**2, sample_count - data.basis.term_count - 1))
    return np.minimum(1, p * len(data.cnvs.names) * len(data.genes.names))


def compare_groups(values: Floats, outcome: Floats) -> dict[str, object]:
    """Compare cases with controls by Student's t test and the Wilcoxon rank-sum test, both two-sided.

    NaNs are ignored. Only the counts are returned if a group has fewer than 2 values, or all values are equal.
    """
    from scipy import stats

    cases, controls = (values[(outcome == status) & ~np.isnan(values)].astype(float) for status in (1, 0))
    counts: dict[str, object] = {"cases": len(cases), "controls": len(controls)}
    if min(len(cases), len(controls)) < 2 or np.ptp(np.append(cases, controls)) == 0:
        return counts
    return counts | {
        "case_mean": cases.mean(),
        "control_mean": controls.mean(),
        "p_t": stats.ttest_ind(cases, controls).pvalue,
        "p_wilcoxon": stats.mannwhitneyu(cases, controls).pvalue,
    }
