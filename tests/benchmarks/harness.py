"""Shared benchmark cohorts and timing helpers. Every measurement is of a whole command, on two cores."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

import cnvscale
from cnvscale.options.base import format_flag
from tests.support import plink
from tests.support.writers import write_fam

DATA_DIRECTORY = Path(os.environ.get("CNVSCALE_BENCHMARK_DATA", "benchmark-data")).absolute()
SIZES = {
    "small": {"people": 26_000, "calls_per_person": 75 / 26, "case_fraction": 0.5},
    "medium": {"people": 132_000, "calls_per_person": 200 / 132, "case_fraction": 0.5},
    "biobank": {"people": 500_000, "calls_per_person": 10, "case_fraction": 0.05},
}


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.gigabytes:.2g} GB"


def measure_command(*command, repeats=1, before=lambda: None):
    """Return the median run's cost. GNU time measures memory, as a direct child would inherit this process's peak."""
    costs = []
    for _ in range(repeats):
        before()
        with TemporaryFile() as output:
            start_time = time.perf_counter()
            process = subprocess.run(
                ["time", "--format=\n%M", *map(str, command)], stdout=output, stderr=subprocess.PIPE
            )
            seconds = time.perf_counter() - start_time
        assert process.returncode == 0, process.stderr.decode()
        costs.append(Cost(seconds, int(process.stderr.split()[-1]) * 1024 / 1e9))
    return sorted(costs)[len(costs) // 2]


def measure_cnvscale(*arguments, repeats=3):
    """Measure a `cnvscale` command, deleting the scratch directory before each run."""
    return measure_command(
        sys.executable, "-m", "cnvscale", *arguments, repeats=repeats, before=reset_scratch_directory
    )


def format_flags(options):
    """Convert an API function's keyword arguments to command-line flags."""
    return [
        format_flag(key) if value is True else f"{format_flag(key)}={value}"
        for key, values in options.items()
        for value in (values if isinstance(values, list) else [values])
    ]


def reset_scratch_directory():
    shutil.rmtree(DATA_DIRECTORY / "scratch", ignore_errors=True)
    return DATA_DIRECTORY / "scratch"


@cache
def get_simulated_directory(size, **overrides):
    """Return a directory with calls.tsv, samples.tsv, truth.tsv and the ingested `cohort`."""
    directory = DATA_DIRECTORY / "-".join([size, *(f"{name}={value}" for name, value in overrides.items())])
    shutil.rmtree(directory, ignore_errors=True)
    tables = cnvscale.simulate(directory, **SIZES[size] | {"seed": 2027} | overrides)
    cnvscale.ingest(directory / "cohort", calls=tables["calls"], samples=tables["samples"], build="GRCh37")
    return directory


@cache
def get_plink_fileset(size):
    directory = get_simulated_directory(size)
    calls = cnvscale.query(directory / "cohort", "select * replace (start + 1 as start) from calls")
    plink.write_cnv_fileset("plink1", calls, directory / "plink")
    write_fam(cnvscale.query(directory / "cohort", "from samples"), "disease", directory / "plink.fam")
    return directory / "plink"


@cache
def measure_plink_counting(size):
    """Measure PLINK 1.07 loading a cohort and counting its carriers, without permutations."""
    return measure_command("plink1", "--noweb", "--cfile", get_plink_fileset(size), "--out", get_plink_fileset(size))


def print_table(title, rows):
    print(f"\n{title}\n\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    for row in rows:
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)


def print_result(label, result):
    """Print one row of a table at once, so that an interrupted benchmark keeps its results."""
    print(f"| {label} | {result} |", flush=True)
