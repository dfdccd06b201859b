"""Group the calls that overlap a region into distinct CNVs."""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, kernel
from cnvscale.genome.overlaps import find_overlaps


def find_region_cnvs(
    calls: pl.DataFrame, regions: pl.DataFrame, min_similarity: float, min_fraction: float = 0
) -> pl.DataFrame:
    """Return the row indices `call` and `region` of each overlap, the call's `duplication`, and its `cnv` from 0.

    A CNV is calls of one type whose parts within a region have a reciprocal overlap of at least `min_similarity` with
    the first of them. A call must cover `min_fraction` of a region, and have the region's `type` unless that is null.
    """
    call_rows, region_rows = find_overlaps(calls, regions, min_fraction)
    bounds = regions[region_rows]
    pairs = calls.select("start", "end", "duplication")[call_rows].with_columns(
        pl.max_horizontal("start", bounds["start"]), pl.min_horizontal("end", bounds["end"])
    )
    pairs = pairs.with_columns(call=call_rows, region=region_rows)
    pairs = pairs.filter(((bounds["type"] == "DUP") == pairs["duplication"]).fill_null(True))
    pairs = pairs.with_columns(group=2 * pl.col("region") + pl.col("duplication")).sort("group", "start", "end")
    group, start, end = (pairs[name].to_numpy() for name in ("group", "start", "end"))
    labels = _label_similar_intervals(group, start, end, min_similarity)
    return pairs.select("call", "region", "duplication", cnv=labels)


@kernel
def _label_similar_intervals(group: Ints, start: Ints, end: Ints, min_similarity: float) -> Ints:
    """Each interval with no label starts a cluster. The intervals are sorted by group and start."""
    labels, label_count = np.full(len(group), -1, np.int32), 0
    for first in range(len(group)):
        if labels[first] >= 0:
            continue
        length = end[first] - start[first]
        for other in range(first, len(group)):
            if group[other] != group[first] or end[first] - start[other] < min_similarity * length:
                break
            overlap = min(end[first], end[other]) - start[other]
            if labels[other] < 0 and overlap >= min_similarity * max(length, end[other] - start[other]):
                labels[other] = label_count
        label_count += 1
    return labels
