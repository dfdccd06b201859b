"""Apply `--missing-values` to a sample column, and detect the codes for a non-response that it does not list."""

import logging
from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.values import infer_column_type

log = logging.getLogger(__name__)

_NO_OTHER_CODES = "none"
_MAX_CODE_COUNT = 6
_SENTINELS = (-99, -999, -9999, -99999)


def nullify_codes(column: pl.Series, missing_values: Sequence[str]) -> pl.Series:
    """Replace `missing_values` by null. A text column in which only numbers remain becomes numeric."""
    if not (names := [value.lower() for value in missing_values if value.lower() != _NO_OTHER_CODES]):
        return column
    codes, is_numeric = pl.Series(names), column.dtype.is_numeric()
    numbers = codes.cast(pl.Float64, strict=False).drop_nulls()
    is_code = column.cast(pl.Float64, strict=False).is_in(numbers.implode()).fill_null(False)
    if not is_numeric:
        is_code |= column.cast(pl.String).str.to_lowercase().is_in(codes.implode()).fill_null(False)
    if not is_code.any():
        return column
    column = column.set(is_code, None)
    if is_numeric and (numbers < 0).any() and (column < 0).any():
        log.warning(
            "--missing-values removed %s values of %r, which has other negative values and so may be signed.",
            f"{is_code.sum():,}",
            column.name,
        )
    return column if is_numeric else infer_column_type(column, None, from_plink=False)


def validate_no_codes(column: pl.Series, missing_values: Sequence[str], role: str) -> None:
    """Raise if `column` seems to have codes for a non-response, unless `missing_values` includes `none`."""
    if _NO_OTHER_CODES in map(str.lower, missing_values):
        return
    # With two values, a covariate's coding does not matter, and a trait's must be a known one.
    if (codes := _detect_codes(column)) and column.drop_nulls().n_unique() > 2:
        listed = ",".join([*missing_values, *map(str, codes)])
        code_count = np.isin(column.to_numpy(), codes).sum()
        raise InputError(
            f"The {role} {column.name!r} has {format_values(codes, _MAX_CODE_COUNT)} in {code_count:,} samples, "
            "which may be codes for a missing answer. If they are, pass "
            f"--missing-values {listed}. If they are measurements, pass --missing-values "
            f"{','.join([*missing_values, _NO_OTHER_CODES])}."
        )


def _detect_codes(column: pl.Series) -> list[int]:
    """Return the negative values if they are a few integers that repeat and do not mirror the positive ones."""
    # The usual signed measurement has a fractional minimum, which is no code.
    if not column.dtype.is_numeric() or (minimum := cast("float", column.min() or 0)) >= 0 or minimum % 1 > 0:
        return []
    values = column.cast(pl.Float64).to_numpy()
    values = values[np.isfinite(values)]
    negatives, counts = np.unique(values[values < 0], return_counts=True)
    if len(negatives) > 1 and negatives[0] in _SENTINELS and negatives[0] < 5 * negatives[1]:
        outliers = [int(negatives[0])]  # No signed scale reaches that far beyond its other values.
    else:
        outliers = []
    if not 0 < len(negatives) <= _MAX_CODE_COUNT or (negatives % 1).any() or counts.max() < 2:
        return outliers
    # No other shape proves a signed scale: UK Biobank's days a week are 0 to 7, with the codes -1, -2 and -3.
    is_mirrored = np.array_equal(-negatives[len(outliers) :][::-1], np.unique(values[values > 0]))
    return outliers if is_mirrored or values.max() < 0 else [int(code) for code in negatives[::-1]]
