"""Read transcripts with their exons from UCSC's genePred tables, such as refGene, and from BED12."""

from collections.abc import Sequence

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.calls.bed import is_bed_row
from cnvscale.formats.reference.regions import parse_regions
from cnvscale.formats.tabular.reader import Aliases, Layout, TableReader
from cnvscale.formats.tabular.values import parse_number_column, reject_rows, to_text
from cnvscale.genome.builds import Build

type Columns = tuple[Layout, dict[str, int]]

_GENE_PRED_ROLES = {
    "chrom": ("chrom",),
    "start": ("txstart",),
    "end": ("txend",),
    "cds_start": ("cdsstart",),
    "cds_end": ("cdsend",),
    "exon_starts": ("exonstarts",),
    "exon_ends": ("exonends",),
}
_GENE_PRED_OFFSETS = dict(zip(_GENE_PRED_ROLES, (-1, 1, 2, 3, 4, 6, 7), strict=True))
"""The index of each column, relative to the strand."""
_BED_COLUMNS = {"chrom": 0, "start": 1, "end": 2, "symbol": 3, "block_sizes": 10, "block_starts": 11}


def find_gene_pred_columns(reader: TableReader, name_roles: Aliases) -> Columns | None:
    """Return the layout and the columns of genePred or refFlat, with or without a header and a bin column."""
    if layout := reader.find_header(lambda layout: layout.has_columns("chrom", "txstart", "txend")):
        return layout, layout.resolve_roles({**_GENE_PRED_ROLES, **name_roles})
    if not (layout := reader.find_headerless_layout(lambda row: _find_strand_index(row) > 0)):
        return None
    row = layout.names
    strand_index = _find_strand_index(row)
    if len(row) > strand_index + 9 and _is_integer(row[strand_index + 8]):  # A score precedes name2.
        symbol_index = strand_index + 9
    else:  # The first column is refFlat's symbol, the transcript's name or a bin.
        symbol_index = int(strand_index == 3 and _is_integer(row[0]))
    return layout, {role: strand_index + offset for role, offset in _GENE_PRED_OFFSETS.items()} | {
        "symbol": symbol_index
    }


def _is_integer(field: str) -> bool:
    return field.removesuffix(".0").isdecimal()  # A spreadsheet or pandas may save 12 as 12.0.


def _find_strand_index(row: Sequence[str]) -> int:
    """Return the index of the strand in a row of genePred, or 0 if it is not one."""
    for index in (2, 3):
        if (
            len(row) > index + 7
            and row[index] in ("+", "-")
            and all(field[:1].isdigit() for field in row[index + 1 : index + 8])
        ):
            return index
    return 0


def find_bed12_columns(reader: TableReader) -> Columns | None:
    """Return the layout and the columns of BED12."""
    layout = reader.find_header(lambda layout: layout.find_column(["blocksizes"]) == _BED_COLUMNS["block_sizes"])
    layout = layout or reader.find_headerless_layout(lambda row: is_bed_row(row) and is_bed_row(row[9:]))
    return (layout, _BED_COLUMNS) if layout and len(layout.names) >= 12 else None


def read_transcripts(
    reader: TableReader, build: Build, columns: Columns, *, with_exons: bool
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Return the transcripts and, if requested and listed, their exons, with `chrom`, `start`, `end` and the names."""
    if (rows := reader.read_columns(*columns)).is_empty():
        raise InputError(f"{reader.label} has no transcripts.")
    rows = parse_regions(rows, build, zero_based=True)
    if {"symbol", "cds_start", "cds_end"} <= set(rows.columns) and "biotype" not in rows:
        cds_start, cds_end = (parse_number_column(rows, name, integer=True) for name in ("cds_start", "cds_end"))
        rows = rows.with_columns(has_cds=cds_start < cds_end)
        is_coding = pl.col("has_cds").any().over("symbol")
        rows = rows.with_columns(
            biotype=pl.when(is_coding).then(pl.lit("protein_coding")).otherwise(pl.lit("non_coding"))
        )
    lists = next(
        (
            pair
            for pair in (("exon_starts", "exon_ends"), ("block_starts", "block_sizes"))
            if {*pair} <= {*rows.columns}
        ),
        None,
    )
    return rows, _parse_exons(rows, *lists) if with_exons and lists else None


def _parse_exons(rows: pl.DataFrame, starts_column: str, ends_column: str) -> pl.DataFrame:
    starts, ends = (
        to_text(rows[name]).fill_null("").str.extract_all(r"-?\d+").cast(pl.List(pl.Int64), strict=False)
        for name in (starts_column, ends_column)
    )
    is_unpaired = (starts.list.len() != ends.list.len()) | (starts.list.len() == 0)
    reject_rows(rows, is_unpaired, "the two lists of exon positions must be non-empty and of equal length.")
    exons = rows.with_columns(exon_start=starts, exon_end=ends).explode("exon_start", "exon_end")
    if starts_column == "block_starts":  # BED12 has offsets and lengths.
        exons = exons.with_columns(exon_start=pl.col("start") + pl.col("exon_start"))
        exons = exons.with_columns(exon_end=pl.col("exon_start") + pl.col("exon_end"))
    start, end = pl.col("exon_start"), pl.col("exon_end")
    is_valid = (pl.col("start") <= start) & (start <= end) & (end <= pl.col("end"))
    problem = "exon {exon_start}-{exon_end} is reversed or outside its transcript, {start}-{end}."
    reject_rows(exons, ~is_valid.fill_null(False), problem.format_map)
    return exons.with_columns(start=start, end=end)
