"""`simulate`: write simulated data as the files that the other commands read."""

import polars as pl

from cnvscale.options.simulate import SimulateOptions
from cnvscale.pipeline.simulation import simulate_tables, write_simulated_tables


def run_command(options: SimulateOptions) -> dict[str, pl.DataFrame]:
    """Return the simulated tables by name, and write them if `options.out` is set."""
    tables = simulate_tables(options)
    if options.out:
        write_simulated_tables(tables, options.out, options.format, options.drop_data_options().model_dump())
    return tables
