"""The declaration of a table, and the columns that many tables share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

ZERO_BASED_METADATA = {"cnvscale.coordinates": "0-based, half-open"}
"""Parquet key-value metadata. Readers treat other Parquet files as 1-based."""


@dataclass(frozen=True)
class Column:
    """A column of a stored table. `description` is its documentation."""

    name: str
    dtype: type[pl.DataType] | pl.DataType
    description: str
    default: str | None = field(default=None, compare=False)
    """The value in result rows that were stored before the column was declared."""


@dataclass(frozen=True)
class Table:
    """The name, documentation and ordered columns of a stored table."""

    name: str
    description: str
    columns: tuple[Column, ...]
    allows_extra_columns: bool = False
    """Whether user-defined columns may follow the declared ones."""
    is_individual_level: bool = False
    """Whether a row describes one sample, or is a fit from which a sample's data could be recovered. Withdrawal
    deletes such a table from results, and `--min-count` suppresses it."""
    is_internal: bool = False
    """Whether only cnvscale reads it."""

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def schema(self) -> pl.Schema:
        """The names and types of the declared columns."""
        return pl.Schema({column.name: column.dtype for column in self.columns})

    def conform_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the declared columns, in order and cast to their types. Those that `frame` lacks are null."""
        present = frame.to_dict()
        columns = [
            present.pop(each.name).cast(each.dtype)
            if each.name in present
            else pl.Series(each.name, dtype=each.dtype).clear(frame.height)
            for each in self.columns
        ]
        return pl.DataFrame([*columns, *(present.values() if self.allows_extra_columns else ())])

    def build_frame(self, rows: Sequence[Mapping[str, object]]) -> pl.DataFrame:
        """Return `rows` as a frame with the declared schema. A missing key is null."""
        return pl.DataFrame(rows, schema=self.schema) if rows else self._empty_frame.clone()

    @cached_property
    def _empty_frame(self) -> pl.DataFrame:
        return self.schema.to_frame()


def declare_table(name: str, description: str, *columns: Column, **flags: bool) -> Table:
    """Return a table with these columns. `flags` are the boolean fields of `Table`."""
    return Table(name, description, columns, **flags)


Tables = dict[Table, pl.DataFrame]


def add_trait_column(tables: Tables, trait: str) -> Tables:
    """Return the frames with a constant `trait` column."""
    return {table: rows.with_columns(trait=pl.lit(trait)) for table, rows in tables.items()}


SAMPLE_ID = Column("sample_id", pl.String, "The sample ID, exactly as in the input.")
TRAIT = Column("trait", pl.String, "The sample column that was tested.")
ANALYSIS = Column("analysis", pl.String, "The analysis name: by default the command, with any unit or condition.")
INTERVAL_COLUMNS = (
    Column("chrom", pl.String, "The chromosome: 1 to 22, X or Y."),
    Column("start", pl.Int64, "The start coordinate: 0-based, inclusive."),
    Column("end", pl.Int64, "The end coordinate: 0-based, exclusive."),
    Column("type", pl.String, "DEL or DUP, relative to the expected copy number there for the sample's sex."),
)
VARIANT_COLUMNS = (
    *INTERVAL_COLUMNS[:-1],
    Column("type", pl.String, "The model: DEL or DUP, or with `--models` also HOMDEL, ANY, MIRROR or DOSAGE."),
)
"""The interval and model of a test or a locus."""
