"""Read the genes, windows or regions to test, and find their carriers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from cnvscale import limits
from cnvscale.errors import InputError
from cnvscale.formats.reference.genes import read_genes
from cnvscale.formats.reference.regions import read_region_sources
from cnvscale.genome.builds import Build
from cnvscale.genotypes.variants import VariantSet
from cnvscale.options.analysis import ScanOptions
from cnvscale.options.genes import GeneOptions
from cnvscale.runtime.shards import Runtime
from cnvscale.store.files.sources import expand_sources


def read_requested_genes(options: GeneOptions, build: Build) -> pl.DataFrame | None:
    """Return the genes of `--genes`, with `exons` only if `--gene-overlap` counts just those bases."""
    if not options.genes:
        return None
    return read_genes(expand_sources(options.genes), build, options.biotypes, with_exons=options.gene_overlap == "exon")


def read_intervals(options: ScanOptions, build: Build) -> pl.DataFrame | None:
    """Return the genes, regions or windows to test, or None for segments. A region can have a `type`."""
    if (genes := read_requested_genes(options, build)) is not None:
        return genes.select("chrom", "start", "end", "name", "gene_id", "^exons$")
    if options.regions:
        return read_region_sources(options.regions, build).unique()
    if options.windows:
        return _build_windows(build, options.windows, options.window_step or max(1, options.windows // 2))
    return None


def _build_windows(build: Build, size: int, step: int) -> pl.DataFrame:
    if (count := sum(build.lengths) // step) > limits.MAX_REGION_COUNT:
        raise InputError(
            f"A --window-step of {step:,} makes {count:,} windows, and the limit is {limits.MAX_REGION_COUNT:,}."
        )
    return pl.concat(
        pl.DataFrame({"chrom": chrom, "start": np.arange(0, length, step)})
        .with_columns(end=(pl.col("start") + size).clip(None, length))
        .unique("end", keep="first", maintain_order=True)
        for chrom, length in enumerate(build.lengths)
    )


def build_interval_sets(
    segments: Sequence[VariantSet], runtime: Runtime, intervals: pl.DataFrame, min_fraction: float = 0
) -> list[VariantSet]:
    """Return the variants of `intervals` on each chromosome of `segments`."""
    return list(runtime.map_shards(_match_intervals, (intervals, min_fraction), segments, "Finding carriers"))


def _match_intervals(shared: tuple[pl.DataFrame, float], segments: VariantSet) -> VariantSet:
    intervals = shared[0].filter(chrom=segments.chrom).sort("start", "end", pl.exclude("start", "end", "exons"))
    return VariantSet.from_intervals(segments, intervals, shared[1])
