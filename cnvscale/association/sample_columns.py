"""Find the sample columns that the options name, and infer from their names and values what they hold."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.errors import InputError, format_suggestion, format_values
from cnvscale.tables.headings import FAMILY_COLUMNS, SEX_COLUMNS, normalize_column_name

_INTERNAL_COLUMNS = ("sample_id", "assayed_chromosomes")
_STORED_NAMES = dict.fromkeys(SEX_COLUMNS, "sex") | dict.fromkeys(FAMILY_COLUMNS, "family_id")
"""Users may refer to these columns by the heading in their input file."""
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![^\W\d_A-Z])")
_SITE_WORDS = {"centre", "center", "site"}
_MEASUREMENT_WORD = re.compile(
    r"rate|intensity|count|mean|median|sd|score|ratio|fraction|percent|pct|concentration|signal|noise|yield|size|"
    r"distance|km|miles|minutes|hours|days|years|age|thickness|length|height|volume|temperature"
)
_MAX_LEVEL_COUNT = 10
"""A column with at most this many distinct values can be a category, whatever its values and group sizes."""
_MIN_MEAN_GROUP_SIZE = 3


class ColumnNames:
    """The sample columns that options can name, in any letter case."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._by_lowercase = {column.lower(): column for column in columns if column not in _INTERNAL_COLUMNS}
        self.names = self._by_lowercase.values()

    def find_column(self, name: str) -> str | None:
        """Return the column with this name, or with this heading in its input file."""
        # Normalization removes punctuation, which would turn the term `sex^` or `genetic*sex` into a heading.
        stored_name = "" if re.search(r"[*^]", name) else _STORED_NAMES.get(normalize_column_name(name), "")
        return self._by_lowercase.get(name.lower()) or self._by_lowercase.get(stored_name)

    def match_pattern(self, pattern: str) -> list[str]:
        """Return the columns that a glob matches."""
        return [column for lower, column in self._by_lowercase.items() if fnmatchcase(lower, pattern.lower())]


def match_columns(names: Sequence[str], columns: Sequence[str], role: str) -> dict[str, bool]:
    """Map each column that a name or glob matches, in any letter case, to whether it was named explicitly."""
    choices = ColumnNames(columns)
    is_explicit: dict[str, bool] = {}
    for name in names:
        if column := choices.find_column(name):
            is_explicit[column] = True
        elif matches := choices.match_pattern(name):
            is_explicit = dict.fromkeys([*is_explicit, *matches], False) | is_explicit
        else:
            hint = format_suggestion(name, choices.names)
            raise InputError(
                f"The {role} {name!r} is not a sample column.{hint} There are {format_values(choices.names, 12)}."
            )
    return is_explicit


def split_words(name: str) -> set[str]:
    """Return the lower-case words of a name, which punctuation, digits and changes of case separate."""
    return {word.lower() for word in _WORD.findall(name)}


def is_measurement(column: pl.Series) -> bool:
    """Return whether a column holds a quantity: it is named for one, or has many values that are not all integers."""
    if not column.dtype.is_numeric() or (level_count := len(values := column.drop_nulls().unique())) <= 2:
        return False
    has_fractions = level_count > _MAX_LEVEL_COUNT and bool((values % 1 != 0).any())
    return has_fractions or any(map(_MEASUREMENT_WORD.fullmatch, split_words(column.name)))


def has_small_groups(labels: pl.Series) -> bool:
    """Return whether so few samples have each label that an intercept for each would absorb much of the data."""
    return labels.drop_nulls().n_unique() > max(_MAX_LEVEL_COUNT, labels.count() / _MIN_MEAN_GROUP_SIZE)


def is_site_code(column: pl.Series) -> bool:
    """Return whether a column is named for a centre or site, and holds integers that label them."""
    has_integers = split_words(column.name) & _SITE_WORDS and column.dtype.is_numeric() and (column % 1 == 0).all()
    return bool(has_integers) and not is_measurement(column) and not has_small_groups(column)


def match_strata_columns(requested: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Return the columns that `--strata` names."""
    return list(match_columns([name for name in requested if name.lower() != "none"], columns, "stratum"))


def encode_strata(samples: pl.DataFrame, columns: Sequence[str]) -> Ints:
    """Return each sample's stratum index: one for each combination of values, counting null as a value."""
    codes = np.zeros(samples.height, np.int64)
    for column in columns:
        levels = samples[column].rank("dense").fill_null(0).to_numpy()
        _, codes = np.unique(codes * (levels.max() + np.int64(1)) + levels, return_inverse=True)
    return codes.astype(np.int32)


def encode_families(samples: pl.DataFrame, column: str | None) -> Ints:
    """Return each sample's family index. A sample whose family ID is null or 0, as in PLINK, is a family of one."""
    if column.lower() == "none" if column else "family_id" not in samples.columns:
        return np.arange(samples.height)
    family = samples[next(iter(match_columns([column or "family_id"], samples.columns, "family")))].cast(pl.String)
    keys = ("f" + family.replace("0", None)).fill_null("p" + samples["sample_id"])
    return (keys.rank("dense") - 1).to_numpy().astype(int)
