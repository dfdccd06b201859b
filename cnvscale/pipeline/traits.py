"""Resolve a run's traits, strata and covariates from the sample table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Self

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.association.covariates import Covariates
from cnvscale.association.phenotypes import FollowUp, SampleDesign, Trait, TraitBlock, TraitKind
from cnvscale.association.sample_burden import compare_case_burden, count_no_call_samples, measure_calls
from cnvscale.association.traits import UntestableTraitError, transform_inverse_normal, validate_case_codes
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.loco import LocoFile
from cnvscale.genome.chromosomes import X
from cnvscale.genome.ploidy import UNKNOWN_SEX
from cnvscale.options.analysis import AnalysisOptions
from cnvscale.pipeline.cohort import Cohort, validate_cohort_options
from cnvscale.pipeline.loco import open_loco_files
from cnvscale.pipeline.skipped_traits import MAX_LOGGED_TRAITS, report_skipped_traits
from cnvscale.pipeline.survival import log_invalid_times
from cnvscale.pipeline.trait_columns import TraitColumns
from cnvscale.pipeline.trait_validation import TraitValidation, TraitValidator
from cnvscale.pipeline.trait_values import StoredBlock, TraitValues, decode_array
from cnvscale.qc.no_calls import warn_about_no_call_samples

log = logging.getLogger(__name__)

_MIN_BLOCK_COUNT, _MAX_BLOCK_TRAITS, _MAX_BLOCK_VALUES = 16, 16, 1 << 22


@dataclass(frozen=True)
class TraitPlan:
    """A run's testable traits, which are loaded a block at a time, and what they have in common."""

    options: AnalysisOptions
    design: SampleDesign
    covariates: Covariates
    burden_measures: dict[str, Floats]
    call_counts: Ints
    """Each sample's number of calls before QC."""
    summaries: dict[str, dict[str, Any]]
    """The counts and settings of each testable trait, for the `traits` table."""
    skip_reasons: dict[str, str]
    """The error message of each trait that cannot be tested."""
    loco_files: dict[str, LocoFile]
    """The predictions of each trait that has any."""
    _values: TraitValues

    @classmethod
    def from_cohort(cls, cohort: Cohort, options: AnalysisOptions) -> Self:
        """Validate every trait before any work is done. Raise if none can be tested."""
        validate_cohort_options(cohort.snapshot, options)
        columns, conditions = resolve_trait_columns(cohort, options), getattr(options, "condition", ())
        design, covariates, loco_files = replace(cohort.design, stratum=columns.stratum), columns.covariates, {}
        _log_design(design, columns, conditions, has_sex_chromosomes=bool((cohort.calls["chrom"] >= X).any()))
        _check_no_call_samples(cohort, design)
        if (loco := getattr(options, "loco", None)) is not None:
            loco_files = open_loco_files(loco, columns.is_explicit, cohort.samples)
            readers = {name: file.read_predictions for name, file in loco_files.items()}
            covariates = replace(covariates, prediction_readers=readers)
        validator = TraitValidator(cohort.table, columns, design, options, loco_files)
        results = validator.validate_traits()
        examples = [result.code_examples for result in results if result.code_examples is not None]
        validate_case_codes(examples, options.case, options.control)
        skip_reasons = {result.name: result.error for result in results if result.error}
        if options.command_name == "deep":  # Its traits share a pre-trained network, which a skipped one would change.
            for name in filter(columns.is_explicit.get, skip_reasons):
                raise UntestableTraitError(skip_reasons[name])
        condition = {"condition": "; ".join(conditions) or None}
        summaries = {result.name: result.summary | condition for result in results if not result.error}
        _log_traits([result for result in results if not result.error])
        report_skipped_traits(skip_reasons, len(summaries))
        _validate_trait_options(options, summaries, has_skipped_traits=bool(skip_reasons))
        burden = measure_calls(cohort.calls, cohort.samples.height), cohort.call_counts
        settings = options.drop_data_options()
        return cls(settings, design, covariates, *burden, summaries, skip_reasons, loco_files, validator.values)

    def split_blocks(self) -> list[tuple[str, ...]]:
        """Split the trait names into blocks of one kind, in the order of their first traits.

        The split does not depend on the worker count, so a run can resume on a cluster of another size.
        """
        max_size = min(_MAX_BLOCK_TRAITS, _MAX_BLOCK_VALUES // len(self.call_counts))
        size = max(1, min(max_size, len(self.summaries) // _MIN_BLOCK_COUNT))
        by_kind: dict[TraitKind, list[str]] = {}
        for name in self.summaries:
            by_kind.setdefault(self.get_kind(name), []).append(name)
        blocks = {block[0]: block for names in by_kind.values() for block in batched(names, size, strict=False)}
        return [blocks[name] for name in self.summaries if name in blocks]

    def read_block(self, names: Sequence[str]) -> StoredBlock:
        """Return traits of one kind in the compact form that a worker receives. Only the driver can call this."""
        return self._values.read_block(names)

    def decode_block(self, stored: StoredBlock) -> TraitBlock:
        """Decode and transform the result of `read_block`."""
        names, rows = tuple(stored), np.empty((len(stored), len(self.call_counts)))
        kind, follow_ups = self.get_kind(names[0]), {}
        for row, (name, (values, *times)) in zip(rows, stored.items(), strict=True):
            if self.summaries[name]["transform"] == "inverse-normal":
                row[:] = transform_inverse_normal(values, self.design.sex)
            else:
                decode_array(values, row)
            if times:
                follow_ups[name] = FollowUp(*map(decode_array, times))
        return TraitBlock(names, kind, rows.T, self.design, follow_ups)

    def load_block(self, names: Sequence[str]) -> TraitBlock:
        """Read and decode traits of one kind. Only the driver can call this."""
        return self.decode_block(self.read_block(names))

    def summarize_trait(self, trait: Trait) -> dict[str, object]:
        """Return the columns of the `traits` table that do not depend on the test."""
        summary = self.summaries[trait.name] | count_no_call_samples(trait, self.call_counts)
        return summary | (compare_case_burden(trait, self.burden_measures) if summary["controls"] else {})

    def get_kind(self, name: str) -> TraitKind:
        """Return the kind of the trait `name`."""
        summary = self.summaries[name]
        return "survival" if summary.get("exit_time") else "binary" if summary["cases"] else "quantitative"


def resolve_trait_columns(cohort: Cohort, options: AnalysisOptions) -> TraitColumns:
    """Do as `TraitColumns.from_table`, and also apply the CNVs of `--condition`."""
    columns = TraitColumns.from_table(cohort.table, options)
    if not (conditions := getattr(options, "condition", ())):
        return columns
    from cnvscale.pipeline.conditions import split_strata  # Most runs need neither its readers nor its catalog.

    stratum, is_known = split_strata(columns.stratum, cohort, conditions)
    covariates = replace(columns.covariates, is_complete=columns.covariates.is_complete & is_known)
    return replace(columns, stratum=stratum, covariates=covariates)


def _log_design(
    design: SampleDesign, columns: TraitColumns, conditions: Sequence[str], has_sex_chromosomes: bool
) -> None:
    is_assayed = design.assayed != 0
    if design.stratum.any():
        names = [*columns.strata, *(name for name in conditions if name not in columns.covariates.columns)]
        log.info("Comparing samples within %s strata of %s.", design.stratum.max() + 1, " x ".join(names))
    if has_sex_chromosomes and (count := np.count_nonzero(is_assayed & (design.sex == UNKNOWN_SEX))):
        log.warning("%s samples of unknown sex are excluded from X and Y.", f"{count:,}")
    if count := np.count_nonzero(is_assayed & ~columns.covariates.is_complete):
        lacking = "a covariate or a value of --condition" if conditions else "a covariate"
        log.warning("%s samples lack %s and are excluded.", f"{count:,}", lacking)


def _log_traits(tested: Sequence[TraitValidation]) -> None:
    for result in tested[:MAX_LOGGED_TRAITS]:
        log.info("%s: %s.", result.name, result.description)
    if (count := len(tested) - MAX_LOGGED_TRAITS) > 0:
        log.info(f"Testing {count:,} more traits.")
    for sex in ("male", "female"):
        if names := [result.name for result in tested if result.is_sex_limited and result.summary["sex"] == sex]:
            listed = format_values(names, MAX_LOGGED_TRAITS)
            log.warning("Tested in %ss only, as all or nearly all cases are %s: %s.", sex, sex, listed)
    if counts := [f"{result.unpredicted_count:,} from {result.name}" for result in tested if result.unpredicted_count]:
        others = f", and some from {extra:,} more traits" if (extra := len(counts[MAX_LOGGED_TRAITS:])) else ""
        listed = ", ".join(counts[:MAX_LOGGED_TRAITS])
        log.warning("Samples with no prediction in --loco are excluded: %s%s.", listed, others)
    log_invalid_times({result.name: result.summary for result in tested})


def _validate_trait_options(
    options: AnalysisOptions, summaries: dict[str, dict[str, Any]], has_skipped_traits: bool
) -> None:
    """Raise for an option that applies to none of the traits."""
    if all(summary["cases"] for summary in summaries.values()):
        options.reject_options(["transform"], "a quantitative trait", "add one to --trait")
    if not has_skipped_traits and not any(summary["cases"] for summary in summaries.values()):
        options.reject_options(["min_cases"], "a trait with cases", "add one to --trait")
    if getattr(options, "by_sex", False) and (names := [name for name, row in summaries.items() if row["sex"]]):
        if len(names) == len(summaries):
            raise InputError(f"--by-sex needs {format_values(names)} to vary in both males and females. Remove it.")
        log.warning("--by-sex does not apply to the traits of one sex: %s.", format_values(names, MAX_LOGGED_TRAITS))


def _check_no_call_samples(cohort: Cohort, design: SampleDesign) -> None:
    """Warn of an excess of samples with no call. One that has a missing run instead is not absent from the input."""
    has_runs = np.bincount(cohort.missing_runs["sample_index"].to_numpy(), minlength=cohort.samples.height) > 0
    is_counted = (design.assayed != 0) & ((cohort.call_counts > 0) | ~has_runs)
    warn_about_no_call_samples(cohort.call_counts[is_counted], design.assay_strata[is_counted])
