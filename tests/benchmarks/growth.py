"""Benchmark incremental study runs and ingests, Ray against threads, and a cohort of ten times biobank size."""

import shutil
import sys
import time

import polars as pl

import cnvscale
from cnvscale.options.base import RunOptions
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.snapshot import Snapshot
from tests.benchmarks.harness import (
    DATA_DIRECTORY,
    SIZES,
    get_simulated_directory,
    measure_cnvscale,
    measure_command,
    print_table,
    reset_scratch_directory,
)

STUDY = """
cohort = "cohort"
results = "results"
[[ingest]]
calls = "{0}/calls.tsv"
samples = "{0}/samples.tsv"
build = "GRCh37"
[scan]
trait = "disease"
"""


def reset_directory(name):
    """Return an empty directory `name` under `DATA_DIRECTORY`."""
    shutil.rmtree(DATA_DIRECTORY / name, ignore_errors=True)
    (DATA_DIRECTORY / name).mkdir(parents=True)
    return DATA_DIRECTORY / name


def measure_study_runs():
    """Yield the cost of a first run, of reruns and of a withdrawal."""
    directory = reset_directory("study")
    (study := directory / "study.toml").write_text(STUDY.format(get_simulated_directory("biobank")))
    yield "`run`, the first time: ingest, scan and report", measure_cnvscale("run", study, repeats=1)
    yield "`run` with nothing new", measure_cnvscale("run", study)
    sample_id = Snapshot.open(directory / "cohort").calls["sample_id"][0]
    calls = directory / "more.tsv"
    calls.write_text(f"sample_id\tchrom\tstart\tend\ttype\n{sample_id}\t1\t1\t5000\tDEL\n")
    study.write_text(
        study.read_text()
        .partition("[scan]")[0]
        .replace('calls = "', 'calls = ["more.tsv", "')
        .replace('calls.tsv"', 'calls.tsv"]')
    )
    yield "`run` with one more small file, and no analysis", measure_cnvscale("run", study, repeats=1)
    yield "`withdraw` of one sample", measure_cnvscale("withdraw", directory / "cohort", "--id", sample_id, repeats=1)


def measure_reingest():
    """Yield the cost of ingesting calls for samples that are all stored already."""
    source, directory = get_simulated_directory("biobank"), reset_directory("recall")
    calls = pl.read_csv(source / "calls.tsv", separator="\t", schema_overrides={"chrom": pl.String})
    calls.with_columns(pl.col("end") - 1).write_csv(directory / "calls.tsv", separator="\t")
    for label, path, flags in (
        ("the same calls again", source, []),
        ("`--replace` of every call", directory, ["--replace"]),
    ):
        files = "--calls", path / "calls.tsv", "--samples", source / "samples.tsv", "--build", "GRCh37"
        cost = measure_command(
            *(sys.executable, "-m", "cnvscale", "ingest", DATA_DIRECTORY / "scratch", *files, *flags),
            before=lambda: shutil.copytree(source / "cohort", reset_scratch_directory()),
        )
        yield f"`ingest`, {label}", cost


def measure_incremental_ingest():
    """Yield the cost of adding 1% more samples to cohorts of two sizes."""
    directory = reset_directory("more")
    for name, rows in cnvscale.simulate(**SIZES["biobank"] | {"people": 5000}).items():
        if "sample_id" in rows:
            rows.with_columns(sample_id="new" + pl.col("sample_id")).write_csv(
                directory / f"{name}.tsv", separator="\t"
            )
    files = "--calls", directory / "calls.tsv", "--samples", directory / "samples.tsv", "--build", "GRCh37"
    for stored in (get_simulated_directory("biobank", calls_per_person=1), get_simulated_directory("biobank")):
        cost = measure_command(
            *(sys.executable, "-m", "cnvscale", "ingest", DATA_DIRECTORY / "scratch", *files),
            repeats=3,
            before=lambda stored=stored: shutil.copytree(stored / "cohort", reset_scratch_directory()),
        )
        before, after = (
            Snapshot.open(path).manifest.tables["calls"] for path in (stored / "cohort", DATA_DIRECTORY / "scratch")
        )
        assert after[: len(before)] == before
        yield f"5,000 more samples onto {sum(part.rows for part in before):,} calls", cost


def measure_ray_overhead():
    """Yield the time of one scan on threads and on a running Ray cluster."""

    def measure_median_seconds(**runtime_options):
        times = []
        for _ in range(4):
            started = time.perf_counter()
            cnvscale.scan(
                get_simulated_directory("biobank") / "cohort", trait="disease", permutations=100_000, **runtime_options
            )
            times.append(time.perf_counter() - started)
        return sorted(times[1:])[1]  # The first run is a warm-up, which loads the kernels.

    thread_seconds = measure_median_seconds()
    with open_runtime(RunOptions(ray="local")):
        ray_seconds = measure_median_seconds(ray="auto")
    yield "`scan`, 100,000 permutations, on threads", f"{thread_seconds:.3g} s"
    yield "The same on Ray, once started", f"{ray_seconds:.3g} s ({ray_seconds / thread_seconds - 1:+.0%})"


def measure_scaling():
    """Yield the cost of `ingest` and `scan` at biobank size and at ten times that."""
    for sample_count in (500_000, 5_000_000):
        directory = reset_directory("tenfold")
        options = SIZES["biobank"] | {"people": sample_count}
        flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
        measure_cnvscale("simulate", directory, *flags, repeats=1)
        files = "--calls", directory / "calls.tsv", "--samples", directory / "samples.tsv", "--build", "GRCh37"
        yield f"`ingest`, {sample_count:,} samples", measure_cnvscale("ingest", directory / "cohort", *files, repeats=1)
        scan = "scan", directory / "cohort", "--trait", "disease", "--out", DATA_DIRECTORY / "scratch"
        yield f"`scan`, {sample_count:,} samples", measure_cnvscale(*scan, repeats=1)
    reset_directory("tenfold")


def main():
    """Print one table for each benchmark."""
    benchmarks = {
        "Study runs": measure_study_runs,
        "Repeated ingest": measure_reingest,
        "Incremental ingest": measure_incremental_ingest,
        "Ray overhead": measure_ray_overhead,
        "Scaling": measure_scaling,
    }
    for title, measure in benchmarks.items():
        print_table(title, [{"Run": name, "Time and peak memory": cost} for name, cost in measure()])
