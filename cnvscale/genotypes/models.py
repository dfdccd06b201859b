"""Copy-number models, whose genotypes are weighted sums of layers.

A *layer* is a coding of 0 and 1: DEL, DUP, HOMDEL, or the loss or gain of at least k copies. Segments and intervals
apply their own overlap rule to each layer, so a sample's genotype is its largest gain less its largest loss.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.genotypes.codings import GenotypeCoding
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.missing import attach_missing_runs
from cnvscale.genotypes.variants import VariantSet

INTERVAL_INDEX = "interval_index"
"""A column of intervals that numbers them in the order of their variants."""
_COMBINED_TYPES = "ANY", "MIRROR", "DOSAGE"
_LEVEL_PREFIX = "COPIES "


def add_layers(
    segments: VariantSet, copy_changes: pl.DataFrame, missing_runs: pl.DataFrame, types: Sequence[str]
) -> VariantSet:
    """Add to one chromosome's DEL and DUP segments the layers that `types` need. See `Cohort.copy_changes`."""
    codings = [GenotypeCoding("HOMDEL", pl.col("has_no_copy"))] * ("HOMDEL" in types)
    change = pl.col("copy_change")
    for level in copy_changes.filter(change.abs() > 1)["copy_change"].unique().sort() if "DOSAGE" in types else ():
        codings.append(GenotypeCoding(f"{_LEVEL_PREFIX}{level}", change >= level if level > 0 else change <= level))
    if copy_changes.is_empty() or not codings:
        return segments
    missing_runs = missing_runs.with_columns(has_no_copy=~pl.col("duplication"), copy_change=0)
    layers = VariantSet.from_calls(copy_changes, segments.matrix.sample_count, codings, missing_runs)
    return VariantSet.concatenate_codings([segments, layers], [*segments.coding_names, *layers.coding_names])


def combine_layers(layers: VariantSet, types: Sequence[str]) -> VariantSet:
    """Return the variants of each of `types`. Variants of intervals must have the column `INTERVAL_INDEX`."""
    is_requested = layers.table["type"].cast(pl.String).is_in(types).to_numpy()
    parts = [layers.select_variants(is_requested)]
    if combined_types := [name for name in types if name in _COMBINED_TYPES]:
        parts += _add_up_layers(layers, combined_types)
    return VariantSet.concatenate_codings(parts, types)


def _add_up_layers(layers: VariantSet, types: Sequence[str]) -> list[VariantSet]:
    axis, first, stop = _build_axis(layers)
    codings, size = layers.table["type"].to_physical().to_numpy(), (layers.matrix.sample_count, axis.height)

    def list_runs(matrix: GenotypeMatrix) -> tuple[Runs, Ints]:
        runs = matrix.get_runs()
        return Runs(runs.sample_index, first[runs.first], stop[runs.stop - 1]), codings[runs.first]

    def add_runs(runs: Runs, run_codings: Ints, name: str) -> GenotypeMatrix:
        weights = _get_weights(layers.coding_names, name)
        values = np.array([weights.get(coding, 0) for coding in layers.coding_names], np.int8)[run_codings]
        return GenotypeMatrix.from_runs(*size, runs, values).add_overlapping_runs(name == "ANY")

    carriers, missing = list_runs(layers.matrix), None
    if layers.matrix.missing is not None:
        # A carrier of one type can be missing for the other.
        unknown = add_runs(*list_runs(layers.matrix.missing), "ANY")
        missing = attach_missing_runs(add_runs(*carriers, "ANY"), unknown).missing
    parts = []
    for name in types:
        matrix = add_runs(*carriers, name)
        matrix = matrix if missing is None else replace(matrix.subtract_runs(missing), missing=missing)
        variants = replace(layers, matrix=matrix, table=axis.with_columns(type=pl.lit(name, pl.Enum([name]))))
        parts.append(variants.merge_variants(matrix))
    return parts


def _build_axis(layers: VariantSet) -> tuple[pl.DataFrame, Ints, Ints]:
    """Return the variants that all layers are cut into, and the range of them that each layer's variant spans."""
    if not layers.has_segments:
        axis = layers.table.unique(INTERVAL_INDEX).sort(INTERVAL_INDEX)
        first = np.searchsorted(axis[INTERVAL_INDEX].to_numpy(), layers.table[INTERVAL_INDEX].to_numpy())
        return axis, first, first + 1
    # Each layer's starts and ends are sorted, and a stable sort merges sorted sequences in linear time.
    bounds = np.concatenate([layers.table["start"].to_numpy(), layers.table["end"].to_numpy()])
    order = np.argsort(bounds, kind="stable")
    is_new = np.diff(bounds[order], prepend=-1) > 0
    ranks, positions = np.empty(len(bounds), np.int32), bounds[order][is_new]
    ranks[order] = np.cumsum(is_new) - 1
    return pl.DataFrame({"start": positions[:-1], "end": positions[1:]}), *np.split(ranks, 2)  # type: ignore[return-value]


def _get_weights(layer_names: Sequence[str], model: str) -> Mapping[str, int]:
    """Return the weight of each layer that a model's genotype depends on."""
    weights = {"DEL": 1 if model == "ANY" else -1, "DUP": 1}
    levels = [int(name.removeprefix(_LEVEL_PREFIX)) for name in layer_names if name.startswith(_LEVEL_PREFIX)]
    for sign in (-1, 1) if model == "DOSAGE" else ():
        steps = pairwise([sign, *sorted((level for level in levels if level * sign > 0), key=abs)])
        weights |= {f"{_LEVEL_PREFIX}{level}": level - previous for previous, level in steps}
    return weights
