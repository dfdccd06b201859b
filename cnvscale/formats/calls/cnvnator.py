"""CNVnator's calls: 1-based and inclusive, with no header and one sample per file."""

from collections.abc import Sequence

import polars as pl

from cnvscale.formats.calls.base import CallFormat, CallTable
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.options.ingest import ReadOptions

_MAX_BIN_SIZE = 10_000
"""CNVnator rounds a chromosome's length up to whole bins, so a call's end may exceed that length."""


def _is_call_row(row: Sequence[str]) -> bool:
    return len(row) >= 4 and row[0].lower() in ("deletion", "duplication") and ":" in row[1]


def _plan_chunks(reader: TableReader, options: ReadOptions) -> CallTable:
    if (layout := reader.find_headerless_layout(_is_call_row)) is None:
        raise reader.build_header_error("is not from CNVnator: rows must begin as in `deletion chr1:100-200`.")
    return CallTable(reader, layout, {"type": 0, "locus": 1}, transforms=[pl.lit(_MAX_BIN_SIZE).alias("overhang")])


FORMAT = CallFormat("cnvnator", lambda reader: reader.find_headerless_layout(_is_call_row) is not None, _plan_chunks)
