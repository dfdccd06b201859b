"""Write tables that are safe to open in a spreadsheet."""

import polars as pl

from cnvscale.formats.tabular.values import to_text

_FORMULA_START = r"^[=@+\-\t\r\n\uff1d\uff20\uff0b\uff0d]"
_NUMBER_OR_SIGN = r"^[+-]((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?$"


def escape_formulas(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Convert all but numeric columns to text, and escape the values and names that a spreadsheet would evaluate."""
    schema, columns = rows.collect_schema(), []
    for index, dtype in enumerate(schema.dtypes()):
        column = pl.nth(index)
        if not dtype.is_numeric() and dtype != pl.String:
            column = column.map_batches(to_text, pl.String, is_elementwise=True)
        columns.append(column if dtype.is_numeric() else _escape_text(column))
    names = pl.select(_escape_text(pl.lit(pl.Series(schema.names())))).to_series()
    return rows.select(column.alias(name) for column, name in zip(columns, names, strict=True))


def _escape_text(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(_FORMULA_START) & ~text.str.contains(_NUMBER_OR_SIGN)
    return pl.when(is_formula).then("'" + text).otherwise(text)
