"""PLINK 1.07's .cnv: 1-based and inclusive, with the copy number in the TYPE column."""

import polars as pl

from cnvscale.formats.calls.base import CallFormat, CallTable
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.options.ingest import ReadOptions

_COLUMN_NAMES = ("fid", "iid", "chr", "bp1", "bp2", "type", "score", "sites")
_ROLES = ("family_id", "sample_id", "chrom", "start", "end", "type", "quality", "probes")
_ALIASES = {role: [name] for role, name in zip(_ROLES, _COLUMN_NAMES, strict=True)}


def _find_layout(reader: TableReader) -> Layout | None:
    header_layout = reader.find_header(lambda layout: layout.has_columns(*_COLUMN_NAMES))
    if header_layout or reader.extension != ".cnv":
        return header_layout
    return reader.find_headerless_layout(lambda row: len(row) == len(_ROLES) and row[3].isdecimal())


def _plan_chunks(reader: TableReader, options: ReadOptions) -> CallTable:
    if (layout := _find_layout(reader)) is None:
        raise reader.build_header_error(f"lacks PLINK's columns {' '.join(_COLUMN_NAMES).upper()}.")
    columns_by_name = layout.resolve_roles(_ALIASES, options.columns)
    columns = columns_by_name if layout.has_header else {role: index for index, role in enumerate(_ROLES)}
    # SCORE and SITES are mandatory, so files use 0 for a missing value.
    optional = pl.col("quality", "probes")
    nullify_zeros = pl.when(optional.cast(pl.Float64, strict=False).ne_missing(0)).then(optional)
    return CallTable(reader, layout, columns, transforms=[nullify_zeros], type_is_copy_number=True)


FORMAT = CallFormat("plink", lambda reader: _find_layout(reader) is not None, _plan_chunks)
