"""Stability selection of gene-trait and CNV-gene edges over complementary half-samples, and the ranking of paths.

This is the paper's Algorithm 1. Half-samples 2k and 2k + 1 are complementary.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import default_rng

from cnvscale.arrays import Floats, Ints, Mask, split_range
from cnvscale.methods.mediation.correlation import (
    Tuning,
    compute_tuning,
    correlate_subset,
    normalize_rows,
    residualize_rows,
    weight_rows,
)
from cnvscale.methods.mediation.features import TraitData
from cnvscale.methods.mediation.lasso import Lasso
from cnvscale.stats.splits import assign_folds

_RELATIVE_PENALTIES = np.geomspace(1, 0.05, 25) * 1.2
_CNVS_PER_CHUNK = 4096


@dataclass(frozen=True)
class Subsampling:
    """The half-samples and the stability threshold, which both kinds of edge use."""

    outcome: Floats
    half_count: int
    min_frequency: float
    """The paper's phi."""
    entropy: tuple[int, int]

    def draw_half(self, half: int) -> Ints:
        """Return the sample indices of the half-sample numbered `half`."""
        return np.flatnonzero(assign_folds(self.outcome, 2, default_rng([*self.entropy, 0, half // 2])) == half % 2)

    def is_stable(self, selection_counts: Floats) -> Mask:
        """Return whether each count is at least `min_frequency` of the half-samples."""
        return selection_counts >= self.min_frequency * self.half_count - 1e-9

    def compute_false_selection_bound(self, selected_count: Ints | float, candidate_count: Ints | int) -> Floats:
        """Bound the expected number of falsely stable features by q^2 / ((2 phi - 1) p), for q selected of p.

        The bound is from Meinshausen and Buhlmann, "Stability selection".
        """
        return np.square(selected_count) / ((2 * self.min_frequency - 1) * np.maximum(candidate_count, 1))


@dataclass(frozen=True)
class GeneSelector:
    """Selects gene-trait edges with a lasso in each half-sample."""

    FOLD_COUNT = 10
    subsampling: Subsampling
    lasso: Lasso

    def compute_penalty_grid(self) -> Floats:
        """Return the candidate penalties, in decreasing order."""
        return _RELATIVE_PENALTIES * self.lasso.compute_max_penalty(np.arange(len(self.lasso.outcome)))

    def compute_fold_deviances(self, fold: int) -> Floats:
        """Return the held-out deviance of `fold` at each penalty of the grid.

        The penalty is for half-samples, so training uses 5/9 of the other folds, which is half of all samples.
        """
        outcome, entropy = self.lasso.outcome, self.subsampling.entropy
        is_held_out = assign_folds(outcome, self.FOLD_COUNT, default_rng([*entropy, 1])) == fold
        candidates = np.flatnonzero(~is_held_out)
        training = candidates[assign_folds(outcome[candidates], 9, default_rng([*entropy, 2, fold])) < 5]
        solution, deviances = None, []
        for penalty in self.compute_penalty_grid():
            solution = self.lasso.fit_coefficients(training, penalty, solution)
            deviances.append(self.lasso.compute_deviance(np.flatnonzero(is_held_out), solution))
        return np.array(deviances)

    def fit_half(self, half: int, penalty: float) -> Floats:
        """Return the genes' lasso coefficients in one half-sample."""
        return self.lasso.fit_coefficients(self.subsampling.draw_half(half), penalty)[:-1]

    def select_edges(self, fits: Iterable[Floats]) -> pl.DataFrame:
        """Reduce the result of `fit_half` for every half to the stable genes. `row` indexes the lasso's features."""
        counts, totals = np.zeros((2, len(self.lasso.features)))
        for coefficients in fits:
            counts, totals = counts + (coefficients != 0), totals + coefficients
        stable, half_count = np.flatnonzero(self.subsampling.is_stable(counts)), self.subsampling.half_count
        scores = np.abs(totals[stable]) / half_count
        bound = self.subsampling.compute_false_selection_bound(counts.sum() / half_count, len(counts))
        edges = pl.DataFrame({"row": stable, "coefficient": totals[stable] / counts[stable]})
        return edges.with_columns(
            frequency=counts[stable] / half_count, score=scores / scores.max(initial=1), false_selections=float(bound)
        )


class CnvSelector:
    """Selects CNV-gene edges by the top correlations in each half-sample.

    Only a stable gene can lie on a path, so `genes` has only those rows.
    """

    def __init__(
        self,
        data: TraitData,
        subsampling: Subsampling,
        stable_rows: Ints,
        is_candidate: Mask,
        tuning: Tuning,
        robust_cnvs: bool,
        top_count: int | None,
    ) -> None:
        """Adjust the features for covariates. `is_candidate` has shape (stable genes, CNVs)."""
        self.subsampling, self.stable_rows, self.is_candidate = subsampling, stable_rows, is_candidate
        self.cnvs, self.genes = data.cnvs.values, data.genes.values[stable_rows]
        self.gene_tuning = compute_tuning(self.genes, tuning)
        self.cnv_tuning = compute_tuning(self.cnvs, tuning) if robust_cnvs else None
        """None for Pearson weights: the carriers of a rare CNV are the outliers that the biweight would remove."""
        if data.basis.term_count > 1:
            self.cnvs, self.genes = residualize_rows(self.cnvs, data.basis), residualize_rows(self.genes, data.basis)
        candidate_counts = is_candidate.sum(axis=1)
        limit = top_count or np.sqrt((2 * subsampling.min_frequency - 1) * candidate_counts + 1e-9)
        self.top_counts = np.maximum(np.minimum(limit, candidate_counts), 1).astype(int)
        """The number of CNVs that each gene selects in a half-sample. The default bounds its false selections at 1."""

    def normalize_cnvs(self, rows: Ints | slice, samples: Ints) -> Floats:
        """Return these CNVs on `samples` as weighted unit-length rows."""
        values = self.cnvs[rows].take(samples, axis=1)
        return normalize_rows(values) if self.cnv_tuning is None else weight_rows(values, self.cnv_tuning[rows])

    def normalize_genes(self, samples: Ints) -> Floats:
        """Return the genes on `samples` as biweighted unit-length rows."""
        return weight_rows(self.genes.take(samples, axis=1), self.gene_tuning)

    def compute_correlations(self, samples: Ints) -> Floats:
        """Return the (genes, CNVs) correlations on `samples`, with 0 for a pair that is not a candidate."""
        genes, chunks = self.normalize_genes(samples), split_range(len(self.cnvs), _CNVS_PER_CHUNK)
        if self.cnv_tuning is None:
            return correlate_subset(genes, self.cnvs, samples) * self.is_candidate
        return np.hstack([genes @ self.normalize_cnvs(chunk, samples).T for chunk in chunks]) * self.is_candidate

    def find_top_correlations(self, half: int) -> tuple[Ints, Ints, Floats]:
        """Return (gene, CNV, |correlation|) for each gene's top CNVs in one half-sample."""
        magnitudes = np.abs(self.compute_correlations(self.subsampling.draw_half(half)))
        top = [np.argpartition(row, -count)[-count:] for row, count in zip(magnitudes, self.top_counts, strict=True)]
        gene, cnv = np.repeat(np.arange(len(top)), self.top_counts), np.concatenate(top)
        is_nonzero = magnitudes[gene, cnv] > 0
        return gene[is_nonzero], cnv[is_nonzero], magnitudes[gene, cnv][is_nonzero]

    def select_edges(self, selections: Iterable[tuple[Ints, Ints, Floats]]) -> pl.DataFrame:
        """Reduce the result of `find_top_correlations` for every half to the stable (`gene_row`, `cnv_row`) pairs."""
        counts, totals = np.zeros((2, *self.is_candidate.shape))
        for gene, cnv, magnitude in selections:
            counts[gene, cnv] += 1
            totals[gene, cnv] += magnitude
        gene, cnv = np.nonzero(self.subsampling.is_stable(counts))
        frequency, score = np.array([counts[gene, cnv], totals[gene, cnv]]) / self.subsampling.half_count
        bounds = self.subsampling.compute_false_selection_bound(self.top_counts, self.is_candidate.sum(axis=1))
        edges = pl.DataFrame({"gene_row": gene, "cnv_row": cnv, "frequency": frequency, "score": score})
        return edges.with_columns(false_selections=bounds[gene])


def rank_paths(cnv_edges: pl.DataFrame, gene_edges: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Join the edges on `gene`, and return the `max_count` paths with the highest sum of both edge scores."""
    paths = cnv_edges.join(gene_edges.select("gene", gene_score="score"), "gene", maintain_order="left")
    paths = paths.with_columns(cnv_score="score", score=pl.col("score") + pl.col("gene_score"))
    return paths.sort("score", descending=True, maintain_order=True).head(max_count)
