"""Convert table values to numbers and strings, in any of the notations that spreadsheets and locales produce."""

from collections.abc import Callable
from typing import Any

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.tabular.delimited import LINE

FILE = "__file__"
"""The column that names each row's source."""
UNIT = "__unit__"
"""The column that names the unit of LINE, in frames where it is not lines."""

_MISSING_WORDS = ("NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "missing", "unknown", ".", "?")
_MISSING = list({form for word in _MISSING_WORDS for form in (word, word.lower(), word.upper(), word.title())})
_MISSING_OR_CATEGORY = ["None", "none", "NONE", "-"]
"""Missing in a numeric column, but a category beside values such as `Heavy` or `+`."""
_FOOTER_LABELS = ("total", "totals", "grand total", "sum", "mean", "average", "```")
_SPACE_GROUPING = "(\\d)[ '\u2019\u00a0\u202f\u2009](\\d{3})"
_COMMA_GROUPING = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_POINT_GROUPING = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"


def reject_rows(rows: pl.DataFrame, is_invalid: pl.Expr | pl.Series, problem: str | Callable[[Any], str]) -> None:
    """Raise an InputError for the first invalid row, with its FILE, its LINE and `problem` or `problem(row)`."""
    if (is_invalid if isinstance(is_invalid, pl.Series) else rows.select(is_invalid).to_series()).any():
        row = rows.filter(is_invalid).row(0, named=True)
        message = problem if isinstance(problem, str) else problem(row)
        raise InputError(f"{row[FILE]}, {row.get(UNIT, 'line')} {row[LINE]:,}: {message}")


def nullify_missing(values: pl.Series, *, categories: bool = False) -> pl.Series:
    """Replace missing-value markers by null. With `categories`, keep those that can also be a category."""
    markers = _MISSING if categories else _MISSING + _MISSING_OR_CATEGORY
    return values.replace(markers, None) if values.dtype == pl.String else values


def is_footer(label: object) -> bool:
    """Return whether `label`, the ID of a table's last row, marks a summary row such as `Total`."""
    return str(label).lower().rstrip(":") in _FOOTER_LABELS


def to_text(values: pl.Series) -> pl.Series:
    """Cast to strings. Floats lose a trailing `.0`, because pandas stores the ID 7 as 7.0 in a column with nulls."""
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Duration):
        return pl.Series(values.name, [None if value is None else str(value) for value in values.to_list()], pl.String)
    if values.dtype == pl.Binary:
        texts = [None if value is None else value.decode(errors="backslashreplace") for value in values]
        return pl.Series(values.name, texts, pl.String)
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def parse_numbers(values: pl.Series, *, integer: bool = False) -> pl.Series:
    """Return Float64 values, with null where a value is not a number or is ambiguous.

    The column's other values, or `integer`, determine whether `1,234` and `1.234` have a thousands separator.
    """
    if values.dtype != pl.String:
        return (values if values.dtype.is_numeric() else to_text(values)).cast(pl.Float64, strict=False).fill_nan(None)
    if (integers := values.cast(pl.Int64, strict=False)).null_count() == values.null_count():
        return integers.cast(pl.Float64)
    floats = values.cast(pl.Float64, strict=False).fill_nan(None)
    if not integer and floats.null_count() == values.null_count():
        return floats

    values = values.str.replace("\u2212", "-")
    for _ in range(2):  # Matches cannot overlap, so one pass removes every second separator.
        values = values.str.replace_all(_SPACE_GROUPING, "${1}${2}")
    is_comma_grouped, is_point_grouped = values.str.contains(_COMMA_GROUPING), values.str.contains(_POINT_GROUPING)
    has_comma, has_point = values.str.contains(",", literal=True), values.str.contains(".", literal=True)
    is_ambiguous = values.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    has_decimal_comma = (~is_ambiguous & (is_point_grouped | (has_comma & ~is_comma_grouped))).any()
    has_decimal_point = (~is_ambiguous & (is_comma_grouped | (has_point & ~is_point_grouped))).any()
    if has_decimal_comma and not has_decimal_point:
        values = values.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    else:
        values = values.str.replace_all(",", "", literal=True).zip_with(is_comma_grouped, values)
        # 1.234 might be a position in megabases, and 1,234 might be a measurement just above one.
        is_ambiguous &= has_point if integer else has_comma & (not has_decimal_point)
        values = values.set(is_ambiguous.fill_null(False), None)
    return values.cast(pl.Float64, strict=False).fill_nan(None)


def parse_number_column(rows: pl.DataFrame, name: str, *, integer: bool = False, required: bool = False) -> pl.Series:
    """Return column `name` as Int64 if `integer`, or else Float64. Reject non-numbers, and nulls if `required`."""
    values = rows[name]
    if integer and (values.dtype == pl.String or values.dtype.is_integer()):
        integers = values.cast(pl.Int64, strict=False)
        if integers.null_count() == (0 if required else values.null_count()):
            return integers
    values = nullify_missing(values)
    parsed = parse_numbers(values, integer=integer)
    is_invalid = parsed.is_null() & (values.is_not_null() | required)
    if integer:
        is_invalid |= ((parsed != parsed.round()) | (parsed.abs() > 1e15)).fill_null(False)
    rule = f"{name} must be {'an integer' if integer else 'a number'}, with unambiguous separators"
    empty = f"{name} is empty."
    reject_rows(rows, is_invalid, lambda row: empty if row[name] is None else f"{rule}, not {row[name]!r}.")
    return parsed.cast(pl.Int64) if integer else parsed
