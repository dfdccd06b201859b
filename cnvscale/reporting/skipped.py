"""The report's list of the traits that could not be tested."""

from collections.abc import Iterator

from cnvscale.reporting.content import ReportData, Section
from cnvscale.tables import SKIPPED_TRAITS


def build_skipped_section(data: ReportData) -> Iterator[Section]:
    """Yield the section, if any trait was skipped. `--min-count` withholds it, as the reasons have small counts."""
    if (rows := data.read_rows(SKIPPED_TRAITS.name)).height:
        note = f"{rows.height:,} of the selected traits could not be tested. Their analysis has no results for them."
        yield Section("Skipped traits", [note], tables=[rows])
