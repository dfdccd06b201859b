"""Count the variants that remain in subsets of the samples, from hashes of their carriers.

A sample's *key* has a bit for each subset in its lowest byte, 1 in the next, and random bits above. A variant's hash
sums the keys without their lowest byte, so its second byte is the carrier count modulo 256.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Ints, Mask, kernel
from cnvscale.genotypes import simd
from cnvscale.genotypes.matrix import GenotypeMatrix, get_sample_hashes
from cnvscale.genotypes.sweeps import PREFETCH_DISTANCE, decode_event
from cnvscale.genotypes.variants import VariantSet

MAX_SUBSET_COUNT = simd.WORDS
_MAX_EXACT_VARIANT_COUNT, _MAX_RECURRING_CARRIERS = 500_000, 16
"""In a larger genome, a variant with more carriers is compared only with recent ones, which is ten times faster.
So many samples hardly ever share two distant variants, and a missed match only makes the count larger."""
_CACHE_SIZE, _TILE_SIZE = 4096, 512
_SUBSET_MASKS = -(np.arange(256)[:, None] >> np.arange(simd.WORDS) & 1) & ~255
"""For each lowest byte, a row whose word j keeps a key's hash if bit j is set."""


class VariantCounts(NamedTuple):
    """The variants that `VariantSet.select_samples` would leave."""

    total: int
    distinct: int
    """Variants with the same genotypes count once, as do those whose carriers differ only in their one genotype."""


class ChromosomeHashes(NamedTuple):
    """One subset's variants on a chromosome."""

    total: int
    local_count: int
    """The number of distinct variants among those that are compared only with recent ones."""
    hashes: Ints
    """Of the other variants."""


def encode_subsets(subsets: Sequence[Mask]) -> Ints:
    """Return each sample's key, in which bit j is set if the sample is in `subsets[j]`."""
    membership = np.zeros(len(subsets[0]), np.uint8)
    for index, is_member in enumerate(subsets):
        membership |= is_member.view(np.uint8) * np.uint8(1 << index)
    return get_sample_hashes(len(membership)) << 16 | 256 | membership


def hash_variants(variants: VariantSet, keys: Ints, subset_count: int, genome_size: int) -> list[ChromosomeHashes]:
    """Hash the variants that each subset retains. `genome_size` is the variant count of all chromosomes."""
    matrix = variants.matrix
    carriers = _hash_genotypes(matrix.drop_values(), keys)
    genotypes = tests = carriers if matrix.missing is None else carriers - (_hash_genotypes(matrix.missing, keys) << 8)
    if matrix.values is not None:
        genotypes = genotypes + (_hash_genotypes(matrix, keys) << 16)
        tests = np.where(matrix.common_values[:, None] == 0, genotypes, tests)
    max_count = 255 if genome_size <= _MAX_EXACT_VARIANT_COUNT else _MAX_RECURRING_CARRIERS
    hashes, counts = _list_hashes(carriers, genotypes, tests, variants.is_adjacent, subset_count, max_count)
    rows = zip(hashes, counts.tolist(), strict=True)
    return [ChromosomeHashes(total, local_count, row[:size].copy()) for row, (total, local_count, size) in rows]


def count_variants(chromosomes: Sequence[ChromosomeHashes]) -> VariantCounts:
    """Combine one subset's chromosomes."""
    hashes = np.sort(np.concatenate([each.hashes for each in chromosomes]))
    distinct_count = len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))
    local_count = sum(each.local_count for each in chromosomes)
    return VariantCounts(sum(each.total for each in chromosomes), local_count + distinct_count)


def _hash_genotypes(matrix: GenotypeMatrix, keys: Ints) -> Ints:
    sums = simd.allocate_rows(matrix.variant_count).view(np.int64)
    _sum_keys(matrix.offsets, matrix.events, matrix.values, keys, _SUBSET_MASKS, sums)
    return sums


@kernel
def _sum_keys(offsets: Ints, events: Ints, values: Ints | None, keys: Ints, masks: Ints, sums: Ints) -> None:
    total = simd.broadcast_word(0)
    for variant in range(len(sums)):
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(keys, decode_event(events[min(index + 2 * PREFETCH_DISTANCE, len(events) - 1)])[0])
            sample_index, sign = decode_event(events[index])
            key = keys[np.uint64(sample_index)]
            factor = sign if values is None else sign * values[index]
            total = total + (simd.broadcast_word(factor * (key & ~255)) & simd.load(masks, key & 255))
        simd.store(sums, variant, total)


@kernel
def _list_hashes(
    carriers: Ints, genotypes: Ints, tests: Ints, is_adjacent: Mask, subset_count: int, max_count: int
) -> tuple[Ints, Ints]:
    """Return each subset's hashes, and its row of `total`, `local_count` and the number of hashes."""
    hashes, counts = np.empty((subset_count, len(carriers) + 1), np.int64), np.zeros((subset_count, 3), np.int64)
    caches = np.zeros((subset_count, _CACHE_SIZE), np.int64)
    for first in range(0, len(carriers), _TILE_SIZE):
        for subset in range(subset_count):
            (total, local_count, size), previous = counts[subset], genotypes[first - 1, subset]
            for variant in range(np.uint64(first), np.uint64(min(first + _TILE_SIZE, len(carriers)))):
                value, has_carrier = tests[variant, subset], carriers[variant, subset] != 0
                slot = np.uint64(value >> 32 & (_CACHE_SIZE - 1))
                is_new, is_listed = has_carrier & (caches[subset, slot] != value), (value >> 8 & 255) <= max_count
                total += has_carrier & (not (is_adjacent[variant] & (genotypes[variant, subset] == previous)))
                caches[subset, slot] = hashes[subset, np.uint64(size)] = value
                previous = genotypes[variant, subset]
                local_count, size = local_count + (is_new & (not is_listed)), size + (is_new & is_listed)
            counts[subset, 0], counts[subset, 1], counts[subset, 2] = total, local_count, size
    return hashes, counts
