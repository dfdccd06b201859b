"""Delete from a result store everything that could disclose a withdrawn sample's data."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

from cnvscale.locations import Location
from cnvscale.reporting.study_report import clear_study_reports, rewrite_study_reports
from cnvscale.store.garbage import collect_garbage, has_garbage, has_unerased_files, list_live_parts
from cnvscale.store.manifest import Part, Replacements, Run
from cnvscale.store.result_upgrade import upgrade_results
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction, open_transaction
from cnvscale.tables import COHORT_EFFECTS, LOCUS_TABLES, TABLES

log = logging.getLogger(__name__)

_CARRIER_COUNT_COLUMNS = ("carriers", "male_carriers", "female_carriers")
_PURGE_THREAD_COUNT = 4
"""Enough to overlap encoding with fsync. Each thread holds one part in memory."""
_LOCUS_KEY = ["trait", "chrom", "start", "end", "type"]


def purge_results(root: Location, cohort: Snapshot, *, is_rerun_pending: bool) -> None:
    """Purge, in every snapshot, the runs that predate the cohort's latest withdrawal.

    Individual-level tables, models, checkpoints and single-carrier rows are deleted. Aggregates over several carriers
    are kept as the baseline for `diff`, and study reports are regenerated from them. With `is_rerun_pending`, the
    caller is a study that writes the report itself, and results that are already purged are not read.
    """
    results, digest = Snapshot.open_or_empty(root, "results"), cohort.manifest.withdrawal_digest
    is_purged = results.manifest.purged_digest == digest
    if not cohort.manifest.withdrawn or (is_rerun_pending and is_purged and not has_unerased_files(results)):
        return
    results = upgrade_results(results)
    runs = [run for snapshot in (results, *results.iterate_history()) for run in snapshot.manifest.runs]
    outdated_ids = {run.id for run in runs if not run.reflects_withdrawals(cohort.manifest)}
    changes: dict[str, Any] = {"purged_digest": digest}
    if has_screen := any(run.command.startswith("screen") for run in runs):  # `screen predict` opens no cohort.
        changes |= {"salt": cohort.manifest.salt, "withdrawn": cohort.manifest.withdrawn}
    with open_transaction(results) as writer:
        replaced = _purge_parts(results, writer, outdated_ids)
        needs_record = not is_purged and (outdated_ids or has_screen or is_rerun_pending)
        if not (replaced or needs_record or has_garbage(results, writer)):
            return
        if outdated_ids:
            clear_study_reports(results)
        changes["runs"] = [_mark_outdated(run) if run.id in outdated_ids else run for run in results.manifest.runs]
        stored, purged = results.manifest.tables, results.manifest.apply_replacements(replaced).tables
        tables = {name: writer.link_parts(results, parts) for name, parts in purged.items() if parts != stored[name]}
        results, _ = collect_garbage(results, writer, replaced, tables, **changes)
    if replaced:
        log.info("Deleted individual-level tables, models and single-carrier rows from %s.", root)
    if not is_rerun_pending:
        rewrite_study_reports(results)


def _mark_outdated(run: Run) -> Run:
    """Clear the run's key, so that a study repeats it, and flag that its counts include withdrawn samples."""
    return run.replace_fields(key=None, counts_withdrawn_samples=run.command != "annotate")


def _purge_parts(results: Snapshot, writer: Transaction, outdated_ids: set[str]) -> Replacements:
    """Map the path of each affected part of the runs in `outdated_ids` to its replacement, or to None to drop it."""
    replaced: Replacements = {}
    parts, removed_loci = list_live_parts(results), []

    def purge_part(part: Part) -> None:
        table = TABLES[part.table_name]
        if table.is_individual_level:
            replaced[part.path] = None
        elif columns := [name for name in _CARRIER_COUNT_COLUMNS if name in table.schema]:
            has_one_carrier = pl.any_horizontal(pl.col(columns).eq_missing(1))
            if results.read_part(part, columns).select(has_one_carrier.any()).item():
                if table is COHORT_EFFECTS:  # The locus less its other cohorts would give the deleted row.
                    has_one_carrier = has_one_carrier.any().over(_LOCUS_KEY)
                rows = results.read_part(part)
                replaced[part.path] = writer.rewrite_part(part, rows.filter(~has_one_carrier))
                if table in LOCUS_TABLES:
                    removed_loci.append(rows.filter(has_one_carrier).select(_LOCUS_KEY))

    with ThreadPoolExecutor(_PURGE_THREAD_COUNT) as pool:
        list(pool.map(purge_part, (part for part in parts if part.run_id in outdated_ids)))
    for part in parts if removed_loci else ():  # Annotations repeat the coordinates of a locus.
        if {"method", *_LOCUS_KEY} <= TABLES[part.table_name].schema.keys():
            rows = results.read_part(part)
            kept = rows.join(pl.concat(removed_loci), _LOCUS_KEY, "anti", maintain_order="left")
            if kept.height < rows.height:
                replaced[part.path] = writer.rewrite_part(part, kept)
    return replaced
