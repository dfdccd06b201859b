"""Parse `--covariates` into sample columns and their powers and interactions, as in `age^2*sex`."""

import logging
import math
import re
from collections.abc import Sequence
from itertools import product

from cnvscale import limits
from cnvscale.association.sample_columns import ColumnNames, match_columns
from cnvscale.errors import InputError, format_suggestion, format_values

log = logging.getLogger(__name__)

type Term = tuple[tuple[str, int], ...]
"""A product of powers of distinct columns, as (column, exponent) pairs."""

_MAX_EXPONENT = 10
_SYNTAX = "Write terms as in age^2, age*sex or age^2*sex, with whole column names."


def parse_covariates(names: Sequence[str], columns: Sequence[str]) -> tuple[dict[str, bool], list[Term]]:
    """Return the columns to load, as `match_columns` does, and the terms other than their main effects.

    A name is a column if one has exactly that name, and otherwise a term or a glob. A term implies every lower-order
    term, so the model does not depend on the origin or the coding of any column.
    """
    column_names, requested, terms = ColumnNames(columns), [], dict[frozenset[tuple[str, int]], Term]()
    for name in names:
        if not re.search(r"[*^:]", name) or (factors := _parse_factors(name, column_names)) is None:
            requested.append(name)
            continue
        requested += factors
        if (term_count := math.prod(exponent + 1 for exponent in factors.values()) - 1) > limits.MAX_TERM_COUNT:
            raise InputError(
                f"The covariate {name!r} makes {term_count:,} terms. The maximum is {limits.MAX_TERM_COUNT}."
            )
        for exponents in product(*(range(exponent + 1) for exponent in factors.values())):
            if sum(exponents) > 1:
                term = tuple(pair for pair in zip(factors, exponents, strict=True) if pair[1])
                terms.setdefault(frozenset(term), term)
    # Of collinear terms the first is kept, so lower orders must come first.
    ordered = sorted(terms.values(), key=lambda term: (len(term), sum(exponent for _, exponent in term)))
    return match_columns(requested, columns, "covariate"), ordered


def format_term(term: Term) -> str:
    """Return a term's name, with R's `:` for the product alone, as in `age^2:sex`."""
    return ":".join(column if exponent == 1 else f"{column}^{exponent}" for column, exponent in term)


def _parse_factors(name: str, columns: ColumnNames) -> dict[str, int] | None:
    """Return the exponent of each column of a term, or None if `name` is a glob."""
    texts = [name] if columns.find_column(name) else [text.strip() for text in name.split("*")]
    factors = [_parse_power(text, columns) for text in texts]
    matches = [] if columns.find_column(name) else columns.match_pattern(name)
    unknown = [text for text, factor in zip(texts, factors, strict=True) if factor is None]
    if matches and unknown:
        return None
    if matches:
        raise InputError(
            f"The covariate {name!r} is ambiguous: it is an interaction, and also a pattern that matches "
            f"{format_values(matches)}. Write {' * '.join(texts)!r} for the interaction, or {'**'.join(texts)!r} for "
            "the pattern."
        )
    if unknown:
        base = unknown[0].partition("^")[0].strip()
        hint = "" if columns.find_column(base) else format_suggestion(base, columns.names)
        raise InputError(
            f"The covariate {name!r} is not a sample column, a pattern that matches one, or a valid term.{hint} "
            f"{_SYNTAX} There are {format_values(columns.names, 12)}."
        )
    exponents = dict(filter(None, factors))
    if len(exponents) < len(factors):
        raise InputError(f"The covariate {name!r} repeats a column. {_SYNTAX}")
    if not all(1 <= exponent <= _MAX_EXPONENT for exponent in exponents.values()):
        raise InputError(f"The covariate {name!r} must have exponents from 1 to {_MAX_EXPONENT}.")
    return exponents


def _parse_power(text: str, columns: ColumnNames) -> tuple[str, int] | None:
    """Return the column and the exponent of one factor, or None if it names no column."""
    if column := columns.find_column(text):
        if "^" in text:
            log.info("The covariate %r is the sample column of that name, and not a computed power.", column)
        return column, 1
    match = re.fullmatch(r"(.+?)\s*\^\s*([0-9]{1,9})", text)
    return (column, int(match[2])) if match and (column := columns.find_column(match[1])) else None
