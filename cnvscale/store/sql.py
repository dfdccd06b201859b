"""Query a snapshot with DuckDB."""

import glob
import re

import duckdb
import polars as pl

from cnvscale.errors import InputError
from cnvscale.store.files.temporary import create_temporary_directory
from cnvscale.store.snapshot import Snapshot


def run_query(snapshot: Snapshot, sql: str) -> pl.DataFrame:
    """Run one read-only statement, with each table as a view of the same name. It may also read other files."""
    with create_temporary_directory() as spill_directory:
        # Extensions would be downloaded, and secure research environments have no network.
        config = {"autoinstall_known_extensions": False, "temp_directory": spill_directory}
        with duckdb.connect(config=config) as connection:  # type: ignore[arg-type]
            try:
                words = set(re.findall(r"\w+", sql.lower()))
                for table, parts in snapshot.manifest.tables.items():
                    # A query on a small table should not pay for the checksums of a large one.
                    paths = [glob.escape(str(snapshot.fetch_part(part, verify=table in words))) for part in parts]
                    # Older parts may lack the last columns. The union opens every file, so it is limited likewise.
                    view = connection.read_parquet(paths, hive_partitioning=False, union_by_name=table in words)
                    view.create_view(table)
                statement_types = [statement.type for statement in connection.extract_statements(sql)]
                if statement_types != [duckdb.StatementType.SELECT]:
                    raise InputError("A query must be one SELECT, DESCRIBE or SUMMARIZE statement.")
                return connection.sql(sql).pl()
            except pl.exceptions.PolarsError:
                raise InputError("Polars cannot hold the type of a result column. Cast it, as in x::text.") from None
            except duckdb.Error as error:
                raise InputError(f"{error}\nThe tables are {', '.join(snapshot)}.") from None
