"""Parse and validate the genomic intervals of any table."""

from collections.abc import Mapping

import polars as pl

from cnvscale.formats.tabular.values import parse_number_column, reject_rows, to_text
from cnvscale.genome.builds import BUILDS, Build
from cnvscale.genome.chromosomes import CHROMOSOMES, get_chromosome_index, is_other_contig

INTERVAL_ROLES: dict[str, tuple[str, ...]] = {
    "chrom": ("chrom", "chr", "chromosome", "seqnames", "seqname", "contig", "chromosomename"),
    "start": ("start", "bp1", "chromstart", "startpos", "startposition", "startbp", "begin", "posstart", "pos"),
    "end": ("end", "bp2", "chromend", "stop", "endpos", "endposition", "endbp", "stoppos", "posend"),
    "locus": ("locus", "interval", "region", "coordinates", "genomiclocation", "location", "position"),
}


def has_interval(columns: Mapping[str, int]) -> bool:
    """Return whether the roles in `columns` include `locus`, or all of `chrom`, `start` and `end`."""
    return "locus" in columns or {"chrom", "start", "end"} <= columns.keys()


def parse_intervals(
    rows: pl.DataFrame, *, zero_based: bool, allow_unknown_contigs: bool = False, remedy: str = ""
) -> pl.DataFrame:
    """Convert `chrom` to an index (null for other contigs), and `start` and `end` to 0-based, half-open coordinates.

    A contig name that is not known to be human is an error, unless `allow_unknown_contigs` is set.
    `remedy` tells the user what to do if a start of 0 shows that the file is 0-based.
    """
    if not {"chrom", "start", "end"} <= set(rows.columns):
        rows = _split_locus(rows)
    names = to_text(rows["chrom"])
    indices = {name: get_chromosome_index(name) for name in names.drop_nulls().unique()}
    unknown = [name for name, index in indices.items() if index is None and not is_other_contig(name)]
    if invalid := [name for name in unknown if name.isdecimal() or not allow_unknown_contigs]:
        problem = "{chrom!r} is not a human chromosome. Correct the name: only human data can be analyzed."
        reject_rows(rows, names.is_in(invalid), problem.format_map)
    reject_rows(rows, names.is_null(), "chrom is empty.")
    rows = rows.with_columns(
        names.replace_strict(indices, default=None, return_dtype=pl.Int8),
        *(parse_number_column(rows, name, integer=True, required=True) for name in ("start", "end")),
    )
    origin = 0 if zero_based else 1
    is_empty = pl.col("end") + origin <= pl.col("start")
    reject_rows(rows, is_empty, lambda row: f"the end {row['end']:,} is not after the start {row['start']:,}.")
    hint = f" If this file counts from 0, {remedy}." if remedy and not zero_based else ""
    reject_rows(rows, pl.col("start") < origin, lambda row: f"the start {row['start']} is below {origin}.{hint}")
    return rows.with_columns(pl.col("start") - origin)


def _split_locus(rows: pl.DataFrame) -> pl.DataFrame:
    chrom, span = to_text(rows["locus"]).str.splitn(":", 2).struct.unnest()
    start, end = span.str.splitn("-", 2).struct.unnest()
    reject_rows(rows, end.is_null(), lambda row: f"expected an interval such as chr1:100-200, not {row['locus']!r}.")
    return rows.with_columns(chrom=chrom, start=start, end=end)


def _get_chromosome_length(build: Build) -> pl.Expr:
    return pl.lit(pl.Series(build.lengths)).gather(pl.col("chrom"))


def _is_out_of_bounds(build: Build) -> pl.Expr:
    return pl.col("end") > _get_chromosome_length(build)


def clip_overhang(rows: pl.DataFrame, build: Build) -> pl.DataFrame:
    """Clip each `end` that exceeds its chromosome's length by at most the row's `overhang`."""
    length = _get_chromosome_length(build)
    is_clipped = _is_out_of_bounds(build) & (pl.col("end") <= length + pl.col("overhang")) & (pl.col("start") < length)
    return rows.with_columns(end=pl.when(is_clipped).then(length).otherwise("end"))


def validate_build(rows: pl.DataFrame, build: Build) -> None:
    """Raise if an interval ends beyond its chromosome in `build`, and name the builds that fit all rows."""

    def describe_row(row: dict[str, int]) -> str:
        matches = [other.name for other in BUILDS if rows.filter(_is_out_of_bounds(other)).is_empty()]
        hint = f"These rows would fit {' or '.join(matches)}." if matches else "No human build fits these rows."
        length, chrom = build.lengths[row["chrom"]], CHROMOSOMES[row["chrom"]]
        return f"the end {row['end']:,} is past the {length:,} bases of chromosome {chrom} in {build.name}. {hint}"

    reject_rows(rows, _is_out_of_bounds(build), describe_row)
