"""Merge a batch's missing runs and counts with the stored ones: drop duplicate, superseded and resolved rows."""

from collections.abc import Iterator

import polars as pl

from cnvscale.genome.intervals import CHROM_AS_INDEX
from cnvscale.ingestion.callsets import Genotypes
from cnvscale.store.manifest import Part
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction
from cnvscale.tables import BATCH_MISSING_RUNS, MISSING_GENOTYPES, MISSING_RUNS

_ROWS_PER_BUCKET = 1_000_000
"""Runs are compared in genomic ranges of about this many rows, which bounds memory."""
_SITE = ["chrom", "start", "end", "type"]
_POSITION = (CHROM_AS_INDEX.cast(pl.Int64) * 2**32 + pl.col("start")).alias("position")


def merge_missing_counts(stored: pl.DataFrame, incoming: pl.DataFrame, sex: pl.Series, is_repeat: bool) -> pl.DataFrame:
    """Return the `missing_genotypes` table with a batch's counts added. `sex` has a value for each of its samples.

    If `is_repeat`, all of those samples were assayed before, so a row that is already stored is not added again.
    """
    if incoming.is_empty():
        return stored
    # Callers write a female's genotypes on Y as missing.
    non_male_count = pl.when(chrom="Y").then(int(sex.ne_missing("male").sum())).otherwise(0)
    rows = incoming.unique().group_by(_SITE).agg(pl.sum("people"))
    rows = rows.with_columns(pl.col("people") - non_male_count, delivered_people=len(sex) - non_male_count)
    rows = MISSING_GENOTYPES.conform_frame(rows.filter(pl.col("people") > 0).sort(pl.all()))
    return pl.concat([stored, rows.join(stored, stored.columns, "anti", maintain_order="left") if is_repeat else rows])


def merge_missing_runs(
    writer: Transaction, stored: list[Part], genotypes: Genotypes, samples: pl.DataFrame, is_superseded: pl.Expr
) -> tuple[list[Part], pl.Series]:
    """Return the cohort's parts of `missing_runs`, and the IDs of the non-males whose runs on Y were dropped.

    `samples` has the `sample_id` and `is_male` of the batch's samples that are in the cohort. `is_superseded` selects
    the stored runs of these that the batch replaces. If no run is added or removed, `stored` is returned.
    """
    store, sample_ids = writer.base, samples["sample_id"].implode()
    is_in_batch = pl.col("sample_id").is_in(sample_ids)
    affected = [part for part in stored if store.read_part(part, ["sample_id"]).select(is_in_batch.any()).item()]
    incoming = genotypes.missing_runs + genotypes.write_absent_runs(writer)
    non_male_ids = samples.filter(~pl.col("is_male"))["sample_id"].implode()
    merged, dropped_ids, is_changed = [], samples["sample_id"].clear(), False
    for rows, sites in _iterate_buckets(store, affected, incoming, genotypes):
        stored_count = rows["is_stored"].sum()
        rows = rows.filter(pl.when("is_stored").then(~(is_in_batch & is_superseded)).otherwise(is_in_batch))
        rows = _drop_resolved_runs(rows, sites, genotypes.callsets)
        if (is_on_y := rows["chrom"] == "Y").any():  # Callers write a female's genotypes on Y as missing.
            is_dropped = is_on_y & rows["sample_id"].is_in(non_male_ids)
            dropped_ids = pl.concat([dropped_ids, rows["sample_id"].filter(is_dropped)]).unique()
            rows = rows.filter(~is_dropped)
        runs = rows.select("position", *MISSING_RUNS.schema).sort("position", "end", "type", "filter", "sample_id")
        runs = runs.filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
        is_changed |= not stored_count == rows["is_stored"].sum() == runs.height
        if runs.height:
            merged.append(writer.write_part(MISSING_RUNS, runs))
    return [part for part in stored if part not in affected] + merged if is_changed else stored, dropped_ids


def _iterate_buckets(
    store: Snapshot, stored: list[Part], incoming: list[Part], genotypes: Genotypes
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield the runs of consecutive genomic ranges, with `position` and `is_stored`, and the batch's sites there.

    A part of a sorted VCF spans few ranges, so it is read only a few times.
    """
    if not (parts := stored + incoming):
        return
    counts = pl.concat(
        store.read_part(part, ["chrom", "start"]).group_by("chrom", "start").len().with_columns(_POSITION, part=index)
        for index, part in enumerate(parts)
    ).sort("position")
    sites = genotypes.read_sites(store, counts["chrom", "start"].unique()).filter("is_genotyped")
    sites = sites.with_columns(_POSITION)
    counts = counts.with_columns(bucket=pl.col("len").cast(pl.Int64).cum_sum() // _ROWS_PER_BUCKET)
    for _, bucket in counts.with_columns(pl.first("bucket").over("position")).group_by("bucket", maintain_order=True):
        is_in_range = pl.col("position").is_between(bucket[0, "position"], bucket[-1, "position"])
        chunks = (
            BATCH_MISSING_RUNS.conform_frame(store.read_part(parts[index]))
            .with_columns(_POSITION, is_stored=index < len(stored))
            .filter(is_in_range)
            for index in bucket["part"].unique()
        )
        yield pl.concat(chunks), sites.filter(is_in_range)


def _drop_resolved_runs(runs: pl.DataFrame, sites: pl.DataFrame, callsets: pl.DataFrame) -> pl.DataFrame:
    """Drop each run whose sample is genotyped at an equal site that passed the caller's filters, or failed the same."""
    sources = pl.concat([runs.select(*_SITE, "source").unique(), sites.select(*_SITE, "source")]).unique()
    sites = sites.join(sources.filter(pl.len().over(_SITE) > 1), _SITE, "semi")  # No source resolves its own runs.
    if sites.is_empty():
        return runs
    runs = runs.with_row_index()
    pairs = runs.drop("source").join(sites, _SITE, "semi").join(callsets.join(sites, "callset", "semi"), "sample_id")
    pairs = pairs.join(sites, ["callset", *_SITE], suffix="_site")
    pairs = pairs.filter(pl.col("filter_site").is_null() | (pl.col("filter_site") == pl.col("filter")))
    resolved = pairs.join(runs, ["sample_id", "source", *_SITE], "anti")
    return runs.join(resolved, "index", "anti").drop("index")
