"""Simulated cohorts that share planted deletions but no breakpoints, and comparisons with their pooled scan."""

import numpy as np
import polars as pl

import cnvscale
from cnvscale.genotypes.variant_types import share_call_type
from tests.support.conditions import (
    LOCUS_COUNT,
    ConditionCohort,
    create_region_calls,
    create_regions,
    list_trait_names,
    transform_liability,
)

CASE_FRACTIONS = {"rare": 0.01, "middle": 0.1, "common": 0.3}
SEPARATE_COVARIATES = "age*cohort,sex*cohort"
"""These give a pooled scan the null model that the cohorts' own scans have together."""
_SAMPLE_COUNTS = {"rare": 12_000, "middle": 6000, "common": 4000}
_PLANTED_SHIFTS, _CARRIER_FREQUENCY = np.linspace(0.45, 1.0, LOCUS_COUNT), 0.005
_MAX_LOCUS_DISTANCE = 100_000


def simulate_cohorts(kind, seed, null_trait_count, planted_trait_count, chromosomes=("1", "2", "3", "4", "5")):
    """Return three cohorts, and a store that pools them with a `cohort` column. `kind` is `binary` or `zeros`."""
    rng, regions, cohorts, inputs = np.random.default_rng(seed), create_regions(LOCUS_COUNT, 20_000_000), [], []
    for (name, case_fraction), spacing in zip(CASE_FRACTIONS.items(), (4000, 7000, 11_000), strict=True):
        options = {"people": _SAMPLE_COUNTS[name], "probe_spacing": spacing, "seed": int(rng.integers(2**31))}
        tables = cnvscale.simulate(calls_per_person=5, cores=0, principal_components=0, **options)
        samples = tables["samples"].select("sample_id", "sex", "age", cohort=pl.lit(name))
        is_carrier = rng.random((LOCUS_COUNT, samples.height)) < _CARRIER_FREQUENCY
        calls = tables["calls"]
        calls = pl.concat(
            [calls, create_region_calls(regions, is_carrier, samples["sample_id"], rng)], how="diagonal_relaxed"
        )
        calls, traits = calls.filter(pl.col("chrom").is_in(chromosomes)), {}
        for index, trait in enumerate(list_trait_names(null_trait_count, planted_trait_count)):
            liability = 0.05 * samples["age"].to_numpy() + rng.normal(size=samples.height)
            liability += (index >= null_trait_count) * (_PLANTED_SHIFTS @ is_carrier)
            is_case = (liability > np.quantile(liability, 1 - case_fraction)).astype(np.int8)
            traits[trait] = is_case if kind == "binary" else transform_liability(liability, kind, rng)
        frames = {
            "calls": calls["sample_id", "chrom", "start", "end", "type"],
            "samples": samples.with_columns(**traits),
        }
        inputs.append({key: rows.with_columns(sample_id=name + pl.col("sample_id")) for key, rows in frames.items()})
        cohorts.append(ConditionCohort(cnvscale.ingest(**inputs[-1], build="GRCh37"), {}, regions))
    return cohorts, cnvscale.ingest(
        **{key: pl.concat(each[key] for each in inputs) for key in inputs[0]}, build="GRCh37"
    )


def analyze_cohorts(cohorts, directory, pattern=("null_", "planted_"), max_p=1, **options):
    """Scan each cohort's traits, export their summaries, and return the meta-analysis."""
    for index, cohort in enumerate(cohorts):
        traits = [name for name in cohort.store.samples.columns if name.startswith(pattern)]
        results = cnvscale.scan(cohort.store, trait=traits, permutations=0, max_p=1, **cohort.options | options)
        cnvscale.export(results, format="summary", out=directory / f"cohort_{index}", overwrite=True)
    return cnvscale.meta_analyze([directory / f"cohort_{index}" for index in range(len(cohorts))], max_p=max_p)


def compare_tails(pooled, combined):
    """Return the rows of both results where the pooled p is below 1e-4, with the relative `error` of log p."""
    rows = pooled.segments.filter(pl.col("p") < 1e-4)
    rows = rows.join(combined.segments, ["trait", "chrom", "start", "end", "type"], "left", suffix="_meta")
    return rows.with_columns(error=pl.col("neg_log10_p_meta") / pl.col("neg_log10_p") - 1)


def compare_loci(pooled, combined):
    """Return the precision and the recall of the combined loci. Each pooled locus can match only one of them."""
    first, second = (each.loci.with_row_index() for each in (pooled, combined))
    pairs = first.join(second, ["trait", "chrom"]).filter(
        share_call_type(pl.col("type"), pl.col("type_right")),
        pl.col("start") < pl.col("end_right") + _MAX_LOCUS_DISTANCE,
        pl.col("start_right") < pl.col("end") + _MAX_LOCUS_DISTANCE,
    )
    match_count = min(pairs["index"].n_unique(), pairs["index_right"].n_unique())
    return match_count / second.height, match_count / first.height
