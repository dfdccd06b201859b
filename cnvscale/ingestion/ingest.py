"""Add an ingest batch of calls and samples to a cohort."""

import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import polars as pl

from cnvscale.formats.calls.column_options import validate_ingest_columns
from cnvscale.ingestion.call_batch import read_batch
from cnvscale.ingestion.call_step import CallStep, log_outcomes
from cnvscale.ingestion.cohort_state import CohortState, read_table, write_table
from cnvscale.ingestion.fingerprints import compute_ingest_key
from cnvscale.ingestion.sex_chromosomes import exclude_corrected_sexes
from cnvscale.ingestion.step import IngestStep
from cnvscale.ingestion.withdrawal import get_withdrawn
from cnvscale.options.ingest import IngestOptions
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.manifest import PARSER_VERSION
from cnvscale.store.provenance import describe_inputs, describe_run
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import open_transaction
from cnvscale.tables import CALLS, INGEST_DIGESTS, MISSING_GENOTYPES, MISSING_RUNS, SAMPLES, STORED

log = logging.getLogger(__name__)


def ingest_batch(options: IngestOptions) -> Snapshot:
    """Add the calls and samples of `options` to the cohort in one commit, and return its latest snapshot."""
    base = Snapshot.open_or_empty(options.cohort, "cohort")
    last_run, get_key = base.manifest.find_run("ingest"), cache(lambda: compute_ingest_key(options))
    may_replace_counts = options.replace and MISSING_GENOTYPES.name in base  # With missing runs, on the same files.
    if last_run and last_run.key and not may_replace_counts and last_run.key == _build_run_key(get_key()):
        log.info("The files and options equal those of the previous ingest. Nothing changed.")
        return base
    validate_ingest_columns(options)
    sources = {"calls": options.calls, "samples": options.samples, "chain": filter(None, [options.chain])}
    files = {role: expand_sources(patterns) for role, patterns in sources.items()}
    with open_transaction(base) as writer, ThreadPoolExecutor(1) as background:
        digests = background.submit(lambda: (describe_inputs(files), get_key()))  # Hashing overlaps with parsing.
        stored = CohortState.from_parts(base, base.manifest.tables)
        step = IngestStep.from_files(options, files["samples"], get_withdrawn(base), stored.samples["sample_id"])
        state = step.add_samples(stored)
        _log_nullified_values(stored.samples, state.samples)
        state = replace(state, samples=exclude_corrected_sexes(stored.samples, state.samples))
        outcomes: Counter[str] = Counter()
        if options.calls:
            context = step.create_context(state.samples)
            batch = read_batch(files["calls"], context, writer, options.calls)
            state, outcomes = CallStep(step).add_calls(state, batch, context, writer)
        inputs, key = digests.result()
        keys = read_table(base, base.manifest.tables, INGEST_DIGESTS)
        is_repeat = not options.calls or (key is not None and key in keys["key"])
        if is_repeat and SAMPLES.name in base and state.has_same_data(stored):
            log_outcomes(outcomes)
            log.info("The cohort already contains these data. Nothing changed.")
            return base
        tables = state.add_outcomes(base.manifest.snapshot + 1, outcomes).write_tables(writer)
        if key:
            tables |= write_table(writer, INGEST_DIGESTS, pl.concat([keys, INGEST_DIGESTS.build_frame([{"key": key}])]))
        run = describe_run("ingest", options, inputs).replace_fields(key=_build_run_key(key))
        cohort = writer.commit(base, tables, runs=[run], build=state.build, ingested_by_hand=True)
    log_outcomes(outcomes)
    if options.replace and not options.samples and not batch.has_complete_sample_list:
        log.warning("Without --samples, --replace applies only to the samples that occur in the call files.")
    counts = outcomes[STORED], cohort.count_rows(SAMPLES.name), cohort.count_rows(CALLS.name)
    log.info("Stored %s calls. The cohort has %s samples and %s calls.", *(f"{count:,}" for count in counts))
    if run_count := cohort.count_rows(MISSING_RUNS.name):
        log.info("It has %s missing runs: intervals on which a sample's genotype is unknown.", f"{run_count:,}")
    return cohort


def _build_run_key(ingest_key: str | None) -> str | None:
    """Add the parser's version, because a later one may read more from the same files."""
    return ingest_key and f"{ingest_key}.{PARSER_VERSION}"


def _log_nullified_values(stored: pl.DataFrame, samples: pl.DataFrame) -> None:
    """Warn for each column of `stored` in which `samples` replaces values with nulls."""
    current = samples.join(stored.select("sample_id"), "sample_id", "semi", maintain_order="left")
    for previous in stored:
        values = current[previous.name]
        if values.has_nulls() and (count := (previous.is_not_null() & values.is_null()).sum()):
            log.warning("Missing values replaced %s stored values of %s.", f"{count:,}", previous.name)
