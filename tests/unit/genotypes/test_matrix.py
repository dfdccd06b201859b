"""`GenotypeMatrix` against dense products."""

from collections import Counter
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cnvscale.genotypes import simd
from cnvscale.genotypes.matrix import GenotypeMatrix
from tests.support.dense import from_dense, generate_dense_matrices, to_dense, unpack_labels

GENERATORS = st.integers(0, 2**32).map(np.random.default_rng)


@given(generate_dense_matrices(), GENERATORS)
def test_products_equal_dense_products(dense, rng):
    matrix = from_dense(dense)
    values, weights = rng.normal(size=(dense.shape[0], 3)), rng.normal(size=(dense.shape[1], 3))
    labels = rng.random(dense.shape[0]) < 0.5
    assert_allclose(matrix.sum_over_samples(values), dense.T @ values, atol=1e-12)
    assert_allclose(matrix.sum_over_variants(weights), dense @ weights, atol=1e-12)
    assert_array_equal(matrix.sum_over_samples(labels), dense.T @ labels)
    assert_array_equal(matrix.carrier_counts, dense.sum(axis=0))


@given(generate_dense_matrices(), GENERATORS)
def test_variant_selection_concatenation_and_group_counts(dense, rng):
    matrix, is_selected = from_dense(dense), rng.random(dense.shape[1]) < 0.5
    group = rng.integers(0, 4, dense.shape[0])
    assert_array_equal(to_dense(matrix.select_variants(is_selected)), dense[:, is_selected])
    joined = GenotypeMatrix.concatenate_variants(
        [matrix, matrix.select_variants(is_selected & False), matrix.select_variants(is_selected), matrix]
    )
    assert_array_equal(to_dense(joined), np.hstack([dense, dense[:, is_selected], dense]))
    assert_array_equal(
        matrix.count_by_group(group, 4, np.flatnonzero(is_selected)), dense[:, is_selected].T @ np.eye(4)[group]
    )


@given(generate_dense_matrices(), GENERATORS)
def test_group_totals_and_sample_selection(dense, rng):
    matrix, is_selected = from_dense(dense), rng.random(len(dense)) < 0.5
    variants = np.repeat(np.arange(dense.shape[1]), rng.integers(0, 3, dense.shape[1]))
    group, values = rng.integers(0, 5, len(dense)), rng.normal(size=len(dense))
    counts, sums = (dense.T @ (np.eye(5)[group] * weight) for weight in (1, values[:, None]))
    actual = np.zeros((len(variants), 5, 2))
    with patch("cnvscale.genotypes.matrix._MAX_GROUP_ROWS", 30):
        for chunk in matrix.split_variants(variants, 5):
            bounds, groups, rows = matrix.list_groups(group, 5, variants[chunk], values)
            actual[chunk.start + np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), groups] = rows
    assert_array_equal(actual[..., 1], counts[variants])
    assert_allclose(actual.prod(axis=2), sums[variants], atol=1e-12)
    assert_allclose(matrix.count_by_group(group, 5, variants, values), sums[variants], atol=1e-12)
    assert_allclose(matrix.sum_squared_group_totals(group, values, np.arange(5.0)), sums**2 @ np.arange(5), atol=1e-9)
    assert sorted(zip(*matrix.get_runs().expand_pairs(), strict=True)) == list(zip(*np.nonzero(dense), strict=True))
    assert_array_equal(to_dense(matrix.select_samples(is_selected)), dense * is_selected[:, None])


def assign_values(dense, rng):
    return dense * rng.choice([-2, -1, -1, 1, 1, 1, 2, 40], dense.shape)


@given(generate_dense_matrices(), GENERATORS)
def test_valued_matrices_equal_dense_ones(dense, rng):
    matrix, weights = from_dense(dense := assign_values(dense, rng)), rng.normal(size=len(dense))
    group, variants = rng.integers(0, 3, len(dense)), np.arange(dense.shape[1])
    assert_allclose(matrix.sum_over_samples(weights), dense.T @ weights, atol=1e-9)
    assert_allclose(matrix.sum_powers(weights), [(dense**k * (dense != 0)).T @ weights for k in range(4)], atol=1e-6)
    totals = dense.T @ (np.eye(3)[group] * weights[:, None])
    assert_allclose(matrix.sum_squared_group_totals(group, weights, np.ones(3)), (totals**2).sum(axis=1), atol=1e-7)
    levels = [set(column) - {0} or {1} for column in dense.T]
    assert matrix.common_values.tolist() == [each.pop() if len(each) == 1 else 0 for each in levels]
    bounds, groups, genotypes, rows = matrix.list_levels(group, 3, variants, weights)
    listed = zip(np.repeat(variants, np.diff(bounds)), groups, genotypes, strict=True)
    expected = Counter((variant, group[sample], dense[sample, variant]) for sample, variant in np.argwhere(dense))
    assert dict(zip(listed, rows[:, 1], strict=True)) == expected


@given(generate_dense_matrices(), GENERATORS)
def test_selections_keep_values(dense, rng):
    matrix, mask = from_dense(dense := assign_values(dense, rng)), rng.random(dense.shape) < 0.3
    is_sample, is_variant = (rng.random(size) < 0.5 for size in dense.shape)
    assert_array_equal(to_dense(matrix.select_variants(is_variant)), dense[:, is_variant])
    assert_array_equal(to_dense(matrix.select_samples(is_sample)), dense * is_sample[:, None])
    assert_array_equal(to_dense(matrix.subtract_runs(from_dense(mask))), dense * ~mask)
    joined = GenotypeMatrix.concatenate_variants([from_dense(mask), matrix])
    assert_array_equal(to_dense(joined), np.hstack([mask, dense]))
    assert all((matrix.get_genotypes(variant) == column).all() for variant, column in enumerate(dense.T))


@given(generate_dense_matrices(), GENERATORS, st.booleans())
def test_extreme_sums_equal_dense_products(dense, rng, has_values):
    dense = assign_values(dense, rng) if has_values else dense
    pool, window = rng.integers(-32_000, 32_000, 700).astype(np.int16), rng.integers(0, 188, len(dense))
    sums = dense.T @ pool[window[:, None] + np.arange(simd.LANES)]
    high = rng.integers(0, 200_000, dense.shape[1])
    actual = [row for batch in from_dense(dense).find_extreme_sums(pool, window, -high, high) for row in batch.tolist()]
    extreme = np.abs(sums) >= high[:, None]
    assert actual == np.column_stack([*np.nonzero(extreme), sums[extreme]]).tolist()


def check_extreme_counts(dense, rng):
    labels = simd.allocate_rows(len(dense))
    labels[:] = rng.integers(0, 2**64, labels.shape, np.uint64) | rng.integers(0, 2**64, simd.WORDS, np.uint64)
    counts, minimum, maximum = dense.T @ unpack_labels(labels), dense.clip(None, 0).sum(0), dense.clip(0).sum(0)
    middle = (minimum + maximum) // 2
    low, high = rng.integers(minimum - 2, middle + 1), rng.integers(middle, maximum + 3)
    actual = [row for batch in from_dense(dense).find_extreme_counts(labels, low, high) for row in batch.tolist()]
    extreme = (counts <= low[:, None]) | (counts >= high[:, None])
    assert actual == np.column_stack([*np.nonzero(extreme), counts[extreme]]).tolist()


@given(generate_dense_matrices(max_sample_count=600), GENERATORS, st.booleans())
def test_extreme_counts_equal_dense_products(dense, rng, has_values):
    check_extreme_counts(assign_values(dense, rng) if has_values else dense, rng)


def test_counters_exceed_sixteen_bits():
    rng = np.random.default_rng(0)
    check_extreme_counts((rng.random((70_000, 3)) < [0.99, 0.001, 0.6]).astype(int), rng)


def test_sweep_resumes_when_its_buffer_is_full():
    rng = np.random.default_rng(0)
    check_extreme_counts(dense := (rng.random((300, 500)) < 0.9).astype(int), rng)
    check_extreme_counts(dense * rng.choice([-1, 1], dense.shape), rng)
