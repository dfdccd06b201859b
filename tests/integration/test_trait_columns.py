"""Default strata, `--missing-values` and site codes, through the commands."""

import logging

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, to_one_based

SAMPLE_COUNT = 960
INDEX = np.arange(SAMPLE_COUNT)
PLATE, WELL = np.divmod(INDEX, 96)
RNG = np.random.default_rng(0)
IS_CARRIER = RNG.random(SAMPLE_COUNT) < 0.08
DISEASE = (RNG.random(SAMPLE_COUNT) < np.where(IS_CARRIER | (PLATE == 0), 0.85, 0.25)).astype(int)
HEIGHT = RNG.normal(170, 10, SAMPLE_COUNT).round(1)
CODED_HEIGHT = np.select([INDEX % 20 == 0, INDEX % 50 == 1], [-1, -3], HEIGHT)
# Chromosome 1 has a true locus, and chromosome 2 an artefact of the plate that has the most cases.
CALLS = pl.concat([create_carrier_calls(INDEX[IS_CARRIER]), create_carrier_calls(INDEX[:96:2], "2")])


def create_table(**columns):
    return create_samples(SAMPLE_COUNT, **{"disease": DISEASE} | columns)


def run_scan(columns, trait="disease", **options):
    return cnvscale.scan(ingest_cohort(CALLS, create_table(**columns)), trait=trait, permutations=0, **options)


def run_paths(columns, **options):
    samples = create_table(**columns)
    values = np.random.default_rng(0).normal(size=(4, SAMPLE_COUNT))
    matrix = pl.DataFrame(values, list(samples["sample_id"]), orient="row").insert_column(0, pl.Series("id", [*"ABCD"]))
    options = {"trait": "disease", "subsample_pairs": 2, "permutations": 19} | options
    return cnvscale.paths(cnv=matrix, expression=matrix, samples=samples, **options)


def get_strata(columns, **options):
    return run_scan(columns, **options).traits["strata"].item()


def test_plate_artefact_is_not_a_locus_and_the_true_locus_is():
    columns = {"Genotyping_Plate": [f"P{plate}" for plate in PLATE]}
    assert run_scan(columns).loci.height == 1
    assert run_scan(columns, strata="none").loci.height == 2


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, PLATE) for name in ("genotypingBatch", "Plate ID", "plate2", "genotype.array", "SNPArray", "CHIP")),
        *((name, PLATE % 2) for name in ("batch", "genotyping_chip", "chip_type", "cohort")),
        ("chip", PLATE % 2 + 1),
        ("array_version", PLATE % 2 + 1.1),
        ("PLATFORM", PLATE.astype(float)),
    ],
)
def test_batch_column_is_a_default_stratum(name, values):
    assert get_strata({name: values}) == name


def test_other_columns_are_not_default_strata():
    columns = dict.fromkeys(["low_platelets", "template", "disarray", "CHIP", "birth_cohort"], INDEX % 2) | {
        "has_CHIP": np.array(["Yes", "No", "Do not know"])[INDEX % 3],
        "CHIP_VAF": (INDEX % 3) / 10,
        "CHIP_gene": np.array(["TET2", "DNMT3A"])[INDEX % 2],
    }
    assert get_strata(columns) is None


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("plate_call_rate", 0.97 + INDEX % 3 / 100, "it holds a measurement"),
        ("array_intensity", 1000 + INDEX % 50, "it holds a measurement"),
        ("plate_od", HEIGHT, "it holds a measurement"),
        ("array_barcode", INDEX, "plate x array_barcode splits 960 samples into 960 strata"),
        ("plate_well", WELL, "plate x plate_well splits"),
        ("extraction_batch", WELL // 2, "plate x extraction_batch splits"),
    ],
)
def test_unusable_column_is_reported_and_the_plate_is_kept(caplog, name, values, reason):
    assert get_strata({name: values, "plate": PLATE}) == "plate"
    assert f"{name!r} is not a stratum, as {reason}" in caplog.text


def test_compatible_columns_are_crossed():
    assert get_strata({"chip": INDEX // 12, "plate": PLATE, "cohort": INDEX % 2}) == "chip,plate,cohort"


@pytest.mark.parametrize("run", [run_scan, run_paths])
def test_confounded_plates_stop_the_run(run):
    with pytest.raises(InputError, match=r"No stratum of plate has both .* --strata none"):
        run({"plate": PLATE + 10 * DISEASE})
    columns = {"plate": np.where(INDEX >= 920, 99, PLATE + 10 * DISEASE)}
    with pytest.raises(InputError, match=r"Few samples are in strata of plate .* --strata none"):
        run(columns)
    assert run(columns, strata="plate").traits["strata"].item() == "plate"


def test_quantitative_trait_that_is_constant_on_most_plates_stops_the_run():
    with pytest.raises(InputError, match="Few samples are in strata of plate that have different values"):
        run_scan({"plate": INDEX // 24, "dose": np.where(INDEX < 24, HEIGHT, INDEX // 24)}, "dose")


def test_rare_trait_and_plate_shift_are_not_confounding(caplog):
    columns = {"chip": INDEX // 8, "rare": (INDEX % 300 == 0) * 1, "shifted": HEIGHT + 1000 * PLATE}
    columns["sparse"] = np.where(INDEX % 100 == 0, HEIGHT, 0)
    assert run_scan(columns, "rare,shifted,sparse").traits["strata"].to_list() == ["chip"] * 3
    assert "Few samples" not in caplog.text


def test_confounded_trait_does_not_change_another_trait():
    columns = {"plate": PLATE, "confounded": PLATE % 2}
    assert_frame_equal(run_scan(columns, "*").segments, run_scan(columns).segments)


def test_tested_column_is_not_a_stratum():
    columns = {"batch": PLATE % 2, "icd_growth_plate_fracture": INDEX % 2, "icd_asthma": DISEASE}
    assert run_scan(columns, "icd_*").traits["strata"].to_list() == ["batch", "batch"]
    assert get_strata(columns, trait="batch") == "icd_growth_plate_fracture"
    with pytest.raises(InputError, match="both a trait and a stratum of the other traits"):
        run_scan(columns, "disease,batch")


def test_pattern_does_not_test_batch_columns():
    traits = run_scan({"Plate_ID": PLATE, "array_barcode": INDEX, "CHIP": INDEX % 2}, "*").traits
    assert sorted(traits.select("trait", "strata").rows()) == [("CHIP", "Plate_ID"), ("disease", "Plate_ID")]


def test_batch_covariate_remains_a_stratum():
    columns = {"plate": PLATE - 3, "height": HEIGHT}
    actual = run_scan(columns, covariates="plate,height", missing_values=-1)
    assert actual.traits.select("strata", "dropped_covariates").row(0) == ("plate", "plate")
    assert_frame_equal(actual.segments, run_scan(columns, covariates="height").segments)


@pytest.mark.parametrize(
    ("name", "values", "is_category"),
    [
        ("assessment_centre", 11001 + PLATE, True),
        ("StudySite", 1.0 + PLATE, True),
        ("parasite_load", PLATE, False),
        ("distance_to_center", PLATE, False),
        ("site_latitude", PLATE + 0.5, False),
    ],
)
def test_site_codes_are_categorical(caplog, name, values, is_category):
    caplog.set_level(logging.INFO, "cnvscale")
    actual = run_scan({name: values}, covariates=name).segments
    assert (f"{name!r} is categorical" in caplog.text) == is_category
    expected = run_scan({"other": values}, **{"categorical" if is_category else "covariates": "other"})
    assert_frame_equal(actual, expected.segments)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (CODED_HEIGHT, "-1,-3"),
        (np.array([0, 1, 1, 0, -1, -3])[INDEX % 6], "-1,-3"),
        (np.array([0, 1, -121, -818])[INDEX % 4], "-121,-818"),
        (INDEX % 7 - 1, "-1"),
        (np.select([INDEX < 5, INDEX < 15, INDEX < 50], [-3, -2, -1], INDEX % 8), "-1,-2,-3"),
        (np.where(INDEX < 30, -1 - INDEX % 2, INDEX % 6), "-1,-2"),
        (np.where(INDEX < 30, -1 - INDEX % 3, 5 + INDEX % 30), "-1,-2,-3"),
        (np.where(INDEX < 30, -999, (HEIGHT - 170) / 10), "-999"),
        (np.where(INDEX < 30, -99, INDEX % 7 - 3), "-99"),
    ],
)
def test_negative_codes_stop_the_run(values, codes):
    with pytest.raises(InputError, match=f"trait 'answer' .* --missing-values {codes}\\. .* --missing-values none"):
        run_scan({"answer": values}, "answer")
    is_code = np.isin(values, [int(code) for code in codes.split(",")])
    expected = run_scan({"answer": pl.Series(values).set(pl.Series(is_code), None)}, "answer").segments
    assert_frame_equal(run_scan({"answer": values}, "answer", missing_values=codes).segments, expected)


def test_signed_traits_do_not_stop_the_run():
    columns = {
        "z": (HEIGHT - 170) / 10,
        "change": INDEX % 7 - 3,
        "likert": np.array([-10, -5, 0, 5, 10])[INDEX % 5],
        "negative": -1 - INDEX % 5,
    }
    assert run_scan(columns, list(columns)).traits["people"].to_list() == [SAMPLE_COUNT] * len(columns)


def test_unlisted_code_stops_the_run_until_it_is_declared_real():
    with pytest.raises(InputError, match=r"--missing-values -1,-3\. .* --missing-values -1,none"):
        run_scan({"height": CODED_HEIGHT}, "height", missing_values=-1)
    for missing_values, expected in (("none", 960), ([-1, "none"], 912), ([-1.0, -3.0], 892)):
        assert (
            run_scan({"height": CODED_HEIGHT}, "height", missing_values=missing_values).traits["people"][0] == expected
        )


def test_text_codes_leave_a_numeric_trait():
    text = np.where(CODED_HEIGHT < 0, "Prefer not to answer", HEIGHT.astype(str))
    actual = run_scan({"height": text}, "height", missing_values="prefer not to answer")
    assert_frame_equal(actual.segments, run_scan({"height": CODED_HEIGHT}, "height", missing_values="-1,-3").segments)


@pytest.mark.parametrize("run", [run_scan, run_paths])
def test_codes_apply_to_covariates_and_binary_traits(run):
    columns = {"height": CODED_HEIGHT, "disease": np.where(INDEX % 20 == 2, -818, DISEASE)}
    with pytest.raises(InputError, match=r"covariate 'height' .* --missing-values -818,-1,-3"):
        run(columns, covariates="height", missing_values=-818)
    traits = run(columns, covariates="height", missing_values=[-1, -3, -818]).traits
    assert traits["people"].item() == ((CODED_HEIGHT > 0) & (INDEX % 20 != 2)).sum()


def test_missing_values_parse_on_the_command_line_and_in_a_study(run_cli, write_file, tmp_path):
    write_file("calls.csv", to_one_based(CALLS).write_csv())
    write_file("samples.csv", create_table(height=CODED_HEIGHT).write_csv())
    ingest = 'calls = "calls.csv"\nsamples = "samples.csv"\nbuild = "hg19"'
    scan = 'trait = "height"\npermutations = 0\nmissing_values = [-1, -3]'
    study = write_file("study.toml", f'cohort = "cohort"\nresults = "study"\n[[ingest]]\n{ingest}\n[scan]\n{scan}')
    assert run_cli("run", study).status == 0
    command = ["scan", "cohort", "--trait", "height", "--permutations", "0", "--out"]
    assert run_cli(*command, "space", "--missing-values", "-1,-3").status == 0
    assert run_cli(*command, "equals", "--missing-values=-1,-3").status == 0
    for name in ("study", "space", "equals"):
        assert cnvscale.open_store(tmp_path / name).traits["people"].item() == (CODED_HEIGHT > 0).sum()
