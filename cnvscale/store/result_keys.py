"""Add and remove results by key, which is an analysis name and a trait."""

from collections.abc import Callable, Collection
from typing import Any

import polars as pl

from cnvscale.store.manifest import Part, PartsByTable, Run
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction
from cnvscale.tables import LOCUS_ANNOTATIONS, LOCUS_TABLES, QC, TABLES

_UNKEYED_COMMANDS = ("annotate", "screen train")
"""Their tables cannot be split by trait, so a run replaces the previous one entirely."""


class ResultEditor:
    """Builds the next snapshot of a format 2 results store."""

    def __init__(self, base: Snapshot, writer: Transaction) -> None:
        self._base, self._writer = base, writer
        self._runs = {run.id: run for run in base.manifest.runs}
        self._tables = {name: list(parts) for name, parts in base.manifest.tables.items() if name != QC.name}
        self._added: PartsByTable = {}
        qc = base[QC.name] if QC.name in base else QC.build_frame([])
        self._qc_by_run = {run.id: select_qc_rows(qc, run) for run in base.manifest.runs}

    def add_run(self, run: Run, tables: PartsByTable, qc: pl.DataFrame) -> None:
        """Add a run that replaces any earlier results with its keys."""
        for earlier in [other for other in self._runs.values() if other.analysis == run.analysis]:
            self.remove_results(earlier, None if run.command in _UNKEYED_COMMANDS else set(run.traits))
        # Rows without a trait cannot be told apart by key, so those of the analysis's latest run are kept.
        # An earlier run that loses them is out of date for its study.
        earlier_ids = {other.id for other in self._runs.values() if other.analysis == run.analysis}
        for name in (name for name in tables if name in self._tables and "trait" not in TABLES[name].schema):
            self._tables[name] = [part for part in self._tables[name] if part.run_id not in earlier_ids]
            self._runs |= {run_id: self._runs[run_id].replace_fields(key=None) for run_id in earlier_ids}
        self._runs[run.id], self._qc_by_run[run.id], self._added = run, qc, tables
        for name, parts in tables.items():
            self._tables[name] = [*self._tables.get(name, []), *parts]

    def remove_results(self, run: Run, traits: Collection[str] | None = None) -> None:
        """Remove a run's results for these traits, or for all, together with the annotations of their loci."""
        removed = set(run.traits if traits is None else traits).intersection(run.traits)
        if run.id not in self._runs or (run.traits and not removed):
            return
        if remaining := [trait for trait in run.traits if trait not in removed]:
            self._remove_rows(run, removed, pl.lit(True))
            self._runs[run.id] = run.replace_fields(traits=remaining, key=None)
        else:
            del self._runs[run.id]
            self._map_parts(lambda part: None if part.run_id == run.id else part)
        annotation = next((other for other in self._runs.values() if other.command == "annotate"), None)
        if annotation and any(table.name in run.tables for table in LOCUS_TABLES):
            self._remove_rows(annotation, removed, pl.col("analysis") == run.analysis)
            self._runs[annotation.id] = annotation.replace_fields(key=None)
            if not any(part.rows for part in self._tables.get(LOCUS_ANNOTATIONS.name, [])):
                self.remove_results(annotation)

    def _remove_rows(self, run: Run, traits: set[str], condition: pl.Expr) -> None:
        def filter_part(part: Part) -> Part | None:
            if part.run_id != run.id or traits.isdisjoint(part.traits):
                return part
            if run.traits and traits.issuperset(part.traits):
                return None
            rows = self._base.read_part(part).filter(~(pl.col("trait").is_in(traits) & condition))
            return self._writer.rewrite_part(part, rows)

        self._map_parts(filter_part)

    def _map_parts(self, transform: Callable[[Part], Part | None]) -> None:
        self._tables = {name: list(filter(None, map(transform, parts))) for name, parts in self._tables.items()}

    def commit(self, **changes: Any) -> Snapshot:
        """Commit, with rows ordered by key so that they do not depend on the order of the runs."""
        runs = sorted(self._runs.values(), key=lambda run: (run.analysis, min(run.traits, default="")))
        ranks: dict[str | None, int] = {run.id: rank for rank, run in enumerate(runs)}
        tables: PartsByTable = {QC.name: []}
        for name, parts in self._tables.items():
            parts = sorted(parts, key=lambda part: ranks[part.run_id])
            fills_directory = parts in (self._base.manifest.tables.get(name), self._added.get(name))
            tables[name] = parts if fills_directory else self._writer.link_parts(self._base, parts)
        if (qc := self._merge_qc(runs)).height:
            tables[QC.name] = [self._writer.write_part(QC, qc)]
        return self._writer.commit(self._base, tables, runs=runs, **changes)

    def _merge_qc(self, runs: list[Run]) -> pl.DataFrame:
        """List each analysis's distinct QC sequences. `traits` distinguishes them where there are several."""
        sequences: dict[str, dict[tuple[Any, ...], list[str]]] = {}
        for run in runs:
            if rows := tuple(self._qc_by_run[run.id].drop("traits").iter_rows()):
                sequences.setdefault(run.analysis, {}).setdefault(rows, []).extend(run.traits)
        merged = [
            (*row, ",".join(traits) if len(distinct) > 1 else None)
            for distinct in sequences.values()
            for rows, traits in distinct.items()
            for row in rows
        ]
        return pl.DataFrame(merged, QC.schema, orient="row")


def select_qc_rows(qc: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Return one run's rows of the `qc` table."""
    lists_trait = pl.format(",{},", "traits").str.contains(f",{min(run.traits, default='')},", literal=True)
    return qc.filter(lists_trait.fill_null(True), analysis=run.analysis)
