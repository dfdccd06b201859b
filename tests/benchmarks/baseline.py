"""Time every command side by side with an earlier revision, which `CNVSCALE_BASELINE` names."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import cnvscale
from tests.benchmarks.harness import DATA_DIRECTORY, SIZES, format_flags, measure_command, print_table
from tests.benchmarks.shapes import COHORT, WORK_DIRECTORY, iter_cohort_steps, iter_standalone_steps

ROOT = Path(__file__).parents[2]
REVISION = os.environ.get("CNVSCALE_BASELINE", "e40b5d5")
BASELINE_WORK = DATA_DIRECTORY / "baseline"


def iter_trait_steps(settings):
    """Yield the commands of the other benchmarks that `iter_cohort_steps` lacks."""
    yield "`--help`", "--help", [], {}
    yield None, "simulate", [WORK_DIRECTORY], settings | {"traits": 16, "quantitative_traits": 1}
    files = {"calls": WORK_DIRECTORY / "calls.tsv", "samples": WORK_DIRECTORY / "samples.tsv", "build": "GRCh37"}
    yield None, "ingest", [COHORT], files
    adjusted = {"covariates": "age,sex,pc*", "permutations": 0}
    for index, (label, options) in enumerate(
        {
            "`scan`, no resamples": {"permutations": 0},
            "`scan`, 100,000 permutations": {"permutations": 100_000},
            "`scan`, adjusted, no resamples": adjusted,
            "`scan`, quantitative, 2,000 resamples": adjusted | {"trait": "measure", "permutations": 2000},
            "`scan`, adjusted, 16 traits": adjusted | {"trait": "disease_*"},
            "The same with `--max-p 1e-4`": adjusted | {"trait": "disease_*", "max_p": 1e-4},
        }.items()
    ):
        common = {"trait": "disease_1", "two_sided": True, "out": WORK_DIRECTORY / f"results-{index}"}
        yield label, "scan", [COHORT], common | options
    sample_id = cnvscale.query(COHORT, "select sample_id from calls limit 1").item()
    yield "`withdraw`, without `--results`", "withdraw", [COHORT], {"id": sample_id}


def measure_pass(iter_steps, baseline_first):
    """Yield (label, is the baseline, cost). Each revision has its own copy of every input and store."""
    for directory in (WORK_DIRECTORY, BASELINE_WORK):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
    for label, name, arguments, options in iter_steps():
        for path in WORK_DIRECTORY.iterdir():  # The inputs that `iter_steps` wrote itself.
            if path.name in ("study.toml", "paths", "screen") and not (BASELINE_WORK / path.name).exists():
                path.copy_into(BASELINE_WORK)
        words = [*name.split(), *map(str, arguments), *format_flags(options)]
        for is_baseline in (baseline_first, not baseline_first):
            source, work = (extract_revision(REVISION), BASELINE_WORK) if is_baseline else (ROOT, WORK_DIRECTORY)
            command = [word.replace(str(WORK_DIRECTORY), str(work)) for word in words]
            cost = measure_revision(source, *command)
            print(label, REVISION if is_baseline else "current", cost, file=sys.stderr)
            yield label, is_baseline, cost


def compare_revisions(title, pass_count, *step_iterators):
    """Print each command's fastest pass, which excludes the compilation of kernels."""
    costs = defaultdict(lambda: ([], []))
    for index in range(pass_count):
        for iter_steps in step_iterators:
            for label, is_baseline, cost in measure_pass(iter_steps, baseline_first=index % 2 == 0):
                costs[label][is_baseline].append(cost)
    fastest = {label: (min(current), min(baseline)) for label, (current, baseline) in costs.items() if label}
    rows = [
        {"Command": label, REVISION: baseline, "Current": current, "Ratio": f"{current.seconds / baseline.seconds:.2f}"}
        for label, (current, baseline) in fastest.items()
    ]
    print_table(title, rows)


def extract_revision(revision):
    """Return a directory that holds the package as it was at `revision`."""
    if not (source := DATA_DIRECTORY / f"source-{revision}").exists():
        archive = subprocess.run(["git", "archive", revision, "cnvscale"], cwd=ROOT, check=True, capture_output=True)
        source.mkdir(parents=True)
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=source, check=True)
    return source


def measure_revision(source, *arguments):
    """Measure a `cnvscale` command, with the package that is in the directory `source`."""
    return measure_command("env", f"PYTHONPATH={source}", sys.executable, "-P", "-m", "cnvscale", *arguments)


def main():
    for size, pass_count in (("small", 3), ("biobank", 2)):
        settings = SIZES[size] | {"seed": 9300}
        compare_revisions(size, pass_count, partial(iter_cohort_steps, settings), partial(iter_trait_steps, settings))
    compare_revisions("With no cohort", 2, iter_standalone_steps)
