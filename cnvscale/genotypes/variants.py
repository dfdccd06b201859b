"""The variants that are tested on one chromosome, with their genotypes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.genotypes.codings import GenotypeCoding
from cnvscale.genotypes.exons import find_carrier_runs
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.missing import attach_missing_runs
from cnvscale.genotypes.segments import cut_segments_with_missing

_RUN_COLUMNS = "sample_index", "start", "end"


@dataclass(frozen=True)
class VariantSet:
    """Segments or intervals of one chromosome that have a carrier, ordered by coding and then by start."""

    chrom: int
    matrix: GenotypeMatrix
    table: pl.DataFrame
    """`start`, `end`, `type` (the coding's name) and any columns of the intervals, with a row for each variant."""
    has_segments: bool

    @classmethod
    def from_calls(
        cls,
        calls: pl.DataFrame,
        sample_count: int,
        codings: Sequence[GenotypeCoding],
        missing_runs: pl.DataFrame | None = None,
    ) -> Self:
        """Cut one chromosome's calls and missing runs, which have the same columns, into each coding's segments."""
        matrices, tables, types = [], [], pl.Enum([coding.name for coding in codings])
        frames = calls, calls.clear() if missing_runs is None else missing_runs
        for coding in codings:
            columns = (rows.lazy().filter(coding.condition).select(_RUN_COLUMNS).collect() for rows in frames)
            matrix, start, end = cut_segments_with_missing(sample_count, *map(_to_arrays, columns))
            matrices.append(matrix)
            tables.append(pl.DataFrame({"start": start, "end": end}).with_columns(type=pl.lit(coding.name, types)))
        segments = cls(calls["chrom"][0], GenotypeMatrix.concatenate_variants(matrices), pl.concat(tables), True)
        return segments if segments.matrix.missing is None else segments.merge_variants(segments.matrix)

    @classmethod
    def from_intervals(cls, segments: VariantSet, intervals: pl.DataFrame, min_fraction: float) -> Self:
        """Make a variant of each interval and coding of `segments`, or only of the interval's `type` if it has one.

        `intervals` must be sorted by start. A sample is a carrier if its calls together cover `min_fraction` of the
        interval, and at least one base. The same rule makes it missing.
        """
        sample_count, types = segments.matrix.sample_count, segments.table["type"].dtype
        frames = [
            segments._list_runs(matrix).sort("sample_index", maintain_order=True)
            for matrix in (segments.matrix, segments.matrix.get_missing())
        ]

        def build_matrix(runs: pl.DataFrame, rows: pl.DataFrame) -> GenotypeMatrix:
            sample_index, start, end = _to_arrays(runs.select(_RUN_COLUMNS))
            overlaps = find_carrier_runs(sample_index, start, end, rows, min_fraction)
            return GenotypeMatrix.from_runs(sample_count, rows.height, overlaps)

        matrices, tables = [], []
        for name in segments.coding_names:
            rows = intervals.filter(pl.col("type").fill_null(name) == name) if "type" in intervals else intervals
            matrices.append(attach_missing_runs(*(build_matrix(runs.filter(type=name), rows) for runs in frames)))
            tables.append(rows.drop("exons", strict=False).with_columns(type=pl.lit(name, types)))
        variants = cls(segments.chrom, GenotypeMatrix.concatenate_variants(matrices), pl.concat(tables), False)
        return variants.select_variants(variants.matrix.carrier_counts > 0)

    @classmethod
    def concatenate_codings(cls, parts: Sequence[VariantSet], names: Sequence[str]) -> Self:
        """Concatenate one chromosome's variants of different codings. `names` lists all codings in that order."""
        tables = (part.table.with_columns(pl.col("type").cast(pl.String).cast(pl.Enum(names))) for part in parts)
        matrix = GenotypeMatrix.concatenate_variants([part.matrix for part in parts])
        return cls(parts[0].chrom, matrix, pl.concat(tables), parts[0].has_segments)

    @property
    def coding_names(self) -> list[str]:
        """The names of all codings, also of those with no variant."""
        return list(self.table["type"].dtype.categories)  # type: ignore[attr-defined]

    def list_calls(self) -> pl.DataFrame:
        """Return `sample_index`, `start`, `end` and `type` of each run of carriers."""
        return self._list_runs(self.matrix)

    def _list_runs(self, matrix: GenotypeMatrix) -> pl.DataFrame:
        sample_index, first, stop = matrix.get_runs()
        columns = self.table["start"][first], self.table["end"][stop - 1], self.table["type"][first]
        return pl.DataFrame([pl.Series("sample_index", sample_index), *columns])

    def find_segments(self, table: pl.DataFrame) -> Mask:
        """Return which segments lie within a row of `table`, whose rows are segments of some samples' calls."""

        def encode_positions(rows: pl.DataFrame, column: str) -> Ints:
            return rows["type"].to_physical().to_numpy().astype(np.int64) << 32 | rows[column].to_numpy()

        starts = encode_positions(self.table, "start")
        opened, closed = (np.searchsorted(encode_positions(table, name), starts, "right") for name in ("start", "end"))
        return opened > closed

    @cached_property
    def is_adjacent(self) -> Mask:
        """Whether each variant is a segment that starts where the previous one of its coding ends."""
        start, end, coding = (self.table[name].to_physical().to_numpy() for name in ("start", "end", "type"))
        is_adjacent = np.zeros(len(start), np.bool_)
        is_adjacent[1:] = (start[1:] == end[:-1]) & (coding[1:] == coding[:-1]) & self.has_segments
        return is_adjacent

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the selected variants."""
        return replace(self, matrix=self.matrix.select_variants(is_selected), table=self.table.filter(is_selected))

    def drop_columns(self, *names: str) -> Self:
        """Return the variants without those of these columns that `table` has."""
        return replace(self, table=self.table.drop(names, strict=False))

    def select_samples(self, is_selected: Mask) -> Self:
        """Return what the selected samples' calls alone would give, without sorting those calls again."""
        matrix = self.matrix.select_samples(is_selected)
        if len(matrix.events) == len(self.matrix.events) and matrix.missing is None:
            return self
        return self.merge_variants(matrix)

    def merge_variants(self, matrix: GenotypeMatrix) -> Self:
        """Drop the variants with no carrier in `matrix`, and merge adjacent segments with the same genotypes."""
        is_boundary = (np.diff(matrix.offsets) > 0) | np.append(~self.is_adjacent, True)
        if matrix.missing is not None:
            is_boundary |= np.diff(matrix.missing.offsets) > 0
        has_carrier = matrix.carrier_counts > 0
        first = np.flatnonzero(has_carrier & is_boundary[:-1])
        table = self.table[first].with_columns(self.table["end"].filter(has_carrier & is_boundary[1:]))
        return replace(self, matrix=matrix.merge_variants(first), table=table)

    def to_frame(self) -> pl.DataFrame:
        """Return `table` with the chromosome's name."""
        names = pl.Series(CHROMOSOMES).gather(self.table["chrom"]) if "chrom" in self.table else None
        return self.table.with_columns(chrom=pl.lit(CHROMOSOMES[self.chrom]) if names is None else names)


def _to_arrays(frame: pl.DataFrame) -> list[Ints]:
    return [column.to_numpy() for column in frame]
