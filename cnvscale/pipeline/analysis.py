"""The driver of `scan`, `peaks` and `burden`: load the cohort, shard its blocks of traits, and commit."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cnvscale.association.loco import select_traits
from cnvscale.association.phenotypes import TraitBlock
from cnvscale.association.traits import UntestableTraitError
from cnvscale.errors import InputError, format_values
from cnvscale.options.analysis import AnalysisOptions
from cnvscale.pipeline.cohort import Cohort, load_cohort
from cnvscale.pipeline.partitions import write_shard_partitions
from cnvscale.pipeline.skipped_traits import build_skipped_rows, report_skipped_traits
from cnvscale.pipeline.trait_values import StoredBlock
from cnvscale.pipeline.traits import TraitPlan
from cnvscale.runtime.factory import open_runtime
from cnvscale.runtime.memory import retain_freed_memory
from cnvscale.runtime.shards import InlineRuntime, Runtime
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.provenance import describe_analysis, describe_inputs
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import QC, SKIPPED_TRAITS, Table, Tables

log = logging.getLogger(__name__)

_MIN_SHARD_COUNT = 128
_TRAIT_ERRORS = UntestableTraitError, np.linalg.LinAlgError, ArithmeticError
"""These skip one trait. Any other error stops the run."""


@dataclass(frozen=True)
class AnalysisContext[Options: AnalysisOptions, Data]:
    """The inputs that all shards of a run use."""

    options: Options
    plan: TraitPlan
    data: Data
    """What the analysis derived from the calls, once for all traits."""
    needs_large_blocks: bool = False
    """Whether a block costs much less than its traits alone. Otherwise small shards bound the memory and lost work."""


@dataclass(frozen=True)
class ShardedTables:
    """Result rows that `shard(shared, item)` gives for each item, and that workers write themselves."""

    shard: Callable[[Any, Any], Tables]
    shared: Any
    items: Sequence[Any]
    label: str
    small_tables: Collection[Table]
    """Tables with too few rows to be worth a file for each item. They are concatenated first."""

    @property
    def job(self) -> tuple[Callable[[Any, Any], Tables], Any, Sequence[Any], str]:
        """The arguments of `Runtime.map_shards`."""
        return self.shard, self.shared, self.items, self.label


type BlockAnalysis[Context] = Callable[[Context, TraitBlock, Runtime], Iterator[Tables | ShardedTables]]


def run_analysis[Options: AnalysisOptions, Data](
    snapshot: Snapshot,
    options: Options,
    prepare_data: Callable[[Cohort, Runtime], Data],
    analyze_block: BlockAnalysis[AnalysisContext[Options, Data]],
    *call_columns: str,
    configure: Callable[[AnalysisContext[Options, Data], Runtime], AnalysisContext[Options, Data]] | None = None,
    get_cohort_tables: Callable[[Data], Tables] = lambda _: {},
) -> Snapshot:
    """Run `analyze_block` on each block of traits.

    `call_columns` are further columns of the calls to load. `configure` adapts the context to the size of the run.
    `get_cohort_tables` returns the results that belong to no trait.
    """
    with (
        open_result_store(options.out, options.analysis_name, snapshot.build) as results,
        open_runtime(options) as runtime,
    ):
        cohort = load_cohort(snapshot, options, *call_columns)
        with retain_freed_memory():
            plan = TraitPlan.from_cohort(cohort, options)
            context = AnalysisContext(options.drop_data_options(), plan, prepare_data(cohort, runtime))
        results.write_partitions({QC: cohort.qc, SKIPPED_TRAITS: build_skipped_rows(plan.skip_reasons)})
        results.write_partitions(get_cohort_tables(context.data))
        del cohort  # The calls are the largest object in memory.
        context = configure(context, runtime) if configure else context
        options = context.options.model_copy(update=options.get_data_options())
        loco_locations = [file.location for file in plan.loco_files.values()]
        if len(plan.summaries) >= 4 * runtime.worker_count:  # Blocks alone keep every worker busy.
            if paths := [location for location in loco_locations if isinstance(location, Path)]:
                runtime.validate_shared_paths(paths)
            size = len(plan.summaries) // (1 if context.needs_large_blocks else _MIN_SHARD_COUNT) or 1
            blocks = [names for block in plan.split_blocks() for names in batched(block, size, strict=False)]
            job = _analyze_inline, (analyze_block, context), blocks, "Testing traits"
            with retain_freed_memory():
                write_shard_partitions(runtime, results, *job, load_item=plan.read_block, resumable=True)
        else:
            outputs = (
                _analyze_trait(analyze_block, context, plan.load_block([name]), runtime) for name in plan.summaries
            )
            for output in chain.from_iterable(outputs):
                if isinstance(output, ShardedTables):
                    returned = write_shard_partitions(runtime, results, *output.job, returned=output.small_tables)
                    output = concatenate_tables(returned)
                results.write_partitions(output)
        skipped = results.read_summary(SKIPPED_TRAITS).filter(pl.col("trait").is_in(list(plan.summaries)))
        report_skipped_traits(dict(skipped["trait", "reason"].iter_rows()), len(plan.summaries) - skipped.height)
        loco_inputs = describe_inputs({"loco predictions": expand_sources(loco_locations)})
        committed = results.commit_partitions(options, describe_analysis(snapshot, options) + loco_inputs)
    traits = committed.traits.filter(pl.col("trait").is_in(list(plan.summaries)), analysis=options.analysis_name)
    for names in traits.filter(pl.col("sex").is_null())["dropped_covariates"].drop_nulls().unique(maintain_order=True):
        log.warning("Dropped from the model, as constant or collinear with the strata or other covariates: %s.", names)
    _log_uneven_calling(traits.filter("guarded"))
    return committed


def _log_uneven_calling(traits: pl.DataFrame) -> None:
    if traits.is_empty():
        return
    row = traits.row(0, named=True)
    log.warning(
        f"The number of calls depends on {format_values(traits['trait'])} (z = {row['calling_z']:.1f}), so "
        "significance is based on p_guarded. The column p and the effect sizes still include this bias. Samples with "
        f"no call: {row['no_call_samples']:,}, where about {row['expected_no_call_samples']:,.0f} are expected."
    )


def concatenate_tables(results: Iterable[Tables]) -> Tables:
    """Concatenate the rows of each table."""
    frames = defaultdict(list)
    for tables in results:
        for table, rows in tables.items():
            frames[table].append(rows)
    return {table: concatenate_rows(table, chunks) for table, chunks in frames.items()}


def concatenate_rows(table: Table, frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Conform any number of frames to a table, and concatenate them."""
    frames = [frame for frame in frames if not frame.is_empty()]
    return table.conform_frame(pl.concat(frames, how="diagonal_relaxed")) if frames else table.build_frame([])


def _analyze_trait(
    analyze_block: BlockAnalysis[Any], context: AnalysisContext[Any, Any], trait: TraitBlock, runtime: Runtime
) -> Iterator[Tables | ShardedTables]:
    """Analyze a block of one trait. If that fails before any row is written, yield the reason instead."""
    outputs = analyze_block(context, trait, runtime)
    try:
        first = list(islice(outputs, 1))
    except _TRAIT_ERRORS as error:
        reason = str(error) if isinstance(error, InputError) else f"The fit of {trait.names[0]!r} failed: {error}."
        yield {SKIPPED_TRAITS: build_skipped_rows({trait.names[0]: reason})}
    else:
        yield from chain(first, outputs)


def _analyze_inline(shared: tuple[BlockAnalysis[Any], AnalysisContext[Any, Any]], stored: StoredBlock) -> Tables:
    """Analyze a block within its shard. If a trait fails, analyze each alone."""
    (analyze_block, context), runtime = shared, InlineRuntime()

    def collect_tables(outputs: Iterable[Tables | ShardedTables]) -> Tables:
        return concatenate_tables(
            tables
            for output in outputs
            for tables in (runtime.map_shards(*output.job) if isinstance(output, ShardedTables) else [output])
        )

    block = context.plan.decode_block(stored)
    with suppress(*_TRAIT_ERRORS):
        return collect_tables(analyze_block(context, block, runtime))
    traits = (select_traits(block, [name]) for name in block.names)
    return collect_tables(output for trait in traits for output in _analyze_trait(*shared, trait, runtime))
