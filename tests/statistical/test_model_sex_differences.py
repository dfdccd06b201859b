"""`--by-sex` with the copy-number models."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import cnvscale
from tests.support.cohorts import create_samples
from tests.support.copy_numbers import encode_models, get_cnv_indices, ingest_copy_numbers
from tests.support.valued import draw_common_genotypes, draw_rare_genotypes

SAMPLE_COUNT = 8000
IS_MALE = np.arange(SAMPLE_COUNT) % 2 == 0


def compare_sexes(rng, copies, liability, trait, **options):
    """Return the rows and the sample table. The sexes differ in prevalence and in variance."""
    samples = create_samples(
        SAMPLE_COUNT,
        sex=np.where(IS_MALE, "male", "female"),
        disease=(rng.random(SAMPLE_COUNT) < special.expit(liability + IS_MALE - 1.5)).astype(int),
        measure=liability + (2 + IS_MALE) * rng.normal(size=SAMPLE_COUNT),
    )
    options |= {"transform": "none"} if trait == "measure" else {}
    cohort = ingest_copy_numbers(copies, samples)
    return cnvscale.scan(cohort, trait=trait, by_sex=True, permutations=0, **options).sex_differences, samples


@pytest.mark.parametrize("trait", ["disease", "measure"])
def test_every_model_agrees_with_a_fit_in_each_sex(trait):
    rng = np.random.default_rng(0)
    changes = [draw_common_genotypes(rng, np.zeros(SAMPLE_COUNT)), draw_rare_genotypes(rng, SAMPLE_COUNT, 0.2)]
    copies = 2 + np.array([*changes, -2 * (rng.random(SAMPLE_COUNT) < 0.1)])
    rows, samples = compare_sexes(rng, copies, (0.1 + 0.3 * IS_MALE) * changes[0], trait, models="all")
    assert rows.height == 17
    values, codings = samples[trait].to_numpy(), encode_models(copies)
    for row, index in zip(rows.iter_rows(named=True), get_cnv_indices(rows), strict=True):
        design = sm.add_constant(codings[row["type"]][index])
        family = sm.families.Binomial() if trait == "disease" else None
        male, female = (sm.GLM(values[mask], design[mask], family).fit() for mask in (IS_MALE, ~IS_MALE))
        error = np.hypot(male.bse[1], female.bse[1])
        assert_allclose([row["male_beta"], row["female_beta"]], [male.params[1], female.params[1]], atol=0.1 * error)
        assert row["se"] == pytest.approx(error, rel=0.02)
        z = abs(male.params[1] - female.params[1]) / error
        assert stats.norm.isf(row["p"] / 2) == pytest.approx(z, rel=0.04, abs=0.25)
    assert rows.filter(type="DOSAGE")["p"][0] < 1e-8
    assert rows.filter(get_cnv_indices(rows) == 2)["p"].n_unique() == 1


@pytest.mark.parametrize("trait", ["disease", "measure"])
def test_few_carriers_with_a_shared_effect_show_no_difference(trait):
    rng, cnv_count = np.random.default_rng(1), 240
    changes = np.zeros((cnv_count, SAMPLE_COUNT), int)
    for row, carriers in zip(changes, rng.permutation(SAMPLE_COUNT)[: 10 * cnv_count].reshape(-1, 10), strict=True):
        row[carriers] = draw_rare_genotypes(rng, 10, 1)
    p = compare_sexes(rng, changes + 2, 2 * changes.sum(axis=0), trait, models="dosage")[0]["p"]
    assert (p < 0.05).sum() <= stats.binom.ppf(0.99, len(p), 0.05)
    assert p.min() > 1e-4


def test_guard_covers_a_deletion_rate_that_depends_on_the_trait_in_one_sex():
    rng = np.random.default_rng(2)
    measure = rng.normal(size=SAMPLE_COUNT)
    is_loss = rng.random((60, SAMPLE_COUNT)) < 0.02 * np.exp(0.5 * measure * IS_MALE)
    copies = 2 - is_loss + (~is_loss & (rng.random(is_loss.shape) < 0.005))
    samples = create_samples(SAMPLE_COUNT, sex=np.where(IS_MALE, "male", "female"), measure=measure)
    results = cnvscale.scan(
        ingest_copy_numbers(copies, samples), trait="measure", by_sex=True, permutations=0, models="any,mirror"
    )
    by_type = results.sex_differences.group_by("type").agg(pl.min("p", "p_guarded"))
    assert by_type["p"].max() < 1e-4
    assert by_type["p_guarded"].min() > 1e-3
