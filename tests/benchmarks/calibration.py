"""The family-wise error rate and power of each test under the defects of real cohorts.

`CNVSCALE_FIRST_SEED` repeats a run, whose seed is otherwise fresh. For a trial, `CNVSCALE_NULL_TRAITS` sets the number
of null traits in a cell, and `CNVSCALE_CELLS` is a regular expression for labels such as `exact plates 499`.
"""

import logging
import os
import re
import secrets
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import batched
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.harness import print_table
from tests.support.conditions import CONDITIONS, Outcome, simulate_condition

RESAMPLE_COUNTS = (0, 499)
NULL_TRAITS_PER_COHORT, PLANTED_TRAITS_PER_COHORT = 40, 4
MAX_CELL_ERROR, MAX_POOLED_ERROR = 0.1, 0.06
CELLS = [(test, name, count) for test, names in CONDITIONS.items() for name in names for count in RESAMPLE_COUNTS]


def evaluate_cohort(cell, seed, null_trait_count):
    test, condition, resample_count = cell
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as directory:
        cohort = simulate_condition(test, condition, seed, null_trait_count, PLANTED_TRAITS_PER_COHORT, Path(directory))
        return {"default": cohort.evaluate_command(permutations=resample_count, seed=seed[0] + seed[-1], threads=1)}


def read_settings(all_cells):
    """Return the selected cells with their indices in `all_cells`, the first seed, and a cell's null trait count."""
    pattern, labels = os.environ.get("CNVSCALE_CELLS", ""), [" ".join(map(str, cell)) for cell in all_cells]
    if not (cells := {cell: index for index, cell in enumerate(all_cells) if re.search(pattern, labels[index])}):
        sys.exit(f"CNVSCALE_CELLS={pattern!r} matches no label, such as {labels[-1]!r}.")
    first_seed = int(os.environ.get("CNVSCALE_FIRST_SEED") or secrets.randbits(30))
    return cells, first_seed, int(os.environ.get("CNVSCALE_NULL_TRAITS", "200"))


def evaluate_cells(evaluate_modes, cells, first_seed, null_trait_count):
    """Return each cell's outcomes by mode. No two cells share a cohort, and none depends on the other `cells`."""
    sizes = [len(traits) for traits in batched(range(null_trait_count), NULL_TRAITS_PER_COHORT, strict=False)]
    outcomes = {}
    with ProcessPoolExecutor(os.process_cpu_count(), get_context("spawn")) as pool:
        futures = {
            cell: [
                pool.submit(evaluate_modes, cell, (first_seed, cell_index, index), size)
                for index, size in enumerate(sizes)
            ]
            for cell, cell_index in cells.items()
        }
        for cell, cohorts in futures.items():
            results = [future.result() for future in cohorts]
            outcomes[cell] = {mode: sum((result[mode] for result in results), Outcome()) for mode in results[0]}
            print(*cell, outcomes[cell], file=sys.stderr)
    return outcomes


def describe_pooled_outcome(outcomes, start_time):
    pooled = sum(outcomes.values(), Outcome())
    failed_cells = [cell for cell, outcome in outcomes.items() if outcome.error_rate > MAX_CELL_ERROR]
    return (
        f"Pooled error: {pooled.error_rate:.1%} of {pooled.null_trait_count:,} null traits (limit "
        f"{MAX_POOLED_ERROR:.0%}). Pooled power: {pooled.power:.2f}. Cells above {MAX_CELL_ERROR:.0%}: "
        f"{failed_cells or 'none'}. Time: {time.perf_counter() - start_time:.0f} s."
    )


def main():
    start_time, (cells, first_seed, null_trait_count) = time.perf_counter(), read_settings(CELLS)
    outcomes = evaluate_cells(evaluate_cohort, cells, first_seed, null_trait_count)
    outcomes = {cell: modes["default"] for cell, modes in outcomes.items()}
    rows = []
    for test, condition in dict.fromkeys(cell[:2] for cell in cells):
        rows.append({"Test": test, "Condition": f"`{condition}`"})
        for count in RESAMPLE_COUNTS:
            outcome = outcomes.get((test, condition, count))
            rows[-1][f"Error, {count} resamples"] = f"{outcome.error_rate:.1%}" if outcome else ""
            rows[-1][f"Power, {count} resamples"] = f"{outcome.power:.2f}" if outcome else ""
    print_table(f"Calibration, seed {first_seed}", rows)
    print("\n" + describe_pooled_outcome(outcomes, start_time))
