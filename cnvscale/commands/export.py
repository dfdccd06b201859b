"""The `export` command: write a store's tables or results as files for other tools."""

from importlib import import_module
from pathlib import Path

from cnvscale.options.export import ExportOptions
from cnvscale.reporting.export import export_tables
from cnvscale.store.snapshot import Snapshot

_FORMAT_MODULES = {
    "summary": "cnvscale.reporting.summary_export",
    "gwas-catalog": "cnvscale.reporting.catalog_export",
    "pgen": "cnvscale.pipeline.pgen_export",
}
"""Each defines `export_files(options)`. Only the requested one is imported."""


def run_command(options: ExportOptions) -> dict[str, Path]:
    """Write the files, and return their paths."""
    if options.format in _FORMAT_MODULES:
        paths: dict[str, Path] = import_module(_FORMAT_MODULES[options.format]).export_files(options)
        return paths
    store = Snapshot.open(options.store)
    return export_tables(store, options.tables, options.out, options.format, options.min_count, options.overwrite)
