"""`export --format gwas-catalog`: write each trait's tests as CNV summary statistics for the GWAS Catalog."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.tabular.tsv import escape_formulas
from cnvscale.options.export import ExportOptions
from cnvscale.reporting.catalog_format import CatalogTable
from cnvscale.reporting.disclosure import suppress_small_counts
from cnvscale.reporting.model_differences import COMPARED_TABLES, has_small_count
from cnvscale.reporting.result_selection import TraitResult, select_results, validate_new_files
from cnvscale.store.files.local import open_atomic

log = logging.getLogger(__name__)

_DATA_SUFFIX, _METADATA_SUFFIX = ".tsv.gz", ".tsv.gz-meta.yaml"
_MIN_ROW_COUNT = 10_000
"""The Catalog's criterion for a genome-wide analysis."""


def export_files(options: ExportOptions) -> dict[str, Path]:
    """Write a data file and a metadata file for each selected analysis and trait, and return them by file name."""
    results = select_results(options, ("scan", "call-recurrent", "meta-analyze"))
    suffixes = _DATA_SUFFIX, _METADATA_SUFFIX
    path_pairs = [[options.out / (each.file_stem + suffix) for suffix in suffixes] for each in results]
    validate_new_files((path for pair in path_pairs for path in pair), options.overwrite)
    paths: dict[str, Path] = {}
    stems_by_warning: dict[str, list[str]] = {}
    for result, rows, pair in zip(results, _read_rows(results, options.min_count), path_pairs, strict=True):
        table = CatalogTable.from_results(rows, is_guarded=bool(result.summary["guarded"]))
        for warning in _list_warnings(result, table):
            stems_by_warning.setdefault(warning, []).append(result.file_stem)
        if table.rows.is_empty():
            for path in pair:  # An earlier export may have the rows that `min_count` now suppresses.
                path.unlink(missing_ok=True)
            continue
        _write_files(result, _drop_revealing_sample_counts(result, table, options.min_count), options.min_count, *pair)
        paths |= {path.name: path for path in pair}
    if not paths:
        remedy = f"Lower --min-count {options.min_count}" if options.min_count > 1 else "Scan with a larger --max-p"
        raise InputError(f"No selected test has an effect estimate to export. {remedy}, or select another --trait.")
    for warning, stems in stems_by_warning.items():
        log.warning("%s: %s", format_values(stems), warning)
    earlier = [path.name for path in options.out.glob(f"*{_METADATA_SUFFIX}") if path.name not in paths]
    if earlier and options.min_count > 1:
        names = sorted(name.removesuffix(_METADATA_SUFFIX) + _DATA_SUFFIX for name in earlier)
        log.warning("Earlier exports in %s may show small counts: %s.", options.out, format_values(names))
    return paths


def _read_rows(results: Sequence[TraitResult], min_count: int) -> Iterator[pl.DataFrame]:
    """Yield the rows of each result, less those that reveal a sample count from 1 to `min_count - 1`."""
    if min_count == 1:
        yield from (result.read_rows() for result in results)
        return
    store = results[0].store
    tables = suppress_small_counts({name: store.lazy(name) for name in COMPARED_TABLES if name in store}, min_count)
    partitions: dict[tuple[object, ...], pl.DataFrame] = {}
    for name in {result.table.name for result in results} & tables.keys():
        selected = tables[name].filter(
            pl.col("analysis").is_in({result.run.analysis for result in results}),
            pl.col("trait").is_in({result.trait for result in results}),
            pl.col("carriers").is_not_null(),
        )
        partitions |= selected.collect().partition_by("analysis", "trait", as_dict=True)
    for result in results:
        rows = partitions.pop((result.run.analysis, result.trait), result.table.build_frame([]))
        # The effect and p also reveal the non-carriers among the cases and controls, whose totals a row can lack.
        totals = {f"{group}_carriers": pl.lit(result.summary[f"{group}s"], pl.Int64) for group in ("case", "control")}
        counts = [*totals.values(), *(total - pl.col(name) for name, total in totals.items())]
        yield rows.filter(~has_small_count(counts, min_count))


def _drop_revealing_sample_counts(result: TraitResult, table: CatalogTable, min_count: int) -> CatalogTable:
    """Drop the optional column `n` if two of its values differ by a small count of missing genotypes."""
    counts = sorted({result.summary["people"], *table.rows["n"].unique()})
    is_revealing = any(larger - smaller < min_count for smaller, larger in pairwise(counts))
    return replace(table, rows=table.rows.drop("n")) if is_revealing else table


def _list_warnings(result: TraitResult, table: CatalogTable) -> Iterator[str]:
    if table.rows.is_empty():
        yield "not written, because no test has both an effect estimate and counts that --min-count allows."
        return
    if (max_p := result.run.options.get("max_p", 1)) < 1:
        yield f"--max-p {max_p:g} dropped tests, and the Catalog requires all. Run the analysis again with --max-p 1."
    elif table.rows.height < _MIN_ROW_COUNT:
        yield f"under {_MIN_ROW_COUNT:,} rows. The Catalog requires a genome-wide analysis of that many before QC."
    if table.rows["carriers"].min() == 1:
        yield "rows with one carrier are personal data, and the Catalog is public. --min-count omits them."
    if result.run.counts_withdrawn_samples:
        yield "the results count samples that have since withdrawn. Run the analysis again."


def _write_files(
    result: TraitResult, table: CatalogTable, min_count: int, data_path: Path, metadata_path: Path
) -> None:
    with open_atomic(data_path) as file:
        try:
            escape_formulas(table.rows.lazy()).sink_csv(
                file, separator="\t", null_value="NA", quote_style="never", compression="gzip", compression_level=1
            )
        except pl.exceptions.PolarsError as error:  # Polars wraps the OSError of a full disk.
            raise OSError(str(error).splitlines()[0]) from None
    with data_path.open("rb") as file:
        checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    metadata = {"data_file_name": data_path.name, "data_file_md5sum": checksum}
    metadata |= _build_metadata(result, table, min_count)
    with open_atomic(metadata_path) as file:  # A JSON value is valid YAML.
        file.writelines(f"{key}: {json.dumps(value, ensure_ascii=False)}\n".encode() for key, value in metadata.items())
    omitted = f" {table.omitted_count:,} tests with no estimate are omitted." if table.omitted_count else ""
    log.info(
        "Wrote %s: %s rows, with the effect size %s.%s", data_path, f"{table.rows.height:,}", table.effect, omitted
    )


def _build_metadata(result: TraitResult, table: CatalogTable, min_count: int) -> dict[str, Any]:
    """Return the known fields of the Catalog's metadata, under their names in GWAS-SSF."""
    summary = result.summary
    samples = {"sample_size": summary["people"], "case_control_study": table.effect == "odds_ratio"}
    if summary["cases"] is not None:
        samples |= {"case_count": summary["cases"], "control_count": summary["controls"]}
    terms = ",".join(filter(None, (summary["covariates"], summary["strata"]))).split(",")
    excluded_terms = {"", *(summary["dropped_covariates"] or "").split(",")}
    metadata = {
        "trait_description": [result.trait],
        "genome_assembly": result.store.build.name,
        "coordinate_system": "1-based",
        "samples": [samples],
        "sex": {"male": "M", "female": "F"}.get(summary["sex"]),
        "adjusted_covariates": [term for term in dict.fromkeys(terms) if term not in excluded_terms] or None,
        "analysis_software": f"cnvscale {result.run.versions['cnvscale']}",
        "is_harmonised": False,
        "is_sorted": True,
        "author_notes": " ".join(_list_notes(result, table, min_count)),
    }
    return {key: value for key, value in metadata.items() if value is not None}


def _list_notes(result: TraitResult, table: CatalogTable, min_count: int) -> Iterator[str]:
    """Yield what a reader of the file needs, and the Catalog's metadata has no field for."""
    summary, options = result.summary, result.run.options
    yield f"CNV analysis: {result.run.analysis}. Test: {summary['test']}. Primary effect size: {table.effect}."
    labels = {"case_value": "Trait value of a case", "transform": "Trait transformation", "condition": "Conditioned on"}
    labels["cohorts"] = "Cohorts"
    yield from (f"{label}: {summary[name]}." for name, label in labels.items() if summary[name])
    yield from table.list_notes()
    if options.get("one_sided") and table.effect == "odds_ratio":
        yield "p is one-sided, for an excess of carriers in cases."
    if (max_p := options.get("max_p", 1)) < 1:
        yield f"Incomplete: tests with p > {max_p:g} are omitted unless significant."
    if min_count > 1:
        yield f"Tests that would reveal a sample count from 1 to {min_count - 1} are omitted."
