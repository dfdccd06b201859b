"""The cost of all six copy-number models beside `del,dup`, and their family-wise error rate and power."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.association import COVARIATES, measure_analysis
from tests.benchmarks.harness import get_simulated_directory, measure_cnvscale, print_result, reset_scratch_directory
from tests.support import survival
from tests.support.conditions import diversify_copy_numbers, simulate_condition
from tests.support.pedigrees import simulate_families

SCANS = {
    "Exact test, 10,000 permutations": ("disease",),
    "Logistic, 10,000 resamples": ("disease", "--covariates", COVARIATES),
    "Quantitative, 10,000 resamples": ("measure", "--covariates", COVARIATES),
    "Logistic, no resamples": ("disease", "--covariates", COVARIATES, "--permutations", 0),
    "The same with `--max-p 1e-4`": ("disease", "--covariates", COVARIATES, "--permutations", 0, "--max-p", 1e-4),
}


def print_costs(repeats):
    directory = get_simulated_directory("biobank", homozygous_fraction=0.02, quantitative_traits=1)
    print("\nCopy-number models\n\n| Scan | `del,dup` | All six | Ratio |\n|---|---|---|---|")
    for label, (trait, *options) in SCANS.items():
        two, six = (
            measure_analysis("scan", directory, *options, "--models", models, trait=trait, repeats=repeats)
            for models in ("del,dup", "all")
        )
        print_result(label, f"{two} | {six} | {six.seconds / two.seconds:.1f}")
    print("\n| Command | Time and peak memory |\n|---|---|")
    cohort, out = directory / "cohort", ("--out", reset_scratch_directory())
    commands = {
        "`call-recurrent`": ("call-recurrent", cohort, *out),
        "The same with a trait and 7 covariates": (
            "call-recurrent",
            cohort,
            *out,
            "--trait",
            "disease",
            "--covariates",
            COVARIATES,
        ),
        "`list-carriers` of a region": ("list-carriers", cohort, "--region", "chr16:29650840-30200773"),
    }
    for label, arguments in commands.items():
        print_result(label, measure_cnvscale(*arguments))


def simulate_cohorts(seed, *arguments):
    for test, condition in (("exact", "clean"), ("logistic", "all"), ("quantitative", "all")):
        yield f"{test}, {condition}", simulate_condition(test, condition, seed, *arguments, has_copy_numbers=True)
    yield "sibships", diversify_copy_numbers(simulate_families("sibships", ["zeros", "cases_16"], seed, *arguments))
    cohort = survival.simulate_survival(seed, *arguments, **survival.CONDITIONS["linked_risk"])
    yield "survival, linked_risk", diversify_copy_numbers(cohort)


def main(repeats=3, null_trait_count=200, seed=2028):
    logging.disable(logging.WARNING)
    if repeats:
        print_costs(repeats)
    print("\n| Test and condition | Error rate | Power | Power of `del,dup` |\n|---|---|---|---|")
    with TemporaryDirectory() as directory:
        for label, cohort in simulate_cohorts(seed, null_trait_count, 10, Path(directory)) if null_trait_count else ():
            six = cohort.evaluate_command(models="all", permutations=500)
            two = cohort.evaluate_command(trait="planted_*", permutations=500)
            print_result(label, f"{six.error_rate:.1%} | {six.power:.2f} | {two.power:.2f}")
