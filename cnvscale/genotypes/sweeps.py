"""The kernels behind `GenotypeMatrix`. Each makes one pass over the events.

`events[offsets[j]:offsets[j + 1]]` precede variant j: `i` starts a run of sample i, and `~i` ends it. A final group of
events follows the last variant, so every run ends. `genotypes` holds for each event its run's nonzero genotype. If it
is None, they are all 1, and Numba compiles a kernel without them.
"""

import numpy as np

from cnvscale.arrays import Array, Floats, Ints, Mask, inlined, kernel
from cnvscale.genotypes import simd

PREFETCH_DISTANCE = 24
"""In events, for an array with a row for each sample."""


@inlined
def decode_event(event: int) -> tuple[int, int]:
    """Return the sample index, and 1 for the start of a run or -1 for its end."""
    stops = np.int64(event) >> 63
    return event ^ stops, stops | 1  # type: ignore[return-value]


@kernel
def encode_runs(
    variant_count: int, sample_index: Ints, first: Ints, stop: Ints, values: Ints | None
) -> tuple[Ints, Ints, Ints]:
    """Return the offsets, events and genotypes of runs over the variants `first` to `stop - 1`."""
    offsets = np.zeros(variant_count + 2, np.int64)
    for run in range(len(sample_index)):
        offsets[first[run] + 1] += 1
        offsets[stop[run] + 1] += 1
    offsets = np.cumsum(offsets)
    next_index = offsets.copy()
    events = np.empty(2 * len(sample_index), np.int32)
    genotypes = np.empty(0 if values is None else len(events), np.int8)
    # Ends precede starts, so that a sample's events alternate even where two of its runs touch.
    for run in range(len(sample_index)):
        events[next_index[stop[run]]] = ~sample_index[run]
        if values is not None:
            genotypes[next_index[stop[run]]] = values[run]
        next_index[stop[run]] += 1
    for run in range(len(sample_index)):
        events[next_index[first[run]]] = sample_index[run]
        if values is not None:
            genotypes[next_index[first[run]]] = values[run]
        next_index[first[run]] += 1
    return offsets, events, genotypes


@kernel
def decode_runs(
    sample_count: int, offsets: Ints, events: Ints, genotypes: Ints | None, is_selected: Mask
) -> tuple[Ints, Ints, Ints, Ints]:
    """Return (sample index, first, stop, value) of the runs that cover a selected variant, with those renumbered."""
    runs = np.empty((3, len(events) // 2 + 1), np.int32)
    values = np.empty(0 if genotypes is None else runs.shape[1], np.int8)
    first = np.empty(sample_count, np.int32)
    run_count = rank = 0
    for variant in range(len(offsets) - 1):
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(first, decode_event(events[min(index + PREFETCH_DISTANCE, len(events) - 1)])[0])
            # A branch on the sign would be mispredicted, which costs more than an unused store.
            sample_index, sign = decode_event(events[index])
            runs[0, run_count], runs[1, run_count], runs[2, run_count] = sample_index, first[sample_index], rank
            if genotypes is not None:
                values[run_count] = genotypes[index]
            run_count += (sign < 0) & (first[sample_index] < rank)
            first[sample_index] = rank
        if variant < len(is_selected):
            rank += is_selected[variant]
    return runs[0, :run_count], runs[1, :run_count], runs[2, :run_count], values[:run_count]


@kernel
def select_events(
    sample_count: int, offsets: Ints, events: Ints, genotypes: Ints | None, is_selected: Mask
) -> tuple[Ints, Ints, Ints]:
    """Return the offsets, events and genotypes of the selected variants, without the runs that cover none of them."""
    is_kept, previous_indices = np.empty(len(events), np.bool_), np.empty(sample_count, np.uint32)
    ends = np.empty(np.count_nonzero(is_selected) + 2, np.int64)
    ends[0], ends[1:-1], ends[-1] = 0, offsets[1:-1][is_selected], len(events)
    rank = size = 0
    for index in range(len(events)):
        simd.prefetch(previous_indices, decode_event(events[min(index + PREFETCH_DISTANCE, len(events) - 1)])[0])
        while ends[rank + 1] <= index:
            rank += 1
        sample_index, sign = decode_event(events[index])
        start_index = previous_indices[np.uint64(sample_index)] if sign < 0 else np.uint32(index)
        previous_indices[np.uint64(sample_index)] = index
        is_kept[index] = is_kept[start_index] = is_covering = start_index < ends[rank]
        size += 2 * is_covering
    kept, kept_genotypes = np.empty(size + 1, np.int32), np.empty(0 if genotypes is None else size + 1, np.int8)
    start = size = 0
    for rank in range(1, len(ends)):
        for index in range(start, ends[rank]):
            kept[size] = events[index]
            if genotypes is not None:
                kept_genotypes[size] = genotypes[index]
            size += is_kept[index]
        start, ends[rank] = ends[rank], size
    return ends, kept[:size], kept_genotypes[:size]


@kernel
def count_carriers(offsets: Ints, events: Ints) -> Ints:
    """Return the number of open runs at each variant."""
    counts = np.empty(len(offsets) - 2, np.int32)
    carrier_count = 0
    for variant in range(len(counts)):
        for index in range(offsets[variant], offsets[variant + 1]):
            carrier_count += decode_event(events[index])[1]
        counts[variant] = carrier_count
    return counts


@kernel
def sum_over_samples(offsets: Ints, events: Ints, genotypes: Ints | None, values: Array, sums: Array) -> None:
    """Write X'V to `sums`, of shape (variants, columns)."""
    column_count = values.shape[1]
    running = np.zeros(column_count, sums.dtype)
    carrier_count, last_event = 0, len(events) - 1
    for variant in range(len(sums)):
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(values, decode_event(events[np.uint64(min(index + PREFETCH_DISTANCE, last_event))])[0])
            sample_index, sign = decode_event(events[np.uint64(index)])
            factor = sign if genotypes is None else sign * genotypes[np.uint64(index)]
            for column in range(column_count):
                running[column] += factor * values[np.uint64(sample_index), column]
            carrier_count += sign
            if carrier_count == 0:
                running[:] = 0  # Discards accumulated rounding error.
        for column in range(column_count):
            sums[variant, column] = running[column]


@kernel
def sum_column(offsets: Ints, events: Ints, genotypes: Ints | None, values: Array, sums: Array) -> None:
    """Do as `sum_over_samples` for one column, whose running sum stays in a register."""
    zero = running = sums.dtype.type(0)
    carrier_count, last_event = 0, len(events) - 1
    for variant in range(len(sums)):
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(values, decode_event(events[np.uint64(min(index + PREFETCH_DISTANCE, last_event))])[0])
            sample_index, sign = decode_event(events[np.uint64(index)])
            running += (sign if genotypes is None else sign * genotypes[np.uint64(index)]) * values[
                np.uint64(sample_index)
            ]
            carrier_count += sign
            if carrier_count == 0:
                running = zero  # Discards accumulated rounding error.
        sums[variant] = running


@kernel
def sum_powers(offsets: Ints, events: Ints, genotypes: Ints, weights: Floats) -> Floats:
    """Return the carriers' sums of weight * genotype ** k for k from 0 to 3, of shape (4, variants)."""
    sums = np.empty((4, len(offsets) - 2))
    total = first = second = third = 0.0
    carrier_count, last_event = 0, len(events) - 1
    for variant in range(sums.shape[1]):
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(weights, decode_event(events[min(index + PREFETCH_DISTANCE, last_event)])[0])
            sample_index, sign = decode_event(events[index])
            change, value = sign * float(weights[sample_index]), float(genotypes[index])
            total, first = total + change, first + change * value
            second, third = second + change * value**2, third + change * value**3
            carrier_count += sign
            if carrier_count == 0:
                total = first = second = third = 0.0  # Discards accumulated rounding error.
        sums[0, variant], sums[1, variant], sums[2, variant], sums[3, variant] = total, first, second, third
    return sums


@kernel
def find_common_values(offsets: Ints, events: Ints, genotypes: Ints) -> Ints:
    """Return the genotype that all of a variant's carriers have, or 0 if they differ. It is 1 without a carrier."""
    values = np.empty(len(offsets) - 2, np.int8)
    count = total = squares = 0
    for variant in range(len(values)):
        for index in range(offsets[variant], offsets[variant + 1]):
            sign, value = decode_event(events[index])[1], genotypes[index]
            count, total, squares = count + sign, total + sign * value, squares + sign * value * value
        values[variant] = 0 if count * squares != total * total else (total // count if count else 1)
    return values


@kernel
def sum_over_variants(sample_count: int, offsets: Ints, events: Ints, weights: Floats) -> Floats:
    """Return XW. A run adds the difference between two prefix sums of W."""
    variant_count, column_count = weights.shape
    sums = np.zeros((sample_count, column_count))
    prefix = np.zeros(column_count)
    for variant in range(variant_count + 1):
        for index in range(offsets[variant], offsets[variant + 1]):
            sample_index, sign = decode_event(events[index])
            for column in range(column_count):
                sums[sample_index, column] -= sign * prefix[column]
        if variant < variant_count:
            for column in range(column_count):
                prefix[column] += weights[variant, column]
    return sums


@kernel
def sum_by_group(offsets: Ints, events: Ints, group: Ints, variants: Ints, values: Array | None, totals: Array) -> None:
    """Write the carriers' count or sum of `values` to `totals`, of shape (len(variants), groups)."""
    running = np.zeros(totals.shape[1], totals.dtype)
    next_event = 0
    for row, variant in enumerate(variants):
        for index in range(next_event, offsets[variant + 1]):
            sample_index, sign = decode_event(events[index])
            running[group[sample_index]] += sign if values is None else sign * values[sample_index]
        next_event = offsets[variant + 1]
        for group_index in range(len(running)):
            totals[row, group_index] = running[group_index]


@kernel
def sum_squared_group_totals(
    offsets: Ints, events: Ints, genotypes: Ints | None, group: Ints, values: Floats, scale: Floats
) -> Floats:
    """Return the sum over groups g of `scale[g] * total[g] ** 2`, updated in O(1) for each event."""
    squares, running = np.empty(len(offsets) - 2), np.zeros(len(scale))
    total, carrier_count = 0.0, 0
    for variant in range(len(squares)):
        for index in range(offsets[variant], offsets[variant + 1]):
            sample_index, sign = decode_event(events[index])
            group_index, change = group[sample_index], sign * values[sample_index]
            if genotypes is not None:
                change *= genotypes[index]
            total += (2 * running[group_index] + change) * change * scale[group_index]
            running[group_index] += change
            carrier_count += sign
            if carrier_count == 0:
                total = 0.0  # Discards accumulated rounding error.
        squares[variant] = max(total, 0.0)
    return squares


@kernel
def list_groups(
    offsets: Ints,
    events: Ints,
    genotypes: Ints | None,
    group: Ints,
    keys: tuple[int, int, int],
    variants: Ints,
    values: Array,
    max_row_count: int,
) -> tuple[Ints, Ints, Floats]:
    """Return (bounds, group indices, rows of mean and count) for the groups that have a carrier.

    `keys` holds the group count, the smallest genotype and the length of their range. With `genotypes`, each has a
    further set of groups.
    """
    (level_size, min_genotype, _), group_count = keys, keys[0] * keys[2]
    bounds, group_indices, rows = (
        np.zeros(len(variants) + 1, np.int64),
        np.empty(max_row_count, np.int32),
        np.empty((max_row_count, 2)),
    )
    counts, sums = np.zeros(group_count, np.int32), np.zeros(group_count)
    present, is_present = np.empty(group_count + 1, np.int32), np.zeros(group_count, np.bool_)
    size = next_event = row_count = 0
    for row, variant in enumerate(variants):
        for index in range(next_event, offsets[variant + 1]):
            upcoming_sample = decode_event(events[min(index + PREFETCH_DISTANCE, len(events) - 1)])[0]
            simd.prefetch(group, upcoming_sample)
            simd.prefetch(values, upcoming_sample)
            sample_index, sign = decode_event(events[index])
            group_index = np.int64(group[sample_index])
            if genotypes is not None:
                group_index += (genotypes[index] - min_genotype) * level_size
            counts[group_index] += sign
            sums[group_index] += sign * values[sample_index]
            present[size] = group_index
            size += not is_present[group_index]
            is_present[group_index] = True
        next_event = offsets[variant + 1]
        previous_size, size = size, 0
        for group_index in present[:previous_size]:
            is_present[group_index] = counts[group_index] > 0
            if counts[group_index] > 0:
                present[size] = group_indices[row_count] = group_index
                rows[row_count, 0], rows[row_count, 1] = sums[group_index] / counts[group_index], counts[group_index]
                size, row_count = size + 1, row_count + 1
        bounds[row + 1] = row_count
    return bounds, group_indices[:row_count], rows[:row_count]


@kernel
def filter_events(offsets: Ints, events: Ints, genotypes: Ints | None, is_selected: Mask) -> tuple[Ints, Ints, Ints]:
    """Return the offsets, events and genotypes of the selected samples."""
    kept_offsets, kept = np.zeros_like(offsets), np.empty(len(events) + 1, np.int32)
    kept_genotypes = np.empty(0 if genotypes is None else len(kept), np.int8)
    size = 0
    for variant in range(len(offsets) - 1):
        for index in range(offsets[variant], offsets[variant + 1]):
            kept[size] = events[index]
            if genotypes is not None:
                kept_genotypes[size] = genotypes[index]
            size += is_selected[decode_event(events[index])[0]]
        kept_offsets[variant + 1] = size
    return kept_offsets, kept[:size], kept_genotypes[:size]


@kernel
def subtract_events(
    sample_count: int, offsets: Ints, events: Ints, genotypes: Ints | None, other_offsets: Ints, other_events: Ints
) -> tuple[Ints, Ints, Ints]:
    """Return the offsets, events and genotypes of the first matrix's entries that are 0 in the other matrix."""
    result_offsets, result = np.zeros_like(offsets), np.empty(len(events) + len(other_events) + 1, np.int32)
    values = np.empty(len(result), np.int8)
    current, is_masked = np.zeros(sample_count, np.int8), np.zeros(sample_count, np.bool_)
    size = 0
    for variant in range(len(offsets) - 1):
        for index in range(other_offsets[variant], other_offsets[variant + 1]):
            sample_index, sign = decode_event(other_events[index])
            is_masked[sample_index], result[size] = sign > 0, ~other_events[index]
            values[size] = current[sample_index]
            size += current[sample_index] != 0
        for index in range(offsets[variant], offsets[variant + 1]):
            sample_index, sign = decode_event(events[index])
            result[size], values[size] = events[index], 1 if genotypes is None else genotypes[index]
            current[sample_index] = values[size] * (sign > 0)
            size += not is_masked[sample_index]
        result_offsets[variant + 1] = size
    return result_offsets, result[:size].copy(), values[:size].copy()


@kernel
def add_overlapping_runs(
    sample_count: int, offsets: Ints, events: Ints, genotypes: Ints, is_indicator: bool
) -> tuple[Ints, Ints, Ints]:
    """Return the offsets, events and genotypes of each sample's sum of runs, or of whether that is nonzero."""
    result_offsets, result = np.zeros_like(offsets), np.empty(2 * len(events) + 1, np.int32)
    values = np.empty(len(result), np.int8)
    states = np.zeros((sample_count, 2), np.int8)  # The sum, and the genotype at the previous variant.
    size = 0
    for variant in range(len(offsets) - 1):
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(states, decode_event(events[min(index + PREFETCH_DISTANCE, len(events) - 1)])[0])
            sample_index, sign = decode_event(events[index])
            states[sample_index, 0] += sign * genotypes[index]
        for index in range(offsets[variant], offsets[variant + 1]):
            sample_index = decode_event(events[index])[0]
            previous = states[sample_index, 1]
            current = np.int8(states[sample_index, 0] != 0) if is_indicator else states[sample_index, 0]
            result[size], values[size] = ~sample_index, previous
            size += (current != previous) & (previous != 0)
            result[size], values[size] = sample_index, current
            size += (current != previous) & (current != 0)
            states[sample_index, 1] = current
        result_offsets[variant + 1] = size
    return result_offsets, result[:size].copy(), values[:size].copy()


@kernel
def sum_listed_groups(
    offsets: Ints, events: Ints, group: Ints, values: Array, variants: Ints, bounds: Ints, group_indices: Ints
) -> Ints:
    """Return the carriers' integer sums of `values`, of shape (samples, columns), for each row of `list_groups`."""
    sums = np.empty((len(group_indices), values.shape[1]), np.int64)
    running = np.zeros((group.max() + 1, values.shape[1]), np.int64)
    next_event = 0
    for position, variant in enumerate(variants):
        for index in range(next_event, offsets[variant + 1]):
            sample_index, sign = decode_event(events[index])
            for column in range(values.shape[1]):
                running[group[sample_index], column] += sign * values[sample_index, column]
        next_event = offsets[variant + 1]
        for row in range(bounds[position], bounds[position + 1]):
            for column in range(values.shape[1]):
                sums[row, column] = running[group_indices[row], column]
    return sums
