"""Read genes from GTF, GFF3, genePred, BED or a table."""

import logging
from collections.abc import Sequence

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.reference.gff import is_gff_file, read_gff
from cnvscale.formats.reference.regions import read_regions
from cnvscale.formats.reference.transcripts import find_bed12_columns, find_gene_pred_columns, read_transcripts
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import nullify_missing, to_text
from cnvscale.genome.builds import Build
from cnvscale.genome.exons import merge_exons
from cnvscale.store.files.sources import Source

log = logging.getLogger(__name__)

_ROLES = {
    "symbol": ("symbol", "genesymbol", "hgncsymbol", "genename", "externalgenename", "name2", "gene", "name"),
    "gene_id": ("ensgene", "ensemblgeneid", "genestableid", "ensembl", "geneid", "id"),
    "entrez": ("entrez", "entrezid", "entrezgeneid", "entrezgene", "ncbigeneid"),
    "biotype": ("biotype", "genebiotype", "genetype"),
}


def normalize_gene_name(names: pl.Expr) -> pl.Expr:
    """Convert a symbol, Ensembl ID or Entrez ID to the form used for matching: upper case, with no version."""
    return names.str.strip_chars().str.to_uppercase().str.replace(r"^(ENSG\d+)[._].*", "${1}")


def has_alias_in(names: pl.Series) -> pl.Expr:
    """Return whether any of a gene's `aliases` occurs in `names`, a column of lists of normalized names."""
    return pl.col("aliases").list.eval(pl.element().is_in(names.explode().implode())).list.any()


def read_genes(
    sources: Sequence[Source], build: Build, biotypes: Sequence[str] = (), *, with_exons: bool = False
) -> pl.DataFrame:
    """Read `chrom`, `start`, `end`, `name`, `gene_id`, `biotype` and `aliases`, sorted by position.

    `aliases` lists every normalized name of the gene. A gene that has an alias in common with a gene of an earlier
    source is dropped. If `biotypes` is given, only genes of those biotypes are kept. `with_exons` adds the column
    `exons` of `genome.exons`, which is null for a gene that has none.
    """
    genes, *later_sources = (_read_source(TableReader(source), build, with_exons) for source in sources)
    for later_genes in later_sources:
        genes = pl.concat([genes, later_genes.filter(~has_alias_in(genes["aliases"]))])
    if biotypes:
        available = format_values(genes["biotype"].drop_nulls().unique().sort(), 12) or "none"
        if (genes := genes.filter(pl.col("biotype").is_in(biotypes))).is_empty():
            raise InputError(f"No gene has the biotype {format_values(biotypes)}. Available biotypes: {available}.")
    log.info("Read %s genes.", f"{genes.height:,}")
    if with_exons and (count := genes["exons"].null_count()):
        log.warning("%s genes have no exons in --genes, and therefore no carriers.", f"{count:,}")
    return genes.sort("chrom", "start", "end", "name", "gene_id")


def _read_source(reader: TableReader, build: Build, with_exons: bool) -> pl.DataFrame:
    if is_gff_file(reader):
        rows, exons = read_gff(reader, build, with_exons=with_exons)
    elif columns := find_gene_pred_columns(reader, _ROLES) or (find_bed12_columns(reader) if with_exons else None):
        rows, exons = read_transcripts(reader, build, columns, with_exons=with_exons)
    else:
        rows, exons = read_regions(reader, build, _ROLES, allow_unknown_contigs=True), None
    if (rows := _add_keys(rows)).is_empty():
        raise InputError(f"{reader.label} has no named genes. Add a column such as symbol or gene_id.")
    # Overlapping rows with one key (transcripts, or several Entrez IDs) are one gene. Disjoint copies stay separate.
    rows = rows.sort("key", "chrom", "start", maintain_order=True)
    starts_gene = (pl.col("start") >= pl.col("end").cum_max().shift().over("key", "chrom")).fill_null(True)
    names = pl.col("symbol").append(pl.col("gene_id")).append(pl.col("entrez"))
    genes = rows.group_by(starts_gene.cum_sum().alias("gene")).agg(
        pl.first("chrom", "gene_id", "biotype", "key"),
        pl.min("start"),
        pl.max("end"),
        name=pl.coalesce("symbol", "key").first(),
        aliases=normalize_gene_name(names).drop_nulls().unique(),
    )
    return (_add_exons(genes, exons, reader.label) if with_exons else genes).drop("gene", "key")


def _add_keys(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the named rows, with every role as text and with the `key` that identifies their gene."""
    rows = rows.with_columns(pl.lit(None, pl.String).alias(role) for role in _ROLES if role not in rows)
    rows = rows.with_columns(nullify_missing(to_text(rows[role])) for role in _ROLES)
    # A spreadsheet may format an Entrez ID as a number, as in 7,157 or 7157.0.
    rows = rows.with_columns(pl.col("entrez").str.strip_suffix(".0").str.replace_all(r"[\s,.](\d{3})\b", "${1}"))
    return rows.with_columns(key=pl.coalesce("gene_id", "symbol", "entrez")).drop_nulls("key")


def _add_exons(genes: pl.DataFrame, exons: pl.DataFrame | None, file: str) -> pl.DataFrame:
    """Give each gene the exons that have its key and lie within it, which separates the copies of one symbol."""
    if exons is not None:
        exons = _add_keys(exons).select("key", "chrom", "start", "end").join(genes.drop("aliases"), ["key", "chrom"])
        exons = exons.select(
            "gene", pl.max_horizontal("start", "start_right"), pl.min_horizontal("end", "end_right")
        ).filter(pl.col("start") < pl.col("end"))
    if exons is None or exons.is_empty():
        raise InputError(
            f"--gene-overlap exon needs exons, but {file} has none. "
            "Pass GTF, GFF3, UCSC's refGene or BED12 as --genes, or use --gene-overlap any."
        )
    return genes.join(merge_exons(exons), "gene", "left")
