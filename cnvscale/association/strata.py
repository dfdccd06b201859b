"""Choose the default strata from the names and values of the sample columns, and check them against a trait.

The choice never reads a trait's values, so all traits of a run have the same strata.
"""

import logging
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints
from cnvscale.association.sample_columns import encode_strata, has_small_groups, is_measurement, split_words
from cnvscale.association.traits import UntestableTraitError, is_yes_no
from cnvscale.errors import InputError
from cnvscale.stats.groups import GroupStatistics
from cnvscale.tables.headings import LIFTED_FROM

log = logging.getLogger(__name__)

COHORT_COLUMN = "cohort"
_STUDY_COLUMNS = (COHORT_COLUMN, LIFTED_FROM)
_BATCH_WORDS = {"plate", "batch", "array", "chip", "platform"}
_GENOTYPING_WORDS = {"genotyping", "genotype", "geno", "snp", "bead"}
_IDENTIFIER_WORDS = _BATCH_WORDS | _GENOTYPING_WORDS | {"id", "no", "number", "name", "barcode", "type", "version"}
_POSITION_WORDS = {"well", "position", "pos", "row", "column", "col"}
_HAEMATOPOIESIS_WORDS = {"vaf", "gene", "genes", "driver", "mutation", "variant", "clone", "carrier", "status"}
_MIN_INFORMATION, _LOW_INFORMATION = 0.1, 0.5


def select_default_strata(samples: pl.DataFrame, traits: Sequence[str], covariates: Sequence[str]) -> list[str]:
    """Return the batch columns that are neither measurements nor tested, and whose crossing leaves usable strata.

    `traits` are the names and patterns of `--trait`, and `covariates` are column names.
    """
    candidates = []
    for column in map(samples.get_column, filter(has_batch_name, samples.columns)):
        if _is_haematopoiesis(column):
            log.info("%r is not a stratum, as it seems to record clonal haematopoiesis.", column.name)
        elif is_measurement(column):
            if column.name not in covariates and not _is_tested(column.name, traits):
                log.warning("%r is not a stratum, as it holds a measurement. Pass it in --covariates.", column.name)
        elif not _is_tested(column.name, traits):
            candidates.append(column)
        elif len(traits) > 1 and is_batch_identifier(column.name):
            raise InputError(
                f"{column.name!r} cannot be both a trait and a stratum of the other traits. "
                "Test it in a separate run, or choose the strata with --strata."
            )
        else:
            log.warning("%r is tested, so it is not a stratum of any trait of this run.", column.name)
    selected: list[str] = []
    for column in sorted(candidates, key=_get_priority):
        strata = pl.Series(encode_strata(samples, [*selected, column.name])).filter(column.is_not_null())
        if column.name.lower() in _STUDY_COLUMNS or not has_small_groups(strata):
            selected.append(column.name)
        else:
            log.warning(
                "%r is not a stratum, as %s splits %s samples into %s strata, which are too small to compare samples "
                "in. An artefact that is specific to it is not controlled. To choose the strata, pass --strata.",
                column.name,
                " x ".join([*selected, column.name]),
                f"{len(strata):,}",
                f"{strata.n_unique():,}",
            )
    return [name for name in samples.columns if name in selected]


def is_batch_identifier(name: str) -> bool:
    """Return whether a name denotes only a batch, as `Plate ID` does and `growth_plate_fracture` does not."""
    return name.lower() in _STUDY_COLUMNS or (has_batch_name(name) and split_words(name) <= _IDENTIFIER_WORDS)


def validate_strata(
    trait: str, values: Floats, stratum: Ints, columns: Sequence[str], is_binary: bool, is_default: bool
) -> None:
    """Raise if the strata leave no comparison of the trait or, if they are the default, almost none.

    Pooling such strata would report their artefacts, and keeping them would discard most of the cohort.
    `values` is NaN for the samples that are not tested.
    """
    if not columns or (information := _compute_information(values, stratum, is_binary)) >= _LOW_INFORMATION:
        return
    label = " x ".join(columns)
    contrast = f"{'both cases and controls' if is_binary else 'different values'} of {trait!r}"
    if not information:
        raise UntestableTraitError(
            f"No stratum of {label} has {contrast}, so a CNV's effect is confounded with the strata. "
            "To pool them anyway, pass --strata none."
        )
    problem = f"Few samples are in strata of {label} that have {contrast}: {information:.1%} of the information remains"
    if is_default and information < _MIN_INFORMATION:
        raise UntestableTraitError(
            f"{problem}. To test within them anyway, pass --strata {','.join(columns)!r}. To pool them, which can "
            "report their artefacts as loci, pass coarser --strata or --strata none."
        )
    log.warning("%s.", problem)


def _compute_information(values: Floats, stratum: Ints, is_binary: bool) -> float:
    """Return the fraction of the variance of the trait's ranks that is within strata.

    Strata can shift a quantitative trait at no cost, so for one it is at least the fraction of the degrees of freedom
    that is in strata where it varies. That alone would be low for any trait that is mostly 0. If it suffices, it
    is returned without the cost of ranking.
    """
    groups = GroupStatistics.from_values(values, stratum, stratum.max() + 1)
    sizes, sample_count = groups.counts, groups.counts.sum()
    if is_binary:
        within = groups.sums @ (1 - groups.sums / sizes.clip(1))
        return float(within / (groups.sums.sum() * (1 - groups.sums.sum() / sample_count)))
    freedom_fraction = float((sizes[groups.is_varying] - 1).sum() / (sample_count - 1))
    if freedom_fraction >= _LOW_INFORMATION or not freedom_fraction:
        return freedom_fraction
    is_observed = ~np.isnan(values)
    ranks, stratum = pl.Series(values[is_observed]).rank("average").to_numpy(), stratum[is_observed]
    means = np.bincount(stratum, ranks, len(sizes)) / sizes.clip(1)
    return max(float((ranks - means[stratum]).var() / ranks.var()), freedom_fraction)


def has_batch_name(name: str) -> bool:
    """Return whether a column is a candidate for the default strata."""
    return name.lower() in _STUDY_COLUMNS or bool(split_words(name) & _BATCH_WORDS)


def _is_haematopoiesis(column: pl.Series) -> bool:
    """Return whether the column's `chip` means clonal haematopoiesis of indeterminate potential."""
    words = split_words(column.name)
    return words & _IDENTIFIER_WORDS == {"chip"} and bool(words & _HAEMATOPOIESIS_WORDS or is_yes_no(column))


def _is_tested(name: str, traits: Sequence[str]) -> bool:
    """Return whether `--trait` names the column, or has a pattern such as `icd_*` that spells one of its words."""
    words = set() if is_batch_identifier(name) else split_words(name)
    return any(
        trait.lower() == name.lower() or (fnmatchcase(name.lower(), trait.lower()) and words & split_words(trait))
        for trait in traits
    )


def _get_priority(column: pl.Series) -> tuple[bool, bool, bool, int, str]:
    """Sort first the columns that are most likely to explain a calling artefact, and of those the coarsest."""
    is_position = bool(split_words(column.name) & _POSITION_WORDS)
    is_study = column.name.lower() in _STUDY_COLUMNS
    return not is_study, is_position, not is_batch_identifier(column.name), column.n_unique(), column.name
