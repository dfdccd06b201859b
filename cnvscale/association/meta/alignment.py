"""Align the cohorts' rows of one type and chromosome on common variants."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cnvscale.association.meta.combination import CohortNulls
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.segments import cut_segments

_IDENTITY_COLUMNS = "name", "gene_id", "rule"
_GENE_KEYS = pl.col("gene_id").str.replace(r"^(ENS[A-Z]*\d+)\..*", "$1"), pl.col("name")
"""Between annotation releases, a gene can change its interval, its symbol and the version of its ID."""
_REGION_KEYS = (pl.format("{}-{}", "start", "end"),)
"""Cohorts can give one region different names."""


class AlignedRows(NamedTuple):
    """The rows of one type and chromosome, with the result of `align_rows`."""

    type: str
    nulls: CohortNulls
    rows: pl.DataFrame
    variants: pl.DataFrame
    matrix: GenotypeMatrix


def align_rows(rows: pl.DataFrame, is_gene: bool) -> tuple[pl.DataFrame, GenotypeMatrix]:
    """Return the variants, sorted by start, and the matrix in which each row is a run over those that it covers.

    Segments, which have no `name`, are cut at every cohort's breakpoints. Other intervals must be equal, except genes.
    """
    indices = np.arange(rows.height, dtype=np.int32)
    if "name" not in rows:
        matrix, start, end = cut_segments(rows.height, indices, rows["start"].to_numpy(), rows["end"].to_numpy())
        return pl.DataFrame({"start": start, "end": end}), matrix
    keys = rows.select("cohort", "start", "end", *(name for name in _IDENTITY_COLUMNS if name in rows))
    for key in _GENE_KEYS if is_gene else () if "rule" in rows else _REGION_KEYS:
        keys = _unify_rows(keys, key)
    keys = keys.drop("cohort")
    variants = keys.unique().sort(pl.all())
    first = keys.join(variants.with_row_index(), keys.columns, nulls_equal=True, maintain_order="left")[
        "index"
    ].to_numpy()
    return variants, GenotypeMatrix.from_runs(rows.height, variants.height, Runs(indices, first, first + 1))


def _unify_rows(rows: pl.DataFrame, key: pl.Expr) -> pl.DataFrame:
    """Give overlapping rows with the same `key` one name and the union of their intervals, if each cohort has one."""
    rows = rows.with_row_index().with_columns(key=key).sort("key", "start")
    starts_cluster = (pl.col("start") >= pl.col("end").cum_max().shift().over("key")).fill_null(True)
    rows = rows.with_columns(cluster=starts_cluster.cum_sum())
    is_one_variant = pl.col("key").is_not_null() & (pl.col("cohort").n_unique() == pl.len()).over("cluster")
    unified = {"start": pl.min("start"), **{name: pl.max(name) for name in ("end", "name", "gene_id")}}
    columns = (
        pl.when(is_one_variant).then(value.over("cluster")).otherwise(name).alias(name)
        for name, value in unified.items()
    )
    return rows.with_columns(columns).sort("index").drop("index", "key", "cluster")
