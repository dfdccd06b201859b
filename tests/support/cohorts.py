"""Small cohorts for tests, listed explicitly or simulated."""

import polars as pl

import cnvscale


def create_calls(*rows):
    """Return a 0-based frame from rows of (sample ID, chrom, start, end, type), given 1-based as in a text file."""
    schema = {"sample_id": pl.String, "chrom": pl.String, "start": pl.Int64, "end": pl.Int64, "type": pl.String}
    return pl.DataFrame(list(rows), schema=schema, orient="row").with_columns(pl.col("start") - 1)


def to_one_based(calls):
    """Return the rows of a frame of calls as a file has them."""
    return calls.with_columns(pl.col("start") + 1)


def create_samples(count, **columns):
    return pl.DataFrame({"sample_id": [f"p{index}" for index in range(count)], **columns})


def create_carrier_calls(indices, chrom="1", start=10_001, end=20_000, type="DEL"):
    return create_calls(*((f"p{index}", chrom, start, end, type) for index in indices))


def ingest_cohort(calls, samples, path=None, **options):
    return cnvscale.ingest(path, calls=calls, samples=samples, **{"build": "GRCh37"} | options)


def simulate_cohort(**options):
    """Return the cohort, and the simulated tables that it was ingested from."""
    tables = cnvscale.simulate(**options)
    return ingest_cohort(tables["calls"], tables["samples"]), tables


def get_stored_calls(cohort, *columns):
    columns = columns or ("sample_id", "chrom", "start", "end", "type")
    return sorted(cohort.calls.select(columns).rows(), key=str)


def get_missing_runs(cohort, *columns):
    return sorted(cohort.missing_runs.select(columns or pl.all()).rows(), key=str) if "missing_runs" in cohort else []


def count_outcomes(cohort):
    return dict(cohort.intake.group_by("outcome").agg(pl.sum("rows")).rows())


def read_directory(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}
