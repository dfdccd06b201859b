"""Read gene sets: GMT, a gene list, or the annotation files of GO, HPO, MGI and the Clinical Genomic Database."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.reference.genes import normalize_gene_name
from cnvscale.formats.reference.ontology import Ontology
from cnvscale.formats.tabular import text
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.store.files.sources import Source

_PAIR_SCHEMA = pl.Schema(dict.fromkeys(("gene_set", "description", "gene"), pl.String))
_MGI_TERM_NAMES = {"MP:0003631": "nervous system phenotype", "MP:0005386": "behavior/neurological phenotype"}


def read_gene_sets(sources: Sequence[Source], ontology: Ontology | None = None) -> pl.DataFrame:
    """Read `collection` (the file name's stem), `gene_set`, `description` and `members` (normalized gene names).

    With `ontology`, the genes of a term are propagated to all its ancestors.
    """
    collections = []
    for reader in map(TableReader, sources):
        stem = reader.path.name.split(".")[0]
        for suffix, pairs in _read_pairs(reader, stem).items():
            sets = _group_pairs(pairs, ontology or Ontology())
            collections.append(sets.with_columns(collection=pl.lit(stem + suffix)))
    if (sets := pl.concat(collections)).is_empty():
        raise InputError(f"No gene sets were found in {format_values(sources, max_length=300)}.")
    return sets


def _group_pairs(pairs: pl.DataFrame, ontology: Ontology) -> pl.DataFrame:
    """Group (set, gene) pairs into one row for each set and each ancestor of a set."""
    terms = pairs.group_by("gene_set", maintain_order=True).agg(pl.first("description"))
    ancestors = [sorted(ontology.get_ancestors(term)) for term in terms["gene_set"]]
    term_ancestors = terms.select("gene_set", term=pl.Series(ancestors, dtype=pl.List(pl.String))).explode("term")
    genes = pairs["gene"].drop_nulls().unique().to_frame().with_columns(members=normalize_gene_name(pl.col("gene")))
    members = pairs.select("gene_set", "gene").unique().join(genes, "gene").join(term_ancestors, "gene_set")
    sets = members.group_by(gene_set="term").agg(pl.col("members").unique().sort())
    names = pl.col("gene_set").replace_strict(ontology.names, default=None, return_dtype=pl.String)
    sets = terms.join(sets, "gene_set", "full", coalesce=True, maintain_order="left").drop_nulls("members")
    return sets.with_columns(description=pl.coalesce(pl.col("description").replace("", None), names)).sort("gene_set")


def _read_pairs(reader: TableReader, stem: str) -> dict[str, pl.DataFrame]:
    """Detect the format, and read the (set, gene) pairs of each collection, keyed by the suffix of its name."""
    path, first_row = reader.path, next((line for line in reader.head_lines if line.strip()), "").split("\t")
    if first_row[0].startswith("!gaf-version"):
        rows = _read_fields(path).filter(~_get_field(3).str.starts_with("NOT"))
        return {"": _select_pairs(rows, term=4, gene=2)}
    if len(first_row) > 3 and first_row[3].strip().startswith("MGI:"):
        pairs = _select_pairs(_read_fields(path), term=4, gene=0)
        pairs = pairs.with_columns(pl.col("gene_set").str.extract_all(r"MP:\d+")).explode("gene_set")
        description = pl.col("gene_set").replace_strict(_MGI_TERM_NAMES, default=None)
        return {"": pairs.drop_nulls("gene_set").with_columns(description=description)}
    header = {name.strip("# ").lower(): index for index, name in enumerate(first_row)}
    if {"gene_symbol", "hpo_id", "hpo_name", "disease_id"} <= header.keys():
        rows, gene = _read_fields(path)[1:], header["gene_symbol"]
        terms = _select_pairs(rows, header["hpo_id"], gene, header["hpo_name"])
        return {"": terms, " diseases": _select_pairs(rows, header["disease_id"], gene)}
    if {"gene", "manifestation categories"} <= header.keys():
        pairs = _select_pairs(_read_fields(path)[1:], header["manifestation categories"], header["gene"])
        pairs = pairs.with_columns(pl.col("gene_set").str.split(";")).explode("gene_set")
        return {"": pairs.with_columns(pl.col("gene_set").str.strip_chars(' "')).drop_nulls("gene_set")}
    if reader.extension == ".gmt" or any(re.search(r"[\s,;]", _parse_list_entry(line)) for line in reader.head_lines):
        return {"": _read_gmt(path)}
    genes = filter(None, (_parse_list_entry(line) for _, line in text.iterate_lines(path)))
    return {"": pl.DataFrame([(stem, None, gene) for gene in genes], _PAIR_SCHEMA, orient="row")}


def _parse_list_entry(line: str) -> str:
    return "" if line.startswith("#") else line.strip('\t ,;"')


def _read_fields(path: Path) -> pl.DataFrame:
    """Read each line that is neither blank nor a `!` comment as a list of tab-separated `fields`."""
    lines = [pl.read_lines(chunk, name="fields") for _, chunk in text.iterate_chunks(path, "utf-8")]
    return pl.concat(lines).filter(pl.col("fields").str.contains(r"^[^!\s]")).select(pl.col("fields").str.split("\t"))


def _get_field(index: int | None) -> pl.Expr:
    return pl.lit(None, pl.String) if index is None else pl.col("fields").list.get(index, null_on_oob=True)


def _select_pairs(rows: pl.DataFrame, term: int, gene: int, description: int | None = None) -> pl.DataFrame:
    """Select the fields at these indices as the columns of `_PAIR_SCHEMA`."""
    pairs = rows.select(gene_set=_get_field(term), description=_get_field(description), gene=_get_field(gene))
    return pairs.drop_nulls("gene_set")


def _read_gmt(path: Path) -> pl.DataFrame:
    """Read the (set, gene) pairs of a GMT file. A set may be repeated only with identical members."""
    sets: dict[str, tuple[str, frozenset[str]]] = {}
    for line_number, line in text.iterate_lines(path):
        if not line.strip() or line.startswith("#"):
            continue
        fields = line.replace('"', "").split("\t")
        if len(fields) < 3 or not (name := fields[0].strip()):
            raise InputError(
                f"{path}, line {line_number:,}: expected a set name, a description and genes, separated by tabs. "
                "A plain gene list must have one gene per line."
            )
        members = frozenset(filter(str.strip, fields[2:]))
        if sets.setdefault(name, (fields[1].strip(), members))[1] != members:
            raise InputError(f"{path}, line {line_number:,}: duplicate gene set {name!r} has other genes. Rename it.")
    rows = [(name, description, "\t".join(members)) for name, (description, members) in sets.items()]
    return pl.DataFrame(rows, _PAIR_SCHEMA, orient="row").with_columns(pl.col("gene").str.split("\t")).explode("gene")
