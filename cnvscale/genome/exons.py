"""Measure overlaps with genes in exonic bases.

A frame of genes can have the column `exons`: lists of disjoint {`start`, `end`} within the gene, over all transcripts.
"""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.genome.intervals import count_covered_bases


def merge_exons(exons: pl.DataFrame) -> pl.DataFrame:
    """Return `gene` and its `exons`, from rows of `gene`, `start` and `end` that may overlap."""
    starts_exon = (pl.col("start") > pl.col("end").cum_max().shift().over("gene")).fill_null(True)
    merged = exons.sort("gene", "start").group_by(starts_exon.cum_sum().alias("exon"), maintain_order=True)
    return merged.agg(pl.first("gene", "start"), pl.max("end")).group_by("gene").agg(exons=pl.struct("start", "end"))


def count_exon_bases(genes: pl.DataFrame, gene_rows: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """Return the exonic bases of gene `gene_rows[i]` between `start[i]` and `end[i]`, and those of that whole gene."""
    # With each gene as a chromosome of its own, the exons of overlapping genes stay apart.
    genes = genes.select("start", "end", "exons").with_row_index("chrom")
    exons = genes.select("chrom", "exons").explode("exons").drop_nulls().unnest("exons")
    intervals = pl.DataFrame({"chrom": gene_rows, "start": start, "end": end})
    return count_covered_bases(intervals, exons), np.take(count_covered_bases(genes, exons), gene_rows)
