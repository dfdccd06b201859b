"""Decode each trait once, select its samples, and decide whether it can be tested."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched, chain
from typing import Any

import numpy as np
import polars as pl

from cnvscale.arrays import Floats
from cnvscale.association import strata
from cnvscale.association.covariates import LOCO_COLUMN
from cnvscale.association.phenotypes import SEX_COUNT, SampleDesign, Trait
from cnvscale.association.sample_columns import ColumnNames
from cnvscale.association.sex_limits import find_affected_sex
from cnvscale.association.traits import (
    Outcome,
    UntestableTraitError,
    list_code_examples,
    read_case_status,
    read_outcome,
)
from cnvscale.errors import InputError
from cnvscale.formats.samples import missing_codes, values
from cnvscale.formats.samples.id_columns import may_identify_samples
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.samples.loco import LocoFile
from cnvscale.genome.ploidy import FEMALE, MALE
from cnvscale.options.analysis import DEFAULT_MIN_CASES, AnalysisOptions
from cnvscale.options.survival import SurvivalOptions
from cnvscale.pipeline.sample_table import SampleTable
from cnvscale.pipeline.skipped_traits import MAX_LOGGED_TRAITS
from cnvscale.pipeline.survival import find_time_columns, read_follow_up, summarize_times
from cnvscale.pipeline.trait_columns import TraitColumns, validate_trait_codes
from cnvscale.pipeline.trait_values import TraitValues
from cnvscale.stats.groups import GroupStatistics

_SEX_NAMES = {MALE: "male", FEMALE: "female"}
_MAX_COLUMNS_PER_READ = 16


@dataclass
class TraitValidation:
    """What is known of one trait after its validation, as far as that got."""

    name: str
    error: str | None = None
    """Why the trait cannot be tested."""
    summary: dict[str, Any] = field(default_factory=dict)
    """Its counts and settings, for the `traits` table."""
    description: str = ""
    code_examples: pl.Series | None = None
    """With `--case` or `--control`, the result of `list_code_examples`."""
    unpredicted_count: int = 0
    """The number of samples that only the lack of a LOCO prediction excludes."""
    is_sex_limited: bool = False
    """Whether samples were excluded because the cases are of one sex."""


class TraitValidator:
    """Validates a run's traits, and stores the values of the testable ones in `values`."""

    def __init__(
        self,
        table: SampleTable,
        columns: TraitColumns,
        design: SampleDesign,
        options: AnalysisOptions,
        loco_files: Mapping[str, LocoFile],
    ) -> None:
        self._table, self._columns, self._design, self._options = table, columns, design, options
        self._loco_files, self._column_names = loco_files, ColumnNames(table.columns)
        self._survival = options if isinstance(options, SurvivalOptions) and options.exit_time else None
        is_eligible = (design.assayed != 0) & columns.covariates.is_complete
        self._exclusions = np.where(is_eligible, 0, np.nan)
        """Adding it to a trait excludes the samples that no trait can use."""
        self._has_both_sexes = all((is_eligible & (design.sex == sex)).any() for sex in _SEX_NAMES)
        self.values = TraitValues()

    @cached_property
    def _sample_index(self) -> SampleIndex:
        return SampleIndex.from_ids(self._table.samples["sample_id"])

    def validate_traits(self) -> list[TraitValidation]:
        """Validate all traits, in threads. Raise only for an error that is not one trait's, as in reading a file."""
        names, thread_count = list(self._columns.is_explicit), self._options.threads or os.process_cpu_count() or 1
        batch_size = min(_MAX_COLUMNS_PER_READ, -(-len(names) // thread_count))
        with (
            _limit_repeated_messages(strata.log, missing_codes.log, values.log),
            ThreadPoolExecutor(thread_count) as pool,
        ):
            batches = pool.map(self._validate_batch, batched(names, batch_size, strict=False))
            return list(chain.from_iterable(batches))

    def _validate_batch(self, names: Sequence[str]) -> list[TraitValidation]:
        required = dict.fromkeys([*names, *(time for name in names for time in self._columns.time_columns[name])])
        columns = dict(zip(required, self._table.read_columns(list(required)), strict=True))
        results = [TraitValidation(name) for name in names]
        for result in results:
            try:
                trait = self._validate_trait(result, columns)
            except InputError as error:
                count = result.unpredicted_count
                result.error = f"{error} {count:,} samples have no prediction in --loco." if count else str(error)
                # The reasons of a run with several traits are stored, and the report shows them.
                if len(self._columns.is_explicit) > 1 and may_identify_samples(
                    columns[result.name], self._sample_index
                ):
                    result.error = (
                        f"The trait {result.name!r} has IDs or rare text values, which are not shown here. "
                        "To see why it cannot be tested, pass it alone in --trait."
                    )
                continue
            times = () if trait.follow_up is None else (trait.follow_up.entry, trait.follow_up.exit)
            self.values.write_trait(trait.name, trait.values, result.summary["cases"] is not None, times)
        return results

    def _validate_trait(self, result: TraitValidation, columns: Mapping[str, pl.Series]) -> Trait:
        name, options = result.name, self._options
        survival = self._survival
        time_names: list[str] = find_time_columns(name, survival, self._column_names) if survival else []
        outcome = self._read_outcome(result, columns[name])
        trait, is_binary = Trait(name, outcome.values, self._design), outcome.case_value is not None
        if survival:
            times = [columns[time_name] for time_name in time_names]
            events, follow_up, invalid_count = read_follow_up(trait.values, times, survival, options.missing_values)
            trait = replace(trait, values=events, follow_up=follow_up)
        by_sex = GroupStatistics.from_values(trait.values, self._design.sex, SEX_COUNT)
        if is_binary and (sex := find_affected_sex(by_sex.counts, by_sex.sums)):
            trait = replace(trait, values=np.where(self._design.sex == sex, trait.values, np.nan))
            by_sex, result.is_sex_limited = GroupStatistics.from_values(trait.values, self._design.sex, SEX_COUNT), True
        sample_count, case_count = int(by_sex.counts.sum()), int(by_sex.sums.sum()) if is_binary else 0
        control_count = sample_count - case_count
        if survival:
            result.summary |= summarize_times(trait, time_names, survival, invalid_count)
        elif not by_sex.minima.min() < by_sex.maxima.max():
            problem = "no variation" if not is_binary else "no controls" if case_count else "no cases"
            raise UntestableTraitError(f"The trait {name!r} has {problem} among the samples that can be tested.")
        if is_binary:
            self._validate_counts(
                name, {"events": case_count} if survival else {"cases": case_count, "controls": control_count}
            )
        if not survival or control_count >= case_count:  # With more events, their order has most of the information.
            is_default = options.strata is None
            strata.validate_strata(
                name, trait.values, self._design.stratum, self._columns.strata, is_binary, is_default
            )
        if not is_binary and options.transform == "inverse-normal" and not by_sex.is_varying.any():
            raise UntestableTraitError(f"The trait {name!r} has no variation within either sex.")
        covariates = [*self._columns.covariates.columns, *[LOCO_COLUMN] * (name in self._loco_files)]
        result.summary |= {
            "trait": name,
            "case_value": outcome.case_value,
            "transform": None if is_binary else options.transform,
            "people": sample_count,
            "cases": case_count if is_binary else None,
            "controls": control_count if is_binary else None,
            "strata": ",".join(self._columns.strata) or None,
            "covariates": ",".join(covariates) or None,
            "sex": self._find_only_sex(by_sex.counts),
        }
        result.description = f"quantitative, in {sample_count} samples"
        if is_binary:
            result.description = outcome.describe_counts(case_count, control_count, is_event=bool(survival))
        return trait

    def _read_outcome(self, result: TraitValidation, column: pl.Series) -> Outcome:
        """Return the trait in the eligible samples."""
        name, options = result.name, self._options
        column = missing_codes.nullify_codes(column, options.missing_values)
        if options.case or options.control:
            result.code_examples = list_code_examples(column, [*options.case, *options.control])
        validate_trait_codes(column, options)
        if self._survival:
            outcome = read_case_status(column, options.case, options.control, needs_controls=False)
        else:
            outcome = read_outcome(column, options.case, options.control, options.quantitative)
        if outcome.case_value is None and (method := options.case_control_method):
            raise InputError(f"{method} needs cases and controls, and {name!r} is quantitative.")
        eligible_values = outcome.values + self._exclusions
        if name in self._loco_files:
            is_unpredicted = ~self._loco_files[name].find_predicted_samples() & ~np.isnan(eligible_values)
            eligible_values[is_unpredicted], result.unpredicted_count = np.nan, int(is_unpredicted.sum())
        return replace(outcome, values=eligible_values)

    def _validate_counts(self, name: str, counts: Mapping[str, int]) -> None:
        if (min_count := self._options.min_cases) is None:
            min_count = 0 if self._columns.is_explicit[name] else DEFAULT_MIN_CASES
        for group, count in counts.items():
            if count < min_count:
                raise UntestableTraitError(
                    f"The trait {name!r} has too few {group} among the samples that can be tested: {count:,}, where "
                    f"--min-cases is {min_count:,}. To test it anyway, lower --min-cases."
                )

    def _find_only_sex(self, sample_counts: Floats) -> str | None:
        """Return the sex of all of a trait's samples, if the run has samples of the other sex too."""
        sexes = (name for sex, name in _SEX_NAMES.items() if sample_counts[sex] == sample_counts.sum())
        return next(sexes, None) if self._has_both_sexes else None


@contextmanager
def _limit_repeated_messages(*loggers: logging.Logger) -> Iterator[None]:
    """Log each message template for a few traits only, and then count the rest."""
    counts, last_records = Counter[object](), {}

    def filter_record(record: logging.LogRecord) -> bool:
        counts[record.msg] += 1
        last_records[record.msg] = record
        return counts[record.msg] <= MAX_LOGGED_TRAITS

    for logger in loggers:
        logger.addFilter(filter_record)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(filter_record)
    for template, record in last_records.items():
        if (count := counts[template] - MAX_LOGGED_TRAITS) > 0:
            message = f"The same for {count:,} more traits, as in: {record.getMessage()}"
            logging.getLogger(record.name).log(record.levelno, "%s", message)
