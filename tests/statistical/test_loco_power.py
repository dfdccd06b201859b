"""The error rate and the power of `--loco`, with simulated polygenic background."""

import numpy as np
import polars as pl
import pytest

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.loco import write_step_1
from tests.support.pedigrees import simulate_families

SAMPLE_COUNT, NULL_COUNT, PLANTED_COUNT, LOCUS_COUNT = 1500, 40, 6, 5


@pytest.mark.parametrize(("is_binary", "effect"), [(False, 0.4), (True, 0.6)])
def test_predictions_raise_power_and_keep_the_error_rate(tmp_path, is_binary, effect):
    rng = np.random.default_rng(0)
    genotypes = rng.random((90, SAMPLE_COUNT)) < np.where(np.arange(90) < LOCUS_COUNT, 0.04, 0.015)[:, None]
    calls = pl.concat(
        create_carrier_calls(np.flatnonzero(row), str(index % 3 + 1), 1_000_000 * index + 1, 1_000_000 * index + 50_000)
        for index, row in enumerate(genotypes)
    )
    components = rng.normal(0, (0.65 / 23) ** 0.5, (23, SAMPLE_COUNT))
    background, traits = components.sum(axis=0), {}
    for name in [f"null_{index}" for index in range(NULL_COUNT)] + [
        f"planted_{index}" for index in range(PLANTED_COUNT)
    ]:
        shift = name.startswith("planted") * effect * genotypes[:LOCUS_COUNT].sum(axis=0)
        liability = background + shift + rng.normal(0, 0.35**0.5, SAMPLE_COUNT)
        traits[name] = liability > 0.7 if is_binary else liability
    samples = create_samples(SAMPLE_COUNT, **traits)
    loco = write_step_1(tmp_path, samples["sample_id"], {"any": background - components})
    loco.write_text("".join(f"{name} fit_1.loco\n" for name in traits))
    cohort = ingest_cohort(calls, samples)
    results = cnvscale.scan(cohort, trait="null_*,planted_*", loco=loco, permutations=500)
    plain = cnvscale.scan(cohort, trait="planted_*", permutations=500)

    is_null = pl.col("trait").str.starts_with("null")
    assert results.loci.filter(is_null)["trait"].n_unique() <= 5
    assert 0.025 < (results.segments.filter(is_null)["p"] < 0.05).mean() < 0.06
    with_loco, without_loco = (
        store.loci.filter(~is_null, pl.col("start") < 1_000_000 * LOCUS_COUNT).height for store in (results, plain)
    )
    assert with_loco >= max(1.5 * without_loco, 0.6 * PLANTED_COUNT * LOCUS_COUNT)


def test_predictions_raise_power_in_families(tmp_path):
    options = {"sample_count": 2400, "calls_per_sample": 0.5}
    cohort = simulate_families("mixed", ["normal", "cases_16"], 0, 10, 6, tmp_path, **options)
    adjusted = cohort.evaluate_command(loco=cohort.write_loco(tmp_path), permutations=500)
    plain = cohort.evaluate_command(trait="planted_*", permutations=500)
    assert adjusted.false_positive_count <= 2
    assert adjusted.detected_count > plain.detected_count
