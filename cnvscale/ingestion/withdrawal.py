"""Erase samples from every snapshot of a cohort, and exclude them from later inputs."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.reader import read_samples
from cnvscale.formats.samples.withdrawn import WithdrawnIds, list_columns_with_ids, read_ids
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.ingestion.purge import purge_results
from cnvscale.options.ingest import SampleFileOptions
from cnvscale.options.study import WithdrawOptions
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.garbage import collect_garbage, has_garbage, list_live_parts
from cnvscale.store.manifest import Part, PartsByTable, Replacements
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction, open_transaction
from cnvscale.tables import BATCH_CALLSETS, BATCH_SITES, CALLS, ERASED, INTAKE, MISSING_RUNS, SAMPLES, TABLES

log = logging.getLogger(__name__)


def withdraw_samples(options: WithdrawOptions) -> Snapshot:
    """Erase the requested samples from the cohort and purge the result stores. Return the new cohort snapshot.

    Without `--allow-unknown`, the known IDs are erased before unknown ones raise an `InputError`.
    """
    result_stores = [Snapshot.open(location, "results") for location in options.results]
    cohort = Snapshot.open(options.cohort, "cohort").open_latest()
    known_ids = KnownIds(cohort)
    sample_ids = known_ids.read_requested_ids(options.id, options.ids, options.encoding)
    unknown_ids = sample_ids.filter(~known_ids.contains_ids(sample_ids))
    near_match = known_ids.describe_near_match(unknown_ids)
    if not options.allow_unknown:  # A recorded typo would exclude the sample that gets that ID later.
        sample_ids = sample_ids.filter(~sample_ids.is_in(unknown_ids.implode()))
    if len(sample_ids) or unknown_ids.is_empty():
        with open_transaction(cohort) as writer:
            cohort = Erasure.from_ids(cohort, writer, sample_ids.to_list()).commit_changes(writer)
        for results in result_stores:
            purge_results(results.root, cohort, is_rerun_pending=False)
    if len(unknown_ids) and not options.allow_unknown:
        raise InputError(
            f"{len(unknown_ids):,} IDs are not in the cohort and were not withdrawn: {format_values(unknown_ids, 20)}. "
            f"{near_match}Correct them, or pass --allow-unknown to exclude them from later ingests."
        )
    log_unknown_ids(unknown_ids, near_match)
    return cohort


def log_unknown_ids(unknown_ids: pl.Series, near_match: str = "") -> None:
    """Warn of the number of `unknown_ids`, if there are any. `near_match` is from `describe_near_match`."""
    if count := len(unknown_ids):
        message = f"{count:,} withdrawn IDs are not in the cohort, and are excluded from later ingests. {near_match}"
        log.warning("%s", message.strip())


def get_withdrawn(cohort: Snapshot) -> WithdrawnIds:
    """Return the cohort's salted digests of withdrawn IDs, with a new random salt if it has none."""
    return WithdrawnIds(cohort.manifest.salt or secrets.token_hex(16), frozenset(cohort.manifest.withdrawn))


def read_consenting_samples(sources: Sequence[object], options: SampleFileOptions) -> pl.DataFrame:
    """Read the sample table of an analysis that needs no cohort, and apply `--withdrawn-from`."""
    return exclude_withdrawn(read_samples(expand_sources(sources), options, pl.Series(dtype=pl.String)), options)


def exclude_withdrawn(samples: pl.DataFrame, options: SampleFileOptions) -> pl.DataFrame:
    """Apply the withdrawals of the cohort that `--withdrawn-from` names."""
    if options.withdrawn_from is None:
        return samples
    return get_withdrawn(Snapshot.open(options.withdrawn_from, "cohort").open_latest()).erase_samples(samples)


@dataclass(frozen=True)
class KnownIds:
    """The sample IDs that occur in a retained snapshot of a cohort, or are already withdrawn from it."""

    cohort: Snapshot

    @cached_property
    def _stored_ids(self) -> pl.Series:
        sample_ids = pl.Series("sample_id", dtype=pl.String)
        for part in (part for part in list_live_parts(self.cohort) if part.table_name == SAMPLES.name):
            sample_ids = pl.concat([sample_ids, self.cohort.read_part(part, ["sample_id"]).to_series()]).unique()
        return sample_ids

    def is_withdrawn(self, sample_ids: pl.Series) -> pl.Series:
        """Return a Boolean mask of the `sample_ids` that are already withdrawn."""
        return sample_ids.is_in(get_withdrawn(self.cohort).find_ids(sample_ids))

    def contains_ids(self, sample_ids: pl.Series) -> pl.Series:
        """Return a Boolean mask of the `sample_ids` that are stored or already withdrawn."""
        is_withdrawn = self.is_withdrawn(sample_ids)
        if (is_withdrawn | (sample_ids == "")).all():  # The usual case for a study, which then reads no part.
            return is_withdrawn
        return is_withdrawn | sample_ids.is_in(self._stored_ids.implode())

    def read_requested_ids(self, values: Sequence[str], sources: Sequence[Any], encoding: str = "utf-8") -> pl.Series:
        """Return the distinct IDs of `--id` values and `--ids` files. Split a value at commas unless it is an ID."""
        arguments = pl.Series(values, dtype=pl.String).str.strip_chars()
        is_id = self.contains_ids(arguments)
        split_ids = arguments.filter(~is_id).str.split(",").explode().str.strip_chars()
        file_ids = [read_ids(TableReader(source, encoding), self.contains_ids) for source in expand_sources(sources)]
        sample_ids = pl.concat([arguments.filter(is_id), split_ids, *file_ids]).drop_nulls().unique(maintain_order=True)
        return sample_ids.filter(sample_ids != "")

    def describe_near_match(self, unknown_ids: pl.Series) -> str:
        """Describe the first ID that equals a stored one up to spreadsheet reformatting, or return an empty string."""
        if unknown_ids.is_empty():
            return ""
        lowercase = unknown_ids.str.to_lowercase(), self._stored_ids.str.to_lowercase()
        requested, stored = (ids.str.strip_suffix(".0").str.strip_chars_start("0") for ids in lowercase)
        for sample_id in unknown_ids.filter(requested.is_in(stored.implode())):
            return f"{sample_id!r} differs from an ID in the cohort only in letter case, leading zeros or a `.0`. "
        return ""


@dataclass(frozen=True)
class Erasure:
    """An uncommitted withdrawal. The cohort may be empty, as a sample can withdraw before it is ingested."""

    base: Snapshot
    view: Snapshot
    """`base` with the withdrawal applied."""
    replaced: Replacements
    """The replacement of each affected part, by path."""

    @classmethod
    def from_ids(cls, cohort: Snapshot, writer: Transaction, sample_ids: list[str]) -> Erasure:
        """Write a replacement for each part of each retained snapshot that contains one of `sample_ids`."""
        if not sample_ids:
            return cls(cohort, cohort, {})
        withdrawn, is_withdrawn = get_withdrawn(cohort).add_ids(sample_ids), pl.col("sample_id").is_in(sample_ids)
        replaced: Replacements = {}
        live_parts = list_live_parts(cohort)
        for part in (part for part in live_parts if "sample_id" in TABLES[part.table_name].schema):
            if part.table_name == SAMPLES.name:
                rows = cohort.read_part(part)
                if not (kept := withdrawn.erase_samples(rows, sample_ids)).equals(rows):
                    replaced[part.path] = writer.rewrite_part(part, kept)
                if part in cohort.manifest.tables[SAMPLES.name] and (names := list_columns_with_ids(kept, sample_ids)):
                    message = "Left %s unchanged as measurements, although a value equals a withdrawn ID. %s"
                    log.warning(message, format_values(names), "If a column holds IDs, name it as in `relative_id`.")
            elif cohort.read_part(part, ["sample_id"]).select(is_withdrawn.any()).item():
                kept = cohort.read_part(part).filter(~is_withdrawn)
                is_dropped = kept.is_empty() and part.table_name == MISSING_RUNS.name  # That table is never empty.
                replaced[part.path] = None if is_dropped else writer.rewrite_part(part, kept)
        replaced |= _erase_orphaned_sites(cohort, writer, live_parts, is_withdrawn)
        manifest = cohort.manifest.apply_replacements(replaced)
        manifest = manifest.replace_fields(salt=withdrawn.salt, withdrawn=sorted(withdrawn.digests))
        return cls(cohort, replace(cohort, manifest=manifest), replaced)

    def commit_changes(self, writer: Transaction, tables: PartsByTable | None = None, **changes: Any) -> Snapshot:
        """Commit the erasure with `tables` and the manifest `changes`. Delete replaced parts and orphaned files."""
        base, view, manifest = self.base, self.view, self.view.manifest
        is_new = bool(self.replaced) or manifest.withdrawn != base.manifest.withdrawn
        if not is_new and not (manifest.withdrawn and has_garbage(base, writer)):
            return writer.commit(base, tables or {}, **changes) if tables or changes else base
        call_count = base.count_rows(CALLS.name) - view.count_rows(CALLS.name)
        if call_count and not tables:
            row = INTAKE.build_frame([{"delivery": manifest.snapshot + 1, "outcome": ERASED, "rows": call_count}])
            tables = {INTAKE.name: [*manifest.tables[INTAKE.name], writer.write_part(INTAKE, row)]}
        changes |= {"salt": manifest.salt, "withdrawn": manifest.withdrawn}
        cohort, _ = collect_garbage(base, writer, self.replaced, tables, **changes)
        if is_new:
            sample_count = base.count_rows(SAMPLES.name) - view.count_rows(SAMPLES.name)
            log.info("Erased %s samples and %s calls.", f"{sample_count:,}", f"{call_count:,}")
        return cohort


def _erase_orphaned_sites(
    cohort: Snapshot, writer: Transaction, parts: list[Part], is_withdrawn: pl.Expr
) -> Replacements:
    """Erase a study's cached sites of the VCFs whose samples have all withdrawn, which include their CNVs."""
    members = (cohort.read_part(part) for part in parts if part.table_name == BATCH_CALLSETS.name)
    callsets = pl.concat([BATCH_CALLSETS.build_frame([]), *members]).group_by("callset").agg(is_withdrawn.all())
    orphans = callsets.filter("sample_id")
    replaced: Replacements = {}
    for part in (part for part in parts if orphans.height and part.table_name == BATCH_SITES.name):
        if (kept := cohort.read_part(part).join(orphans, "callset", "anti")).height < part.rows:
            replaced[part.path] = writer.rewrite_part(part, kept)
    return replaced
