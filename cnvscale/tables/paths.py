"""The tables of IHI-BMLLR."""

import polars as pl

from cnvscale.tables.base import TRAIT, Column, declare_table

_CNV_COLUMNS = (
    Column("cnv", pl.String, "The CNV's name."),
    Column("identical_cnvs", pl.String, "The names of the CNVs with identical values, separated by semicolons."),
)
_CARRIER_COLUMNS = (
    Column("carriers", pl.Int64, "The carrier count. In a matrix, a carrier's value differs from the CNV's median."),
    Column("case_carriers", pl.Int64, "The number of carriers that are cases."),
    Column("control_carriers", pl.Int64, "The number of carriers that are controls."),
)
_GENE = Column("gene", pl.String, "The gene's name in the expression matrix.")
_EDGE_COLUMNS = (
    Column("relation", pl.String, "`cis` or `trans`, if both positions are known."),
    Column("correlation", pl.Float64, "The biweight midcorrelation of the CNV and the gene, in all samples."),
)
_FREQUENCY = Column("frequency", pl.Float64, "The fraction of half-samples in which the edge was selected.")

PATHS = declare_table(
    "paths",
    "The top paths of each trait, sorted by score.",
    TRAIT,
    *_CNV_COLUMNS,
    _GENE,
    *_EDGE_COLUMNS,
    Column("score", pl.Float64, "`cnv_score` + `gene_score`, at most 2."),
    Column("cnv_score", pl.Float64, "The score of the edge from the CNV to the gene."),
    Column("gene_score", pl.Float64, "The score of the edge from the gene to the trait."),
    Column("p", pl.Float64, "The paper's permutation p-value. It ignores selection, and one strong edge suffices."),
    Column("p_fwer", pl.Float64, "The maximum of the two edges' `p_fwer`, which is valid after selection."),
    Column("indirect_effect", pl.Float64, "The log odds ratio through the gene per unit of the CNV, given selection."),
    Column("indirect_lower", pl.Float64, "The lower 95% confidence limit of `indirect_effect`."),
    Column("indirect_upper", pl.Float64, "The upper 95% confidence limit of `indirect_effect`."),
    Column("direct_effect", pl.Float64, "The log odds ratio per unit of the CNV that no stable gene mediates."),
    Column("direct_lower", pl.Float64, "The lower 95% confidence limit of `direct_effect`."),
    Column("direct_upper", pl.Float64, "The upper 95% confidence limit of `direct_effect`."),
    *_CARRIER_COLUMNS,
)
GENE_EDGES = declare_table(
    "gene_edges",
    "One row for each trait and stably selected gene.",
    TRAIT,
    _GENE,
    _FREQUENCY,
    Column("coefficient", pl.Float64, "The mean lasso coefficient when selected, per standard deviation."),
    Column("score", pl.Float64, "`frequency` x abs(`coefficient`), rescaled if any is above 1."),
    Column("p_fwer", pl.Float64, "From the permutation distribution of the maximum gene-trait correlation."),
    Column("lambda", pl.Float64, "The penalty selected by cross-validation."),
    Column("false_selections", pl.Float64, "The upper bound on the expected number of falsely selected genes."),
)
CNV_EDGES = declare_table(
    "cnv_edges",
    "One row for each stable gene and CNV that is stably selected for it.",
    TRAIT,
    *_CNV_COLUMNS,
    _GENE,
    *_EDGE_COLUMNS,
    _FREQUENCY,
    Column("score", pl.Float64, "`frequency` x the mean absolute correlation when selected."),
    Column("p_fwer", pl.Float64, "A Bonferroni bound over all pairs of a CNV and a gene."),
    Column("false_selections", pl.Float64, "The upper bound on the gene's expected number of falsely selected CNVs."),
    *_CARRIER_COLUMNS,
)
PATH_CNVS = declare_table(
    "path_cnvs",
    "One row for each CNV, for ranking.",
    TRAIT,
    *_CNV_COLUMNS,
    Column("score", pl.Float64, "The score of the CNV's top path, if any."),
    Column("evidence", pl.Float64, "The posterior probability that the CNV affects the trait, through genes or not."),
    Column(
        "gene_evidence", pl.Float64, "The absolute value of the sum over stable genes of correlation x coefficient."
    ),
    *_CARRIER_COLUMNS,
)
PATH_INPUTS = declare_table(
    "path_inputs",
    "Counts of the used and the excluded inputs of `paths`.",
    TRAIT,
    Column("input", pl.String, "`samples`, `cnv` or `expression`."),
    Column("what", pl.String, "The quantity that is counted."),
    Column("count", pl.Int64, "The count."),
)
PATH_REPLICATION = declare_table(
    "path_replication",
    "Tests of the paths' CNVs and genes in an independent cohort. A feature that it lacks has no cases.",
    TRAIT,
    Column("kind", pl.String, "`cnv` or `gene`."),
    Column("feature", pl.String, "The name of the CNV or gene."),
    Column("cases", pl.Int64, "The number of cases with a nonmissing value."),
    Column("controls", pl.Int64, "The number of controls with a nonmissing value."),
    Column("case_mean", pl.Float64, "The mean in cases."),
    Column("control_mean", pl.Float64, "The mean in controls."),
    Column("p_t", pl.Float64, "The p-value of Student's t test."),
    Column("p_wilcoxon", pl.Float64, "The p-value of the Wilcoxon rank-sum test."),
)
