"""Ingest with a chain file."""

import gzip

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import (
    count_outcomes,
    create_carrier_calls,
    create_samples,
    get_missing_runs,
    get_stored_calls,
    ingest_cohort,
)
from tests.support.writers import build_vcf_header

CHAIN = """chain 9 chr1 247249719 + 0 41000 chr1 249250621 + 500 61500 1
10000 1000 1000
10000 0 20000
20000

chain 9 chr1 247249719 + 50000 60000 chr2 243199373 + 0 10000 2
10000

chain 9 chr1 247249719 + 70000 80000 chr1 249250621 - 0 10000 3
10000
"""


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (1001, 9000, ("1", 1500, 9500)),
        (5001, 15_000, ("1", 5500, 15_500)),
        (5001, 10_400, ("1", 5500, 10_500)),
        (50_001, 60_000, ("2", 0, 10_000)),
        (15_001, 25_000, "resized by liftover"),
        (30_001, 55_000, "split by liftover"),
        (71_001, 72_000, "flipped by liftover"),
        (10_001, 11_000, "not in the new build"),
        (90_001, 99_000, "not in the new build"),
    ],
)
def test_interval_is_lifted_or_counted_with_failure_reason(write_file, start, end, expected):
    cohort = ingest_cohort(
        create_carrier_calls([0], "1", start, end), create_samples(1), build="hg18", chain=write_file("a.chain", CHAIN)
    )
    assert cohort.build.name == "GRCh37"
    assert (get_stored_calls(cohort, "chrom", "start", "end") or list(count_outcomes(cohort))) == [expected]


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (1001, 9000, []),
        (5001, 25_000, [("1", 41_500, 45_500), ("1", 5500, 21_500)]),
        (30_001, 55_000, [("1", 50_500, 61_500), ("2", 0, 5000)]),
        (71_001, 72_000, [("1", 249_248_621, 249_249_621)]),
        (10_001, 11_000, []),
        (90_001, 99_000, []),
    ],
)
def test_dropped_call_is_missing_where_its_bases_map(write_file, start, end, expected):
    calls = create_carrier_calls([1], "1", start, end, "DUP").with_columns(filter=pl.lit("LowQual"))
    cohort = ingest_cohort(calls, create_samples(2), build="hg18", chain=write_file("a.chain", CHAIN))
    assert get_missing_runs(cohort) == [("p1", *interval, "DUP", "LowQual") for interval in expected]


def test_missing_genotypes_are_lifted_like_calls(write_file):
    records = "".join(
        f"1\t{start}\t.\tN\t<DEL>\t.\t.\tEND={start + 8000}\tGT\t0/1\t./.\t0/0\n" for start in (1000, 17_000)
    )
    path = write_file("a.vcf", build_vcf_header(["p0", "p1", "p2"]) + records)
    cohort = ingest_cohort(path, create_samples(3), build="hg18", chain=write_file("a.chain", CHAIN))
    fragments = [
        (sample_id, *interval) for sample_id in ("p0", "p1") for interval in ((17_500, 21_500), (41_500, 45_500))
    ]
    assert sorted(get_missing_runs(cohort, "sample_id", "start", "end")) == sorted([("p1", 1500, 9500), *fragments])


def test_ingest_of_another_build_requires_a_valid_chain(write_file, tmp_path):
    ingest_cohort(create_carrier_calls([0], "1", 1501, 9500), create_samples(1), tmp_path / "cohort")
    second_batch = create_carrier_calls([1], "1", 1001, 9000), create_samples(2), tmp_path / "cohort"
    with pytest.raises(InputError, match="--chain file from NCBI36 to GRCh37"):
        ingest_cohort(*second_batch, build="hg18")
    with pytest.raises(InputError, match="lifts from NCBI36 to GRCh37, but --build is GRCh38"):
        ingest_cohort(*second_batch, build="hg38", chain=write_file("a.chain", CHAIN))
    with pytest.raises(InputError, match="cut off"):
        ingest_cohort(*second_batch, build="hg18", chain=write_file("a.chain", CHAIN[:-3]))
    cohort = ingest_cohort(*second_batch, build="hg18", chain=write_file("a.chain", CHAIN))
    assert get_stored_calls(cohort, "start") == [(1500,), (1500,)]


def test_lifted_real_calls_match_independently_lifted_endpoints(public_data, autism):
    chain = public_data / "reference/chains/hg18ToHg19.over.chain.gz"
    blocks = []
    for fields in map(str.split, gzip.decompress(chain.read_bytes()).decode().splitlines()):
        if fields[:1] == ["chain"]:
            chrom, old, new = fields[2][3:], int(fields[5]), int(fields[10])
        elif fields:
            size, old_gap, new_gap = map(int, [*fields, 0, 0][:3])
            blocks.append((chrom, old, old + size, new - old))
            old, new = old + size + old_gap, new + size + new_gap
    blocks = pl.DataFrame(blocks, ["chrom", "first", "stop", "shift"], orient="row").sort("first")

    calls = autism.calls.with_columns(genes=pl.int_range(pl.len()).cast(pl.String))
    lifted = ingest_cohort(calls, autism.samples.select("sample_id", "sex"), build="hg18", chain=chain, zero_based=True)
    assert lifted.calls.height > 0.97 * calls.height
    paired = calls.join(lifted.calls, on="genes", suffix="_new")
    for column, offset in (("start", 0), ("end", 1)):
        ends = paired.with_columns(base=pl.col(column) - offset).sort("base")
        aligned = ends.join_asof(blocks, left_on="base", right_on="first", by="chrom", check_sortedness=False)
        aligned = aligned.filter(pl.col("base") < pl.col("stop"))
        assert aligned.height > 0.99 * paired.height
        assert (aligned[column] + aligned["shift"]).equals(aligned[f"{column}_new"])


def test_unmapped_calls_cause_no_false_association(write_file, tmp_path):
    """A third of each ingest batch carry a deletion, and the lifted batch is mostly controls."""
    samples = create_samples(600, disease=[1] * 270 + [0] * 30 + [1] * 30 + [0] * 270)
    ingest_cohort(create_carrier_calls(range(0, 300, 3), "1", 90_001, 99_000), samples[:300], tmp_path / "cohort")
    unmapped_calls = create_carrier_calls(range(300, 600, 3), "1", 90_001, 99_000)
    cohort = ingest_cohort(
        unmapped_calls, samples, tmp_path / "cohort", build="hg18", chain=write_file("a.chain", CHAIN)
    )
    assert cohort.samples["lifted_from"].value_counts().sort("lifted_from").rows() == [(None, 300), ("NCBI36", 300)]
    default, pooled = (
        cnvscale.scan(cohort, trait="disease", strata=strata).segments["p"].item() for strata in (None, "none")
    )
    assert default > 0.3 > 1e-15 > pooled


@pytest.mark.parametrize("lifted_first", [True, False])
def test_reingested_carriers_do_not_form_a_stratum(write_file, tmp_path, lifted_first):
    samples, calls = (
        create_samples(200, disease=[1] * 100 + [0] * 100),
        create_carrier_calls(range(30), "1", 1001, 9000),
    )
    lifted = {"build": "hg18", "chain": write_file("a.chain", CHAIN)}
    for options in (lifted, {}) if lifted_first else ({}, lifted):
        cohort = ingest_cohort(calls, samples, tmp_path / "cohort", replace=True, **options)
    assert cnvscale.scan(cohort, trait="disease").segments["p"].item() < 1e-9
