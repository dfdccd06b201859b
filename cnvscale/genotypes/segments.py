"""Cut a chromosome into segments at the positions where its set of carriers changes."""

from collections.abc import Sequence

import numpy as np

from cnvscale.arrays import Ints, kernel
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.missing import attach_missing_runs

_END_FLAG = 1 << 32


def cut_segments(sample_count: int, sample_index: Ints, start: Ints, end: Ints) -> tuple[GenotypeMatrix, Ints, Ints]:
    """Return the matrix, starts and ends of the segments that calls cover.

    One sample's calls that overlap or touch form one run.
    """
    # The sort key is (position, is an end, sample index), from the high bits down.
    keys = np.concatenate([start, end], dtype=np.int64) << 33
    keys[: len(start)] |= sample_index
    keys[len(start) :] |= sample_index + np.int64(_END_FLAG)
    keys.sort()
    offsets, events, start, end = _scan_breakpoints(keys, sample_count)
    return GenotypeMatrix(sample_count, offsets, events), start, end


def cut_segments_with_missing(
    sample_count: int, calls: Sequence[Ints], missing: Sequence[Ints]
) -> tuple[GenotypeMatrix, Ints, Ints]:
    """Do as `cut_segments` for (sample index, start, end) of calls and of missing runs. Segments may lack a carrier."""
    if not len(missing[0]):
        return cut_segments(sample_count, *calls)
    # Missing runs are cut as the calls of a second copy of the samples.
    columns = map(np.concatenate, zip(calls, (missing[0] + sample_count, *missing[1:]), strict=True))
    matrix, start, end = cut_segments(2 * sample_count, *columns)
    is_copy = np.arange(2 * sample_count) >= sample_count
    carriers, copies = matrix.select_samples(~is_copy), matrix.select_samples(is_copy)
    events = np.where(copies.events < 0, copies.events + sample_count, copies.events - sample_count)
    carriers = GenotypeMatrix(sample_count, carriers.offsets, carriers.events.copy())
    return attach_missing_runs(carriers, GenotypeMatrix(sample_count, copies.offsets, events)), start, end


@kernel
def _scan_breakpoints(keys: Ints, sample_count: int) -> tuple[Ints, Ints, Ints, Ints]:
    open_call_counts = np.zeros(sample_count, np.int32)
    events = np.empty(len(keys), np.int32)
    offsets = np.zeros(len(keys) + 2, np.int64)
    start, end = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    event_count = segment_count = carrier_count = previous_position = 0
    for key in keys:
        position, sample_index = key >> 33, key & (_END_FLAG - 1)
        is_end = 1 if key & _END_FLAG else 0
        open_call_counts[sample_index] += 1 - 2 * is_end
        if open_call_counts[sample_index] != 1 - is_end:
            continue
        if carrier_count > 0 and position > previous_position:
            start[segment_count], end[segment_count] = previous_position, position
            segment_count += 1
            offsets[segment_count] = event_count
        events[event_count] = sample_index ^ -is_end
        event_count += 1
        carrier_count += 1 - 2 * is_end
        previous_position = position
    offsets[segment_count + 1] = event_count
    return offsets[: segment_count + 2].copy(), events[:event_count], start[:segment_count], end[:segment_count]
