"""Lift intervals from one genome build to another."""

from dataclasses import dataclass

import polars as pl

from cnvscale.genome.builds import Build
from cnvscale.genome.intervals import to_genome_positions

_TOLERANCE = 0.2
"""The maximum fraction of an interval that may be unaligned, and the maximum relative change in its length."""
_MAX_BRIDGED_GAP = 1000
"""Fragments at most this many bases apart in the target build are joined, because small indels split most blocks."""


@dataclass(frozen=True)
class Chains:
    """The alignments of a UCSC chain file."""

    source: Build
    target: Build
    blocks: pl.DataFrame
    """Gapless alignments, disjoint and sorted in the source build: `chrom`, `start` and `end`, then
    `chain`, `aligned_before` in that chain, `new_chrom` (null for other contigs), `new_start` and `flipped`."""

    def lift_intervals(self, intervals: pl.DataFrame) -> pl.DataFrame:
        """Return each interval's new `chrom`, `start` and `end`. They are valid where `lost`, the reason, is null."""
        blocks, intervals = self.blocks, intervals.with_columns(pl.col("chrom").fill_null(0))
        start, end = intervals["start"], intervals["end"]
        first_index, last_index = self._find_blocks(intervals)
        first, last = (blocks[index.clip(0, blocks.height - 1)] for index in (first_index, last_index))
        # An endpoint between two blocks moves inwards to the nearest aligned base.
        start_offset = (start - first["start"]).clip(0)
        end_offset = end.clip(None, last["end"]) - last["start"]
        new_start, new_end = first["new_start"] + start_offset, last["new_start"] + end_offset
        aligned_bases = last["aligned_before"] + end_offset - first["aligned_before"] - start_offset
        length = end - start
        failure_reason = (
            pl.when((first_index > last_index) | first["new_chrom"].is_null())
            .then(pl.lit("not in the new build"))
            .when(first["chain"] != last["chain"])
            .then(pl.lit("split by liftover"))
            .when(first["flipped"])
            .then(pl.lit("flipped by liftover"))
            .when((new_end - new_start - length).abs() > _TOLERANCE * length)
            .then(pl.lit("resized by liftover"))
            .when(aligned_bases < (1 - _TOLERANCE) * length)
            .then(pl.lit("split by liftover"))
        )
        return pl.select(chrom=first["new_chrom"], start=new_start, end=new_end, lost=failure_reason)

    def lift_fragments(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Repeat each row for each target interval to which some of its bases map, with that interval in its place."""
        interval = ["chrom", "start", "end"]
        distinct = rows.select(interval).unique()  # All the carriers of a recurrent CNV share its blocks.
        first_index, last_index = self._find_blocks(distinct)
        pairs = distinct.with_columns(block=pl.int_ranges(first_index, last_index + 1)).explode("block").drop_nulls()
        blocks = self.blocks[pairs["block"]]
        low, high = (
            pairs[name].clip(blocks["start"], blocks["end"]) - blocks["start"] + blocks["new_start"]
            for name in ("start", "end")
        )
        length = pl.Series(self.target.lengths).gather(blocks["new_chrom"])  # A flipped chain counts from the end.
        fragments = pairs.with_columns(
            blocks["new_chrom"],
            new_start=(length - high).zip_with(blocks["flipped"], low),
            new_end=(length - low).zip_with(blocks["flipped"], high),
        )
        keys = [*interval, "new_chrom"]
        gap = pl.col("new_start") - pl.col("new_end").cum_max().shift().over(keys)
        fragments = (
            fragments.drop_nulls("new_chrom")
            .sort(*keys, "new_start")
            .with_columns(group=(gap > _MAX_BRIDGED_GAP).fill_null(True).cum_sum())
            .group_by(*keys, "group", maintain_order=True)
            .agg(pl.min("new_start"), pl.max("new_end"))
        )
        lifted = rows.join(fragments, interval, maintain_order="left_right")
        return lifted.with_columns(chrom="new_chrom", start="new_start", end="new_end").select(rows.columns)

    def _find_blocks(self, intervals: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Return the indices of the first and last block that each interval overlaps. With none, first exceeds last."""
        block_starts, block_ends = (to_genome_positions(self.blocks, name) for name in ("start", "end"))
        first_index = block_ends.search_sorted(to_genome_positions(intervals, "start"), "right").cast(pl.Int64)
        return first_index, block_starts.search_sorted(to_genome_positions(intervals, "end")).cast(pl.Int64) - 1
