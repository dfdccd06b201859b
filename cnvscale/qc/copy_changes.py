"""The copy numbers of the calls that pass QC, as exceptions to a change of one copy."""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.genome.builds import Build
from cnvscale.genome.ploidy import get_expected_copy_number
from cnvscale.qc.missing import CNV_KEY

_MAX_COPY_CHANGE = np.iinfo(np.int8).max


def find_copy_changes(fragments: pl.DataFrame, sex: Ints, build: Build) -> pl.DataFrame:
    """Return the intervals with a change of two or more copies or no copy left, as `Cohort.copy_changes`.

    `fragments` are calls with a `copy_number`, or the result of `select_fragments`, and `sex` has each sample's code.
    A fragment without a copy number, or with one that contradicts its type, differs by one copy. A gap in a joined
    call has the smaller change of its two neighbours.
    """
    copy_number, is_duplication = pl.col("copy_number"), pl.col("duplication")
    fragments = fragments.with_columns(sex=sex[fragments["sample_index"].to_numpy()])
    expected = get_expected_copy_number(build, *map(pl.col, ("chrom", "start", "end", "sex"))).fill_null(2)
    sign = pl.when(is_duplication).then(1).otherwise(-1)
    rows = fragments.with_columns(
        magnitude=((copy_number - expected) * sign).fill_null(1).clip(1, _MAX_COPY_CHANGE),
        has_no_copy=~is_duplication & (copy_number.fill_null(expected - 1) == 0),
    )
    if "call_index" in rows:
        rows = pl.concat([rows, _list_gaps(rows)])
    rows = rows.filter((pl.col("magnitude") > 1) | pl.col("has_no_copy"))
    copy_change = (sign * pl.col("magnitude")).cast(pl.Int8).alias("copy_change")
    return rows.select("sample_index", *CNV_KEY, copy_change, "has_no_copy")


def _list_gaps(fragments: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each interval of a joined call that none of its `fragments` covers."""
    call_index = pl.col("call_index")
    end_position = call_index.cast(pl.Int64) * 2**32 + pl.col("end")

    def get_left_neighbour(name: str) -> pl.Expr:
        # The previous row may be nested in an earlier one, which then borders the gap.
        return pl.when(end_position == end_position.cum_max()).then(name).forward_fill().shift()

    gaps = fragments.with_columns(
        start=get_left_neighbour("end"),
        end="start",
        magnitude=pl.min_horizontal("magnitude", get_left_neighbour("magnitude")),
        has_no_copy=pl.col("has_no_copy") & get_left_neighbour("has_no_copy"),
    )
    return gaps.filter(call_index == call_index.shift(), pl.col("start") < pl.col("end"))


def count_copy_numbers(fragments: pl.DataFrame) -> dict[str, tuple[int, int]]:
    """Return, for DEL and DUP, the number of `fragments` with a copy number and the number without."""
    categories = 2 * fragments["duplication"].to_numpy() + fragments["copy_number"].is_null().to_numpy()
    counts = np.bincount(categories, minlength=4).tolist()
    return {"DEL": (counts[0], counts[1]), "DUP": (counts[2], counts[3])}
