"""The family-wise error rate and power in family cohorts, when relatives are modeled, removed or ignored.

`CNVSCALE_FIRST_SEED`, `CNVSCALE_NULL_TRAITS` and `CNVSCALE_CELLS` are as in `calibration`, with labels such as
`sibships zeros`. `CNVSCALE_RESAMPLES=0` uses the Bonferroni bound, which takes under half of the time.
"""

import logging
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.calibration import describe_pooled_outcome, evaluate_cells, read_settings
from tests.benchmarks.harness import print_table
from tests.support.conditions import list_trait_names
from tests.support.pedigrees import DISTRIBUTIONS, STRUCTURES, simulate_families

RESAMPLE_COUNT = int(os.environ.get("CNVSCALE_RESAMPLES", "499"))
PLANTED_TRAITS_PER_COHORT, IGNORED_TRAIT_FRACTION = 8, 0.25
CELLS = [(structure, distribution) for structure in STRUCTURES for distribution in DISTRIBUTIONS]


def evaluate_cohort(cell, seed, null_trait_count):
    """Return the outcome of each mode. `remove` and `loco` test the planted traits of `model`."""
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as directory:
        cohort = simulate_families(
            *cell, seed, null_trait_count, PLANTED_TRAITS_PER_COHORT, Path(directory), kinship_sd=0.005
        )
        ignored_traits = list_trait_names(max(1, round(null_trait_count * IGNORED_TRAIT_FRACTION)), 0)
        modes = {
            "model": {"relatives": "model"},
            "ignore": {"relatives": "ignore", "kinship": None, "trait": ignored_traits},
            "remove": {"relatives": "remove", "trait": "planted_*"},
            "loco": {"relatives": "model", "trait": "planted_*", "loco": cohort.write_loco(Path(directory), "planted")},
        }
        settings = {"permutations": RESAMPLE_COUNT, "seed": seed[0] + seed[-1], "threads": 1}
        return {mode: cohort.evaluate_command(**settings | options) for mode, options in modes.items()}


def main():
    start_time, (cells, first_seed, null_trait_count) = time.perf_counter(), read_settings(CELLS)
    outcomes = evaluate_cells(evaluate_cohort, cells, first_seed, null_trait_count)
    rows = [
        {
            "Structure": f"`{structure}`",
            "Trait": f"`{distribution}`",
            "Error, `model`": f"{modes['model'].error_rate:.1%}",
            "Error, `ignore`": f"{modes['ignore'].error_rate:.0%}",
            "Power, `model`": f"{modes['model'].power:.2f}",
            "Power, `remove`": f"{modes['remove'].power:.2f}",
            "Power, `model` with `--loco`": f"{modes['loco'].power:.2f}",
        }
        for (structure, distribution), modes in outcomes.items()
    ]
    print_table(f"Relatives, {RESAMPLE_COUNT} resamples, seed {first_seed}", rows)
    model, ignore = (next(iter(outcomes.values()))[mode] for mode in ("model", "ignore"))
    print(
        f"\nEach row has {model.null_trait_count} null traits ({ignore.null_trait_count} under `ignore`) and "
        f"{model.planted_count} planted loci."
    )
    print(describe_pooled_outcome({cell: modes["model"] for cell, modes in outcomes.items()}, start_time))
