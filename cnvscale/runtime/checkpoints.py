"""Save finished shards, so that a killed command resumes after them. Checkpoints hold data, never pickles."""

import hashlib
import io
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import monotonic
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl

from cnvscale.store.files.directories import Directory
from cnvscale.tables import TABLES, Table, Tables

SAVE_INTERVAL_SECONDS = 10.0

type Members = dict[str, bytes]
"""One shard's result, as named members of a ZIP archive."""


def encode_result(result: np.ndarray | Tables) -> Members:
    """Encode an array as NPY, or each table as Arrow IPC."""
    if isinstance(result, np.ndarray):
        np.save(buffer := io.BytesIO(), result, allow_pickle=False)
        return {"array": buffer.getvalue()}
    return {table.name: rows.write_ipc(None, compression="lz4").getvalue() for table, rows in result.items()}


def decode_result(members: Members, tables: Mapping[str, Table] = TABLES) -> Any:
    """Invert `encode_result`, looking up table names in `tables`."""
    if "array" in members:
        return np.load(io.BytesIO(members["array"]), allow_pickle=False)
    return {tables[name]: pl.read_ipc(content) for name, content in members.items()}


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints of one command, under `prefix` in `directory`."""

    directory: Directory
    prefix: str
    """It must change with any input or option that would change a shard's result."""
    _call_counts: Counter[str] = field(default_factory=Counter)

    def resume_shards[Item, Result](
        self,
        label: str,
        items: Sequence[Item],
        compute: Callable[[Sequence[Item]], Iterator[Result]],
        encode: Callable[[Any], Members] = encode_result,
        decode: Callable[[Members], Result] = decode_result,
    ) -> Iterator[Result]:
        """Yield the saved results, which are those of a prefix of `items`, and then compute and save the rest."""
        self._call_counts[label] += 1
        # The split into items may depend on the worker count, which can differ in the resumed run.
        digest = hashlib.sha256(pickle.dumps((label, items))).hexdigest()[:16]
        prefix = f"{self.prefix}/{digest}-{self._call_counts[label]}"
        saved_paths, saved_count = set(self.directory.list_paths(prefix)), 0
        while (path := f"{prefix}/{saved_count:09d}.zip") in saved_paths:
            try:
                results = list(map(decode, _read_archive(self.directory.read_file(path))))
            except BadZipFile, KeyError, ValueError, RuntimeError, EOFError, FileNotFoundError:
                break  # The checkpoint is damaged or incomplete, so its shards are computed again.
            saved_count += len(results)
            yield from results
        unsaved, save_time = [], monotonic()
        for finished_count, result in enumerate(compute(items[saved_count:]), saved_count + 1):
            unsaved.append(result)
            if monotonic() - save_time >= SAVE_INTERVAL_SECONDS or (saved_count and finished_count == len(items)):
                content = _build_archive(list(map(encode, unsaved)))
                self.directory.write_file(f"{prefix}/{saved_count:09d}.zip", content, replace=True)
                saved_count, unsaved, save_time = finished_count, [], monotonic()
            yield result


def _build_archive(results: list[Members]) -> bytes:
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        # A result may have no member, and a damaged central directory may hide some.
        archive.writestr("counts", " ".join(str(len(members)) for members in results))
        for index, members in enumerate(results):
            for name, content in members.items():
                archive.writestr(f"{index}/{name}", content)
    return buffer.getvalue()


def _read_archive(content: bytes) -> list[Members]:
    with ZipFile(io.BytesIO(content)) as archive:
        member_counts = list(map(int, archive.read("counts").split()))
        results: list[Members] = [{} for _ in member_counts]
        for path in archive.namelist()[1:]:
            member, (index, name) = archive.read(path), path.split("/")
            results[int(index)][name] = member
    if list(map(len, results)) != member_counts:
        raise BadZipFile
    return results


active_checkpoints: ContextVar[Checkpoints | None] = ContextVar("active_checkpoints", default=None)


@contextmanager
def enable_checkpoints(directory: Directory, prefix: str) -> Iterator[None]:
    """Save resumable shards under `prefix`, and delete them if the block succeeds."""
    with active_checkpoints.set(Checkpoints(directory, prefix)):
        yield
    if paths := directory.list_paths(prefix):
        directory.delete_files(paths)
