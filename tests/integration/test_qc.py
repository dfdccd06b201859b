"""QC presets and limits, applied to an ingested cohort."""

import numpy as np
import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.options.analysis import ScanOptions
from cnvscale.pipeline.cohort import load_cohort
from cnvscale.qc.missing import CNV_KEY
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, simulate_cohort
from tests.support.writers import build_vcf_header


def load_with_qc(cohort, **options):
    return load_cohort(cohort, ScanOptions.from_keywords(trait="sex", **options))


def create_qc_calls(sample_indices, start, end, chrom="1", probes=50, quality=30.0, filter=None):
    return create_carrier_calls(sample_indices, chrom, start + 1, end).with_columns(
        probes=probes, quality=quality, filter=pl.lit(filter, pl.String)
    )


def test_array_preset_removes_expected_samples_and_calls_at_each_step(write_file):
    zeros = [0.0] * 300
    samples = create_samples(
        300, LRR_SD=[0.31, *zeros[1:]], BAF_drift=[0.0, 0.02, *zeros[2:]], WF=[0.0, 0.0, -0.06, None, *zeros[4:]]
    )
    calls = pl.concat(
        [
            create_qc_calls([0, 1, 2, 3], 0, 60_000),
            *(create_qc_calls([4], index * 10**6, index * 10**6 + 60_000, "2") for index in range(201)),
            create_qc_calls([5], 0, 30_000, "3", probes=6),  # These two pass only after joining.
            create_qc_calls([5], 40_000, 70_000, "3", probes=6, quality=5.0),
            create_qc_calls([6], 0, 60_000, "4", probes=9),
            create_qc_calls([6], 0, 60_000, "5", quality=9.0),
            create_qc_calls([6], 0, 49_999, "6"),
            create_qc_calls([7], 0, 100_000, "7"),
            create_qc_calls([8], 1000, 101_000, "7"),
            create_qc_calls([9], 0, 100_000, "8"),
            create_qc_calls([10, 11, 12], 0, 100_000, "9"),
            create_qc_calls([13], 0, 900_000, "9"),
        ]
    )
    loaded = load_with_qc(
        ingest_cohort(calls, samples),
        qc="array",
        blacklist=write_file("bad.bed", "chr7\t0\t30000\nchr7\t20000\t51000\nchr8\t0\t100000\nchrUn\t0\t9\n"),
        spare=write_file("known.tsv", "chr\tstart\tend\n8\t1\t100000\n"),
        relatives="remove",
        kinship=write_file(
            "king.kin0", "FID1\tID1\tFID2\tID2\tKinship\n0\tp3\t0\tp13\t0.25\n0\tp5\t0\tp8\t0.05\n0\tp0\t0\tp9\t0.5\n"
        ),
    )
    assert loaded.qc.select("step", "people_removed", "calls_removed").rows() == [
        ("rows read", 0, 0),
        ("--max-lrr-sd 0.3", 1, 1),
        ("--max-baf-drift 0.01", 1, 1),
        ("--max-waviness 0.05", 1, 1),
        ("--max-calls 200", 1, 201),
        ("--join-gap 0.2", 0, 1),
        ("--min-probes 10", 0, 1),
        ("--min-quality 10", 0, 1),
        ("--min-length 50000", 0, 1),
        ("--blacklist", 0, 1),
        ("--max-frequency 0.01", 0, 3),
        ("--max-kinship 0.0884", 1, 1),
    ]
    assert sorted(loaded.samples["sample_id"].gather(loaded.calls["sample_index"])) == ["p13", "p5", "p8", "p9"]
    assert np.count_nonzero(loaded.design.assayed) == 295


def test_failed_call_is_not_joined_and_singleton_passes_frequency_filter():
    calls = pl.concat([create_qc_calls([0], 0, 5000), create_qc_calls([0], 4000, 900_000, filter="LowQual")])
    loaded = load_with_qc(ingest_cohort(calls, create_samples(10)), qc="sequencing")
    assert loaded.calls.select("start", "end").rows() == [(0, 5000)]


def test_missing_column_skips_preset_limit_but_rejects_explicit_limit(caplog):
    cohort = ingest_cohort(create_carrier_calls([0], end=20_000), create_samples(3))
    assert load_with_qc(cohort, qc="array", min_length=0).calls.height == 1
    assert "Skipped --max-lrr-sd" in caplog.text
    for option in ("max_lrr_sd", "min_probes"):
        with pytest.raises(InputError, match="cannot be applied"):
            load_with_qc(cohort, **{option: 1})


def test_qc_is_independent_of_trait_and_does_not_modify_stored_calls():
    cohort, tables = simulate_cohort(people=2000, traits=2, common_cnvs=2)
    first, second = (
        cnvscale.scan(cohort, trait=name, qc="array", permutations=0) for name in ("disease_1", "disease_2")
    )
    assert first.qc.equals(second.qc)
    assert first.qc["calls"][0] - first.qc["calls_removed"].sum() == first.qc["calls"][-1] < cohort.calls.height
    assert cohort.open_latest().calls.height == tables["calls"].height


def test_rejects_kinship_table_with_missing_coefficient(write_file):
    with pytest.raises(InputError, match="no value under Kinship"):
        load_with_qc(
            ingest_cohort(create_carrier_calls([0], end=20_000), create_samples(3)),
            kinship=write_file("a.csv", "ID1,ID2,Kinship\np0,p1,NA\n"),
        )


def test_typed_blacklist_and_spared_rows_apply_only_to_their_type(write_file):
    calls = pl.concat(create_carrier_calls([0], chrom, type=name) for chrom in "123" for name in ("DEL", "DUP"))
    loaded = load_with_qc(
        ingest_cohort(calls, create_samples(3)),
        blacklist=write_file("SD.DUP.bed", "1\t0\t90000\tloss\n2\t0\t90000\t.\n3\t0\t90000\t.\n"),
        spare=write_file("known.DEL.bed", "2\t0\t90000\n"),
    )
    assert sorted(loaded.calls.select("chrom", "duplication").rows()) == [(0, True), (1, False)]


@pytest.mark.parametrize(
    ("preset", "defect"),
    [
        ("sequencing", {"quality": 5.0}),
        ("sequencing", {"filter": "LowQual"}),
        ("array", {"quality": 5.0}),
        ("array", {"probes": 9}),
        ("array", {"end": 49_000}),
    ],
)
def test_common_cnv_does_not_become_rare_through_a_call_filter(preset, defect):
    interval = {"start": 0, "end": 60_000}
    calls = [
        create_qc_calls([0], **interval),
        create_qc_calls(range(1, 38), **interval | defect),
        create_qc_calls([0], **interval, chrom="2"),
    ]
    assert load_with_qc(ingest_cohort(pl.concat(calls), create_samples(78)), qc=preset).calls["chrom"].to_list() == [1]


def test_rare_cnv_survives_unrelated_failed_calls():
    calls = [
        create_qc_calls([0], 0, 60_000),
        create_qc_calls([0], 1000, 60_000, filter="LowQual"),  # The same carrier.
        create_qc_calls(range(1, 30), 0, 20_000, filter="LowQual"),  # Another CNV.
        create_qc_calls(range(30, 60), 0, 60_000, quality=5.0),  # Samples that fail QC.
    ]
    samples = create_samples(100, LRR_SD=[0.1] * 30 + [0.9] * 30 + [0.1] * 40)
    loaded = load_with_qc(ingest_cohort(pl.concat(calls), samples), qc="sequencing", max_lrr_sd=0.3)
    assert loaded.calls.select("start", "end").rows() == [(0, 60_000)]


def test_sequencing_preset_keeps_no_common_cnv_of_a_public_vcf(public_data):
    directory = public_data / "calls/gatk-sv"
    files = directory / "ref_panel_1kg.cleaned.gatk.chr22_chrY.vcf.gz", directory / "1KGP_2504_and_698_with_GIAB.ped"
    cohort = ingest_cohort(*files, build="hg38")
    carrier_counts = load_with_qc(cohort, min_length=0, max_missing=1).calls.group_by(CNV_KEY).len()
    retained = load_with_qc(cohort, qc="sequencing").calls.join(carrier_counts, CNV_KEY)
    assert retained.height > 20
    assert retained["len"].max() <= 2  # The second carrier's call is part of a longer one after joining.


def write_missing_genotypes(write_file, *records):
    """Write 1,000 samples, carriers first. A record is (start, length, filter, carrier count, missing count)."""
    lines = [
        f"1\t{start}\t.\tN\t<DEL>\t30\t{filters}\tEND={start + length}\tGT\t"
        + "\t".join(["0/1"] * carriers + ["0/0"] * (1000 - carriers - missing) + ["./."] * missing)
        for start, length, filters, carriers, missing in records
    ]
    return write_file("a.vcf", build_vcf_header([f"p{index}" for index in range(1000)]) + "\n".join(lines) + "\n")


def test_missing_runs_follow_the_sample_and_cnv_filters(write_file):
    vcf = write_missing_genotypes(
        write_file,
        (100_000, 5000, "PASS", 5, 400),
        (200_000, 5000, "PASS", 7, 400),  # Above 1% of the genotyped samples only.
        (300_000, 500, "PASS", 1, 10),
        (400_000, 5000, "LowQual", 1, 10),
        (500_000, 5000, "PASS", 1, 10),
    )
    cohort = ingest_cohort(vcf, create_samples(1000, LRR_SD=[0.1] * 999 + [0.9]))
    blacklist = write_file("a.bed", "1\t490000\t510000\n")
    loaded = load_with_qc(cohort, qc="sequencing", max_lrr_sd=0.3, blacklist=blacklist)
    assert loaded.missing_runs["start"].to_list() == [100_000] * 399
    assert loaded.calls["start"].to_list() == [100_000] * 5
    assert loaded.missing_runs.schema == loaded.calls.select(loaded.missing_runs.columns).schema


def test_missing_rate_filters_only_on_request(write_file):
    vcf = write_missing_genotypes(write_file, (100_000, 5000, "PASS", 1, 400), (200_000, 5000, "PASS", 1, 20))
    cohort = ingest_cohort(vcf, create_samples(1000))
    assert load_with_qc(cohort).calls.height == load_with_qc(cohort, max_missing=0.4).calls.height == 2
    loaded = load_with_qc(cohort, max_missing=0.02)
    assert {*loaded.calls["start"], *loaded.missing_runs["start"]} == {200_000}
