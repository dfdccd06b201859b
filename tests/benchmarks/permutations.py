"""The cost of a permutation beside PLINK 1.07 and PLINK 1.9, and of whole commands."""

from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.options.analysis import ScanOptions
from cnvscale.pipeline.cohort import load_cohort, open_cohort
from cnvscale.pipeline.variants import build_variant_sets
from cnvscale.runtime.shards import InlineRuntime
from tests.benchmarks.harness import (
    SIZES,
    get_plink_fileset,
    get_simulated_directory,
    measure_cnvscale,
    measure_command,
    measure_plink_counting,
    print_table,
    reset_scratch_directory,
)
from tests.support import plink

EXTRA_PERMUTATIONS = {"small": 2_000_000, "medium": 500_000, "biobank": 100_000}
PLINK_1_07 = {"small": 1000, "medium": 300, "biobank": 100}
PLINK_1_9 = 10_000


def measure_scan(directory, permutations, *options, repeats=1):
    arguments = ["--trait", "disease", "--out", reset_scratch_directory(), "--permutations", permutations, *options]
    return measure_cnvscale("scan", directory / "cohort", "--one-sided", *arguments, repeats=repeats)


def measure_permutation_seconds(size, **changes):
    directory = get_simulated_directory(size, **changes)
    first = measure_scan(directory, 512, repeats=3)
    return (measure_scan(directory, 512 + EXTRA_PERMUTATIONS[size]).seconds - first.seconds) / EXTRA_PERMUTATIONS[size]


def build_genome_matrix(directory):
    options = ScanOptions(cohort=directory / "cohort", trait="disease")
    cohort = load_cohort(open_cohort(options), options)
    return GenotypeMatrix.concatenate_variants(
        [variants.matrix for variants in build_variant_sets(cohort, InlineRuntime())]
    )


def measure_plink_1_9_permutation(size, matrix):
    prefix = get_plink_fileset(size)
    plink.write_bed_fileset(matrix, prefix)
    first, second = (
        measure_command(
            "plink1.9", "--bfile", prefix, "--assoc", "fisher", f"mperm={count}", "--threads", 2, "--out", prefix
        )
        for count in (512, 512 + PLINK_1_9)
    )
    prefix.with_suffix(".bed").unlink()
    return (second.seconds - first.seconds) / PLINK_1_9


def format_peer_time(peer, seconds):
    return f"{peer * 1e3:.3g} ms ({peer / seconds:,.0f}x)"


def main():
    rows, plink_runs = [], {}
    for size in SIZES:
        prefix, matrix, seconds = (
            get_plink_fileset(size),
            build_genome_matrix(get_simulated_directory(size)),
            measure_permutation_seconds(size),
        )
        plink_runs[size] = measure_command(
            "plink1", "--noweb", "--cfile", prefix, "--mperm", PLINK_1_07[size], "--out", prefix
        )
        rows.append(
            {
                "Cohort": size,
                "Segments": f"{matrix.variant_count:,}",
                "cnvscale": f"{seconds * 1e6:.3g} µs",
                "With 4 strata": f"{measure_permutation_seconds(size, batches=4) / seconds:.2f} times that",
                "With 100 strata": f"{measure_permutation_seconds(size, batches=100) / seconds:.2f} times that",
                "PLINK 1.07": format_peer_time(
                    (plink_runs[size].seconds - measure_plink_counting(size).seconds) / PLINK_1_07[size], seconds
                ),
                "PLINK 1.9": "not run"
                if size == "biobank"
                else format_peer_time(measure_plink_1_9_permutation(size, matrix), seconds),
            }
        )
    print_table("Each further permutation", rows)

    biobank = get_simulated_directory("biobank")
    files = ["--calls", biobank / "calls.tsv", "--samples", biobank / "samples.tsv", "--build", "GRCh37"]
    costs = {
        "biobank: `ingest`": measure_cnvscale("ingest", reset_scratch_directory(), *files),
        "biobank: `scan`, 100,000 permutations": measure_scan(biobank, 100_000),
        "biobank: the same with 4 strata": measure_scan(get_simulated_directory("biobank", batches=4), 100_000),
        "biobank: the same with 100 strata": measure_scan(get_simulated_directory("biobank", batches=100), 100_000),
        "biobank: PLINK 1.07, 100 permutations": plink_runs["biobank"],
        "small: `scan`, 10,000 permutations": measure_scan(get_simulated_directory("small"), 10_000, repeats=3),
        "`--help`": measure_cnvscale("--help"),
    }
    print_table("Whole commands", [{"Command": name, "Time and peak memory": cost} for name, cost in costs.items()])
