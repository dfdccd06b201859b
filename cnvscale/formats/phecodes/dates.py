"""Parse the dates of diagnoses and of births."""

from collections.abc import Mapping
from datetime import date

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.phecodes.codes import read_text_column
from cnvscale.formats.tabular.reader import Layout

BIRTH_ROLES = {
    "birth_date": ("birthdate", "dateofbirth", "dob", "birthdatetime", "approxbirthdate"),
    "birth_year": ("birthyear", "yearofbirth", "yob", "p34", "3400", "f3400"),
    "birth_month": ("birthmonth", "monthofbirth", "p52", "5200", "f5200"),
}
"""The numbers are UK Biobank's fields."""

_ISO_FORMAT = "%Y-%m-%d"
_OTHER_FORMATS = (
    "%Y/%m/%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d%b%Y",
    "%d-%b-%Y",
)
_PLACEHOLDERS = [date(1901, 1, 1), date(1902, 2, 2), date(1903, 3, 3), date(1909, 9, 9), date(2037, 7, 7)]
"""UK Biobank's codes for a date that is unknown or impossible."""
_MIN_YEAR, _MAX_YEAR = 1901, 2199
"""Databases write an unknown date as 1900-01-01, 0001-01-01 or 9999-12-31."""
_DAYS_PER_YEAR = 365.2425


def read_date_text(rows: pl.DataFrame, name: str) -> pl.Series:
    """Return a column of dates as strings, without any time of day."""
    if name in rows and rows[name].dtype == pl.Datetime:
        rows = rows.select(pl.col(name).dt.date())
    text = read_text_column(rows, name)
    return text.str.replace(r"[T ]\d\d?:.*", "") if (text.str.len_bytes() > len("YYYY-MM-DD")).any() else text


def parse_dates(text: pl.Series, date_format: str | None, location: str) -> pl.Series:
    """Return the dates of `text`, which must all have one format. A placeholder for an unknown date is null."""
    distinct = text.drop_nulls().unique().cast(pl.String).sort()
    # %Y would accept a year of two digits, and %y would put a birth in 1950 a century later.
    candidates = distinct.set(~distinct.str.contains(r"\d{4}"), None)
    try:
        formats = (_ISO_FORMAT, *([date_format] if date_format else _OTHER_FORMATS))
        parsed = {pattern: candidates.str.to_date(pattern, strict=False) for pattern in formats}
    except pl.exceptions.PolarsError:
        raise InputError(f"--date-format {date_format!r} is not a format of dates, such as '%d/%m/%Y'.") from None
    best_format, dates = min(parsed.items(), key=lambda item: item[1].null_count())
    if dates.has_nulls():
        raise InputError(
            f"{location} has values that are not dates in the format {best_format}: "
            f"{format_values(distinct.filter(dates.is_null()))}. Pass --date-format, or replace them by NA. "
            "A year needs four digits."
        )
    for other_format, other_dates in parsed.items():
        if not other_dates.has_nulls() and not other_dates.equals(dates):
            raise InputError(
                f"{location} has dates such as {distinct.filter(other_dates != dates)[0]!r}, which are ambiguous. "
                f"Pass --date-format '{best_format}' or --date-format '{other_format}'."
            )
    dates = dates.set(dates.is_in(_PLACEHOLDERS) | ~dates.dt.year().is_between(_MIN_YEAR, _MAX_YEAR), None)
    dated = pl.DataFrame({"text": distinct.cast(text.dtype), "date": dates})
    return text.to_frame("text").join(dated, on="text", how="left", maintain_order="left")["date"]


def read_births(samples: pl.DataFrame, requested: Mapping[str, str], date_format: str | None) -> pl.DataFrame:
    """Return each sample's `birth` date, and the `earliest_birth` that its columns allow. Both are null if unknown.

    Without a date, the birth is in the middle of its month, or else of its year.
    """
    if numbered := [role for role in BIRTH_ROLES if requested.get(role, "").isdecimal()]:
        raise InputError(f"--columns {numbered[0]}={requested[numbered[0]]} must give the column's name.")
    names = {
        role: samples.columns[index]
        for role, index in Layout(tuple(samples.columns)).resolve_roles(BIRTH_ROLES, requested).items()
    }
    rows = samples.select("sample_id", **{role: pl.col(name) for role, name in names.items()})
    location = f"The column {names.get('birth_date')!r} of --samples"
    exact = parse_dates(read_date_text(rows, "birth_date"), date_format, location)
    year_text, month_text = read_text_column(rows, "birth_year"), read_text_column(rows, "birth_month")
    year = year_text.cast(pl.Float64, strict=False).floor()
    if (is_invalid := year_text.is_not_null() & ~year.is_between(1800, _MAX_YEAR).fill_null(False)).any():
        values = format_values(year_text.filter(is_invalid).unique(maintain_order=True))
        raise InputError(
            f"The column {names['birth_year']!r} of --samples has {values}, where a year of birth is expected. "
            "Write it with four digits, or as NA."
        )
    month_names = ("2000 " + month_text.str.head(3) + " 1").str.to_date("%Y %b %d", strict=False)
    month = month_text.cast(pl.Int8, strict=False).fill_null(month_names.dt.month())
    month = month.set(~month.is_between(1, 12).fill_null(True), None)
    return pl.select(
        birth=pl.coalesce(exact, pl.date(pl.lit(year), pl.lit(month), 15), pl.date(pl.lit(year), 7, 1)),
        earliest_birth=pl.coalesce(exact, pl.date(pl.lit(year), pl.lit(month.fill_null(1)), 1)),
    )


def compute_ages(dates: pl.Series, sample_index: pl.Series, births: pl.DataFrame) -> pl.Series:
    """Return the age in years on each date, or null for a date before the sample can have been born."""
    ages = (dates - births["birth"].gather(sample_index)).dt.total_days() / _DAYS_PER_YEAR
    is_unborn = dates < births["earliest_birth"].gather(sample_index)
    return ages.clip(0).cast(pl.Float32).set(is_unborn.fill_null(False), None)
