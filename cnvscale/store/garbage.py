"""Delete files from a store while other commands may be writing to it."""

import logging
from typing import Any

from cnvscale.errors import InputError, format_values
from cnvscale.store.layout import MANIFEST_PATH, TABLES_DIRECTORY, list_owned_files
from cnvscale.store.manifest import Part, PartsByTable, Replacements
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction

log = logging.getLogger(__name__)


def list_collectable_files(store: Snapshot) -> list[str]:
    """List the files that the store wrote, apart from committed manifests."""
    return [path for path in list_owned_files(store.directory) if not MANIFEST_PATH.fullmatch(path)]


def list_live_parts(store: Snapshot) -> list[Part]:
    """List each part of the kept snapshots once."""
    parts: dict[str, Part] = {}
    for snapshot in (store, *store.iterate_history()):
        for part in snapshot.manifest.iterate_parts():
            parts.setdefault(part.path, part)  # A later manifest may have added a checksum.
    return list(parts.values())


def has_garbage(store: Snapshot, writer: Transaction) -> bool:
    """Return whether the store has files that neither a kept snapshot nor this transaction uses."""
    live_paths = {part.path for part in list_live_parts(store)}
    return any(path not in live_paths and not writer.has_written(path) for path in list_collectable_files(store))


def has_unerased_files(store: Snapshot) -> bool:
    """Return whether a killed command committed a replacement but did not delete the original."""
    replaced = store.manifest.replaced
    return bool(replaced) and any(path in replaced for path in list_owned_files(store.directory, TABLES_DIRECTORY))


def collect_garbage(
    base: Snapshot, writer: Transaction, replaced: Replacements, tables: PartsByTable | None = None, **changes: Any
) -> tuple[Snapshot, int]:
    """Replace or drop parts in every snapshot, commit, and delete unreferenced files. Also return their count.

    `tables` and `changes` apply to the new snapshot alone. Files are listed before the commit, so a writer of one
    of them that has yet to commit holds an outdated snapshot and gets a conflict: no later manifest can name a
    deleted file.
    """
    files = [path for path in list_collectable_files(base) if not writer.has_written(path)]
    earlier = {path: part and replaced.get(part.path, part) for path, part in base.manifest.replaced.items()}
    manifest = base.manifest.apply_replacements(replaced)
    fields = {"study": manifest.study, "replaced": earlier | replaced, "swept": manifest.snapshot + 1}
    new_tables: PartsByTable = {name: [] for name in base.manifest.tables} | manifest.tables | (tables or {})
    committed = writer.commit(base, new_tables, **(fields | changes))
    writer.roll_back()
    live_paths, directory = {part.path for part in list_live_parts(committed)}, committed.directory
    garbage = set(files) - live_paths
    linked = sorted(filter(directory.has_symbolic_link, garbage))
    # Replaced files go last, so that `has_unerased_files` shows whether a killed command had finished.
    deleted = sorted(garbage.difference(linked), key=lambda path: (path in committed.manifest.replaced, path))
    directory.delete_files(deleted)
    directory.sync_directories(deleted)
    if unerased := [str(committed.root / path) for path in linked if path in committed.manifest.replaced]:
        raise InputError(
            f"{len(unerased):,} files with withdrawn data are behind a symbolic link, which cnvscale does not follow "
            f"to delete. Delete them, and run the command again: {format_values(unerased, 20, 1000)}."
        )
    if linked:
        log.warning("Kept %s unused files behind a symbolic link: %s.", f"{len(linked):,}", format_values(linked))
    return committed, len(deleted)
