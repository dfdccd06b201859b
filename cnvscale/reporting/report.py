"""Build the HTML report from a results store."""

import base64
import io
import logging
import re
from pathlib import Path
from typing import Any

import matplotlib
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from cnvscale.errors import InputError, format_values
from cnvscale.reporting.adjustments import list_adjustments
from cnvscale.reporting.changes import compute_locus_changes
from cnvscale.reporting.content import ReportData
from cnvscale.reporting.disclosure import suppress_small_counts
from cnvscale.reporting.genotype_text import describe_carriers, describe_models
from cnvscale.reporting.sections import build_sections
from cnvscale.reporting.style import RC_PARAMS, truncate_text
from cnvscale.store.files.local import create_directory, open_atomic
from cnvscale.store.result_upgrade import read_locus_tables, scan_keyed_table
from cnvscale.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_MAX_TABLE_ROWS, _PNG_DPI, _PDF_DPI = 1000, 130, 300
_SUPPRESSIBLE_SECTIONS = (
    "loci|effects-by-cohort|genome-wide-association|across-the-genome|genes-and-regions|cnvdeep|trisomy-screen"
)
"""The file name prefixes, in this and earlier versions, of the sections that have fewer figures under --min-count."""


def write_report(results: Snapshot, path: Path, min_count: int = 1, figure_directory: Path | None = None) -> None:
    """Write the page to `path` and, if `figure_directory` is given, each figure as a PDF."""
    page, pdfs = render_report(results, min_count, with_pdfs=figure_directory is not None)
    if figure_directory:
        _write_figures(pdfs, figure_directory, min_count)
    with open_atomic(path) as file:
        file.write(page.encode())
    log.info("Wrote the report: %s", path)


def _write_figures(pdfs: dict[str, bytes], directory: Path, min_count: int) -> None:
    create_directory(directory)
    stale_names = sorted({path.name for path in directory.iterdir()} - pdfs.keys()) if min_count > 1 else []
    if withheld := [name for name in stale_names if re.fullmatch(rf"({_SUPPRESSIBLE_SECTIONS})-\d+\.pdf", name)]:
        raise InputError(
            f"{directory} holds figures that --min-count {min_count} withholds: {format_values(withheld)}. "
            "Delete them, or use another --figures directory."
        )
    for name, content in pdfs.items():
        with open_atomic(directory / name) as file:
            file.write(content)


def render_report(results: Snapshot, min_count: int, *, with_pdfs: bool = False) -> tuple[str, dict[str, bytes]]:
    """Return the HTML page and, if `with_pdfs` is set, each figure as a PDF by file name."""
    manifest = results.manifest
    warnings = [
        f"The results of {name} count samples that have since withdrawn, and lack single-carrier rows. Run it again."
        for name in dict.fromkeys(run.analysis for run in manifest.runs if run.counts_withdrawn_samples)
    ]
    for warning in warnings:
        log.warning("%s", warning)
    tables = {name: scan_keyed_table(results, name) for name in results}
    tables |= {name: rows.lazy() for name, rows in read_locus_tables(results).items()}
    if (changes := compute_locus_changes(results)) is not None:
        tables["changes"] = changes.lazy()
    tables = suppress_small_counts(tables, min_count)
    runs = [run for run in manifest.runs if any(name in results for name in run.tables)]
    data = ReportData(tables, runs, results.build if manifest.build else None, min_count)
    return _render_page(data, warnings, with_pdfs)


def _render_page(data: ReportData, warnings: list[str], with_pdfs: bool) -> tuple[str, dict[str, bytes]]:
    sections, pdfs = [], {}
    with matplotlib.rc_context(RC_PARAMS):
        for section in build_sections(data):
            figures = [_format_figure(caption, figure) for caption, figure in section.figures]
            tables = [_format_table(rows) for rows in section.tables if rows.height]
            sections.append(vars(section) | {"figures": figures, "tables": tables})
            slug = re.sub("[^a-z]+", "-", section.title.lower())
            for number, (_, figure) in enumerate(section.figures if with_pdfs else (), 1):
                pdfs[f"{slug}-{number}.pdf"] = _render_figure(figure, "pdf", _PDF_DPI)
    templates = Environment(loader=PackageLoader("cnvscale.reporting", ""), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html").render(
        vars(data),
        sections=sections,
        warnings=warnings,
        adjustments=list_adjustments(data),
        describe_models=describe_models,
        describe_carriers=describe_carriers,
        has_variance_test=data.has_variance_test,
        commands={run.command: run for run in data.runs},
    )
    return page, pdfs


def _format_value(value: object, column: str) -> str:
    if column == "reason":  # The remedy is at its end.
        return str(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else truncate_text(value, 50)


def _format_heading(column: str) -> str:
    if column.startswith(("p_", "fdr_")):
        return column
    return column.replace("people", "samples").replace("_", " ").replace("loco", "LOCO").replace("cnv", "CNV")


def _format_table(rows: pl.DataFrame) -> dict[str, Any]:
    """Return the template variables of a table, without its all-null columns."""
    visible = rows.select(column for column in rows.head(_MAX_TABLE_ROWS) if column.is_not_null().any())
    return {
        "columns": [(_format_heading(name), dtype.is_numeric()) for name, dtype in visible.schema.items()],
        "rows": [[(value, _format_value(value, name)) for name, value in row.items()] for row in visible.to_dicts()],
        "omitted_row_count": max(rows.height - _MAX_TABLE_ROWS, 0),
    }


def _render_figure(figure: Figure, file_format: str, dpi: int) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format=file_format, dpi=dpi)
    return buffer.getvalue()


def _format_figure(caption: str, figure: Figure) -> dict[str, Any]:
    data = base64.b64encode(_render_figure(figure, "png", _PNG_DPI)).decode()
    return {"caption": caption, "data": data, "width": round(figure.get_figwidth() * 100)}
