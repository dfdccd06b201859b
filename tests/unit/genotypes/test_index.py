"""Counts and extracts of variants equal those of the full sweeps."""

import numpy as np
import polars as pl
import pytest

from cnvscale.genotypes.codings import CALL_TYPES
from cnvscale.genotypes.distinct import count_variants, encode_subsets, hash_variants
from cnvscale.genotypes.index import VariantIndex, select_variants
from cnvscale.genotypes.variants import VariantSet
from tests.support.dense import to_dense

_SAMPLE_COUNT = 12


def create_segments(rng, has_missing):
    def create_runs(count):
        start = rng.integers(0, 900, count)
        columns = {"start": start, "end": start + rng.geometric(0.2, count), "duplication": rng.random(count) < 0.5}
        return pl.DataFrame({"sample_index": rng.integers(0, _SAMPLE_COUNT, count), "chrom": 0, **columns})

    return VariantSet.from_calls(create_runs(600), _SAMPLE_COUNT, CALL_TYPES, create_runs(200) if has_missing else None)


def get_genotypes(variants):
    return to_dense(variants.matrix).astype(int) + 2 * to_dense(variants.matrix.get_missing())


@pytest.mark.parametrize("seed", range(6))
def test_counts_equal_those_of_each_subset(seed):
    segments = create_segments(rng := np.random.default_rng(seed), has_missing=seed % 2)
    subsets = [rng.random(_SAMPLE_COUNT) < fraction for fraction in np.linspace(0, 1, 8)]
    for subset, hashes in zip(subsets, hash_variants(segments, encode_subsets(subsets), 8, 1000), strict=True):
        genotypes = get_genotypes(segments.select_samples(subset))
        assert count_variants([hashes]) == (genotypes.shape[1], len({tuple(column) for column in genotypes.T}))


def test_count_in_a_large_genome_is_a_tight_upper_bound():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 10**6, 20_000)
    columns = {"start": start, "end": start + rng.geometric(rng.choice([0.1, 5e-4], len(start))), "duplication": False}
    calls = pl.DataFrame({"sample_index": rng.integers(0, 3000, len(start)), "chrom": 0, **columns})
    segments, keys = VariantSet.from_calls(calls, 3000, CALL_TYPES), encode_subsets([rng.random(3000) < 0.9])
    exact, bound = (count_variants(hash_variants(segments, keys, 1, size)) for size in (1, 10**7))
    assert exact.total == bound.total
    assert exact.distinct <= bound.distinct < 1.001 * exact.distinct < 0.9 * exact.total


@pytest.mark.parametrize("seed", range(6))
def test_index_extracts_the_selected_columns(seed):
    segments = create_segments(rng := np.random.default_rng(seed), has_missing=seed % 2)
    index, genotypes = VariantIndex.from_variants(segments), get_genotypes(segments)
    for fraction in (0, 0.01, 0.3, 1):
        variants = np.flatnonzero(rng.random(genotypes.shape[1]) < fraction)
        np.testing.assert_array_equal(get_genotypes(select_variants([(index, variants)])), genotypes[:, variants])
