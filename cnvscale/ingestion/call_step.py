"""Merge one ingest's calls and missing runs into a cohort's state, and update its samples' assayed chromosomes."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from cnvscale import limits
from cnvscale.errors import InputError, format_values
from cnvscale.formats.calls.normalize import ReadContext
from cnvscale.genome.builds import get_build
from cnvscale.genome.chromosomes import ALL_CHROMOSOMES, CHROMOSOMES, SEX_CHROMOSOMES, Y
from cnvscale.genome.ploidy import MALE, UNKNOWN_SEX
from cnvscale.ingestion.call_batch import CallBatch
from cnvscale.ingestion.call_merge import count_rows, merge_calls
from cnvscale.ingestion.cohort_state import CohortState
from cnvscale.ingestion.missing_merge import merge_missing_counts, merge_missing_runs
from cnvscale.ingestion.sex_chromosomes import exclude_untyped_samples, get_sex_codes, select_mistyped_calls
from cnvscale.ingestion.step import IngestStep, drop_assayed_ids
from cnvscale.locations import Location
from cnvscale.options.ingest import IngestOptions
from cnvscale.qc import assays
from cnvscale.qc.no_calls import warn_about_no_call_samples
from cnvscale.store.manifest import Part
from cnvscale.store.transaction import Transaction
from cnvscale.tables import REPLACED, STORED
from cnvscale.tables.headings import LIFTED_FROM

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Membership:
    """How each row of the cohort's sample table relates to an ingest batch."""

    previous_masks: pl.Series
    """The bit mask of the chromosomes that were assayed before the batch."""
    was_assayed: pl.Series
    is_listed: pl.Series
    """Whether the sample occurs in `--samples`."""
    is_named: pl.Series
    """Whether the sample occurs in the call files."""
    is_covered: pl.Series
    """Whether the batch defines the sample's calls, which may be none."""


@dataclass(frozen=True)
class CallStep:
    """The second part of an `IngestStep` that has `--calls`."""

    step: IngestStep

    @property
    def options(self) -> IngestOptions:
        """The options of `step`."""
        return self.step.options

    @cached_property
    def _is_in_scope(self) -> pl.Expr:
        """The predicate for rows on `--chromosomes` and of `--type`."""
        mask = self.step.requested_mask or ALL_CHROMOSOMES
        is_in_scope = pl.col("chrom").is_in([name for index, name in enumerate(CHROMOSOMES) if mask >> index & 1])
        return is_in_scope & (pl.col("type") == self.options.type) if self.options.type else is_in_scope

    @property
    def _replaces_all_calls(self) -> bool:
        return self.options.replace and not self.step.requested_mask and not self.options.type

    def add_calls(
        self, state: CohortState, batch: CallBatch, context: ReadContext, writer: Transaction
    ) -> tuple[CohortState, Counter[str]]:
        """Merge `batch` into `state`. Return the new state and the number of input rows by outcome."""
        options = self.options
        if not (batch.totals.row_count or batch.samples.height or options.replace):
            paths = [source for source in options.calls if isinstance(source, Location)]
            raise InputError(f"There are no calls in {format_values(paths, max_length=200) or 'the data frame'}.")
        samples, membership = self._match_samples(state.samples, batch)
        sample_ids, was_assayed = samples["sample_id"], membership.was_assayed
        masks = self._limit_masks(self._update_masks(batch, membership), sample_ids, membership)
        masks = exclude_untyped_samples(masks, sample_ids, membership.is_listed | membership.is_named, batch, context)

        is_restored = was_assayed & (masks & ~membership.previous_masks & SEX_CHROMOSOMES != 0)
        is_superseded = self._is_in_scope if options.replace else pl.lit(False)
        has_stale_copies = None
        if is_restored.any():  # These samples regain X or Y, where calls of an earlier sex may be stored.
            restored_ids = sample_ids.filter(is_restored)
            is_superseded |= select_mistyped_calls(restored_ids, context, state.build or "")
            has_stale_copies = pl.col("sample_id").is_in(restored_ids.implode()) & pl.col("chrom").is_in(["X", "Y"])
        is_compared = (membership.is_covered if options.replace else membership.is_named) & was_assayed | is_restored
        compared_ids = sample_ids.filter(is_compared)
        merged = merge_calls(writer, state.calls, batch.parts, compared_ids, is_superseded, has_stale_copies)
        if merged.overlap_count and not options.append:
            raise InputError(
                f"{merged.overlap_count:,} calls overlap a different stored call of the same sample and type: "
                f"{merged.overlap_example}. Pass --replace to replace the stored calls of every sample of this "
                "ingest, or --append to keep both."
            )
        calls = merged.stored + merged.incoming
        limits.validate_cohort_size(limits.MAX_CALL_COUNT, count_rows(calls), "calls")
        outcomes = batch.count_outcomes(count_rows(merged.incoming))
        outcomes[REPLACED] = count_rows(state.calls) - count_rows(merged.stored)
        is_defined = membership.is_covered & (masks != 0) & (~was_assayed | options.replace)
        if not batch.has_complete_sample_list and is_defined.any():
            warn_about_no_call_samples(batch.count_calls(writer.base, sample_ids.filter(is_defined)).to_numpy())

        if options.chain or LIFTED_FROM in samples:
            samples = self._set_source_builds(samples, masks, batch, membership)
        counts = self._merge_missing_counts(state.missing_genotypes, batch, samples["sex"], membership)
        covered_ids = sample_ids.filter(membership.is_covered)
        runs, unknown_on_y = self._merge_missing_runs(state.missing_runs, batch, covered_ids, context, writer)
        if len(unknown_on_y):  # Without their runs, they would count as non-carriers if they later prove to be male.
            log.warning("%s samples of unknown sex lack genotypes on Y, and are excluded there.", len(unknown_on_y))
            masks = (masks & ~(1 << Y)).zip_with(sample_ids.is_in(unknown_on_y.implode()), masks)
        samples = assays.set_assay_masks(samples, masks)
        return replace(state, samples=samples, calls=calls, missing_runs=runs, missing_genotypes=counts), +outcomes

    def _match_samples(self, samples: pl.DataFrame, batch: CallBatch) -> tuple[pl.DataFrame, _Membership]:
        """Apply `--samples-from-calls` and `--assign`. Return the sample table and its rows' membership in `batch`."""
        options, named_ids = self.options, batch.list_samples()
        if options.samples_from_calls:
            samples = self.step.assign_values(samples, drop_assayed_ids(named_ids, samples))
            limits.validate_cohort_size(limits.MAX_SAMPLE_COUNT, samples.height, "samples")
        masks = assays.parse_assay_masks(samples)
        lookups = {
            "listed": self.step.sample_table["sample_id"],
            "named": named_ids,
        }  # One query runs both in parallel.
        is_listed, is_named = samples.select(
            **{key: pl.col("sample_id").is_in(ids.implode()) for key, ids in lookups.items()}
        )
        if unknown_count := len(named_ids) - is_named.sum():
            log.warning("Excluded %s samples that have no call and are not in the sample table.", f"{unknown_count:,}")
        is_covered, was_assayed = is_named if batch.has_complete_sample_list else is_named | is_listed, masks != 0
        if options.assign and (options.samples_from_calls or options.replace or was_assayed.filter(is_listed).all()):
            samples = self._reassign_values(samples, is_named & was_assayed, is_covered & was_assayed)
        return samples, _Membership(masks, was_assayed, is_listed, is_named, is_covered)

    def _reassign_values(self, samples: pl.DataFrame, is_named: pl.Series, is_covered: pl.Series) -> pl.DataFrame:
        """Apply `--assign` to samples that were assayed before. Only `--replace` changes a stored value."""
        assigned = self.step.assign_values(samples, samples["sample_id"].filter(is_covered))
        if self.options.replace:
            return assigned
        names = {name.lower() for name in self.options.assign}
        for stored in (samples[name].cast(assigned[name].dtype) for name in samples.columns if name.lower() in names):
            conflicts = (is_named & (stored != assigned[stored.name])).fill_null(False).arg_true()
            if len(conflicts) and not self.options.append:
                raise InputError(
                    f"--assign would change the {stored.name} of {samples[conflicts[0], 'sample_id']!r} from "
                    f"{stored[conflicts[0]]!r}. If these are two individuals, give them different IDs. Otherwise pass "
                    "--replace to replace the value and the calls, or --append to keep them."
                )
            assigned = assigned.with_columns(stored.fill_null(assigned[stored.name]))
        return assigned

    def _update_masks(self, batch: CallBatch, membership: _Membership) -> pl.Series:
        """Return each sample's bit mask of assayed chromosomes after this step."""
        stored, is_covered = batch.samples.filter(outcome=STORED), membership.is_covered
        distinct_fraction = count_rows(batch.parts) / max(stored["rows"].sum(), 1)
        autosomal = stored.filter(~pl.col("on_sex_chromosome"))
        row_counts = (int(rows["rows"].sum()) for rows in (autosomal, autosomal.filter(sex=MALE)))
        call_counts = (round(row_count * distinct_fraction) for row_count in row_counts)
        coverage = assays.BatchCoverage(self.step.requested_mask, batch.totals.chromosome_mask, *call_counts)
        has_sample_list = bool(self.options.samples) or self.options.samples_from_calls
        masks = assays.extend_assay_masks(
            membership.previous_masks,
            coverage,
            is_listed=membership.is_listed if has_sample_list else None,
            is_named=membership.is_named,
            lists_all_samples=batch.has_complete_sample_list,
        )
        if self._replaces_all_calls:  # Without a sample list, only the carriers would gain a chromosome.
            return ((masks | ALL_CHROMOSOMES * has_sample_list) & coverage.assayed).zip_with(is_covered, masks)
        return (masks | (self.step.requested_mask or 0)).zip_with(is_covered, masks) if self.options.replace else masks

    def _limit_masks(self, masks: pl.Series, sample_ids: pl.Series, membership: _Membership) -> pl.Series:
        """Clear the chromosomes that this step would add to a sample although its `stated_masks` entry lacks them."""
        if self.step.stated_masks is None:
            return masks
        allowed = sample_ids.replace_strict(*self.step.stated_masks, default=ALL_CHROMOSOMES, return_dtype=pl.Int32)
        allowed |= membership.previous_masks.set(membership.is_covered & self._replaces_all_calls, 0)
        if count := (masks & allowed != masks).sum():
            log.warning("The sample table's `assayed_chromosomes` limits the chromosomes of %s samples.", f"{count:,}")
        return masks & allowed

    def _set_source_builds(
        self, samples: pl.DataFrame, masks: pl.Series, batch: CallBatch, membership: _Membership
    ) -> pl.DataFrame:
        """Set `lifted_from`. Only lifted samples lose unmappable calls, so the column is a default stratum."""
        source = get_build(self.options.build or "").name if self.options.chain else None
        is_updated = ~membership.was_assayed & (masks != 0)
        if self.options.replace and (source or self._replaces_all_calls):
            is_updated |= membership.is_covered
        elif source:
            flags = membership.is_listed, membership.is_named, batch.has_complete_sample_list
            is_updated |= assays.find_reassayed_samples(membership.previous_masks, *flags)
        if not source and LIFTED_FROM in self.step.sample_table:  # An exported table records an earlier liftover.
            is_updated &= ~membership.is_listed
        previous = pl.col(LIFTED_FROM) if LIFTED_FROM in samples else None
        builds = pl.when(is_updated).then(pl.lit(source, pl.String)).otherwise(previous)
        return samples.with_columns(builds.alias(LIFTED_FROM))

    def _merge_missing_runs(
        self, stored: list[Part], batch: CallBatch, sample_ids: pl.Series, context: ReadContext, writer: Transaction
    ) -> tuple[list[Part], pl.Series]:
        """Return the cohort's missing runs, and the `sample_ids` of unknown sex whose runs on Y are not stored."""
        if not (stored or batch.genotypes.missing_runs or batch.genotypes.sites):
            return stored, sample_ids.clear()
        samples = sample_ids.to_frame().with_columns(is_male=get_sex_codes(sample_ids, context) == MALE)
        is_superseded = self._is_in_scope if self.options.replace else pl.lit(False)
        runs, dropped_ids = merge_missing_runs(writer, stored, batch.genotypes, samples, is_superseded)
        limits.validate_cohort_size(limits.MAX_CALL_COUNT, count_rows(runs), "missing runs")
        return runs, dropped_ids.filter(get_sex_codes(dropped_ids, context) == UNKNOWN_SEX)

    def _merge_missing_counts(
        self, stored: pl.DataFrame, batch: CallBatch, sex: pl.Series, membership: _Membership
    ) -> pl.DataFrame:
        """Update `missing_genotypes`, which only earlier versions' parses add to. `sex` has a value for each sample."""
        # The counts have no sample IDs, so they can be replaced only for all samples at once.
        if self.options.replace and membership.is_covered.filter(membership.was_assayed).all():
            stored = stored.filter(~self._is_in_scope)
        is_repeat = membership.was_assayed.filter(membership.is_named).all()
        return merge_missing_counts(stored, batch.missing_genotypes, sex.filter(membership.is_named), is_repeat)


def log_outcomes(outcomes: Counter[str]) -> None:
    """Log the number of replaced calls, and of skipped input rows by reason."""
    for outcome, count in sorted(outcomes.items()):
        if outcome == REPLACED:
            log.warning("Replaced %s stored calls.", f"{count:,}")
        elif outcome != STORED:
            log.info("Skipped %s rows: %s.", f"{count:,}", outcome)
