"""An ingest adds calls, deduplicates them, and replaces stored ones only with `--replace`."""

import numpy as np
import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.ingestion import call_batch, call_merge
from cnvscale.tables import DUPLICATE
from tests.support.cohorts import (
    count_outcomes,
    create_calls,
    create_carrier_calls,
    create_samples,
    get_stored_calls,
    ingest_cohort,
    read_directory,
    to_one_based,
)

ON_X = ("X", 9_000_001, 9_050_000)


@pytest.fixture
def ingest(tmp_path):
    return lambda calls=(), samples=(), **options: ingest_cohort(calls, samples, tmp_path / "cohort", **options)


@pytest.fixture
def write_calls(write_file):
    return lambda name, calls: write_file(name, to_one_based(calls).write_csv(separator="\t"))


@pytest.mark.parametrize(
    "group",
    [pl.col("end") - pl.col("start") > 80_000, pl.col("chrom"), pl.col("type")],
    ids=["length", "chrom", "type"],
)
@pytest.mark.parametrize("sample_count", [10, 400])
def test_partitioned_calls_give_the_same_cohort_as_a_single_ingest(ingest, group, sample_count):
    tables = cnvscale.simulate(people=sample_count, cores=0, seed=3)
    calls = tables["calls"].unique(["sample_id", "chrom", "type"], keep="first", maintain_order=True)
    for _, chunk in calls.group_by(group.alias("group"), maintain_order=True):
        cohort = ingest(chunk, tables["samples"])
    expected = ingest_cohort(calls, tables["samples"])
    assert get_stored_calls(cohort) == get_stored_calls(expected)
    assert cohort.samples.equals(expected.samples)


def test_deduplicates_the_calls_of_a_copied_file(ingest, write_calls, monkeypatch):
    monkeypatch.setattr(call_batch, "_ROWS_PER_PART", 1)
    calls = pl.concat([create_carrier_calls(range(5)), create_carrier_calls([0], end=30_000)])
    path = write_calls("calls.tsv", calls)
    write_calls("calls copy.tsv", calls)
    cohort = ingest(path.with_name("calls*.tsv"), create_samples(9))
    assert count_outcomes(cohort) == {"stored": 6, DUPLICATE: 6}
    assert get_stored_calls(cohort) == get_stored_calls(ingest_cohort(calls, create_samples(9)))
    assert count_outcomes(ingest(write_calls("repeat.tsv", calls))) == {"stored": 6, DUPLICATE: 12}


def test_repeating_an_ingest_changes_no_file(write_file, ingest, write_calls, tmp_path):
    first, second = (
        write_calls("a.tsv", create_carrier_calls([0])),
        write_calls("b.tsv", create_carrier_calls([0], "2")),
    )
    samples = write_file("samples.csv", create_samples(3).write_csv())
    for path in (first, second):
        ingest(path, samples, assign="batch=1")
    before = read_directory(tmp_path)
    for path in (first, second, first):
        ingest(path, samples, assign="batch=1")
    assert read_directory(tmp_path) == before


def test_overlapping_calls_require_replace_or_append(ingest, write_calls, tmp_path):
    original = write_calls("a.tsv", create_carrier_calls([0, 1]))
    corrected = write_calls("b.tsv", create_carrier_calls([0], start=15_001, end=25_000))
    expected = get_stored_calls(ingest(original, create_samples(3)))
    before = read_directory(tmp_path)
    with pytest.raises(InputError, match=r"'p0' at chr1:15,001-25,000 overlaps .*10,001-20,000.*--replace.*--append"):
        ingest(corrected)
    assert read_directory(tmp_path) == before
    assert get_stored_calls(ingest(corrected, replace=True), "sample_id", "start") == [("p0", 15_000), ("p1", 10_000)]
    with pytest.raises(InputError, match="--replace"):
        ingest(original)
    assert get_stored_calls(ingest(original, replace=True)) == expected
    assert ingest(corrected, append=True).calls.height == 3


def test_changed_copy_number_is_a_conflict_and_not_a_duplicate(ingest):
    ingest(create_carrier_calls([0], type="1"), create_samples(2))
    with pytest.raises(InputError, match="copy_number is 1 and not 0"):
        ingest(create_carrier_calls([0], type="0"))


def test_adjacent_calls_and_other_types_do_not_conflict(ingest):
    ingest(create_carrier_calls([0]), create_samples(2))
    adjacent = [create_carrier_calls([0], start=20_001, end=30_000), create_carrier_calls([0], start=1, end=10_000)]
    calls = pl.concat([*adjacent, create_carrier_calls([0], type="DUP"), create_carrier_calls([1])])
    assert ingest(calls).calls.height == 5


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"chromosomes": "1"}, [("p1", "2", "DEL")]),
        ({"type": "DEL"}, [("p1", "1", "DUP")]),
        ({"type": "DEL", "chromosomes": "1"}, [("p1", "1", "DUP"), ("p1", "2", "DEL")]),
    ],
)
def test_replace_applies_to_listed_samples_without_new_calls(ingest, options, expected):
    ingest(
        pl.concat(
            [create_carrier_calls([0, 1, 2]), create_carrier_calls([1], "2"), create_carrier_calls([1], type="DUP")]
        ),
        create_samples(3),
    )
    cohort = ingest(create_carrier_calls([0], end=40_000), create_samples(2), replace=True, **options)
    assert get_stored_calls(cohort, "sample_id", "chrom", "type") == [("p0", "1", "DEL"), *expected, ("p2", "1", "DEL")]
    assert count_outcomes(cohort)["replaced"] == 4 - len(expected)


def test_replace_accepts_a_file_with_no_call(ingest, write_file):
    ingest(create_carrier_calls([0, 1]), create_samples(3))
    cohort = ingest(write_file("none.tsv", "id\tchr\tstart\tend\ttype\n"), create_samples(1), replace=True)
    assert get_stored_calls(cohort, "sample_id") == [("p1",)]
    assert cohort.samples["assayed_chromosomes"].n_unique() == 1


@pytest.mark.parametrize("column", [{"sex": ["M", "F"]}, {"family_id": ["f", "g"]}], ids=["sex", "family_id"])
@pytest.mark.parametrize("options", [{}, {"replace": True}, {"append": True}])
def test_rejects_conflicting_sample_attributes_only_in_an_ingest_with_calls(ingest, column, options):
    ingest(create_carrier_calls([0]), create_samples(2, **column))
    other = create_samples(2, **{name: values[::-1] for name, values in column.items()})
    with pytest.raises(InputError, match="give them different IDs"):
        ingest(create_carrier_calls([1], "2"), other, **options)
    ingest(samples=other)
    assert ingest(create_carrier_calls([1], "2"), other).calls.height == 2


def test_rejects_conflicting_assigned_values_for_one_sample_id(ingest):
    ingest(create_carrier_calls([0, 1]), samples_from_calls=True, assign="status=case")
    with pytest.raises(InputError, match="status of 'p1' from 'case'"):
        ingest(create_carrier_calls([1, 2], "2"), samples_from_calls=True, assign="status=control")


def test_second_file_of_a_batch_keeps_the_assigned_values_of_other_batches(ingest):
    ingest(create_carrier_calls([0]), create_samples(2), assign="batch=1")
    for chrom in "12":
        cohort = ingest(create_carrier_calls([2], chrom), create_samples(4), assign="batch=2")
    assert cohort.samples["batch"].to_list() == [1, 1, 2, 2]


def test_reingest_after_a_sex_correction_removes_mistyped_calls(ingest):
    calls = create_calls(("p0", *ON_X, "1"), ("p1", *ON_X, "1"))
    ingest(calls, create_samples(2, sex=["F", "F"]))
    ingest(samples=create_samples(2, sex=["M", "F"]))
    cohort = ingest(calls, create_samples(2))
    assert get_stored_calls(cohort, "sample_id") == [("p1",)]
    assert all("X" in chromosomes for chromosomes in cohort.samples["assayed_chromosomes"])


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_and_overlaps_equal_a_pairwise_comparison(ingest, monkeypatch, seed):
    monkeypatch.setattr(call_merge, "_ROWS_PER_BUCKET", 40)
    rng = np.random.default_rng(seed)

    def draw_calls():
        starts = rng.integers(0, 8, 60) * 10
        keys = (rng.choice(choices, 60).tolist() for choices in (["p0", "p1", "p2"], ["1", "2"], ["DEL", "DUP"]))
        ends = starts + rng.integers(1, 4, 60) * 5
        rows = zip(*keys, starts.tolist(), ends.tolist(), strict=True)
        return {(sample_id, chrom, start + 1, end, cnv_type) for sample_id, chrom, cnv_type, start, end in rows}

    old, new = draw_calls(), draw_calls()
    ingest(create_calls(*sorted(old)), create_samples(3))
    expected_count = sum(
        any((a[:2], a[4]) == (b[:2], b[4]) and a[2] <= b[3] and b[2] <= a[3] for b in old) for a in new - old
    )
    with pytest.raises(InputError, match=f"^{expected_count} calls overlap"):
        ingest(create_calls(*sorted(new)))
    assert ingest(create_calls(*sorted(new)), append=True).calls.height == len(old | new)


def test_collects_each_lazy_input_once(ingest):
    collected = []

    def track_collection(frame):
        return frame.lazy().map_batches(lambda rows: collected.append(rows.height) or rows)

    cohort = ingest(track_collection(create_carrier_calls([0, 1])), track_collection(create_samples(3)))
    assert (cohort.calls.height, cohort.samples.height) == (2, 3)
    assert sorted(collected) == [2, 3]
