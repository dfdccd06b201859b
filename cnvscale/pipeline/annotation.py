"""Run each annotation for which reference files are available."""

import logging
from functools import partial

import numpy as np
import polars as pl

from cnvscale.association.resampling.family_wise import derive_entropy
from cnvscale.errors import InputError, format_values
from cnvscale.formats.reference.annotations import read_bands, read_disorders, read_patients, read_tissue_expression
from cnvscale.formats.reference.gene_sets import read_gene_sets
from cnvscale.formats.reference.genes import has_alias_in
from cnvscale.formats.reference.ontology import Ontology, read_ontologies
from cnvscale.genome.intervals import CHROM_AS_NAME, count_covered_bases
from cnvscale.genotypes.variant_types import to_call_type
from cnvscale.methods.annotation import overlaps
from cnvscale.methods.annotation.enrichment import Background, PlacementTest, compute_phenotype_enrichment
from cnvscale.methods.annotation.gene_sets import derive_tissue_set, match_gene_sets
from cnvscale.options.annotation import AnnotateOptions
from cnvscale.pipeline.annotation_inputs import References
from cnvscale.runtime.shards import Runtime
from cnvscale.store.files.sources import expand_sources
from cnvscale.tables import ENRICHMENT, LOCUS_ANNOTATIONS, LOCUS_DISORDERS, LOCUS_GENES, LOCUS_PHENOTYPES, Tables

log = logging.getLogger(__name__)


def annotate_loci(loci: pl.DataFrame, references: References, options: AnnotateOptions, runtime: Runtime) -> Tables:
    """Return the annotation tables of `loci`, the result of `collect_loci`."""
    keys, files, summaries = loci.select(overlaps.LOCUS_KEY), references.files, []
    tables: Tables = {}
    if files["bands"]:
        summaries.append(overlaps.find_cytobands(keys, references.read_table("bands", read_bands)))
    ontology = read_ontologies(files["ontologies"])
    if files["genes"]:
        genes = references.read_scored_genes()
        tables[LOCUS_GENES] = overlaps.find_nearby_genes(keys, genes.drop("aliases"))
        summaries.append(overlaps.summarize_genes(tables[LOCUS_GENES]))
        if files["gene_sets"] or files["tissue_expression"]:
            readers = references.open_readers("tissue_expression")
            sets = [derive_tissue_set(read_tissue_expression(reader), options.tissues) for reader in readers]
            sets += [read_gene_sets(files["gene_sets"], ontology)] if files["gene_sets"] else []
            background = Background(_select_background(genes, options), references.read_intervals("gaps"))
            tables[ENRICHMENT] = _compute_enrichment(keys, pl.concat(sets), background, options, runtime)
    if files["disorders"]:
        disorders = references.read_table("disorders", read_disorders)
        tables[LOCUS_DISORDERS] = overlaps.find_disorders(loci.drop("name"), disorders)
        closest = pl.first("disorder", "disorder_covered", "best_covered")
        summaries.append(tables[LOCUS_DISORDERS].group_by(overlaps.LOCUS_KEY).agg(closest))
    if files["patients"]:
        tables[LOCUS_PHENOTYPES] = _compare_phenotypes(keys, references.read_table("patients", read_patients), ontology)
    if files["duplications"]:
        covered_bases = count_covered_bases(keys, references.read_intervals("duplications"))
        loci = loci.with_columns(duplicated=covered_bases / (loci["end"] - loci["start"]).to_numpy())
    for summary in summaries:
        loci = loci.join(summary, overlaps.LOCUS_KEY, "left", nulls_equal=True, maintain_order="left")
    tables = {LOCUS_ANNOTATIONS: loci.with_columns(pl.selectors.ends_with("coding_genes").fill_null(0))} | tables
    return {table: rows.with_columns(CHROM_AS_NAME) if "chrom" in rows else rows for table, rows in tables.items()}


def _select_background(genes: pl.DataFrame, options: AnnotateOptions) -> pl.DataFrame:
    has_biotypes = genes["biotype"].is_not_null().any()
    options.validate_background(has_biotypes)
    if options.background_genes is not None:
        genes = genes.filter(has_alias_in(read_gene_sets(expand_sources([options.background_genes]))["members"]))
    elif options.background != "all" and has_biotypes:
        genes = genes.filter((pl.col("biotype") == "protein_coding") == (options.background == "coding"))
    if genes.is_empty():
        raise InputError("No gene of --genes is in the background. Change --background or --background-genes.")
    return genes


def _compute_enrichment(
    loci: pl.DataFrame, sets: pl.DataFrame, background: Background, options: AnnotateOptions, runtime: Runtime
) -> pl.DataFrame:
    """Test the loci of each analysis, trait and CNV type against the sets that are large enough."""
    sets, membership = match_gene_sets(sets, background.genes["aliases"], "are not in the background")
    tested = np.flatnonzero(np.diff(membership.indptr) >= options.min_set_size)
    if skipped := sorted(set(sets["collection"]) - set(sets["collection"].gather(tested))):
        log.warning("No set of %s has --min-set-size genes in the background.", format_values(skipped))
    membership, tables = membership[tested].T.tocsr().astype(np.float32), [ENRICHMENT.build_frame([])]
    # A group for each of six models would split a few loci too finely.
    is_typed = pl.col("type").is_not_null()
    loci = loci.with_columns(type=pl.when(is_typed).then(to_call_type(pl.col("type")).fill_null("ANY")))
    for (trait, cnv_type, _), group in loci.partition_by("trait", "type", "analysis", as_dict=True).items():
        test = PlacementTest(background, group, membership, derive_entropy(options.seed, f"{trait} {cnv_type}"))
        mapper = partial(runtime.map_shards, PlacementTest.count_exceedances, label=f"Placing regions for {trait}")
        rows = test.compute_enrichment(sets[tested], options.placements, mapper)
        group_key = group.select("method", "analysis", "trait", "type").head(1)
        tables.append(ENRICHMENT.conform_frame(rows.join(group_key, how="cross", maintain_order="left")))
    return pl.concat(tables)


def _compare_phenotypes(loci: pl.DataFrame, patients: pl.DataFrame, ontology: Ontology) -> pl.DataFrame:
    """Test the patients' phenotypes under their current IDs, with one FDR family for each analysis and trait."""
    patients = patients.with_columns(pl.col("phenotypes").list.eval(pl.element().replace(ontology.replacements)))
    groups = loci.partition_by("analysis", "trait") or [loci]
    name = pl.col("phenotype").replace_strict(ontology.names, default=None, return_dtype=pl.String)
    return pl.concat(compute_phenotype_enrichment(group, patients) for group in groups).with_columns(name=name)
