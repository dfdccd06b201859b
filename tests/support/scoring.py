"""Score reported regions against the simulated causal regions."""

import polars as pl


def match_causal_regions(reports, truth):
    """Yield for each report whether it is the first to overlap a causal region."""
    unmatched = truth.filter(kind="causal").select("chrom", "type", "start", "end").rows()
    for chrom, kind, start, end in reports.select("chrom", "type", "start", "end").iter_rows():
        matches = [
            region for region in unmatched if region[:2] == (chrom, kind) and region[2] < end and start < region[3]
        ]
        if matches:
            unmatched.remove(matches[0])
        yield bool(matches)


def select_near_causal_regions(reports, truth, margin=500_000):
    """Return the reports within `margin` of a causal region, and whether each overlaps one."""
    regions = truth.filter(kind="causal").select("chrom", "type", first="start", last="end")
    pairs = reports.with_row_index().join(regions, ["chrom", "type"])
    near = pairs.filter(pl.col("start") < pl.col("last") + margin, pl.col("first") - margin < pl.col("end"))
    reaches = (pl.col("start") < pl.col("last")) & (pl.col("first") < pl.col("end"))
    return near.group_by("index").agg(reaches=reaches.any())
