"""Read estimates of kinship: tables of pairs from KING or PLINK, and sparse matrices from GCTA or SAIGE."""

import logging
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.samples.kinship_ids import IdMatcher
from cnvscale.formats.samples.kinship_matrices import MAX_KINSHIP, iterate_matrix_pairs
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import parse_number_column, reject_rows
from cnvscale.store.files.kinship_files import KinshipFiles
from cnvscale.store.files.sources import resolve_single_source

log = logging.getLogger(__name__)

_ESTIMATES = {"kinship": 1, "kin": 1, "propibd": 0.5, "pihat": 0.5}
"""The normalized names of an estimate, in order of precedence, with the factor that converts it to kinship."""
_ROLES = {
    "id1": ("id1", "iid1", "sample1"),
    "id2": ("id2", "iid2", "sample2"),
    "family1": ("fid1", "fid"),
    "family2": ("fid2", "fid"),
    "kinship": tuple(_ESTIMATES),
}
_REQUIREMENT = (
    "needs the columns ID1 and ID2 (or IID1 and IID2), and Kinship, PropIBD or PI_HAT. "
    "A sparse matrix must be named *.grm.sp or *.mtx."
)


def iterate_kinship_pairs(files: KinshipFiles, matcher: IdMatcher) -> Iterator[pl.DataFrame]:
    """Yield chunks of `first` and `second`, which are sample indices in either order, and `kinship`.

    Pairs with a sample outside the cohort are omitted. Only a matrix gives a sample's kinship with itself.
    """
    readers = [TableReader(resolve_single_source(source)) for source in files.sources]
    if files.layout != "table":
        yield from iterate_matrix_pairs(readers[0], readers[1], matcher, is_matrix_market=files.layout == "saige")
        return
    label = " with ".join(reader.label for reader in readers)
    if len(readers) > 1:
        log.info("Reading %s, because KING divides the pairs between the two files.", label)
    elif readers[0].extension == ".kin":
        name = Path(label).name.replace(".kin", ".kin0")
        log.warning("%s has only pairs within families, and %s, with those between families, is absent.", label, name)
    matches: list[pl.DataFrame] = []
    has_cohort_pair = False
    for reader in readers:
        for first, second, kinship in _iterate_table_rows(reader, matcher):
            matches = [pl.concat([*matches, first, second]).unique(maintain_order=True)]
            pairs = pl.DataFrame({"first": first["index"], "second": second["index"], "kinship": kinship})
            pairs = pairs.drop_nulls().filter(pl.col("first") != pl.col("second"))
            has_cohort_pair |= pairs.height > 0
            yield pairs
    if matches:
        matcher.validate_matches(label, matches[0], is_matrix=False, has_cohort_pair=has_cohort_pair)


def _iterate_table_rows(
    reader: TableReader, matcher: IdMatcher
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, pl.Series]]:
    """Yield each chunk's matches of the first and the second IDs, and its kinship coefficients."""
    layout, columns = reader.require_roles(_ROLES, ("id1", "id2", "kinship"), _REQUIREMENT)
    row_count = value_count = 0
    for rows in reader.iterate_chunks(layout, columns):
        reject_rows(rows, pl.col("id1").is_null() | pl.col("id2").is_null(), "the pair lacks a sample ID.")
        kinship = _parse_kinship(rows, layout, layout.names[columns["kinship"]])
        row_count, value_count = row_count + rows.height, value_count + kinship.count()
        first, second = (matcher.match_ids(rows[f"id{n}"], rows.get_column(f"family{n}", default=None)) for n in "12")
        yield first, second, kinship
    if row_count and not value_count:
        name = layout.names[columns["kinship"]]
        raise InputError(f"{reader.label} has no value under {name}, so no pair can be classified as related.")


def _parse_kinship(rows: pl.DataFrame, layout: Layout, name: str) -> pl.Series:
    factor = next(factor for alias, factor in _ESTIMATES.items() if layout.has_columns(alias))
    if rows["kinship"].dtype == pl.String:  # C prints 0 / 0 as -nan.
        rows = rows.with_columns(pl.col("kinship").replace("-nan", None))
    kinship = factor * parse_number_column(rows, "kinship")
    remedy = " If the values are twice the kinship, name the column PI_HAT." if factor == 1 else ""
    reject_rows(
        rows,
        (kinship > MAX_KINSHIP) & (rows["id1"].cast(pl.String) != rows["id2"].cast(pl.String)),
        lambda row: f"{name} is {row['kinship']}, but that of identical twins is only {0.5 / factor:g}.{remedy}",
    )
    return kinship
