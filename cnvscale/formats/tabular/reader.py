"""Read a table through one interface, whether it is delimited text, a workbook, Parquet or a data frame."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched, takewhile, zip_longest
from pathlib import Path

import polars as pl

from cnvscale.errors import InputError, format_suggestion, format_values
from cnvscale.formats.tabular import delimited, text
from cnvscale.formats.tabular.delimited import LINE, Dialect, add_line_numbers
from cnvscale.formats.tabular.quoting import WHITESPACE, split_lines
from cnvscale.formats.tabular.values import FILE
from cnvscale.store.files.sources import Source, get_extension
from cnvscale.tables import ZERO_BASED_METADATA
from cnvscale.tables.headings import normalize_column_name

_TYPED_CHUNK_ROW_COUNT = 500_000
_MAX_TITLE_ROW_COUNT = 30
_COMPARED_ROW_COUNT = 5
_SMALL_FILE_SIZE = 100_000
_COLUMNS_PER_CHUNK = 1000
_MAX_CHUNKS_PER_READER = 16
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")
_STRINGS = pl.selectors.string(include_categorical=True) | pl.selectors.enum() | pl.selectors.by_dtype(pl.Null)

type Aliases = Mapping[str, Sequence[str]]
"""The normalized column names of each role, in order of precedence."""
type HeaderPredicate = Callable[[Layout], bool]
type ColumnReader = Callable[[Sequence[str], Sequence[str]], list[pl.Series]]
"""Takes column names, and strings that it may read as null. Threads can call it at once."""
ChunkReader = Callable[[], pl.DataFrame]
"""Reads one chunk of rows, in whichever thread or process calls it. LINE numbers them for error messages."""


@dataclass(frozen=True)
class Layout:
    """The column names of a table, where its data start, and its separator if it is text."""

    names: tuple[str, ...]
    """The header, or the first row if there is none."""
    skip_row_count: int = 0
    separator: str = ""
    has_header: bool = True
    header_line_count: int = 1

    def find_column(self, aliases: Sequence[str]) -> int | None:
        """Return the index of the column that matches the earliest of the normalized `aliases`, or None."""
        return next((self._indices[alias] for alias in aliases if alias in self._indices), None)

    @cached_property
    def _indices(self) -> dict[str, int]:
        # Normalization removes control characters, so a name that was decoded incorrectly could otherwise match.
        columns = reversed(list(enumerate(self.names)))
        return {normalize_column_name(name): index for index, name in columns if not _CONTROL_CHARACTER.search(name)}

    def has_columns(self, *aliases: str) -> bool:
        """Return whether each of the normalized `aliases` names a column."""
        return all(alias in self._indices for alias in aliases)

    def resolve_roles(self, aliases: Aliases, requested: Mapping[str, str] = {}) -> dict[str, int]:
        """Map roles to column indices: by the `requested` name or 1-based number, or else by the role's `aliases`."""
        columns = {}
        for role, names in aliases.items():
            name = requested.get(role, "")
            if name.isdecimal() and 1 <= int(name) <= len(self.names) and not self.has_columns(name):
                columns[role] = int(name) - 1
            elif (index := self.find_column([normalize_column_name(name), *names] if name else names)) is not None:
                columns[role] = index
        reserved = {columns[role] for role in requested if role in columns}
        return {role: index for role, index in columns.items() if role in requested or index not in reserved}


class TableReader:
    """Detects the layout of one source, and reads selected columns from it."""

    def __init__(self, source: Source, encoding: str = "utf-8") -> None:
        self.source, self.encoding = source, encoding
        self.label, self.extension = (
            str(source) if isinstance(source, Path) else "the data frame",
            get_extension(source),
        )
        self._head_rows: dict[str, list[list[str]]] = {}

    @property
    def path(self) -> Path:
        """The source's path. A data frame has none, which is an InputError."""
        if not isinstance(self.source, Path):
            raise InputError("A data frame can only be read as a table. Remove --format.")
        return self.source

    @cached_property
    def is_small(self) -> bool:
        """Whether the source is a file that is too small to be worth its own task."""
        return isinstance(self.source, Path) and self.source.stat().st_size < _SMALL_FILE_SIZE

    @cached_property
    def _magic_number(self) -> bytes:
        if not isinstance(self.source, Path):
            return b""
        with self.source.open("rb") as file:
            return file.read(4)

    @cached_property
    def _typed_frame(self) -> pl.LazyFrame | None:
        if not isinstance(self.source, Path):
            return self.source.lazy()
        is_parquet = self._magic_number == b"PAR1"
        return pl.scan_parquet(self.source, glob=False, hive_partitioning=False) if is_parquet else None

    def has_zero_based_starts(self, layout: Layout, roles: Collection[str]) -> bool:
        """Return whether a table's starts are 0-based: in a data frame, a UCSC table or cnvscale's Parquet.

        A region as text, such as chr1:1-100, is always 1-based.
        """
        if "locus" in roles and not {"chrom", "start", "end"} <= set(roles):
            return False
        if self._magic_number != b"PAR1" or layout.has_columns("chromstart"):
            return layout.has_columns("chromstart") or not isinstance(self.source, Path)
        metadata = _run_parquet_read(self.label, partial(pl.read_parquet_metadata, self.path))
        return ZERO_BASED_METADATA.items() <= metadata.items()

    @cached_property
    def _worksheet(self) -> pl.DataFrame | None:
        if self._magic_number not in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return None
        from cnvscale.formats.tabular.workbook import read_workbook

        return read_workbook(self.path)

    @cached_property
    def head_lines(self) -> list[str]:
        """The first lines of a text file, or an empty list for any other source."""
        if self._typed_frame is not None or self._worksheet is not None:
            return []
        return text.read_head(self.path, self.encoding)

    @property
    def is_empty(self) -> bool:
        """Whether the source is a text file whose first lines are all blank."""
        return self._typed_frame is None and self._worksheet is None and not any(map(str.strip, self.head_lines))

    def _iterate_head_rows(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Yield (separator, first rows as split at it) for each candidate separator."""
        if self._worksheet is not None:
            yield "", [list(row) for row in self._worksheet.head(text.HEAD_LINE_COUNT).fill_null("").iter_rows()]
        for separator in delimited.SEPARATORS:
            if separator not in self._head_rows:
                is_present = separator == WHITESPACE or any(separator in line for line in self.head_lines)
                self._head_rows[separator] = split_lines(self.head_lines, separator) if is_present else []
            yield separator, self._head_rows[separator]

    def find_header(self, is_header: HeaderPredicate) -> Layout | None:
        """Return the layout of the first row that satisfies `is_header`, below any title rows, or None."""
        if self._typed_frame is not None:
            schema_layout = Layout(tuple(_run_parquet_read(self.label, self._typed_frame.collect_schema).names()))
            return schema_layout if is_header(schema_layout) else None
        # With the wrong separator, the header resembles a title above a row that may match, so the earliest row wins.
        candidates = []
        for separator, rows in self._iterate_head_rows():
            if layout := self._find_header_row(rows, separator, is_header):
                if layout.skip_row_count == 1:
                    return layout
                candidates.append(layout)
        return min(candidates, key=lambda layout: layout.skip_row_count, default=None)

    def _find_header_row(self, rows: list[list[str]], separator: str, is_header: HeaderPredicate) -> Layout | None:
        indices = [index for index, row in enumerate(rows) if any(row) and not self._is_comment(index, row, is_header)]
        max_title_width = 0
        for rank, index in enumerate(indices[:_MAX_TITLE_ROW_COUNT]):
            next_rows = [rows[next_index] for next_index in indices[rank + 1 :][:_COMPARED_ROW_COUNT]]
            names = _infer_column_names(rows[index], next_rows, separator)
            line_count = 1 + len(list(takewhile(lambda row: not row, rows[index + 1 :])))
            layout = Layout(names, index + line_count, separator, header_line_count=line_count)
            # A title has fewer values than the header. Skipping a row with as many would lose data.
            if names and max_title_width < len(names) and is_header(layout):
                return layout
            if separator != WHITESPACE or all(len(row) == len(rows[index]) for row in next_rows):
                max_title_width = max(max_title_width, sum(map(bool, rows[index])))
        return None

    def _is_comment(self, index: int, row: Sequence[str], is_header: HeaderPredicate) -> bool:
        """Return whether a head line is a comment. One that starts with a single `#` may be the header."""
        if not self.head_lines or not delimited.is_comment(self.head_lines[index]):
            return False
        return not (re.match("#(?!#)", self.head_lines[index]) and is_header(Layout(tuple(row))))

    def find_headerless_layout(self, is_data_row: Callable[[Sequence[str]], bool]) -> Layout | None:
        """Return the layout of a table with no header if its first row satisfies `is_data_row`, or None."""
        for separator, rows in self._iterate_head_rows():
            for index, row in enumerate(rows):
                is_comment = bool(self.head_lines) and delimited.is_comment(self.head_lines[index])
                if not any(row) or (is_comment and not delimited.is_possible_id(row[0])):
                    continue
                if is_data_row(values := _trim_trailing_empty(row)):
                    return Layout(values, index, separator, has_header=False)
                if not is_comment:
                    break
        return None

    def require_header(self, is_header: HeaderPredicate, requirement: str) -> Layout:
        """Return the layout from `find_header`, or raise an InputError that states `requirement`."""
        if (layout := self.find_header(is_header)) is None:
            raise self.build_header_error(requirement)
        return layout

    def require_roles(self, aliases: Aliases, required: Iterable[str], problem: str) -> tuple[Layout, dict[str, int]]:
        """Return the first header that has the `required` roles, and the column index of each role that it has."""
        layout = self.require_header(lambda layout: layout.resolve_roles(aliases).keys() >= set(required), problem)
        return layout, layout.resolve_roles(aliases)

    def build_header_error(self, requirement: str, requested: Mapping[str, str] = {}) -> InputError:
        """Return the error for a header that fails `requirement`, with suggestions for the `requested` names."""
        if self.is_empty:
            return InputError(f"{self.label} is empty.")
        layout = self.find_header(lambda layout: len(layout.names) > 2) or self.find_header(lambda _: True)
        names = layout.names if layout else ()
        suggestions = "".join(format_suggestion(name, names) for name in requested.values() if name not in names)
        return InputError(f"{self.label} {requirement} Its first row has {format_values(names, 12)}.{suggestions}")

    def iterate_chunk_readers(self, layout: Layout, columns: Mapping[str, int]) -> Iterator[ChunkReader]:
        """Yield readers of `columns`, a map of new names to indices. Values are strings unless the source is typed."""
        if layout.has_header:
            self._validate_unique_names(layout, columns)
        if self._typed_frame is not None:
            selected = self._typed_frame.select(pl.nth(*sorted(set(columns.values()))))
            row_count = _run_parquet_read(self.label, self._typed_frame.select(pl.len()).collect).item()
            for offset in range(0, max(row_count, 1), _TYPED_CHUNK_ROW_COUNT):
                yield partial(_read_typed, self.label, selected.slice(offset, _TYPED_CHUNK_ROW_COUNT), offset, columns)
        elif self._worksheet is not None:
            rows = add_line_numbers(self._worksheet, 1).filter(pl.col(LINE) > layout.skip_row_count)
            yield partial(_select_columns, rows, columns)
        else:
            dialect = self._build_dialect(layout)
            for first_line, chunk in self._iterate_text_chunks(dialect, layout):
                yield partial(_read_text, dialect, first_line, chunk, columns)

    def _build_dialect(self, layout: Layout) -> Dialect:
        header = self.head_lines[: layout.skip_row_count][-layout.header_line_count :] if layout.has_header else []
        return Dialect(self.label, layout.separator, len(layout.names), "\n".join(header))

    def _iterate_text_chunks(self, dialect: Dialect, layout: Layout) -> Iterator[tuple[int, bytes]]:
        chunks = text.iterate_chunks(self.path, self.encoding, layout.skip_row_count)
        # Each reader has a fixed cost per column, so a wide table needs more bytes per reader to amortize it.
        batch_size = min(1 + dialect.width // _COLUMNS_PER_CHUNK, _MAX_CHUNKS_PER_READER)
        for batch in batched(dialect.normalize_quotes(chunks), batch_size, strict=False):
            yield batch[0][0], b"".join(chunk for _, chunk in batch)

    def open_columns(self, layout: Layout, columns: Mapping[str, int], thread_count: int) -> ColumnReader:
        """Return a reader of any of `columns` in all rows, for a table that is too wide to be in memory."""
        if layout.has_header:
            self._validate_unique_names(layout, columns)
        if (frame := self._typed_frame) is not None:

            def read_typed_columns(names: Sequence[str], _: Sequence[str]) -> list[pl.Series]:
                selected = frame.select(pl.nth(columns[name]).alias(name) for name in names)
                return _collect_typed(self.label, selected).get_columns() if names else []

            return read_typed_columns
        if self._worksheet is not None:
            rows = self.read_columns(layout, columns)
            return lambda names, _: list(map(rows.get_column, names))
        from cnvscale.formats.tabular.transposition import TransposedText  # It loads Numba.

        dialect = self._build_dialect(layout)
        chunks = self._iterate_text_chunks(dialect, layout)
        stored = TransposedText(dialect, chunks, sorted(set(columns.values())), thread_count)
        return lambda names, null_values: [stored.read_column(columns[name], null_values).alias(name) for name in names]

    def read_head_strings(self, layout: Layout, indices: Sequence[int]) -> list[pl.Series]:
        """Return the first rows of those columns at `indices` that are strings, as all are in text."""
        if self._typed_frame is not None:
            selected = self._typed_frame.select(pl.selectors.by_index(indices) & _STRINGS).head(text.HEAD_LINE_COUNT)
            return _collect_typed(self.label, selected).get_columns()
        if self._worksheet is not None:
            columns = self._worksheet.slice(layout.skip_row_count, text.HEAD_LINE_COUNT).get_columns()
            return [columns[index] for index in indices]
        lines = self.head_lines[layout.skip_row_count :]
        rows = [row for row in split_lines(lines, layout.separator) if any(row)]
        columns_by_index = list(zip_longest(layout.names, *rows))
        return [pl.Series(columns_by_index[index][1:], dtype=pl.String) for index in indices]

    def iterate_chunks(self, layout: Layout, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        """Yield the chunks of `iterate_chunk_readers`, read in this thread. FILE names the source for errors."""
        for read_chunk in self.iterate_chunk_readers(layout, columns):
            yield read_chunk().with_columns(pl.lit(self.label).alias(FILE))

    def read_columns(self, layout: Layout, columns: Mapping[str, int]) -> pl.DataFrame:
        """Read all rows at once, for tables that are never large."""
        empty = pl.DataFrame(schema={LINE: pl.Int64} | dict.fromkeys([*columns, FILE], pl.String))
        return pl.concat(list(self.iterate_chunks(layout, columns)) or [empty])

    def _validate_unique_names(self, layout: Layout, columns: Mapping[str, int]) -> None:
        selected = {layout.names[index].lower() for index in columns.values()} - {""}
        seen: set[str] = set()
        for name in layout.names:
            if name.lower() in seen and name.lower() in selected:
                raise InputError(f"{self.label} has two columns named {name!r}. Rename or remove one.")
            seen.add(name.lower())


def _trim_trailing_empty(row: Sequence[str]) -> tuple[str, ...]:
    return tuple(row[: max((index + 1 for index, value in enumerate(row) if value), default=0)])


def _infer_column_names(row: Sequence[str], next_rows: Sequence[Sequence[str]], separator: str) -> tuple[str, ...]:
    """Return `row` as column names, or an empty tuple if the widths of `next_rows` show that it is not a header."""
    widths = [len(_trim_trailing_empty(next_row)) for next_row in next_rows]
    if len(row) > 1 and widths and all(width == len(row) + 1 for width in widths):
        return ("", *row)  # R writes no column name for row names.
    if separator == WHITESPACE:
        return tuple(row) if not widths or len(row) in widths else ()
    is_title = (len(row) == 1 and separator) or max(widths, default=1) > len(_trim_trailing_empty(row))
    return () if is_title and sum(map(bool, row)) == 1 else tuple(row)


def _run_parquet_read[T](file: str, read: Callable[[], T]) -> T:
    try:
        return read()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{file} could not be read. It may be truncated or corrupt ({error}).") from None


def _collect_typed(file: str, rows: pl.LazyFrame) -> pl.DataFrame:
    return _run_parquet_read(file, rows.collect).with_columns(
        _STRINGS.cast(pl.String).str.strip_chars().replace("", None), pl.selectors.float().fill_nan(None)
    )


def _read_typed(file: str, rows: pl.LazyFrame, offset: int, columns: Mapping[str, int]) -> pl.DataFrame:
    """Collect and clean `rows`, which has only the source columns that `columns` uses, in their original order."""
    frame = _collect_typed(file, rows)
    ranks = {index: rank for rank, index in enumerate(sorted(set(columns.values())))}
    return _select_columns(add_line_numbers(frame, offset + 1), {name: ranks[index] for name, index in columns.items()})


def _read_text(dialect: Dialect, first_line: int, chunk: bytes, columns: Mapping[str, int]) -> pl.DataFrame:
    return _select_columns(dialect.parse_chunk(first_line, chunk), columns)


def _select_columns(rows: pl.DataFrame, columns: Mapping[str, int]) -> pl.DataFrame:
    # An expression per column would cost more than parsing does in a wide table.
    source_columns = rows.get_columns()
    return pl.DataFrame([rows[LINE], *(source_columns[index].alias(name) for name, index in columns.items())])
