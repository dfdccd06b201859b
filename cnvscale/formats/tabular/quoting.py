"""Distinguish quoted fields from literal quotation marks, such as ditto marks and inch marks.

CSV parsers pair any two quotation marks, and merge the rows between them into one field. The few records that could be
misread are therefore requoted before Polars parses them, and it is an error if both interpretations are plausible.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, pairwise

import polars as pl

from cnvscale.errors import InputError

WHITESPACE = " "
"""As a separator, any run of spaces and tabs."""
ESCAPED_NEWLINE = "\r"
"""Replaces a newline within a field. Text is read with universal newlines, so it has no other carriage return."""


class Syntax:
    """The regular expressions for one separator."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        delimiter, padding = (r" \t", "") if separator == WHITESPACE else (separator, " *")
        # R's write.table escapes a quotation mark with a backslash, and RFC 4180 doubles it.
        quoted = rf'{padding}"(?:((?:[^"\\]++|\\"|\\)*+)|((?:[^"]++|"")*+))"{padding}(?![^{delimiter}\n])'
        field = rf"(?>{quoted}|([^{delimiter}\n]*))"
        self._record = re.compile(rf"{field}(?:[{delimiter}]{field})*+")
        self._field = re.compile(rf"(?<![^{delimiter}]){field}")
        self._quoted_field = re.compile(rf"(?<![^{delimiter}]){quoted}")
        self.literal_field = re.compile(rf'(?<![^{delimiter}])[^"{delimiter}]*+"[^{delimiter}]*')
        self.field_with_quote = re.compile(f"{self._quoted_field.pattern}|{self.literal_field.pattern}")
        self.ditto_pair = re.compile(rf'(?s) *" *[{delimiter}\n](?:.*[{delimiter}\n])? *" *')

        # Lines that Polars parses correctly. In a plain line, no quoted field contains the separator.
        excluded = r'"\\\t' if separator in ("\t", WHITESPACE) else r'"\\'
        escape = rf'""|\\+[^{excluded}]'
        strict = rf"(?:[^{excluded}{delimiter}]|{escape})(?:[^{excluded}]|{escape})*"
        fields = (rf'(?:[^"{delimiter}]*|"(?:{content})?")' for content in (rf"[^{excluded}{delimiter}]+", strict))
        self.plain_line, self.strict_line = (rf"^{field}(?:[{delimiter}]{field})*$" for field in fields)

    def is_plain(self, line: str) -> bool:
        """Return whether `line` can be split at every separator, because no quoted field needs its quotes."""
        return '"' not in line or re.match(self.plain_line, line) is not None

    def match_record(self, text: str, start: int) -> str:
        """Return the record at offset `start`, taking every well-formed quoted field as one field."""
        return next(self._record.finditer(text, start))[0]

    def find_quoted_fields(self, record: str) -> list[re.Match[str]]:
        """Return the well-formed quoted fields of a record."""
        return list(self._quoted_field.finditer(record))

    def split_record(self, record: str) -> list[str]:
        """Return the unquoted and stripped values of a record."""
        if self.is_plain(record):
            return [value.replace('"', "").strip() for value in self._split_literally(record)]
        fields = self._field.finditer(record)
        return [_unquote_field(field).strip() for field in fields if field[0] or self.separator != WHITESPACE]

    def count_fields(self, record: str) -> int:
        """Count the fields of a record, without unquoting them."""
        return len(self._split_literally(self._quoted_field.sub("_", record) if '"' in record else record))

    def count_separators(self, text: str, reference: str) -> int:
        """Count separators, quoted or not. One before a space is prose, unless the `reference` row has one too."""
        is_prose = self.separator not in ("\t", WHITESPACE) and f"{self.separator} " not in reference
        count = sum(len(self._split_literally(line)) - 1 for line in text.split("\n"))
        return count - (text.count(f"{self.separator} ") if is_prose else 0)

    def _split_literally(self, text: str) -> list[str]:
        return (re.findall(r"[^ \t]+", text) or [""]) if self.separator == WHITESPACE else text.split(self.separator)


get_syntax = cache(Syntax)


def _unquote_field(field: re.Match[str]) -> str:
    if field.lastindex not in (1, 2):
        return field[0]
    return field[field.lastindex].replace('\\"' if field.lastindex == 1 else '""', '"')


def _quote_field(field: re.Match[str]) -> str:
    return '"' + _unquote_field(field).replace('"', '""').replace("\n", ESCAPED_NEWLINE) + '"'


def split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Split the first lines of a file, whose width is unknown. A line that continues a record gives an empty list."""
    syntax, text, start = get_syntax(separator), "\n".join(lines), 0
    rows: list[list[str]] = []
    while len(rows) < len(lines):
        record = lines[len(rows)]
        if not syntax.is_plain(record) and "\n" in (extended := syntax.match_record(text, start)):
            first_field = syntax.find_quoted_fields(extended)[0][0]
            record = record if "\n" in first_field and syntax.count_separators(first_field, "") else extended
        rows += [syntax.split_record(record), *([] for _ in range(record.count("\n")))]
        start += len(record) + 1
    return rows


@dataclass(frozen=True)
class QuoteNormalizer:
    """Rewrites a table of `width` columns as strict CSV with one record per line."""

    file: str
    syntax: Syntax
    width: int
    header: str
    comment: re.Pattern[str]
    has_short_rows: bool = False
    """Whether the writer omits trailing empty fields, in which case any line may be a row."""

    def normalize_chunks(self, chunks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        """Yield (first line number, strict CSV). Empty lines follow a multiline record, to preserve line numbers."""
        consumed = b""
        for (first_line, chunk), (_, lookahead) in pairwise(chain(chunks, [(0, b"")])):
            first_line, chunk, consumed = first_line + consumed.count(b"\n"), chunk[len(consumed) :], b""
            if b'"' in chunk:
                chunk, consumed = self._normalize_chunk(first_line, chunk, lookahead)
            yield first_line, chunk

    def _normalize_chunk(self, first_line: int, chunk: bytes, lookahead: bytes) -> tuple[bytes, bytes]:
        """Return the chunk as strict CSV, and the prefix of `lookahead` that completed its last record."""
        lines, separator = pl.read_lines(chunk).to_series(), self.syntax.separator
        if (is_irregular := ~lines.str.contains(self.syntax.plain_line)).any():
            # If every separator is needed to reach `width`, those within quotes may be real ones.
            is_full_if_literal = lines.str.count_matches(separator, literal=True) == self.width - 1
            is_irregular &= is_full_if_literal | ~lines.str.contains(self.syntax.strict_line)
        if not is_irregular.any():
            return chunk, b""
        text = chunk.decode()
        chunk_length, text = len(text), text + lookahead.decode()
        lengths = lines.str.len_chars() + 1
        starts = (lengths.cum_sum() - lengths).filter(is_irregular)
        parts, end = [], 0
        for line_number, start in zip(is_irregular.arg_true() + first_line, starts, strict=True):
            if start >= end and not self.comment.match(text, start):
                record = self._delimit_record(self.syntax.match_record(text, start), line_number)
                is_last = start + len(record) == len(text)
                parts += [text[end:start], self._requote_record(record, line_number, is_last)]
                parts.append("\n" * (record.count("\n") + (not is_last)))
                end = start + len(record) + 1
        normalized = "".join(parts) + text[end:chunk_length]
        if ESCAPED_NEWLINE in normalized and not self.has_short_rows and separator != WHITESPACE:
            rows = (line for line in normalized.split("\n") if not self.comment.match(line))
            if any(0 < row.count(separator) < self.width - 1 for row in rows):
                return replace(self, has_short_rows=True)._normalize_chunk(first_line, chunk, lookahead)
        return normalized.encode(), text[chunk_length:end].encode()

    def _delimit_record(self, record: str, line_number: int) -> str:
        """Return `record` if its line breaks are within quoted fields, or its first line if they end rows."""
        if "\n" not in record:
            return record
        syntax, lines = self.syntax, record.split("\n")
        is_full = syntax.count_fields(record) == self.width
        for field in syntax.find_quoted_fields(record):
            prefix, is_ditto_pair = record[: field.start()], syntax.ditto_pair.fullmatch(field[0])
            if "\n" not in field[0] or (self._is_all_text_quoted(field) and not is_ditto_pair):
                continue
            column = syntax.count_fields(prefix + "_")
            is_same_column = 1 < column == syntax.count_fields(field[0].rpartition("\n")[2])
            if (is_ditto_pair and is_same_column) or ((is_ditto_pair or not is_full) and self._are_rows(lines)):
                return lines[0]
            # A merged row that is at least half full has `width // 2` separators, and as many end up within the quotes.
            enclosed_count = syntax.count_separators(field[0], self.header + prefix)
            line_counts = [syntax.count_separators(line, self.header + prefix) for line in lines[1:]]
            has_row = any(self.width // 2 <= count < self.width for count in line_counts)
            is_suspect = self.has_short_rows or is_ditto_pair or not is_full or syntax.separator == "\t"
            if (enclosed_count and is_suspect) or (has_row and enclosed_count >= self.width // 2):
                raise InputError(
                    f"{self.file}, line {line_number + prefix.count('\n'):,}: a quotation mark in column {column} "
                    f"pairs with one on line {line_number + record.count('\n', 0, field.end()):,}, which is ambiguous: "
                    "these lines may be separate rows or one quoted field. Remove the quotation marks if they are "
                    "rows, or the line breaks if they are one field."
                )
        return record

    def _are_rows(self, lines: Sequence[str]) -> bool:
        """Return whether each line has `width` fields separately, with or without regard to quoting."""
        return all(
            self.width in (self.syntax.count_fields(line), self.syntax.count_separators(line, self.header) + 1)
            for line in lines
            if line.strip() and not self.comment.match(line)
        )

    def _is_all_text_quoted(self, field: re.Match[str]) -> bool:
        """Return whether the writer quotes all text, so that a following row would have ended `field`."""
        return self.header.startswith('"') and bool(self.syntax.find_quoted_fields(field.string[: field.start()]))

    def _requote_record(self, record: str, line_number: int, is_last: bool) -> str:
        """Return a record as strict CSV. `is_last` means that no newline follows it, as after truncation."""
        syntax = self.syntax
        missing_count = self.width - syntax.count_fields(record)

        def requote_field(field: re.Match[str]) -> str:
            value = field[0].strip()
            if field.lastindex is None and value.startswith('"'):
                # A literal opening quotation mark may indicate truncation, or would become part of an ID.
                is_all_quoted = self._is_all_text_quoted(field)
                is_unclosed = not value.endswith('"') or (value == '"' and is_all_quoted and is_last)
                if is_unclosed and (is_all_quoted or is_last or self.width == 1):
                    raise InputError(
                        f"{self.file}, line {line_number:,}: a quotation mark is not closed in {value[:80]!r}. "
                        "Close or remove it, and check that the file is not truncated."
                    )
            elif missing_count > 0 and "\n" not in value and self._is_literal_pair(field, missing_count, line_number):
                return syntax.literal_field.sub(_quote_field, field[0])
            return _quote_field(field)

        return syntax.field_with_quote.sub(requote_field, record)

    def _is_literal_pair(self, field: re.Match[str], missing_count: int, line_number: int) -> bool:
        """Return whether the separators within a quoted field are those that its row lacks."""
        if self.syntax.ditto_pair.fullmatch(field[0]):
            return True
        if not (count := self.syntax.count_separators(field[0], self.header)) or self._is_all_text_quoted(field):
            return False
        if count != missing_count and self.syntax.count_separators(field.string, self.header) != self.width - 1:
            return False
        if self.syntax.separator in ("\t", WHITESPACE):
            return True
        raise InputError(
            f"{self.file}, line {line_number:,}: the quotation marks in {field[0][:80]!r} are ambiguous: the row has "
            f"{self.width - missing_count} of {self.width} fields if they enclose one field. Remove them if they do "
            "not, or end the row with its empty fields."
        )
