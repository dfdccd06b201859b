"""`python -m tests.benchmarks [NAME ...] [PARAMETER=INTEGER ...]` prints the tables of docs/benchmarks.md.

The parameters are those of each named benchmark's `main`.
"""

import os
import sys
from importlib import import_module

BENCHMARKS = (
    "permutations",
    "reading",
    "association",
    "phenome",
    "phenome_wide",
    "phenome_single",
    "phecodes",
    "accuracy",
    "calibration",
    "clean_cohorts",
    "relatives",
    "relatives_speed",
    "survival",
    "models",
    "meta",
    "set_effects",
    "deep",
    "paths",
    "screen",
    "screen_seeds",
    "report",
    "growth",
    "checksums",
    "shapes",
    "baseline",
    "gpu",
)

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
parameters = {name: int(value) for name, _, value in (word.partition("=") for word in sys.argv[1:]) if value}
for name in [word for word in sys.argv[1:] if "=" not in word] or BENCHMARKS:
    import_module(f"tests.benchmarks.{name}").main(**parameters)
