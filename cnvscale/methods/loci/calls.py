"""The calls behind a locus. Variants other than the segments of DEL and DUP do not show where their calls end."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.genome.intervals import count_covered_bases
from cnvscale.genotypes.matrix import Runs
from cnvscale.genotypes.variant_types import list_related_types
from cnvscale.genotypes.variants import VariantSet

_MAX_PLOTTED_CALLS = 150


def find_related_variants(variants: VariantSet, start: int, end: int, variant_type: str) -> Mask:
    """Return which variants overlap an interval and can share carriers with a variant of `variant_type`."""
    table, names = variants.table, variants.coding_names
    is_related = np.isin(names, list_related_types(variant_type, names))[table["type"].to_physical().to_numpy()]
    return is_related & (table["start"].to_numpy() < end) & (table["end"].to_numpy() > start)


@dataclass(frozen=True)
class CallLookup:
    """Finds one chromosome's calls by position. A sample's calls of one type that touch are one call."""

    segments: VariantSet
    """The cohort's segments of DEL and DUP."""

    @cached_property
    def _runs(self) -> Runs:
        return self.segments.matrix.get_runs()

    def list_covering_calls(self, is_selected: Mask) -> pl.DataFrame:
        """Return `sample_index`, `start`, `end` and `type` of the whole calls that cover a selected segment."""
        selected, runs, table = np.flatnonzero(is_selected), self._runs, self.segments.table
        # The comparison with the bounds is only for speed.
        rows = np.flatnonzero(
            (runs.stop > int(selected.min(initial=table.height))) & (runs.first <= int(selected.max(initial=0)))
        )
        rows = rows[np.searchsorted(selected, runs.stop[rows]) > np.searchsorted(selected, runs.first[rows])]
        sample_index, first, stop = (field[rows] for field in runs)
        columns = table["start"][first], table["end"][stop - 1], table["type"][first]
        return pl.DataFrame([pl.Series("sample_index", sample_index), *columns])

    def list_carrier_calls(self, is_carrier: Mask, start: int, end: int, variant_type: str) -> pl.DataFrame:
        """Return the carriers' calls that overlap an interval and count towards a variant of `variant_type`."""
        calls = self.list_covering_calls(find_related_variants(self.segments, start, end, variant_type))
        return calls.filter(is_carrier[calls["sample_index"].to_numpy()])


def find_locus_variants(variants: VariantSet, segments: VariantSet, significant: pl.DataFrame) -> Ints:
    """Return the sorted indices of all `variants` that fine-mapping can read, given the `significant` ones.

    Those overlap a significant variant, or a call that overlaps one. `segments` are the chromosome's of DEL and DUP,
    and `significant` needs `start` and `end`.
    """

    def find_overlapping(table: pl.DataFrame, intervals: pl.DataFrame) -> Mask:
        is_near = ((table["start"] < intervals["end"].max()) & (table["end"] > intervals["start"].min())).to_numpy(
            writable=True
        )
        frames = (rows["start", "end"].with_columns(chrom=0) for rows in (table.filter(is_near), intervals))
        is_near[is_near.copy()] = count_covered_bases(*frames) > 0
        return is_near

    calls = CallLookup(segments).list_covering_calls(find_overlapping(segments.table, significant))
    intervals = pl.concat([rows["start", "end"] for rows in (calls, significant)], how="vertical_relaxed")
    return np.flatnonzero(find_overlapping(variants.table, intervals))


def sample_locus_calls(
    loci: pl.DataFrame, variants: VariantSet, lookup: CallLookup, is_case: Mask | None
) -> Iterator[pl.DataFrame]:
    """Yield for each locus a systematic sample of the calls of those who carry one of its variants, for plotting."""
    for locus in loci.iter_rows(named=True):
        interval = locus["start"], locus["end"], locus["type"]
        in_locus = find_related_variants(variants, *interval) & (variants.table["type"] == locus["type"]).to_numpy()
        is_carrier = np.zeros(variants.matrix.sample_count, np.bool_)
        is_carrier[variants.matrix.get_runs(in_locus).sample_index] = True
        rows = lookup.list_carrier_calls(is_carrier, *interval)
        rows = rows.with_columns(is_case=None if is_case is None else is_case[rows["sample_index"]])
        # One stride for cases and controls keeps their ratio.
        stride = -(-max(rows["is_case"].value_counts()["count"], default=1) // _MAX_PLOTTED_CALLS)
        rows = rows.sort("type", "start", "end", "is_case").filter(pl.int_range(pl.len()).over("is_case") % stride == 0)
        yield rows.with_columns(
            chrom=pl.lit(locus["chrom"]),
            locus_start=locus["best_start"],
            locus_end=locus["best_end"],
            locus_type=pl.lit(locus["type"]),
        )
