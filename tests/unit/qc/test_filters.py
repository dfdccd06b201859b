"""The individual QC filters, against brute force."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cnvscale.qc.fragments import join_fragments
from cnvscale.qc.frequency import find_common_intervals
from cnvscale.qc.missing import MIN_MISSING_COUNT, get_missing_counts, select_poorly_genotyped_cnvs

INTERVALS = st.lists(
    st.builds(lambda start, length: (start, start + length), st.integers(0, 200), st.integers(1, 40)), min_size=1
)


def to_frame(intervals, **columns):
    frame = pl.DataFrame(intervals, ["start", "end"], orient="row")
    return frame.with_columns(**{"chrom": 0, "duplication": False} | columns)


@given(INTERVALS, st.sampled_from([0, 0.2, 0.5]))
def test_join_fragments_equals_fixed_point_of_pairwise_joins(intervals, max_gap):
    spans = sorted(intervals)
    while joinable := [
        index
        for index, (left, right) in enumerate(pairwise(spans))
        if right[0] - left[1] <= max_gap * (max(left[1], right[1]) - left[0])
    ]:
        index = joinable[0]
        spans[index : index + 2] = [(spans[index][0], max(spans[index][1], spans[index + 1][1]))]
    calls = pl.concat(to_frame(intervals, sample_index=sample) for sample in (0, 1))
    assert join_fragments(calls, max_gap).select("start", "end").rows() == spans * 2


def test_join_fragments_aggregates_attributes_and_keeps_all_null_ones_null():
    calls = to_frame(
        [(0, 100), (50, 150)] * 2,
        sample_index=pl.Series([0, 0, 1, 1]),
        probes=pl.Series([10, 20, None, None]),
        quality=pl.Series([None, 5.0, None, None]),
        genes=pl.Series(["A", "B", None, None]),
    )
    assert join_fragments(calls, 0).select("probes", "quality", "genes").rows() == [(20, 5.0, "A;B"), (None,) * 3]


@given(st.integers(0, 1000), st.integers(1, 300), st.integers(1, 60), st.sampled_from([3, 30, 3000]))
def test_find_common_intervals_equals_pairwise_comparison(seed, call_count, max_count, scale):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, scale, call_count)
    end = start + rng.integers(1, 2 * scale, call_count)
    overlap = np.minimum.outer(end, end) - np.maximum.outer(start, start)
    is_carrier = (rng.random(call_count) < 0.8) | (np.arange(call_count) == 0)
    match_counts = (2 * overlap >= np.maximum.outer(end - start, end - start))[:, is_carrier].sum(axis=1)
    queries, max_counts = pl.DataFrame({"start": start, "end": end}), max_count + rng.integers(0, 3, call_count)
    is_common = find_common_intervals(queries, queries.filter(is_carrier), max_counts)
    assert (is_common == (match_counts > max_counts)).all()


@pytest.mark.parametrize(
    ("missing_count", "batch_size", "is_filtered"),
    [(MIN_MISSING_COUNT + 1, 100, True), (MIN_MISSING_COUNT, 100, False), (40, 2000, False), (41, 2000, True)],
)
def test_missing_rate_filter_requires_reciprocal_overlap_and_same_type(missing_count, batch_size, is_filtered):
    missing = to_frame([(100, 200)], people=missing_count, delivered_people=batch_size)
    matches = to_frame([(100, 200), (150, 200), (100, 300), (100, 200)])
    others = [to_frame([(151, 200), (100, 301)]), matches.with_columns(duplication=True), matches.with_columns(chrom=1)]
    is_flagged = get_missing_counts(pl.concat([matches, *others]), select_poorly_genotyped_cnvs(missing, 0.02)) > 0
    assert is_flagged.tolist() == [is_filtered] * 4 + [False] * 10
