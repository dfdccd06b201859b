"""The logistic and linear models, against independent implementations."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import cnvscale
from cnvscale import InputError
from cnvscale.association.models.probability_bins import ProbabilityBins
from cnvscale.stats import saddlepoint
from cnvscale.stats.least_squares import compute_t_test_log_p
from tests.support import plink
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.dense import from_dense

COVARIATES = ["age", "pc1"]


def bin_probabilities(probabilities):
    return ProbabilityBins.from_probabilities(probabilities).list_carriers(
        from_dense(np.ones((len(probabilities), 1))), np.array([0])
    )[1]


def create_segment_calls(dense, chrom="1"):
    """Return calls that make one segment for each column."""
    return pl.concat(
        create_carrier_calls(np.flatnonzero(column), chrom, 3_000_001 + index * 10_000, 3_005_000 + index * 10_000)
        for index, column in enumerate(dense.T)
    )


def run_scan(dense, samples, chrom="1", **options):
    options = {"trait": "disease", "covariates": COVARIATES, "permutations": 0, "max_p": 0.9999999} | options
    return cnvscale.scan(ingest_cohort(create_segment_calls(dense, chrom), samples), **options)


@pytest.fixture(scope="module")
def study():
    """Simulate rare to common CNVs. Every second one is confounded with the traits by pc1."""
    rng, size = np.random.default_rng(4), 6000
    age, pc1, site = rng.normal(55, 8, size), rng.normal(size=size), rng.integers(0, 3, size)
    frequency = np.repeat([0.003, 0.02, 0.1, 0.4], 2)
    dense = rng.random((size, 8)) < special.expit(special.logit(frequency) + np.outer(pc1, [0, 0.8] * 4))
    liability = 0.03 * (age - 55) + 0.6 * pc1 + 0.3 * site + dense @ [1.5, 1.2, 0.6, 0, -0.3, 0.25, 0.15, 0.1]
    disease = (rng.random(size) < special.expit(liability - 1.2)).astype(int)
    columns = {"age": age, "pc1": pc1, "site": site, "sex": rng.choice(["male", "female"], size)}
    samples = create_samples(size, disease=disease, height=liability + rng.normal(size=size), **columns)
    return dense, samples, sm.add_constant(np.column_stack([age, pc1]))


def compute_score_test_p(outcome, design, carriers):
    """Return the p of statsmodels' score test, with a continuity correction."""
    null = sm.GLM(outcome, design, sm.families.Binomial()).fit()
    statistic = null.score_test(exog_extra=carriers.astype(float)[:, None])[0].item()
    score = abs(carriers @ null.resid_response)
    return 2 * stats.norm.sf(np.sqrt(statistic) * (score - 0.5) / score)


def test_p_agrees_with_statsmodels_for_common_variants(study):
    dense, samples, design = study
    actual = run_scan(dense, samples, two_sided=True).segments["p"][4:]
    expected = [compute_score_test_p(samples["disease"].to_numpy(), design, column) for column in dense.T[4:]]
    assert_allclose(stats.norm.isf(actual / 2), stats.norm.isf(np.array(expected) / 2), atol=0.06)


def test_p_and_effects_agree_with_plink_2(study, find_program, tmp_path):
    dense, samples, _ = study
    prefix = tmp_path / "study"
    plink.write_bed_fileset(from_dense(dense), prefix)
    prefix.with_suffix(".fam").write_text("".join(f"0 {id} 0 0 0 -9\n" for id in samples["sample_id"]))
    columns = samples.select(pl.col("sample_id").alias("#IID"), pl.col("disease") + 1, "height", *COVARIATES)
    columns.write_csv(table := tmp_path / "columns.tsv", separator="\t")
    files = ["--bfile", prefix, "--pheno", table, "--covar", table, "--covar-name", *COVARIATES, "--out", prefix]
    plink.run_plink(
        find_program("plink2"), *files, "--pheno-name", "disease", "height", "--glm", "firth", "hide-covar", "omit-ref"
    )

    expected = plink.read_report(tmp_path / "study.disease.glm.firth")
    actual = run_scan(dense, samples, two_sided=True).segments
    assert_allclose(actual["odds_ratio"], expected["OR"].cast(float), rtol=0.03)
    assert_allclose(stats.norm.isf(actual["p"][4:] / 2), expected["Z_STAT"][4:].cast(float).abs(), atol=0.1)
    expected = plink.read_report(tmp_path / "study.height.glm.linear")
    actual = run_scan(dense, samples, trait="height", transform="none").segments
    assert_allclose(actual["beta"], expected["BETA"].cast(float), rtol=2e-4)
    assert_allclose(stats.norm.isf(actual["p"] / 2), expected["T_STAT"].cast(float).abs(), rtol=0.04, atol=0.05)


@pytest.mark.parametrize("two_sided", [False, True])
def test_p_agrees_with_the_exact_test_for_500_cases_in_500_000(two_sided):
    size, tables = 500_000, [(1, 2), (1, 9), (2, 48), (5, 45), (10, 990), (40, 10), (75, 49_925), (200, 149_800)]
    dense = np.zeros((size, len(tables)), bool)
    for column, (cases, controls) in enumerate(tables):
        dense[:cases, column] = dense[500 : 500 + controls, column] = True
    # The covariate is balanced across case status and carrier status, so it has no effect.
    samples = create_samples(size, disease=np.arange(size) < 500, noise=np.arange(size) % 2)
    actual = run_scan(dense, samples, covariates="noise", two_sided=two_sided).segments["p"]
    exact = [stats.hypergeom.sf(cases - 1, size, 500, cases + controls) for cases, controls in tables]
    assert actual[2] == pytest.approx(1.2e-3, rel=0.05)
    ratio = actual.to_numpy() / exact
    assert ((ratio > 0.9) & (ratio < np.where(two_sided & (np.arange(8) >= 6), 2, 1.15))).all()


@pytest.mark.parametrize("standard_deviation", [0, 1, 2])
def test_saddlepoint_equals_the_poisson_binomial_tail(standard_deviation):
    probabilities = special.expit(np.random.default_rng(standard_deviation).normal(-3, standard_deviation, 40))
    mean, variance = probabilities.sum(), probabilities @ (1 - probabilities)
    for cases in range(1, 25):
        exact = np.log(stats.poisson_binom(probabilities).pmf(np.arange(cases, 41)).sum())
        assert saddlepoint.compute_log_tail(
            cases - mean, True, bin_probabilities(probabilities), 1.0, 0.0
        ) == pytest.approx(exact, abs=0.05)
        binomial_log_p = saddlepoint.compute_binomial_log_p(*np.array([[cases - mean], [mean], [variance], [0]]), False)
        assert binomial_log_p[0] < exact + 0.1


def fit_firth_by_optimization(outcome, design):
    def compute_loss(coefficients):
        p = special.expit(design @ coefficients)
        return -stats.bernoulli.logpmf(outcome, p).sum() - np.linalg.slogdet(design.T * (p * (1 - p)) @ design)[1] / 2

    optimum = optimize.minimize(compute_loss, np.zeros(design.shape[1]))

    def compute_excess_deviance(beta):
        return (
            optimize.minimize(lambda nuisance: compute_loss(np.append(nuisance, beta)), optimum.x[:-1]).fun
            - optimum.fun
            - 1.9207
        )

    return np.exp(
        [
            optimum.x[-1],
            optimize.brentq(compute_excess_deviance, optimum.x[-1] - 6, optimum.x[-1], xtol=1e-3),
            optimize.brentq(compute_excess_deviance, optimum.x[-1], optimum.x[-1] + 6, xtol=1e-3),
        ]
    )


@pytest.mark.filterwarnings("ignore:invalid value")  # from the optimizer's trial steps
def test_odds_ratios_and_intervals_agree_with_a_full_firth_fit(study):
    dense, samples, design = study
    outcome = samples["disease"].to_numpy()
    dense = np.column_stack([dense[:, [1, 7]], outcome & (np.arange(len(dense)) < 30)])  # The last has no control.
    actual = run_scan(dense, samples).segments.select("odds_ratio", "ci_lower", "ci_upper")
    design = np.column_stack([design[:, 0], stats.zscore(design[:, 1:])])
    assert_allclose(
        actual, [fit_firth_by_optimization(outcome, np.column_stack([design, column])) for column in dense.T], rtol=0.04
    )


def test_firth_without_covariates_equals_the_haldane_correction():
    dense = (np.arange(100) < 10)[:, None]
    actual = (
        run_scan(dense, create_samples(100, disease=np.arange(100) < 40), covariates=()).segments["odds_ratio"].item()
    )
    assert actual == pytest.approx(10.5 * 60.5 / (0.5 * 30.5))


@pytest.mark.parametrize("transform", ["none", "inverse-normal"])
def test_a_quantitative_trait_equals_least_squares(study, transform):
    dense, samples, design = study
    outcome = samples["height"].to_numpy()
    if transform != "none":
        quantiles = (pl.col("height").rank() - 3 / 8) / (pl.len() + 1 / 4)
        outcome = stats.norm.ppf(samples.select(quantiles.over("sex")).to_series())
    design = np.column_stack([design, samples["site"].to_dummies(drop_first=True), samples["sex"] == "male"])
    fits = [sm.OLS(outcome, np.column_stack([design, column])).fit() for column in dense.T]
    actual = run_scan(dense, samples, "X", trait="height", transform=transform, categorical="site").segments
    expected = [[fit.params[-1], fit.bse[-1], *fit.conf_int()[-1], fit.nobs] for fit in fits]
    assert_allclose(actual.select("beta", "se", "ci_lower", "ci_upper", "sample_count"), expected, rtol=1e-4)
    assert_allclose(stats.norm.isf(actual["p"] / 2), [abs(fit.tvalues[-1]) for fit in fits], rtol=0.04, atol=0.05)


def test_log_p_is_smooth_where_p_underflows():
    log_p = compute_t_test_log_p(np.linspace(0.1, 0.2, 200), 10_000)
    assert log_p[-1] < -1000
    assert np.abs(np.diff(log_p, 2)).max() < 0.01


def test_one_carrier_outlier_is_not_significant():
    samples = create_samples(2000, height=[1000.0, *np.random.default_rng(0).normal(size=1999)])
    actual = run_scan((np.arange(2000) < 2)[:, None], samples, trait="height", covariates=())
    assert actual.segments["p"].item() > 1e-3


def test_collinear_covariates_are_reported_and_do_not_change_p(study, caplog):
    dense, samples, _ = study
    samples = samples.with_columns(batch="site", months=pl.col("age") * 12 + 3, one=1, label=pl.format("s{}", "site"))
    actual = run_scan(dense, samples, covariates="age,pc*,months,one,label")
    assert actual.traits["dropped_covariates"].item() == "months,one,label=s1,label=s2"
    assert "collinear with the strata or other covariates: months,one" in caplog.text
    assert_allclose(
        actual.segments["p"], run_scan(dense, samples, strata="none", categorical="site").segments["p"], rtol=1e-4
    )


def test_caseless_stratum_and_collinear_variant_do_not_change_other_p(study):
    dense, samples, _ = study
    samples = samples.with_columns(batch="site", disease=pl.col("disease") * (pl.col("site") > 0))
    informative = (samples["site"] > 0).to_numpy()
    actual = run_scan(np.column_stack([dense, samples["site"] == 1]), samples, permutations=500, max_p=1).segments
    assert actual["p"][-1] == 1
    expected = run_scan(
        dense & informative[:, None], samples.with_columns(disease=pl.when(pl.col("site") > 0).then("disease")), max_p=1
    )
    assert_allclose(actual["p"][:-1], expected.segments["p"], rtol=0.02)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (pl.col("disease").alias("age"), {}, "predict 'disease' perfectly"),
        (pl.col("age"), {"covariates": "disease"}, "both a trait and"),
        (pl.col("age"), {"covariates": "pcs*"}, "is not a sample column"),
        (
            pl.when(pl.col("age") < 80).then(pl.col("age").round().cast(str)).otherwise(pl.lit("80+")),
            {},
            "also '80\\+'",
        ),
        (pl.col("site").alias("disease") + 1, {}, "pass --quantitative"),
    ],
)
def test_rejects_invalid_covariates_and_traits(study, change, options, message):
    with pytest.raises(InputError, match=message):
        run_scan(study[0], study[1].with_columns(change), **options)


@pytest.mark.parametrize("covariates", [(), COVARIATES])
def test_sex_difference_agrees_with_an_interaction_term(study, covariates):
    dense, samples, design = study
    rng, male = np.random.default_rng(1), (samples["sex"] == "male").to_numpy()
    liability = 0.5 * design[:, 2] + 0.4 * male + dense[:, 4] * np.where(male, 0.4, -0.3) + 0.5 * dense[:, 6]
    samples = samples.with_columns(
        disease=rng.random(len(male)) < special.expit(liability - 1), height=liability + rng.normal(size=len(male))
    )
    actual = run_scan(
        dense[:, 4:], samples, trait="disease,height", covariates=covariates, transform="none", by_sex=True, max_p=1
    )
    design = design if covariates else design[:, :1]
    for trait, model in (("disease", sm.Logit), ("height", sm.OLS)):
        rows = actual.sex_differences.filter(trait=trait)
        fits = [
            model(
                samples[trait].to_numpy().astype(float),
                np.column_stack([design, design * male[:, None], column, column & male]),
            ).fit(disp=0)
            for column in dense.T[4:]
        ]
        assert_allclose(stats.norm.isf(rows["p"] / 2), [abs(fit.tvalues[-1]) for fit in fits], atol=0.12)
        assert_allclose(rows["male_beta"] - rows["female_beta"], [fit.params[-1] for fit in fits], atol=0.02)
        assert_allclose(rows["se"], [fit.bse[-1] for fit in fits], rtol=0.03)
        assert rows["male_carriers"].to_list() == dense[male, 4:].sum(axis=0).tolist()
        assert rows["p_fwer"][0] < 0.05


def test_sex_difference_is_calibrated_for_rare_variants():
    cohort = cnvscale.simulate(people=20_000, calls_per_person=10, case_fraction=0.05, cores=0)
    actual = cnvscale.scan(
        **{name: cohort[name] for name in ("calls", "samples")},
        build="hg19",
        trait="disease",
        by_sex=True,
        permutations=0,
    )
    p = actual.sex_differences["p"]
    assert len(p) > 50_000
    assert all((p < level).mean() < level for level in (0.05, 0.001))


@pytest.mark.parametrize("mean_log_odds", [-7, -3, 0, 3])
@pytest.mark.parametrize("deviations", [3, 6, 12])
def test_binned_probabilities_keep_the_tail(mean_log_odds, deviations):
    probabilities = 1 / (1 + np.exp(-np.random.default_rng(0).normal(mean_log_odds, 1, 5000)))
    score = min(deviations * np.sqrt(probabilities @ (1 - probabilities)), 0.9 * (1 - probabilities).sum())
    unbinned = saddlepoint.compute_log_tail(score, True, np.column_stack([probabilities, np.ones(5000)]), 1.0, 0.01)
    assert saddlepoint.compute_log_tail(score, True, bin_probabilities(probabilities), 1.0, 0.01) == pytest.approx(
        unbinned, rel=5e-4
    )
