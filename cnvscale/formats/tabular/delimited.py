"""Parse delimited text. Every value stays a string, so that an ID such as 007 is preserved."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.tabular.quoting import ESCAPED_NEWLINE, WHITESPACE, QuoteNormalizer, get_syntax

log = logging.getLogger(__name__)

SEPARATORS = ("\t", ",", ";", "|", WHITESPACE)
LINE = "__line__"
"""The column that holds each row's 1-based line number."""

_COMMENT = re.compile(
    r"(?m)^(?:#[# ]|#[^\t,;| \n]*$|track[ \t]+\w+=|track$|browser[ \t]+(?:position|hide|dense|pack|squish|full)\b).*"
)


def is_comment(line: str) -> bool:
    """Return whether `line` is a `#` comment, or a UCSC `track` or `browser` line."""
    return _COMMENT.match(line) is not None


def is_possible_id(value: str) -> bool:
    """Return whether the first field of a comment has more than the comment marker."""
    return value.startswith("#") and bool(value.strip("# "))


def _collapse_whitespace(chunk: bytes) -> bytes:
    """Return lines with one space between fields and none before the first. Quoted fields are unchanged.

    Polars accepts only a one-byte separator, and a regular expression would take longer than parsing does.
    """
    data = np.frombuffer(chunk.replace(b"\t", b" "), np.uint8)
    is_redundant = data == ord(" ")
    is_redundant[1:] &= data[:-1] <= ord(" ")
    if b'"' in chunk and (b"\t" in chunk or is_redundant.any()):
        is_quoted = np.logical_xor.accumulate(data == ord('"'))
        data, is_redundant = np.where(is_quoted, np.frombuffer(chunk, np.uint8), data), is_redundant & ~is_quoted
    return (data[~is_redundant] if is_redundant.any() else data).tobytes()


@dataclass(frozen=True)
class Dialect:
    """The separator, column count and header of one delimited file."""

    file: str
    separator: str
    width: int
    header: str
    """The header's text, which concatenated files repeat, or an empty string."""

    def normalize_quotes(self, chunks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        """Prepare consecutive chunks for `parse_chunk`, which can then take them in any order."""
        comment = _COMMENT if self.width > 1 else re.compile("(?!)")
        normalizer = QuoteNormalizer(self.file, get_syntax(self.separator), self.width, self.header, comment)
        return normalizer.normalize_chunks(chunks)

    def parse_chunk(self, first_line: int, chunk: bytes) -> pl.DataFrame:
        """Return the columns "0", "1" and so on, and LINE. Empty rows, comments and repeated headers are skipped."""
        chunk = self.clean_chunk(first_line, chunk)
        # One spare column accepts a trailing separator, and detects a row that is too long.
        names = [str(index) for index in range(self.width + 1)]
        try:
            header = (self.separator.join(names) + "\n").encode()
            rows = pl.read_csv(header + chunk, separator=self.separator, infer_schema=False)
        except pl.exceptions.PolarsError:
            raise self._build_width_error(first_line, chunk) from None
        # Between spaces, an empty field must be quoted, which Polars reads as an empty string and not as null.
        if self.separator == WHITESPACE and (rows["0"].is_not_null() & rows[names[-2]].is_null()).any():
            raise self._build_width_error(first_line, chunk)
        if (offset := chunk.find(ESCAPED_NEWLINE.encode())) >= 0:
            location = f"{self.file}, line {first_line + chunk.count(b'\n', 0, offset):,}"
            message = "%s: read %s line breaks from here on as part of quoted fields, not as the ends of rows."
            log.warning(message, location, f"{chunk.count(ESCAPED_NEWLINE.encode()):,}")
            rows = rows.select(pl.all().str.replace_all(ESCAPED_NEWLINE, "\n", literal=True))
        rows = self._strip_values(rows, chunk)
        # Writers may omit trailing empty fields, but a short last line with no newline indicates truncation.
        last_line = chunk[chunk.rfind(b"\n") + 1 :].decode()
        is_truncated = last_line.strip() and get_syntax(self.separator).count_fields(last_line) < self.width
        if rows.drop_in_place(names[-1]).count() or is_truncated:
            raise self._build_width_error(first_line, chunk)
        return add_line_numbers(rows, first_line)

    def clean_chunk(self, first_line: int, chunk: bytes) -> bytes:
        """Empty the lines of comments and repeated headers, and leave one separator between fields."""
        chunk = self._remove_comments(first_line, self._remove_headers(chunk))
        return _collapse_whitespace(chunk) if self.separator == WHITESPACE else chunk

    def parse_column(self, fields: bytes, null_values: Sequence[str]) -> pl.Series:
        """Return the strings of one column of clean chunks. Each field, even an empty one, ends with a newline."""
        content = b"0\n" + fields.replace(ESCAPED_NEWLINE.encode(), b"\n")
        rows = pl.read_csv(content, separator=self.separator, infer_schema=False, null_values=list(null_values))
        return self._strip_values(rows, fields).to_series()

    def _strip_values(self, rows: pl.DataFrame, text: bytes) -> pl.DataFrame:
        may_have_padding = b'"' in text or not text.isascii() or (self.separator != WHITESPACE and b" " in text)
        return rows.select(pl.all().str.strip_chars().replace("", None)) if may_have_padding else rows

    def _remove_headers(self, chunk: bytes) -> bytes:
        """Empty the header lines of concatenated files, each of which may start with a byte-order mark."""
        for encoding in ("utf-8",) if chunk.isascii() else ("utf-8", "utf-8-sig"):
            ((_, header),) = self.normalize_quotes([(1, f"{self.header}\n".encode(encoding))])
            if self.header and (header := header.rstrip(b"\n")) in chunk:
                chunk = b"\n".join(b"" if line == header else line for line in chunk.split(b"\n"))
        return chunk

    def _remove_comments(self, first_line: int, chunk: bytes) -> bytes:
        # In a list of IDs, #4 is an ID. A search for one byte is much faster than one for a word.
        has_track = (b"k" in chunk and b"track" in chunk) or (b"w" in chunk and b"browser" in chunk)
        if self.width == 1 or not (has_track or b"#" in chunk):
            return chunk
        text, syntax = chunk.decode(), get_syntax(self.separator)

        def format_location(comment: re.Match[str]) -> str:
            return f"{self.file}, line {first_line + text.count('\n', 0, comment.start()):,}"

        comments = [comment for comment in _COMMENT.finditer(text) if comment[0].startswith("#")]
        for comment in comments:
            values = syntax.split_record(comment[0])
            is_full_row = len(values) == self.width <= syntax.count_separators(comment[0], self.header) + 1
            if is_possible_id(values[0]) and any(values[1:]) and (is_full_row or self.separator == "\t"):
                raise InputError(
                    f"{format_location(comment)}: the line that starts with {values[0][:80]!r} may be a comment or "
                    "a row. Quote the first field if it is a row, or delete the line."
                )
        if comments:
            log.warning("%s: skipped a comment, and %d more after it.", format_location(comments[0]), len(comments) - 1)
        return _COMMENT.sub("", text).encode() if comments or has_track else chunk

    def _build_width_error(self, first_line: int, chunk: bytes) -> InputError:
        """Locate the first row with the wrong field count, because Polars does not report line numbers."""
        lines = chunk.decode().split("\n")
        for index, line in enumerate(lines):
            values = get_syntax(self.separator).split_record(line)
            is_too_long = len(values) > self.width + 1 or any(values[self.width :])
            must_be_full = self.separator == WHITESPACE or index == len(lines) - 1
            if is_too_long or (must_be_full and line.strip() and len(values) < self.width):
                cause = "A value may contain the separator without quotes" if is_too_long else "It may be truncated"
                location = f"{self.file}, line {first_line + index:,}"
                return InputError(f"{location}: expected {self.width} fields but found {len(values)}. {cause}.")
        return InputError(f"{self.file}: a row at or after line {first_line:,} does not have {self.width} fields.")


def add_line_numbers(rows: pl.DataFrame, first_line: int) -> pl.DataFrame:
    """Append LINE, and drop the rows that are null in every other column."""
    numbered = rows.hstack([pl.int_range(first_line, first_line + rows.height, eager=True).alias(LINE)])
    if not all(column.has_nulls() for column in rows):
        return numbered
    return numbered.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
