"""The `diff` command: list the loci that changed since the previous run."""

import polars as pl

from cnvscale.errors import InputError
from cnvscale.options.study import DiffOptions
from cnvscale.reporting.changes import compute_locus_changes
from cnvscale.store.snapshot import Snapshot


def run_command(options: DiffOptions) -> pl.DataFrame:
    """Return the rows of the `changes` table."""
    results = Snapshot.open(options.results, "results")
    if (changes := compute_locus_changes(results)) is None:
        raise InputError(
            f"{results.root} has no earlier run of `scan`, `meta-analyze`, `peaks` or `deep` to compare with."
        )
    return changes
