"""The `paths` analysis of one trait: fit the null model, select the edges, test the paths, and replicate them."""

import logging
from functools import partial

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask, split_range
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.resampling.family_wise import derive_entropy
from cnvscale.association.sample_columns import match_columns
from cnvscale.association.strata import validate_strata
from cnvscale.association.traits import read_case_status
from cnvscale.errors import InputError
from cnvscale.ingestion.withdrawal import read_consenting_samples
from cnvscale.methods.mediation.effects import MediationModel, summarize_effects
from cnvscale.methods.mediation.evidence import CnvEvidence, estimate_evidence
from cnvscale.methods.mediation.features import Features, TraitData, classify_cis_pairs
from cnvscale.methods.mediation.selective import EdgeSelection
from cnvscale.methods.mediation.significance import PathPermutationTest, compare_groups, compute_edge_p_values
from cnvscale.methods.mediation.stability import CnvSelector, GeneSelector, Subsampling, rank_paths
from cnvscale.options.paths import PathsOptions
from cnvscale.options.prevalence import get_prevalence
from cnvscale.pipeline.path_inputs import PathInputs, locate_features, read_feature_matrix, select_sample_values
from cnvscale.pipeline.trait_columns import read_trait_table
from cnvscale.runtime.shards import Runtime
from cnvscale.tables import CNV_EDGES, GENE_EDGES, PATH_CNVS, PATH_INPUTS, PATH_REPLICATION, PATHS, TRAITS, Tables

log = logging.getLogger(__name__)

_MIN_GROUP_SIZE = 10
_PERMUTATIONS_PER_SHARD = 250


def analyze_trait(inputs: PathInputs, trait: str, options: PathsOptions, runtime: Runtime) -> Tables:
    """Return all the result tables of `trait`."""
    data, carrier_counts, summary = _prepare_trait(inputs, trait, options)
    entropy = derive_entropy(options.seed, trait)
    subsampling = Subsampling(data.lasso.outcome, 2 * options.subsample_pairs, options.stability, entropy)
    tables = _find_paths(data, subsampling, inputs.genes, get_prevalence(options.prevalence, trait), options, runtime)
    for table in (PATHS, CNV_EDGES, PATH_CNVS):
        rows = tables[table].drop(carrier_counts.columns[1:], strict=False)
        tables[table] = rows.join(carrier_counts, "cnv", "left", maintain_order="left")
    significant_count = (tables[PATHS]["p_fwer"] <= options.alpha).sum()
    summary |= {"tests": tables[PATHS].height, "significant": significant_count, "permutations": options.permutations}
    tables |= {TRAITS: TRAITS.build_frame([summary]), PATH_INPUTS: _count_inputs(inputs, data)}
    if options.replication_samples:
        tables[PATH_REPLICATION] = _replicate_paths(tables[PATHS], trait, options)
    return tables


def _prepare_trait(
    inputs: PathInputs, trait: str, options: PathsOptions
) -> tuple[TraitData, pl.DataFrame, dict[str, object]]:
    """Fit the null model on the complete samples. Return their data, carrier counts and partial `traits` row."""
    samples, columns = inputs.samples, inputs.columns
    strata, covariates = columns.strata, columns.covariates
    status = read_case_status(columns.table[trait], options.case, options.control)
    is_complete = covariates.is_complete & ~np.isnan(status.values)
    outcome, sample_ids = status.values[is_complete], samples["sample_id"].filter(is_complete)
    case_count, control_count = int(outcome.sum()), int((1 - outcome).sum())
    if min(case_count, control_count) < _MIN_GROUP_SIZE:
        counts = f"{case_count} cases and {control_count} controls"
        raise InputError(f"Trait {trait!r} has {counts} that are in every input, but needs {_MIN_GROUP_SIZE} of each.")
    log.info("%s: %s.", trait, status.describe_counts(case_count, control_count))
    validate_strata(trait, outcome, columns.stratum[is_complete], strata, True, is_default=options.strata is None)
    terms, dropped = covariates.build_terms(columns.stratum, is_complete)
    null_model = NullFit.from_logistic_regression(terms, outcome)
    if np.abs(outcome - null_model.fitted).max() < 1e-3:
        raise InputError(f"The strata and covariates predict {trait!r} perfectly. Remove the column responsible.")

    cnvs, genes = (
        Features(matrix.features, select_sample_values(matrix, sample_ids), merge_identical=is_cnv)
        for matrix, is_cnv in ((inputs.cnvs, True), (inputs.expression, False))
    )
    for flag, features in (("--cnv", cnvs), ("--expression", genes)):
        log.info("%s: %s.", flag, ", ".join(f"{count:,} {category}" for category, count in features.counts.items()))
        if not features.names:
            raise InputError(f"No feature of {flag} varies among the {len(outcome):,} samples of trait {trait!r}.")
    is_carrier = None if inputs.is_carrier is None else inputs.is_carrier[cnvs.source_rows][:, is_complete]
    data = TraitData(cnvs, genes, terms, outcome, null_model.fitted)
    summary: dict[str, object] = {
        "test": "IHI-BMLLR",
        "case_value": status.case_value,
        "people": len(outcome),
        "cases": case_count,
        "controls": control_count,
        "strata": ",".join(strata) or None,
        "covariates": ",".join(covariates.columns) or None,
        "dropped_covariates": ",".join(dropped) or None,
    }
    return data, _count_carriers(data, is_carrier), summary


def _count_carriers(data: TraitData, is_carrier: Mask | None) -> pl.DataFrame:
    """Return each `cnv` and its carrier counts. Without `is_carrier`, a carrier's value differs from the median."""
    if is_carrier is None:
        is_carrier = data.cnvs.values != np.quantile(data.cnvs.values, 0.5, axis=1, method="lower", keepdims=True)
    case_counts, control_counts = (is_carrier[:, data.outcome == status].sum(axis=1) for status in (1, 0))
    counts = {"carriers": case_counts + control_counts, "case_carriers": case_counts}
    names = data.cnvs.get_names(np.arange(len(is_carrier)))
    # A name that several rows have gets the smallest counts, so that suppression applies to all of them.
    return pl.DataFrame({"cnv": names, **counts, "control_carriers": control_counts}).group_by("cnv").min()


def _find_paths(
    data: TraitData,
    subsampling: Subsampling,
    genes: pl.DataFrame | None,
    prevalence: float | None,
    options: PathsOptions,
    runtime: Runtime,
) -> Tables:
    """Return the paths, both kinds of edge, and the ranking of all CNVs. `genes` gives the features' positions."""
    gene_edges = _select_gene_edges(GeneSelector(subsampling, data.lasso), runtime)
    if not len(stable := gene_edges["row"].to_numpy()):
        log.info("No gene is stable for the trait, so there are no paths.")
        tables = {table: table.build_frame([]) for table in (PATHS, GENE_EDGES, CNV_EDGES)}
        evidence = estimate_evidence(data, tables[GENE_EDGES].with_columns(row=stable), subsampling.entropy)
        return tables | {PATH_CNVS: _list_cnvs(data, evidence, tables[PATHS])}
    gene_edges, shape = gene_edges.with_columns(gene=data.genes.get_names(stable)), (len(stable), len(data.cnvs.names))

    cnv_intervals = locate_features(data.cnvs.names, genes)
    if options.cis_only and cnv_intervals.is_empty():
        raise InputError("--cis-only needs CNV positions. Name the CNVs as regions (chr1:100-200) or genes of --genes.")
    gene_intervals = locate_features([data.genes.names[row] for row in stable], genes)
    is_cis = classify_cis_pairs(gene_intervals, cnv_intervals, shape, options.cis_distance)
    is_candidate = (is_cis == 1) | (not options.cis_only)
    tuning, robust_cnvs = options.tuning, options.robust_cnvs
    selector = CnvSelector(data, subsampling, stable, is_candidate, tuning, robust_cnvs, options.cnvs_kept)
    correlations = selector.compute_correlations(np.arange(len(data.residual)))
    cnv_edges = _select_cnv_edges(data, selector, correlations, is_cis, runtime)
    if cnv_edges.is_empty():
        log.info("No CNV is stable for any of the %s stable genes. Increase --cnvs-kept to relax that.", len(stable))

    paths = rank_paths(cnv_edges, gene_edges, options.top)
    test = PathPermutationTest(data, selector, paths)
    shards = split_range(options.permutations, _PERMUTATIONS_PER_SHARD)
    blocks = runtime.map_shards(PathPermutationTest.permute_block, test, shards, "Permuting")
    p, gene_p_fwer = test.compute_p_values(blocks)
    gene_edges = gene_edges.with_columns(p_fwer=gene_p_fwer)
    # A path requires both edges, so its p-value is the larger of theirs (an intersection-union test).
    paths = paths.with_columns(p=p, p_fwer=np.maximum(paths["p_fwer"].to_numpy(), gene_p_fwer[test.path_genes]))
    evidence = estimate_evidence(data, gene_edges, subsampling.entropy)
    paths = paths.hstack(_estimate_effects(data, subsampling, paths, gene_edges, evidence.lead_rows, prevalence))
    gene_evidence = np.abs(gene_edges["coefficient"].to_numpy() @ correlations)
    cnvs = _list_cnvs(data, evidence, paths).with_columns(gene_evidence=gene_evidence)
    return {PATHS: paths, GENE_EDGES: gene_edges, CNV_EDGES: cnv_edges, PATH_CNVS: cnvs}


def _list_cnvs(data: TraitData, evidence: CnvEvidence, paths: pl.DataFrame) -> pl.DataFrame:
    """Return each CNV's `evidence` and highest path `score`."""
    cnvs = data.cnvs.get_cnv_names(np.arange(len(data.cnvs.names))).with_columns(evidence=evidence.probabilities)
    return cnvs.join(paths.group_by("cnv").agg(pl.max("score")), "cnv", "left", maintain_order="left")


def _estimate_effects(
    data: TraitData,
    subsampling: Subsampling,
    paths: pl.DataFrame,
    gene_edges: pl.DataFrame,
    lead_rows: Ints,
    prevalence: float | None,
) -> pl.DataFrame:
    """Return the effect columns of `paths`, adjusted for the CNVs in `lead_rows`."""
    gene_indices = paths["gene_row"].to_numpy()
    model = MediationModel(data, gene_edges["row"].to_numpy(), lead_rows, prevalence)
    cnv_selection, gene_selection = (
        EdgeSelection.from_frequencies(
            edges[column].to_numpy(), edges["frequency"].to_numpy(), subsampling, len(features.names)
        )
        for edges, column, features in (
            (paths, "correlation", data.cnvs),
            (gene_edges[gene_indices], "coefficient", data.genes),
        )
    )
    coefficients = model.fit_paths(gene_indices, paths["cnv_row"].to_numpy())
    return summarize_effects(coefficients, cnv_selection, gene_selection)


def _select_gene_edges(selector: GeneSelector, runtime: Runtime) -> pl.DataFrame:
    folds, halves = range(selector.FOLD_COUNT), range(selector.subsampling.half_count)
    deviances = runtime.map_shards(GeneSelector.compute_fold_deviances, selector, folds, "Choosing lambda")
    penalty = float(selector.compute_penalty_grid()[np.sum(list(deviances), axis=0).argmin()])
    fits = runtime.map_shards(partial(GeneSelector.fit_half, penalty=penalty), selector, halves, "Selecting genes")
    return selector.select_edges(fits).with_columns(pl.lit(penalty).alias("lambda"))


def _select_cnv_edges(
    data: TraitData, selector: CnvSelector, correlations: Floats, is_cis: Floats, runtime: Runtime
) -> pl.DataFrame:
    halves = range(selector.subsampling.half_count)
    selections = runtime.map_shards(CnvSelector.find_top_correlations, selector, halves, "Selecting CNVs")
    edges = selector.select_edges(selections)
    gene, cnv = edges["gene_row"].to_numpy(), edges["cnv_row"].to_numpy()
    relation = pl.Series(is_cis[gene, cnv]).replace_strict({1: "cis", 0: "trans"}, default=None, return_dtype=pl.String)
    edges = edges.with_columns(*data.cnvs.get_cnv_names(cnv), gene=data.genes.get_names(selector.stable_rows[gene]))
    p_fwer = compute_edge_p_values(data, selector, gene, cnv)
    return edges.with_columns(relation=relation, correlation=correlations[gene, cnv], p_fwer=p_fwer)


def _count_inputs(inputs: PathInputs, data: TraitData) -> pl.DataFrame:
    rows = list(inputs.exclusions)
    rows.append(("samples", "samples without the trait or a covariate", inputs.samples.height - len(data.residual)))
    for name, features in (("cnv", data.cnvs), ("expression", data.genes)):
        rows += [(name, category, count) for category, count in features.counts.items()]
    return pl.DataFrame(rows, ["input", "what", "count"], orient="row")


def _replicate_paths(paths: pl.DataFrame, trait: str, options: PathsOptions) -> pl.DataFrame:
    """Compare the cases and controls of the replication cohort on each CNV and gene of `paths`."""
    samples = read_consenting_samples(options.replication_samples, options)
    column = read_trait_table(samples, match_columns([trait], samples.columns, "trait"), options).to_series()
    outcome, rows = read_case_status(column, options.case, options.control).values, []
    for kind, source in (("cnv", options.replication_cnv), ("gene", options.replication_expression)):
        if source is not None:
            matrix = read_feature_matrix(source, samples["sample_id"], options)
            values = dict(zip(matrix.features, select_sample_values(matrix, samples["sample_id"]), strict=True))
            missing = np.full(samples.height, np.nan)
            for name in paths[kind].unique(maintain_order=True):
                rows.append({"kind": kind, "feature": name} | compare_groups(values.get(name, missing), outcome))
    return PATH_REPLICATION.build_frame(rows)
