"""`meta-analyze`: its agreement with the pooled scan, its error rate, and its cost on ten biobanks."""

import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import cnvscale
from tests.benchmarks.association import COVARIATES
from tests.benchmarks.harness import DATA_DIRECTORY, SIZES, measure_cnvscale, print_result, reset_scratch_directory
from tests.support import survival
from tests.support.conditions import simulate_condition
from tests.support.meta import SEPARATE_COVARIATES, analyze_cohorts, compare_loci, compare_tails, simulate_cohorts
from tests.support.pedigrees import simulate_families

TESTS = {
    "Binary, exact": ("binary", (), [()]),
    "Binary, logistic": ("binary", "age,sex", [SEPARATE_COVARIATES, "age,sex"]),
    "85% zeros": ("zeros", "age,sex", ["age,sex"]),
}
"""The kind of trait, the cohorts' covariates, and those of each pooled scan."""


def print_agreement(seed, null_trait_count, directory):
    print(
        "\n| Trait and test | Pooled covariates | Rows | Within 3% | Largest error | Precision | Recall | Error rate |"
    )
    print("|" + "---|" * 8)
    for index, (label, (kind, covariates, pooled_covariates)) in enumerate(TESTS.items()):
        cohorts, store = simulate_cohorts(kind, seed + index, null_trait_count, 20)
        combined = analyze_cohorts(cohorts, directory / f"planted {index}", "planted_", covariates=covariates)
        nulls = analyze_cohorts(cohorts, directory / f"null {index}", "null_", 1e-6, covariates=covariates)
        for terms in pooled_covariates:
            pooled = cnvscale.scan(store, trait="planted_*", permutations=5000, max_p=1e-4, covariates=terms)
            errors, loci = compare_tails(pooled, combined)["error"].abs(), compare_loci(pooled, combined)
            agreement = f"{len(errors):,} | {(errors <= 0.03).mean():.1%} | {errors.max():.1%}"
            error_rate = cohorts[0].count_reports(nulls).error_rate
            print_result(label, f"{terms or 'none'} | {agreement} | {loci[0]:.2f} | {loci[1]:.2f} | {error_rate:.1%}")


def print_conditions(seed, null_trait_count, directory):
    print("\n| Three cohorts with | Error rate | Power |\n|---|---|---|")
    simulators = {
        "Uneven calling": lambda *each: simulate_condition("logistic", "noisy_dna", *each),
        "Every defect, quantitative": lambda *each: simulate_condition("quantitative", "all", *each),
        "Sibships": lambda *each: simulate_families("sibships", ["zeros", "cases_16"], *each),
        "Survival": lambda *each: survival.simulate_survival(*each, **survival.CONDITIONS["linked_risk"]),
    }
    for label, simulate in simulators.items():
        cohorts = [simulate(seed + index, null_trait_count, 10, directory) for index in range(3)]
        outcome = cohorts[0].count_reports(analyze_cohorts(cohorts, directory / label, max_p=1e-6))
        print_result(label, f"{outcome.error_rate:.1%} | {outcome.power:.2f}")


def print_costs(seed, repeats):
    """Each biobank has its own probe spacing, so that few of their breakpoints coincide."""
    directories = [DATA_DIRECTORY / f"summaries-{seed + index}" for index in range(10)]
    for index, directory in enumerate(directories):
        shutil.rmtree(directory, ignore_errors=True)
        tables = cnvscale.simulate(**SIZES["biobank"], seed=seed + index, probe_spacing=3500 + 111 * index)
        inputs = {"calls": tables["calls"], "samples": tables["samples"], "build": "GRCh37"}
        results = cnvscale.scan(**inputs, trait="disease", covariates=COVARIATES, permutations=0)
        cnvscale.export(results, format="summary", out=directory)
    print("\n| Ten biobanks | Time and peak memory |\n|---|---|")
    for label, options in {"`meta-analyze`": (), "With `--max-p 1e-4`": ("--max-p", 1e-4)}.items():
        arguments = "meta-analyze", *directories, "--out", reset_scratch_directory(), *options
        print_result(label, measure_cnvscale(*arguments, repeats=repeats))


def main(repeats=3, null_trait_count=200, condition_trait_count=60, seed=2029):
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as directory:
        if null_trait_count:
            print_agreement(seed, null_trait_count, Path(directory))
        if condition_trait_count:
            print_conditions(seed, condition_trait_count, Path(directory))
    if repeats:
        print_costs(seed, repeats)
