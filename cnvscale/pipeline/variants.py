"""Build the segments of each chromosome once for a cohort."""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, kernel
from cnvscale.genotypes.codings import CALL_TYPES
from cnvscale.genotypes.variants import VariantSet
from cnvscale.pipeline.cohort import Cohort
from cnvscale.runtime.shards import Runtime


def build_variant_sets(cohort: Cohort, runtime: Runtime) -> list[VariantSet]:
    """Return the DEL and DUP segments of each chromosome that has calls, in chromosome order."""
    calls, missing_runs = map(_partition_by_chromosome, (cohort.calls, cohort.missing_runs))
    items = [(rows, missing_runs.get(chrom)) for chrom, rows in calls.items()]
    return list(runtime.map_shards(_cut_chromosome, cohort.samples.height, items, "Building segments"))


def _partition_by_chromosome(rows: pl.DataFrame) -> dict[int, pl.DataFrame]:
    """Split calls or missing runs with a counting sort, which is several times faster than `partition_by`.

    Deletions precede duplications, so that a filter on the type copies contiguous rows.
    """
    keys = 2 * rows["chrom"].to_numpy() + rows["duplication"].to_numpy()
    counts = _count_keys(keys)
    offsets = np.cumsum(counts) - counts
    columns = {name: np.empty(rows.height, np.int32) for name in ("sample_index", "start", "end")}
    for name, column in columns.items():
        _scatter_by_key(keys, offsets.copy(), rows[name].to_numpy(), column)
    keys = np.repeat(np.arange(len(counts), dtype=np.int8), counts)
    rows = pl.DataFrame({**columns, "chrom": keys >> 1, "duplication": (keys & 1).view(np.bool_)})
    sizes = counts[::2] + counts[1::2]
    return {chrom: rows.slice(offsets[2 * chrom], size) for chrom, size in enumerate(sizes) if size}


@kernel
def _count_keys(keys: Ints) -> Ints:
    counts = np.zeros(128, np.int64)  # The keys are non-negative 8-bit integers.
    for key in keys:
        counts[key] += 1
    return counts


@kernel
def _scatter_by_key(keys: Ints, offsets: Ints, values: Ints, output: Ints) -> None:
    for row, key in enumerate(keys):
        output[offsets[key]] = values[row]
        offsets[key] += 1


def _cut_chromosome(sample_count: int, frames: tuple[pl.DataFrame, pl.DataFrame | None]) -> VariantSet:
    return VariantSet.from_calls(frames[0], sample_count, CALL_TYPES, frames[1])
