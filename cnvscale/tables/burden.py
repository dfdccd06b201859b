"""The tables of `burden`."""

from dataclasses import replace

import polars as pl

from cnvscale.tables.association import SAMPLE_COUNT, STANDARD_ERROR
from cnvscale.tables.base import ANALYSIS, INTERVAL_COLUMNS, TRAIT, Column, declare_table

_ANALYSIS = replace(ANALYSIS, default="burden")
BURDEN_TEST_COLUMNS = (
    Column("carriers", pl.Int64, "The number of samples with a nonzero observed burden."),
    Column("case_carriers", pl.Int64, "The number of cases with a nonzero observed burden."),
    Column("control_carriers", pl.Int64, "The number of controls with a nonzero observed burden."),
    Column("mean", pl.Float64, "The mean burden over all tested samples, with missing genotypes imputed."),
    Column("case_mean", pl.Float64, "The mean burden in cases."),
    Column("control_mean", pl.Float64, "The mean burden in controls."),
    Column("beta", pl.Float64, "The change in log odds, log hazard or the trait per unit of burden, if finite."),
    STANDARD_ERROR,
    Column(
        "p", pl.Float64, "Two-sided, from the likelihood-ratio test, an exact test (few carriers) or the saddlepoint."
    ),
)
_SET_TEST_COLUMNS = (
    *BURDEN_TEST_COLUMNS,
    Column("fdr", pl.Float64, "The Benjamini-Hochberg adjusted `p`, over the trait's rows."),
    SAMPLE_COUNT,
    Column("features", pl.Int64, "The number of disjoint groups of carriers in the variance-component test."),
    Column(
        "p_variance",
        pl.Float64,
        "From the variance-component test, for effects of mixed direction. It covers deletions and duplications "
        "together, so the rows of both types have the same value.",
    ),
    Column("fdr_variance", pl.Float64, "The Benjamini-Hochberg adjusted `p_variance`, over the sets or regions."),
    _ANALYSIS,
)
BURDEN = declare_table(
    "burden",
    "One row for each trait, CNV type, size class and burden measure.",
    TRAIT,
    Column("type", pl.String, "DEL, DUP or both."),
    Column("size", pl.String, "The length class of the counted calls."),
    Column("measure", pl.String, "The burden per sample: `calls`, `megabases` or `genes`."),
    *BURDEN_TEST_COLUMNS,
    SAMPLE_COUNT,
    _ANALYSIS,
)
GENE_SETS = declare_table(
    "gene_sets",
    "One row for each trait, CNV type and gene set. The burden counts its genes that overlap a sample's calls.",
    TRAIT,
    Column("gene_set", pl.String, "The name of the gene set."),
    Column("description", pl.String, "The second field of its line in the GMT file."),
    INTERVAL_COLUMNS[-1],
    Column("genes", pl.Int64, "The number of genes in the set."),
    Column("unmatched_genes", pl.Int64, "The number that are not in `--genes` or, without it, in any call."),
    *_SET_TEST_COLUMNS,
)
BURDEN_REGIONS = declare_table(
    "burden_regions",
    "From `burden --regions`: one row for each trait, CNV type and region. The burden is 1 for a carrier.",
    TRAIT,
    *INTERVAL_COLUMNS,
    Column("name", pl.String, "The region name, if any."),
    *_SET_TEST_COLUMNS,
)
