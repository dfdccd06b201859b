"""Assign the sample columns of a run to its traits, strata and covariates, and apply `--missing-values` to them."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints
from cnvscale.association.covariate_terms import Term, parse_covariates
from cnvscale.association.covariates import Covariates
from cnvscale.association.sample_columns import (
    encode_strata,
    is_measurement,
    is_site_code,
    match_columns,
    match_strata_columns,
)
from cnvscale.association.strata import is_batch_identifier, select_default_strata
from cnvscale.association.traits import is_yes_no, read_case_status, validate_case_codes
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.missing_codes import nullify_codes, validate_no_codes
from cnvscale.options.analysis import CovariateOptions, TraitOptions
from cnvscale.pipeline.sample_table import SampleTable, list_condition_columns, list_time_columns

log = logging.getLogger(__name__)

_MAX_CONDITION_LEVELS = 10
"""A numeric column of `--condition` with more distinct values is a covariate."""


@dataclass(frozen=True)
class TraitColumns:
    """The sample columns that a run uses."""

    is_explicit: dict[str, bool]
    """For each trait, whether `--trait` names it rather than matches it by a pattern."""
    time_columns: dict[str, set[str]]
    """For each trait, the result of `list_time_columns`."""
    strata: list[str]
    stratum: Ints
    """Each sample's stratum index."""
    covariates: Covariates
    table: pl.DataFrame = field(default_factory=pl.DataFrame)
    """After `from_samples`, the traits, with null for `--missing-values`."""

    @classmethod
    def from_table(cls, table: SampleTable, options: CovariateOptions) -> Self:
        """Resolve the columns that the options name or imply, and validate all but the traits."""
        samples, categorical = table.samples, match_columns(options.categorical, table.columns, "covariate")
        covariate_columns, terms = parse_covariates(options.covariates, table.columns)
        measurements, levels = _read_conditions(table, options)
        covariates = list(covariate_columns | categorical | dict.fromkeys(measurements, True))
        matches = table.match_traits(options.trait)
        time_columns = list_time_columns(matches, table.columns, options)
        times = {time for trait, names in time_columns.items() for time in names if time != trait}
        if options.strata is None:
            strata = select_default_strata(samples.drop(times, strict=False), options.trait, covariates)
        else:
            strata = match_strata_columns(options.strata, table.columns)
        times |= {name for name, names in time_columns.items() if name in names and not matches[name]}
        traits, reserved = {}, {*strata, *covariates, *levels.columns}
        for name, is_explicit in matches.items():
            if name in reserved or name in times:
                if is_explicit:
                    role = "a stratum or covariate" if name in reserved else "the time of another"
                    role = "a column of --condition" if name in (*measurements, *levels.columns) else role
                    raise InputError(f"{name!r} cannot be both a trait and {role}.")
            elif is_explicit or not (is_batch_identifier(name) and _is_batch_label(samples[name])):
                traits[name] = is_explicit
        if not traits:
            raise InputError(f"--trait {format_values(options.trait)} matches only batches, strata and covariates.")
        encoded = _encode_covariates(samples, covariates, set(categorical), terms, strata, options)
        for column in levels:
            encoded = replace(encoded, is_complete=encoded.is_complete & column.is_not_null().to_numpy())
        stratum = encode_strata(samples.with_columns(levels), [*strata, *levels.columns])
        return cls(traits, time_columns, strata, stratum, encoded)

    @classmethod
    def from_samples(cls, samples: pl.DataFrame, options: CovariateOptions) -> Self:
        """Resolve and validate all columns, for a method that holds its few traits in memory."""
        columns = cls.from_table(SampleTable.from_frame(samples), options)
        table = read_trait_table(samples, columns.is_explicit, options)
        validate_case_codes(table, options.case, options.control)
        return replace(columns, table=table)


def read_trait_table(samples: pl.DataFrame, names: Iterable[str], options: TraitOptions) -> pl.DataFrame:
    """Return the traits with null for `--missing-values`. Raise if a code's meaning is unknown."""
    table = pl.DataFrame([nullify_codes(samples[name], options.missing_values) for name in names])
    for column in table:
        validate_trait_codes(column, options)
    return table


def validate_trait_codes(column: pl.Series, options: TraitOptions) -> None:
    """Raise if a trait still seems to have codes for a missing answer after `--missing-values` is applied."""
    if not options.case and not options.control:  # Those options already exclude or reject any other code.
        validate_no_codes(column, options.missing_values, "trait")


def read_pooled_status(table: SampleTable, options: TraitOptions) -> Floats:
    """Return 1 for a case of any trait, including those of `--pretrain`, 0 for a control, and otherwise NaN."""
    status = np.full(table.samples.height, np.nan)
    for name in table.match_traits([*options.trait, *getattr(options, "pretrain", ())]):
        (column,) = table.read_columns([name])
        with suppress(InputError):  # The analysis itself reports or skips an invalid trait.
            column = nullify_codes(column, options.missing_values)
            status = np.fmax(status, read_case_status(column, options.case, options.control).values)
    return status


def _read_conditions(table: SampleTable, options: TraitOptions) -> tuple[list[str], pl.DataFrame]:
    """Return the columns of `--condition`: the names of those that are covariates, and those that split the strata."""
    measurements, levels = [], []
    for name in list_condition_columns(table.columns, options):
        column = nullify_codes(table.samples[name], options.missing_values)
        column = column.fill_nan(None) if column.dtype.is_float() else column
        if (level_count := column.drop_nulls().n_unique()) < 2:
            raise InputError(
                f"--condition {name!r} is {'constant' if level_count else 'empty'}, so there is nothing to condition "
                "on. Give the non-carriers a value too, such as 0."
            )
        if column.dtype.is_numeric() and level_count > _MAX_CONDITION_LEVELS:
            measurements.append(name)
        else:
            levels.append(column)
    return measurements, pl.DataFrame(levels)


def _is_batch_label(column: pl.Series) -> bool:
    return not is_measurement(column) and not is_yes_no(column)


def _encode_covariates(
    samples: pl.DataFrame,
    names: list[str],
    categorical: set[str],
    terms: Sequence[Term],
    strata: list[str],
    options: CovariateOptions,
) -> Covariates:
    columns = []
    for name in names:
        if name in strata:
            columns.append(samples[name])
            continue
        columns.append(column := nullify_codes(samples[name], options.missing_values))
        if name not in categorical and is_site_code(column):
            log.info(
                "The covariate %r is categorical, as it holds %s site codes.", name, column.drop_nulls().n_unique()
            )
            categorical = categorical | {name}
        if name not in categorical:
            validate_no_codes(column, options.missing_values, "covariate")
    return Covariates.from_samples(
        samples.select("sample_id").hstack(columns), names, sorted(categorical), terms, strata
    )
