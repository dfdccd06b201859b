"""One small simulated sample, ingested as three cohorts and as a pooled cohort with a `cohort` column."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.writers import build_vcf_header

COHORT_NAMES = "east", "north", "west"
SAMPLE_COUNT = 2400
CAUSAL_START, CAUSAL_END = 29_650_000, 30_200_000
"""The recurrent 16p11.2 deletion on GRCh37, which raises every trait."""
GENES = pl.DataFrame({"start": range(29_000_000, 31_000_000, 100_000)}).select(
    chrom=pl.lit("16"), start="start", end=pl.col("start") + 40_000, symbol=pl.format("G{}", pl.int_range(pl.len()))
)


@dataclass(frozen=True)
class SplitSample:
    calls: pl.DataFrame
    samples: pl.DataFrame

    def ingest_subset(self, predicate, path=None, call_predicate=True, **options):
        """Ingest the samples that satisfy `predicate`, with their calls that satisfy `call_predicate`."""
        samples = self.samples.filter(predicate)
        calls = self.calls.join(samples, "sample_id", "semi").filter(call_predicate)
        return ingest_cohort(calls, samples, path, **options)


@cache
def simulate_sample():
    """Return calls on 1, 16, X and Y, and the traits `disease`, `measure` and, with `exit_age`, `event`."""
    rng, frames = np.random.default_rng(0), []
    is_male, is_carrier = rng.random(SAMPLE_COUNT) < 0.5, rng.random(SAMPLE_COUNT) < 0.04
    for chrom, call_count in {"1": 1500, "16": 500, "X": 200, "Y": 60}.items():
        indices = rng.choice(np.flatnonzero(is_male | (chrom != "Y")), call_count)
        start = 3_000_000 + 10_000 * rng.integers(0, {"1": 15_000, "Y": 1500}.get(chrom, 6000), call_count)
        columns = {"start": start, "end": start + 10_000 * rng.integers(2, 12, call_count)}
        columns |= {"type": rng.choice(["DEL", "DUP"], call_count), "sample_id": [f"p{index}" for index in indices]}
        frames.append(pl.DataFrame(columns).with_columns(chrom=pl.lit(chrom)))
    causal = create_carrier_calls(np.flatnonzero(is_carrier), "16", CAUSAL_START + 1, CAUSAL_END)
    jitter = 10_000 * rng.integers(0, 4, (2, causal.height))
    frames.append(causal.with_columns(pl.col("start") - jitter[0], pl.col("end") + jitter[1]))
    age = rng.uniform(40, 70, SAMPLE_COUNT)
    measure, delay = 0.02 * age + is_carrier + rng.normal(size=SAMPLE_COUNT), rng.exponential(30 / (1 + 3 * is_carrier))
    samples = create_samples(
        SAMPLE_COUNT,
        cohort=np.resize(COHORT_NAMES, SAMPLE_COUNT),
        sex=np.where(is_male, "male", "female"),
        age=age,
        measure=measure,
        disease=(measure > 2).astype(np.int8),
        event=(delay < 10).astype(np.int8),
        exit_age=age + delay.clip(0.01, 10),
    )
    return SplitSample(pl.concat(frames, how="diagonal_relaxed"), samples)


@cache
def get_cohort(name):
    """Return one of `COHORT_NAMES`, or the pooled cohort for None."""
    return simulate_sample().ingest_subset(True if name is None else pl.col("cohort") == name)


def ingest_with_missing_genotypes(name, directory):
    """Like `get_cohort`, with a deletion on chromosome 2 that is common in cases and unknown in every 25th sample."""
    sample, rng = simulate_sample(), np.random.default_rng(1)
    genotypes = np.where(rng.random(SAMPLE_COUNT) < 0.03 + 0.2 * sample.samples["disease"].to_numpy(), "0/1", "0/0")
    genotypes[::25] = "./."
    is_member = np.ones(SAMPLE_COUNT, bool) if name is None else (sample.samples["cohort"] == name).to_numpy()
    samples, path = sample.samples.filter(is_member), directory / f"{name}.vcf"
    record = "\t".join(["2\t1000\t.\tN\t<DEL>\t.\tPASS\tEND=9000;SVTYPE=DEL\tGT", *genotypes[is_member]])
    path.write_text(f"{build_vcf_header(samples['sample_id'])}{record}\n")
    return ingest_cohort((sample.calls.join(samples, "sample_id", "semi"), path), samples)


def export_summaries(cohort, directory, command="scan", **options):
    """Analyze a cohort, by default for `disease` with no resampling, and return the directory of its summaries."""
    results = getattr(cnvscale, command)(cohort, **{"trait": "disease", "permutations": 0} | options)
    cnvscale.export(results, format="summary", out=directory, overwrite=True)
    return directory


def export_all_summaries(directory, command="scan", **options):
    """Return the directories of the summaries of `COHORT_NAMES`."""
    return [export_summaries(get_cohort(name), directory / name, command, **options) for name in COHORT_NAMES]
