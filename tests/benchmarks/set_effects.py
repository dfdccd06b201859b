"""The error rates and the power of `burden`'s variance-component test, on simulated traits."""

from itertools import product

import numpy as np

from tests.benchmarks.harness import print_table
from tests.support.set_effects import CONDITIONS, TRAITS, simulate_null_p, simulate_power

_LEVELS = (0.05, 0.01, 1e-3, 1e-4)
_POWER_LEVEL = 1e-3


def describe_error_rates(label, p):
    rates = {f"p < {level:g}": f"{np.mean(p < level) / level:.2f} ({np.sum(p < level)})" for level in _LEVELS}
    return {"Tests": label, "Sets": f"{len(p):,}"} | rates


def main(sets=12_000, power_sets=500):
    """`sets` is the number of null sets for each trait and condition."""
    rng = np.random.default_rng(2027)
    sizes = np.repeat([2, 20, 500], [sets * 59 // 100, sets * 40 // 100, sets // 100])
    p = np.array([[simulate_null_p(trait, condition, rng, sizes) for condition in CONDITIONS] for trait in TRAITS])
    groups = {"All": p} | dict(zip(TRAITS, p, strict=True)) | dict(zip(CONDITIONS, p.swapaxes(0, 1), strict=True))
    groups |= {f"{size} features": p[..., sizes == size] for size in np.unique(sizes)}
    rows = [describe_error_rates(label, values.ravel()) for label, values in groups.items()]
    print_table("Null sets: the rate over the nominal one, and the count", rows)

    rows = []
    for trait, direction in product(("10% cases", "normal"), ("mixed", "by type", "same")):
        variance, burden = (np.mean(each < _POWER_LEVEL) for each in simulate_power(trait, direction, rng, power_sets))
        rows.append({"Trait": trait, "Effects": direction, "Variance": f"{variance:.0%}", "Burden": f"{burden:.0%}"})
    print_table(f"Power at p < {_POWER_LEVEL:g}", rows)
