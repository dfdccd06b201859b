"""Arithmetic on frames of intervals, with `chrom` as an index and `start` and `end` half-open."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cnvscale.genome.chromosomes import CHROMOSOMES, format_region

CHROM_AS_INDEX = pl.col("chrom").cast(pl.Enum(CHROMOSOMES)).to_physical().cast(pl.Int8)
CHROM_AS_NAME = pl.lit(pl.Series(CHROMOSOMES)).gather(pl.col("chrom")).alias("chrom")
IS_DUPLICATION = (pl.col("type") == "DUP").alias("duplication")
TYPE = pl.lit(pl.Series(["DEL", "DUP"])).gather(pl.col("duplication").cast(pl.UInt8)).alias("type")


def to_genome_positions(intervals: pl.DataFrame, column: str) -> pl.Series:
    """Return chrom * 2**32 + `column`: positions on a single axis, which sort like (chromosome, position)."""
    return intervals["chrom"].cast(pl.Int64) * 2**32 + intervals[column]


def format_region_column() -> pl.Expr:
    """Return an expression that applies `format_region` to each row. Here `chrom` is a name, not an index."""
    return pl.struct("chrom", "start", "end").map_elements(lambda interval: format_region(**interval), pl.String)


def count_covered_bases(intervals: pl.DataFrame, regions: pl.DataFrame) -> NDArray[np.int64]:
    """Return the number of bases of each interval that lie in the union of `regions`."""
    if regions.is_empty():
        return np.zeros(intervals.height, np.int64)
    regions = regions.sort("chrom", "start")
    # Make the regions disjoint, by starting each after the maximum end of its predecessors.
    ends = to_genome_positions(regions, "end").cum_max().to_numpy()
    starts = np.maximum(to_genome_positions(regions, "start").to_numpy(), np.append(0, ends[:-1]))
    preceding_bases = np.append(0, np.cumsum(ends - starts))
    starts = np.append(starts, np.iinfo(np.int64).max)

    def count_bases_before(column: str) -> NDArray[np.int64]:
        positions = to_genome_positions(intervals, column).to_numpy()
        index = np.searchsorted(ends, positions)
        return preceding_bases[index] + np.maximum(positions - starts[index], 0)

    return count_bases_before("end") - count_bases_before("start")
