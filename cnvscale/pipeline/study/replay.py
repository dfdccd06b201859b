"""Derive a study's cohort by applying its `[[ingest]]` tables in order to an empty one, as a first run does."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.calls.column_options import validate_ingest_columns
from cnvscale.formats.samples.merge import upsert_samples
from cnvscale.ingestion.call_merge import count_rows, merge_calls
from cnvscale.ingestion.call_step import CallStep, log_outcomes
from cnvscale.ingestion.cohort_state import CohortState
from cnvscale.ingestion.sex_chromosomes import exclude_corrected_sexes
from cnvscale.ingestion.step import IngestStep
from cnvscale.ingestion.withdrawal import get_withdrawn
from cnvscale.options.ingest import IngestOptions
from cnvscale.options.study import Study, format_flags_as_keys
from cnvscale.pipeline.sample_table import validate_column_names
from cnvscale.pipeline.study.batches import BatchCache
from cnvscale.pipeline.study.files import StudyFiles
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.manifest import PARSER_VERSION, Input, Part, PartsByTable, StudyState
from cnvscale.store.provenance import describe_run
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction
from cnvscale.tables import CALLS, MISSING_GENOTYPES, MISSING_RUNS, SAMPLES, STORED
from cnvscale.tables.headings import LIFTED_FROM

log = logging.getLogger(__name__)


def derive_cohort(
    store: Snapshot, writer: Transaction, files: StudyFiles, key: str
) -> tuple[PartsByTable, dict[str, Any]]:
    """Return the tables and the manifest fields of the cohort that the study's files define.

    `key` is `files.compute_key()`. Untracked data are the stored calls and samples that those files do not produce.
    """
    study, manifest = files.study, store.manifest
    keeps_untracked = study.settings.untracked_data == "keep"
    kept = manifest.study.untracked_tables if manifest.study else {}
    has_other_writer = manifest.ingested_by_hand or manifest.study is None
    may_be_untracked = SAMPLES.name in store and (has_other_writer or (bool(kept) and not keeps_untracked))
    # The untracked data are `candidates` minus the data of the study's files.
    candidates = CohortState.from_parts(store, manifest.tables if may_be_untracked else kept)
    if may_be_untracked:
        kept = manifest.tables if keeps_untracked else {}
    kept = {table.name: kept[table.name] for table in (SAMPLES, MISSING_RUNS, MISSING_GENOTYPES) if table.name in kept}
    initial = CohortState.from_parts(store, kept)
    steps = _read_sample_tables(files.ingests, store, initial.samples["sample_id"])
    _validate_analysis_columns(study, steps, initial)
    cache = BatchCache(store, writer, files)
    state = _replay_steps(initial, steps, cache, writer)
    cache.validate_no_unexplained_loss(state.samples["sample_id"])
    if candidates.samples.height and study.settings.untracked_data != "drop":
        if manifest.ingested_by_hand and manifest.study:
            present = candidates.calls + cache.list_new_parts()
            if restored := merge_calls(writer, present, state.calls, state.samples["sample_id"]).incoming:
                raise InputError(
                    f"A manual `ingest --replace` removed {count_rows(restored):,} calls of the study's files, "
                    "which this run would restore. Add that ingest to the study as the last [[ingest]] with "
                    '`replace = true`, or set `untracked_data` to "drop" to revert it.'
                )
        tracked = [part for batch in (*cache.previous, *cache.current) for part in batch.calls.parts]
        untracked = merge_calls(writer, tracked, candidates.calls, candidates.samples["sample_id"]).incoming
        if not keeps_untracked:
            _validate_nothing_untracked(store, candidates, state, untracked)
        elif untracked:
            kept |= {CALLS.name: untracked}
            state = _replay_steps(replace(initial, calls=untracked), steps, cache, writer)
    results_build = Snapshot.open_or_empty(study.settings.results, "results").manifest.build
    if results_build not in (None, state.build):
        raise InputError(f"`results` is on {results_build}, and the cohort would be on {state.build}. Use a new path.")
    log_outcomes(Counter(dict(state.intake.group_by("outcome").agg(pl.sum("rows")).iter_rows())))
    log.info("The cohort has %s samples and %s calls.", f"{state.samples.height:,}", f"{count_rows(state.calls):,}")
    inputs = [Input(role="study", files=len(files.by_path_digest), sha256=key)]
    runs = [describe_run("ingest", step.options, inputs) for step in steps]
    batches, retracted = [batch.record for batch in cache.current], sorted(files.dispositions["retracted"])
    record = StudyState(
        key=key, batches=batches, retracted=retracted, untracked_tables=kept, parser_version=PARSER_VERSION
    )
    tables: PartsByTable = {name: [] for name in store} | state.write_tables(writer)
    return tables, {"build": state.build, "ingested_by_hand": False, "runs": runs, "study": record}


def _read_sample_tables(ingests: list[IngestOptions], store: Snapshot, known_ids: pl.Series) -> list[IngestStep]:
    """Create a step for each `[[ingest]]`, without reading calls."""
    steps = []
    for options in ingests:
        if not options.calls:
            validate_ingest_columns(options)
        steps.append(IngestStep.from_files(options, expand_sources(options.samples), get_withdrawn(store), known_ids))
        known_ids = pl.concat([known_ids, steps[-1].sample_table["sample_id"]]).unique()
    return steps


def _validate_analysis_columns(study: Study, steps: list[IngestStep], initial: CohortState) -> None:
    """Raise, before the cohort changes, if an analysis refers to a column that it would no longer have."""
    columns = [*initial.samples.columns, LIFTED_FROM]
    columns += [name for step in steps for name in (*step.sample_table.columns, *step.options.assign)]
    for _, options in study.analyses:
        validate_column_names(columns, options)


def _replay_steps(state: CohortState, steps: list[IngestStep], cache: BatchCache, writer: Transaction) -> CohortState:
    """Apply `steps` in order to `state`, which is empty or holds the retained untracked data."""
    if state.samples.height:
        samples = exclude_corrected_sexes(state.samples, _apply_later_sexes(state.samples, steps))
        state = replace(state, samples=samples).add_outcomes(0, +Counter({STORED: count_rows(state.calls)}))
    for index, step in enumerate(steps):
        try:
            state = step.add_samples(state)
            if step.options.calls:
                context = step.create_context(_apply_later_sexes(state.samples["sample_id", "sex"], steps[index + 1 :]))
                if batch := cache.load_calls(index, context):
                    state, outcomes = CallStep(step).add_calls(state, batch, context, writer)
                    state = state.add_outcomes(index + 1, outcomes)
        except InputError as error:
            raise InputError(f"[[ingest]] {index + 1}: {format_flags_as_keys(str(error))}") from None
    return state


def _apply_later_sexes(samples: pl.DataFrame, steps: list[IngestStep]) -> pl.DataFrame:
    """Apply the `sex` corrections of `steps`, because call types on X and Y depend on a sample's final sex."""
    for step in steps:
        table = step.sample_table.select(pl.selectors.by_name("sample_id", "sex", require_all=False))
        if step.options.assign and not step.options.calls:
            table = step.assign_values(table, table["sample_id"])
        if "sex" in table:
            samples = upsert_samples(samples, table.select("sample_id", "sex").join(samples, "sample_id", "semi"))
    return samples


def _validate_nothing_untracked(store: Snapshot, stored: CohortState, derived: CohortState, calls: list[Part]) -> None:
    """Raise if there are untracked `calls`, or if `stored` has samples or values that `derived` lacks."""
    losses = [f"{count_rows(calls):,} calls"] if calls else []
    # If only a format 1 study wrote the cohort, stored sample values that differ from its tables are outdated.
    if store.manifest.ingested_by_hand or store.manifest.study:
        derived_samples = SAMPLES.conform_frame(derived.samples)
        if not SAMPLES.conform_frame(upsert_samples(derived_samples, stored.samples)).equals(derived_samples):
            losses.append("samples or sample values")
    if losses:
        raise InputError(
            f"The cohort holds {' and '.join(losses)} that are not in the study's files. They are from a manual "
            "`ingest`, or from files that have since changed or been deleted. Add their files to the study, or set "
            '`untracked_data` to "keep" or "drop".'
        )
