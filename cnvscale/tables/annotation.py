"""The tables of `annotate`."""

import polars as pl

from cnvscale.tables.association import LOCI, PEAKS
from cnvscale.tables.base import ANALYSIS, TRAIT, VARIANT_COLUMNS, Column, declare_table
from cnvscale.tables.learning import DEEP_LOCI

LOCUS_TABLES = (LOCI, PEAKS, DEEP_LOCI)
DEFAULT_ANALYSES = {"loci": "scan", "peaks": "peaks", "deep_loci": "deep", "regions": "annotate"}
"""The default analysis name of each `method`."""

_METHOD = Column("method", pl.String, "The table that the locus is from, or `regions` for those of `--regions`.")
_LOCUS = (_METHOD, TRAIT, *VARIANT_COLUMNS)
_DOSAGE = (
    Column("phaplo", pl.Float64, "The probability of haploinsufficiency. For a locus, the maximum over its genes."),
    Column("ptriplo", pl.Float64, "The probability of triplosensitivity. For a locus, the maximum over its genes."),
)
_DISORDER = (
    Column("disorder", pl.String, "A known disorder of this type whose region overlaps. This is not a diagnosis."),
    Column("disorder_covered", pl.Float64, "The fraction of the disorder's region that the locus covers."),
    Column(
        "best_covered", pl.Float64, "The fraction that a lead segment, and so each carrier, covers. Null otherwise."
    ),
)

LOCUS_ANNOTATIONS = declare_table(
    "locus_annotations",
    "One row for each locus. If several disorders overlap, the row has the closest match.",
    *_LOCUS,
    Column("name", pl.String, "The name of the region in `--regions`, or of a scan's lead gene or region."),
    Column("cytoband", pl.String, "The cytoband, or the first and last cytobands."),
    Column("coding_genes", pl.Int64, "The number of overlapping protein-coding genes."),
    Column("noncoding_genes", pl.Int64, "The number of overlapping genes of other biotypes."),
    Column("genes", pl.String, "The symbols of the overlapping genes that are not known to be noncoding."),
    *_DOSAGE,
    *_DISORDER,
    Column("duplicated", pl.Float64, "The fraction of the locus that lies in segmental duplications."),
    ANALYSIS,
)
LOCUS_GENES = declare_table(
    "locus_genes",
    "One row for each locus and gene within 500 kb of it.",
    *_LOCUS,
    Column("gene", pl.String, "The gene symbol."),
    Column("gene_id", pl.String, "The gene ID."),
    Column("biotype", pl.String, "The gene's biotype."),
    Column("gene_start", pl.Int64, "The gene's start coordinate."),
    Column("gene_end", pl.Int64, "The gene's end coordinate."),
    Column("in_locus", pl.Boolean, "Whether the gene overlaps the locus."),
    *_DOSAGE,
    Column("shared_with", pl.String, "The other traits with this gene in this analysis's loci of a compatible type."),
    ANALYSIS,
)
LOCUS_DISORDERS = declare_table(
    "locus_disorders",
    "One row for each locus and known disorder.",
    *_LOCUS,
    *_DISORDER,
    Column("locus_covered", pl.Float64, "The fraction of the locus that lies in the disorder's region."),
    ANALYSIS,
)
ENRICHMENT = declare_table(
    "enrichment",
    "One row for each analysis, trait, type and gene set with a gene in those loci. Only background genes count.",
    _METHOD,
    TRAIT,
    Column("type", pl.String, "DEL for loci of DEL or HOMDEL, DUP, or ANY for those of the models of both types."),
    Column("collection", pl.String, "The file that the gene set is from."),
    Column("gene_set", pl.String, "The name of the gene set."),
    Column("description", pl.String, "The description of the gene set."),
    Column("set_genes", pl.Int64, "The number of genes in the set."),
    Column("locus_genes", pl.Int64, "The number of genes in the loci."),
    Column("shared_genes", pl.Int64, "The number of genes in both the set and the loci."),
    Column("shared_loci", pl.Int64, "The number of loci with such a gene. With 1, the result depends on one locus."),
    Column("percent", pl.Float64, "100 x `shared_genes` / `locus_genes`."),
    Column("representation_factor", pl.Float64, "`percent` divided by the set's percentage of the background."),
    Column("p", pl.Float64, "The hypergeometric p-value. It is anticonservative for long or clustered genes."),
    Column("fdr", pl.Float64, "The false discovery rate of `p`, over the collection."),
    Column("p_matched", pl.Float64, "The empirical p-value against random placements of size-matched regions."),
    Column("fdr_matched", pl.Float64, "The false discovery rate of `p_matched`. It determines significance."),
    ANALYSIS,
)
LOCUS_PHENOTYPES = declare_table(
    "locus_phenotypes",
    "One row for each locus and phenotype of the patients with an overlapping CNV of the same type.",
    *_LOCUS,
    Column("phenotype", pl.String, "The HPO term."),
    Column("name", pl.String, "The name of the term, if an ontology was passed."),
    Column("patients", pl.Int64, "The number of overlapping patients with the phenotype."),
    Column("locus_patients", pl.Int64, "The number of overlapping patients."),
    Column("expected", pl.Float64, "The expected value of `patients` under the null hypothesis."),
    Column("p", pl.Float64, "The hypergeometric p-value."),
    Column("fdr", pl.Float64, "The false discovery rate, over all phenotypes and the loci of this analysis and trait."),
    ANALYSIS,
)
_COMPARED = [each for each in LOCI.columns if each.name in ("carriers", "case_carriers", "control_carriers", "p")]
_PREVIOUS = [Column(f"previous_{each.name}", each.dtype, "The value in the previous run.") for each in _COMPARED]
CHANGES = declare_table(
    "changes",
    "The output of `diff`. It is not stored.",
    Column("change", pl.String, "`new`, `lost` or `changed`."),
    *_LOCUS,
    *(column for pair in zip(_COMPARED, _PREVIOUS, strict=True) for column in pair),
    Column("previous_start", pl.Int64, "The start coordinate in the previous run."),
    Column("previous_end", pl.Int64, "The end coordinate in the previous run."),
    ANALYSIS,
    Column("previous_type", pl.String, "The `type` in the previous run."),
)
