"""Decode the times of a survival trait from the sample columns that `--exit-time` and `--entry-time` name."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from cnvscale.arrays import Floats
from cnvscale.association.phenotypes import FollowUp, Trait
from cnvscale.association.sample_columns import ColumnNames
from cnvscale.association.traits import UntestableTraitError
from cnvscale.errors import InputError, format_suggestion, format_values
from cnvscale.formats.samples.missing_codes import nullify_codes, validate_no_codes
from cnvscale.options.survival import SurvivalOptions
from cnvscale.pipeline.skipped_traits import MAX_LOGGED_TRAITS

log = logging.getLogger(__name__)

_INVALID_TIME = "a time that is missing, infinite or not after entry"
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_DATE_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M")


def find_time_columns(trait: str, options: SurvivalOptions, choices: ColumnNames) -> list[str]:
    """Return `options.get_time_columns` as the sample table spells them. Raise if one is absent."""
    columns = []
    for index, name in enumerate(options.get_time_columns(trait)):
        option = "--exit-time" if index < len(options.exit_time) else "--entry-time"
        if (column := choices.find_column(name)) is None:
            raise InputError(f"{option} {name!r} is not a sample column.{format_suggestion(name, choices.names)}")
        if column == trait:
            raise InputError(f"{trait!r} cannot be both the event and {option}. Pass the event's status as --trait.")
        columns.append(column)
    return columns


def read_follow_up(
    events: Floats, columns: Sequence[pl.Series], options: SurvivalOptions, missing_values: Sequence[str]
) -> tuple[Floats, FollowUp, int]:
    """Return `events` with NaN where a time is invalid, the times, and the number of samples that this excludes.

    `events` is 1, 0 or NaN for each sample, and `columns` are those of `find_time_columns`, as stored.
    """
    columns = [parse_times(nullify_codes(column, missing_values)) for column in columns]
    _validate_units([column for column in columns if column.count()], options)
    times = [column.to_physical().cast(pl.Float64).to_numpy() for column in columns]
    exit = times[0] if len(options.exit_time) == 1 else np.where(events == 1, times[0], times[1])
    entry = np.zeros(len(exit))
    if options.entry_time:  # A negative exit time is excluded, but a negative entry time would pass as valid.
        validate_no_codes(columns[-1], missing_values, "entry time")
        entry = times[-1]
    is_valid = np.isfinite(entry) & np.isfinite(exit) & (entry < exit)
    excluded_count = int(np.count_nonzero(~is_valid & ~np.isnan(events)))
    return np.where(is_valid, events, np.nan), FollowUp(entry, exit), excluded_count


def parse_times(column: pl.Series) -> pl.Series:
    """Return numbers, or dates as `Datetime`."""
    if column.dtype.is_numeric() or not column.count():
        return column
    text = column.cast(pl.String)
    parsed = text.cast(pl.Float64, strict=False)
    if text.str.contains(_ISO_DATE).sum() > parsed.count():
        parsed = pl.Series(column.name, dtype=pl.Datetime("ms")).extend_constant(None, len(text))
        for date_format in _DATE_FORMATS:
            if parsed.count() < text.count():
                parsed = parsed.fill_null(text.str.to_datetime(date_format, time_unit="ms", strict=False))
    if parsed.count() < text.count():
        values = text.filter(parsed.is_null()).drop_nulls().unique(maintain_order=True)
        raise InputError(
            f"The time column {column.name!r} has {format_values(values)}. Write every time as a number, or every "
            "time as a date such as 2024-12-31, and name any code for a missing time with --missing-values."
        )
    return parsed


def _validate_units(columns: Sequence[pl.Series], options: SurvivalOptions) -> None:
    dates = [column.name for column in columns if column.dtype.is_temporal()]
    if dates and (numbers := [column.name for column in columns if column.name not in dates]):
        raise InputError(
            f"{format_values(dates)} holds dates, and {format_values(numbers)} holds numbers. "
            "Pass --exit-time and --entry-time on one time scale."
        )
    if dates and not options.entry_time:
        raise InputError(f"--exit-time {dates[0]!r} holds dates. Pass each sample's start date with --entry-time.")


def summarize_times(
    trait: Trait, columns: Sequence[str], options: SurvivalOptions, excluded_count: int
) -> dict[str, object]:
    """Return the time columns of the `traits` table. Raise if the trait's tested samples cannot be compared."""
    assert trait.follow_up is not None
    is_uniform = trait.case_count == trait.is_observed.sum() and trait.case_count
    if not trait.case_count or (is_uniform and not np.ptp(trait.follow_up.exit[trait.is_observed])):
        problem = "the event at the same time in all" if trait.case_count else "no event among the"
        reason = f" {excluded_count:,} samples have {_INVALID_TIME}." * (excluded_count > 0)
        raise UntestableTraitError(f"The trait {trait.name!r} has {problem} samples that can be tested.{reason}")
    return {
        "exit_time": ",".join(columns[: len(options.exit_time)]),
        "entry_time": columns[-1] if options.entry_time else None,
        "invalid_time_samples": excluded_count,
    }


def log_invalid_times(summaries: Mapping[str, Mapping[str, Any]]) -> None:
    """Warn of the samples that were excluded for their times, given the traits' rows of the `traits` table."""
    rows = summaries.items()
    if counts := [f"{count:,} from {name}" for name, row in rows if (count := row.get("invalid_time_samples"))]:
        others = f", and some from {extra:,} more traits" if (extra := len(counts[MAX_LOGGED_TRAITS:])) else ""
        log.warning("Samples with %s are excluded: %s%s.", _INVALID_TIME, ", ".join(counts[:MAX_LOGGED_TRAITS]), others)
