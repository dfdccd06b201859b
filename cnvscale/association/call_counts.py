"""Each sample's number of calls, which shows whether calling is uneven.

Call counts have the shape (2, codings, samples): all calls, and then those that touch no common segment. Common CNVs
are often genotyped well whatever the noise, and would then dilute the unevenness of the rare ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask, kernel, vectorized
from cnvscale.genotypes.codings import GenotypeCoding
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.variants import VariantSet

_MAX_RARE_FREQUENCY = 0.05


def find_common_segments(segments: VariantSet, sample_count: int) -> Mask:
    """Return which segments are common among `sample_count` samples."""
    return segments.matrix.carrier_counts > _MAX_RARE_FREQUENCY * sample_count


def join_split_calls(segments: VariantSet, calls: pl.DataFrame, codings: Sequence[GenotypeCoding]) -> VariantSet:
    """Return the segments of one chromosome's `calls` with each call as one run, so that it is counted once.

    Where many genotypes are missing, a carrier can be missing in the middle of its call, which splits the run.
    """
    keys, matrix = ["type", "sample_index"], segments.matrix
    _, first, stop = matrix.get_runs()
    runs = segments.list_calls().with_columns(first=first, stop=stop).sort(*keys, "first")
    is_same_sample = pl.all_horizontal(pl.col(key) == pl.col(key).shift() for key in keys)
    runs = runs.with_columns(previous_end=pl.when(is_same_sample).then(pl.col("end").shift()).otherwise(-1))
    typed_calls = pl.concat(
        calls.filter(coding.condition).with_columns(type=pl.lit(coding.name, runs["type"].dtype)) for coding in codings
    )
    max_ends = typed_calls.sort("start").select(*keys, call_start="start", max_end=pl.col("end").cum_max().over(keys))
    runs = runs.join_asof(max_ends, left_on="previous_end", right_on="call_start", by=keys, check_sortedness=False)
    is_continuation = (runs["max_end"] >= runs["start"]).fill_null(False).to_numpy()
    if not is_continuation.any():
        return segments
    sample_index, first, stop = (runs[name].to_numpy() for name in Runs._fields)
    whole = Runs(sample_index[~is_continuation], first[~is_continuation], stop[~np.roll(is_continuation, -1)])
    joined = GenotypeMatrix.from_runs(matrix.sample_count, matrix.variant_count, whole)
    return replace(segments, matrix=replace(joined, missing=matrix.get_missing().subtract_runs(joined)))


@dataclass(frozen=True)
class ChromosomeCalls:
    """One chromosome's calls, and its counts of rare calls in a form whose sums cost O(calls), not O(samples)."""

    segments: VariantSet
    """As `join_split_calls` returns them."""
    sample_count: int
    """The number of samples that are assayed on it."""
    rare_samples: Ints
    """The indices of the samples with a call that touches no common segment."""
    rare_counts: Floats
    """Their numbers of such calls."""

    @classmethod
    def from_counts(cls, segments: VariantSet, sample_count: int, call_counts: Floats) -> Self:
        """Keep the nonzero counts of rare calls."""
        return cls(segments, sample_count, *_list_positive_sums(call_counts[1]))

    @cached_property
    def rare_variance(self) -> float:
        """The variance of a sample's number of rare calls."""
        counts, size = self.rare_counts.astype(float), max(self.sample_count, 1)
        return float(np.square(counts).sum() / size - (counts.sum() / size) ** 2)

    def sum_over_rare_calls(self, values: Floats) -> float:
        """Return the sum of the samples' `values`, each times its number of rare calls."""
        return _multiply_sparse(self.rare_samples, self.rare_counts, values)

    def count_touching_calls(self, is_selected: Mask | None = None) -> Floats:
        """Return the numbers of calls that touch a selected segment, or any, of shape (codings, samples)."""
        counts = np.zeros((len(self.segments.coding_names), self.segments.matrix.sample_count), np.float32)
        _add_touching_calls(counts, self.segments, is_selected, self.sample_count)
        return counts


@kernel
def _list_positive_sums(counts: Floats) -> tuple[Ints, Floats]:
    """Return the indices and the sums of the columns of `counts` whose sum is positive."""
    indices, sums = np.empty(counts.shape[1], np.int32), np.empty(counts.shape[1], np.float32)
    size = 0
    for column in range(counts.shape[1]):
        total = np.float32(0)
        for row in range(len(counts)):
            total += counts[row, column]
        indices[size], sums[size] = column, total
        size += int(total > 0)
    return indices[:size].copy(), sums[:size].copy()


@vectorized
def _multiply_sparse(indices: Ints, weights: Floats, values: Floats) -> float:
    total = 0.0
    for row in range(len(indices)):
        total += weights[row] * values[np.uint64(indices[row])]
    return total


def count_calls(segments: VariantSet, sample_count: int) -> Floats:
    """Return the call counts of a chromosome on which `sample_count` samples are assayed."""
    counts = np.zeros((2, len(segments.coding_names), segments.matrix.sample_count), np.float32)
    total, rare = counts
    _add_touching_calls(total, segments, None, sample_count)
    _add_touching_calls(rare, segments, find_common_segments(segments, sample_count), sample_count)
    np.maximum(np.subtract(total, rare, out=rare), 0, out=rare)
    return counts


def _add_touching_calls(counts: Floats, segments: VariantSet, is_selected: Mask | None, sample_count: int) -> None:
    """Where a sample is missing, it gets the mean of the others among the `sample_count` samples."""
    if is_selected is not None and not is_selected.any():
        return
    matrix, coding = segments.matrix, segments.table["type"].to_physical().to_numpy()
    sample_index, first, _ = matrix.get_runs(is_selected)
    first = first if is_selected is None else np.flatnonzero(is_selected)[first]
    np.add.at(counts.reshape(-1), coding[first] * np.int64(matrix.sample_count) + sample_index, np.float32(1))
    if matrix.missing is not None:
        rates = np.bincount(first, minlength=matrix.variant_count) / (sample_count - matrix.missing_counts).clip(1)
        counts += matrix.missing.sum_over_variants(np.eye(len(counts))[coding] * rates[:, None]).T
