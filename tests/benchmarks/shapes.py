"""Time every command and its API function on data shapes that were not used for tuning."""

import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from inspect import signature
from multiprocessing import get_context

import cnvscale
from cnvscale.options.base import RunOptions
from cnvscale.runtime.factory import open_runtime
from tests.benchmarks.harness import DATA_DIRECTORY, SIZES, format_flags, measure_cnvscale, print_table
from tests.benchmarks.report import get_reference_options

SHAPES = {
    "Usual": {},
    "3 Mb calls": {"call_length": 3_000_000},
    "40 common CNVs": {"common_cnvs": 40, "calls_per_person": 1},
    "100 strata": {"batches": 100},
    "0.1% cases": {"case_fraction": 0.001},
    "200 calls a sample": {"calls_per_person": 200},
}
LARGEST = "biobank", "200 calls a sample"
WORK_DIRECTORY = DATA_DIRECTORY / "shape"
COHORT, RESULTS = WORK_DIRECTORY / "cohort", WORK_DIRECTORY / "results"


def iter_cohort_steps(settings):
    """Yield (label, command, positional arguments, options) for each step."""
    analysis, references = {"trait": "disease", "out": RESULTS}, get_reference_options()
    adjusted = analysis | {"covariates": "age,sex,pc*", "permutations": 1000}
    files = {"calls": WORK_DIRECTORY / "calls.tsv", "samples": WORK_DIRECTORY / "samples.tsv", "build": "GRCh37"}
    yield "`simulate`", "simulate", [WORK_DIRECTORY], settings
    yield "`ingest`", "ingest", [COHORT], files
    yield "`info`", "info", [COHORT], {}
    yield "`query`", "query", [COHORT, "select chrom, count(distinct sample_id) from calls group by all"], {}
    yield "`scan`, adjusted", "scan", [COHORT], adjusted
    yield "`scan --by-sex`", "scan", [COHORT], analysis | {"by_sex": True, "permutations": 0}
    yield "`scan`", "scan", [COHORT], analysis
    yield "`scan --genes`", "scan", [COHORT], analysis | {"genes": references["genes"]}
    yield "`peaks`", "peaks", [COHORT], analysis
    yield "`burden`", "burden", [COHORT], analysis
    if settings["people"] * settings["case_fraction"] > 100:  # CNVDeep rejects fewer cases.
        yield "`deep`", "deep", [COHORT], analysis
        yield "`score`", "score", [RESULTS, COHORT], {"out": WORK_DIRECTORY / "scores"}
    yield "`annotate`", "annotate", [RESULTS], references | {"reference": WORK_DIRECTORY}
    yield "`report`", "report", [RESULTS], {"out": WORK_DIRECTORY / "report.html"}
    yield "`diff`", "diff", [RESULTS], {}
    yield "`export`", "export", [RESULTS], {"out": WORK_DIRECTORY / "tables", "tables": "segments,loci"}
    sample_id = cnvscale.query(COHORT, "select sample_id from calls limit 1").item()
    yield "`withdraw`", "withdraw", [COHORT], {"id": sample_id, "results": RESULTS}
    yield "`clean`", "clean", [RESULTS], {"keep": 1}
    (study := WORK_DIRECTORY / "study.toml").write_text(
        'cohort = "cohort"\nresults = "results"\n[scan]\ntrait = "disease"'
    )
    yield "`run`: scan and report", "run", [study], {}


def iter_standalone_steps():
    """Yield the steps of the commands that take no cohort, with fixed simulation sizes."""
    matrices = {name: WORK_DIRECTORY / "paths" / f"{name}.tsv" for name in ("cnv", "expression", "samples")}
    cnvscale.simulate(
        WORK_DIRECTORY / "paths", mode="expression", seed=9100, people=2000, cnv_features=5000, gene_features=5000
    )
    yield "`paths`, 2,000 samples by 5,000 features", "paths", [], matrices | {"trait": "disease", "out": RESULTS}
    arrays = {name: WORK_DIRECTORY / "screen" / f"{name}.tsv" for name in ("intensities", "samples", "probes")}
    cnvscale.simulate(WORK_DIRECTORY / "screen", mode="trisomy", seed=9101, people=200)
    training = arrays | {"trait": "trisomy", "splits": 1, "out": RESULTS}
    yield "`screen train`, 200 arrays, one split", "screen train", [], training
    prediction = {"intensities": arrays["intensities"], "out": WORK_DIRECTORY / "calls"}
    yield "`screen predict`, 200 arrays", "screen predict", [RESULTS], prediction
    yield "`demo`", "demo", [WORK_DIRECTORY / "demo"], {}


def measure_cli_step(name, arguments, options):
    return measure_cnvscale(*name.split(), *arguments, *format_flags(options), repeats=1)


def measure_api_step(name, arguments, options, ray=None):
    function, start_time = getattr(cnvscale, name.replace(" ", "_")), time.perf_counter()
    function(*arguments, **options | ({"ray": ray} if "ray" in signature(function).parameters else {}))
    return time.perf_counter() - start_time


def measure_steps(steps, measure_step, on_ray=False):
    shutil.rmtree(WORK_DIRECTORY, ignore_errors=True)
    with open_runtime(RunOptions(ray="local")) if on_ray else nullcontext():
        costs = {}
        for label, *step in steps():
            costs[label] = measure_step(*step)
            print(label, costs[label], file=sys.stderr)  # The full run takes over an hour.
        return costs


def measure_api_in_subprocess(steps, on_ray=False):
    """Run all steps in one new process, whose memory is released on exit."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(
            measure_steps, steps, partial(measure_api_step, ray="auto" if on_ray else None), on_ray
        ).result()


def measure_cli_and_api(steps):
    commands, functions = measure_steps(steps, measure_cli_step), measure_api_in_subprocess(steps)
    return {
        name: f"{cost.seconds:.1f} / {functions[name]:.1f} s, {cost.gigabytes:.1f} GB"
        for name, cost in commands.items()
    }


def print_columns(title, columns):
    names = next(iter(columns.values()))
    print_table(
        title, [{"Command": name} | {key: values.get(name, "") for key, values in columns.items()} for name in names]
    )


def main():
    for size in ("small", "biobank"):
        steps = {
            shape: partial(iter_cohort_steps, SIZES[size] | overrides | {"seed": seed})
            for seed, (shape, overrides) in enumerate(SHAPES.items(), 9200)
        }
        # With 100 million calls the start-up time is negligible, so the API is not timed separately.
        columns = {
            shape: measure_steps(iter_steps, measure_cli_step)
            if (size, shape) == LARGEST
            else measure_cli_and_api(iter_steps)
            for shape, iter_steps in steps.items()
        }
        on_ray = measure_api_in_subprocess(steps["Usual"], on_ray=True)
        print_columns(size, columns | {"Usual, on Ray": {name: f"{seconds:.1f} s" for name, seconds in on_ray.items()}})
    print_columns("With no cohort", {"Time and peak memory": measure_cli_and_api(iter_standalone_steps)})
    shutil.rmtree(WORK_DIRECTORY)
