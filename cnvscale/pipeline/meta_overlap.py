"""Detect shared samples from two summaries, which have no sample ID.

Where exactly one call starts, the score changes by that carrier's residual. In cohorts with no shared sample, the signs
of the residuals at one position are independent.
"""

from typing import Literal

import polars as pl

from cnvscale.formats.summaries import Summary

_COLUMNS = "type", "start", "end", "carriers", "new_carriers", "score"
_MAX_ROW_COUNT = 50_000
"""No further chromosome is read once either summary has given this many rows."""
_MAX_P, _MIN_CORRELATION = 1e-9, 0.5
_MIN_MATCHED_FRACTION = 0.05
"""Fewer shared calls than this fraction of the smaller cohort's barely change a test."""
_MIN_NESTED_FRACTION = 0.9
"""Below 1, because QC can remove different calls from the same samples."""

type Overlap = Literal["none", "partial", "nested"]


class OverlapDetector:
    """Compares pairs of summaries of one trait and unit, and reads each chromosome once."""

    def __init__(self) -> None:
        self._call_starts: dict[tuple[str, str], pl.DataFrame] = {}

    def classify_overlap(self, first: Summary, second: Summary) -> Overlap:
        """Return `nested` if one cohort contains the other, as after growing, or `partial` if they intersect."""
        smaller, larger = sorted((first, second), key=lambda each: each.manifest.sample_count)
        counts = smaller.manifest.row_counts, larger.manifest.row_counts
        sizes = sorted((max(counts[0][chrom], counts[1][chrom]), chrom) for chrom in counts[0].keys() & counts[1])
        frames, row_count = [], 0
        for size, chrom in sizes:
            if row_count < _MAX_ROW_COUNT:
                left, right = (self._get_call_starts(each, chrom) for each in (smaller, larger))
                rows = left.join(right, ["type", "start"], "left", maintain_order="left")
                frames.append(rows.filter(pl.col("start").is_first_distinct()))  # Several models repeat a call.
                row_count += size
        if not frames or not _have_correlated_signs(rows := pl.concat(frames)):
            return "none"
        nested_count = (rows["new_carriers_right"] >= rows["new_carriers"]).sum()
        if nested_count >= _MIN_NESTED_FRACTION * rows.height:
            return "nested"
        matched_count = rows.drop_nulls(["is_positive", "is_positive_right"]).height
        return "partial" if matched_count >= _MIN_MATCHED_FRACTION * rows["is_positive"].count() else "none"

    def _get_call_starts(self, summary: Summary, chrom: str) -> pl.DataFrame:
        if (key := (str(summary.location), chrom)) not in self._call_starts:
            self._call_starts[key] = _read_call_starts(summary, chrom)
        return self._call_starts[key]


def _read_call_starts(summary: Summary, chrom: str) -> pl.DataFrame:
    """Return the rows at which calls start, with the sign of the residual if it is one carrier's."""
    rows = summary.read_table(chrom, _COLUMNS).sort("type", "start", "end")
    is_alone = pl.col("carriers") == 1
    is_single = (pl.col("new_carriers") == 1) & (is_alone | (pl.col("carriers").diff() == 1))
    residual = pl.when(is_alone).then("score").otherwise(pl.col("score").diff())
    rows = rows.select("type", "start", "new_carriers", is_positive=pl.when(is_single).then(residual > 0))
    return rows.filter(pl.col("new_carriers") > 0)


def _have_correlated_signs(rows: pl.DataFrame) -> bool:
    """Apply Fisher's exact test to the signs at the positions where both cohorts have one."""
    first, second = rows["is_positive", "is_positive_right"].drop_nulls().to_numpy().astype(bool).T
    total, (first_count, second_count, both_count) = len(first), (int(x.sum()) for x in (first, second, first & second))
    variance_product = first_count * (total - first_count) * second_count * (total - second_count)
    if total * both_count - first_count * second_count <= _MIN_CORRELATION * variance_product**0.5:
        return False
    from scipy.stats import hypergeom  # It is slow to import.

    return bool(hypergeom.sf(both_count - 1, total, first_count, second_count) < _MAX_P)
