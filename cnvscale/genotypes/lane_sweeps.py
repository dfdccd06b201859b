"""The kernels that sum `simd.LANES` resamples over each variant's carriers, and report the extreme sums.

`sweeps` describes the events.
"""

import numpy as np

from cnvscale.arrays import Array, Ints, kernel
from cnvscale.genotypes import simd
from cnvscale.genotypes.sweeps import decode_event

_BATCH_BITS = 2
_BATCH_SIZE = 1 << _BATCH_BITS
"""A variant's labels are added in batches, padded with zeros, so that one carry for each enters the counter."""
_PREFETCH_DISTANCE = 96


@kernel
def repeat_events(offsets: Ints, events: Ints, genotypes: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the offsets, events and signs with each event repeated for each copy of its genotype."""
    result_offsets, result = np.zeros_like(offsets), np.empty(np.abs(genotypes).sum(), np.int32)
    signs, size = np.empty(len(result), np.int8), 0
    for variant in range(len(offsets) - 1):
        for index in range(offsets[variant], offsets[variant + 1]):
            result[size], signs[size] = events[index], np.sign(genotypes[index])
            for copy in range(1, abs(genotypes[index])):
                result[size + copy], signs[size + copy] = result[size], signs[size]
            size += abs(genotypes[index])
        result_offsets[variant + 1] = size
    return result_offsets, result, signs


@kernel
def find_extreme_counts(
    offsets: Ints,
    events: Ints,
    signs: Ints | None,
    labels: Array,
    low: Ints,
    high: Ints,
    counter: Array,
    state: Ints,
    hits: Ints,
) -> int:
    """Fill `hits` with (variant, lane, count) rows until it is nearly full, and return the row count.

    `signs` are genotypes of 1 and -1. To subtract the cases, the controls are added, so the counters exceed X'L by
    `bias`. Each ended run adds 1 to their maximum, and a batch size of that excess is subtracted when it has built up.
    The next call resumes from `counter` and `state`: the next variant, the carrier count, the bias and the excess.
    """
    variant, carrier_count, bias, excess = state[0], state[1], state[2], state[3]
    scratch, last_event = len(counter) - 1, len(events) - 1
    hit_count = 0
    low_bits, batch = simd.allocate_low_counter(), simd.allocate_low_counter()
    simd.copy_rows(counter, low_bits)
    while variant < len(high) and hit_count + simd.LANES <= len(hits):
        stop = offsets[variant + 1]
        for first in range(offsets[variant], stop, _BATCH_SIZE):
            for slot in range(_BATCH_SIZE):
                upcoming = np.uint64(min(first + slot + _PREFETCH_DISTANCE, last_event))
                simd.prefetch(labels, decode_event(events[upcoming])[0])
                index, mask = np.uint64(min(first + slot, stop - 1)), (first + slot - stop) >> 63
                sample_index, sign = decode_event(events[index])
                is_subtracted = (sign if signs is None else sign * signs[index]) >> 63
                lanes = simd.load(labels, sample_index) ^ simd.broadcast_word(is_subtracted)
                simd.store(batch, slot, lanes & simd.broadcast_word(mask))
                carrier_count += sign & mask
                excess, bias = excess - (sign >> 1 & mask), bias - (is_subtracted & mask)
            first_carry = simd.add_pair(low_bits, 0, simd.load(batch, 0), simd.load(batch, 1))
            second_carry = simd.add_pair(low_bits, 0, simd.load(batch, 2), simd.load(batch, 3))
            carry = simd.add_pair(low_bits, 1, first_carry, second_carry)
            direction = simd.broadcast_word(-(excess >> _BATCH_BITS))
            bias -= excess & _BATCH_SIZE
            excess &= _BATCH_SIZE - 1
            carry = simd.update_counter(low_bits, _BATCH_BITS, simd.LOW_BITS, carry ^ direction, direction)
            max_count = carrier_count + 2 * _BATCH_SIZE
            if max_count >= 1 << simd.LOW_BITS:
                simd.update_counter(counter, simd.LOW_BITS, simd.bit_length(max_count), carry, direction)
        max_count = carrier_count + excess
        bits, min_high = simd.bit_length(max_count + 1), min(max(high[variant] + bias, 0), max_count + 1)
        extreme = simd.find_lanes_at_least(low_bits, counter, bits, min_high)
        if low[variant] + bias >= excess:
            above = simd.find_lanes_at_least(low_bits, counter, bits, min(low[variant] + bias, max_count) + 1)
            extreme = extreme | (above ^ simd.broadcast_word(-1))
        if simd.has_set_lane(extreme):
            simd.copy_rows(low_bits, counter)
            simd.store(counter, scratch, extreme)
            for word in range(simd.WORDS):
                pending = np.int64(counter[scratch, word])
                while pending:
                    lane = 64 * word + simd.bit_length(pending & -pending) - 1
                    hits[hit_count, 0], hits[hit_count, 1] = variant, lane
                    hits[hit_count, 2] = simd.get_lane_count(counter, bits, lane) - bias
                    hit_count += 1
                    pending &= pending - 1
        variant += 1
    simd.copy_rows(low_bits, counter)
    state[0], state[1], state[2], state[3] = variant, carrier_count, bias, excess
    return hit_count


@kernel
def find_extreme_sums(
    offsets: Ints,
    events: Ints,
    signs: Ints | None,
    pool: Ints,
    window: Ints,
    low: Ints,
    high: Ints,
    sums: Ints,
    state: Ints,
    hits: Ints,
) -> int:
    """Do as `find_extreme_counts`, for the integers `pool[window[i] + lane]` of each sample i."""
    variant, hit_count = state[0], 0
    while variant < len(high) and hit_count + simd.LANES <= len(hits):
        for index in range(offsets[variant], offsets[variant + 1]):
            sample_index, sign = decode_event(events[index])
            first = np.uint64(window[sample_index])
            if (sign if signs is None else sign * signs[index]) > 0:
                for lane in range(simd.LANES):
                    sums[lane] += pool[first + np.uint64(lane)]
            else:
                for lane in range(simd.LANES):
                    sums[lane] -= pool[first + np.uint64(lane)]
        min_sum = max_sum = sums[0]
        for lane in range(simd.LANES):
            min_sum, max_sum = min(min_sum, sums[lane]), max(max_sum, sums[lane])
        if min_sum <= low[variant] or max_sum >= high[variant]:
            for lane in range(simd.LANES):
                if not low[variant] < sums[lane] < high[variant]:
                    hits[hit_count, 0], hits[hit_count, 1], hits[hit_count, 2] = variant, lane, sums[lane]
                    hit_count += 1
        variant += 1
    state[0] = variant
    return hit_count
