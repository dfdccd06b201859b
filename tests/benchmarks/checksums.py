"""Measure the time that checksums add to a scan at biobank size."""

import json
import subprocess
import sys

from tests.benchmarks.harness import get_simulated_directory, measure_cnvscale, print_table, reset_scratch_directory

REPEAT_COUNT = 5
# The difference between two whole runs is lost in their noise, so the checksum functions are timed directly.
TIMED_SCAN = """
import json, sys, time
started, durations = time.perf_counter(), []
from cnvscale.store import checksums

def add_timer(function):
    def call_timed(argument):
        before = time.perf_counter()
        result = function(argument)
        durations.append(time.perf_counter() - before)
        return result
    return call_timed

for name in ("compute_checksum", "compute_file_checksum"):
    setattr(checksums, name, add_timer(getattr(checksums, name)))
from cnvscale.cli import main
assert main() == 0
print(json.dumps([sum(durations), time.perf_counter() - started]))
"""


def measure_scan(cohort, permutation_count):
    """Return the seconds spent on checksums, summed over threads, and the command's seconds."""
    arguments = (
        "scan",
        cohort,
        "--trait",
        "disease",
        "--permutations",
        permutation_count,
        "--out",
        reset_scratch_directory(),
    )
    process = subprocess.run([sys.executable, "-c", TIMED_SCAN, *map(str, arguments)], capture_output=True, check=True)
    return json.loads(process.stdout.splitlines()[-1])


def main():
    """Print the table of checksum costs."""
    cohort, rows = get_simulated_directory("biobank") / "cohort", []
    for permutation_count in (0, 10_000):
        runs = sorted(measure_scan(cohort, permutation_count) for _ in range(REPEAT_COUNT))
        checksum_seconds, total_seconds = runs[REPEAT_COUNT // 2]
        rows.append(
            {
                "Permutations": f"{permutation_count:,}",
                "`scan`": f"{total_seconds:.2f} s",
                "In checksums": f"{checksum_seconds:.3f} s",
                "Added, at most": f"{checksum_seconds / (total_seconds - checksum_seconds):.1%}",
            }
        )
    print_table("checksums", rows)
    print(f"\n`verify-store` of the cohort: {measure_cnvscale('verify-store', cohort)}")
