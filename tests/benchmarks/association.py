"""The adjusted scan beside PLINK 2, and the cost of many traits, loci, peaks and burden, at biobank size."""

import time

import numpy as np
import polars as pl

import cnvscale
from cnvscale.pipeline import scan_tables
from tests.benchmarks.harness import (
    get_plink_fileset,
    get_simulated_directory,
    measure_cnvscale,
    measure_command,
    print_table,
    reset_scratch_directory,
)
from tests.benchmarks.permutations import build_genome_matrix
from tests.support import plink

COVARIATES = "age,sex,pc*"
PLINK_SEGMENTS = (500, 4500)
PLINK_GLM = ("--glm", "firth-fallback", "cc-residualize", "hide-covar")


def measure_analysis(command, directory, *options, trait="disease", repeats=1):
    return measure_cnvscale(
        command, directory / "cohort", "--trait", trait, "--out", reset_scratch_directory(), *options, repeats=repeats
    )


def write_plink_table(samples, path, *columns):
    ids = (pl.col("sample_id").alias(name) for name in ("FID", "IID"))
    samples.select(*ids, *columns).write_csv(path, separator="\t", null_value="NA")


def measure_scaled_seconds(matrix, prefix, segment_counts, *command):
    """Time a peer on two counts of evenly spaced segments, subtract the start-up time, and scale to all segments."""
    seconds = []
    for count in segment_counts:
        is_selected = np.zeros(matrix.variant_count, bool)
        is_selected[np.linspace(0, matrix.variant_count - 1, count).astype(int)] = True
        plink.write_bed_fileset(matrix.select_variants(is_selected), prefix)
        seconds.append(measure_command(*command).seconds)
    return (seconds[1] - seconds[0]) / (segment_counts[1] - segment_counts[0]) * matrix.variant_count


def measure_plink_2_seconds(directory):
    matrix, prefix = build_genome_matrix(directory), get_plink_fileset("biobank")
    samples, covariates = cnvscale.query(directory / "cohort", "from samples"), directory / "covariates.tsv"
    write_plink_table(samples, covariates, "age", (pl.col("sex") == "male").cast(pl.Int8), "^pc.*$")
    command = ["plink2", "--bfile", prefix, *PLINK_GLM, "--covar", covariates, "--covar-variance-standardize"]
    return measure_scaled_seconds(matrix, prefix, PLINK_SEGMENTS, *command, "--threads", 2, "--out", prefix)


def measure_time_fraction(module, name, run):
    """Return the time in one function over the rest of the run. It sums both threads, so it is an upper bound."""
    original, durations = getattr(module, name), []

    def time_call(*arguments):
        started = time.perf_counter()
        result = original(*arguments)
        durations.append(time.perf_counter() - started)
        return result

    setattr(module, name, time_call)
    started = time.perf_counter()
    run()
    setattr(module, name, original)
    return f"{sum(durations) / (time.perf_counter() - started - sum(durations)):.1%}"


def main():
    directory = get_simulated_directory("biobank")
    adjusted = ["--covariates", COVARIATES, "--permutations", 0]
    single_trait, peer = measure_analysis("scan", directory, *adjusted, repeats=3), measure_plink_2_seconds(directory)
    traits = get_simulated_directory("biobank", traits=100, quantitative_traits=1)
    many_traits = measure_analysis("scan", traits, *adjusted, trait="disease_*")
    filtered = measure_analysis("scan", traits, *adjusted, "--max-p", 1e-4, trait="disease_*")
    planted = get_simulated_directory("biobank", cores=20)
    baseline = single_trait.seconds
    costs = {
        "PLINK 2 `--glm`, scaled": f"{peer:,.0f} s",
        "`scan`, 7 covariates, no resamples": f"{single_trait} ({peer / single_trait.seconds:,.0f}x)",
        "The same for 100 traits": f"{many_traits} (each {many_traits.seconds / 100 / baseline:.2f} of one alone)",
        "The same with `--max-p 1e-4`": f"{filtered} (each {filtered.seconds / 100 / baseline:.2f})",
        "`scan`, 7 covariates, 10,000 resamples": measure_analysis("scan", directory, "--covariates", COVARIATES),
        "The same for a quantitative trait": measure_analysis(
            "scan", traits, "--covariates", COVARIATES, trait="measure"
        ),
        "`scan --by-sex`, 7 covariates, no resamples": measure_analysis("scan", directory, *adjusted, "--by-sex"),
        "`burden`, 7 covariates": measure_analysis("burden", directory, "--covariates", COVARIATES),
        "`scan`, 100,000 permutations, 20 causal regions": measure_analysis("scan", planted, "--permutations", 100_000),
        "Added to that by finding the loci": measure_time_fraction(
            scan_tables, "find_loci", lambda: cnvscale.scan(planted / "cohort", trait="disease", permutations=100_000)
        ),
        "`peaks`, 100,000 permutations, 20 causal regions": measure_analysis(
            "peaks", planted, "--permutations", 100_000
        ),
        "`peaks` with the paper's settings": measure_analysis(
            "peaks", planted, "--uncorrected", "--least-shared", 0, "--flank-share", 1
        ),
    }
    print_table("Association", [{"Command": name, "Time and peak memory": cost} for name, cost in costs.items()])
