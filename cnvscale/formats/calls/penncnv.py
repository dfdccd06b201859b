"""PennCNV's .rawcnv: 1-based and inclusive. A line is

chr1:100-200  numsnp=6  length=101  state2,cn=1  run/sample.txt  startsnp=rs1  endsnp=rs2  conf=12.3
"""

import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from cnvscale.formats.calls.base import CallChunk, CallFormat, RawCalls
from cnvscale.formats.tabular import text
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import FILE, reject_rows
from cnvscale.options.ingest import ReadOptions

_LINE_PATTERN = re.compile(r"\s*\S+:\d+-\d+\s+numsnp=")
_HEADER = b"locus=numsnp=length=cn=startsnp=endsnp=conf\n"


def _strip_key(column: str, next_key: str) -> pl.Expr:
    return pl.col(column).str.strip_suffix(next_key).str.strip_chars()


def _read_chunk(file_name: str, first_line: int, chunk: bytes) -> Iterator[RawCalls]:
    # Paths may contain spaces, so the separator is the equals sign, and each field ends with the next field's key.
    chunk = _HEADER + chunk.replace(b"\t", b" ").replace(b"state=", b"state")
    fields = pl.read_csv(chunk, separator="=", quote_char=None, infer_schema=False, truncate_ragged_lines=True)
    # `state` is the index of a hidden Markov model state, not a copy number, so only `cn` is read.
    copy_number_and_path = pl.col("cn").str.splitn(" ", 2).struct.rename_fields(["copy_number", "path"])
    rows = (
        fields.with_row_index(LINE, first_line)
        .filter(pl.col("numsnp").is_not_null() | (pl.col("locus").str.strip_chars() != ""))
        .filter(pl.col("locus").str.starts_with("#").not_().fill_null(True))
        .with_columns(copy_number_and_path.struct.unnest())
        .select(
            pl.col(LINE).cast(pl.Int64),
            pl.lit(file_name).alias(FILE),
            "copy_number",
            locus=_strip_key("locus", "numsnp"),
            probes=_strip_key("numsnp", "length"),
            sample_id=_strip_key("path", "startsnp"),
            quality=pl.when(pl.col("endsnp").str.ends_with(" conf")).then(pl.col("conf").str.splitn(" ", 2).struct[0]),
            is_complete=pl.col("path").str.ends_with(" startsnp") & pl.col("endsnp").is_not_null(),
        )
    )
    problem = "expected a PennCNV call, with numsnp=, length=, cn=, a file, startsnp= and endsnp=."
    reject_rows(rows, ~pl.col("is_complete").fill_null(False), problem)
    yield RawCalls(rows.drop("is_complete"), has_ids_from_paths=True)


def _plan_chunks(reader: TableReader, options: ReadOptions) -> Iterator[CallChunk]:
    for first_line, chunk in text.iterate_chunks(reader.path, reader.encoding):
        yield CallChunk(partial(_read_chunk, reader.label, first_line, chunk), reader.is_small)


FORMAT = CallFormat("penncnv", lambda reader: any(map(_LINE_PATTERN.match, reader.head_lines)), _plan_chunks)
