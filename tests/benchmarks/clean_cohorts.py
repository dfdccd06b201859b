"""Recall and time of two-sided scans of clean cohorts, beside a revision without the protections against defects."""

import os
import shutil
from collections import defaultdict

import cnvscale
from tests.benchmarks.baseline import ROOT, extract_revision, measure_revision
from tests.benchmarks.harness import SIZES, format_flags, print_table, reset_scratch_directory
from tests.support.scoring import match_causal_regions

REVISION = os.environ.get("CNVSCALE_BASELINE", "f323388")
FIRST_SEED = int(os.environ.get("CNVSCALE_FIRST_SEED", "9400"))
TESTS = {
    "exact": {"trait": "disease"},
    "logistic": {"trait": "disease", "covariates": "age,sex,pc*"},
    "quantitative": {"trait": "measure", "covariates": "age,sex,pc*"},
}
SCENARIOS = {
    "small": ({"cores": 20, "odds_ratio": 4, "effect_size": 0.6}, 6),
    "biobank": ({"cores": 50, "odds_ratio": 5, "effect_size": 0.7}, 2),
}
"""The simulation options and the cohort count. The effects leave some loci undetected, so that a loss would show."""


def compare_cohort(settings, sources):
    """Yield (test, source, seconds, detected count) for one cohort, which each revision scans."""
    directory = reset_scratch_directory()
    truth = cnvscale.simulate(directory, quantitative_traits=1, **settings)["truth"]
    files = {"calls": directory / "calls.tsv", "samples": directory / "samples.tsv", "build": "GRCh37"}
    for index, source in enumerate(sources):
        measure_revision(source, "ingest", directory / f"cohort-{index}", *format_flags(files))
    for test, options in TESTS.items():
        for index, source in enumerate(sources):
            shutil.rmtree(results := directory / "results", ignore_errors=True)
            flags = format_flags(options | {"two_sided": True, "permutations": 2000, "out": results})
            cost = measure_revision(source, "scan", directory / f"cohort-{index}", *flags)
            matches = match_causal_regions(cnvscale.open_store(results).loci, truth.filter(trait=options["trait"]))
            yield test, source, cost.seconds, sum(matches)


def main():
    """Print the recall over all cohorts, and the shortest time, which excludes the compilation of kernels."""
    baseline, rows = extract_revision(REVISION), []
    for size, (settings, cohort_count) in SCENARIOS.items():
        seconds, detected_counts = defaultdict(list), defaultdict(int)
        for index in range(cohort_count):
            sources = [ROOT, baseline] if index % 2 else [baseline, ROOT]
            for test, source, time, count in compare_cohort(
                SIZES[size] | settings | {"seed": FIRST_SEED + index}, sources
            ):
                seconds[test, source].append(time)
                detected_counts[test, source] += count
        locus_count = settings["cores"] * cohort_count
        for test in TESTS:
            baseline_seconds, current_seconds = min(seconds[test, baseline]), min(seconds[test, ROOT])
            rows.append(
                {
                    "Cohort": size,
                    "Test": test,
                    "Loci": locus_count,
                    f"Recall, {REVISION}": f"{detected_counts[test, baseline] / locus_count:.3f}",
                    "Recall, current": f"{detected_counts[test, ROOT] / locus_count:.3f}",
                    f"Time, {REVISION}": f"{baseline_seconds:.3g} s",
                    "Time, current": f"{current_seconds:.3g} s",
                    "Ratio": f"{current_seconds / baseline_seconds:.2f}",
                }
            )
    print_table("Clean cohorts", rows)
