"""The family-wise error rate and power for times to event.

`CNVSCALE_FIRST_SEED`, `CNVSCALE_NULL_TRAITS` and `CNVSCALE_CELLS` are as in `calibration`, with labels such as
`frailty`. Each cohort is scanned with resamples and with the Bonferroni bound.
"""

import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.calibration import (
    PLANTED_TRAITS_PER_COHORT,
    RESAMPLE_COUNTS,
    describe_pooled_outcome,
    evaluate_cells,
    read_settings,
)
from tests.benchmarks.harness import print_table
from tests.support.survival import CONDITIONS, simulate_survival


def evaluate_cohort(cell, seed, null_trait_count):
    """Return the outcome for each number of resamples."""
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as directory:
        arguments = seed, null_trait_count, PLANTED_TRAITS_PER_COHORT, Path(directory)
        cohort, settings = (
            simulate_survival(*arguments, **CONDITIONS[cell[0]]),
            {"seed": seed[0] + seed[-1], "threads": 1},
        )
        return {count: cohort.evaluate_command(permutations=count, **settings) for count in RESAMPLE_COUNTS}


def main():
    start_time, (cells, first_seed, null_trait_count) = (
        time.perf_counter(),
        read_settings([(name,) for name in CONDITIONS]),
    )
    outcomes = evaluate_cells(evaluate_cohort, cells, first_seed, null_trait_count)
    rows = [
        {"Condition": f"`{condition}`"}
        | {f"Error, {count} resamples": f"{outcome.error_rate:.1%}" for count, outcome in by_count.items()}
        | {f"Power, {count} resamples": f"{outcome.power:.2f}" for count, outcome in by_count.items()}
        for (condition,), by_count in outcomes.items()
    ]
    print_table(f"Time to event, seed {first_seed}", rows)
    resampled = {cell: by_count[max(RESAMPLE_COUNTS)] for cell, by_count in outcomes.items()}
    print("\n" + describe_pooled_outcome(resampled, start_time))
