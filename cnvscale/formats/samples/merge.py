"""Combine sample tables. Column names are matched case-insensitively, as SQL will match them."""

from collections.abc import Sequence

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.tabular.values import to_text

_RIGHT = "__right__"
"""The suffix of the right table's columns in a join, and the column that marks its rows."""


def _align_schemas(tables: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Return the tables with one spelling and one data type for each common column."""
    names: dict[str, str] = {}
    renamed = [[each.alias(names.setdefault(each.name.lower(), each.name)) for each in table] for table in tables]
    dtypes: dict[str, set[pl.DataType]] = {name: set() for name in names.values()}
    for column in (column for table in renamed for column in table if column.count()):
        dtypes[column.name].add(column.dtype)

    def cast_to_supertype(column: pl.Series) -> pl.Series:
        candidates = dtypes[column.name] or {pl.String()}
        if len(candidates) == 1:
            return column if column.dtype in candidates else column.cast(next(iter(candidates)))
        return to_text(column) if pl.String() in candidates else column.cast(pl.Float64)

    # Polars would interpret a generator as rows, and read it in batches of 1,000.
    return [pl.DataFrame([cast_to_supertype(column) for column in table]) for table in renamed]


def stack_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate the rows of `tables`, with nulls in the columns that a table lacks."""
    return pl.concat(_align_schemas(tables), how="diagonal")


def deduplicate_samples(rows: pl.DataFrame, file: str) -> pl.DataFrame:
    """Return one row for each sample ID. Raise if two rows of one ID differ."""
    if rows["sample_id"].is_unique().all():
        return rows
    rows = rows.unique(maintain_order=True)
    if (duplicates := rows.filter(pl.col("sample_id").is_duplicated())).height:
        sample_rows = duplicates.filter(pl.col("sample_id") == pl.col("sample_id").first())
        conflict = next(column for column in sample_rows if column.n_unique() > 1).unique(maintain_order=True)
        raise InputError(
            f"{file} lists {sample_rows['sample_id'][0]!r} more than once, with {conflict.name} as both "
            f"{conflict[0]!r} and {conflict[1]!r}. Keep one row for each sample."
        )
    return rows


def _join_by_id(left: pl.DataFrame, right: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the full outer join, and the names of the common columns."""
    left, right = _align_schemas([left, right])
    left_names = set(left.columns) - {"sample_id"}
    common = [name for name in right.columns if name in left_names]
    right = right.with_columns(pl.lit(True).alias(_RIGHT))
    return left.join(right, on="sample_id", how="full", coalesce=True, suffix=_RIGHT, maintain_order="left"), common


def _validate_agreement(joined: pl.DataFrame, names: Sequence[str], file: str, hint: str) -> None:
    for name in names:
        conditions = [pl.col(name) != pl.col(name + _RIGHT)]
        if name == "family_id":
            conditions += [_is_real_family(pl.col(side), pl.col("sample_id")) for side in (name, name + _RIGHT)]
        if (conflicts := joined.filter(conditions)).height:
            sample_id, old, new = conflicts.select("sample_id", name, name + _RIGHT).row(0)
            raise InputError(f"{file} gives {sample_id!r} the {name} {new!r}, but an earlier table has {old!r}. {hint}")


def join_tables(left: pl.DataFrame, right: pl.DataFrame, file: str) -> pl.DataFrame:
    """Join two tables by sample ID. Where both have a value for a sample, the values must agree."""
    joined, common = _join_by_id(left, right)
    _validate_agreement(joined, common, file, "Correct one of them.")
    merged = joined.with_columns(pl.coalesce(name, name + _RIGHT) for name in common)
    return merged.drop(_RIGHT, *(name + _RIGHT for name in common))


def merge_columns(
    left: pl.Series, right: pl.Series, is_compared: pl.Series | None, sample_ids: pl.Series, file: str
) -> pl.Series:
    """Combine a column with its namesake of `--phenotypes` in `file`. Both have a value for each of `sample_ids`.

    Raise unless they are equal, in nulls too, wherever `is_compared`. By default, that is where both have a value.
    """
    left, right = (table.to_series() for table in _align_schemas([left.to_frame(), right.to_frame()]))
    if is_compared is None:
        is_compared = left.is_not_null() & right.is_not_null()
        if left.name == "family_id":
            is_compared &= _is_real_family(left, sample_ids) & _is_real_family(right, sample_ids)
    if len(conflicts := (is_compared & left.ne_missing(right)).arg_true()):
        index = conflicts[0]
        old, new = ("no value" if column[index] is None else repr(column[index]) for column in (left, right))
        raise InputError(
            f"The column {left.name!r} of --phenotypes {file} differs from that of the cohort or an earlier file in "
            f"{len(conflicts):,} samples: {sample_ids[index]!r} has {new} in it, and {old} before. "
            "Rename the column in the file, or correct one of them."
        )
    return left.fill_null(right)


def _is_real_family[Column: (pl.Series, pl.Expr)](family_ids: Column, sample_ids: Column) -> Column:
    """Tools without pedigrees write 0 or the sample ID, which conflicts with no family."""
    return (family_ids != "0") & (family_ids != sample_ids)


def validate_same_individuals(stored: pl.DataFrame, incoming: pl.DataFrame) -> None:
    """Raise if one sample ID has two sexes or family IDs, as it does when two studies reuse IDs."""
    identity = pl.selectors.by_name("sample_id", "sex", "family_id", require_all=False)
    remedy = (
        "If these are two individuals, give them different IDs. "
        "If it is a correction, put it in an earlier ingest that has --samples but no --calls."
    )
    _validate_agreement(*_join_by_id(stored.select(identity), incoming.select(identity)), "The sample table", remedy)


def upsert_samples(stored: pl.DataFrame, incoming: pl.DataFrame) -> pl.DataFrame:
    """Return all samples, sorted by ID. An incoming value replaces the stored one even if null, except in `sex`."""
    joined, common = _join_by_id(stored, incoming)
    is_new = {name: pl.col(name + _RIGHT).is_not_null() if name == "sex" else pl.col(_RIGHT) for name in common}
    merged = joined.with_columns(**{name: pl.when(is_new[name]).then(name + _RIGHT).otherwise(name) for name in common})
    return merged.drop(_RIGHT, *(name + _RIGHT for name in common)).sort("sample_id")
