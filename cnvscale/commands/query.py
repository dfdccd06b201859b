"""`query`: run SQL on a store."""

import polars as pl

from cnvscale.options.ingest import QueryOptions
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.sql import run_query


def run_command(options: QueryOptions) -> pl.DataFrame:
    """Return the result of `options.sql` on the tables of the store."""
    return run_query(Snapshot.open(options.store), options.sql)
