"""Infer the data types of a sample table's columns, and decode sex and PLINK phenotypes."""

import logging
from collections.abc import Sequence
from typing import cast

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.tabular.values import FILE, nullify_missing, parse_numbers, reject_rows, to_text

log = logging.getLogger(__name__)

_MALE = ("m", "male", "man", "boy", "xy")
_FEMALE = ("f", "female", "woman", "girl", "w", "xx")
_NEITHER = ("-9", "-1", "u", "unk", "other", "ambiguous", "intersex", "undetermined", "not reported", "not known")
_NUMERIC_CODE = r"^0\d|^[+-]?\d{16}"
"""Digit strings that a numeric type would not preserve, such as 007 or a long barcode."""
_UNAMBIGUOUS_DECIMAL = r"^[+-]?(0[MARK]\d+|\d+[MARK](\d{1,2}|\d{4,}))$"
_HEAD_ROW_COUNT = 100
STATED_CHROMOSOMES = "assayed_chromosomes_original"
"""The name under which a table's `assayed_chromosomes` is read. It is text, as `1,3` is not a decimal."""
TEXT_COLUMNS = ("sample_id", "family_id", "father_id", "mother_id", "sex", STATED_CHROMOSOMES)
"""The columns whose type is not inferred."""
_MALE_CODE_REMEDY = "Pass the male code, as in --male-code 1."


def cast_plain_numbers(values: pl.Series) -> pl.Series:
    """Cast to Int64 or Float64 if every value is a plain number, and else to strings. Missing values become null."""
    if values.dtype.is_numeric():
        return values.cast(pl.Int64 if values.dtype.is_integer() else pl.Float64, strict=False)
    values = to_text(values)
    # A cast costs much less than a search for missing values, and most columns of a wide table need no search.
    typed = _cast_to_number(values)
    if typed is None or (typed.dtype.is_float() and typed.is_nan().any()):
        typed = _cast_to_number(values := nullify_missing(values, categories=True))
    return values if typed is None or values.str.contains(_NUMERIC_CODE).any() else typed


def _cast_to_number(values: pl.Series) -> pl.Series | None:
    head = values.head(_HEAD_ROW_COUNT)  # It rules out most types at no cost.
    dtypes = (dtype for dtype in (pl.Int64, pl.Float64) if head.cast(dtype, strict=False).count() == head.count())
    casts = (values.cast(dtype, strict=False) for dtype in dtypes)
    return next((typed for typed in casts if typed.null_count() == values.null_count()), None)


def detect_thousands_separator(columns: Sequence[pl.Series]) -> str | None:
    """Return `.` if the first rows have only decimal commas, `,` if only decimal points, and otherwise None."""
    heads = [column.head(_HEAD_ROW_COUNT) for column in columns if column.dtype == pl.String]
    text = pl.concat([pl.Series(dtype=pl.String), *heads])
    has_comma, has_point = (text.str.contains(_UNAMBIGUOUS_DECIMAL.replace("MARK", mark)).any() for mark in ",.")
    return None if has_comma == has_point else "." if has_comma else ","


def _is_grouped_integers(values: pl.Series, separator: str) -> bool:
    if values.dtype != pl.String or not values.str.contains(separator, literal=True).any():
        return False
    return nullify_missing(values).str.contains(rf"^[+-]?(0|[1-9]\d{{0,2}}([{separator}]\d{{3}})*)$").all()


def infer_column_type(text: pl.Series, thousands_separator: str | None, *, from_plink: bool) -> pl.Series:
    """Return a typed column. All its values are needed to determine what commas, `None` and -9 mean.

    The table's `thousands_separator` resolves a column that has only ambiguous values, such as `1.200`.
    """
    if text.dtype == pl.Boolean:
        return to_text(text)
    values = cast_plain_numbers(text)
    # A column with commas fails the cast, so the usual table, with decimal points, needs no search.
    is_candidate = thousands_separator == "." or values.dtype == pl.String
    if thousands_separator and is_candidate and _is_grouped_integers(text, thousands_separator):
        log.warning("Read %r in %s as a thousands separator, as other columns imply.", thousands_separator, text.name)
        values = cast_plain_numbers(nullify_missing(text).str.replace_all(thousands_separator, "", literal=True))
    if values.dtype == pl.String and _is_possibly_numeric(present := nullify_missing(values)):
        parsed = cast_plain_numbers(present)
        parsed = parse_numbers(present) if parsed.dtype == pl.String else parsed
        values = parsed if 0 < parsed.count() == present.count() else values
    if values.dtype == pl.String:
        return values.replace("-9", None)
    # -9 is the conventional code for a missing value, but a signed measurement can also take that value.
    if cast("float", values.min() or 0) > -9:
        return values
    is_code = values == -9
    if is_code.any() and (from_plink or not ((values < 0) & ~is_code).any()):
        log.info("Read -9 as a missing value in %s.", values.name)
        values = values.replace(-9, None)
    return values


def _is_possibly_numeric(values: pl.Series) -> bool:
    return values.str.contains(r"(?i)\d|inf").all() and not values.str.contains(_NUMERIC_CODE).any()


def has_numeric_codes(sex: pl.Series) -> bool:
    """Return whether `--male-code` applies to a sex column. A column with no values contradicts no coding."""
    codes = _normalize_sex(sex).drop_nulls()
    return codes.is_in(["0", "1", "2"]).any() or codes.is_in(_NEITHER).all()


def _normalize_sex(sex: pl.Series) -> pl.Series:
    return nullify_missing(to_text(sex)).str.to_lowercase().str.strip_suffix(".0")


def decode_sex(
    rows: pl.DataFrame, male_code: str | None, *, from_plink: bool, remedy: str = _MALE_CODE_REMEDY
) -> pl.Series:
    """Return the `sex` column as `male`, `female` or null. `remedy` ends the error for the codes 0 and 1."""
    codes = _normalize_sex(rows["sex"])
    coding: dict[str, str | None] = {"1": "male", "2": "female", "0": None}
    if male_code is not None or not from_plink:
        counts = {code: count for code in "012" if (count := int((codes == code).sum()))}
        coding |= _resolve_sex_codes(counts, male_code, rows[0, FILE], remedy)
    coding |= dict.fromkeys(_MALE, "male") | dict.fromkeys(_FEMALE, "female") | dict.fromkeys(_NEITHER)
    is_invalid = codes.is_not_null() & ~codes.is_in(list(coding))
    reject_rows(rows, is_invalid, lambda row: f"sex is {row['sex']!r}. Write it as male, female, M, F, 1, 2 or NA.")
    return codes.replace_strict(coding, default=None, return_dtype=pl.String)


def _resolve_sex_codes(counts: dict[str, int], male_code: str | None, file: str, remedy: str) -> dict[str, str | None]:
    """Return the overrides of PLINK's coding. Of three codes, 0 means unknown only if it is the least frequent."""
    summary = ", ".join(f"{code} ({count:,} samples)" for code, count in counts.items())
    if len(counts) == 3:
        if male_code == "0" or counts["0"] > min(counts.values()):
            raise InputError(
                f"{file} codes sex as {summary}, which is ambiguous: 0 may be a sex or mean unknown. "
                "Write NA for the code that is neither sex, or write the sexes as M and F."
            )
    elif male_code is None and counts.keys() == {"0", "1"}:
        raise InputError(f"{file} codes sex as 0 and 1, which is ambiguous. {remedy}")
    elif male_code is not None and len(counts) == 2 and male_code not in counts:
        raise InputError(f"--male-code is {male_code}, but {file} codes sex as {summary}. Pass one of those codes.")
    codes = "12" if len(counts) == 3 else "012"
    return {} if male_code is None else {code: "male" if code == male_code else "female" for code in codes}


def decode_fam_phenotype(values: pl.Series) -> pl.Series:
    """Convert PLINK's 2 and 1 to `case` and `control`, so that they cannot be confused with another table's 1 and 0."""
    if values.dtype != pl.String and values.drop_nulls().cast(pl.Float64).is_in([0.0, 1.0, 2.0]).all():
        return values.replace_strict({2: "case", 1: "control"}, default=None, return_dtype=pl.String)
    return values
