"""`info`: summarize a store."""

import polars as pl

from cnvscale.options.ingest import InfoOptions
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import CALLS, INTAKE, MISSING_RUNS, SAMPLES, TRAITS


def run_command(options: InfoOptions) -> dict[str, pl.DataFrame]:
    """Return the sections of the summary, by title."""
    store = Snapshot.open(options.store)
    is_cohort = store.manifest.kind == "cohort"
    # A cohort's tables span ingest batches, so they have no single directory.
    directories = {} if is_cohort else {name: str(store.get_table_location(name)) for name in store}
    tables = [{"table": name, "rows": store.count_rows(name), "directory": directories.get(name)} for name in store]
    runs = [
        (run.command, f"{run.finished:%F %R} UTC", run.versions["cnvscale"], None if is_cohort else run.analysis)
        for run in store.manifest.runs
    ]
    run_table = pl.DataFrame(runs, ["command", "finished", "version", "analysis"], orient="row")
    header = store.manifest.model_dump(include={"kind", "build", "snapshot", "format_version"})
    summary = {"store": pl.DataFrame([header]), "tables": pl.DataFrame(tables), "runs": run_table}
    if is_cohort:
        return summary | _summarize_cohort(store)
    return summary | ({"traits": store[TRAITS.name].drop("strata")} if TRAITS.name in store else {})


def _summarize_cohort(cohort: Snapshot) -> dict[str, pl.DataFrame]:
    samples, calls, group_columns = cohort[SAMPLES.name], cohort.lazy(CALLS.name), ["sex", "assayed_chromosomes"]
    # Two queries: distinct IDs can be streamed, but in one query with a median they would all be held in memory.
    carrier_counts = calls.select("type", "sample_id").unique().group_by("type").agg(people=pl.len()).collect()
    median_length = (pl.col("end") - pl.col("start")).median().cast(pl.Int64)
    call_counts = calls.group_by("type").agg(calls=pl.len(), median_length=median_length).collect()
    columns = [{"column": column.name, "type": str(column.dtype), "missing": column.null_count()} for column in samples]
    summary = {
        "people": samples.group_by(group_columns).agg(people=pl.len()).sort(group_columns, nulls_last=True),
        "sample columns": pl.DataFrame(columns),
        "calls": call_counts.join(carrier_counts, "type")["type", "calls", "people", "median_length"].sort("type"),
        "input rows": cohort[INTAKE.name].group_by("outcome").agg(pl.sum("rows")).sort("outcome"),
    }
    if MISSING_RUNS.name in cohort:
        by_sample = cohort.lazy(MISSING_RUNS.name).group_by("type", "sample_id").len("runs")
        summary["missing runs"] = by_sample.group_by("type").agg(pl.sum("runs"), people=pl.len()).sort("type").collect()
    return summary
