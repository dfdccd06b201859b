"""Write to a store. Written parts become visible only when the next manifest is created."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

import polars as pl

from cnvscale.errors import InputError
from cnvscale.store import layout
from cnvscale.store.checksums import compute_file_checksum
from cnvscale.store.manifest import FORMAT_VERSION, Manifest, Part, PartsByTable
from cnvscale.store.parts import PartLease, encode_part, write_encoded_part
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import TABLES, Table


class CommitConflict(InputError):
    """Another writer committed first."""

    def __init__(self, root: object) -> None:
        super().__init__(f"Another command changed {root} meanwhile. Run this one again.")


class Transaction:
    """The parts that one command writes, and their commit or rollback. Only writing parts is thread-safe."""

    def __init__(self, base: Snapshot) -> None:
        self.base, self.directory = base, base.directory
        """The snapshot on which the transaction was opened, which also reads uncommitted parts, and its files."""
        self._directory_id = layout.generate_id()
        self._next_index, self._lock = 0, Lock()
        self._written: set[str] = set()
        self._committed: set[str] = set()
        self._has_leased = False

    def write_part(self, table: Table, rows: pl.DataFrame) -> Part:
        """Conform `rows` to `table`, and add them to this transaction's directory for that table."""
        return self._write_rows(table, table.conform_frame(rows))

    def rewrite_part(self, part: Part, rows: pl.DataFrame) -> Part:
        """Write new rows for a part, which keeps its run, its traits and the columns of its store format."""
        return self._write_rows(TABLES[part.table_name], rows).replace_fields(run_id=part.run_id, traits=part.traits)

    def _write_rows(self, table: Table, rows: pl.DataFrame) -> Part:
        path = self._allocate_path(table.name, self._directory_id)
        return write_encoded_part(self.directory, *encode_part(table, rows, path))

    def link_parts(self, base: Snapshot, parts: Sequence[Part]) -> list[Part]:
        """Link a result table's parts, in order, into one new directory, which other tools can open as the table."""
        if parts and base.lacks_columns(parts[0].table_name):  # Those tools need one schema for the directory.
            parts = [self.rewrite_part(part, base.read_part(part)) for part in parts]
        directory_id = layout.generate_id()
        links = [part.replace_fields(path=self._allocate_path(part.table_name, directory_id)) for part in parts]
        for part, link in zip(parts, links, strict=True):
            self.directory.copy_file(part.path, link.path)
        return links

    def _allocate_path(self, table_name: str, directory_id: str) -> str:
        with self._lock:
            path = layout.get_part_path(table_name, directory_id, self._next_index)
            self._next_index += 1
            self._written.add(path)
        return path

    @contextmanager
    def lease_parts(self, count: int) -> Iterator[PartLease]:
        """Let other threads or processes write `count` parts of each table, which then belong to this transaction."""
        root = self.directory.root
        root = root.absolute() if isinstance(root, Path) else root
        lease = PartLease(root, layout.generate_lease_path(), self._directory_id, self._next_index)
        self._next_index, self._has_leased = self._next_index + count, True
        self.directory.write_file(lease.marker_path, self._directory_id.encode())
        try:
            yield lease
        finally:
            with suppress(OSError):  # This must not hide a task's error.
                self.directory.delete_files([lease.marker_path])

    def commit(self, base: Snapshot, tables: PartsByTable, **changes: Any) -> Snapshot:
        """Create the snapshot after `base`, with `tables` and the manifest fields in `changes` replaced.

        A table with no parts is removed. Written parts that the manifest does not name stay uncommitted.
        """
        manifest = base.manifest.replace_fields(
            format_version=FORMAT_VERSION,
            snapshot=base.manifest.snapshot + 1,
            tables={name: parts for name, parts in (base.manifest.tables | tables).items() if parts},
            **changes,
        )
        if base.manifest.format_version == 1:
            manifest = manifest.map_parts(partial(_add_checksum, base))
            self.directory.restrict_access(layout.list_owned_files(self.directory))
        referenced = chain(manifest.iterate_parts(), filter(None, manifest.replaced.values()))
        written = {part.path for part in referenced if self.has_written(part.path)}
        self.directory.sync_directories(written)
        # From here readers may be using the files, so an interruption must not roll them back.
        self._committed |= written
        path, content = layout.get_manifest_path(manifest.snapshot), manifest.serialize_json()
        try:
            self.directory.write_file(path, content)
        except FileExistsError:
            # If the response to a successful request is lost, the client's retry conflicts with that request.
            if not written or self.directory.read_file(path) != content:
                self._committed -= written
                raise CommitConflict(base.root) from None
        self.directory.sync_directories([path])
        return Snapshot(base.root, Manifest.model_validate_json(content), base.temporary)

    def has_written(self, path: str) -> bool:
        """Return whether `path` is an uncommitted part of this transaction."""
        return path not in self._committed and (path in self._written or f"/{self._directory_id}/" in path)

    def roll_back(self) -> None:
        """Delete the files that no commit of this transaction names."""
        if self._has_leased:  # Only a listing shows the files of failed and killed tasks.
            files = layout.list_owned_files(self.directory, layout.TABLES_DIRECTORY)
            self._written.update(filter(self.has_written, files))
        if paths := self._written - self._committed:
            self.directory.delete_files(sorted(paths))
            self._written -= paths


def _add_checksum(base: Snapshot, part: Part) -> Part:
    if part.checksum:
        return part
    base.read_part(part)  # A part that cannot be decoded must not get a valid checksum.
    return part.replace_fields(checksum=compute_file_checksum(base.fetch_part(part)))


@contextmanager
def open_transaction(base: Snapshot) -> Iterator[Transaction]:
    """Open a transaction on the store of `base`. On exit, its uncommitted files are deleted."""
    new_root = base.root if isinstance(base.root, Path) and not base.root.exists() else None
    writer = Transaction(base)
    writer.directory.create_directory()  # An unwritable location should fail before the computation.
    try:
        yield writer
    finally:
        with suppress(OSError):  # This must not hide the original error. `clean` deletes any remaining files.
            writer.roll_back()
            if new_root:
                new_root.rmdir()
