"""Commit a run's tables to a results store, beside the results with other keys."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import polars as pl

from cnvscale.errors import InputError
from cnvscale.genome.builds import Build
from cnvscale.locations import Location
from cnvscale.options.base import Options, format_flag
from cnvscale.options.names import NameOptions
from cnvscale.store.layout import WORK_DIRECTORY, generate_id
from cnvscale.store.manifest import Input, Part, PartsByTable, Run
from cnvscale.store.provenance import describe_run, list_changed_options
from cnvscale.store.result_keys import ResultEditor
from cnvscale.store.result_upgrade import upgrade_results
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import CommitConflict, Transaction, open_transaction
from cnvscale.tables import QC, SKIPPED_TRAITS, TABLES, TRAITS, Table

log = logging.getLogger(__name__)

SUMMARY_TABLES = (TRAITS, SKIPPED_TRAITS, QC)
"""Tables with a few rows per trait, which the driver writes as one part."""


active_study_step: ContextVar[dict[str, Any] | None] = ContextVar("active_study_step", default=None)
"""While a study runs a command, the `study`, `key` and `step_run_count` fields of its `Run`."""


def conform_results(table: Table, rows: pl.DataFrame, analysis: str) -> pl.DataFrame:
    """Conform `rows` to `table`, and set their analysis name. Annotations keep the analysis name of their loci."""
    if "analysis" not in rows or "method" not in table.schema:
        rows = rows.with_columns(analysis=pl.lit(analysis))
    return table.conform_frame(rows)


class ResultStore:
    """The partitions of one run. Committing them replaces only this analysis's results for the same traits."""

    def __init__(self, base: Snapshot, writer: Transaction, analysis: str, build: str | None) -> None:
        self._base, self.writer, self.analysis, self._build = base, writer, analysis, build
        self._run_id = generate_id()
        self._parts: PartsByTable = defaultdict(list)
        self._summaries: dict[Table, list[pl.DataFrame]] = {TRAITS: [], SKIPPED_TRAITS: [], QC: []}
        self._empty_tables: dict[Table, pl.DataFrame] = {}
        """Each gets an empty part only if it has no other at the commit."""

    @property
    def work_directory(self) -> Location:
        """The directory for checkpoints."""
        return self._base.root / WORK_DIRECTORY

    def validate_single_trait(self, trait: str) -> None:
        """For a command whose tables hold one trait, raise if they hold another that no study is replacing."""
        earlier = self._base.manifest.find_run(self.analysis)
        if earlier is None or (earlier.study is not None and active_study_step.get()):
            return
        for other in self._base[TRAITS.name].filter(pl.col("trait") != trait, analysis=self.analysis)["trait"]:
            raise InputError(
                f"{self._base.root} holds the `{self.analysis}` model of {other!r}, and can hold only one. "
                f"Use another --out for {trait!r}."
            )

    def write_partition(self, table: Table, rows: pl.DataFrame) -> None:
        """Write `rows` as the next part of `table`. Rows of `SUMMARY_TABLES` are buffered until the commit."""
        rows = conform_results(table, rows, self.analysis)
        if table in SUMMARY_TABLES:
            self._summaries[table].append(rows)
        elif rows.is_empty():
            self._empty_tables[table] = rows
        else:
            self.add_part(self.writer.write_part(table, rows))

    def write_partitions(self, tables: Mapping[Table, pl.DataFrame]) -> None:
        """Write one partition of each table."""
        for table, rows in tables.items():
            self.write_partition(table, rows)

    def read_summary(self, table: Table) -> pl.DataFrame:
        """Return this run's rows so far of one of `SUMMARY_TABLES`."""
        return pl.concat([table.build_frame([]), *self._summaries[table]])

    def add_part(self, part: Part) -> None:
        """Append a part that was written within this store's transaction to its table."""
        self._parts[part.table_name].append(part.replace_fields(run_id=self._run_id))

    def commit_partitions(self, options: Options, inputs: list[Input]) -> Snapshot:
        """Commit the partitions, with `options` and `inputs` as their provenance, and return the new snapshot."""
        for empty_table, rows in self._empty_tables.items():
            if empty_table.name not in self._parts:
                self.add_part(self.writer.write_part(empty_table, rows))
        table_names = list(self._parts)
        if self._summaries[TRAITS]:
            self.add_part(self.writer.write_part(TRAITS, pl.concat(self._summaries[TRAITS])))
        if (skipped := self.read_summary(SKIPPED_TRAITS)).height:
            self.add_part(self.writer.write_part(SKIPPED_TRAITS, skipped))
        traits = {trait for parts in self._parts.values() for part in parts for trait in part.traits}
        run = describe_run(options.command_name, options, inputs).replace_fields(
            id=self._run_id,
            analysis=self.analysis,
            traits=[] if options.command_name == "annotate" else sorted(traits),
            tables=table_names,
            **(active_study_step.get() or {}),
        )
        for step in self.read_summary(QC)["step"]:
            if step.startswith("--where "):
                run = run.replace_fields(options=run.options | {"where": step.removeprefix("--where ")})
        results = self._commit_run(run, options)
        for table in [] if results.temporary else [*self._parts, *[QC.name] * bool(self._summaries[QC])]:
            if not TABLES[table].is_internal:
                log.info("Wrote %s: %s", table, results.get_table_location(table))
        return results

    def _commit_run(self, run: Run, options: Options) -> Snapshot:
        changes: dict[str, Any] = {}
        if run.command.startswith("screen") and (source := getattr(options, "withdrawn_from", None)):
            cohort = Snapshot.open(source, "cohort").manifest  # `screen predict` reads the withdrawals from here.
            changes = {"salt": cohort.salt, "withdrawn": cohort.withdrawn}
        # After a garbage collection, the files written so far may have been deleted.
        while (base := self._base.open_latest()).manifest.swept == self._base.manifest.swept:
            with suppress(CommitConflict):  # Another run has just finished: retry, to keep its results too.
                editor = ResultEditor(upgrade_results(_validate_build(base, self._build)), self.writer)
                editor.add_run(run, self._parts, self.read_summary(QC))
                results = editor.commit(build=self._build or base.manifest.build, **changes)
                _log_replaced_results(base, results, run, options)
                return results
        raise CommitConflict(base.root)


def _log_replaced_results(base: Snapshot, results: Snapshot, run: Run, options: Options) -> None:
    """Warn if a manual run replaced results that had other options, which `--name` would have kept."""
    if not isinstance(options, NameOptions) or run.study is not None:
        return
    traits_by_run = {each.id: each.traits for each in results.manifest.runs}
    replaced = [each for each in base.manifest.runs if traits_by_run.get(each.id) != each.traits]
    # A run with traits has the counts of one without, and options that the latter cannot take.
    earlier_runs = (each for each in replaced if each.analysis == run.analysis and (each.traits or not run.traits))
    names = {name for each in earlier_runs for name in list_changed_options(each, run, options)} - {"trait", "name"}
    if names:
        log.warning(
            f"This replaced results of `{run.analysis}` that had another {', '.join(map(format_flag, sorted(names)))}. "
            "To keep both, give one of the runs a --name."
        )


def _validate_build(results: Snapshot, build: str | None) -> Snapshot:
    if build and results.manifest.build not in (None, build):
        raise InputError(f"{results.root} holds results on {results.manifest.build}, not {build}. Use another --out.")
    return results


@contextmanager
def open_result_store(out: Location | Snapshot | None, analysis: str, build: Build | None) -> Iterator[ResultStore]:
    """Open the results at `out`, or a temporary store, for one run. Uncommitted partitions are deleted on exit."""
    base = out if isinstance(out, Snapshot) else Snapshot.open_or_empty(out, "results")
    build_name = build.name if build else None
    with open_transaction(_validate_build(base, build_name)) as writer:
        yield ResultStore(base, writer, analysis, build_name)
