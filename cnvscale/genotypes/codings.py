"""Genotype codings: which calls make a sample a carrier."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, eq=False)
class GenotypeCoding:
    """A rule that gives a sample the genotype 1 wherever one of its calls satisfies `condition`."""

    name: str
    """The `type` of its rows in results."""
    condition: pl.Expr
    """A predicate over the columns of `Cohort.calls`."""


CALL_TYPES = GenotypeCoding("DEL", ~pl.col("duplication")), GenotypeCoding("DUP", pl.col("duplication"))
