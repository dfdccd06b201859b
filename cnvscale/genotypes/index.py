"""Extract a few variants of several chromosomes, in time that depends on their carriers and not on all calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, override

import numpy as np
import polars as pl

from cnvscale.arrays import Array, Floats, Ints, kernel
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.variants import VariantSet

_PAGE_SIZE = 64


@dataclass(frozen=True)
class RunIndex:
    """A matrix's runs sorted by `stop`, in pages that can be skipped."""

    sample_count: int
    runs: Runs
    page_first: Ints
    page_stop: Ints
    """The smallest `first` and the largest `stop` of each page."""
    values: Ints | None
    """The runs' genotypes, unless all are 1."""

    @classmethod
    def from_matrix(cls, matrix: GenotypeMatrix) -> Self:
        """Index the carriers of a matrix."""
        runs, values = matrix.get_valued_runs()
        pages = np.arange(0, len(runs.first), _PAGE_SIZE)
        return cls(
            matrix.sample_count,
            runs,
            np.minimum.reduceat(runs.first, pages),
            np.maximum.reduceat(runs.stop, pages),
            values,
        )

    def build_matrix(self, variants: Ints) -> GenotypeMatrix:
        """Return the matrix of the variants at distinct sorted indices."""
        rows = _find_runs(self.runs.first, self.runs.stop, self.page_first, self.page_stop, variants)
        runs, values = (
            Runs(*_renumber_runs(*self.runs, rows, variants)),
            None if self.values is None else self.values[rows],
        )
        return GenotypeMatrix.from_runs(self.sample_count, len(variants), runs, values)


@dataclass(frozen=True)
class IndexedMatrix(GenotypeMatrix):
    """A matrix that lists the carriers of a few variants without a sweep over all of them."""

    index: RunIndex = field(kw_only=True)

    @classmethod
    def from_matrix(cls, matrix: GenotypeMatrix) -> Self:
        """Index a matrix that has no missing genotypes. The result supports no selection."""
        return cls(
            matrix.sample_count, matrix.offsets, matrix.events, None, matrix.values, index=RunIndex.from_matrix(matrix)
        )

    @override
    def list_levels(
        self, group: Ints, group_count: int, variants: Ints, values: Array
    ) -> tuple[Ints, Ints, Ints, Floats]:
        distinct, rows = np.unique(variants.astype(np.int32), return_inverse=True)
        return self.index.build_matrix(distinct).list_levels(group, group_count, rows, values)


@dataclass(frozen=True)
class VariantIndex:
    """One chromosome's variants, with their runs."""

    variants: VariantSet
    carriers: RunIndex
    missing: RunIndex | None

    @classmethod
    def from_variants(cls, variants: VariantSet) -> Self:
        """Index the carriers and the missing samples."""
        missing = None if variants.matrix.missing is None else RunIndex.from_matrix(variants.matrix.missing)
        return cls(variants, RunIndex.from_matrix(variants.matrix), missing)

    def select_genotypes(self, variants: Ints) -> GenotypeMatrix:
        """Return the matrix of the variants at sorted indices."""
        matrix = self.carriers.build_matrix(variants)
        return matrix if self.missing is None else replace(matrix, missing=self.missing.build_matrix(variants))


def select_variants(selections: Sequence[tuple[VariantIndex, Ints]]) -> VariantSet:
    """Return the variants at each chromosome's sorted indices. The chromosomes must have one null model.

    The result has the first one's `chrom`, and each variant's in a column `chrom`.
    """
    matrix = GenotypeMatrix.concatenate_variants([index.select_genotypes(variants) for index, variants in selections])
    tables = [index.variants.table for index, _ in selections]
    offsets = np.cumsum([0, *map(len, tables)])
    rows = np.concatenate([variants + offset for (_, variants), offset in zip(selections, offsets, strict=False)])
    chrom = np.concatenate([np.full(len(variants), index.variants.chrom) for index, variants in selections])
    return replace(selections[0][0].variants, matrix=matrix, table=pl.concat(tables)[rows].with_columns(chrom=chrom))


@kernel
def _find_runs(first: Ints, stop: Ints, page_first: Ints, page_stop: Ints, variants: Ints) -> Ints:
    rows, size, rank, preceding = np.empty(len(first) + 1, np.int32), 0, 0, 0
    for page in range(len(page_first)):
        while preceding < len(variants) and variants[preceding] < page_stop[page]:
            preceding += 1
        if preceding and variants[preceding - 1] >= page_first[page]:
            for run in range(page * _PAGE_SIZE, min((page + 1) * _PAGE_SIZE, len(first))):
                while rank < preceding and variants[rank] < stop[run]:
                    rank += 1
                rows[size] = run
                size += (rank > 0) & (variants[rank - 1] >= first[run])
    return rows[:size].copy()


@kernel
def _renumber_runs(sample_index: Ints, first: Ints, stop: Ints, rows: Ints, variants: Ints) -> tuple[Ints, Ints, Ints]:
    runs, rank = np.empty((3, len(rows)), np.int32), 0
    for index, row in enumerate(rows):
        while rank < len(variants) and variants[rank] < stop[row]:
            rank += 1
        runs[0, index], runs[1, index], runs[2, index] = sample_index[row], np.searchsorted(variants, first[row]), rank
    return runs[0], runs[1], runs[2]
