"""Annotate loci with the cytobands, genes and known disorders that they overlap."""

import polars as pl

from cnvscale.genome.intervals import CHROM_AS_NAME
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.genotypes.variant_types import share_call_type

LOCUS_KEY = ("method", "analysis", "trait", "chrom", "start", "end", "type")
HAS_COMPATIBLE_TYPE = share_call_type(pl.col("type"), pl.col("type_feature"))
"""For rows of `join_overlaps`."""
_FLANK_BASES = 500_000


def join_overlaps(loci: pl.DataFrame, features: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each overlapping (locus, feature) pair, ordered by locus and then by feature position.

    A feature column whose name also occurs in `loci` gets the suffix `_feature`.
    """
    locus_rows, feature_rows = find_overlaps(loci, features)
    matches = features[feature_rows].drop("chrom").rename(lambda name: f"{name}_feature" if name in loci else name)
    return loci[locus_rows].hstack(matches)


def find_cytobands(loci: pl.DataFrame, bands: pl.DataFrame) -> pl.DataFrame:
    """Return the `cytoband` range of each locus, such as 15q13.1-q13.3."""
    first, last = pl.first("name"), pl.last("name")
    band_range = pl.when(first == last).then(first).otherwise(first + "-" + last)
    rows = join_overlaps(loci, bands).group_by(LOCUS_KEY).agg(band=band_range)
    return rows.select(*LOCUS_KEY, cytoband=CHROM_AS_NAME + pl.col("band"))


def find_nearby_genes(loci: pl.DataFrame, genes: pl.DataFrame) -> pl.DataFrame:
    """Return the genes within `_FLANK_BASES` of each locus. `genes` needs a unique `row`.

    For a gene inside the locus, `shared_with` lists the other traits that have it in a locus of a compatible type.
    """
    start, end = pl.col("start"), pl.col("end")
    flanked = loci.with_columns((start - _FLANK_BASES).clip(0), end + _FLANK_BASES)
    locus_rows, gene_rows = find_overlaps(flanked, genes)
    matches = genes[gene_rows].drop("chrom").rename({"start": "gene_start", "end": "gene_end", "name": "gene"})
    rows = loci[locus_rows].hstack(matches)
    rows = rows.with_columns(in_locus=(pl.col("gene_start") < end) & (start < pl.col("gene_end")))
    hits = rows.filter("in_locus").select("analysis", "row", "type", "trait").unique()
    pairs = hits.drop("trait").unique().join(hits, ["analysis", "row"], suffix="_feature").filter(HAS_COMPATIBLE_TYPE)
    traits = pairs.group_by("analysis", "type", "row").agg(traits=pl.col("trait").unique().sort())
    rows = rows.join(traits, ["analysis", "type", "row"], "left", nulls_equal=True, maintain_order="left")
    other_traits = pl.col("traits").list.set_difference(pl.concat_list("trait")).list.sort().list.join(",")
    return rows.with_columns(shared_with=pl.when("in_locus").then(other_traits.replace("", None)))


def summarize_genes(locus_genes: pl.DataFrame) -> pl.DataFrame:
    """Reduce the rows of `find_nearby_genes` to each locus's gene counts, coding genes and maximum dosage scores."""
    is_coding = pl.col("biotype") == "protein_coding"
    names = pl.col("gene").filter(is_coding.fill_null(True)).unique(maintain_order=True).str.join(", ")
    counts = {"coding_genes": is_coding.sum(), "noncoding_genes": (~is_coding).sum()}
    return locus_genes.filter("in_locus").group_by(LOCUS_KEY).agg(pl.max("phaplo", "ptriplo"), **counts, genes=names)


def find_disorders(loci: pl.DataFrame, disorders: pl.DataFrame) -> pl.DataFrame:
    """Return the overlapping disorder regions of a compatible CNV type, closest match first.

    An overlap is not a diagnosis, so each row gives the covered fractions. One long call can extend a credible
    interval over a whole disorder region that most carriers barely overlap. `best_covered`, the fraction of the
    region under the lead segment, reveals that.
    """

    def count_overlap_bases(start: str, end: str) -> pl.Expr:
        return pl.col(end).clip("start_feature", "end_feature") - pl.col(start).clip("start_feature", "end_feature")

    disorder_length = pl.col("end_feature") - pl.col("start_feature")
    rows = join_overlaps(loci, disorders).filter(HAS_COMPATIBLE_TYPE)
    rows = rows.with_columns(
        disorder="name",
        disorder_covered=count_overlap_bases("start", "end") / disorder_length,
        best_covered=count_overlap_bases("best_start", "best_end") / disorder_length,
        locus_covered=count_overlap_bases("start", "end") / (pl.col("end") - pl.col("start")),
    )
    overlaps_lead_segment = (pl.col("best_covered") > 0).fill_null(True)
    reciprocal_overlap = pl.col("disorder_covered") * pl.col("locus_covered")
    return rows.sort(overlaps_lead_segment, "is_named", reciprocal_overlap, descending=True, maintain_order=True)
