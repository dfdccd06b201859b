"""`clean`: delete the files that no retained snapshot references."""

import logging
from itertools import groupby

from cnvscale.options.study import CleanOptions
from cnvscale.store.garbage import collect_garbage
from cnvscale.store.result_upgrade import upgrade_results
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import open_transaction

log = logging.getLogger(__name__)


def run_command(options: CleanOptions) -> int:
    """Collect the garbage of the store, and return the number of deleted files."""
    store = upgrade_results(Snapshot.open(options.store).open_latest())
    # Consecutive snapshots with the same parts count once towards `--keep`.
    versions = [next(group) for _, group in groupby((store, *store.iterate_history()), _list_table_paths)]
    with open_transaction(store) as writer:
        _, deleted_count = collect_garbage(store, writer, {}, oldest=versions[: options.keep][-1].manifest.snapshot)
    log.info("Deleted %s files.", f"{deleted_count:,}")
    return deleted_count


def _list_table_paths(snapshot: Snapshot) -> set[str]:
    return {part.path for parts in snapshot.manifest.tables.values() for part in parts}
