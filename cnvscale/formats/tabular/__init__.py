"""Read and write tables: delimited text, workbooks, Parquet and data frames."""
