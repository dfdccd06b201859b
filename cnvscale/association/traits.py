"""Decode a sample column as case status or as a measurement."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.errors import InputError, format_values
from cnvscale.stats.normal_scores import compute_normal_scores

_CASE_WORDS = {"case", "cases", "yes", "y", "true", "t", "affected", "aff", "patient", "positive", "+"}
_CASE_WORDS |= {"dead", "deceased", "died", "event"}
_CONTROL_WORDS = {"control", "controls", "ctrl", "no", "n", "false", "f", "unaffected", "unaff", "healthy", "negative"}
_CONTROL_WORDS |= {"alive", "living", "censored"}
_BLANK_CODES = {"none", "-"}
"""These mean a control, unless the trait has another code for controls."""
_NON_RESPONSE = re.compile(
    r"-\d+|prefer not.*|(do not|don.t|not) know.*|not (reported|assessed|available)|refused|unsure"
)
_MAX_CODE_COUNT = 4
"""A trait with at most this many distinct integers is taken as coded, not as measured."""
_MAX_EXAMPLE_COUNT = 1000


class UntestableTraitError(InputError):
    """A trait has no cases, no controls or no variation. A run with other traits skips it."""


@dataclass(frozen=True)
class Outcome:
    """A decoded trait, and the codes of its cases and controls."""

    values: Floats
    """NaN where missing."""
    case_value: str | None
    """None for a quantitative trait."""
    control_values: Sequence[str] = ()

    def describe_counts(self, cases: int, controls: int, *, is_event: bool = False) -> str:
        """Return the counts and their codes, for the log."""
        case_label, control_label = ("events", "censored") if is_event else ("cases", "controls")
        text = f"{cases} {case_label} (coded {format_values(str(self.case_value).split(','))})"
        return (
            f"{text} and {controls} {control_label} (coded {format_values(self.control_values)})" if controls else text
        )


def list_code_examples(column: pl.Series, codes: Sequence[str]) -> pl.Series:
    """Return the values of a trait that `validate_case_codes` needs: its first distinct ones, and any of `codes`."""
    values = column.drop_nulls().unique().sort()
    is_named = values.cast(pl.String).str.to_lowercase().str.strip_suffix(".0").is_in([*map(_normalize_code, codes)])
    return values.filter(is_named | (pl.int_range(len(values), eager=True) < _MAX_EXAMPLE_COUNT))


def validate_case_codes(traits: Iterable[pl.Series], case: Sequence[str], control: Sequence[str]) -> None:
    """Raise unless each code occurs in one of the traits. A mistyped code would move samples to the other group."""
    if not case and not control:
        return
    columns = list(traits)
    codes = {_normalize_code(value): value for column in columns for value in column.drop_nulls().unique().sort()}
    for option, values in (("--case", case), ("--control", control)):
        if unused := [value for value in values if _normalize_code(value) not in codes]:
            raise InputError(
                f"{option} names {format_values(unused)}, which no sample has in "
                f"{format_values(column.name for column in columns)}. "
                f"The values are {format_values(codes.values(), 12) or 'all missing'}."
            )
    if both := {*map(_normalize_code, case)} & {*map(_normalize_code, control)}:
        raise InputError(f"--case and --control both name {format_values(sorted(both))}. Remove it from one.")


def read_outcome(
    column: pl.Series, case: Sequence[str], control: Sequence[str], quantitative: bool, *, needs_controls: bool = True
) -> Outcome:
    """Decode a trait. It is binary if it is text, has few codes, or `case` or `control` names some."""
    is_numeric = column.dtype.is_numeric()
    numbers = column.cast(pl.Float64).fill_null(np.nan).to_numpy() if is_numeric else np.empty(0)
    # A measurement has too many values to list. A few more than a trait's codes are enough to recognize one.
    is_listed = not is_numeric or case or control
    values = (column if is_listed else column.gather(_find_distinct(numbers))).unique().drop_nulls().sort()
    is_coded = not is_numeric or (len(values) <= _MAX_CODE_COUNT and (len(values) <= 2 or (values % 1 == 0).all()))
    if case or control or (is_coded and not quantitative):
        return _decode_case_status(column, numbers, values.to_list(), case, control, needs_controls)
    if not is_numeric and len(values):
        raise InputError(
            f"The trait {column.name!r} is not numeric: it has {format_values(_sort_text_first(values.to_list()))}. "
            "Name any code for a missing answer with --missing-values."
        )
    if not is_numeric:
        return Outcome(np.full(len(column), np.nan), None)
    return Outcome(
        np.where(is_infinite, np.nan, numbers) if (is_infinite := np.isinf(numbers)).any() else numbers, None
    )


def read_case_status(
    column: pl.Series, case: Sequence[str] = (), control: Sequence[str] = (), *, needs_controls: bool = True
) -> Outcome:
    """Decode a trait for a method that supports only cases and controls, or events."""
    outcome = read_outcome(column, case, control, quantitative=False, needs_controls=needs_controls)
    if outcome.case_value is None:
        raise InputError(f"This method needs cases and controls, and {column.name!r} is quantitative.")
    return outcome


def is_yes_no(column: pl.Series) -> bool:
    """Return whether every answer in a column is 0, 1 or a word for yes or no."""
    answers = _CASE_WORDS | _CONTROL_WORDS | _BLANK_CODES | {"0", "1", "present", "absent", "unknown"}
    codes = map(_normalize_code, column.drop_nulls().unique())
    return all(code in answers or _NON_RESPONSE.fullmatch(code) for code in codes)


def transform_inverse_normal(values: Floats, sex: Ints) -> Floats:
    """Return Blom's normal scores of the mid-ranks within each sex. A sex with one distinct value scores 0.

    One carrier's outlier then cannot be significant, and the sexes have the same scale.
    """
    return compute_normal_scores(values, sex)


def _normalize_code(value: object) -> str:
    return str(value).lower().removesuffix(".0")


def _sort_text_first(values: Sequence[object]) -> list[object]:
    """Sort the values that are not numbers first, so that an error message shows them."""
    return sorted(
        values, key=lambda value: str(value).isascii() and str(value).lstrip("-").replace(".", "", 1).isdigit()
    )


def _decode_case_status(
    column: pl.Series,
    numbers: Floats,
    values: list[object],
    case: Sequence[str],
    control: Sequence[str],
    needs_controls: bool,
) -> Outcome:
    """Decode `column`, which has the distinct `values`. `numbers` is the column as floats, or is empty for text."""
    codes = {_normalize_code(value) for value in values}
    cases, controls = {*map(_normalize_code, case)}, {*map(_normalize_code, control)}
    if not cases and not controls:
        codes -= _BLANK_CODES if codes & (_CONTROL_WORDS | {"0"}) else set()
        cases = _infer_case_codes(column.name, codes)
        controls = codes - cases
    elif not controls:
        controls = _infer_other_codes(column, codes, cases, "controls", "--control")
    elif not cases:
        cases = _infer_other_codes(column, codes, controls, "cases", "--case")
    status = dict.fromkeys(cases, 1.0) | dict.fromkeys(controls, 0.0)
    statuses = [status.get(_normalize_code(value), np.nan) for value in values]
    for expected_status, group in ((1, "cases"), (0, "controls"))[: 1 + needs_controls]:
        if expected_status not in statuses:
            detail = f"Its values are {format_values(values)}." if values else "It is empty."
            raise UntestableTraitError(f"The trait {column.name!r} has no {group}. {detail}")
    if len(numbers) and len(values) <= _MAX_CODE_COUNT:
        outcome = _replace_numbers(numbers, np.array(values, np.float64), np.array(statuses))
    else:
        outcome = column.replace_strict(values, statuses, default=np.nan, return_dtype=pl.Float64).to_numpy()
    case_values, control_values = (
        [str(value).removesuffix(".0") for value in values if _normalize_code(value) in group]
        for group in (cases, controls)
    )
    return Outcome(outcome, ",".join(case_values), control_values)


@kernel
def _find_distinct(numbers: Floats) -> Ints:
    """Return the indices of the first distinct values other than NaN, at most one more than `_MAX_CODE_COUNT`."""
    indices, seen, count = np.empty(_MAX_CODE_COUNT + 1, np.int64), np.full(_MAX_CODE_COUNT + 1, np.nan), 0
    for index in range(len(numbers)):
        is_new = numbers[index] == numbers[index]
        for rank in range(_MAX_CODE_COUNT):  # A branch on the value would be mispredicted.
            is_new &= numbers[index] != seen[rank]
        if is_new:
            indices[count], seen[count], count = index, numbers[index], count + 1
            if count > _MAX_CODE_COUNT:
                break
    return indices[:count]


@kernel
def _replace_numbers(numbers: Floats, codes: Floats, statuses: Floats) -> Floats:
    replaced = np.full(len(numbers), np.nan)
    for rank in range(len(codes)):
        code, status = codes[rank], statuses[rank]
        for index in range(len(numbers)):
            replaced[index] = status if numbers[index] == code else replaced[index]
    return replaced


def _infer_other_codes(column: pl.Series, codes: set[str], named_codes: set[str], group: str, option: str) -> set[str]:
    """Return the codes that the user did not name, unless they may not all mean `group`."""
    other_codes = codes - named_codes
    has_non_response = any(map(_NON_RESPONSE.fullmatch, other_codes)) or (
        other_codes & _BLANK_CODES and codes & (_CONTROL_WORDS | {"0"})
    )
    if codes & named_codes and len(other_codes) > 1 and (column.dtype.is_numeric() or has_non_response):
        raise InputError(
            f"The trait {column.name!r} also has the values {format_values(sorted(other_codes), 8)}, which may not "
            f"all mean {group}. Name those that do with {option}, and the others are excluded. If it is a measurement, "
            "test it in a run without --case and --control."
        )
    return other_codes


def _infer_case_codes(trait: str, codes: set[str]) -> set[str]:
    if len(codes) == 2 and len(codes & _BLANK_CODES) == 1:
        return codes - _BLANK_CODES  # a diagnosis beside "None", or + beside -
    other_codes = codes - _CASE_WORDS - _CONTROL_WORDS
    if other_codes == {"0", "1", "2"}:
        raise InputError(
            f"The trait {trait!r} has 0, 1 and 2, which is ambiguous outside a .fam file. "
            "Say what they mean, as in --case 2 --control 1, or pass --quantitative."
        )
    if other_codes <= {"0", "1"} and (other_codes != {"1"} or other_codes == codes):
        return codes & (_CASE_WORDS | {"1"})
    if other_codes in ({"2"}, {"1", "2"}):
        return codes & (_CASE_WORDS | {"2"})
    if len(other_codes) == 1 and len(codes) == 2 and other_codes != {"1"} and codes & _CONTROL_WORDS:
        return other_codes  # a diagnosis beside "control"
    if len(codes) == 1:
        raise UntestableTraitError(f"The trait {trait!r} is {format_values(codes)} for all samples.")
    raise InputError(
        f"The trait {trait!r} has the values {format_values(_sort_text_first(sorted(codes)), 8)}. Say which are cases "
        "with --case, and which are missing with --missing-values. If it is a measurement, correct any value that is "
        "not a number, and pass --quantitative."
    )
