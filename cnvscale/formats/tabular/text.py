"""Read text files, compressed or not, in chunks of whole lines."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from xopen import xopen

from cnvscale import limits
from cnvscale.errors import InputError

HEAD_LINE_COUNT = 200


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open a text file, compressed or not, and convert read errors to InputError."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with xopen(path, "rt", encoding=codec, threads=0) as stream:
            yield stream
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. "
            "Save it as UTF-8 or, where the command has it, pass --encoding cp1252 or --encoding utf-16."
        ) from None
    except Exception as error:  # Each decompressor has its own exception types.
        raise InputError(f"{path} could not be read. It may be truncated or corrupt ({error}).") from None


def _read_line(stream: IO[str], path: Path, consumed_length: int = 0) -> str:
    line = stream.readline(limits.MAX_LINE_LENGTH + 2)
    if consumed_length + len(line) > limits.MAX_LINE_LENGTH + 1:
        raise InputError(f"{path} has a line longer than the limit of {limits.MAX_LINE_LENGTH:,} characters.")
    return line


def has_prefix(path: Path, prefixes: tuple[bytes, ...]) -> bool:
    """Return whether the decompressed content starts with one of `prefixes`."""
    with open_text(path, "latin-1") as stream:  # Latin-1 maps every byte to one character.
        return stream.read(max(map(len, prefixes))).encode("latin-1").startswith(prefixes)


def read_head(path: Path, encoding: str) -> list[str]:
    """Return up to HEAD_LINE_COUNT lines without their terminators, and fewer if they are long."""
    lines: list[str] = []
    size = 0
    with open_text(path, encoding) as stream:
        while len(lines) < HEAD_LINE_COUNT and size <= limits.MAX_LINE_LENGTH and (line := _read_line(stream, path)):
            lines.append(line.rstrip("\n"))
            size += len(line)
    return lines


def iterate_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield (line number, line), for formats that are small and not tabular."""
    for first_line, chunk in iterate_chunks(path, encoding):
        yield from enumerate(chunk.decode().removesuffix("\n").split("\n"), first_line)


def iterate_chunks(path: Path, encoding: str, skip_line_count: int = 0) -> Iterator[tuple[int, bytes]]:
    """Yield (first line number, UTF-8 bytes). A chunk never ends inside a line."""
    with open_text(path, encoding) as stream:
        for _ in range(skip_line_count):
            _read_line(stream, path)
        first_line = skip_line_count + 1
        while text := stream.read(limits.MAX_LINE_LENGTH):
            chunk = (text + _read_line(stream, path, len(text) - 1 - text.rfind("\n"))).encode()
            yield first_line, chunk
            # bytes.count would hold the GIL.
            first_line += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
