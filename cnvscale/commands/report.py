"""The `report` command: write the HTML report of a results store."""

from pathlib import Path

from cnvscale.errors import InputError
from cnvscale.options.annotation import ReportOptions
from cnvscale.reporting.report import write_report
from cnvscale.store.snapshot import Snapshot


def run_command(options: ReportOptions) -> Path:
    """Write the report, and return its path."""
    results = Snapshot.open(options.results, "results")
    if options.out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must be an .html file, not {options.out.name!r}.")
    write_report(results, options.out, options.min_count, options.figures)
    return options.out
