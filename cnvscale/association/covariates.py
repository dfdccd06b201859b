"""Encode sample columns as the covariate terms of a null model."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from cnvscale import limits
from cnvscale.arrays import Floats, Ints, Mask, compute_dense_ranks
from cnvscale.association.covariate_terms import Term, format_term
from cnvscale.association.sample_columns import match_columns
from cnvscale.errors import InputError, format_values
from cnvscale.genome.ploidy import MALE, UNKNOWN_SEX
from cnvscale.stats.terms import COLLINEARITY_TOLERANCE, DesignMatrix

_MAX_TYPICAL_RANGES = 100
LOCO_COLUMN = "LOCO"
"""The name of the polygenic prediction among the covariates."""


@dataclass(frozen=True)
class Covariates:
    """Covariate terms, with the sample columns that they encode."""

    names: tuple[str, ...]
    values: Floats
    """Of shape (terms, samples). Numbers are standardized, and a category has an indicator for each level but one."""
    is_complete: Mask
    """Whether each sample has every covariate."""
    columns: Sequence[str]
    """The sample columns, followed by the names of their powers and interactions."""
    prediction_readers: Mapping[str, Callable[[], Floats]] = field(default_factory=dict)
    """For each trait that has LOCO predictions, a function that returns them as `LocoModels` takes them."""

    @classmethod
    def from_samples(
        cls,
        samples: pl.DataFrame,
        names: Sequence[str],
        categories: Sequence[str],
        terms: Sequence[Term] = (),
        strata: Collection[str] = (),
    ) -> Self:
        """Encode the columns that `names` and `categories` match, and the `terms` of those columns.

        Text, `categories` and `strata` are categorical.
        """
        categorical = match_columns(categories, samples.columns, "covariate")
        columns = list(match_columns(names, samples.columns, "covariate") | categorical)
        rows: list[tuple[str, Floats]] = []
        factors: dict[tuple[str, int], dict[str, Floats]] = {}
        is_complete = np.ones(samples.height, np.bool_)
        for column in map(samples.get_column, columns):
            if column.is_null().all():
                raise InputError(f"The covariate {column.name!r} is empty.")
            is_number = column.dtype.is_numeric() and column.name not in (*categorical, *strata)
            is_known = column.is_finite().fill_null(False) if is_number else column.is_not_null()
            is_complete &= is_known.to_numpy()
            degree = max((dict(term).get(column.name, 0) for term in terms), default=0)
            if is_number:
                factors |= _encode_powers(column, is_known, degree)
            elif degree > 1:
                raise InputError(f"The covariate {column.name!r} is categorical or a stratum, so it has no powers.")
            elif degree or column.name not in strata:
                factors[column.name, 1] = _encode_indicators(column)
            # A stratum's intercepts are in the model, however many levels it has. A constant is reported as dropped.
            main_effects = {column.name: np.zeros(len(column))} if column.name in strata else factors[column.name, 1]
            rows += main_effects.items()
        validate_term_count(len(rows) + sum(math.prod(len(factors[factor]) for factor in term) for term in terms))
        for term in terms:
            rows += _multiply_factors([factors[factor] for factor in term])
        values = np.array([row for _, row in rows]).reshape(len(rows), samples.height)
        return cls(tuple(name for name, _ in rows), values, is_complete, [*columns, *map(format_term, terms)])

    def add_terms(self, terms: Mapping[str, Floats]) -> Self:
        """Return the covariates with more terms."""
        return replace(self, names=(*self.names, *terms), values=np.vstack([self.values, *terms.values()]))

    def add_prediction(self, prediction: Floats) -> Self:
        """Add one chromosome's polygenic prediction, which is NaN only for samples that are not tested."""
        column = pl.Series(LOCO_COLUMN, prediction)
        covariates = self.add_terms(_standardize_column(column, column.is_finite()))
        return replace(covariates, columns=[*self.columns, LOCO_COLUMN])

    def add_sex_terms(self, sex: Ints) -> Self:
        """Add sex, for a model that counts calls on X or Y, where the possible genotypes depend on it."""
        return self.add_terms({f"_sex{code}": (sex == code).astype(float) for code in (MALE, UNKNOWN_SEX)})

    def build_terms(self, stratum: Ints, is_selected: Mask) -> tuple[DesignMatrix, list[str]]:
        """Return the design matrix of the selected samples, and the terms dropped as constant or collinear."""
        indices = np.flatnonzero(is_selected)
        values = self.values if len(indices) == len(is_selected) else self.values.take(indices, axis=1)
        terms = DesignMatrix(*compute_dense_ranks(stratum[indices]), values.T)
        validate_term_count(len(values))
        is_kept = terms.compute_gram(np.ones(len(indices))).compute_relative_pivots() > 0
        dropped = [name for name, keep in zip(self.names, is_kept, strict=True) if not keep]
        return replace(terms, values=values[is_kept].T) if dropped else terms, dropped


def validate_term_count(term_count: int) -> None:
    """Raise if a model would have too many covariate terms."""
    if term_count > limits.MAX_TERM_COUNT:
        raise InputError(
            f"The covariates make {term_count:,} terms, and a model can have {limits.MAX_TERM_COUNT}. "
            "Pass a column with many categories to --strata, which has no limit."
        )


def _multiply_factors(factors: Sequence[dict[str, Floats]]) -> Iterator[tuple[str, Floats]]:
    for names in product(*factors):
        yield ":".join(names), np.prod([factor[name] for factor, name in zip(factors, names, strict=True)], axis=0)


def _encode_powers(column: pl.Series, is_known: pl.Series, degree: int) -> dict[tuple[str, int], dict[str, Floats]]:
    """Return orthonormal polynomials up to `degree`, and at least the first, as R's `poly` does.

    They span the same model as raw powers, which for a year of birth are collinear to within rounding.
    """
    linear, present = _standardize_column(column, is_known), is_known.to_numpy()
    basis, powers = [present.astype(float), linear[column.name]], {(column.name, 1): linear}
    for exponent in range(2, degree + 1):
        values = basis[1] * basis[-1]
        min_variance = COLLINEARITY_TOLERANCE * np.mean(values**2)
        for lower in basis:
            values -= lower * (lower @ values / (lower @ lower or 1))
        # A column with k distinct values has only k - 1 powers. The rest must not be rounding errors, scaled up.
        basis.append(values / values.std() if values.var() > min_variance else np.zeros(len(values)))
        powers[column.name, exponent] = {format_term(((column.name, exponent),)): basis[-1]}
    return powers


def _standardize_column(column: pl.Series, is_known: pl.Series) -> dict[str, Floats]:
    values, present = column.cast(pl.Float64).to_numpy(), is_known.to_numpy()
    # One extreme value would shrink the others to a near constant, for the traits that do not test its sample.
    lower, upper = np.quantile((known := values[present])[:: len(known) // 1024 + 1], [0.1, 0.9])
    is_typical = present & ((np.abs(values - lower) <= _MAX_TYPICAL_RANGES * (upper - lower)) | (lower == upper))
    centered = np.where(present, values - values[is_typical].mean(), 0)
    return {column.name: centered / ((centered * is_typical).std() or 1)}


def _encode_indicators(column: pl.Series) -> dict[str, Floats]:
    levels = column.drop_nulls().unique().sort()
    is_numeric = levels.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False).is_not_null()
    if column.dtype == pl.String and 10 < is_numeric.sum() < len(levels) < 2 * is_numeric.sum():
        raise InputError(
            f"The covariate {column.name!r} holds numbers, but also "
            f"{format_values(levels.filter(~is_numeric))}. Correct those, or name them with --missing-values."
        )
    if len(levels) > limits.MAX_TERM_COUNT:
        raise InputError(
            f"The covariate {column.name!r} is text with {len(levels):,} values, such as {format_values(levels[:3])}."
        )
    if len(levels) == 1:
        return {column.name: np.zeros(len(column))}
    return {
        f"{column.name}={level}": (column == level).fill_null(False).to_numpy().astype(float) for level in levels[1:]
    }
