"""Print the result of a command."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from cnvscale.formats.tabular.tsv import escape_formulas
from cnvscale.genome.intervals import format_region_column
from cnvscale.store.manifest import Run
from cnvscale.store.snapshot import Snapshot

_MAX_SUMMARY_ROWS = 10
_MAX_TERMINAL_ROWS = 200
_TRAIT_COLUMNS = ("trait", "test", "people", "cases", "tests", "p_threshold", "significant")
_TEST_COLUMNS = "type carriers case_carriers odds_ratio hazard_ratio beta p p_fwer"
_COHORT_COLUMNS = "cohorts p_heterogeneity"
_SUMMARIES = {
    "loci": ("Loci", f"trait name intervals cnv region {_TEST_COLUMNS} p_study cnv_carriers cnv_p {_COHORT_COLUMNS}"),
    "peaks": ("Peaks", f"trait region {_TEST_COLUMNS}"),
    "regions": ("Regions", f"trait name region {_TEST_COLUMNS}"),
    "sex_differences": ("Sex differences", "trait region type male_beta female_beta p p_fwer"),
    "burden": ("Burden", "trait type measure case_mean control_mean beta p"),
    "recurrent_cnvs": (
        "Recurrent CNVs",
        "trait cnv sample_count carriers frequency frequency_lower frequency_upper case_carriers odds_ratio "
        f"hazard_ratio beta p p_fwer prevalence penetrance {_COHORT_COLUMNS}",
    ),
    "deep_loci": ("Selected loci", "trait region type stability case_carriers control_carriers p"),
    "deep_metrics": ("Held-out metrics", "trait model auc auc_lower auc_upper auc_gain accuracy"),
    "paths": (
        "Paths",
        "trait cnv gene relation correlation score p p_fwer indirect_effect indirect_lower indirect_upper",
    ),
    "path_cnvs": ("CNVs by evidence", "trait cnv evidence score"),
    "screen_metrics": ("Held-out metrics (research use only)", "model accuracy recall false_positive_rate ppv_lower"),
    "screen_calls": (
        "Calls (research use only)",
        "sample_id call probability plain_call imbalance mosaic_fraction reason",
    ),
    "locus_annotations": ("Annotated loci", "analysis trait region type cytoband coding_genes disorder best_covered"),
    "enrichment": ("Enrichment", "analysis type gene_set description shared_genes p_matched fdr_matched"),
    "gene_sets": ("Gene sets", "trait gene_set type carriers beta p fdr p_variance"),
    "burden_regions": ("Regions", "trait name region type carriers beta p p_variance"),
}
"""The title and the columns of each table's summary."""
_SORT_KEYS = {
    "enrichment": pl.col("p_matched"),
    **dict.fromkeys(["gene_sets", "burden_regions"], pl.min_horizontal("^p(_variance)?$")),
    "paths": -pl.col("score"),
    "path_cnvs": -pl.col("evidence"),
    "recurrent_cnvs": pl.struct(pl.col("p").fill_null(2), -pl.col("carriers")),
    "screen_calls": -pl.col("probability").fill_null(0.5),
}
_REGION_LABELS = ("region", "name", "locus", "model", "analysis", "trait")
_ABBREVIATIONS = {
    "case_carriers": "cases",
    "odds_ratio": "OR",
    "hazard_ratio": "HR",
    "p_heterogeneity": "p_het",
    "indirect_effect": "indirect",
    "indirect_lower": "lower",
    "indirect_upper": "upper",
}


def print_result(command_name: str, result: Any, start_time: datetime) -> None:
    """Print the result of a command that began at `start_time`, or a summary of it, to standard output."""
    if command_name in ("query", "diff"):
        _print_rows(result)
    elif command_name == "list-carriers":
        _print_carriers(result)
    elif command_name == "info":
        _print_sections(result)
    elif command_name != "run" and isinstance(result, Snapshot) and result.manifest.kind == "results":
        *earlier_runs, latest_run = sorted(result.manifest.runs, key=lambda run: run.finished)
        # `meta-analyze` commits a run for each unit.
        runs = [run for run in earlier_runs if run.command == "meta-analyze" and run.finished >= start_time]
        for run in (*runs, latest_run):
            if runs:
                print(f"\n== {run.analysis} ==")
            _print_sections(_summarize_run(result, run))
    sys.stdout.flush()


def _summarize_run(results: Snapshot, run: Run) -> dict[str, pl.DataFrame]:
    """Return the top rows of each table that `run` wrote, by title."""
    manifest = results.manifest.map_parts(lambda part: part if part.run_id == run.id else None)
    results = replace(results, manifest=manifest)
    sections = {}
    if "traits" in results:
        traits = results.traits.sort("significant", descending=True, maintain_order=True)
        sections["Traits"] = traits.select(_TRAIT_COLUMNS).head(_MAX_SUMMARY_ROWS)
    for table, (title, columns) in _SUMMARIES.items():
        if table in run.tables:
            if (row_count := results.count_rows(table)) > _MAX_SUMMARY_ROWS and table != "burden":
                title += f" (the first {_MAX_SUMMARY_ROWS} of {row_count:,})"
            sections[title] = _select_top_rows(results, table, columns)
    if {"loci", "segments"} <= set(run.tables) and not results.count_rows("loci"):
        sections["Top segments (none is significant)"] = _select_top_rows(results, "segments", _SUMMARIES["loci"][1])
    return sections


def _select_top_rows(results: Snapshot, table: str, columns: str) -> pl.DataFrame:
    query = results.lazy(table).filter(size="any") if table == "burden" else results.lazy(table)
    key = _SORT_KEYS.get(table, pl.col("p") if "p" in columns.split() else None)
    rows = (query if key is None else query.sort(key, maintain_order=True, nulls_last=True)).head(10_000).collect()
    if table in ("segments", "sex_differences"):  # Adjacent segments repeat one signal.
        rows = rows.unique(["trait", "chrom", "type"], keep="first", maintain_order=True)
    rows = rows.head(_MAX_SUMMARY_ROWS)
    rows = rows.with_columns(region=format_region_column()) if "chrom" in rows else rows
    rows = rows.select(name for name in columns.split() if name in rows)
    if "odds_ratio" in rows:
        rows = rows.with_columns(pl.when(pl.all_horizontal(pl.col("^(odds|hazard)_ratio$").is_null())).then("beta"))
    return rows.rename(_ABBREVIATIONS, strict=False)


def _print_sections(sections: Mapping[str, pl.DataFrame]) -> None:
    for title, rows in sections.items():
        print(f"\n{title[0].upper()}{title[1:]}{': none' * rows.is_empty()}")
        if not rows.is_empty():
            _print_table(rows.select(column for column in rows if column.null_count() < len(column)))


def _print_table(rows: pl.DataFrame) -> None:
    from rich import box, console, table, text

    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, dtype in rows.schema.items():
        grid.add_column(text.Text(name), justify="right" if dtype.is_numeric() else "left", overflow="fold")
    for row in rows.iter_rows():
        grid.add_row(*(text.Text(_format_value(value)) for value in row))
    console.Console(width=None if sys.stdout.isatty() else 1000).print(grid)


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else "".join(char if char.isprintable() else " " for char in str(value))


def _print_carriers(carriers: pl.DataFrame) -> None:
    carriers = carriers.with_columns(pl.col("start") + 1)
    if sys.stdout.isatty() and carriers.height:  # Leave room: state once what the rows say of their region.
        labels = [name for name in _REGION_LABELS if name in carriers and carriers[name].n_unique() == 1]
        print(", ".join(f"{name}: {_format_value(carriers[0, name])}" for name in labels if carriers[0, name]))
        carriers = carriers.drop(labels)
    _print_rows(carriers)


def _print_rows(rows: pl.DataFrame) -> None:
    if sys.stdout.isatty():
        _print_table(rows.head(_MAX_TERMINAL_ROWS))
        if rows.height > _MAX_TERMINAL_ROWS:
            print(f"{_MAX_TERMINAL_ROWS} of {rows.height:,} rows. Redirect the output to a file to get all rows.")
    else:
        rows = escape_formulas(rows.lazy()).collect()
        sys.stdout.write(rows.clear().write_csv(separator="\t"))
        sys.stdout.writelines(
            chunk.write_csv(separator="\t", include_header=False) for chunk in rows.iter_slices(100_000)
        )
