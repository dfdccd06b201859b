"""Each copy-number model against statsmodels and PLINK 2 on the same dense genotypes."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.duration.hazard_regression import PHReg

import cnvscale
from tests.support.cohorts import create_samples
from tests.support.copy_numbers import encode_models, get_cnv_indices, ingest_copy_numbers, ingest_haplotypes
from tests.support.plink import read_report, run_plink
from tests.support.survival import draw_times
from tests.support.writers import build_vcf_header

SAMPLE_COUNT = 5000
ALLELE_FREQUENCIES = [(0.2, 0.02), (0.25, 0.25), (0.15, 0.05), (0.3, 0.5), (0.5, 0.1)]
"""Of the deletion and the duplication at each CNV."""
OPTIONS = {"covariates": "age,sex", "strata": "site", "permutations": 0}
TRAITS = {
    "linear": {"trait": "measure", "transform": "none"},
    "logistic": {"trait": "disease"},
    "cox": {"trait": "event", "exit_time": "exit"},
}


def draw_haplotypes(rng, frequencies, sample_count):
    """Return the copies on each haplotype, with shape (CNVs, samples, 2)."""
    return np.array([rng.choice(3, (sample_count, 2), p=[loss, 1 - loss - gain, gain]) for loss, gain in frequencies])


@pytest.fixture(scope="module")
def simulated():
    """Return the copy numbers, of shape (CNVs, samples), the sample table and the cohort."""
    rng = np.random.default_rng(0)
    copies = draw_haplotypes(rng, ALLELE_FREQUENCIES, SAMPLE_COUNT).sum(axis=2)
    age, site, is_male = (
        rng.normal(size=SAMPLE_COUNT),
        rng.integers(3, size=SAMPLE_COUNT),
        rng.random(SAMPLE_COUNT) < 0.5,
    )
    liability = 0.6 * age + 0.3 * site + 0.3 * is_male + 0.5 * (copies[0] == 0) + 0.12 * (copies[1] - 2)
    event, exit = draw_times(liability, np.zeros(SAMPLE_COUNT), rng.uniform(1, 5, SAMPLE_COUNT), 0.25, rng)
    samples = create_samples(
        SAMPLE_COUNT,
        sex=np.where(is_male, "male", "female"),
        age=age,
        site=site,
        measure=liability + 2 * rng.normal(size=SAMPLE_COUNT),
        disease=(rng.random(SAMPLE_COUNT) < special.expit(liability - 1)).astype(int),
        event=event,
        exit=np.ceil(10 * exit),  # PHReg is slow for many distinct times.
    )
    return copies, samples, ingest_copy_numbers(copies, samples)


def fit_statsmodels(kind, genotypes, samples):
    """Return beta, its standard error, and the z of the t test or the likelihood-ratio test."""
    design = np.column_stack([genotypes, samples["age"], samples["sex"] == "male", np.eye(3)[samples["site"]]])
    if kind == "linear":
        fit = sm.OLS(samples["measure"].to_numpy(), design).fit()
        return fit.params[0], fit.bse[0], abs(fit.tvalues[0])
    if kind == "logistic":
        fit, null = (sm.Logit(samples["disease"].to_numpy(), design[:, first:]).fit(disp=0) for first in (0, 1))
    else:
        times = {"status": samples["event"].to_numpy(), "strata": samples["site"].to_numpy()}
        fit, null = (PHReg(samples["exit"].to_numpy(), design[:, first:3], **times).fit() for first in (0, 1))
    return fit.params[0], fit.bse[0], np.sqrt(2 * (fit.llf - null.llf))


def assert_same_results(rows, beta, standard_error, z):
    assert_allclose(rows["se"], standard_error, rtol=0.02)
    assert_allclose((rows["beta"].to_numpy() - beta) / standard_error, 0, atol=0.1)
    assert_allclose(stats.norm.isf(rows["p"] / 2), z, rtol=0.04, atol=0.15)


@pytest.mark.parametrize("kind", TRAITS)
def test_every_model_agrees_with_statsmodels(simulated, kind):
    copies, samples, cohort = simulated
    rows = cnvscale.scan(cohort, models="all", **TRAITS[kind], **OPTIONS).segments
    assert rows.height == 6 * len(copies)
    rows = rows.filter(get_cnv_indices(rows) < 2) if kind == "cox" else rows
    codings = encode_models(copies)
    genotypes = [codings[name][index] for name, index in zip(rows["type"], get_cnv_indices(rows), strict=True)]
    assert rows["carriers"].to_list() == list(map(np.count_nonzero, genotypes))
    assert_same_results(rows, *np.transpose([fit_statsmodels(kind, column, samples) for column in genotypes]))


def run_glm(plink2, directory, dosages, samples, trait, *modifiers):
    """Return PLINK's beta, standard error and z for the ALT dosages from 0 to 2, of shape (CNVs, samples)."""
    header = build_vcf_header(samples["sample_id"], '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">')
    lines = (
        "\t".join(map(str, [1, index, f"v{index}", "A", "C", ".", ".", ".", "DS", *row])) + "\n"
        for index, row in enumerate(dosages.tolist(), 1)
    )
    (directory / "dosages.vcf").write_text(header + "".join(lines))
    table = samples.select(
        pl.col("sample_id").alias("#IID"),
        "measure",
        pl.col("disease") + 1,
        "age",
        pl.format("s{}", "site"),
        male=(pl.col("sex") == "male").cast(int),
    )
    table.write_csv(path := directory / "samples.tsv", separator="\t")
    run_plink(
        *(plink2, "--vcf", directory / "dosages.vcf", "dosage=DS", "--threads", 1, "--memory", 1000),
        *("--pheno", path, "--pheno-name", trait, "--covar", path, "--covar-name", "age", "site", "male"),
        *("--glm", "hide-covar", "omit-ref", "cols=+beta", *modifiers, "--out", directory / "result"),
    )
    report = read_report(next(directory.glob(f"result.{trait}.glm.*")))
    beta, standard_error = (report[name].cast(float).to_numpy() for name in ("BETA", "SE"))
    return beta, standard_error, np.abs(beta / standard_error)


@pytest.mark.parametrize("kind", ["linear", "logistic"])
@pytest.mark.parametrize("model", ["dosage", "homozygous"])
def test_dosage_and_recessive_tests_agree_with_plink(simulated, find_program, tmp_path, kind, model):
    copies, samples, cohort = simulated
    arguments, trait = (find_program("plink2"), tmp_path), TRAITS[kind]["trait"]
    if model == "dosage":  # A dosage of 1 is two copies.
        beta, standard_error, z = run_glm(*arguments, copies / 2, samples, trait)
        expected = beta / 2, standard_error / 2, z
    else:
        expected = run_glm(*arguments, (2 - copies).clip(0), samples, trait, "recessive")
    assert_same_results(cnvscale.scan(cohort, models=model, **TRAITS[kind], **OPTIONS).segments, *expected)


@pytest.mark.parametrize("source", ["table", "vcf"])
def test_recessive_deletion_is_found_by_the_homozygous_model(source, tmp_path):
    rng = np.random.default_rng(1)
    haplotypes = draw_haplotypes(rng, [(0.1, 0), (0.1, 0.1)], SAMPLE_COUNT)
    copies = haplotypes.sum(axis=2)
    samples = create_samples(SAMPLE_COUNT, disease=rng.random(SAMPLE_COUNT) < np.where(copies[0] == 0, 0.7, 0.1))
    if source == "vcf":
        cohort = ingest_haplotypes(haplotypes, samples, tmp_path / "calls.vcf")
    else:
        cohort = ingest_copy_numbers(copies, samples)
    results = cnvscale.scan(cohort, trait="disease", models="all", permutations=199)
    locus = results.loci.row(0, named=True)
    assert (results.loci.height, locus["type"], locus["carriers"]) == (1, "HOMDEL", (copies[0] == 0).sum())
    table = stats.contingency.crosstab(copies[0] == 0, samples["disease"]).count
    assert np.log(locus["p"]) == pytest.approx(np.log(stats.fisher_exact(table).pvalue), rel=0.02)
    assert results.segments.filter(type="DEL")["p"].min() > 1e10 * locus["p"]
