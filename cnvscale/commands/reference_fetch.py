"""`reference fetch`: download reference data from their publishers. No other command downloads anything."""

import polars as pl

from cnvscale.genome.builds import get_build
from cnvscale.options.annotation import FetchOptions
from cnvscale.pipeline.reference_cache import fetch_references


def run_command(options: FetchOptions) -> pl.DataFrame:
    """Fill the reference cache for one build, and return one row for each cached file."""
    return fetch_references(options.reference_directory, get_build(options.build), options.mirror)
