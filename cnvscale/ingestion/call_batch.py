"""Parse call files into uncommitted parts, and count every input row by its outcome."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cnvscale import limits
from cnvscale.errors import InputError, format_values
from cnvscale.formats.calls import plan_shards
from cnvscale.formats.calls.copies import NEUTRAL
from cnvscale.formats.calls.normalize import ReadContext, ReadSummary, ReadTotals, read_shard
from cnvscale.formats.samples.identifiers import get_base_names
from cnvscale.ingestion.call_merge import count_rows, merge_calls
from cnvscale.ingestion.callsets import Genotypes, GenotypeWriter
from cnvscale.locations import S3Url
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.files.sources import Source
from cnvscale.store.manifest import Part
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import Transaction
from cnvscale.tables import BATCH_MISSING, BATCH_SAMPLES, CALLS, DUPLICATE, STORED, WITHDRAWN

_ROWS_PER_PART = 1_000_000
_MIN_AUTOSOME_FRACTION = 0.5
"""A sample whose rows cover more of the autosomes than this has a full segmentation."""


@dataclass(frozen=True)
class CallBatch:
    """The parsed content of a set of call files. It is independent of the calls that the cohort holds."""

    parts: list[Part]
    """The distinct calls."""
    samples: pl.DataFrame
    """Rows of `batch_samples`."""
    genotypes: Genotypes
    missing_genotypes: pl.DataFrame
    """Rows of `batch_missing`. Only an archived batch of a study can have any."""
    totals: ReadTotals

    @classmethod
    def from_batches(cls, batches: Sequence[Self], parts: list[Part]) -> Self:
        """Concatenate `batches`. `parts` holds the distinct calls of their union."""
        samples = pl.concat(batch.samples for batch in batches)
        missing_genotypes = pl.concat(batch.missing_genotypes for batch in batches)
        genotypes = Genotypes.from_batches([batch.genotypes for batch in batches])
        totals = sum((batch.totals for batch in batches), ReadTotals())
        return cls(parts, samples, genotypes, missing_genotypes, totals)

    @cached_property
    def _is_segmentation(self) -> bool:
        """Whether each sample's rows, neutral ones included, cover most of the autosomes, as in a .seg file."""
        if self.totals.lists_all_samples or self.genotypes.callsets.height or NEUTRAL not in self.samples["outcome"]:
            return False
        by_sample = self.samples.filter(pl.col("rows") > 0).group_by("sample_id").agg(pl.sum("autosome_fraction"))
        return (by_sample["autosome_fraction"] > _MIN_AUTOSOME_FRACTION).all()

    @property
    def has_complete_sample_list(self) -> bool:
        """Whether `samples` is non-empty and includes the non-carriers, as for a VCF or a full segmentation."""
        return (self.totals.lists_all_samples and self.samples.height > 0) or self._is_segmentation

    def list_samples(self) -> pl.Series:
        """Return the distinct IDs of the samples that the files name. In a segmentation, they must have a row."""
        samples = self.samples.filter(pl.col("rows") > 0) if self._is_segmentation else self.samples
        return samples["sample_id"].unique()

    def list_carriers(self) -> pl.Series:
        """Return the distinct IDs of the samples with at least one call."""
        return self.samples.filter(outcome=STORED)["sample_id"].unique()

    def count_calls(self, store: Snapshot, sample_ids: pl.Series) -> pl.Series:
        """Return the number of distinct calls of each of `sample_ids`."""
        counts = self.samples.filter(outcome=STORED)["sample_id", "rows"]
        if counts["rows"].sum() != count_rows(self.parts):  # `samples` also counts duplicates.
            by_part = (store.read_part(part, ["sample_id"]).group_by("sample_id").len("rows") for part in self.parts)
            counts = pl.concat([counts.clear(), *by_part], how="vertical_relaxed")
        totals = counts.group_by("sample_id").agg(pl.sum("rows"))
        return sample_ids.to_frame().join(totals, "sample_id", "left", maintain_order="left")["rows"].fill_null(0)

    def count_outcomes(self, stored_count: int) -> Counter[str]:
        """Count the input rows by outcome, given that `stored_count` of the calls are new to the cohort."""
        by_outcome = self.samples.drop_nulls("outcome").group_by("outcome").agg(pl.sum("rows"))
        outcomes = Counter(self.totals.skipped_rows) + Counter(dict(by_outcome.iter_rows()))
        outcomes[WITHDRAWN] = self.totals.row_count - outcomes.total()  # Withdrawn samples have no row in `samples`.
        outcomes[DUPLICATE], outcomes[STORED] = outcomes[STORED] - stored_count, stored_count
        return +outcomes


def read_batch(
    files: list[Source], context: ReadContext, writer: Transaction, requested: Sequence[object]
) -> CallBatch:
    """Parse `files`, the expansion of the `requested` sources, and write their distinct calls through `writer`."""
    summary, shards = ReadSummary(), plan_shards(files, context.options)
    parts: list[Part] = []
    hashes: list[NDArray[np.uint64]] = []
    buffered: list[pl.DataFrame] = []
    genotypes = GenotypeWriter(writer)

    def flush_buffer() -> None:
        calls = pl.concat(buffered)
        buffered.clear()
        parts.append(writer.write_part(CALLS, calls))
        hashes.append(calls.select("sample_id", "start", "end").hash_rows().to_numpy())
        limits.validate_cohort_size(limits.MAX_CALL_COUNT, count_rows(parts), "calls")

    has_downloads = any(isinstance(source, S3Url) for source in requested)  # They exist on this node only.
    with open_runtime(context.options, force_local=has_downloads) as runtime:
        runtime.validate_shared_paths(file for file in files if isinstance(file, Path))
        for calls, genotype_rows, shard_summary in runtime.map_shards(read_shard, context, shards, "Reading calls"):
            summary.add_summary(shard_summary)
            genotypes.add_rows(genotype_rows)
            buffered.append(calls)
            if sum(map(len, buffered)) >= _ROWS_PER_PART:
                flush_buffer()
    if any(map(len, buffered)):
        flush_buffer()
    if summary.file_sample_ids:
        _validate_distinct_paths(pl.concat(summary.file_sample_ids).unique("name"))
    parts = merge_calls(writer, [], parts, _find_samples_with_equal_hashes(writer.base, parts, hashes)).incoming
    samples = pl.concat([BATCH_SAMPLES.build_frame([]), *summary.samples])
    return CallBatch(parts, samples, genotypes.flush_genotypes(), BATCH_MISSING.build_frame([]), summary.totals)


def _find_samples_with_equal_hashes(store: Snapshot, parts: list[Part], hashes: list[NDArray[np.uint64]]) -> pl.Series:
    """Return the samples that have two calls with the same hash. Only their calls need an exact comparison."""
    sorted_hashes = np.concatenate([np.empty(0, np.uint64), *hashes])
    sorted_hashes.sort()
    duplicates = pl.Series(sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]).implode()
    sample_ids = [pl.Series("sample_id", dtype=pl.String)]
    for part, part_hashes in zip(parts, hashes, strict=True):
        if len(duplicates[0]) and (is_duplicate := pl.Series(part_hashes).is_in(duplicates)).any():
            sample_ids.append(store.read_part(part, ["sample_id"]).to_series().filter(is_duplicate).unique())
    return pl.concat(sample_ids).unique()


def _validate_distinct_paths(files: pl.DataFrame) -> None:
    """Raise if two paths (`name`) with the same base name map to one `sample_id`."""
    paths = files.filter(pl.col("sample_id").is_duplicated())["name"].sort()
    if len(ambiguous := paths.filter(get_base_names(paths).is_duplicated())):
        pair = ambiguous.filter(get_base_names(ambiguous) == get_base_names(ambiguous)[0])
        raise InputError(
            f"{format_values(pair, 2)} have the same base name in different directories, and may be different "
            "samples. Pass --id-pattern to select the part of the path that is the sample ID."
        )
