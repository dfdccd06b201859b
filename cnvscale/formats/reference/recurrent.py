"""Read a user's list of recurrent CNVs."""

import re
from collections.abc import Sequence

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.reference.annotations import read_disorders
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import nullify_missing, parse_numbers, to_text
from cnvscale.genome.builds import BUILDS, Build
from cnvscale.genome.intervals import CHROM_AS_NAME, format_region_column
from cnvscale.methods.recurrent.definitions import RecurrentCnv, define_by_fraction
from cnvscale.store.files.sources import Source

_RULE_ROLES = {"min_overlap": ("minoverlap", "minfraction")}


def read_definitions(sources: Sequence[Source], build: Build, min_overlap: float) -> list[RecurrentCnv]:
    """Read regions as `read_disorders` does, in genome order. A region with no type gives a CNV of each type.

    A `min_overlap` column overrides the argument. Names are made unique by their type, and then by their region.
    """
    rows = pl.concat(_read_rows(TableReader(source), build, min_overlap) for source in sources)
    rows = pl.concat(
        rows.filter(pl.col("type").fill_null(each) == each).with_columns(type=pl.lit(each)) for each in ("DEL", "DUP")
    ).unique()
    name, type_word = pl.col("name"), pl.col("type").str.to_lowercase()
    region = pl.lit(rows.with_columns(CHROM_AS_NAME).select(format_region_column()).to_series())
    region = region.str.replace_all(",", "")
    rows = rows.with_columns(name=name.fill_null(region + " " + type_word))
    for suffix, column in ((type_word, "type"), (region, "^(chrom|start|end)$")):
        is_ambiguous = pl.struct(pl.col(column)).n_unique().over(name) > 1
        rows = rows.with_columns(name=pl.when(is_ambiguous).then(name + " " + suffix).otherwise(name))
    if repeated := rows.filter(name.is_duplicated())["name"].unique().sort().to_list():
        raise InputError(f"--definitions gives {format_values(repeated)} two values of min_overlap. Rename one row.")
    rows = rows.sort("chrom", "start", "end", "type", "name")
    return [define_by_fraction(*row) for row in rows["name", "type", "chrom", "start", "end", "min_overlap"].rows()]


def _read_rows(reader: TableReader, build: Build, min_overlap: float) -> pl.DataFrame:
    _validate_declared_build(reader, build)
    rows = read_disorders(reader, build, _RULE_ROLES)
    if rows.is_empty():
        raise InputError(f"{reader.label} has no region with a dosage score of 3. Remove the score columns to use all.")
    fractions = pl.lit(None, pl.Float64)
    if "min_overlap" in rows:
        text = nullify_missing(to_text(rows["min_overlap"]))
        numbers = parse_numbers(text).cast(pl.Float64)
        if len(invalid := text.filter(text.is_not_null() & ~numbers.is_between(0, 1).fill_null(False))):
            raise InputError(f"{reader.label}: min_overlap must be from 0 to 1, not {format_values(invalid)}.")
        fractions = pl.lit(numbers)
    name = pl.when("is_named").then("name")
    return rows.select("chrom", "start", "end", "type", name, min_overlap=fractions.fill_null(min_overlap))


def _validate_declared_build(reader: TableReader, build: Build) -> None:
    """Raise if the file's comments, as in ClinGen's lists, name another build and not `build`."""
    comments = " ".join(line for line in reader.head_lines if line.startswith("#"))
    named = [each for each in BUILDS if re.search(rf"(?i)\b({each.name}|{each.ucsc_name})\b", comments)]
    if named and build not in named:
        raise InputError(
            f"{reader.label} says that it is on {named[0].name}, but the cohort is on {build.name}. "
            f"Pass --definitions on {build.name}."
        )
