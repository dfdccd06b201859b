"""Each copy-number model's genotypes against a dense array of copy numbers."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cnvscale.genotypes.codings import CALL_TYPES
from cnvscale.genotypes.distinct import count_variants, encode_subsets, hash_variants
from cnvscale.genotypes.models import INTERVAL_INDEX, add_layers, combine_layers
from cnvscale.genotypes.variants import VariantSet
from cnvscale.options.models import MODEL_TYPES
from tests.support.dense import to_dense

SAMPLE_COUNT, LENGTH = 6, 40
TYPES = tuple(MODEL_TYPES.values())
GENERATORS = st.integers(0, 2**32).map(np.random.default_rng)
TYPE_SUBSETS = st.sets(st.sampled_from(TYPES), min_size=1).map(lambda names: [each for each in TYPES if each in names])


def create_calls(rng, count):
    start, change = rng.integers(0, LENGTH - 10, count), rng.choice([-2, -1, -1, 1, 1, 2, 7], count).astype(np.int8)
    columns = {"sample_index": rng.integers(0, SAMPLE_COUNT, count), "chrom": 0, "start": start}
    calls = pl.DataFrame(columns | {"end": start + rng.integers(1, 11, count)}).cast(pl.Int32)
    return calls.with_columns(duplication=change > 0, copy_change=change, has_no_copy=change == -2)


def build_layers(calls, types, missing_runs):
    segments = VariantSet.from_calls(calls, SAMPLE_COUNT, CALL_TYPES, missing_runs)
    return add_layers(segments, calls.filter(pl.col("copy_change").abs() > 1), missing_runs, types)


def list_extremes(calls):
    """Return the largest loss and the largest gain at each base, with shape (2, samples, bases)."""
    extremes = np.zeros((2, SAMPLE_COUNT, LENGTH), int)
    for sample, start, end, change in calls.select("sample_index", "start", "end", "copy_change").rows():
        window = extremes[int(change > 0), sample, start:end]
        window[:] = window.clip(abs(change))
    return extremes


def encode_genotypes(loss, gain):
    signs = {"DEL": loss > 0, "DUP": gain > 0, "HOMDEL": loss == 2, "ANY": loss + gain > 0}
    return signs | {"MIRROR": np.sign(gain) - np.sign(loss), "DOSAGE": gain - loss}


def expand_segments(variants, matrix, name):
    dense, columns = np.zeros((SAMPLE_COUNT, LENGTH), int), to_dense(matrix).T
    for (start, end, row_type), column in zip(variants.table.rows(), columns, strict=True):
        dense[:, start:end] += column[:, None] * (row_type == name)
    return dense


@given(GENERATORS, TYPE_SUBSETS)
def test_segments_have_each_models_genotypes(rng, types):
    calls = create_calls(rng, int(rng.integers(1, 20)))
    variants = combine_layers(build_layers(calls, types, calls.clear()), types)
    assert variants.coding_names == types
    assert variants.table["type"].is_sorted()
    for name in types:
        assert_array_equal(
            expand_segments(variants, variants.matrix, name), encode_genotypes(*list_extremes(calls))[name]
        )
    dense = to_dense(variants.matrix)
    assert dense.any(axis=0).all()
    assert (dense[:, 1:] != dense[:, :-1]).any(axis=0)[variants.is_adjacent[1:]].all()


@given(GENERATORS)
def test_a_non_carrier_is_missing_if_a_type_with_a_carrier_is_unknown(rng):
    calls, runs = create_calls(rng, 15), create_calls(rng, 5)
    variants = combine_layers(build_layers(calls, TYPES, runs), TYPES)
    is_called, is_unknown = list_extremes(calls) > 0, list_extremes(runs) > 0
    is_missing = (is_unknown & is_called.any(axis=1, keepdims=True)).any(axis=0) & ~is_called.any(axis=0)
    for name in ("ANY", "MIRROR", "DOSAGE"):
        expected = encode_genotypes(*list_extremes(calls))[name]
        assert_array_equal(expand_segments(variants, variants.matrix, name), expected)
        actual = expand_segments(variants, variants.matrix.get_missing(), name)
        assert (actual >= (is_missing & expected.any(axis=0))).all()
        assert (actual <= (is_unknown.any(axis=0) & ~is_called.any(axis=0))).all()


@given(GENERATORS, st.sampled_from([0, 0.5, 1]))
def test_an_interval_has_the_largest_change_that_covers_enough_of_it(rng, fraction):
    calls = create_calls(rng, 20)
    intervals = create_calls(rng, 12).select("start", "end").sort("start", "end").with_row_index(INTERVAL_INDEX)
    layers = VariantSet.from_intervals(build_layers(calls, TYPES, calls.clear()), intervals, fraction)
    variants, extremes = combine_layers(layers, TYPES), list_extremes(calls)
    actual = dict(zip(variants.table.select(INTERVAL_INDEX, "type").rows(), to_dense(variants.matrix).T, strict=True))
    for index, start, end in intervals.rows():
        covering = np.sort(extremes[:, :, start:end])[:, :, -max(1, int(np.ceil(fraction * (end - start))))]
        for name, expected in encode_genotypes(*covering).items():
            assert_array_equal(actual.get((index, name), np.zeros(SAMPLE_COUNT)), expected)


@given(GENERATORS)
def test_models_with_the_same_test_count_once(rng):
    calls, is_tested = create_calls(rng, 15), rng.random(SAMPLE_COUNT) < 0.7
    variants = combine_layers(build_layers(calls, TYPES, calls.clear()), TYPES)
    keys = encode_subsets([np.ones(SAMPLE_COUNT, bool), is_tested])
    all_samples, subset = (count_variants([each]) for each in hash_variants(variants, keys, 2, 100))
    tests = {tuple(column if len(set(column) - {0}) > 1 else column != 0) for column in to_dense(variants.matrix).T}
    assert all_samples == (variants.table.height, len(tests))
    assert subset.total == variants.select_samples(is_tested).table.height
