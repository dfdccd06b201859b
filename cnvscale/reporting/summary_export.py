"""`export --format summary`: each trait's score statistics, for `meta-analyze`."""

import logging
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.summaries import NULL_MEMBER, SUFFIX, SummaryManifest, write_summary
from cnvscale.options.export import ExportOptions
from cnvscale.options.genes import OVERLAP_LABELS
from cnvscale.options.models import DEFAULT_TYPES, MODEL_TYPES
from cnvscale.reporting.result_selection import TraitResult, select_results, validate_new_files
from cnvscale.store.checksums import compute_checksum
from cnvscale.store.files.local import open_atomic
from cnvscale.store.files.sources import compute_text_digest
from cnvscale.store.manifest import Run
from cnvscale.tables import NULL_DISTRIBUTIONS, RECURRENT_CNVS, SCORE_COLUMNS, SEGMENTS

log = logging.getLogger(__name__)

SUMMARIZED_COMMANDS = "scan", "call-recurrent"
_COUNT_COLUMNS = "start", "end", "carriers", "case_carriers"
_SUBGROUP_ROLES = "keep", "remove", "phenotypes"


def export_files(options: ExportOptions) -> dict[str, Path]:
    """Write a summary of each selected trait and analysis."""
    if options.min_count > 1:
        raise InputError(
            f"--format summary cannot be used with --min-count {options.min_count}: omitting the rare CNVs of one "
            "cohort would bias the sum over cohorts. Share the summary under a data access agreement, or run "
            "`meta-analyze` where this cohort is held and export its results with --min-count."
        )
    paths = write_summaries(select_results(options, SUMMARIZED_COMMANDS), options.out, options.overwrite)
    log.info("Wrote %s to %s.", f"{len(paths):,} summaries" if len(paths) > 1 else paths[0].name, options.out)
    log.warning(
        "A summary has no sample ID, but it is personal data: a row with one carrier gives that person's breakpoints "
        "and trait. Share it only as you would share the calls."
    )
    return {path.name: path for path in paths}


def write_summaries(results: Sequence[TraitResult], directory: Path, overwrite: bool) -> list[Path]:
    """Write one file for each result, after checking that all of them are complete."""
    for result in results:
        _validate_result(result)
    paths = [directory / (result.file_stem + SUFFIX) for result in results]
    validate_new_files(paths, overwrite)
    for result, path in zip(results, paths, strict=True):
        tables = _build_tables(result)
        with open_atomic(path) as file:
            write_summary(file, _build_manifest(result, tables), tables)
    return paths


def _validate_result(result: TraitResult) -> None:
    run, label = result.run, f"{result.trait!r} in `{result.run.analysis}`"
    label += "" if result.store.temporary else f" of {result.store.root}"
    max_p, test_count = run.options.get("max_p", 1), result.summary["tests"]
    if max_p < 1 and (row_count := result.read_rows().height) < test_count:
        raise InputError(
            f"--max-p {max_p:g} kept {row_count:,} of the {test_count:,} rows of {label}, and a summary needs all of "
            "them. Run `cnvscale scan` again with --max-p 1, and then export."
        )
    if result.read_rows(NULL_DISTRIBUTIONS).is_empty() and test_count:
        raise InputError(
            f"The results lack the null distribution of {label}, because they predate summaries or a withdrawal "
            f"removed it. Run `cnvscale {run.command}` again{' with --max-p 1' * (max_p < 1)}, and then export."
        )


def _build_tables(result: TraitResult) -> dict[str, pl.DataFrame]:
    rows, nulls = result.read_rows(), result.read_rows(NULL_DISTRIBUTIONS).drop("trait", "analysis")
    keys = [] if result.table is SEGMENTS else ["name", "gene_id"]
    if result.table is RECURRENT_CNVS:
        rows, keys = rows.filter(pl.col("sample_count") > 0).rename({"cnv": "name"}), ["name", "rule", "case_count"]
        # A chromosome with no call has no model, but its samples still count towards the frequencies.
        others = (
            rows.join(nulls, "chrom", how="anti").group_by("chrom", maintain_order=True).agg(pl.max("sample_count"))
        )
        nulls = pl.concat([nulls, others.join(nulls.head(1).drop(others.columns), how="cross")], how="diagonal")
        zeros = pl.col("score", "score_variance", "leverage", "neg_log10_p").fill_null(0)
        rows = rows.with_columns(zeros, pl.col("skewness").fill_null(1))
    rows = rows.select(
        "chrom",
        pl.col("type").cast(pl.Enum(MODEL_TYPES.values())),
        pl.col(*_COUNT_COLUMNS, "sample_count").cast(pl.Int32),
        *keys,
        pl.col("neg_log10_p", "beta", "se").cast(pl.Float32),
        *(column.name for column in SCORE_COLUMNS),
    )
    by_chromosome = rows.partition_by("chrom", as_dict=True, include_key=False)
    empty = rows.clear().drop("chrom")
    tables = {NULL_MEMBER: nulls.drop("new_carriers")}
    for chrom, counts in zip(nulls["chrom"], nulls["new_carriers"], strict=True):
        # Without the counts, rows are taken to share no carrier, which makes the correction stricter.
        tables[chrom] = by_chromosome.get((chrom,), empty).with_columns(
            new_carriers="carriers" if counts is None else counts
        )
    return tables


def _build_manifest(result: TraitResult, tables: dict[str, pl.DataFrame]) -> SummaryManifest:
    run, row, options = result.run, result.summary, result.run.options
    chromosomes = {name: rows for name, rows in tables.items() if name != NULL_MEMBER}
    counts = (rows.select(_COUNT_COLUMNS).fill_null(0).to_numpy().tobytes() for rows in chromosomes.values())
    counts_digest = compute_text_digest(str(row["people"]), str(row["cases"]), *map(compute_checksum, counts))
    # An input from memory has no checksum, so the carrier counts identify the samples that it selected.
    subgroup = [f"{each.role} {each.sha256 or counts_digest}" for each in run.inputs if each.role in _SUBGROUP_ROLES]
    subgroup += [str(options["where"])] if "where" in options else []
    cohort_digest = next((each.sha256 for each in run.inputs if each.role.startswith("cohort")), None)
    fields: dict[str, Any] = {name: row[name] for name in ("trait", "case_value", "transform", "test", "covariates")}
    return SummaryManifest(
        cnvscale_version=version("cnvscale"),
        build=result.store.build.name,
        analysis=run.analysis,
        unit=_get_unit(result),
        rule=_get_rule(run, row),
        types=[MODEL_TYPES[name] for name in options["models"]] if "models" in options else list(DEFAULT_TYPES),
        kind="survival" if row["exit_time"] else "binary" if row["cases"] else "quantitative",
        sample_count=row["people"],
        case_count=row["cases"],
        is_guarded=row["guarded"],
        row_counts={name: rows.height for name, rows in chromosomes.items()},
        cohort_digest=cohort_digest,
        subgroup_digest=compute_text_digest(cohort_digest or "", *subgroup) if subgroup else None,
        counts_digest=counts_digest,
        **fields,
    )


def _get_unit(result: TraitResult) -> Any:
    if result.table in (SEGMENTS, RECURRENT_CNVS):
        return "segments" if result.table is SEGMENTS else "recurrent"
    if any(source.role == "genes" for source in result.run.inputs):
        return OVERLAP_LABELS.get(result.run.options["gene_overlap"], "genes")
    return "windows" if "windows" in result.run.options else "regions"


def _get_rule(run: Run, row: dict[str, Any]) -> dict[str, str]:
    rule = {name: run.options.get(name) for name in ("min_overlap", "windows", "window_step")}
    rule |= {"condition": row["condition"], "definitions": any(each.role == "definitions" for each in run.inputs)}
    return {name: str(value).lower() for name, value in rule.items() if value}
