"""Each sample's burden over selected calls, and the genes that they overlap as a sparse matrix."""

from dataclasses import dataclass
from typing import override

import numpy as np
import polars as pl
from scipy import sparse

from cnvscale.arrays import Array, Floats
from cnvscale.association.sample_burden import measure_calls


@dataclass(frozen=True)
class SampleBurden:
    """A cohort's calls, with each sample's overlapping calls joined, and optionally a matrix of calls by genes."""

    sample_count: int
    calls: pl.DataFrame
    call_genes: sparse.csr_array | None

    def find_genes(self, condition: pl.Expr) -> sparse.csr_array:
        """Return a matrix of samples by genes, which is 1 where a call that satisfies `condition` overlaps the gene."""
        calls = self.calls.with_row_index("call").filter(condition)
        return self._sum_genes(calls, np.ones(calls.height, np.bool_)).astype(np.int32)

    def _sum_genes(self, calls: pl.DataFrame, weights: Array) -> sparse.csr_array:
        indices = calls["sample_index"].to_numpy(), calls["call"].to_numpy()
        return sparse.csr_array((weights, indices), (self.sample_count, self.calls.height)) @ self.call_genes

    def compute_measures(self, condition: pl.Expr) -> dict[str, Floats]:
        """Return each sample's `calls`, `megabases` and, if they are known, `genes`, over the selected calls."""
        measures = measure_calls(self.calls.filter(condition), self.sample_count)
        if self.call_genes is not None:
            measures["genes"] = np.diff(self.find_genes(condition).indptr).astype(float)
        return measures


@dataclass(frozen=True)
class ImputedBurden(SampleBurden):
    """The expected burden that independent calls with a `probability` add to `observed`."""

    observed: SampleBurden

    @override
    def find_genes(self, condition: pl.Expr) -> sparse.csr_array:
        calls = self.calls.with_row_index("call").filter(condition)
        # A gene counts once: it is overlapped unless all of its imputed calls are absent.
        genes = self._sum_genes(calls, np.log1p(-calls["probability"].to_numpy().clip(max=1 - 1e-12)))
        genes.data = -np.expm1(genes.data)
        return genes - genes.multiply(self.observed.find_genes(condition)) if genes.nnz else genes

    @override
    def compute_measures(self, condition: pl.Expr) -> dict[str, Floats]:
        calls = self.calls.filter(condition)
        sizes = {"calls": 1, "megabases": (calls["end"] - calls["start"]) / 1e6}
        measures: dict[str, Floats] = {
            name: np.bincount(calls["sample_index"], calls["probability"] * size, self.sample_count).astype(float)
            for name, size in sizes.items()
        }
        if self.call_genes is not None:
            measures["genes"] = self.find_genes(condition).sum(axis=1)
        return measures
