"""The tables of `burden`."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from cnvscale.arrays import Mask
from cnvscale.association.burden import BurdenModel, LinearBurdenModel, LogisticBurdenModel, ResultRow
from cnvscale.association.covariates import Covariates
from cnvscale.association.cox_burden import CoxBurdenModel, MixedCoxBurdenModel
from cnvscale.association.gene_burden import SampleBurden
from cnvscale.association.imputed_calls import MAX_MISSING_FRACTION, impute_calls
from cnvscale.association.mixed_burden import MixedLinearBurdenModel, MixedLogisticBurdenModel
from cnvscale.association.phenotypes import Trait, TraitBlock
from cnvscale.errors import InputError
from cnvscale.formats.reference.genes import normalize_gene_name
from cnvscale.genome.chromosomes import X
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.genotypes.codings import CALL_TYPES
from cnvscale.methods.annotation.gene_sets import build_incidence, match_gene_sets
from cnvscale.options.burden import BurdenOptions
from cnvscale.pipeline.analysis import AnalysisContext
from cnvscale.pipeline.burden_sets import BurdenParts, BurdenSets, Terms, build_burden_parts
from cnvscale.pipeline.cohort import Cohort
from cnvscale.qc.fragments import join_fragments
from cnvscale.runtime.shards import Runtime
from cnvscale.tables import BURDEN, TRAITS, Tables, add_trait_column

log = logging.getLogger(__name__)

_TYPES = {coding.name: coding.condition for coding in CALL_TYPES} | {"both": pl.lit(True)}
_SIZES = {
    "any": (0, 2**31),
    "under 100 kb": (0, 100_000),
    "100 to 500 kb": (100_000, 500_000),
    "500 kb to 1 Mb": (500_000, 1_000_000),
    "1 Mb or more": (1_000_000, 2**31),
}


class BurdenData(NamedTuple):
    """The cohort's burden and any gene sets and regions."""

    parts: BurdenParts
    is_mostly_missing: Mask
    sets: list[BurdenSets]


def prepare_burden(
    cohort: Cohort,
    _: Runtime,
    options: BurdenOptions,
    genes: pl.DataFrame | None,
    gene_sets: pl.DataFrame | None,
    regions: pl.DataFrame | None,
) -> BurdenData:
    """Find the genes of each tested call, from `genes` or else from its `genes` column."""
    calls, runs = (
        rows.filter(cohort.design.is_tested(rows["chrom"].to_numpy(), rows["sample_index"].to_numpy()))
        for rows in (cohort.calls, cohort.missing_runs)
    )
    imputed, is_mostly_missing = impute_calls(calls, runs, cohort.design)
    if count := int(is_mostly_missing.sum()):
        log.warning(
            f"{count:,} samples are excluded, as over {MAX_MISSING_FRACTION:.0%} of their genotypes are missing."
        )
    observed = join_fragments(calls, 0)
    calls = pl.concat([observed, imputed.select(observed.columns)], how="vertical_relaxed")
    if genes is None:
        call_genes, aliases = _parse_listed_genes(calls)
    else:
        pairs, aliases = find_overlaps(calls, genes, options.min_fraction), genes["aliases"]
        call_genes = build_incidence(*pairs, (calls.height, genes.height))
    parts, sets = build_burden_parts(cohort.samples.height, observed, imputed, call_genes), []
    if gene_sets is not None:
        if aliases is None:
            raise InputError("--gene-sets needs --genes, as the calls do not list their genes.")
        description = "are in no call" if genes is None else "are not in the gene files"
        sets.append(BurdenSets.from_gene_sets(parts, *match_gene_sets(gene_sets, aliases, description)))
    if regions is not None:
        sets.append(BurdenSets.from_regions(parts, regions, options.min_overlap))
    return BurdenData(parts, is_mostly_missing, sets if options.adjust_burden else [each.drop_terms() for each in sets])


def _parse_listed_genes(calls: pl.DataFrame) -> tuple[sparse.csr_array | None, pl.Series | None]:
    pairs = calls.select("genes").with_row_index("call").drop_nulls()
    pairs = pairs.with_columns(pl.col("genes").str.extract_all(r"[^;|,\s]+")).explode("genes")
    pairs = pairs.select("call", normalize_gene_name(pl.col("genes"))).drop_nulls()
    if pairs.is_empty():
        return None, None
    log.info("Taking each call's genes from the gene list in its input file.")
    names = pairs["genes"].unique().sort()
    matrix = build_incidence(
        pairs["call"].to_numpy(), pairs["genes"].rank("dense").to_numpy() - 1, (calls.height, len(names))
    )
    return matrix, names.reshape((-1, 1)).arr.to_list()


def build_burden_tables(
    context: AnalysisContext[BurdenOptions, BurdenData], traits: TraitBlock, runtime: Runtime
) -> Iterator[Tables]:
    """Test a block of traits, and yield each trait's result rows."""
    parts, is_mostly_missing, sets = context.data
    covariates, model_class = context.plan.covariates, _select_model_class(traits)
    if (parts[0].calls["chrom"] >= X).any():
        covariates = covariates.add_sex_terms(traits.design.sex)
    for trait in (traits.select_samples(~is_mostly_missing) if is_mostly_missing.any() else traits).split_traits():
        if is_mostly_missing.any() and not (trait.follow_up and trait.case_count):
            _validate_variation(trait)
        model, classes = model_class(trait, covariates), list(product(_TYPES, _SIZES))
        rows = runtime.map_shards(_test_call_class, (model, parts), classes, f"Burden of {trait.name}")
        tables = {BURDEN: BURDEN.build_frame(list(chain(*rows)))}
        for each in sets:
            tables[each.table] = each.test_trait(partial(_fit_model, model_class, trait, covariates), runtime)
        dropped = [name for name in model.dropped_covariates if name in context.plan.covariates.names]
        summary = {
            "test": model.name,
            "tests": sum(map(len, tables.values())),
            "dropped_covariates": ",".join(dropped) or None,
        }
        tables[TRAITS] = TRAITS.build_frame([context.plan.summarize_trait(trait) | summary | model.summary])
        yield add_trait_column(tables, trait.name)


def _select_model_class(traits: TraitBlock) -> type[BurdenModel]:
    if traits.kind == "survival":
        return CoxBurdenModel if traits.design.families is None else MixedCoxBurdenModel
    if traits.design.families is None:
        return LogisticBurdenModel if traits.kind == "binary" else LinearBurdenModel
    return MixedLogisticBurdenModel if traits.kind == "binary" else MixedLinearBurdenModel


def _validate_variation(trait: Trait) -> None:
    if not trait.varies_within(trait.design.assay_strata):
        raise InputError(
            f"Trait {trait.name!r} varies in no stratum once the samples with mostly missing genotypes are excluded. "
            "Pass --max-missing to remove the poorly genotyped CNVs instead."
        )


def _fit_model(model_class: type[BurdenModel], trait: Trait, covariates: Covariates, terms: Terms) -> BurdenModel:
    return model_class(trait, covariates.add_terms(terms))


def _test_call_class(
    shared: tuple[BurdenModel, Sequence[SampleBurden]], call_class: tuple[str, str]
) -> list[ResultRow]:
    (model, parts), (call_type, size) = shared, call_class
    condition = _TYPES[call_type] & (pl.col("end") - pl.col("start")).is_between(*_SIZES[size], closed="left")
    measures = [part.compute_measures(condition) for part in parts]
    return [
        {"type": call_type, "size": size, "measure": name}
        | model.test_burden(*((np.flatnonzero(part[name]), part[name][part[name] > 0]) for part in measures))
        for name in measures[0]
    ]
