"""The state of a cohort's tables between a read and a commit."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from cnvscale.store.manifest import Part, PartsByTable
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction
from cnvscale.tables import CALLS, INTAKE, MISSING_GENOTYPES, MISSING_RUNS, SAMPLES, Table


@dataclass(frozen=True)
class CohortState:
    """An immutable, uncommitted version of a cohort. Calls and missing runs stay on disk, and the rest is in memory."""

    build: str | None
    samples: pl.DataFrame
    calls: list[Part]
    missing_runs: list[Part]
    missing_genotypes: pl.DataFrame
    intake: pl.DataFrame

    @classmethod
    def from_parts(cls, store: Snapshot, tables: PartsByTable) -> Self:
        """Load the state from the parts in `tables`. An empty mapping gives an empty cohort with no build."""
        samples, missing, intake = (read_table(store, tables, table) for table in (SAMPLES, MISSING_GENOTYPES, INTAKE))
        calls, runs = ([part for part in tables.get(table.name, []) if part.rows] for table in (CALLS, MISSING_RUNS))
        return cls(store.manifest.build if tables else None, samples, calls, runs, missing, intake)

    def add_outcomes(self, ingest_number: int, outcomes: Counter[str]) -> Self:
        """Append the row counts in `outcomes` to the `intake` table."""
        rows = [{"delivery": ingest_number, "outcome": name, "rows": count} for name, count in sorted(outcomes.items())]
        return replace(self, intake=pl.concat([self.intake, INTAKE.build_frame(rows)]))

    def has_same_data(self, other: Self) -> bool:
        """Compare all tables except `intake`."""
        has_same_parts = (self.calls, self.missing_runs) == (other.calls, other.missing_runs)
        has_same_calls = has_same_parts and self.missing_genotypes.equals(other.missing_genotypes)
        return has_same_calls and SAMPLES.conform_frame(self.samples).equals(SAMPLES.conform_frame(other.samples))

    def write_tables(self, writer: Transaction) -> PartsByTable:
        """Write the in-memory tables, and return the parts to commit."""
        return {
            SAMPLES.name: [writer.write_part(SAMPLES, self.samples)],
            CALLS.name: self.calls or [writer.write_part(CALLS, CALLS.build_frame([]))],
            MISSING_RUNS.name: self.missing_runs,
            INTAKE.name: [writer.write_part(INTAKE, self.intake)],
        } | write_table(writer, MISSING_GENOTYPES, self.missing_genotypes)


def read_table(store: Snapshot, tables: PartsByTable, table: Table) -> pl.DataFrame:
    """Concatenate the parts of `table` in `tables`. The frame is empty if there are none."""
    return pl.concat([store.read_part(part) for part in tables.get(table.name, [])] or [table.build_frame([])])


def write_table(writer: Transaction, table: Table, rows: pl.DataFrame) -> PartsByTable:
    """Write `rows` as the only part of `table`. An empty frame gives no part."""
    return {table.name: [writer.write_part(table, rows)] if rows.height else []}
