"""Build the variants of the copy-number models that a scan tests."""

import logging
from collections.abc import Sequence

import polars as pl

from cnvscale.errors import InputError
from cnvscale.genotypes.models import INTERVAL_INDEX, add_layers, combine_layers
from cnvscale.genotypes.variant_types import share_call_type
from cnvscale.genotypes.variants import VariantSet
from cnvscale.options.models import COPY_NUMBER_TYPES, DEFAULT_TYPES
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.intervals import build_interval_sets
from cnvscale.runtime.shards import Runtime

log = logging.getLogger(__name__)

_LISTED_TYPE = "listed_type"


def build_model_variants(
    cohort: Cohort,
    segments: list[VariantSet],
    runtime: Runtime,
    types: Sequence[str],
    intervals: pl.DataFrame | None,
    min_fraction: float,
) -> list[VariantSet]:
    """Return each chromosome's variants of all `types`: segments or, if there are `intervals`, those."""
    if tuple(types) == DEFAULT_TYPES:
        return segments if intervals is None else build_interval_sets(segments, runtime, intervals, min_fraction)
    layers = segments
    if cohort.copy_changes is not None:
        _validate_copy_numbers(cohort, types)
        changes, missing = cohort.copy_changes, cohort.missing_runs
        items = ((each, changes.filter(chrom=each.chrom), missing.filter(chrom=each.chrom)) for each in segments)
        layers = list(runtime.map_shards(_add_chromosome_layers, types, items, "Reading copy numbers"))
    if intervals is not None:
        intervals = intervals.sort("chrom", "start", "end", pl.exclude("chrom", "start", "end", "exons"))
        intervals = intervals.rename({"type": _LISTED_TYPE}, strict=False).with_row_index(INTERVAL_INDEX)
        layers = build_interval_sets(layers, runtime, intervals, min_fraction)
    return list(runtime.map_shards(_combine_chromosome, types, layers, "Building the models' genotypes"))


def _validate_copy_numbers(cohort: Cohort, types: Sequence[str]) -> None:
    if not COPY_NUMBER_TYPES & set(types) or (counts := cohort.copy_number_counts) is None:
        return
    names = ("DEL", "DUP") if "DOSAGE" in types else ("DEL",)
    known_count, unknown_count = (sum(counts[name][index] for name in names) for index in (0, 1))
    if unknown_count and not known_count and tuple(types) == ("HOMDEL",):
        raise InputError(
            "--models homozygous needs copy numbers, and no deletion has one. Ingest genotypes, or name the column as "
            "in --columns copy_number=CN."
        )
    if unknown_count:
        log.warning(
            f"{unknown_count:,} of {known_count + unknown_count:,} calls have no copy number. The homozygous and "
            "dosage models take each as a change of one copy."
        )


def _add_chromosome_layers(types: Sequence[str], item: tuple[VariantSet, pl.DataFrame, pl.DataFrame]) -> VariantSet:
    return add_layers(*item, types)


def _combine_chromosome(types: Sequence[str], layers: VariantSet) -> VariantSet:
    variants = combine_layers(layers, types)
    if _LISTED_TYPE in variants.table:
        # Without a carrier of its own type, a deletion's name would head the row of the duplications.
        is_own_type = (pl.col("type").cast(pl.String) == pl.col(_LISTED_TYPE).cast(pl.String)).fill_null(True)
        has_carrier = pl.col(INTERVAL_INDEX).is_in(layers.table.filter(is_own_type)[INTERVAL_INDEX].implode())
        is_listed = variants.table.select(
            has_carrier & share_call_type(pl.col(_LISTED_TYPE), pl.col("type"))
        ).to_series()
        variants = variants.select_variants(is_listed.to_numpy())
    return variants.drop_columns(_LISTED_TYPE, INTERVAL_INDEX)
