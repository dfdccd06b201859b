"""Read results of store format 1 with their analysis keys, and rewrite them as format 2 before they change."""

import polars as pl

from cnvscale.store.manifest import Part, PartsByTable, Run
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import open_transaction
from cnvscale.tables import ANALYSIS, DEFAULT_ANALYSES, LOCUS_TABLES, QC, TABLES, TRAITS


def scan_keyed_table(results: Snapshot, table_name: str) -> pl.LazyFrame:
    """Scan a result table with all the columns of the current format."""
    rows = results.lazy(table_name)
    if results.manifest.format_version > 1:
        return rows
    rows = _add_keys(results, results.manifest.tables[table_name][0], rows)
    return rows.match_to_schema(TABLES[table_name].schema, missing_columns="insert", extra_columns="ignore")


def read_locus_tables(results: Snapshot) -> dict[str, pl.DataFrame]:
    """Read the stored tables of loci, each with `method` and `analysis` columns."""
    tables = {}
    for name in (table.name for table in LOCUS_TABLES if table.name in results):
        rows = scan_keyed_table(results, name).with_columns(method=pl.lit(name)).collect()
        tables[name] = rows if ANALYSIS.name in rows else rows.with_columns(analysis=pl.lit(DEFAULT_ANALYSES[name]))
    return tables


def _add_keys(results: Snapshot, part: Part, rows: pl.LazyFrame) -> pl.LazyFrame:
    table = TABLES[part.table_name]
    if table in (QC, TRAITS) or ANALYSIS not in table.columns:
        return rows
    if "method" in table.schema:
        return rows.with_columns(analysis=pl.col("method").replace(DEFAULT_ANALYSES))
    analysis = next(run.analysis for run in results.manifest.runs if run.id == part.run_id)
    return rows.with_columns(analysis=pl.lit(analysis))


def upgrade_results(store: Snapshot) -> Snapshot:
    """Commit format 1 results as a format 2 snapshot with the same rows. Return any other store unchanged."""
    if store.manifest.format_version > 1 or store.manifest.kind != "results":
        return store
    names = {run.analysis: _get_default_name(run) for run in store.manifest.runs}
    run_ids = {names[run.analysis]: run.id for run in store.manifest.runs}
    tables: PartsByTable = {name: [] for name in store}
    with open_transaction(store) as writer:
        for part in store.manifest.iterate_parts():
            table, rows = TABLES[part.table_name], _add_keys(store, part, store.read_part(part).lazy()).collect()
            if ANALYSIS in table.columns:
                rows = rows.with_columns(pl.col(ANALYSIS.name).replace(names))
            # Every part is rewritten, so that it has the same columns as the parts that later runs add.
            for group in rows.partition_by(ANALYSIS.name) if table is TRAITS else [rows]:
                run_id = run_ids[group[0, ANALYSIS.name]] if table is TRAITS else part.run_id
                tables[table.name].append(writer.write_part(table, group).replace_fields(run_id=run_id))
        runs = []
        for run in store.manifest.runs:
            if parts := [part for parts in tables.values() for part in parts if part.run_id == run.id]:
                traits = {trait for part in parts for trait in part.traits if run.command != "annotate"}
                runs.append(run.replace_fields(analysis=names[run.analysis], traits=sorted(traits)))
        return writer.commit(store, tables, runs=runs)


def _get_default_name(run: Run) -> str:
    """Format 1 stored scans of genes, windows and regions under one name."""
    if run.analysis != "scan regions":
        return run.analysis
    if any(source.role == "genes" for source in run.inputs):
        return "scan genes"
    return "scan windows" if "windows" in run.options else run.analysis
