"""The driver of `meta-analyze`. With many traits a shard is a trait, and otherwise it is a chromosome."""

import logging
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from cnvscale.association.meta.correction import ClusterCorrection
from cnvscale.association.resampling.family_wise import StudyCorrection
from cnvscale.genome.builds import get_build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.pipeline.analysis import concatenate_tables
from cnvscale.pipeline.meta_inputs import CohortSummaries, MetaAnalysis
from cnvscale.pipeline.meta_tables import MetaRowBuilder, MetaTrait, count_chromosome_tests, get_test_table
from cnvscale.pipeline.partitions import write_shard_partitions
from cnvscale.pipeline.scan_defaults import PHENOME_MAX_P, has_too_many_rows
from cnvscale.pipeline.scan_tables import MIN_PARTITIONED_ROWS
from cnvscale.runtime.memory import retain_freed_memory
from cnvscale.runtime.shards import InlineRuntime, Runtime
from cnvscale.store.files.sources import compute_text_digest
from cnvscale.store.manifest import Input
from cnvscale.store.results import open_result_store
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import COHORT_EFFECTS, LOCI, RECURRENT_CNVS, TRAITS, Tables

log = logging.getLogger(__name__)

_MAX_SHARD_ROW_COUNT = 5_000_000
"""A trait that stores more rows is not held in memory as a whole."""
_MIN_COUNTED_ROWS, _MAX_CHROMOSOME_STEP = 3_000_000, 6
"""The effective number of tests is extrapolated from some chromosomes, if those alone have this many rows."""
_COUNT_COLUMNS = "tests", "significant", "significant_in_study"


def run_meta_analysis(
    analysis: MetaAnalysis, options: MetaAnalyzeOptions, base: Snapshot, runtime: Runtime
) -> Snapshot:
    """Combine each trait's summaries, and commit the results onto `base`."""
    summaries, traits = analysis.summaries, list(analysis.traits.values())
    row_counts = [sum(sum(each.manifest.row_counts.values()) for each in cohorts.values()) for cohorts in traits]
    if "max_p" not in options.model_fields_set and has_too_many_rows(len(traits), sum(row_counts)):
        options = options.model_copy(update={"max_p": PHENOME_MAX_P})
        log.info("By default for a phenome of this size, only rows with p at most %g are stored.", PHENOME_MAX_P)
    if paths := [each.location for each in summaries if isinstance(each.location, Path)]:
        runtime.validate_shared_paths(paths)
    shared, test_table = (options.drop_data_options(), len(traits)), get_test_table(summaries[0].manifest.unit)
    tables = (test_table, COHORT_EFFECTS, *[LOCI] * (test_table is not RECURRENT_CNVS))
    with (
        open_result_store(base, analysis.name, get_build(summaries[0].manifest.build)) as results,
        retain_freed_memory(),
    ):
        results.write_partitions({table: table.build_frame([]) for table in tables})
        if len(traits) >= 4 * runtime.worker_count and max(row_counts) * options.max_p <= _MAX_SHARD_ROW_COUNT:
            write_shard_partitions(runtime, results, _combine_trait, shared, traits, "Combining traits", resumable=True)
        else:
            for cohorts, row_count in zip(traits, row_counts, strict=True):
                builder, chromosomes = _plan_trait(*shared, cohorts, runtime)
                job = MetaRowBuilder.build_tables, builder, chromosomes, f"Combining {builder.trait.manifest.trait}"
                returned = (TRAITS, *tables[row_count * options.max_p >= MIN_PARTITIONED_ROWS :])
                chunks = write_shard_partitions(runtime, results, *job, returned=returned)
                results.write_partitions(_summarize_trait(builder, chunks))
        digest = compute_text_digest(*sorted(each.manifest.model_dump_json() for each in summaries))
        return results.commit_partitions(options, [Input(role="summaries", files=len(summaries), sha256=digest)])


def _plan_trait(
    options: MetaAnalyzeOptions, trait_count: int, cohorts: CohortSummaries, runtime: Runtime
) -> tuple[MetaRowBuilder, list[str]]:
    trait = MetaTrait.from_summaries(cohorts)
    chromosomes = [chrom for chrom in CHROMOSOMES if chrom in trait.nulls["chrom"]]
    row_counts = {
        chrom: sum(each.manifest.row_counts.get(chrom, 0) for each in cohorts.values()) for chrom in chromosomes
    }
    sampled = chromosomes[:: min(max(sum(row_counts.values()) // _MIN_COUNTED_ROWS, 1), _MAX_CHROMOSOME_STEP)]
    sampled = sampled if sum(map(row_counts.__getitem__, sampled)) >= _MIN_COUNTED_ROWS else chromosomes
    fraction = max(sum(map(row_counts.__getitem__, sampled)), 1) / max(sum(row_counts.values()), 1)
    parts = runtime.map_shards(count_chromosome_tests, trait, sampled, f"Counting the tests of {trait.manifest.trait}")
    correction = ClusterCorrection.from_chromosomes(parts, fraction)
    study_correction = StudyCorrection([correction], trait_count)
    return MetaRowBuilder(trait, correction, study_correction, options.alpha, options.max_p), chromosomes


def _combine_trait(shared: tuple[MetaAnalyzeOptions, int], cohorts: CohortSummaries) -> Tables:
    builder, chromosomes = _plan_trait(*shared, cohorts, InlineRuntime())
    return _summarize_trait(builder, map(builder.build_tables, chromosomes))


def _summarize_trait(builder: MetaRowBuilder, chunks: Iterable[Tables]) -> Tables:
    """Concatenate the chromosomes' tables, and reduce their counts to the trait's row of `traits`."""
    tables, first = concatenate_tables([{TRAITS: TRAITS.build_frame([])}, *chunks]), builder.trait.manifest
    manifests = [each.manifest for each in builder.trait.cohorts.values()]
    sample_count = sum(each.sample_count for each in manifests)
    row = tables[TRAITS].select(pl.sum(*_COUNT_COLUMNS)).row(0, named=True) | {
        "trait": first.trait,
        "test": f"{first.kind} meta-analysis",
        "case_value": ",".join(dict.fromkeys(each.case_value or "" for each in manifests)) or None,
        "transform": first.transform,
        "people": sample_count,
        "p_threshold": builder.correction.get_threshold(builder.alpha),
        "p_study_threshold": builder.study_correction.get_threshold(builder.alpha),
        "guarded": any(each.is_guarded for each in manifests),
        "condition": first.rule.get("condition"),
        "cohorts": ",".join(builder.trait.cohorts),
    }
    if first.kind != "quantitative":
        case_count = sum(each.case_count or 0 for each in manifests)
        row |= {"cases": case_count, "controls": sample_count - case_count}
    return tables | {TRAITS: TRAITS.build_frame([row])}
