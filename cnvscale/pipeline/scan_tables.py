"""The tables of `scan`: segments or regions, loci, and sex differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from cnvscale.association.guard import CallingGuard
from cnvscale.association.loco import select_traits
from cnvscale.association.models.base import NullModel
from cnvscale.association.phenotypes import TraitBlock, TraitKind
from cnvscale.association.resampling.family_wise import BonferroniCorrection, Correction, StudyCorrection
from cnvscale.association.scan import ChromosomeScan
from cnvscale.association.sex_difference import compare_sexes
from cnvscale.association.traits import UntestableTraitError
from cnvscale.genome.ploidy import FEMALE, MALE
from cnvscale.genotypes.variants import VariantSet
from cnvscale.methods.loci.calls import CallLookup, sample_locus_calls
from cnvscale.methods.loci.fine_mapping import find_loci, find_significant_variants
from cnvscale.methods.loci.recurrent_loci import RecurrentLookup, describe_recurrent_cnv
from cnvscale.options.analysis import ScanOptions
from cnvscale.pipeline.analysis import AnalysisContext, ShardedTables, concatenate_rows, concatenate_tables
from cnvscale.pipeline.cohort_strata import CohortStrata
from cnvscale.pipeline.scan import ChromosomeModels, ScanData, estimate_guard, fit_null_models
from cnvscale.pipeline.trait_scan import TraitScan, scan_traits
from cnvscale.qc.relatives import select_relatives_to_remove
from cnvscale.runtime.shards import Runtime
from cnvscale.tables import (
    COHORT_EFFECTS,
    LOCI,
    LOCUS_CALLS,
    NULL_DISTRIBUTIONS,
    REGIONS,
    SEGMENTS,
    SEX_DIFFERENCES,
    TRAITS,
    Tables,
    add_trait_column,
)

MAX_REFINED_P = 1e-3
"""Firth's estimate costs a fit, so other rows get it only if they are significant or the user selected them."""
MIN_PARTITIONED_ROWS = 250_000
"""From this many rows for one trait, each chromosome is a partition."""

type _Context = AnalysisContext[ScanOptions, ScanData]


@dataclass(frozen=True)
class _LocusInputs:
    """What a chromosome's loci need besides its scan."""

    segments: VariantSet
    recurrent: VariantSet | None


@dataclass(frozen=True)
class _RowBuilder:
    """Builds one trait's rows from the scan of some of its variants."""

    correction: Correction
    study_correction: StudyCorrection
    options: ScanOptions
    has_named_regions: bool
    kind: TraitKind
    strata: CohortStrata | None

    def build_variant_rows(self, model: NullModel, scan: ChromosomeScan) -> Tables:
        options, p = self.options, np.exp(scan.log_p)
        p_fwer = self.correction.adjust_p_values(np.exp(scan.guarded_log_p) if scan.tilts else p)
        is_kept = (p <= options.max_p) | (p_fwer <= options.alpha)
        if not is_kept.any():
            return {}
        is_refined = (p <= MAX_REFINED_P) | (p_fwer <= options.alpha) | (options.max_p < 1 or self.has_named_regions)
        rows = scan.select_variants(is_kept).to_frame(model, is_refined[is_kept])
        return {SEGMENTS if scan.variants.has_segments else REGIONS: rows.with_columns(p_fwer=p_fwer[is_kept])}

    def build_locus_rows(self, model: NullModel, scan: ChromosomeScan, inputs: _LocusInputs | None) -> Tables:
        if inputs is None:
            return {}
        threshold, calls = self.correction.get_threshold(self.options.alpha), CallLookup(inputs.segments)
        loci = scan.describe_lead_variants(model, find_loci(model, scan, calls, threshold))
        if inputs.recurrent is not None:
            cnvs = [describe_recurrent_cnv(model, scan, lead, inputs.recurrent, threshold) for lead in loci["lead"]]
            loci = loci.hstack(LOCI.build_frame(cnvs).select("^cnv.*$"))
        loci = loci.with_columns(
            p_fwer=self.correction.adjust_p_values(p := loci["p_guarded"].to_numpy()),
            p_fwer_conditional=self.correction.adjust_p_values(loci["p_conditional"].to_numpy()),
            p_study=self.study_correction.adjust_p_values(p),
        )
        locus_calls = sample_locus_calls(loci, scan.variants, calls, model.is_case)
        tables = {LOCI: loci, LOCUS_CALLS: concatenate_rows(LOCUS_CALLS, locus_calls)}
        if self.strata is None:
            return tables
        heterogeneity, effects = self.strata.compare_strata(model, self.kind, scan, loci["lead"])
        return tables | {LOCI: loci.hstack(heterogeneity[loci["lead"].rank("dense") - 1]), COHORT_EFFECTS: effects}


def build_scan_tables(
    context: _Context, traits: TraitBlock, runtime: Runtime, has_named_regions: bool, recurrent: RecurrentLookup
) -> Iterator[Tables | ShardedTables]:
    """Scan a block of traits, and yield each trait's result rows."""
    options = context.options
    compared = [name for name in traits.names if options.by_sex and not context.plan.summaries[name].get("sex")]
    sex_models = [
        _fit_one_sex(context, select_traits(traits, compared), sex, runtime) for sex in (MALE, FEMALE) if compared
    ]
    strata, strata_columns = context.data.cohort_strata, context.plan.summaries[traits.names[0]]["strata"] or ""
    strata = strata if strata and strata.column in strata_columns.split(",") else None
    locus_tables = LOCI, LOCUS_CALLS, *[COHORT_EFFECTS] * bool(strata)
    row_tables = LOCI, SEGMENTS if context.data.variants[0].has_segments else REGIONS, *locus_tables[1:]
    empty_tables = {table: table.build_frame([]) for table in (*row_tables, *[SEX_DIFFERENCES] * options.by_sex)}
    for scan in scan_traits(context, traits, runtime):
        builder = _RowBuilder(scan.correction, scan.study_correction, options, has_named_regions, traits.kind, strata)
        get_inputs = partial(_get_locus_inputs, context, recurrent, scan.correction.get_threshold(options.alpha))
        chunks = [{TRAITS: TRAITS.build_frame([scan.summary])}]
        if scan.locus_scans is not None:
            chunks += [builder.build_variant_rows(scan.models[each.variants.chrom], each) for each in scan.chromosomes]
            chunks += [
                builder.build_locus_rows(scan.models[each.variants.chrom], each, get_inputs(each))
                for each in scan.locus_scans
            ]
        elif scan.chromosomes:
            chunks.append({NULL_DISTRIBUTIONS: scan.describe_nulls(traits.kind, options.max_p == 1)})
            row_count = options.max_p * sum(len(chromosome.log_p) for chromosome in scan.chromosomes)
            small_tables = row_tables if row_count < MIN_PARTITIONED_ROWS else locus_tables
            items = [(each, get_inputs(each)) for each in scan.chromosomes]
            yield ShardedTables(_build_chromosome_tables, (scan.models, builder), items, "Finding loci", small_tables)
        if scan.name in compared:
            trait_models = [models[scan.name] for models in sex_models]
            chunks.append({SEX_DIFFERENCES: _compare_sexes(context, scan, trait_models, runtime)})
        yield empty_tables | concatenate_tables(add_trait_column(tables, scan.name) for tables in chunks)


def _get_locus_inputs(
    context: _Context, recurrent: RecurrentLookup, threshold: float, scan: ChromosomeScan
) -> _LocusInputs | None:
    """Return None for a chromosome with no significant variant, so that its worker is not sent the segments."""
    if not (is_significant := find_significant_variants(scan, threshold)).any():
        return None
    segments, significant = context.data.segments[scan.variants.chrom], scan.variants.table.filter(is_significant)
    return _LocusInputs(segments, recurrent.get_variants(segments, context.plan.design, significant))


def _build_chromosome_tables(
    shared: tuple[ChromosomeModels, _RowBuilder], item: tuple[ChromosomeScan, _LocusInputs | None]
) -> Tables:
    scan, inputs = item
    model, builder = shared[0][scan.variants.chrom], shared[1]
    tables = builder.build_variant_rows(model, scan) | builder.build_locus_rows(model, scan, inputs)
    return add_trait_column(tables, model.trait.name)


def _fit_one_sex(context: _Context, traits: TraitBlock, sex: int, runtime: Runtime) -> dict[str, ChromosomeModels]:
    is_selected = traits.design.sex == sex
    if (families := traits.design.families) is not None:
        # Relatives of opposite sexes can stay: what they share makes the two effects more alike.
        is_selected &= ~select_relatives_to_remove(len(is_selected), *families.select_pairs(is_selected))
    traits = replace(traits, design=replace(traits.design, families=None)).select_samples(is_selected)
    for trait in traits.split_traits():
        if not trait.varies_within(traits.design.stratum):
            raise UntestableTraitError(f"--by-sex needs {trait.name!r} to vary in both males and females.")
    chromosomes = [variants.chrom for variants in context.data.variants]
    return fit_null_models(traits, context.plan.covariates, chromosomes, True, runtime)


def _compare_sexes(
    context: _Context, scan: TraitScan, sex_models: list[ChromosomeModels], runtime: Runtime
) -> pl.DataFrame:
    options, guards = context.options, [estimate_guard(context.data, models, runtime) for models in sex_models]
    in_both_sexes = sex_models[0].keys() & sex_models[1]
    chromosomes = [chromosome.variants for chromosome in scan.chromosomes if chromosome.variants.chrom in in_both_sexes]
    frames = runtime.map_shards(_compare_chromosome, (sex_models, guards), chromosomes, "Comparing sexes")
    rows = concatenate_rows(SEX_DIFFERENCES, frames)
    rows = rows.with_columns(p_fwer=BonferroniCorrection(rows.height).adjust_p_values(rows["p_guarded"].to_numpy()))
    return rows.filter((pl.col("p") <= options.max_p) | (pl.col("p_fwer") <= options.alpha))


def _compare_chromosome(
    shared: tuple[list[ChromosomeModels], list[CallingGuard]], variants: VariantSet
) -> pl.DataFrame:
    sex_models, guards = shared
    return compare_sexes([models[variants.chrom] for models in sex_models], guards, variants)
