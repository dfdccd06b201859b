"""Whatever cnvscale returns or exports means the same bases when it is passed back."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort

SAMPLES = create_samples(60, disease=[1] * 20 + [0] * 40)
INTERVALS = [(0, 1000), (10_000, 20_000), (20_000, 30_000)]
FRAME_CONVERSIONS = {
    "whole": lambda rows: rows,
    "select": lambda rows: rows.select(
        pl.selectors.by_name("sample_id", require_all=False), "chrom", "start", "end", "type"
    ),
    "filter": lambda rows: rows.filter(pl.col("start") >= 0),
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "arrow": pl.DataFrame.to_arrow,
}


@pytest.fixture(scope="module")
def cohort():
    """A CNV from the first base of a chromosome, and two adjacent ones, whose carriers a shift would change."""
    calls = [
        create_calls(("p59", "1", 1, 1000, "DEL")),
        create_carrier_calls(range(15), start=10_001, end=20_000),
        create_carrier_calls(range(30, 33), start=20_001, end=30_000),
    ]
    return ingest_cohort(pl.concat(calls), SAMPLES)


@pytest.fixture(scope="module")
def results(cohort):
    return cnvscale.scan(cohort, trait="disease", permutations=0)


def assert_regions_equal_segments(cohort, regions):
    rows = cnvscale.scan(cohort, trait="disease", regions=regions, permutations=0).regions
    assert rows["start", "end"].rows() == INTERVALS
    assert rows["carriers"].to_list() == [1, 15, 3]


@pytest.mark.parametrize("conversion", FRAME_CONVERSIONS)
def test_returned_frames_round_trip(cohort, results, conversion):
    convert = FRAME_CONVERSIONS[conversion]
    assert_regions_equal_segments(cohort, convert(results.segments))
    assert_frame_equal(ingest_cohort(convert(cohort.calls), SAMPLES).calls, cohort.calls)


def test_query_output_is_zero_based_and_round_trips(cohort, results, run_cli):
    sql = 'select chrom, start, "end" from segments'
    assert_regions_equal_segments(cohort, cnvscale.query(results, sql))
    assert run_cli("query", results.root, sql).out.splitlines()[2] == "1\t10000\t20000"


@pytest.mark.parametrize("file_format", ["tsv", "bed", "parquet"])
def test_exported_regions_round_trip(cohort, results, tmp_path, file_format):
    assert_regions_equal_segments(cohort, cnvscale.export(results, out=tmp_path, format=file_format)["segments"])


@pytest.mark.parametrize("file_format", ["tsv", "parquet"])
def test_exported_and_stored_calls_round_trip(cohort, tmp_path, file_format):
    for calls in (cnvscale.export(cohort, out=tmp_path, format=file_format)["calls"], cohort.list_files("calls")):
        assert_frame_equal(ingest_cohort(calls, SAMPLES).calls, cohort.calls)


def test_frames_round_trip_through_every_interval_option(cohort, results, tmp_path):
    middle = results.segments.filter(start=10_000).select("chrom", "start", "end", symbol=pl.lit("GENE"))
    options = {"trait": "disease", "permutations": 0}
    assert cnvscale.scan(cohort, genes=middle, **options).regions["start", "end", "carriers"].rows() == [
        (10_000, 20_000, 15)
    ]
    annotated = cnvscale.annotate(tmp_path, regions=middle, genes=middle, build="GRCh37").locus_annotations
    assert annotated["start", "end"].rows() == [(10_000, 20_000)]
    first_segment = results.segments.head(1)
    assert cnvscale.scan(cohort, blacklist=first_segment, **options).segments["start"].to_list() == [10_000, 20_000]


def test_text_is_one_based_in_files_and_frames(cohort, write_file):
    table = "chrom,start,end\n" + "".join(f"1,{start + 1},{end}\n" for start, end in INTERVALS)
    assert_regions_equal_segments(cohort, write_file("regions.csv", table))
    assert_regions_equal_segments(
        cohort, pl.DataFrame({"locus": [f"chr1:{start + 1}-{end}" for start, end in INTERVALS]})
    )


def test_zero_based_option_overrides_the_frame_convention(cohort):
    one_based = cohort.calls.with_columns(pl.col("start") + 1)
    assert_frame_equal(ingest_cohort(one_based, SAMPLES, zero_based=False).calls, cohort.calls)


@pytest.mark.parametrize("file_format", ["tsv", "parquet"])
def test_simulated_frames_and_files_mean_the_same_bases(tmp_path, file_format):
    tables = cnvscale.simulate(tmp_path, people=1000, format=file_format)
    cohort = ingest_cohort(tables["calls"], tables["samples"])
    assert_frame_equal(ingest_cohort(tmp_path / f"calls.{file_format}", tables["samples"]).calls, cohort.calls)
    for truth in (tables["truth"], tmp_path / f"truth.{file_format}"):
        regions = cnvscale.scan(cohort, trait="disease", regions=truth, permutations=0).regions
        assert set(regions["start", "end"].rows()) == set(tables["truth"]["start", "end"].rows())
