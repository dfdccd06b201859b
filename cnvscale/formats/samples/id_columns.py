"""Classify the columns of a sample table by whether they can contain a sample ID."""

import math
import re
from enum import Enum, auto

import polars as pl

from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.tabular.values import to_text
from cnvscale.tables.headings import normalize_column_name

_PARENTS = "father|mother|dad|mom|mum|pat|mat|paternal|maternal"
_RELATIVES = (
    "parent|child|offspring|son|daughter|brother|sister|sib|sibling|cousin|aunt|uncle|niece|nephew|twin|spouse|partner"
    "|husband|wife|proband|relative|related|dup|duplicate|replicate|family|household|matchedcase|matchedcontrol"
)
_PREFIX = "(?:biological|genetic|reported|paternal|maternal|grand|half|step|co|mz|dz)*"
_ID_SUFFIX = r"\d*(?:sample|participant)?[ie]?id\d*"
_ID_COLUMN_NAME = re.compile(
    rf"{_PREFIX}(?:(?:{_PARENTS})|(?:{_PARENTS}|{_RELATIVES}|case|control)s?(?:of|to|pair)?{_ID_SUFFIX})"
    rf"|(?:p|m|mo|fa)id|[ie]?id(?:of)?(?:{_PARENTS}|{_RELATIVES}|\d)"
)
_RELATIVE_COLUMN_NAME = re.compile(rf"{_PREFIX}(?:{_RELATIVES})s?(?:of|to|pair)?\d*")
"""Such a column may also hold a flag or a count."""
_NOTES_COLUMN_NAME = re.compile(r"note|comment|remark")
_QUANTITY = r"^[<>=~\u2264\u2265]*\s*[+-]?(\d+([.,]\d+)*|\d{1,3}/\d{1,3})\s*(%|\s[a-zA-Z\u00b5/]{1,8})?$"
_MIN_MATCH_FRACTION, _MAX_P_VALUE = 0.9, 1e-3


class ColumnKind(Enum):
    """What a column holds, which determines how a withdrawn ID is matched in it."""

    IDS = auto()
    """Each value is a sample ID or a list of them."""
    NOTES = auto()
    """Free text, according to the column name."""
    TEXT = auto()
    """Other text, in which a short token is more likely a grade, a code or a day than an ID."""
    MEASUREMENT = auto()
    """Quantities and categories, which equal an ID only by coincidence."""


def classify_column(values: pl.Series, sample_index: SampleIndex) -> ColumnKind:
    """Classify a column of a sample table by its name and its values. `sample_index` has the table's IDs."""
    name = normalize_column_name(values.name)
    if values.name in ("sample_id", "sex", "assayed_chromosomes"):
        return ColumnKind.MEASUREMENT
    if values.name in ("family_id", "father_id", "mother_id"):
        return ColumnKind.IDS
    if values.dtype.is_float() and not (values == values.floor()).all():  # pandas stores IDs with gaps as floats.
        return ColumnKind.MEASUREMENT
    if _NOTES_COLUMN_NAME.search(name):
        return ColumnKind.NOTES
    present = values.filter(values != (0 if values.dtype.is_numeric() else "0"))  # PLINK's code for no relative.
    distinct = to_text(present.unique())
    if len(present) > 10 * len(distinct) and (distinct.str.len_chars() <= 3).all():
        return ColumnKind.MEASUREMENT  # A flag, a count or a category.
    is_possible_count = distinct.str.contains(r"^-?\d{1,2}$").all()
    has_id_name = _ID_COLUMN_NAME.fullmatch(name) or (_RELATIVE_COLUMN_NAME.fullmatch(name) and not is_possible_count)
    if has_id_name or _matches_ids_beyond_chance(distinct, sample_index):
        return ColumnKind.IDS
    is_quantity = values.dtype.is_numeric() or 2 * distinct.str.contains(_QUANTITY).sum() > len(distinct)
    return ColumnKind.MEASUREMENT if is_quantity else ColumnKind.TEXT


def may_identify_samples(values: pl.Series, sample_index: SampleIndex) -> bool:
    """Return whether a column holds sample IDs, or text that at most two samples share, such as a name or a date."""
    if (kind := classify_column(values, sample_index)) in (ColumnKind.NOTES, ColumnKind.TEXT):
        return values.dtype == pl.String and bool((values.drop_nulls().unique_counts() <= 2).any())
    return kind == ColumnKind.IDS


def _matches_ids_beyond_chance(distinct: pl.Series, sample_index: SampleIndex) -> bool:
    """Return whether nearly all `distinct` values are IDs, and more often than random integers in their range are.

    If the IDs are consecutive integers, any age or count equals one, so the match fraction alone is not evidence.
    """
    matches = distinct.filter(sample_index.get_indices(distinct).is_not_null())
    if matches.is_empty() or len(matches) < _MIN_MATCH_FRACTION * len(distinct):
        return False
    numbers = matches.cast(pl.Int64, strict=False)
    if numbers.has_nulls() or matches.str.starts_with("0").any():
        return True
    low, high = numbers.sort()[0], numbers.sort()[-1]
    density = int(sample_index.ids.cast(pl.Int64, strict=False).is_between(low, high).sum()) / (high - low + 1)
    return density <= 0.5 and len(matches) * math.log(density) < math.log(_MAX_P_VALUE)
