"""Write the tables of `map-phecodes`, without replacing any file that it did not write."""

import gzip
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cnvscale.arrays import Array
from cnvscale.errors import InputError
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.store.files.local import open_atomic
from cnvscale.store.files.sources import Source, get_extension

LABEL_COLUMNS = (
    *("phecode", "label", "category", "sex", "exclusion_range"),
    *("cases", "controls", "below_min_records", "excluded_by_range", "excluded_by_sex"),
)
CODE_COLUMNS = ("vocabulary", "code", "records", "match", "map_code", "phecodes")
AGE_PREFIX = "age_"
_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def get_output_paths(out: Path) -> dict[str, Path]:
    """Return the path of each table by name: `out` for the traits, and `STEM.NAME.SUFFIX` for the others."""
    suffix = get_extension(out) + (".gz" if out.suffix.lower() == ".gz" else "")
    if not out.name.lower().endswith(suffix) or (suffix != ".parquet" and get_extension(out) not in _SEPARATORS):
        raise InputError(f"--out {out} must end in .parquet, .tsv, .csv, .tsv.gz or .csv.gz.")
    stem = out.name[: -len(suffix)]
    return {"traits": out} | {name: out.with_name(f"{stem}.{name}{suffix}") for name in ("labels", "codes", "ages")}


def validate_output_paths(paths: dict[str, Path], inputs: Sequence[Source]) -> None:
    """Raise if a path is an input, or exists without the columns that an earlier run would have given it."""
    headers: dict[str, Sequence[str]] = {"labels": LABEL_COLUMNS, "codes": CODE_COLUMNS}
    if _read_header(paths["labels"]) == LABEL_COLUMNS:
        reader = TableReader(paths["labels"])
        phecodes = reader.read_columns(reader.require_header(lambda _: True, ""), {"phecode": 0})["phecode"]
        headers |= {"traits": ("sample_id", *phecodes), "ages": ("sample_id", *(AGE_PREFIX + phecodes))}
    for name, path in paths.items():
        if path.exists() and any(isinstance(source, Path) and path.samefile(source) for source in inputs):
            raise InputError(f"--out would replace the input {path}. Use another --out.")
        if path.exists() and _read_header(path) != headers.get(name):
            raise InputError(f"{path} exists, and is not an earlier output of map-phecodes. Use another --out.")


def _read_header(path: Path) -> tuple[str, ...]:
    try:
        layout = TableReader(path).find_header(lambda layout: len(layout.names) > 1) if path.is_file() else None
    except InputError:
        return ()
    return layout.names if layout else ()


@contextmanager
def open_table_writer(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends rows to a table, which appears at `path` only when it is complete."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open_atomic(path))
        if path.suffix.lower() == ".gz":
            file = cast("IO[bytes]", stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)))
        parquet_writer, is_first = None, True

        def write_rows(rows: pa.Table) -> None:
            nonlocal parquet_writer, is_first
            if separator := _SEPARATORS.get(get_extension(path)):
                _write_text(pl.DataFrame(rows), file, separator, has_header=is_first)
            else:
                # Dictionaries and statistics would more than double the time, and make the file no smaller.
                parquet_writer = parquet_writer or stack.enter_context(
                    pq.ParquetWriter(
                        file, rows.schema, compression="zstd", use_dictionary=False, write_statistics=False
                    )
                )
                parquet_writer.write_table(rows, row_group_size=max(len(rows), 1))
            is_first = False

        yield write_rows


def _write_text(rows: pl.DataFrame, file: IO[bytes], separator: str, *, has_header: bool) -> None:
    is_like_comment = rows.to_series().str.starts_with("#").any()
    for index, chunk in enumerate(rows.iter_slices(max(2**23 // rows.width, 1))):
        text = chunk.write_csv(
            separator=separator,
            include_header=has_header and not index,
            null_value="NA",
            float_precision=4,
            quote_style="non_numeric" if is_like_comment else "necessary",
        )
        file.write(text.encode())


def build_wide_table(ids: pl.Series, names: Sequence[str], values: Array) -> pa.Table:
    """Return `sample_id` and a column for each row of `values`, without a copy. Negative values and NaN are null."""
    dtype = pa.from_numpy_dtype(values.dtype)
    bitmaps = (np.packbits(row >= 0, bitorder="little") for row in values)
    columns = [
        pa.Array.from_buffers(dtype, len(row), [pa.py_buffer(bitmap), pa.py_buffer(row)])
        for row, bitmap in zip(values, bitmaps, strict=True)
    ]
    return pa.table([ids.to_arrow(), *columns], ["sample_id", *names])
