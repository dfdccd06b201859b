"""An analysis of a subgroup equals that of its samples alone, and records no sample ID."""

import logging

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from cnvscale.cli import main
from cnvscale.options.analysis import ScanOptions
from cnvscale.pipeline.cohort import load_cohort
from tests.support import writers
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, to_one_based
from tests.support.studies import Study

SAMPLE_COUNT = 900
CONDITIONS = {
    "sex = 'F'": pl.col("sex") == "female",
    "Clinic <> 'north'": pl.col("clinic") != "north",
    "batch = 'batch_1' or age < 50": (pl.col("batch") == "batch_1") | (pl.col("age") < 50),
}
ANALYSES = [
    ("scan", {"trait": "disease", "max_frequency": 0.02, "max_calls": 6, "permutations": 19}),
    ("scan", {"trait": "measure", "covariates": "age^2*clinic", "relatives": "remove", "permutations": 0}),
    ("scan", {"trait": "disease", "relatives": "model", "permutations": 0}),
    ("burden", {"trait": "disease,measure", "covariates": "clinic", "max_frequency": 0.02}),
    ("peaks", {"trait": "disease", "uncorrected": True, "permutations": 0}),
    ("scan", {"trait": "disease", "exit_time": "age", "permutations": 0}),
]


class Inputs:
    """A simulated cohort, with missing genotypes, relatives, and columns whose coding depends on the subgroup."""

    def __init__(self, directory):
        self.directory, rng, index = directory, np.random.default_rng(0), pl.int_range(pl.len())
        tables = cnvscale.simulate(
            people=SAMPLE_COUNT, calls_per_person=3, hot_spots=20, batches=2, quantitative_traits=1, odds_ratio=20
        )
        clinic = pl.Series(
            rng.choice(["north", "south", "west", None], SAMPLE_COUNT, p=[0.3, 0.3, 0.35, 0.05]).tolist()
        )
        self.samples = tables["samples"].with_columns(
            pl.format("batch_{}", index % 2 + 1).alias("batch"),
            clinic=clinic,
            dose=pl.when(clinic == "north").then(pl.lit("refused")).otherwise((index % 40).cast(pl.String)),
            status=pl.when(clinic == "north").then(pl.lit("unsure")).otherwise(pl.col("disease").cast(pl.String)),
        )
        self.calls, ids = tables["calls"], self.samples["sample_id"]
        self.kinship = pl.DataFrame({"ID1": ids[:200], "ID2": ids[100:300], "Kinship": 0.25})
        self.genotypes = dict(zip(ids, rng.choice(["0/0", "0/1", "./."], len(ids), p=[0.9, 0.02, 0.08]), strict=True))
        self.cohort = self.ingest_samples(self.samples)

    def ingest_samples(self, samples):
        ids, path = samples["sample_id"], self.directory / "calls.vcf"
        fields = ["2\t1000\t.\tN\t<DEL>\t.\tPASS\tEND=9000;SVTYPE=DEL\tGT", *map(self.genotypes.get, ids)]
        path.write_text(writers.build_vcf_header(ids) + "\t".join(fields) + "\n")
        return ingest_cohort([self.calls.join(samples, "sample_id", "semi"), path], samples)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("subgroups"))


def assert_same_results(actual, expected, *excluded_tables):
    assert set(actual) - {"qc"} == set(expected) - {"qc"}
    for table in set(expected) - {"qc", *excluded_tables}:
        assert_frame_equal(actual[table], expected[table])


def run_with_warnings(command, cohort, **options):
    handler, logger = logging.Handler(logging.WARNING), logging.getLogger("cnvscale")
    messages = []
    handler.emit = lambda record: messages.append(record.getMessage())
    logger.addHandler(handler)
    try:
        return getattr(cnvscale, command)(cohort, **options), messages
    finally:
        logger.removeHandler(handler)


@settings(max_examples=5)
@given(st.sampled_from(ANALYSES), st.sampled_from([None, *CONDITIONS]), st.booleans(), st.integers(0, 1000))
@example(ANALYSES[1], "sex = 'F'", True, 0)
@example(ANALYSES[2], None, True, 0)
@example(ANALYSES[3], "Clinic <> 'north'", False, 0)
@example(ANALYSES[4], None, False, 0)
@example(ANALYSES[5], "sex = 'F'", False, 0)
@example(("scan", {"trait": "status", "covariates": "dose", "permutations": 0}), "Clinic <> 'north'", False, 0)
def test_subgroup_equals_an_ingest_of_its_samples(inputs, analysis, where, has_keep, seed):
    (command, options), ids, rng = analysis, inputs.samples["sample_id"], np.random.default_rng(seed)
    options = options | ({"kinship": inputs.kinship} if "relatives" in options else {})
    is_kept, is_removed = rng.random(SAMPLE_COUNT) < (0.8 if has_keep else 1), rng.random(SAMPLE_COUNT) < 0.1
    selection = {
        "where": where or (),
        "keep": ids.filter(is_kept) if has_keep else None,
        "remove": ids.filter(is_removed),
    }
    samples = inputs.samples.filter(CONDITIONS.get(where, True), pl.Series(is_kept & ~is_removed))

    actual, actual_warnings = run_with_warnings(command, inputs.cohort, **options, **selection)
    expected, expected_warnings = run_with_warnings(command, inputs.ingest_samples(samples), **options)
    assert_same_results(actual, expected)
    assert actual_warnings == expected_warnings
    later_steps = actual.qc[actual.qc["step"].index_of("--remove") + 1 :]
    assert_frame_equal(later_steps, expected.qc.tail(later_steps.height))


def test_deep_and_score_equal_those_of_the_samples_alone(inputs):
    where, options = "Clinic <> 'north'", {"min_carriers": 5, "epochs": 1, "subsample_pairs": 2, "threads": 1}
    options |= {"trait": "disease", "covariates": "age^2*sex", "max_frequency": 0.025}
    cohort = inputs.ingest_samples(inputs.samples.filter(CONDITIONS[where]))
    model = cnvscale.deep(inputs.cohort, where=where, **options)
    assert_same_results(model, cnvscale.deep(cohort, **options))
    scores, expected = cnvscale.score(model, inputs.cohort, where=where), cnvscale.score(model, cohort)
    assert_same_results(scores, expected)
    assert scores.qc.row(-1) == expected.qc.row(-1)
    assert cnvscale.score(model, inputs.cohort).deep_scores.height == SAMPLE_COUNT


@pytest.mark.parametrize("source", ["cohort", "cohort and samples", "matrix"])
def test_paths_equal_those_of_the_samples_alone(inputs, source):
    rng, samples = np.random.default_rng(0), inputs.samples
    cnvs, expression = rng.integers(-1, 2, (5, SAMPLE_COUNT)), rng.normal(size=(5, SAMPLE_COUNT))
    expression[0] += cnvs[0] + 2 * samples["disease"].to_numpy()
    cnvs, expression = (
        pl.DataFrame(values, list(samples["sample_id"]), orient="row").insert_column(0, pl.Series("gene", [*"ABCDE"]))
        for values in (cnvs, expression)
    )

    def find_paths(cohort, samples, **options):
        options |= {"cnv": cnvs} if source == "matrix" else {"cnv": cohort, "max_frequency": 0.02}
        options |= {} if source == "cohort" else {"samples": samples.select("sample_id", "disease", "clinic")}
        return cnvscale.paths(expression=expression, trait="disease", subsample_pairs=2, permutations=19, **options)

    selected = samples.filter(CONDITIONS[where := "Clinic <> 'north'"])
    actual = find_paths(inputs.cohort, samples, where=where)
    assert_same_results(actual, find_paths(inputs.ingest_samples(selected), selected))
    assert actual.qc["step", "people"].rows() == [("rows read", SAMPLE_COUNT), (f"--where {where}", selected.height)]


def test_screen_equals_that_of_the_samples_alone():
    tables = cnvscale.simulate(mode="trisomy", people=28)
    probes, samples = tables["probes"].gather_every(20), tables["samples"]
    arrays, removed = tables["intensities"].join(probes, left_on="SNP Name", right_on="Name"), samples["sample_id"][:2]
    selected = arrays.filter(~pl.col("Sample ID").is_in(removed.implode()))
    options = {"trait": "trisomy", "splits": 0, "epochs": 1}
    model = cnvscale.screen_train(intensities=arrays, samples=samples, remove=removed, **options)
    assert_same_results(model, cnvscale.screen_train(intensities=selected, samples=samples[2:], **options))
    calls = cnvscale.screen_predict(model, intensities=arrays, remove=removed)
    assert_same_results(calls, cnvscale.screen_predict(model, intensities=selected))
    assert model.qc["people_removed"].to_list() == calls.qc["people_removed"].to_list() == [0, 2]


def test_samples_stay_related_through_a_sample_outside_the_subgroup():
    samples = create_samples(4, father_id=["0", "p0", "p1", "0"], mother_id="0", disease=[0, 1, 0, 1])
    options = ScanOptions.from_keywords(trait="disease", relatives="remove", remove=["p1"])
    cohort = load_cohort(ingest_cohort(create_carrier_calls(range(4)), samples), options)
    assert cohort.qc["step", "people"].row(-1) == ("--max-kinship 0.0884", 2)


def test_subgroup_without_calls_is_rejected():
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(4, disease=[0, 1, 0, 1]))
    with pytest.raises(InputError, match="None of the 3 samples after --remove has a call"):
        cnvscale.scan(cohort, trait="disease", remove=["p0"])


def test_command_line_counts_each_step(tmp_path, write_file):
    samples = create_samples(20, disease=[0, 1] * 10, age=range(20))
    calls = write_file("calls.csv", to_one_based(create_carrier_calls(range(0, 20, 3))).write_csv())
    arguments = ["--calls", calls, "--samples", write_file("samples.csv", samples.write_csv()), "--build", "hg19"]
    arguments += [
        "--where",
        "age >= 2",
        "--where",
        "age < 19",
        "--keep",
        write_file("keep", "\n".join(samples[:16, 0])),
    ]
    arguments += ["--remove", write_file("first", "p3"), "--remove", write_file("second", "p4")]
    main(["scan", "--trait", "disease", "--permutations", "0", "--out", *map(str, [tmp_path / "out", *arguments])])
    assert cnvscale.open_store(tmp_path / "out").qc["step", "people", "calls"].rows()[:4] == [
        ("rows read", 20, 7),
        ("--where (age >= 2) and (age < 19)", 17, 6),
        ("--keep", 14, 5),
        ("--remove", 12, 4),
    ]


def test_study_follows_its_id_file_and_records_no_id(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    study = Study(tmp_path, people=1200, batches=2).add_batch()
    ids, remove_path, sample_count = study.batches[0]["sample_id"], tmp_path / "remove.txt", study.batches[0].height
    where = f"age > 0 and sample_id <> '{ids[0]}'"
    study.replace_text("permutations = 600", f'permutations = 0\nwhere = "{where}"\nremove = "remove.txt"')

    def count_samples():
        return cnvscale.run(study.path).traits["people"].item()

    remove_path.write_text(ids[1])
    assert count_samples() == count_samples() == sample_count - 2
    assert caplog.text.count("Running scan") == 1
    remove_path.write_text("\n".join(ids[1:3]))
    assert count_samples() == sample_count - 3
    study.replace_text(ids[0], ids[1])
    assert count_samples() == sample_count - 2
    (tmp_path / "withdrawn.txt").write_text("\n".join(ids[1:3]))
    assert count_samples() == sample_count - 2

    results = cnvscale.open_store(study.results)
    [run] = results.manifest.runs
    assert run.options["where"] == "age > 0 and sample_id <> ?"
    assert any(source.role == "remove" and source.sha256 for source in run.inputs)
    assert "not in an exclusion list" in (study.results / "report.html").read_text()
    texts = [path.read_text() for path in study.results.rglob("*") if path.suffix in (".json", ".html")]
    assert not any(sample_id in text for sample_id in ids[:3] for text in (*texts, caplog.text, results.qc.write_csv()))
