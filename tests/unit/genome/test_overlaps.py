"""The overlap join and interval coverage, against brute force."""

from fractions import Fraction

import numpy as np
import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st

from cnvscale.genome.intervals import count_covered_bases
from cnvscale.genome.overlaps import find_overlap_runs, find_overlaps

INTERVALS = st.lists(
    st.builds(
        lambda chrom, start, length: (chrom, start, start + length),
        st.sampled_from([0, 23]),
        st.integers(0, 60),
        st.integers(1, 50),
    ),
    max_size=30,
)
FRACTIONS = st.sampled_from([Fraction(0), Fraction(7, 25), Fraction(1, 2), Fraction(1)])


def to_frame(intervals):
    return pl.DataFrame(intervals, {"chrom": pl.Int8, "start": pl.Int32, "end": pl.Int32}, orient="row")


def to_bases(*intervals):
    return {(chrom, base) for chrom, start, end in intervals for base in range(start, end)}


def is_covered(interval, bases, min_fraction):
    return len(to_bases(interval) & bases) >= max(1, min_fraction * len(to_bases(interval)))


@given(INTERVALS, INTERVALS, FRACTIONS)
@example([(0, 0, 7)], [(0, 0, 25)], Fraction(7, 25))  # 25 * 0.28 exceeds 7 in floating point.
@example([(0, 5, 10)], [(0, 10, 12), (0, 0, 5), (23, 5, 10), (0, 9, 10)], Fraction(0))
def test_find_overlaps_equals_brute_force(left, right, min_fraction):
    expected = [
        (left_row, right_row)
        for left_row, interval in enumerate(left)
        for right_row in sorted(range(len(right)), key=right.__getitem__)
        if is_covered(right[right_row], to_bases(interval), min_fraction)
    ]
    assert list(zip(*find_overlaps(to_frame(left), to_frame(right), float(min_fraction)), strict=True)) == expected


@given(st.lists(st.sets(st.integers(0, 100), max_size=10), max_size=5), INTERVALS, FRACTIONS)
def test_overlap_runs_sum_coverage_within_each_group(breakpoints, right, min_fraction):
    groups = [list(zip(points[::2], points[1::2], strict=False)) for points in map(sorted, breakpoints)]
    left = np.array([(index, *interval) for index, group in enumerate(groups) for interval in group], np.int64)
    right = sorted((0, start, end) for _, start, end in right)
    right_start, right_end = np.array(right, np.int64).reshape(-1, 3).T[1:].copy()
    runs = find_overlap_runs(*left.reshape(-1, 3).T.copy(), right_start, right_end, float(min_fraction))
    expected = [
        (index, row)
        for index, group in enumerate(groups)
        for row, interval in enumerate(right)
        if is_covered(interval, to_bases(*((0, start, end) for start, end in group)), min_fraction)
    ]
    assert sorted((index, row) for index, *run in zip(*runs, strict=True) for row in range(*run)) == expected


@given(INTERVALS, INTERVALS)
def test_covered_base_count_equals_set_intersection(intervals, regions):
    expected = [len(to_bases(interval) & to_bases(*regions)) for interval in intervals]
    assert count_covered_bases(to_frame(intervals), to_frame(regions)).tolist() == expected
