"""Compare incoming calls with stored ones: drop duplicates, drop superseded calls, and find overlaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.genome.chromosomes import format_region
from cnvscale.store.manifest import Part
from cnvscale.store.transaction import Transaction
from cnvscale.tables import CALLS

_ROWS_PER_BUCKET = 10_000_000
"""Samples are compared in buckets of about this many calls, which bounds memory."""
_OTHER_COLUMNS = [name for name in CALLS.schema if name != "copy_number"]


@dataclass(frozen=True)
class MergedCalls:
    """The parts that remain after a merge, and the conflicts between them."""

    stored: list[Part]
    incoming: list[Part]
    overlap_count: int = 0
    """The number of incoming calls that overlap a different stored call of the same sample and type."""
    overlap_example: str = ""


def count_rows(parts: Sequence[Part]) -> int:
    """Return the total row count of `parts`."""
    return sum(part.rows for part in parts)


def merge_calls(
    writer: Transaction,
    stored: list[Part],
    incoming: list[Part],
    ids: pl.Series,
    is_superseded: pl.Expr | None = None,
    has_stale_copies: pl.Expr | None = None,
) -> MergedCalls:
    """Remove superseded stored calls, and incoming calls that equal a stored or an earlier one in every column.

    A call without a copy number first takes that of an otherwise equal call. So does a stored call that
    `has_stale_copies`, as when its genotype was read with the ploidy of another sex.
    Only the calls of the samples in `ids` are examined, and only the parts that change are rewritten.
    """
    store, parts = writer.base, [*stored, *incoming]
    sample_index = SampleIndex.from_ids(ids.unique())
    id_columns = (store.read_part(part, ["sample_id"]).to_series() for part in parts if len(ids))
    sample_indices = [sample_index.get_indices(column) for column in id_columns]
    if not (row_count := sum(indices.count() for indices in sample_indices)):
        return MergedCalls(stored, incoming)
    bucket_count = 1 + row_count // _ROWS_PER_BUCKET
    removed, updated, overlap_count, example = [], [], 0, ""
    for bucket in range(bucket_count):
        chunks = []
        for index, part in enumerate(parts):
            if not (is_selected := sample_indices[index] % bucket_count == bucket).any():
                continue
            chunk = store.read_part(part).with_row_index("row").filter(is_selected)
            chunk = chunk.with_columns(part=index, is_stored=index < len(stored))
            if is_superseded is not None and index < len(stored):
                removed.append(chunk.filter(is_superseded).select("part", "row"))
                chunk = chunk.remove(is_superseded)
            chunks.append(chunk)
        if not chunks:
            continue
        rows = _fill_copy_numbers(pl.concat(chunks), has_stale_copies)
        is_duplicate = _mark_duplicate_calls(rows) & ~rows["is_stored"]
        removed.append(rows.select("part", "row").filter(is_duplicate))
        rows = rows.filter(~is_duplicate)
        updated.append(rows.filter("is_updated").select("part", "row", "copy_number"))
        if (overlaps := _find_overlapping_calls(rows)).height:
            overlap_count, example = overlap_count + overlaps.height, example or _describe_overlap(overlaps, rows)
    removed_rows = pl.concat(removed).partition_by("part", as_dict=True)
    updated_rows = pl.concat(updated).partition_by("part", as_dict=True) if updated else {}

    def rewrite_part(index: int) -> list[Part]:
        removals, updates = removed_rows.get((index,)), updated_rows.get((index,))
        if removals is None and updates is None:
            return [parts[index]]
        if removals is not None and removals.height == parts[index].rows:
            return []
        calls = store.read_part(parts[index])
        if updates is not None:
            calls = calls.with_columns(calls["copy_number"].scatter(updates["row"], updates["copy_number"]))
        if removals is not None:
            calls = calls.remove(pl.int_range(pl.len(), dtype=pl.UInt32).is_in(removals["row"].implode()))
        return [writer.write_part(CALLS, calls)]

    kept_stored = [part for index in range(len(stored)) for part in rewrite_part(index)]
    kept_incoming = [part for index in range(len(stored), len(parts)) for part in rewrite_part(index)]
    return MergedCalls(kept_stored, kept_incoming, overlap_count, example)


def _fill_copy_numbers(rows: pl.DataFrame, has_stale_copies: pl.Expr | None) -> pl.DataFrame:
    """Replace each null or stale copy number with the first of an otherwise equal call, and add `is_updated`."""
    copy_number = pl.col("copy_number")
    if has_stale_copies is None and rows["copy_number"].null_count() in (0, rows.height):
        return rows.with_columns(is_updated=False)
    is_stale = pl.col("is_stored") & (False if has_stale_copies is None else has_stale_copies)
    current = pl.when(~is_stale).then(copy_number)
    candidates = rows.with_row_index().filter(rows.select(_OTHER_COLUMNS).hash_rows().is_duplicated())
    first_values = (column.first(ignore_nulls=True).over(_OTHER_COLUMNS) for column in (current, copy_number))
    values = candidates.select(pl.coalesce(current, *first_values)).to_series()
    filled = rows["copy_number"].clone().scatter(candidates["index"], values)
    return rows.with_columns(filled, is_updated=copy_number.ne_missing(filled))


def _mark_duplicate_calls(rows: pl.DataFrame) -> pl.Series:
    """Mark each row that equals an earlier one. Comparing with the first row of the same hash is the fast path."""
    calls = rows.select(*CALLS.schema)
    hashes = calls.hash_rows().to_frame("hash").with_row_index()
    first_indices = hashes.select(pl.first("index").over("hash")).to_series()
    is_duplicate = first_indices != hashes["index"]
    if calls.filter(is_duplicate).equals(calls[first_indices.filter(is_duplicate)]):
        return is_duplicate
    return ~calls.to_struct().is_first_distinct()  # Exact fallback after a hash collision.


def _find_overlapping_calls(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the incoming rows that share a base with a stored row of the same sample and type."""
    if rows["is_stored"].n_unique() < 2:
        return rows.clear()
    group_offset = pl.struct("sample_id", "chrom", "type").hash().rank("dense").cast(pl.Int64) * 2**32
    rows = rows.with_columns(low=group_offset + pl.col("start"), high=group_offset + pl.col("end"))
    stored = rows.filter("is_stored").select("low", "high").sort("low")
    incoming = rows.filter(~pl.col("is_stored"))
    if rows["is_updated"].any():  # One stored call without a copy number can stand for several that differ in it.
        incoming = incoming.join(rows.filter("is_stored", "is_updated"), _OTHER_COLUMNS, "anti", nulls_equal=True)
    # A call overlaps if the maximum end of the stored calls that start before its end exceeds its start.
    max_ends = pl.concat([pl.Series([0]), stored["high"].cum_max()])
    return incoming.filter(max_ends.gather(stored["low"].search_sorted(incoming["high"], "left")) > incoming["low"])


def _describe_overlap(overlaps: pl.DataFrame, rows: pl.DataFrame) -> str:
    """Describe the first row of `overlaps` and a stored call of `rows` that it overlaps."""
    new = overlaps.row(0, named=True)
    same_group = {name: new[name] for name in ("sample_id", "chrom", "type")}
    old = rows.filter("is_stored", pl.col("start") < new["end"], pl.col("end") > new["start"], **same_group)
    new_region, old_region = (format_region(*frame["chrom", "start", "end"].row(0)) for frame in (overlaps, old))
    if new_region == old_region:
        column = next(name for name in CALLS.schema if old[0, name] != new[name])
        old_region = f"call there, whose {column} is {old[0, column]} and not {new[column]}"
    return f"the {new['type']} of {new['sample_id']!r} at {new_region} overlaps the stored {old_region}"
