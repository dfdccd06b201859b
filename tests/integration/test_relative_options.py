"""What each command does with relatives, under `--relatives`, `--kinship` and `--max-kinship`."""

import numpy as np
import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.options.analysis import ScanOptions
from cnvscale.options.learning import DeepOptions, ScoreOptions
from cnvscale.pipeline.cohort import load_cohort
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.studies import Study

FALLBACK_STEP = "--max-kinship 0.0884 (deep cannot model relatives)"
TWINS = pl.DataFrame({"ID1": ["p0"], "ID2": ["p3"], "Kinship": [0.5]})


def create_trios(parent_status):
    """Return 60 trios, each with its affected child last."""
    fathers, mothers = ([f"p{index - offset}" if index % 3 == 2 else "0" for index in range(180)] for offset in (2, 1))
    return create_samples(180, father_id=fathers, mother_id=mothers, disease=[parent_status, parent_status, 1] * 60)


def ingest_samples(samples):
    return ingest_cohort(create_carrier_calls(range(samples.height)), samples)


@pytest.fixture(scope="module")
def trios():
    return ingest_samples(create_trios(0))


@pytest.mark.parametrize(
    ("options", "is_modeled", "last_step"),
    [
        ({}, True, ("--min-length 1000", 180)),
        ({"relatives": "model", "kinship": TWINS}, True, ("--min-length 1000", 180)),
        ({"relatives": "ignore", "kinship": TWINS}, False, ("--min-length 1000", 180)),
        ({"relatives": "remove", "kinship": None}, False, ("--max-kinship 0.0884", 120)),
        ({"max_kinship": 0.0884}, False, ("--max-kinship 0.0884", 120)),
        ({"max_kinship": 0.3, "kinship": TWINS}, False, ("--max-kinship 0.3", 179)),
        ({"max_kinship": 0.01, "kinship": TWINS.with_columns(Kinship=0.015)}, False, ("--max-kinship 0.01", 119)),
    ],
)
def test_modes(trios, options, is_modeled, last_step):
    cohort = load_cohort(trios, ScanOptions.from_keywords(trait="disease", **options))
    assert (cohort.design.families is not None) == is_modeled
    assert cohort.qc.select("step", "people").row(-1) == last_step


@pytest.mark.parametrize("mode", ["model", "ignore"])
def test_max_kinship_is_only_for_removal(trios, mode):
    with pytest.raises(InputError, match="--max-kinship has no effect without --relatives remove"):
        cnvscale.scan(trios, trait="disease", relatives=mode, max_kinship=0.0884)


def test_relatives_that_fail_qc_are_not_modeled():
    samples = create_trios(0).with_columns(LRR_SD="disease")
    options = ScanOptions.from_keywords(trait="disease", max_lrr_sd=0.3)
    assert load_cohort(ingest_samples(samples), options).design.families is None


def test_giant_family_is_split(caplog):
    ids = create_samples(3000)["sample_id"]
    chain = pl.DataFrame({"ID1": ids[1:], "ID2": ids[:-1], "Kinship": 0.03})
    cohort = load_cohort(ingest_samples(ids.to_frame()), ScanOptions.from_keywords(trait="sex", kinship=chain))
    step, removed_count = cohort.qc.select("step", "people_removed").row(-1)
    assert step == "--relatives model (families split to 50 samples)"
    assert 58 <= removed_count < 120
    assert "families of up to 3,000" in caplog.text
    assert cohort.design.families is not None


@pytest.mark.parametrize(("parent_status", "case_count", "sample_count"), [(None, 60, 180), (0, 40, 80)])
def test_removal_for_deep_retains_the_cases_of_trios(parent_status, case_count, sample_count):
    samples = pl.concat(
        [create_trios(parent_status), create_samples(181, disease=[0] * 181)[-1:]], how="diagonal_relaxed"
    )
    cohort = load_cohort(ingest_samples(samples), DeepOptions.from_keywords(trait="disease"))
    assert cohort.qc.select("step", "people").row(-1) == (FALLBACK_STEP, sample_count + 1)
    assert cohort.snapshot.samples.filter(cohort.design.assayed != 0)["disease"].sum() == case_count


@pytest.mark.parametrize(("options", "count"), [({}, 180), ({"kinship": TWINS}, 179), ({"relatives": "remove"}, 120)])
def test_score_removes_relatives_only_on_request(trios, options, count):
    assert load_cohort(trios, ScoreOptions.from_keywords(results="a", cohort="b", **options)).qc["people"][-1] == count


@pytest.mark.parametrize("is_cohort", [False, True])
def test_paths_removes_relatives_among_the_samples_with_expression(is_cohort):
    rng, ids = np.random.default_rng(0), create_samples(180)["sample_id"]
    parents = {role: [f"{role}{index // 3}" for index in range(180)] for role in ("father", "mother")}
    samples = create_samples(180, **parents, disease=[0, 0, 0, 1, 1, 1] * 30)
    matrix = pl.DataFrame(rng.normal(size=(4, 180)), ids.to_list(), orient="row").insert_column(
        0, pl.Series("gene", [*"ABCD"])
    )
    options = {
        "trait": "disease",
        "expression": matrix.drop(ids.to_list()[::3]),
        "subsample_pairs": 2,
        "permutations": 19,
    }
    cohort = ingest_cohort(create_carrier_calls(range(0, 180, 2)), samples)
    options |= {"cnv": cohort} if is_cohort else {"cnv": matrix, "samples": samples}
    results = cnvscale.paths(**options)
    assert (results.traits["cases"][0], results.traits["controls"][0]) == (30, 30)
    assert any("paths cannot model relatives" in str(row) and 60 in row for row in results.path_inputs.rows())
    assert cnvscale.paths(**options, relatives="ignore").traits["cases"][0] == 60


def test_study_reruns_when_the_id_file_of_a_matrix_changes(tmp_path, write_file, run_cli):
    study = Study(tmp_path, people=300, batches=2).add_batch()
    study.replace_text("permutations = 600", 'permutations = 0\nkinship = "a.grm.sp"\nrelatives = "remove"')
    write_file("a.grm.sp", "0 0 1\n1 0 0.5\n1 1 1\n")
    digests = set()
    for index in (1, 2):
        write_file("a.grm.id", "".join(f"0 {name}\n" for name in study.batches[0]["sample_id"][[0, index]]))
        results = study.run()
        assert results.qc["people_removed"][-1] == 1
        digests |= {
            each.sha256 for each in results.manifest.runs[-1].inputs if (each.role, each.files) == ("kinship", 2)
        }
    assert len(digests) == 2
    assert run_cli("run", study.path).err.count("up to date") == 3
