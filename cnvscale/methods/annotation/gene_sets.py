"""Derive gene sets, and match their members to genes."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np
import polars as pl
from scipy import sparse

from cnvscale.arrays import Ints
from cnvscale.errors import InputError, format_values

log = logging.getLogger(__name__)

_MIN_FOLD_CHANGE, _MIN_EXPRESSION = 4, 1


def build_incidence(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a Boolean matrix that is true at each (row, column) pair. Pairs may repeat."""
    return sparse.csr_array((np.ones(len(rows), np.bool_), (rows, columns)), shape)


def match_gene_sets(sets: pl.DataFrame, aliases: pl.Series, reason: str) -> tuple[pl.DataFrame, sparse.csr_array]:
    """Match the `members` of each set to genes, where `aliases` holds the list of each gene's names.

    Return the sets' names and member counts, and a 0/1 matrix of shape (sets, genes). `reason` ends the log message
    that counts the unmatched members, as in "are not in the background".
    """
    genes = aliases.to_frame("members").with_row_index("gene").explode("members")
    pairs = sets.select("members").with_row_index("set").explode("members").drop_nulls().join(genes, "members", "left")
    unmatched = pairs.filter(pl.col("gene").is_null())
    if unmatched.height == pairs.height:
        raise InputError(
            f"No gene of the sets, such as {format_values(pairs['members'][:2])}, matches the genes, which have names "
            f"such as {format_values(genes['members'][:3])}. Use the same kind of identifier in both."
        )
    log.info(f"{unmatched['members'].n_unique():,} of the sets' {pairs['members'].n_unique():,} genes {reason}.")
    summary = sets.select("collection", "gene_set", "description", genes=pl.col("members").list.len())
    summary = summary.with_columns(unmatched_genes=np.bincount(unmatched["set"].to_numpy(), minlength=sets.height))
    set_rows, gene_rows = (column.to_numpy() for column in pairs.select("set", "gene").drop_nulls())
    return summary, build_incidence(set_rows, gene_rows, (sets.height, len(aliases))).astype(np.int32)


def derive_tissue_set(expression: pl.DataFrame, patterns: Sequence[str]) -> pl.DataFrame:
    """Return the set of genes enriched in the tissue columns that match the glob `patterns`.

    A gene is enriched if its mean expression in those tissues is at least 1, and at least 4 times its mean in the rest.
    """
    tissues = expression.columns[1:]
    selected = [name for name in tissues if any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)]
    if not 0 < len(selected) < len(tissues):
        raise InputError(
            f"--tissues {','.join(patterns)} must match some but not all of the tissues: {format_values(tissues, 12)}."
        )
    selected_mean, other_mean = pl.mean_horizontal(selected), pl.mean_horizontal(pl.exclude("aliases", *selected))
    return expression.filter(selected_mean >= _MIN_EXPRESSION, selected_mean >= _MIN_FOLD_CHANGE * other_mean).select(
        gene_set=pl.lit("tissue-enriched"),
        description=pl.lit(f"enriched in {', '.join(selected)}"),
        members=pl.col("aliases").implode(),
        collection=pl.lit("tissues"),
    )
