"""`VariantSet` against the genotype of every base."""

from itertools import groupby

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cnvscale.genotypes.codings import CALL_TYPES, GenotypeCoding
from cnvscale.genotypes.variants import VariantSet
from tests.support.dense import to_dense

SAMPLE_COUNT = 6
CODINGS = *CALL_TYPES, GenotypeCoding("ANY", pl.lit(True))
CALLS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 30), st.integers(1, 10), st.booleans()), min_size=1)
MASKS = st.lists(st.booleans(), min_size=SAMPLE_COUNT, max_size=SAMPLE_COUNT).map(np.array)


def create_frame(calls):
    rows = [(sample_index, 0, start, start + length, is_gain) for sample_index, start, length, is_gain in calls]
    return pl.DataFrame(rows, ["sample_index", "chrom", "start", "end", "duplication"], orient="row")


def build_segments(calls):
    return VariantSet.from_calls(create_frame(calls), SAMPLE_COUNT, CODINGS)


def compute_base_genotypes(calls, is_selected):
    """Return each coding's array of shape (samples, bases)."""
    genotypes = {coding.name: np.zeros((SAMPLE_COUNT, 60), int) for coding in CODINGS}
    for sample_index, start, length, is_gain in calls:
        for name in ("DUP" if is_gain else "DEL", "ANY"):
            genotypes[name][sample_index, start : start + length] = is_selected[sample_index]
    return genotypes


def list_variants(variants):
    """Return rows of type, start, end and genotypes, with -1 for a missing one."""
    columns = (to_dense(variants.matrix) - to_dense(variants.matrix.get_missing())).T.tolist()
    return [(*row, column) for row, column in zip(variants.table["type", "start", "end"].rows(), columns, strict=True)]


@given(CALLS, MASKS)
def test_segments_of_selected_samples_are_maximal_runs_of_equal_bases(calls, is_selected):
    expected = []
    for name, genotypes in compute_base_genotypes(calls, is_selected).items():
        for column, group in groupby(range(60), genotypes.T.tolist().__getitem__):
            bases = list(group)
            expected += [(name, bases[0], bases[-1] + 1, column)] if any(column) else []
    assert list_variants(build_segments(calls).select_samples(is_selected)) == expected


@given(CALLS, MASKS, st.lists(st.tuples(st.integers(0, 35), st.integers(1, 20))), st.sampled_from([0, 0.3, 1]))
def test_interval_genotypes_equal_counting_covered_bases(calls, is_selected, intervals, fraction):
    bounds = sorted((start, start + length) for start, length in intervals)
    frame = pl.DataFrame(bounds, {"start": pl.Int64, "end": pl.Int64}, orient="row")
    expected = [
        (name, start, end, is_carrier.tolist())
        for name, genotypes in compute_base_genotypes(calls, is_selected).items()
        for start, end in bounds
        if (is_carrier := genotypes[:, start:end].sum(axis=1) >= max(1, fraction * (end - start) - 1e-6)).any()
    ]
    variants = VariantSet.from_intervals(build_segments(calls), frame, fraction)
    assert list_variants(variants.select_samples(is_selected)) == expected


@given(CALLS, CALLS, MASKS)
def test_missing_runs_cut_segments_and_yield_to_calls(calls, missing_runs, is_selected):
    expected = []
    missing = compute_base_genotypes(missing_runs, is_selected)
    for name, genotypes in compute_base_genotypes(calls, is_selected).items():
        for column, group in groupby(range(60), np.where(genotypes, 1, -missing[name]).T.tolist().__getitem__):
            bases = list(group)
            expected += [(name, bases[0], bases[-1] + 1, column)] if 1 in column else []
    segments = VariantSet.from_calls(create_frame(calls), SAMPLE_COUNT, CODINGS, create_frame(missing_runs))
    assert list_variants(segments.select_samples(is_selected)) == expected


@pytest.mark.parametrize(
    ("missing_samples", "carrier_count", "missing_count"),
    [
        (range(100), 90, 100),
        (range(0, 100, 10), 100, 0),
        (range(20), 100, 18),
        (range(30), 97, 30),
        ([*range(0, 1000, 10), *range(1, 1000, 10)], 100, 100),
    ],
    ids=["unrelated to the call", "only carriers", "few non-carriers", "few carriers", "every carrier"],
)
def test_carriers_with_a_missing_genotype_leave_only_if_they_would_bias_the_test(
    missing_samples, carrier_count, missing_count
):
    calls = create_frame([(index, start, 20, False) for index in range(0, 1000, 10) for start in (0, 50)])
    missing_runs = create_frame([(index, 10, 50, False) for index in missing_samples])
    segments = VariantSet.from_calls(calls, 1000, CALL_TYPES, missing_runs)
    genotypes = {start: column for _, start, _, column in list_variants(segments)}
    assert (genotypes[50].count(1), genotypes[50].count(-1)) == (carrier_count, missing_count)
    assert genotypes[0].count(1) == 100
    assert not segments.table.filter(pl.col("start") < 50, pl.col("end") > 20).height


def test_interval_has_its_own_type_and_the_missing_samples_of_its_segments():
    calls, missing_runs = create_frame([(0, 0, 10, False), (1, 0, 10, True)]), create_frame([(2, 5, 10, False)])
    intervals = pl.DataFrame({"start": [0, 1, 2], "end": [4, 9, 9], "type": [None, "DEL", "DUP"]})
    variants = VariantSet.from_intervals(VariantSet.from_calls(calls, 3, CALL_TYPES, missing_runs), intervals, 0)
    assert list_variants(variants) == [
        ("DEL", 0, 4, [1, 0, 0]),
        ("DEL", 1, 9, [1, 0, -1]),
        ("DUP", 0, 4, [0, 1, 0]),
        ("DUP", 2, 9, [0, 1, 0]),
    ]
