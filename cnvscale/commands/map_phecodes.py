"""`map-phecodes`: convert diagnosis records to a table of traits."""

from pathlib import Path

from cnvscale.options.phecodes import MapPhecodesOptions
from cnvscale.pipeline.phecodes import map_records


def run_command(options: MapPhecodesOptions) -> dict[str, Path]:
    """Write the traits and their companion tables, and return each file's path by name."""
    return map_records(options)
