"""`map-phecodes` on simulated records, with the map that `CNVSCALE_TEST_DATA` holds."""

import os
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from tests.benchmarks.harness import DATA_DIRECTORY, measure_cnvscale, print_result, reset_scratch_directory


def write_inputs(directory, map_path, sample_count, record_count):
    """Write records in UK Biobank's layout, in random order. The codes' frequencies follow Zipf's law."""
    directory.mkdir(parents=True, exist_ok=True)
    rng, ids = np.random.default_rng(2027), np.arange(sample_count) + 1_000_000
    sexes, birth_years = rng.choice(["F", "M"], sample_count), rng.integers(1937, 1971, sample_count)
    pl.DataFrame({"eid": ids, "sex": sexes, "birth_year": birth_years}).write_csv(directory / "samples.csv")
    codes = pl.read_csv(map_path, infer_schema=False)["ICD"].unique().sort().shuffle(0).str.replace(r"\.", "")
    weights = 1 / np.arange(10, len(codes) + 10)
    pl.select(
        eid=pl.Series(rng.choice(ids, record_count)),
        diag_icd10=codes.gather(rng.choice(len(codes), record_count, p=weights / weights.sum())),
        epistart=pl.lit(date(1995, 1, 1)) + pl.duration(days=pl.Series(rng.integers(0, 10_000, record_count))),
    ).write_csv(directory / "records.csv")


def main(sample_count=500_000, record_count=10_000_000):
    directory = DATA_DIRECTORY / "phecodes"
    map_path = Path(os.environ["CNVSCALE_TEST_DATA"], "phecodes/phecodeX_WHO.csv.gz")
    write_inputs(directory, map_path, sample_count, record_count)
    inputs = ["--records", directory / "records.csv", "--map", map_path, "--samples", directory / "samples.csv"]
    for min_records in (1, 2):
        out = reset_scratch_directory() / "phecodes.parquet"
        cost = measure_cnvscale("map-phecodes", *inputs, "--out", out, "--min-records", min_records, repeats=1)
        megabytes = sum(path.stat().st_size for path in out.parent.iterdir()) / 1e6
        print_result(f"`map-phecodes --min-records {min_records}`", f"{cost}, {megabytes:.0f} MB written")
