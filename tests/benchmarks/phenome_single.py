"""A scan of one trait of the phenome, beside an earlier revision."""

from tests.benchmarks.baseline import REVISION
from tests.benchmarks.harness import print_result
from tests.benchmarks.phenome_data import SCREENED, Phenome


def main(sample_count=500_000, trait_count=200, repeats=3):
    """Print the fastest of `repeats` alternating runs, which excludes the compilation of kernels."""
    phenome = Phenome(sample_count, trait_count)
    for label, arguments in {
        "One disease, `--max-p 1e-4`": ["disease_1", *SCREENED],
        "One measurement, `--max-p 1e-4`": ["measure_1", *SCREENED],
        "One disease, all rows": ["disease_1", "--permutations", 0],
    }.items():
        runs = [[phenome.measure_scan(*arguments, is_baseline=flag) for flag in (False, True)] for _ in range(repeats)]
        current, baseline = map(min, zip(*runs, strict=True))
        print_result(label, f"{current}; {REVISION}: {baseline}; ratio {current.seconds / baseline.seconds:.2f}")
