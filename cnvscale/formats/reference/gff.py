"""Read genes and exons from GTF and GFF3."""

import re
from collections.abc import Iterator

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.reference.regions import parse_regions
from cnvscale.formats.tabular import text
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.intervals import parse_intervals
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import FILE, reject_rows
from cnvscale.genome.builds import Build

_LINE = re.compile(r"([^\t]+\t){3}\d+\t\d+\t[^\t]+\t[-+.?]\t[.012]\t\w+[ =]")
_FIELDS = ("chrom", "source", "feature", "start", "end", "score", "strand", "phase", "attributes")
_GENE_FEATURES = ("gene", "ncRNA_gene", "pseudogene")
_LEAF_FEATURES = "^(exon|CDS|start_codon|stop_codon)$|(?i)UTR$"
_MAX_DEPTH = 5
"""RefSeq nests an exon in a miRNA, a primary transcript and a gene. The limit also ends a cycle of parents."""


def _extract_attribute(names: str) -> pl.Expr:
    return pl.col("attributes").str.extract(rf'(?:^|;)\s*(?:{names})[ =]"?([^";]+)').str.strip_chars()


_ROLES = {
    "symbol": _extract_attribute("gene_name|gene|Name"),
    "gene_id": _extract_attribute("gene_id"),
    "entrez": pl.col("attributes").str.extract(r"GeneID:(\d+)"),
    "biotype": _extract_attribute("gene_biotype|gene_type|biotype"),
}


def is_gff_file(reader: TableReader) -> bool:
    """Return whether the first lines or the extension indicate GTF or GFF3."""
    return any(map(_LINE.match, reader.head_lines)) or reader.extension in (".gtf", ".gff", ".gff3")


def read_gff(reader: TableReader, build: Build, *, with_exons: bool) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Return the genes and, if requested, the exons, each with `chrom`, `start`, `end` and the gene's names.

    In a file with no gene features, a gene is the span of its other features.
    """
    genes: list[pl.DataFrame] = []
    other_features: list[pl.DataFrame] = []
    exons: list[pl.DataFrame] = []
    ancestors: list[pl.DataFrame] = []
    for rows in _iterate_records(reader):
        if with_exons:
            exons.append(_parse_exons(rows))
            ancestors.append(_parse_ancestors(rows))
        is_gene = rows["feature"].is_in(_GENE_FEATURES)
        rows, target = (rows.filter(is_gene), genes) if genes or is_gene.any() else (rows, other_features)
        rows = rows.with_columns(**_ROLES, transcript=_extract_attribute("transcript_id"))
        target.append(
            parse_regions(rows, build, zero_based=False).select("chrom", "start", "end", *_ROLES, "transcript")
        )
    if not genes and not other_features:
        raise InputError(f"{reader.label} is empty.")
    spans = pl.concat(genes) if genes else _join_features(pl.concat(other_features))
    return spans.drop("transcript"), _name_exons(pl.concat(exons), pl.concat(ancestors)) if with_exons else None


def _iterate_records(reader: TableReader) -> Iterator[pl.DataFrame]:
    fields = pl.col("text").str.splitn("\t", 9).struct.rename_fields(_FIELDS).struct.unnest()
    is_record = pl.col("text").str.contains(r"^[^#\s]")
    for first_line, chunk in text.iterate_chunks(reader.path, reader.encoding):
        chunk, has_sequences, _ = chunk.partition(b"##FASTA")
        lines = pl.read_lines(chunk, name="text", row_index_name=LINE, row_index_offset=first_line)
        rows = lines.filter(is_record).select(LINE, pl.lit(reader.label).alias(FILE), fields)
        reject_rows(rows, pl.col("attributes").is_null(), "GTF and GFF3 require 9 tab-separated fields.")
        yield rows
        if has_sequences:
            return


def _join_features(features: pl.DataFrame) -> pl.DataFrame:
    """Return the span of each gene, or of each transcript if `gene_id` is a mere name that distant copies share."""
    is_name = pl.col("gene_id") == pl.coalesce("symbol", "gene_id")
    transcript = pl.when(is_name).then("transcript").alias("transcript")
    return features.group_by("chrom", *_ROLES, transcript).agg(pl.min("start"), pl.max("end"))


def _parse_exons(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the exons with their `gene_id` or, failing that, with their `symbol` and a row for each `parent`."""
    exons = rows.filter(feature="exon").with_columns(gene_id=_ROLES["gene_id"])
    exons = exons.with_columns(attributes=pl.when(pl.col("gene_id").is_null()).then("attributes"))
    exons = parse_intervals(exons, zero_based=False, allow_unknown_contigs=True).drop_nulls("chrom")
    parents = _extract_attribute("Parent").str.split(",")
    return exons.select("chrom", "start", "end", "gene_id", symbol=_ROLES["symbol"], parent=parents).explode("parent")


def _parse_ancestors(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `id`, `parent` and `name` of the GFF3 features that can contain exons."""
    rows = rows.filter(~pl.col("feature").str.contains(_LEAF_FEATURES)).with_columns(id=_extract_attribute("ID"))
    name = pl.coalesce(_ROLES["gene_id"], _ROLES["symbol"], _ROLES["entrez"])
    return rows.drop_nulls("id").select("id", parent=_extract_attribute("Parent").str.split(","), name=name)


def _name_exons(exons: pl.DataFrame, ancestors: pl.DataFrame) -> pl.DataFrame:
    """Give each exon that has no `gene_id` the name of its outermost ancestor. Features can be in any order."""
    ancestors = ancestors.explode("parent").unique()
    for _ in range(_MAX_DEPTH):
        exons = exons.join(ancestors, left_on="parent", right_on="id", how="left")
        exons = exons.with_columns(symbol=pl.coalesce("name", "symbol"), parent="parent_right")
        exons = exons.drop("name", "parent_right").unique()
        if not exons["parent"].count():
            break
    return exons.drop("parent")
