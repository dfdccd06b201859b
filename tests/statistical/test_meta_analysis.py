"""`meta-analyze` against the pooled scan and outside oracles, on null traits, and on planted deletions."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.meta_analysis import combine_effects

import cnvscale
from cnvscale.stats import saddlepoint
from tests.support import survival
from tests.support.conditions import ConditionCohort, create_region_calls, create_regions, simulate_condition
from tests.support.meta import SEPARATE_COVARIATES, analyze_cohorts, compare_loci, compare_tails, simulate_cohorts
from tests.support.pedigrees import simulate_families

_COVARIATES = {"covariates": "age,sex"}


@pytest.mark.parametrize(("kind", "options"), [("binary", {}), ("binary", _COVARIATES), ("zeros", _COVARIATES)])
def test_results_agree_with_the_pooled_scan(kind, options, tmp_path):
    cohorts, store = simulate_cohorts(kind, 1, 0, 6)
    pooled_options = {"covariates": SEPARATE_COVARIATES} if options else {}
    pooled = cnvscale.scan(store, trait="planted_*", permutations=1000, max_p=1e-4, **pooled_options)
    combined = analyze_cohorts(cohorts, tmp_path, **options)
    rows = compare_tails(pooled, combined)
    assert rows.height > 80
    assert rows["carriers", "sample_count"].rows() == rows["carriers_meta", "sample_count_meta"].rows()
    # A cohort's ranks differ from the pooled ones, most of all for the extreme values of two or three carriers.
    assert (rows["error"].abs() <= 0.03).mean() >= (0.97 if kind == "zeros" else 0.99)
    rows = rows.filter(pl.col("carriers") > 3)
    assert rows["error"].max() < 0.03
    assert ((rows["beta_meta"] - rows["beta"]) / rows["se"]).abs().max() < 0.3
    assert min(compare_loci(pooled, combined)) >= 0.9


@pytest.mark.parametrize("kind", ["binary", "zeros"])
def test_error_rate_over_two_hundred_null_traits(kind, tmp_path):
    cohorts, _ = simulate_cohorts(kind, 2, 200, 0, chromosomes=["1"])
    outcome = cohorts[0].count_reports(analyze_cohorts(cohorts, tmp_path, max_p=1e-6, **_COVARIATES))
    assert outcome.null_trait_count == 200
    assert 0.005 <= outcome.error_rate <= 0.075


@pytest.mark.parametrize("condition", ["uneven calling", "relatives", "survival"])
def test_each_cohorts_null_model_carries_through(condition, tmp_path):
    def simulate_cohort(seed):
        if condition == "relatives":
            return simulate_families("sibships", ["zeros", "cases_16"], seed, 8, 2, tmp_path)
        if condition == "survival":
            return survival.simulate_survival(seed, 8, 2, tmp_path, **survival.CONDITIONS["linked_risk"])
        return simulate_condition("logistic", "noisy_dna", seed, 8, 2, tmp_path)

    cohorts = [simulate_cohort(seed) for seed in range(3)]
    results = analyze_cohorts(cohorts, tmp_path, max_p=1e-5)
    outcome = cohorts[0].count_reports(results)
    assert outcome.false_positive_count <= 1
    assert outcome.power >= 0.6
    if condition == "uneven calling":  # Without the guard, every null trait would have a locus.
        null_rows = results.segments.filter(pl.col("trait").str.starts_with("null"), pl.col("p") < 1e-7)
        assert null_rows["trait"].n_unique() == 8


def test_halves_of_the_autism_data_give_the_same_loci(autism, tmp_path):
    sample_ids = autism.samples["sample_id"].shuffle(0)
    for index in range(2):
        half = cnvscale.scan(autism, trait="Condition", keep=sample_ids[index::2], permutations=0)
        cnvscale.export(half, format="summary", out=tmp_path / str(index))
    combined, whole = cnvscale.meta_analyze([tmp_path / "0", tmp_path / "1"]), cnvscale.scan(autism, trait="Condition")
    columns = "chrom", "start", "end", "type", "carriers", "case_carriers"
    assert combined.loci[columns].rows() == whole.loci[columns].rows() != []
    assert combined.traits["p_threshold"][0] / whole.traits["p_threshold"][0] == pytest.approx(0.85, abs=0.15)


def _simulate_effects(effects, seed, frequencies=(0.04, 0.04, 0.04), sample_count=4000):
    """Return cohorts whose only CNV has these effects, and all their samples with its `genotype`."""
    rng, region, cohorts, frames = np.random.default_rng(seed), create_regions(1, 20_000_000), [], []
    for index, effect in enumerate(effects):
        genotype = rng.random(sample_count) < frequencies[index]
        time = rng.exponential(size=sample_count) / (0.1 * (index + 1) * np.exp(effect * genotype))
        samples = pl.DataFrame(
            {
                "sample_id": [f"{index}_{row}" for row in range(sample_count)],
                "planted_case": rng.random(sample_count) < 1 / (1 + np.exp(2.5 - index - effect * genotype)),
                "planted_measure": rng.normal(effect * genotype / 2),
                "planted_event": time < 1,
                "time": time.clip(None, 1),
            }
        )
        calls = create_region_calls(region, genotype[np.newaxis], samples["sample_id"], rng)
        store = cnvscale.ingest(calls=calls, samples=samples, build="GRCh37")
        cohorts.append(ConditionCohort(store, {"regions": "chr1:20000001-20100000"}, region))
        frames.append(samples.with_columns(cohort=index, genotype=genotype.astype(float)))
    return cohorts, pl.concat(frames)


def _compute_likelihood_ratio_p(fit_model, samples):
    """Return the fit with one effect, and the p-value against one with an effect for each cohort."""
    dummies, genotype = samples["cohort"].to_dummies().to_numpy(), samples["genotype"].to_numpy()[:, np.newaxis]
    common, separate = (fit_model(columns, dummies) for columns in (genotype, genotype * dummies))
    return common, stats.chi2.sf(2 * (separate.llf - common.llf), dummies.shape[1] - 1)


@pytest.mark.parametrize("trait", ["case", "measure", "event"])
def test_effects_and_heterogeneity_agree_with_statsmodels(trait, tmp_path):
    cohorts, samples = _simulate_effects([0.5, 1.2, 0.8], 3)
    options = {"measure": {"transform": "none"}, "event": {"exit_time": "time"}}.get(trait, {})
    results, values = analyze_cohorts(cohorts, tmp_path, f"planted_{trait}", **options), samples[f"planted_{trait}"]
    locus, effects, values = results.loci.row(0, named=True), results.cohort_effects, values.to_numpy().astype(float)

    def fit_model(columns, dummies):
        if trait == "event":
            return sm.PHReg(samples["time"].to_numpy(), columns, values, strata=samples["cohort"].to_numpy()).fit()
        model = sm.Logit if trait == "case" else sm.OLS
        return model(values, np.hstack([columns, dummies])).fit(disp=False)

    fit, p = _compute_likelihood_ratio_p(fit_model, samples)
    assert locus["beta"] == pytest.approx(fit.params[0], abs=0.1 * fit.bse[0])
    assert locus["se"] == pytest.approx(fit.bse[0], rel=0.04)
    assert np.log(locus["p_heterogeneity"]) == pytest.approx(np.log(p), rel=0.12)
    assert p < 0.1
    if trait == "measure":
        assert locus["i_squared"] == pytest.approx(
            combine_effects(effects["beta"].to_numpy(), effects["se"].to_numpy() ** 2).i2, rel=1e-3
        )
    assert (
        effects["carriers"].to_list()
        == samples.group_by("cohort").agg(pl.sum("genotype")).sort("cohort")["genotype"].to_list()
    )
    assert locus["strongest_cohort"] == effects.sort("p")[0, "cohort"]
    others = cnvscale.meta_analyze([tmp_path / name for name in effects.sort("p")["cohort"][1:]])
    assert np.log(locus["p_without_strongest"]) == pytest.approx(np.log(others.regions["p"][0]), rel=0.02)


@pytest.mark.parametrize(
    ("effects", "frequencies"), [([1, 1], [0.98, 0.02]), ([5, 3.5], [0.3, 0.3]), ([-1, -2.5], [0.99, 0.99])]
)
def test_common_cnv_agrees_with_logistic_regression(effects, frequencies, tmp_path):
    cohorts, samples = _simulate_effects(effects, 7, frequencies)
    locus = analyze_cohorts(cohorts, tmp_path, "planted_case").loci.row(0, named=True)

    def fit_model(*columns):
        return sm.Logit(samples["planted_case"].to_numpy().astype(float), np.hstack(columns)).fit(disp=False)

    fit, p = _compute_likelihood_ratio_p(fit_model, samples)
    statistic = 2 * (fit.llf - fit_model(samples["cohort"].to_dummies().to_numpy()).llf)
    assert locus["beta"] == pytest.approx(fit.params[0], abs=0.3 * fit.bse[0], rel=0.02)
    assert locus["neg_log10_p"] == pytest.approx(-stats.norm.logsf(statistic**0.5) / np.log(10), rel=0.05, abs=0.6)
    assert np.log(locus["p_heterogeneity"]) == pytest.approx(np.log(p), rel=0.02, abs=0.01)


def test_opposite_effect_is_no_replication(tmp_path):
    cohorts, _ = _simulate_effects([3, -1.2], 8)
    results = analyze_cohorts(cohorts, tmp_path, "planted_measure")
    assert results.cohort_effects["p"].max() < 1e-6
    assert results.loci["p_without_strongest"].to_list() == [1]


@pytest.mark.parametrize("effects", [[-20, -20], [-20, -1], [1, 0.3]])
def test_mirror_hazard_ratio_of_deletions_is_the_reciprocal(effects, tmp_path):
    cohorts, _ = _simulate_effects(effects, 9)
    rows = analyze_cohorts(cohorts, tmp_path, "planted_event", exit_time="time", models="del,mirror").regions
    deletion = rows.filter(type="DEL")["hazard_ratio", "ci_lower", "ci_upper"].row(0)
    mirror = rows.filter(type="MIRROR")["hazard_ratio", "ci_upper", "ci_lower"].row(0)
    assert [1 / ratio for ratio in mirror] == pytest.approx(deletion, rel=1e-4)


def _simulate_deletions(deletions, options):
    """Return two cohorts with a measurement. Each deletion is (start, end, frequency, effect), in kb from 20 Mb."""
    rng, cohorts = np.random.default_rng(10), []
    start, end, frequency, effect = np.array(deletions).T
    regions = pl.DataFrame({"chrom": "1", "start": start, "end": end, "type": "DEL"})
    regions = regions.with_columns(pl.col("start", "end").cast(int) * 1000 + 20_000_000)
    for index in range(2):
        is_carrier = rng.random((len(deletions), 4000)) < frequency[:, np.newaxis]
        samples = pl.DataFrame(
            {"sample_id": [f"{index}_{row}" for row in range(4000)], "planted": rng.normal(effect @ is_carrier)}
        )
        region_indices, sample_indices = np.nonzero(is_carrier)
        calls = regions[region_indices].with_columns(samples["sample_id"][sample_indices])
        cohorts.append(ConditionCohort(cnvscale.ingest(calls=calls, samples=samples, build="GRCh37"), options, regions))
    return cohorts


def test_null_common_cnvs_do_not_split_a_long_locus(tmp_path):
    nested = [(start, start + 20, 0.3, 0) for start in range(100, 2000, 100)]
    cohorts = _simulate_deletions([(0, 2100, 0.003, 2.5), *nested], {})
    assert analyze_cohorts(cohorts, tmp_path, "planted").loci.height == 1


def test_nested_signal_with_a_larger_score_is_a_second_locus(tmp_path):
    cohorts = _simulate_deletions([(0, 2100, 0.006, 3), (1000, 1020, 0.3, 0.2)], {})
    loci = analyze_cohorts(cohorts, tmp_path, "planted").loci
    assert loci.height == 2
    assert (21_000_000, 21_020_000) in loci["start", "end"].rows()


def test_nested_region_does_not_split_a_locus(tmp_path):
    regions = ["chr1:20000001-20300000", "chr1:20050001-20060000", "chr1:20400001-20700000", "chr1:20600001-20610000"]
    deletions = [(250, 450, 0.01, 2), (50, 60, 0.001, 0), (600, 610, 0.001, 0)]
    loci = analyze_cohorts(_simulate_deletions(deletions, {"regions": regions}), tmp_path, "planted").loci
    assert loci["start", "end", "intervals"].rows() == [(20_000_000, 20_700_000, 2)]


def test_neighboring_signals_are_separate_loci_and_a_long_one_is_single(tmp_path):
    rng, cohorts = np.random.default_rng(4), []
    regions = pl.DataFrame({"chrom": "1", "start": [20_000_000, 20_800_000, 40_000_000], "type": "DEL"})
    regions = regions.with_columns(end=pl.col("start") + pl.Series([50_000, 50_000, 2_000_000]))
    for seed in range(3):
        tables = cnvscale.simulate(people=5000, calls_per_person=60, call_length=300_000, cores=0, seed=seed)
        samples, is_carrier = tables["samples"].select("sample_id"), rng.random((3, 5000)) < 0.012
        samples = samples.with_columns(planted=rng.random(5000) < np.where(is_carrier.any(axis=0), 0.7, 0.1))
        planted = create_region_calls(regions, is_carrier, samples["sample_id"], rng)
        calls = pl.concat([planted, tables["calls"].filter(chrom="1").select(planted.columns)], how="vertical_relaxed")
        cohorts.append(ConditionCohort(cnvscale.ingest(calls=calls, samples=samples, build="GRCh37"), {}, regions))
    loci = analyze_cohorts(cohorts, tmp_path, "planted", models="del,dup,any,mirror").loci
    assert loci["type"].to_list() == ["DEL"] * 3
    assert ((loci["start"] < regions["end"]) & (loci["end"] > regions["start"])).all()


def test_fishers_rule_equals_scipy():
    rng = np.random.default_rng(5)
    for _ in range(30):
        carrier_count, case_count = int(rng.integers(10, 200)), int(rng.integers(500, 5000))
        mean = carrier_count * case_count / 10_000
        observed = min(round(mean + rng.uniform(3, 5) * mean**0.5), carrier_count)
        table = [
            [observed, carrier_count - observed],
            [case_count - observed, 10_000 - case_count - carrier_count + observed],
        ]
        bins, leverage = np.array([[case_count / 10_000, carrier_count]]), np.array([carrier_count / 10_000])
        actual = saddlepoint.compute_fisher_log_p(np.array([observed - mean]), np.arange(2), bins, leverage)[0]
        assert actual == pytest.approx(np.log(stats.fisher_exact(table).pvalue), rel=0.03)


def test_central_expansion_equals_the_saddlepoint():
    rng = np.random.default_rng(6)
    probability, variance = rng.uniform(0.001, 0.95, 2000), rng.uniform(1, 200, 2000)
    arguments = rng.normal(0, 1.5 * variance**0.5), variance / (1 - probability), variance, rng.uniform(0, 0.4, 2000)
    expected = saddlepoint.compute_binomial_log_p(*arguments, True)
    assert saddlepoint.compute_central_log_p(*arguments) == pytest.approx(expected, abs=0.02)
