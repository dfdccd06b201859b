"""Call counts, where missing genotypes split calls."""

import numpy as np
import polars as pl
from numpy.testing import assert_array_equal

from cnvscale.association.call_counts import ChromosomeCalls, count_calls, join_split_calls
from cnvscale.genotypes.codings import CALL_TYPES
from cnvscale.genotypes.variants import VariantSet

SAMPLE_COUNT = 400


def create_intervals(*groups):
    """Return deletions from groups of (sample indices, start, end)."""
    rows = [(index, start, end) for indices, start, end in groups for index in indices]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(("sample_index", "start", "end"), pl.Int32), orient="row")
    return frame.with_columns(chrom=0, duplication=False)


def test_a_call_that_missing_genotypes_split_is_counted_once():
    # Samples 0 to 9 have one long call, and 10 to 19 have two short ones. Half of each are missing in two gaps.
    calls = create_intervals(
        (range(10), 100, 900), (range(10, 20), 100, 400), (range(10, 20), 500, 600), (range(20, 40), 400, 500)
    )
    missing = [*range(0, 20, 2), *range(100, 300)]
    segments = VariantSet.from_calls(
        calls, SAMPLE_COUNT, CALL_TYPES, create_intervals((missing, 400, 500), (missing, 700, 800))
    )
    assert count_calls(segments, SAMPLE_COUNT)[0, 0, 0] >= 3

    joined = join_split_calls(segments, calls, CALL_TYPES)
    counts = count_calls(joined, SAMPLE_COUNT)[0, 0]
    assert_array_equal(counts[:10], 1)
    assert_array_equal(counts[10:20].round(), 2)
    assert_array_equal(counts[300:], 0)
    assert counts[100] == np.float32(20 / (SAMPLE_COUNT - 205))  # Only the 20 calls that start in a gap are imputed.

    chromosome = ChromosomeCalls.from_counts(joined, SAMPLE_COUNT, count_calls(joined, SAMPLE_COUNT))
    is_last = chromosome.segments.find_segments(segments.table.tail(1))
    assert_array_equal(chromosome.count_touching_calls(is_last)[0, :20], [1] * 10 + [0] * 10)


def test_joining_gives_each_sample_its_number_of_calls():
    rng = np.random.default_rng(0)
    starts = rng.integers(0, 3, (SAMPLE_COUNT, 5)) * 10 + np.arange(5) * 100
    pairs = zip(*np.nonzero(rng.random(starts.shape) < 0.3), strict=True)
    calls = create_intervals(
        *(([int(row)], int(starts[row, slot]), int(starts[row, slot]) + 70) for row, slot in pairs)
    )
    calls = calls.with_columns(duplication=rng.random(calls.height) < 0.5)
    gaps = create_intervals(
        *((rng.choice(SAMPLE_COUNT, 80, False).tolist(), at, at + 10) for at in range(40, 500, 100))
    )
    gaps = pl.concat([gaps, gaps.with_columns(duplication=True)])
    segments = VariantSet.from_calls(calls, SAMPLE_COUNT, CALL_TYPES, gaps)
    assert segments.list_calls().height > calls.height
    actual = join_split_calls(segments, calls, CALL_TYPES).list_calls()
    assert sorted(actual.drop("type").rows()) == sorted(calls["sample_index", "start", "end"].rows())
