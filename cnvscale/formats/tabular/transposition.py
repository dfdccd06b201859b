"""Transpose selected columns of delimited text into a temporary file, in one pass and in bounded memory."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from cnvscale.arrays import Array, Ints, inlined, kernel
from cnvscale.formats.tabular.delimited import LINE, Dialect
from cnvscale.store.files.temporary import SpillFile

_MAX_THREAD_COUNT = 4
"""Reading the file is serial, so further threads would only hold further chunks in memory."""
_BLOCK_SIZE = 256
_QUOTE, _NEWLINE = b'"\n'


class TransposedText:
    """The unparsed fields of some columns. Reading one column costs the same however many there are."""

    def __init__(
        self, dialect: Dialect, chunks: Iterable[tuple[int, bytes]], indices: Sequence[int], thread_count: int
    ) -> None:
        """Store the columns at the distinct `indices` of `chunks`, which are those of `Dialect.normalize_quotes`."""
        self._dialect, self._file, self._indices = dialect, SpillFile(), np.array(indices, np.int64)
        self._ranks = {index: rank for rank, index in enumerate(indices)}
        with ThreadPoolExecutor(thread_count := min(thread_count, _MAX_THREAD_COUNT)) as pool:
            offsets = list(pool.map(self._write_chunk, chunks, buffersize=thread_count))
        self._offsets = np.array(offsets, np.int64).reshape(len(offsets), len(indices) + 1)
        """Of shape (chunks, columns + 1): where each column's fields start in the file."""

    def read_column(self, index: int, null_values: Sequence[str] = ()) -> pl.Series:
        """Return the strings of the column at `index`."""
        rank = self._ranks[index]
        ranges = self._offsets[:, rank : rank + 2].tolist()
        return self._dialect.parse_column(b"".join(self._file.read_bytes(*each) for each in ranges), null_values)

    def _write_chunk(self, numbered_chunk: tuple[int, bytes]) -> Ints:
        dialect, (first_line, chunk) = self._dialect, numbered_chunk
        chunk = dialect.clean_chunk(first_line, chunk)
        fields, offsets = self._transpose_chunk(chunk)
        if not len(offsets):  # The parser pads short rows, or raises with the line number.
            rows = dialect.parse_chunk(first_line, chunk).drop(LINE)
            text = rows.write_csv(include_header=False, separator=dialect.separator)
            fields, offsets = self._transpose_chunk(text.encode())
        return offsets + self._file.append_bytes(fields.data)

    def _transpose_chunk(self, chunk: bytes) -> tuple[Array, Ints]:
        data = np.frombuffer(chunk if chunk.endswith(b"\n") else chunk + b"\n", np.uint8)
        return _transpose_fields(data, ord(self._dialect.separator), self._dialect.width, self._indices, b'"' in chunk)


@kernel
def _transpose_fields(data: Array, separator: int, width: int, indices: Ints, has_quotes: bool) -> tuple[Array, Ints]:
    """Return the selected fields, column after column with a newline after each, and the offsets of the columns.

    Empty rows are skipped. There is no offset if another row lacks `width` fields, or has more than a trailing one.
    """
    bounds = np.empty((len(data) // width, len(indices), 2), np.int32)  # Only the pages in use take memory.
    offsets, ends = np.zeros(len(indices) + 1, np.int64), np.empty(width + 2 + _BLOCK_SIZE, np.int32)
    position = row_count = 0
    while position < len(data):
        field_count = _find_field_ends(data, position, separator, ends, has_quotes)
        position = ends[field_count] + 1
        if field_count and ends[field_count] - ends[0] == field_count:
            continue
        if field_count < width or (field_count > width and ends[field_count] > ends[width] + 1):
            return data[:0].copy(), offsets[:0]
        for rank in range(len(indices)):
            start, end = ends[np.uint64(indices[rank])] + 1, ends[np.uint64(indices[rank] + 1)]
            bounds[row_count, rank, 0], bounds[row_count, rank, 1] = start, end
            offsets[rank + 1] += end - start + 1
        row_count += 1
    offsets = np.cumsum(offsets)
    fields, cursors = np.empty(offsets[-1], np.uint8), offsets.copy()
    for row in range(row_count):
        for rank in range(len(indices)):
            start, cursor = bounds[row, rank, 0], cursors[rank]
            length = bounds[row, rank, 1] - start
            for offset in range(length):
                fields[np.uint64(cursor + offset)] = data[np.uint64(start + offset)]
            fields[np.uint64(cursor + length)], cursors[rank] = _NEWLINE, cursor + length + 1
    return fields, offsets


@inlined
def _find_field_ends(data: Array, start: int, separator: int, ends: Ints, has_quotes: bool) -> int:
    """Set `ends` to `start - 1` and the end of each field of a row. Return their number, or 0 if there are too many.

    No branch depends on a separator, whose position is unpredictable. An unsigned index is not checked for wraparound.
    """
    ends[0], count, is_unquoted = start - 1, 1, True
    for block_start in range(start, len(data), _BLOCK_SIZE):
        if count + _BLOCK_SIZE > len(ends):
            break
        for position in range(block_start, min(block_start + _BLOCK_SIZE, len(data))):
            byte, ends[np.uint64(count)] = data[np.uint64(position)], position
            if has_quotes:
                is_unquoted ^= byte == _QUOTE
            if byte == _NEWLINE and is_unquoted:
                return count
            count += (byte == separator) & is_unquoted
    return 0
