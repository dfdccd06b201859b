"""Successive ingests update the sample table and each sample's assayed chromosomes."""

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import (
    count_outcomes,
    create_calls,
    create_carrier_calls,
    create_samples,
    get_stored_calls,
    ingest_cohort,
)
from tests.support.studies import assert_same_tables

ON_X = ("X", 9_000_001, 9_050_000)


@pytest.fixture
def ingest(tmp_path):
    return lambda calls=(), samples=(), **options: ingest_cohort(calls, samples, tmp_path / "cohort", **options)


def list_assayed_chromosomes(cohort):
    return cohort.samples["assayed_chromosomes"].to_list()


@pytest.mark.parametrize("is_cumulative", [False, True])
def test_incremental_ingests_give_the_same_results_as_a_single_ingest(ingest, is_cumulative):
    tables = cnvscale.simulate(people=1200, batches=3)
    calls, samples = tables["calls"], tables["samples"]
    added_batches, files = [], []
    for batch in samples.partition_by("batch")[::-1]:
        added_batches.append(batch)
        cohort = ingest(calls.join(batch, "sample_id", "semi"), pl.concat(added_batches) if is_cumulative else batch)
        assert cohort.list_files("calls")[: len(files)] == files
        files = cohort.list_files("calls")
    expected = cnvscale.scan(calls=calls, samples=samples, build="hg19", trait="disease")
    assert expected.segments.height
    assert_same_tables(cnvscale.scan(cohort, trait="disease"), expected)


def test_ingests_files_split_by_chromosome_or_type_separately(ingest):
    for chrom, cnv_type in [("1", "DEL"), ("2", "DEL"), ("2", "DUP")]:
        cohort = ingest(create_carrier_calls(range(12), chrom, type=cnv_type), create_samples(20))
    assert count_outcomes(cohort) == {"stored": 36}


def test_updates_phenotypes_without_calls_and_excludes_unassayed_samples(ingest):
    ingest(create_carrier_calls([0]), create_samples(3, sex=["M"] * 3, disease=[1, 0, 0], age=[1, 2, 3]))
    cohort = ingest(samples=create_samples(5, DISEASE=[1, None, 0, 0, 1])[1:])
    assert cohort.samples.select("sex", "disease", "age").rows()[:3] == [
        ("male", 1, 1),
        ("male", None, 2),
        ("male", 0, 3),
    ]
    assert cnvscale.scan(cohort, trait="disease").traits.select("cases", "controls").row(0) == (1, 1)


def test_excludes_samples_from_tests_on_unassayed_chromosomes(ingest):
    samples = create_samples(10, sex=["F"] * 10, disease=[1, 1, 0, 0, 0] * 2)
    ingest(pl.concat([create_carrier_calls([0, 1]), create_carrier_calls([0, 1], *ON_X)]), samples[:5])
    cohort = ingest(
        pl.concat([create_carrier_calls([9], "2"), create_carrier_calls([9], *ON_X)]), samples[5:], chromosomes="1-22"
    )
    assert count_outcomes(cohort)["outside the stated chromosomes"] == 1
    p_values = dict(cnvscale.scan(cohort, trait="disease").segments.select("chrom", "p").rows())
    assert (p_values["1"], p_values["X"]) == pytest.approx((6 / 45, 1 / 10))


@pytest.mark.parametrize(("call_count", "expected"), [(500, "1-22,X,Y"), (2000, "1-22,Y"), (8000, "1-22")])
def test_infers_unassayed_x_or_y_only_when_zero_calls_are_improbable(ingest, caplog, call_count, expected):
    cohort = ingest(create_carrier_calls(range(call_count)), create_samples(call_count, sex=["M"] * call_count))
    assert set(list_assayed_chromosomes(cohort)) == {expected}
    assert ("Took X as not assayed" in caplog.text) == ("X" not in expected)


def test_adding_x_later_requires_a_sample_table(ingest):
    samples = create_samples(4, sex=["F"] * 4)
    ingest(create_carrier_calls([0]), samples, chromosomes="1-22")
    with pytest.raises(InputError, match="Pass --samples"):
        ingest(create_carrier_calls([1], *ON_X))
    cohort = ingest(create_carrier_calls([1], *ON_X), samples[:3])
    assert list_assayed_chromosomes(cohort) == ["1-22,X"] * 3 + ["1-22"]


def test_cumulative_sample_table_keeps_earlier_samples_unassayed_on_x(ingest):
    samples = create_samples(4, sex=["F"] * 4)
    ingest(create_carrier_calls([0]), samples[:2], chromosomes="1-22")
    cohort = ingest(create_carrier_calls([3], *ON_X), samples)
    assert list_assayed_chromosomes(cohort) == ["1-22"] * 2 + ["1-22,X,Y"] * 2


def test_corrected_or_unknown_sex_marks_x_and_y_as_unassayed(ingest):
    calls = create_calls(*((f"p{index}", *ON_X, "1") for index in range(3)))
    ingest(calls, create_samples(3, sex=["M", None, "F"]))
    assert list_assayed_chromosomes(ingest(samples=create_samples(3, sex=["F"] * 3))) == ["1-22", "1-22", "1-22,X,Y"]
    cohort = ingest(calls, create_samples(3))
    assert get_stored_calls(cohort, "sample_id") == [("p0",), ("p1",), ("p2",)]
    assert ["X" in chromosomes for chromosomes in list_assayed_chromosomes(cohort)] == [True] * 3


def test_assign_keeps_the_values_of_earlier_samples_in_a_cumulative_table(ingest):
    ingest(create_carrier_calls([0]), create_samples(2), assign="batch=1")
    cohort = ingest(create_carrier_calls([2]), create_samples(4), assign="batch=2")
    assert cohort.samples["batch"].to_list() == [1, 1, 2, 2]


def test_warns_when_an_update_replaces_values_with_nulls(ingest, caplog):
    ingest(create_carrier_calls([0]), create_samples(3, age=[1, 2, 3]))
    assert ingest(samples=create_samples(3, age=[None, None, 4])).samples["age"].to_list() == [None, None, 4]
    assert "2 stored values of age" in caplog.text


@pytest.mark.parametrize("file_format", [None, "tsv", "parquet"])
def test_round_trip_preserves_assayed_chromosomes_and_source_builds(ingest, tmp_path, file_format):
    samples = create_samples(4, lifted_from=["NCBI36", None, None, None])
    ingest(create_carrier_calls([0], "1"), samples[:1], chromosomes="1,3")
    ingest(create_carrier_calls([1], "2"), samples[1:3])
    cohort = ingest(samples=samples[3:])
    assert list_assayed_chromosomes(cohort) == ["1,3", "1-22,X,Y", "1-22,X,Y", ""]
    assert cohort.samples["lifted_from"].to_list() == ["NCBI36", None, None, None]
    tables = cnvscale.export(cohort, out=tmp_path / "export", format=file_format) if file_format else cohort
    copy = ingest_cohort(tables["calls"], tables["samples"])
    assert copy.samples.equals(cohort.samples)
    assert copy.calls.equals(cohort.calls)


@pytest.mark.parametrize(("replace", "expected"), [(False, "1-22,X,Y"), (True, "1,3")])
def test_stated_chromosomes_remove_earlier_ones_only_with_replace(ingest, replace, expected):
    ingest(create_carrier_calls([0], "1"), create_samples(2))
    cohort = ingest(create_carrier_calls([0], "3"), create_samples(2, assayed_chromosomes=["1,3"] * 2), replace=replace)
    assert list_assayed_chromosomes(cohort) == [expected] * 2


def test_keeps_an_unparsable_assayed_chromosomes_column_under_another_name(ingest):
    cohort = ingest(create_carrier_calls([0], "1"), create_samples(2, assayed_chromosomes=["all", "1"]))
    assert list_assayed_chromosomes(cohort) == ["1-22,X,Y"] * 2
    assert cohort.samples["assayed_chromosomes_original"].to_list() == ["all", "1"]
