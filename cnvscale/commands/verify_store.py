"""`verify-store`: verify every file of every retained snapshot."""

import logging

from cnvscale.errors import InputError
from cnvscale.options.study import VerifyStoreOptions
from cnvscale.store.layout import get_manifest_path
from cnvscale.store.snapshot import DamagedStoreError, Snapshot

log = logging.getLogger(__name__)


def run_command(options: VerifyStoreOptions) -> int:
    """Return the number of verified parts, or raise an `InputError` that lists every damaged file."""
    store = Snapshot.open(options.store)
    parts = {part.path: part for part in store.manifest.iterate_parts()}
    problems: list[str] = []
    for snapshot_number in reversed(range(store.manifest.oldest, store.manifest.snapshot)):
        try:
            parts = {part.path: part for part in store.open_earlier(snapshot_number).manifest.iterate_parts()} | parts
        except FileNotFoundError:
            problems.append(f"{get_manifest_path(snapshot_number)} is missing")
        except DamagedStoreError as error:
            problems.append(f"{error.path} {error.problem}")
    for part in parts.values():
        try:
            if part.checksum:
                store.fetch_part(part)
            elif store.read_part(part).height != part.rows:  # With no checksum, decoding is the only check.
                problems.append(f"{part.path} does not have the expected {part.rows:,} rows")
        except DamagedStoreError as error:
            problems.append(f"{error.path} {error.problem}")
    if problems:
        lines = "".join(f"\n  {problem}" for problem in sorted(problems))
        raise InputError(f"The store {store.root} is damaged. Restore these files from a backup:{lines}")
    if count := sum(part.checksum is None for part in parts.values()):
        remedy = "The next write, such as `cnvscale clean`, adds checksums to the current ones."
        log.warning("%s parts of store format 1 have no checksum, and were only decoded. %s", f"{count:,}", remedy)
    log.info("Verified %s parts of %s: no damage found.", f"{len(parts):,}", store.root)
    return len(parts)
