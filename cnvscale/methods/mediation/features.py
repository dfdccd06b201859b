"""Prepare one trait's features: filter and impute them, adjust them for covariates, and classify cis pairs."""

from collections import Counter

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.methods.mediation.correlation import normalize_rows, residualize_rows
from cnvscale.methods.mediation.lasso import Lasso
from cnvscale.stats.terms import DesignMatrix


class Features:
    """A complete matrix of non-constant features."""

    def __init__(self, names: list[str], values: Floats, *, merge_identical: bool) -> None:
        """Drop the rows that are constant or over half NaN. Other NaNs become the row's median, in place."""
        is_missing = np.isnan(values)
        is_mostly_missing = is_missing.mean(axis=1) > 0.5
        if len(imputed := np.flatnonzero(is_missing.any(axis=1) & ~is_mostly_missing)):
            medians = np.nanmedian(values[imputed], axis=1, keepdims=True)
            values[imputed] = np.where(is_missing[imputed], medians, values[imputed])
        is_constant = ~is_mostly_missing & (values == values[:, :1]).all(axis=1)
        groups: dict[object, list[int]] = {}
        for row in np.flatnonzero(~is_mostly_missing & ~is_constant).tolist():
            # Adding 0.0 converts -0.0, whose bytes differ, to 0.0.
            groups.setdefault((values[row] + 0.0).tobytes() if merge_identical else row, []).append(row)
        counts = {
            "features used": len(groups),
            "features that are mostly missing": is_mostly_missing.sum(),
            "constant features": is_constant.sum(),
            "features identical to another": sum(map(len, groups.values())) - len(groups),
            "missing values set to the median": is_missing[imputed].sum(),
        }
        self.counts = +Counter(counts)
        """The nonzero counts of used, dropped, merged and imputed items, keyed as in the `path_inputs` table."""
        self.names = [[names[row] for row in rows] for rows in groups.values()]
        """The names of each row. Identical features that were merged are one row with several names."""
        self.source_rows = [rows[0] for rows in groups.values()]
        """The index of each row in the input matrix."""
        self.values = values[self.source_rows]

    def get_names(self, rows: Ints) -> pl.Series:
        """Return the first name of each of `rows`."""
        return pl.Series([self.names[row][0] for row in rows], dtype=pl.String)

    def get_cnv_names(self, rows: Ints) -> pl.DataFrame:
        """Return `cnv`, the first name of each of `rows`, and `identical_cnvs`, its other names or null."""
        other_names = pl.Series([";".join(self.names[row][1:]) or None for row in rows], dtype=pl.String)
        return pl.DataFrame({"cnv": self.get_names(rows), "identical_cnvs": other_names})


class TraitData:
    """The features and the null model of one binary trait, on the samples that are complete for it."""

    def __init__(self, cnvs: Features, genes: Features, terms: DesignMatrix, outcome: Floats, fitted: Floats) -> None:
        """Adjust for `terms`, the null model's design matrix. `fitted` holds its probabilities of the 0/1 `outcome`."""
        self.cnvs, self.genes, self.outcome, self.fitted = cnvs, genes, outcome, fitted
        self.basis = terms.orthogonalize_values(terms.compute_gram(np.ones(len(outcome))))
        """The strata, and an orthonormal basis of the covariates within them."""
        self.residual = normalize_rows((outcome - fitted)[None])[0].astype(np.float32)
        """The null model's residuals, centered and of unit length."""
        standardized_genes = normalize_rows(residualize_rows(genes.values, self.basis)) * len(outcome) ** 0.5
        self.lasso = Lasso(standardized_genes, outcome, np.log(fitted / (1 - fitted)))
        """The trait on the adjusted and standardized genes, with the null model's log odds as the offset."""

    def compute_adjusted_cnvs(self) -> Floats:
        """Return the CNVs' residuals on the strata and covariates, as unit-length rows."""
        return normalize_rows(residualize_rows(self.cnvs.values, self.basis))


def classify_cis_pairs(genes: pl.DataFrame, cnvs: pl.DataFrame, shape: tuple[int, int], max_distance: int) -> Floats:
    """Return a (genes, CNVs) matrix: 1 for cis, 0 for trans, and NaN if either position is unknown.

    `genes` and `cnvs` have `row`, `chrom`, `start` and `end`, with any number of intervals for a row. A pair is cis
    if at most `max_distance` bases lie between two of its intervals.
    """
    gene_rows, cnv_rows = genes["row"].to_numpy(), cnvs["row"].to_numpy()
    is_cis = np.full(shape, np.nan, np.float32)
    is_cis[np.ix_(np.unique(gene_rows), np.unique(cnv_rows))] = 0
    flank = min(max_distance, 2**30) + 1  # The bound keeps a window from reaching the next chromosome.
    gene, cnv = find_overlaps(genes.with_columns(pl.col("start") - flank, pl.col("end") + flank), cnvs)
    is_cis[gene_rows[gene], cnv_rows[cnv]] = 1
    return is_cis
