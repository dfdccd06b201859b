"""How the cost of a scan grows with the number of traits that `--phenotypes` reads from a wide Parquet table."""

from tests.benchmarks.harness import print_result
from tests.benchmarks.phenome_data import SCREENED, Phenome, describe_results


def main(sample_count=500_000, trait_count=200, max_trait_count=2000, column_count=15_000):
    phenome = Phenome(sample_count, trait_count)
    table = phenome.get_wide_table({"first_": trait_count, "rest_": max_trait_count - trait_count}, column_count)
    print_result(f"The table of {column_count:,} columns", f"{table.stat().st_size / 1e9:.2g} GB")
    options = ["--phenotypes", table, *SCREENED]
    phenome.measure_scan("first_*_?0", *options)  # This compiles the kernels.
    few = phenome.measure_scan("first_*", *options)
    print_result(f"`--phenotypes`, {trait_count:,} traits", f"{few} ({describe_results()})")
    many = phenome.measure_scan("first_*,rest_*", *options)
    ratio = many.seconds / few.seconds
    print_result(f"`--phenotypes`, {max_trait_count:,} traits", f"{many}, {ratio:.2f}x ({describe_results()})")
