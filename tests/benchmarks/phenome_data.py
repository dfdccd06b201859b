"""The simulated cohort and traits of the phenome benchmarks. The files are kept for later runs of the same size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import cnvscale
from tests.benchmarks.baseline import REVISION, ROOT, extract_revision, measure_revision
from tests.benchmarks.harness import DATA_DIRECTORY, reset_scratch_directory

CASE_FRACTIONS = np.geomspace(0.001, 0.1, 100)
MISSING_FRACTION = 0.04
SCREENED = ("--permutations", 0, "--max-p", 1e-4)
_WINDOW_COUNT = 1_000_000


@dataclass(frozen=True)
class Phenome:
    """A cohort with 10 calls per sample on all chromosomes, and traits that are half diseases and half measurements."""

    sample_count: int
    trait_count: int

    @cached_property
    def directory(self):
        directory = DATA_DIRECTORY / f"phenome-{self.sample_count}-{self.trait_count}"
        if not (directory / "samples.parquet").exists():
            settings = {"people": self.sample_count, "calls_per_person": 10, "case_fraction": 0.05, "seed": 2027}
            tables = cnvscale.simulate(directory, **settings)
            overlapping = tables["calls"].join(tables["truth"].with_row_index("locus"), on=["chrom", "type"])
            carriers = overlapping.filter(pl.col("start") < pl.col("end_right"), pl.col("end") > pl.col("start_right"))
            is_carrier = pl.col("sample_id").is_in(carriers["sample_id"].implode())
            base = tables["samples"].with_columns(is_carrier=is_carrier)
            base.write_parquet(directory / "base.parquet")
            traits = pl.DataFrame(pa.table(dict(iterate_traits(base, self.trait_count, seed=1))))
            tables["samples"].hstack(traits).write_parquet(directory / "samples.parquet")
        return directory

    def get_cohort(self, is_baseline=False):
        """Return the store that a revision ingested itself, as the baseline cannot open a later format."""
        cohort = self.directory / (f"cohort-{REVISION}" if is_baseline else "cohort")
        if not (cohort / "manifests").exists():
            files = ["--calls", self.directory / "calls.tsv", "--samples", self.directory / "samples.parquet"]
            measure_revision(get_source(is_baseline), "ingest", cohort, *files, "--build", "GRCh37")
        return cohort

    def measure_scan(self, trait, *options, is_baseline=False):
        """Measure a two-sided scan with 7 covariates, whose results are left in the scratch directory."""
        arguments = [self.get_cohort(is_baseline), "--trait", trait, "--covariates", "age,sex,pc*", "--two-sided"]
        out = reset_scratch_directory()
        return measure_revision(get_source(is_baseline), "scan", *arguments, *options, "--out", out)

    def get_wide_table(self, trait_counts, column_count):
        """Return a Parquet table with `trait_counts[prefix]` traits for each prefix, shuffled among filler columns."""
        path = self.directory / f"wide-{'-'.join(map(str, trait_counts.values()))}-{column_count}.parquet"
        if not path.exists():
            base, rng = pl.read_parquet(self.directory / "base.parquet"), np.random.default_rng(2)
            columns = {
                prefix + name: values
                for seed, (prefix, count) in enumerate(trait_counts.items(), 2)
                for name, values in iterate_traits(base, count, seed)
            }
            # No scan reads the filler, so all its columns share one array, of the type that is fastest to encode.
            filler = pa.array((rng.random(base.height) < 0.001).astype(np.int32))
            columns |= {f"filler_{index}": filler for index in range(column_count - len(columns))}
            shuffled = {name: columns[name] for name in rng.permutation(list(columns)).tolist()}
            columns = {"sample_id": base["sample_id"].to_arrow()} | shuffled
            schema = pa.schema(pa.field(name, values.type, values.null_count > 0) for name, values in columns.items())
            settings = {"use_dictionary": False, "write_statistics": False, "row_group_size": 2**17}
            pq.write_table(
                pa.table(columns, schema), partial := path.with_suffix(".tmp"), compression="zstd", **settings
            )
            partial.rename(path)
        return path


def get_source(is_baseline):
    return extract_revision(REVISION) if is_baseline else ROOT


def iterate_traits(base, trait_count, seed):
    """Yield (name, Arrow array). Age, sex and pc1 affect all traits, and the five planted loci affect every tenth.

    Each trait's noise is a random window of one long array, which costs far less than new draws.
    """
    rng, sample_count = np.random.default_rng(seed), base.height
    liability = (pl.col("age") - 55) / 18 + 0.3 * (pl.col("sex") == "male") + 0.1 * pl.col("pc1")
    background = base.select(liability.cast(pl.Float32)).to_series().to_numpy()
    affected = background + np.float32(np.log(3)) * base["is_carrier"].to_numpy()
    size = sample_count + _WINDOW_COUNT
    logistic, normal = rng.logistic(size=size).astype(np.float32), rng.standard_normal(size, np.float32)
    is_missing, mean_odds = rng.random(size) < MISSING_FRACTION, np.exp(background).mean()
    starts = rng.choice(_WINDOW_COUNT, (trait_count // 2, 4), replace=False)
    for index, row in enumerate(starts):
        windows = [slice(start, start + sample_count) for start in row]
        mean = affected if index % 10 == 9 else background
        fraction = CASE_FRACTIONS[-1 - index % len(CASE_FRACTIONS)]
        is_case = mean + logistic[windows[0]] > np.log(mean_odds * (1 - fraction) / fraction)
        yield f"disease_{index + 1}", pa.array(is_case.view(np.int8), mask=is_missing[windows[1]])
        yield f"measure_{index + 1}", pa.array(mean / 2 + normal[windows[2]], mask=is_missing[windows[3]])


def describe_results():
    """Count what the latest scan wrote, which shows that a fast run also did the work."""
    results = cnvscale.open_store(DATA_DIRECTORY / "scratch")
    return ", ".join(f"{results.count_rows(table):,} {table}" for table in ("traits", "segments", "loci"))
