"""Sex codes, and the expected copy number of an interval for each sex."""

import polars as pl

from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import X, Y

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2


def encode_sex(sex: pl.Expr) -> pl.Expr:
    """Convert the stored `sex` column to UNKNOWN_SEX, MALE or FEMALE."""
    return sex.replace_strict({"male": MALE, "female": FEMALE}, default=UNKNOWN_SEX, return_dtype=pl.Int8)


def get_expected_copy_number(build: Build, chrom: pl.Expr, start: pl.Expr, end: pl.Expr, sex: pl.Expr) -> pl.Expr:
    """Return the expected copy number from a chromosome index and a sex code; null if it depends on an unknown sex.

    An interval that crosses a pseudoautosomal boundary is classified by its midpoint.
    """
    midpoint = start + (end - start) // 2
    is_non_par_x = (chrom == X) & midpoint.is_between(*build.non_par_x, closed="left")
    is_non_par_y = (chrom == Y) & midpoint.is_between(*build.non_par_y, closed="left")
    return (
        pl.when((chrom == Y) & (sex == FEMALE))
        .then(0)
        .when(~(is_non_par_x | is_non_par_y) | (sex == FEMALE))
        .then(2)
        .when(sex == MALE)
        .then(1)
    )
