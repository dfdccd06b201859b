"""Random case labels for 512 resamples at once.

`labels` has one `simd` row for each sample, and one lane for each resample. A set bit is a case.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Array, Floats, Ints, Mask, inlined, kernel
from cnvscale.genotypes import simd
from cnvscale.genotypes.simd import Lanes, broadcast_word

_PRECISION = 62
"""Probabilities are fixed-point integers with this many fractional bits."""

_MAX_SEQUENTIAL_SIZE = 3000
"""Sequential selection has a constant cost per sample. In larger groups, Bernoulli draws plus correction cost less."""
_BOTH_HALVES = 1 << 32 | 1
"""Multiplying by this copies a 32-bit value into both halves of a word."""

RngState = tuple[Lanes, Lanes, Lanes, Lanes]
"""The state of eight xoshiro256++ streams."""


@dataclass(frozen=True)
class PermutationGroups:
    """Disjoint sets of samples within which a trait is permuted."""

    members: Ints
    """Sample indices, sorted by group."""
    bounds: Ints
    """Group g is `members[bounds[g]:bounds[g + 1]]`."""

    @classmethod
    def from_codes(cls, codes: Ints, is_included: Mask) -> Self:
        """Group the included samples by their non-negative `codes`. A code with no included sample has no group."""
        samples = np.flatnonzero(is_included).astype(np.int32)
        members = samples[np.argsort(codes[samples], kind="stable")]
        starts = np.flatnonzero(np.diff(codes[members], prepend=-1))
        return cls(members, np.append(starts, len(members)))

    def sum_by_group(self, values: Array) -> Array:
        """Return each group's integer sum of `values`, which has one entry for each sample."""
        return np.add.reduceat(values[self.members], self.bounds[:-1], dtype=np.int64)


def draw_permuted_labels(
    sample_count: int, groups: PermutationGroups, case_counts: Ints, seed: np.random.SeedSequence
) -> Array:
    """In each lane, label a uniform random subset of `case_counts[g]` members of each group g as cases.

    The rows of samples in no group are uninitialized.
    """
    labels = simd.allocate_rows(sample_count)
    _fill_permuted(labels, groups.members, groups.bounds, case_counts, _expand_seed(seed))
    return labels


def draw_bernoulli_labels(probabilities: Floats, seed: np.random.SeedSequence) -> Array:
    """In each lane, label each sample i as a case independently, with probability `probabilities[i]` < 1."""
    labels = simd.allocate_rows(len(probabilities))
    _fill_bernoulli(labels, probabilities, _expand_seed(seed))
    return labels


@kernel
def sum_over_cases(labels: Array, mask: Mask, values: Floats, group: Ints, group_count: int) -> tuple[Floats, Ints]:
    """Sum `values`, of shape (samples, terms), over each lane's cases among the samples in `mask`.

    Return the sums, with shape (LANES, terms), and the case counts by `group`, with shape (group_count, LANES).
    """
    term_count = values.shape[1]
    row_count = -(-term_count // simd.WORDS)
    sums, counts = np.zeros((simd.LANES, row_count * simd.WORDS)), np.zeros((group_count, simd.LANES), np.int32)
    padded_values = np.zeros(row_count * simd.WORDS)
    for sample in np.flatnonzero(mask):
        for term in range(term_count):
            padded_values[term] = values[sample, term]
        sample_group = np.uint64(group[sample])
        for word in range(simd.WORDS):
            pending = np.int64(labels[sample, word])
            while pending:
                lane = 64 * word + simd.bit_length(pending & -pending) - 1
                pending &= pending - 1
                counts[sample_group, np.uint64(lane)] += 1
                for row in range(row_count):
                    index = lane * row_count + row
                    simd.store(sums, index, simd.add_floats(simd.load(sums, index), simd.load(padded_values, row)))
    return sums[:, :term_count], counts


def _expand_seed(seed: np.random.SeedSequence) -> Array:
    """Return four rows of xoshiro256++ state, and a fifth whose first word is the SplitMix64 state."""
    return seed.generate_state(5 * simd.WORDS, np.uint64).reshape(5, simd.WORDS)


@inlined
def _load_rng(seed: Array) -> RngState:
    return simd.load(seed, 0), simd.load(seed, 1), simd.load(seed, 2), simd.load(seed, 3)


@inlined
def _rotate_left(value: Lanes, bit_count: int) -> Lanes:
    return value << broadcast_word(bit_count) | value >> broadcast_word(64 - bit_count)


@inlined
def _draw_bits(rng: RngState) -> tuple[Lanes, RngState]:
    """Draw 512 uniform bits by xoshiro256++ (Blackman and Vigna, "Scrambled linear pseudorandom number generators")."""
    a, b, c, d = rng
    c, d = c ^ a, d ^ b
    return _rotate_left(a + rng[3], 23) + a, (a ^ d, b ^ c, c ^ (b << broadcast_word(17)), _rotate_left(d, 45))


@inlined
def _draw_bernoulli(probability: int, rng: RngState) -> tuple[Lanes, RngState]:
    """Compare a uniform variate in each lane with `probability`, from the top bit until every lane has differed."""
    is_case, is_undecided = broadcast_word(0), broadcast_word(-1)
    remaining_bits = probability << (64 - _PRECISION)
    while remaining_bits != 0 and simd.has_set_lane(is_undecided):
        differs, rng = _draw_bits(rng)
        is_case = is_case | (is_undecided & differs & broadcast_word(remaining_bits >> 63))
        is_undecided = is_undecided ^ (is_undecided & differs)
        remaining_bits <<= 1
    return is_case, rng


@inlined
def _draw_index(state: np.uint64, size: int) -> tuple[int, np.uint64]:
    """Draw a uniform index by SplitMix64 (Steele et al., "Fast splittable pseudorandom number generators")."""
    state += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(mixed >> np.uint64(11)) * (size * 2.0**-53)), state


@inlined
def _choose_initial_probability(size: int, case_count: int) -> int:
    """Return a probability that has few significant bits and needs few corrections. Any value would be valid."""
    case_fraction = case_count / size
    if case_count == size:
        return (1 << _PRECISION) - 1
    standard_deviation = math.sqrt(case_count * (1 - case_fraction))
    # Finding a member of the rarer class to flip takes many draws, so bias towards too few of that class.
    target = case_fraction - 1.5 * (1 - 2 * case_fraction) * standard_deviation / size
    bit_count = simd.bit_length(int(size / (standard_deviation + 1))) + 1
    return min(max(round(target * 2.0**bit_count), 0), (1 << bit_count) - 1) << (_PRECISION - bit_count)


@kernel
def _fill_bernoulli(labels: Array, probabilities: Floats, seed: Array) -> None:
    rng = _load_rng(seed)
    for sample in range(len(probabilities)):
        is_case, rng = _draw_bernoulli(int(probabilities[sample] * 2.0**_PRECISION), rng)
        simd.store(labels, sample, is_case)


@kernel
def _fill_permuted(labels: Array, members: Ints, bounds: Ints, case_counts: Ints, seed: Array) -> None:
    rng, state = _load_rng(seed), seed[4, 0]
    buffer = np.empty((32, simd.WORDS), np.uint64)
    for group in range(len(case_counts)):
        samples = members[bounds[group] : bounds[group + 1]]
        if len(samples) <= _MAX_SEQUENTIAL_SIZE:
            rng = _select_sequentially(labels, samples, case_counts[group], rng, buffer)
        else:
            rng = _draw_initial_labels(labels, samples, case_counts[group], rng, buffer)
            state = _correct_counts(labels, samples, case_counts[group], state, buffer)


@inlined
def _select_sequentially(labels: Array, samples: Ints, case_count: int, rng: RngState, buffer: Array) -> RngState:
    """Label each sample as a case with probability remaining cases / remaining samples, to 30 bits.

    Each half of a word is one lane's integer, so the 32 rows of `buffer` hold the remaining cases of all 512 lanes.
    """
    for row in range(32):
        simd.store(buffer, row, broadcast_word(case_count * _BOTH_HALVES))
    for index, sample in enumerate(samples):
        simd.prefetch(labels, samples[min(index + 4, len(samples) - 1)])
        scale, is_case = broadcast_word(-(-(1 << 30) // (len(samples) - index))), broadcast_word(0)
        for row in range(32):
            bits, rng = _draw_bits(rng)
            remaining_cases = simd.load(buffer, row)
            # Uniform on [2^30, 2^31), so adding the scaled probability carries into bit 31 with that probability.
            variate = bits & broadcast_word(((1 << 30) - 1) * _BOTH_HALVES) | broadcast_word(_BOTH_HALVES << 30)
            selected = (variate + remaining_cases * scale) >> broadcast_word(31) & broadcast_word(_BOTH_HALVES)
            simd.store(buffer, row, remaining_cases - selected)
            is_case = is_case + is_case + selected
        simd.store(labels, sample, is_case)
    return rng


@inlined
def _draw_initial_labels(labels: Array, samples: Ints, case_count: int, rng: RngState, counter: Array) -> RngState:
    """Draw Bernoulli labels with about `case_count` cases in each lane, and write the actual counts to `counter`."""
    probability, bit_count = _choose_initial_probability(len(samples), case_count), simd.bit_length(len(samples))
    low_counter = simd.allocate_low_counter()
    counter[:] = 0
    simd.copy_rows(counter, low_counter)
    for index, sample in enumerate(samples):
        simd.prefetch(labels, samples[min(index + 8, len(samples) - 1)])
        is_case, rng = _draw_bernoulli(probability, rng)
        simd.store(labels, sample, is_case)
        carry = simd.update_counter(low_counter, 0, simd.LOW_BITS, is_case, broadcast_word(0))
        simd.update_counter(counter, simd.LOW_BITS, bit_count, carry, broadcast_word(0))
    simd.copy_rows(low_counter, counter)
    return rng


@inlined
def _correct_counts(labels: Array, samples: Ints, case_count: int, state: np.uint64, counter: Array) -> np.uint64:
    """Flip the labels of random samples until each lane has `case_count` cases.

    The initial draws and the flips are both exchangeable over samples, so every subset of that size is equally likely.
    """
    for lane in range(simd.LANES):
        surplus = simd.get_lane_count(counter, simd.bit_length(len(samples)), lane) - case_count
        word, bit = lane >> 6, np.uint64(lane & 63)
        target_label, flip_count = np.uint64(surplus < 0), abs(surplus)
        while flip_count > 0:
            index, state = _draw_index(state, len(samples))
            flip = (labels[samples[index], word] >> bit ^ target_label) & np.uint64(1)
            labels[samples[index], word] ^= flip << bit
            flip_count -= int(np.int64(flip))
    return state
