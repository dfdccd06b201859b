"""Copy numbers from type labels, through QC, to `Cohort.copy_changes`."""

import polars as pl
import pytest

from cnvscale.options.analysis import ScanOptions
from cnvscale.pipeline.cohort import load_cohort
from tests.support.cohorts import create_samples, ingest_cohort

SAMPLES = create_samples(4, sex=["M", "F", "F", "F"])
ORIGIN = 9_000_000
"""A position outside the pseudoautosomal regions."""


def ingest_rows(*rows):
    """Ingest rows of (sample index, chrom, start, end, type, copy number), with positions in kb from `ORIGIN`."""
    calls = pl.DataFrame(rows, ["sample_id", "chrom", "start", "end", "type", "copy_number"], orient="row")
    failed = pl.when(pl.col("type") == "loss").then(pl.lit("LowQual"))
    positions = pl.col("start", "end") * 1000 + ORIGIN
    return ingest_cohort(calls.with_columns(positions, sample_id=pl.format("p{}", "sample_id"), filter=failed), SAMPLES)


def load_with_copy_numbers(store, **options):
    return load_cohort(store, ScanOptions.from_keywords(trait="sex", **options), "copy_number")


def list_changes(store, **options):
    changes = load_with_copy_numbers(store, **options).copy_changes
    positions = (pl.col("start", "end") - ORIGIN) // 1000
    return sorted(changes.select("sample_index", positions, "copy_change", "has_no_copy").rows())


@pytest.mark.parametrize(
    ("label", "copy_numbers"),
    [("HomDel", [0, 0]), ("Homozygous Copy Loss", [0, 0]), ("hetdel", [None, 1]), ("triplication", [3, 4])],
)
def test_label_gives_the_copy_number_that_it_states(label, copy_numbers):
    store = ingest_rows((0, "X", 0, 9, label, None), (1, "X", 0, 9, label, None), (2, "X", 0, 9, "DEL", None))
    assert store.calls.sort("sample_id")["copy_number"].to_list() == [*copy_numbers, None]


@pytest.mark.parametrize("options", [{}, {"join_gap": 0}])
def test_changes_are_relative_to_the_expected_copy_number(options):
    store = ingest_rows(
        *((0, "X", 0, 9, "DEL", None), (0, "X", 20, 29, "DUP", 3), (0, "X", 40, 49, "DUP", 2)),
        *((1, "X", 0, 9, "DEL", None), (1, "X", 20, 29, "DUP", 3), (1, "X", 40, 49, "DEL", 0)),
        *((2, "1", 0, 9, "DEL", 1), (2, "1", 20, 29, "DUP", 500), (2, "1", 40, 49, "DUP", None)),
    )
    expected = [(0, 0, 9, -1, True), (0, 20, 29, 2, False), (1, 40, 49, -2, True), (2, 20, 29, 127, False)]
    assert list_changes(store, **options) == expected
    assert load_with_copy_numbers(store, **options).copy_number_counts == {"DEL": (2, 2), "DUP": (4, 1)}
    assert load_cohort(store, ScanOptions.from_keywords(trait="sex")).copy_changes is None


def test_joined_call_keeps_the_copy_number_of_each_fragment():
    store = ingest_rows(
        *((0, "1", 0, 40, "DEL", 1), (0, "1", 42, 50, "DEL", 0), (0, "1", 50, 90, "DEL", 1)),
        *((1, "1", 0, 40, "DEL", 0), (1, "1", 10, 20, "DEL", 1), (1, "1", 42, 90, "DEL", 0)),
        *((2, "1", 0, 40, "DUP", 6), (2, "1", 42, 90, "DUP", 4), (2, "1", 500, 590, "DUP", 4)),
    )
    assert list_changes(store, join_gap=0.2, min_length=50_000) == [
        (0, 42, 50, -2, True),
        *((1, 0, 40, -2, True), (1, 40, 42, -2, True), (1, 42, 90, -2, True)),
        *((2, 0, 40, 4, False), (2, 40, 42, 2, False), (2, 42, 90, 2, False), (2, 500, 590, 2, False)),
    ]


@pytest.mark.parametrize("options", [{}, {"join_gap": 0.2}])
def test_removed_calls_give_no_changes(options):
    store = ingest_rows(
        *((0, "1", 0, 5, "DEL", 0), (0, "1", 100, 190, "DEL", 0), (0, "1", 900, 905, "DEL", 0)),
        *((1, "1", 0, 90, "DEL", 1), (1, "1", 10, 80, "loss", 0), (1, "1", 20, 25, "DUP", 4)),
        *((2, "1", start, start + 90, "DEL", 0) for start in range(0, 4000, 1000)),
    )
    limits = {"min_length": 50_000, "pass_only": True, "max_calls": 3}
    assert list_changes(store, **limits, **options) == [(0, 100, 190, -2, True)]
