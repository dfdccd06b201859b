"""`scan` with the exact test: counts, denominators, trait codes and invalid input."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import cnvscale
from cnvscale import InputError
from tests.support import plink
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort, simulate_cohort
from tests.support.writers import PLINK_CHROM, write_fam


def approximate_fisher_p(*table):
    return pytest.approx(stats.fisher_exact(np.reshape(table, (2, 2)), "greater").pvalue, rel=1e-9)


def run_scan(calls, samples, **options):
    defaults = {"trait": "disease", "permutations": 100, "one_sided": not options.get("two_sided")}
    return cnvscale.scan(ingest_cohort(calls, samples), **defaults | options)


def test_known_signals_in_the_autism_cohort(autism):
    segments = cnvscale.scan(autism, trait="Condition").segments
    counts = ["case_carriers", "control_carriers", "p"]
    deletion = segments.filter(chrom="15", start=28_773_343, type="DEL").select(counts).row(0)
    duplication = segments.filter(chrom="X", start=62_357_809, type="DUP").select(counts).row(0)
    assert deletion == (10, 0, pytest.approx(3.169e-4, rel=1e-3))
    assert duplication == (24, 2, pytest.approx(1.198e-8, rel=1e-3))


@pytest.mark.parametrize("call_type", ["DEL", "DUP"])
def test_counts_equal_plink_at_every_marker(autism, find_program, tmp_path, call_type):
    # PLINK counts calls, so a sample's overlapping calls are merged for it first.
    keys = ["sample_id", "chrom"]
    starts_run = (pl.col("start") > pl.col("end").cum_max().shift().over(keys)).fill_null(True)
    calls = autism.calls.filter(type=call_type).sort(*keys, "start")
    merged = calls.group_by(*keys, "type", run=starts_run.cum_sum()).agg(pl.min("start") + 1, pl.max("end"))
    prefix = tmp_path / "autism"
    plink.write_cnv_fileset(find_program("plink1"), merged, prefix)
    write_fam(autism.samples, "Condition", prefix.with_suffix(".fam"))
    plink.run_plink(
        find_program("plink1"), "--cfile", prefix, f"--cnv-{call_type.lower()}", "--allow-no-sex", "--out", prefix
    )
    markers = plink.read_report(prefix.with_suffix(".cnv.summary")).cast(dict.fromkeys(["BP", "AFF", "UNAFF"], int))

    segments = cnvscale.scan(autism, trait="Condition", permutations=0).segments.filter(type=call_type)
    covering = markers.join(segments.with_columns(CHR=PLINK_CHROM), on="CHR").filter(
        pl.col("start") < pl.col("BP"), pl.col("BP") <= pl.col("end")
    )
    actual = markers.join(covering, on="SNP", how="left").fill_null(0)
    assert actual.height == markers.height > 5000
    assert actual.select("case_carriers", "control_carriers").rows() == actual.select("AFF", "UNAFF").rows()


def test_finds_causal_regions_and_not_batch_artefacts():
    cohort, tables = simulate_cohort(people=10_000, batches=3, artefacts=4, cores=4, core_carriers=150, seed=1)

    def find_significant_kinds(**options):
        hits = cnvscale.scan(cohort, trait="disease", permutations=1000, **options).segments
        both = tables["truth"].join(hits.filter(pl.col("p_fwer") <= 0.05), on=["chrom", "type"])
        hit = both.filter(pl.col("start") < pl.col("end_right"), pl.col("start_right") < pl.col("end"))
        return sorted(hit.unique(["chrom", "start"])["kind"])

    assert find_significant_kinds() == ["causal"] * 4
    assert "artefact" in find_significant_kinds(strata="none")


@pytest.mark.parametrize("batches", [1, 3])
def test_family_wise_error_rate_of_the_exact_test_is_five_percent(batches):
    tables = cnvscale.simulate(people=3000, calls_per_person=5, hot_spots=100, cores=0, batches=batches, artefacts=3)
    samples, rng = tables["samples"], np.random.default_rng(batches)
    rate = np.where(samples["batch"] == "batch1", 0.7, 0.2) if batches > 1 else 0.3
    traits = {f"t{index}": (rng.random(3000) < rate).astype(int) for index in range(200)}
    results = run_scan(tables["calls"], samples.with_columns(**traits), trait=list(traits), permutations=499)
    min_p = results.segments.group_by("trait").agg(pl.min("p_fwer"))["p_fwer"]
    assert 4 <= (min_p <= 0.05).sum() <= 18
    assert stats.kstest(min_p, "uniform").pvalue > 0.001


def test_p_fwer_of_one_common_cnv_is_its_p():
    carriers = [*range(20_250), *range(40_000, 60_000)]
    samples = create_samples(80_000, disease=[1] * 40_000 + [0] * 40_000)
    (row,) = run_scan(create_carrier_calls(carriers), samples, permutations=10_000).segments.iter_rows(named=True)
    assert row["p"] == approximate_fisher_p(20_250, 20_000, 19_750, 20_000)
    assert row["p_fwer"] == pytest.approx(row["p"], abs=0.007)


def test_two_overlapping_deletions_make_one_carrier():
    calls = create_calls(("p0", "1", 1001, 5000, "DEL"), ("p0", "1", 3001, 9000, "DEL"), ("p1", "1", 3001, 9000, "DUP"))
    segments = run_scan(calls, create_samples(4, disease=[1, 1, 0, 0])).segments
    assert segments.select("type", "start", "end", "carriers").rows() == [
        ("DEL", 1000, 9000, 1),
        ("DUP", 3000, 9000, 1),
    ]


def test_x_is_stratified_by_sex_and_y_is_tested_in_males():
    sex = ["M"] * 10 + ["F"] * 10 + [None] * 4
    disease = [1] * 6 + [0] * 4 + [1] * 2 + [0] * 8 + [1] * 4
    carriers = [0, 1, 2, 20]
    calls = pl.concat(
        create_carrier_calls(carriers + [10] * (chrom == "Y"), chrom, 5_000_001, 5_100_000) for chrom in "1XY"
    )
    rows = (
        run_scan(calls, create_samples(24, sex=sex, disease=disease)).segments.select("chrom", "carriers", "p").rows()
    )
    assert rows == [
        ("1", 4, approximate_fisher_p(4, 0, 8, 12)),
        ("X", 3, approximate_fisher_p(3, 0, 3, 4)),
        ("Y", 3, approximate_fisher_p(3, 0, 3, 4)),
    ]


def test_missing_value_excludes_a_sample_from_that_trait_only():
    _, tables = simulate_cohort(people=1500, traits=2, seed=2)
    calls, samples = tables["calls"], tables["samples"]
    with_missing = samples.with_columns(disease_1=pl.when(pl.col("age") < 60).then("disease_1"))
    younger = samples.filter(pl.col("age") < 60)
    both = run_scan(calls, with_missing, trait="disease_1,disease_2").segments
    alone = run_scan(calls.join(younger, "sample_id", "semi"), younger, trait="disease_1").segments
    assert_frame_equal(both.filter(trait="disease_1"), alone)
    assert_frame_equal(both.filter(trait="disease_2"), run_scan(calls, samples, trait="disease_2").segments)


def test_results_depend_on_the_seed_and_not_on_threads_or_row_order():
    cohort, tables = simulate_cohort(people=2000, batches=2)
    options = {"trait": "disease", "permutations": 3000, "one_sided": False}
    one = cnvscale.scan(cohort, threads=1, **options).segments
    shuffled = (tables[name].sample(fraction=1, shuffle=True, seed=1) for name in ("calls", "samples"))
    assert_frame_equal(one, run_scan(*shuffled, threads=2, **options).segments, check_exact=True)
    assert not one.equals(cnvscale.scan(cohort, seed=1, **options).segments)


def test_without_permutations_p_fwer_is_bonferroni_over_distinct_carrier_sets():
    calls = pl.concat(
        [create_carrier_calls(range(5)), create_carrier_calls(range(5), "2"), create_carrier_calls([9], "3")]
    )
    segments = run_scan(calls, create_samples(20, disease=[1] * 8 + [0] * 12), permutations=0).segments
    assert segments["p_fwer"].to_list() == pytest.approx([2 * segments["p"][0]] * 2 + [1])


def test_scan_finds_a_protective_cnv_by_default():
    cohort = ingest_cohort(create_carrier_calls(range(30, 50)), create_samples(60, disease=[1] * 30 + [0] * 30))
    results = cnvscale.scan(cohort, trait="disease", permutations=100)
    assert results.segments.equals(cnvscale.scan(cohort, trait="disease", permutations=100, two_sided=True).segments)
    assert cnvscale.scan(cohort, trait="disease", one_sided=True).segments["p"].item() == 1
    assert cnvscale.peaks(cohort, trait="disease").peaks.is_empty()
    assert results.segments["p"].item() == pytest.approx(stats.fisher_exact([[0, 20], [30, 10]]).pvalue)
    assert results.segments["p_fwer"].item() == 1 / 101


@pytest.mark.parametrize(
    ("case", "control"),
    [("1", "0"), ("2", "1"), ("Case", "control"), ("YES", "no"), ("true", "FALSE"), ("1.0", "0.0"), ("ASD", "Control")],
)
@pytest.mark.parametrize("missing", ["NA", "", "-9"])
def test_decodes_common_trait_codes(write_file, case, control, missing):
    values = [case] * 3 + [control] * 4 + [missing]
    samples = write_file("s.csv", "id,disease\n" + "".join(f"p{index},{value}\n" for index, value in enumerate(values)))
    results = run_scan(create_carrier_calls([0, 1, 7]), samples)
    assert results.segments["p"].item() == approximate_fisher_p(2, 0, 1, 4)
    assert results.traits.select("case_value", "cases", "controls").row(0) == (case.removesuffix(".0"), 3, 4)


@pytest.mark.parametrize(
    ("values", "options", "counts", "controls"),
    [
        ("ASD SCZ None None None", {"case": "ASD,SCZ"}, (2, 3), "'None'"),
        ("ASD ASD None None None", {}, (2, 3), "'None'"),
        ("+ + - - -", {}, (2, 3), "'-'"),
        ("yes yes no no -", {}, (2, 2), "'no'"),
        ("1 0 0 -1 -3", {"case": 1, "control": 0}, (1, 2), "'0'"),
    ],
)
def test_infers_control_codes(caplog, values, options, counts, controls):
    with caplog.at_level("INFO", "cnvscale"):
        results = run_scan(create_carrier_calls([0]), create_samples(5, disease=values.split()), **options)
    assert results.traits.select("cases", "controls").row(0) == counts
    assert f"controls (coded {controls})" in caplog.text


def test_a_case_value_need_not_be_in_every_trait():
    samples = create_samples(4, a=["ASD", "no", "no", "no"], b=["SCZ", "SCZ", "no", "no"])
    assert run_scan(create_carrier_calls([0]), samples, trait="a,b", case="ASD,SCZ").traits["cases"].to_list() == [1, 2]


def test_sex_column_is_found_by_its_input_heading():
    samples = create_samples(8, disease=[1, 1, 0, 0] * 2, Gender=["M", "F"] * 4)
    assert run_scan(create_carrier_calls([0]), samples, covariates="Gender").traits["covariates"].item() == "sex"


def test_ambiguous_codes_need_case_and_control():
    samples = create_samples(6, disease=[2, 2, 1, 1, 1, 0])
    with pytest.raises(InputError, match="0, 1 and 2, which is ambiguous"):
        run_scan(create_carrier_calls([0]), samples)
    assert run_scan(create_carrier_calls([0]), samples, case=2, control=1).traits.select("cases", "controls").row(
        0
    ) == (
        2,
        3,
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"disease": [0, 0, 0, 0]}, {}, "has no cases"),
        ({"disease": [1, 1, None, 1]}, {}, "has no controls"),
        ({"diseases": [1, 1, 0, 0]}, {}, "Did you mean 'diseases'"),
        ({"disease": ["a", "b", "c", "a"]}, {}, "Say which are cases"),
        ({"disease": [1, 1, 0, 0], "Array": ["a", "a", "b", "b"]}, {}, "No stratum of Array has both"),
        ({"disease": [1, 1, 0, 0]}, {"strata": "site"}, "stratum 'site' is not a sample column"),
        ({"disease": [1, 1, 0, 0]}, {"permutations": -1}, "--permutations cannot be '-1'"),
        ({"disease": [1, 1, 0, 0]}, {"permutations": 18}, "Pass --permutations 19 or more"),
        ({"disease": [1, 1, 0, 0]}, {"alpha": 0.001}, "Pass --permutations 999 or more"),
        ({"disease": ["ASD", "SCZ", "no", "no"]}, {"case": "ASD,SZC"}, "--case names 'SZC', which no sample has"),
        ({"disease": ["ASD", "SCZ", "no", "no"]}, {"control": "no,SZC"}, "--control names 'SZC', which no sample has"),
        ({"disease": [1, 0, -1, -3]}, {"case": 1}, "Name those that do with --control"),
        ({"disease": [1, 0, -1, -3]}, {"control": 0}, "Name those that do with --case"),
        ({"disease": ["Yes", "No", "Do not know", "No"]}, {"case": "yes"}, "Name those that do with --control"),
        ({"disease": ["ASD", "control", "None", "ASD"]}, {"case": "ASD"}, "Name those that do with --control"),
        (
            {"disease": [1, 1, 0, 0], "iq": [1, 5, 9, 19]},
            {"trait": "iq", "case": 1},
            "'iq' also has the values",
        ),
        ({"disease": [1, 1, 0, 0]}, {"permutation": 5}, "Did you mean 'permutations'"),
    ],
)
def test_invalid_input_writes_nothing(tmp_path, columns, options, message):
    with pytest.raises(InputError, match=message):
        run_scan(create_carrier_calls([0]), create_samples(4, **columns), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_data_frames_need_no_cohort():
    calls, samples = create_carrier_calls([0, 1]).to_pandas(), create_samples(5, disease=[1, 1, 0, 0, 0]).to_arrow()
    assert cnvscale.scan(calls=calls, samples=samples, build="hg38", trait="disease").segments[
        "p"
    ].item() == approximate_fisher_p(2, 0, 0, 3)


def test_calls_of_untested_samples_give_an_empty_table():
    results = run_scan(create_carrier_calls([0], "X"), create_samples(4, disease=[1, 1, 0, 0]))
    assert results.segments.is_empty()
    assert results.traits["tests"].item() == 0
