"""The cost of the mixed model at biobank size, beside the same scan with `--relatives ignore`."""

import os
import shutil
import statistics
from collections import defaultdict

from cnvscale.genome.chromosomes import CHROMOSOMES
from tests.benchmarks.harness import DATA_DIRECTORY, SIZES, Cost, format_flags, measure_cnvscale, print_table
from tests.support.pedigrees import simulate_families

SAMPLE_COUNT = int(os.environ.get("CNVSCALE_SAMPLES", SIZES["biobank"]["people"]))
REPEAT_COUNT = int(os.environ.get("CNVSCALE_REPEATS", "1"))
TESTS = {
    "16% cases": {"trait": "planted_0"},
    "16% cases, age and sex": {"trait": "planted_0", "covariates": "age,sex"},
    "Quantitative, age and sex": {"trait": "planted_1", "covariates": "age,sex"},
}
RESAMPLES = {"10,000": {}, "0": {"permutations": 0}}


def simulate_biobank(sample_count):
    """Return a cohort's directory, and the options of each mode."""
    shutil.rmtree(directory := DATA_DIRECTORY / "families", ignore_errors=True)
    directory.mkdir(parents=True)
    settings = {"calls_per_sample": SIZES["biobank"]["calls_per_person"], "chromosomes": CHROMOSOMES}
    settings |= {"sample_count": sample_count, "kinship_sd": 0.005, "store": directory / "cohort"}
    cohort = simulate_families("biobank", ["cases_16", "normal"], 2027, 0, 2, directory, **settings)
    return settings["store"], {"ignore": {"relatives": "ignore"}, "model": {"kinship": cohort.options["kinship"]}}


def measure_scan(store, options):
    return measure_cnvscale("scan", store, *format_flags(options | {"out": DATA_DIRECTORY / "scratch"}), repeats=1)


def main():
    """Print median times and maximum peak memory. The modes alternate, so that both see the same machine load."""
    store, modes = simulate_biobank(5000)
    for options in TESTS.values():  # These runs compile the kernels.
        for mode_options in modes.values():
            measure_scan(store, options | mode_options | {"permutations": 99})
    (store, modes), rows = simulate_biobank(SAMPLE_COUNT), []
    for test, options in TESTS.items():
        for label, resample_options in RESAMPLES.items():
            runs = defaultdict(list)
            for mode in [*modes] * REPEAT_COUNT:
                runs[mode].append(measure_scan(store, options | resample_options | modes[mode]))
            ignore, model = (
                Cost(statistics.median(cost.seconds for cost in costs), max(cost.gigabytes for cost in costs))
                for costs in runs.values()
            )
            ratio = f"{model.seconds / ignore.seconds:.2f}"
            rows.append({"Trait": test, "Resamples": label, "`ignore`": ignore, "`model`": model, "Time ratio": ratio})
    print_table(f"Relatives at {SAMPLE_COUNT:,} samples", rows)
