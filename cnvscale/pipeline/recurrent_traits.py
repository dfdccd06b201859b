"""`call-recurrent --trait`: each CNV's effect, from the scan's null models, and its penetrance."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cnvscale.association.phenotypes import Trait, TraitBlock
from cnvscale.errors import format_values
from cnvscale.methods.recurrent.definitions import RecurrentCnv
from cnvscale.methods.recurrent.genotypes import RecurrentGenotypes
from cnvscale.options.prevalence import get_prevalence, validate_prevalence_traits
from cnvscale.options.recurrent import CallRecurrentOptions
from cnvscale.pipeline.analysis import AnalysisContext, concatenate_rows, run_analysis
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.recurrent import build_estimate_columns, build_frequency_rows, genotype_cohort
from cnvscale.pipeline.scan import ScanData, prepare_scan
from cnvscale.pipeline.trait_scan import TraitScan, scan_traits
from cnvscale.runtime.shards import Runtime
from cnvscale.stats.proportions import estimate_penetrance
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import (
    NULL_DISTRIBUTIONS,
    RECURRENT_CARRIERS,
    RECURRENT_CNVS,
    SCORE_COLUMNS,
    TRAITS,
    Tables,
    add_trait_column,
)

log = logging.getLogger(__name__)

_MAX_POPULATION_CASE_FRACTION = 0.15
"""Few traits are more common than this, so a larger fraction of cases suggests a case-control study."""
_TEST_COLUMNS = "beta", "se", "odds_ratio", "hazard_ratio", "ci_lower", "ci_upper", "p", "neg_log10_p", "p_guarded"


@dataclass(frozen=True)
class _RecurrentData:
    scan: ScanData
    """Its variants are the CNVs. The guard against uneven calling uses its segments."""
    genotypes: RecurrentGenotypes
    carriers: pl.DataFrame


type _Context = AnalysisContext[CallRecurrentOptions, _RecurrentData]


def analyze_recurrent_cnvs(
    snapshot: Snapshot, options: CallRecurrentOptions, definitions: Sequence[RecurrentCnv]
) -> Snapshot:
    """Commit the carriers, and each trait's counts and tests."""

    def prepare_data(cohort: Cohort, runtime: Runtime) -> _RecurrentData:
        with ThreadPoolExecutor(1) as pool:  # Genotyping is mostly serial, so it overlaps with the scan's shards.
            genotyping = pool.submit(genotype_cohort, cohort, definitions)
            data = prepare_scan(cohort, runtime)
        genotypes, carriers = genotyping.result()
        variants = [genotypes.build_variant_set(chrom) for chrom in data.segments]
        return _RecurrentData(replace(data, variants=variants), genotypes, carriers)

    return run_analysis(
        snapshot,
        options,
        prepare_data,
        _build_tables,
        configure=_validate_prevalence,
        get_cohort_tables=lambda data: {RECURRENT_CARRIERS: data.carriers},
    )


def _validate_prevalence(context: _Context, _: Runtime) -> _Context:
    """Raise for a prevalence of no binary trait, and warn if the default is unlikely to be a population's."""
    options, plan = context.options, context.plan
    binary = {name: row for name, row in plan.summaries.items() if row["cases"] and not row.get("exit_time")}
    if not binary and not plan.skip_reasons:
        options.reject_options(["prevalence"], "a binary trait", "add one to --trait, without --exit-time")
    validate_prevalence_traits(options.prevalence, binary, plan.skip_reasons)
    fractions = {
        name: row["cases"] / row["people"]
        for name, row in binary.items()
        if not get_prevalence(options.prevalence, name)
    }
    if names := [name for name, fraction in fractions.items() if fraction > _MAX_POPULATION_CASE_FRACTION]:
        log.warning(
            f"The penetrance for {format_values(names)} is stated at the cohort's fraction of cases "
            f"({fractions[names[0]]:.0%} for {names[0]!r}). If cases were oversampled, as in a case-control study, "
            "pass the population's with --prevalence."
        )
    return context


def _build_tables(context: _Context, traits: TraitBlock, runtime: Runtime) -> Iterator[Tables]:
    data = context.data
    scans = scan_traits(AnalysisContext(context.options, context.plan, data.scan), traits, runtime)
    for trait, scan in zip(traits.split_traits(), scans, strict=True):
        rows = build_frequency_rows(data.genotypes, trait.is_observed)
        if traits.kind != "quantitative":
            rows = _add_case_counts(rows, data.genotypes, trait)
        if traits.kind == "binary":
            rows = _add_penetrance(rows, get_prevalence(context.options.prevalence, trait.name))
        rows = rows.join(_build_test_rows(scan), "cnv", "left", maintain_order="left")
        tables = {RECURRENT_CNVS: rows, TRAITS: TRAITS.build_frame([scan.summary])}
        yield add_trait_column(tables | {NULL_DISTRIBUTIONS: scan.describe_nulls(traits.kind)}, trait.name)


def _add_case_counts(rows: pl.DataFrame, genotypes: RecurrentGenotypes, trait: Trait) -> pl.DataFrame:
    case_carriers, case_counts = genotypes.count_samples(trait.is_case)
    return rows.with_columns(case_carriers=case_carriers, case_count=case_counts).with_columns(
        control_carriers=pl.col("carriers") - pl.col("case_carriers"),
        control_count=pl.col("sample_count") - pl.col("case_count"),
    )


def _add_penetrance(rows: pl.DataFrame, prevalence: float | None) -> pl.DataFrame:
    case_fraction = (rows["case_count"] / rows["sample_count"]).to_numpy()
    prevalences = case_fraction if prevalence is None else np.full(rows.height, prevalence)
    counts = rows["case_carriers"].to_numpy(), rows["carriers"].to_numpy()
    columns = build_estimate_columns("penetrance", estimate_penetrance(*counts, case_fraction, prevalences))
    return rows.with_columns(*columns, prevalence=pl.Series(prevalences, nan_to_null=True))


def _build_test_rows(scan: TraitScan) -> pl.DataFrame:
    frames = (each.to_frame(scan.models[each.variants.chrom]) for each in scan.chromosomes if len(each.log_p))
    rows = concatenate_rows(RECURRENT_CNVS, frames).select(
        "cnv", *_TEST_COLUMNS, *(each.name for each in SCORE_COLUMNS)
    )
    p = rows["p_guarded"].to_numpy()
    return rows.with_columns(
        p_fwer=scan.correction.adjust_p_values(p), p_study=scan.study_correction.adjust_p_values(p)
    )
