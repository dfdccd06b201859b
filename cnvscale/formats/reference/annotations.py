"""Read annotation tables: cytobands, loci, known disorders, dosage scores, tissue expression and patient CNVs."""

import logging

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.reference.cnv_types import parse_cnv_type
from cnvscale.formats.reference.genes import normalize_gene_name
from cnvscale.formats.reference.regions import parse_regions, read_regions, read_typed_regions
from cnvscale.formats.tabular.reader import Aliases, TableReader
from cnvscale.formats.tabular.values import FILE, parse_number_column, parse_numbers, to_text
from cnvscale.genome.builds import BUILDS, Build

log = logging.getLogger(__name__)

_GENE_HEADERS = "geneid", "ensgene", "ensemblgeneid", "gene", "symbol", "genesymbol", "genename", "entrez", "entrezid"
_GENE_ALIAS = normalize_gene_name(pl.col("aliases").cast(pl.String))
_DOSAGE_ROLES = {"DEL": ("haploinsufficiencyscore",), "DUP": ("triplosensitivityscore",)}
_PATIENT_ROLES = {
    "chrom": ("chr", "chrom", "chromosome"),
    **{f"start{rank}": (name,) for rank, name in enumerate(("start", "innerstart", "outerstart"))},
    **{f"end{rank}": names for rank, names in enumerate((("end", "stop"), ("innerstop",), ("outerstop",)))},
    "patient": ("patientid", "sampleid", "patient"),
    "call": ("variantcallaccession",),
    "type": ("variantcalltype", "variantclass", "type"),
    "phenotypes": ("hpoaccessions", "phenotype", "phenotypes", "hpo"),
    "assembly": ("assembly", "build"),
}
_HPO_TERM = r"HP:\d+"


def _get_text_column(rows: pl.DataFrame, name: str) -> pl.Expr:
    """Return the column as text, or nulls if `rows` lacks it."""
    return pl.col(name).cast(pl.String) if name in rows else pl.lit(None, pl.String).alias(name)


def validate_filename_build(reader: TableReader, build: Build) -> None:
    """Reject a file whose name gives another build. Coordinates alone cannot, as a few regions fit any build."""
    filename = reader.label.rpartition("/")[2].lower()
    named_builds = [other for other in BUILDS if other.name.lower() in filename or other.ucsc_name in filename]
    if named_builds and build not in named_builds:
        raise InputError(f"{reader.label} is named for {named_builds[0].name}, but the loci are on {build.name}.")


def read_bands(reader: TableReader, build: Build) -> pl.DataFrame:
    """Read named cytobands, sorted by position. A genome-wide file must end at the chromosome ends of `build`."""
    bands = read_regions(reader, build, {"name": ("name", "band")})
    ends = bands.group_by("chrom").agg(pl.max("end")).iter_rows()
    if "name" not in bands or (bands.height > 500 and any(end != build.lengths[chrom] for chrom, end in ends)):
        raise InputError(f"{reader.label} does not contain named cytobands for {build.name}. Pass UCSC's cytoBand.txt.")
    return bands.sort("chrom", "start")


def read_disorders(reader: TableReader, build: Build, roles: Aliases | None = None) -> pl.DataFrame:
    """Read disorder regions with `name`, `is_named` and `type`, which is null if both types may apply.

    ClinGen regions are kept only for the types with a dosage score of 3 (sufficient evidence). The result
    also has each of `roles` that the file has.
    """
    rows = read_typed_regions(reader, build, {**_DOSAGE_ROLES, **(roles or {})})
    if "DEL" in rows and "DUP" in rows:
        has_evidence = {cnv_type: parse_numbers(to_text(rows[cnv_type])) == 3 for cnv_type in ("DEL", "DUP")}
        rows = pl.concat(rows.filter(mask).with_columns(type=pl.lit(name)) for name, mask in has_evidence.items())
    name = pl.col("name").fill_null(f"region of {reader.label.rpartition('/')[2]}")
    extra_columns = (role for role in roles or () if role in rows)
    return rows.select("chrom", "start", "end", name, "type", *extra_columns, is_named=pl.col("name").is_not_null())


def read_dosage_scores(reader: TableReader) -> pl.DataFrame:
    """Read `phaplo`, `ptriplo` and `aliases`, the gene's normalized name."""
    roles = {name: (name,) for name in ("phaplo", "ptriplo")}
    layout, scores = reader.require_roles(roles, roles, "needs a gene column, and columns pHaplo and pTriplo.")
    rows = reader.read_columns(layout, {"aliases": layout.find_column(_GENE_HEADERS) or 0} | scores)
    return rows.select(*(parse_number_column(rows, name) for name in scores), _GENE_ALIAS)


def read_tissue_expression(reader: TableReader) -> pl.DataFrame:
    """Read `aliases`, the gene's normalized name, and one numeric column for each tissue."""
    layout = reader.require_header(lambda row: len(row.names) > 2, "needs a gene column, and one for each tissue.")
    gene_column = layout.find_column(_GENE_HEADERS) or 0
    id_columns = {gene_column, *(layout.find_column([name]) for name in _GENE_HEADERS)}
    columns = {name: index for index, name in enumerate(layout.names) if name and index not in id_columns}
    rows = reader.read_columns(layout, columns | {"aliases": gene_column})
    tissues = (parse_number_column(rows, name) for name in columns if parse_numbers(rows[name]).is_not_null().any())
    return rows.select(_GENE_ALIAS, *tissues)


def read_patients(reader: TableReader, build: Build) -> pl.DataFrame:
    """Read DECIPHER or dbVar CNVs as `patient`, `chrom`, `start`, `end`, `type` and a list of `phenotypes`.

    Only deletions and duplications on `build` with at least one phenotype are kept.
    """
    problem = "needs columns for chr, start, end, variant class and phenotypes."
    layout, columns = reader.require_roles(_PATIENT_ROLES, ["chrom", "phenotypes", "type"], problem)
    rows = reader.read_columns(layout, columns)
    rows = rows.with_columns(_get_text_column(rows, role) for role in _PATIENT_ROLES)
    if rows.is_empty():
        raise InputError(f"{reader.label} has no calls.")
    assembly = pl.col("assembly").str.to_lowercase().str.split(".").list.first()
    if (calls := rows.filter(assembly.is_in([build.name.lower(), build.ucsc_name]).fill_null(True))).is_empty():
        assemblies = format_values(rows["assembly"].unique())
        raise InputError(f"{reader.label} has no call on {build.name}, only on {assemblies}.")
    labels = pl.col("phenotypes").str.split("|").list.eval(pl.element().str.strip_chars())
    has_terms = calls["phenotypes"].str.contains(_HPO_TERM).any()
    calls = calls.with_columns(
        start=pl.coalesce("start0", "start1", "start2"),
        end=pl.coalesce("end0", "end1", "end2"),
        patient=pl.coalesce("patient", "call", pl.format("{} {}", FILE, pl.int_range(pl.len()))),
        type=parse_cnv_type(pl.col("type")),
        phenotypes=pl.col("phenotypes").str.extract_all(_HPO_TERM) if has_terms else labels,
    )
    calls = calls.filter(pl.col("phenotypes").list.len() > 0).drop_nulls(["chrom", "start", "end", "type"])
    if calls.is_empty():
        raise InputError(f"{reader.label} has no deletion or duplication with a phenotype.")
    counts = f"{calls.height:,} of {rows.height:,}"
    log.info("Kept %s patient rows: deletions and duplications on %s with a phenotype.", counts, build.name)
    calls = parse_regions(calls, build, zero_based=reader.has_zero_based_starts(layout, ()))
    return calls.select("patient", "chrom", "start", "end", "type", "phenotypes")
