"""The mixed model's heritability and effects, against dense generalized least squares and the unrelated tests."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import cnvscale
from tests.support.pedigrees import simulate_families
from tests.support.writers import build_vcf_header


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return simulate_families("mixed", "normal", 0, 0, 1, tmp_path_factory.mktemp("cohort"), sample_count=400)


@pytest.fixture(scope="module")
def samples(cohort):
    """The sample table with strata that cut across families, and with missing values."""
    rng = np.random.default_rng(0)
    batch, is_missing = rng.integers(0, 3, cohort.samples.height), rng.random(cohort.samples.height) < 0.1
    return cohort.samples.with_columns(batch=batch, y=np.where(is_missing, np.nan, cohort.samples["planted_0"] + batch))


@pytest.fixture(scope="module")
def options(cohort, samples):
    store = cnvscale.ingest(calls=cohort.store.calls, samples=samples.fill_nan(None), build="GRCh37")
    return cohort.options | {"cohort": store, "trait": "y", "transform": "none", "min_length": 0}


def fit_dense_model(cohort, samples, is_tested):
    """Return the maximum-likelihood heritability, and a function that gives an added column's beta and se."""
    is_tested = is_tested & samples["y"].is_not_nan().to_numpy()
    rows, relationships = samples.filter(is_tested), 2 * cohort.kinship.toarray()[is_tested][:, is_tested]
    terms = np.column_stack([np.eye(3)[rows["batch"]], rows["age"], rows["sex"] == "male"])
    terms = terms[:, np.ptp(terms, axis=0) > 0]

    def build_model(heritability, terms):
        return sm.GLS(
            rows["y"].to_numpy(), terms, heritability * relationships + (1 - heritability) * np.eye(len(rows))
        )

    heritability = optimize.minimize_scalar(
        lambda value: -build_model(value, terms).fit().llf, bounds=(0, 0.95), options={"xatol": 1e-7}
    ).x

    def estimate_effect(column):
        fit = build_model(heritability, np.column_stack([terms, column[is_tested]])).fit()
        return fit.params[-1], fit.bse[-1]

    return heritability, estimate_effect


def find_carriers(cohort, samples, row):
    calls = cohort.store.calls.filter(pl.col("start") < row["end"], pl.col("end") > row["start"])
    return (
        samples["sample_id"].is_in(calls.filter(chrom=row["chrom"], type=row["type"])["sample_id"].implode()).to_numpy()
    )


@pytest.mark.parametrize(("table", "unit"), [("segments", {}), ("regions", {"windows": 20_000_000})])
def test_scan_matches_generalized_least_squares(cohort, samples, options, table, unit):
    results = cnvscale.scan(**options, **unit, permutations=0)
    for chromosomes, is_tested in ((("1", "X"), np.True_), (("Y",), (samples["sex"] == "male").to_numpy())):
        heritability, estimate_effect = fit_dense_model(cohort, samples, is_tested)
        if "1" in chromosomes:
            assert results.traits["heritability"].item() == pytest.approx(heritability, abs=1e-5)
        for chrom in chromosomes:
            rows = results[table].filter(chrom=chrom).sort("carriers")
            for row in rows[np.linspace(0, rows.height - 1, 5).astype(int)].iter_rows(named=True):
                expected = estimate_effect(find_carriers(cohort, samples, row))
                assert (row["beta"], row["se"]) == pytest.approx(expected, abs=1e-5)


def test_traits_table_counts_samples_with_a_tested_relative(cohort, samples, options):
    is_observed = samples["y"].is_not_nan().to_numpy()
    relative_counts = (cohort.kinship.toarray()[is_observed][:, is_observed] > 0).sum(axis=1) - 1
    for command in (cnvscale.scan, cnvscale.burden):
        summary = command(**options).traits.select("test", "related_samples").row(0)
        assert summary == ("mixed model", np.count_nonzero(relative_counts))


def test_burden_matches_generalized_least_squares(cohort, samples, options):
    row = cnvscale.burden(**options).burden.filter(type="DUP", size="any", measure="calls").row(0, named=True)
    calls = cohort.store.calls.filter(type="DUP").sort("sample_id", "chrom", "start")
    is_separate = pl.col("start") > pl.col("end").cum_max().shift(fill_value=-1).over("sample_id", "chrom")
    counts = samples.join(
        calls.filter(is_separate)["sample_id"].value_counts(), "sample_id", "left", maintain_order="left"
    )
    expected = fit_dense_model(cohort, samples, np.True_)[1](counts["count"].fill_null(0).to_numpy())
    assert (row["beta"], row["se"]) == pytest.approx(expected, abs=1e-5)


def test_missing_genotypes_match_generalized_least_squares_of_the_other_samples(cohort, tmp_path):
    rng, samples, values = np.random.default_rng(0), cohort.samples, cohort.samples["planted_0"].to_numpy()
    is_carrier = rng.random((3, samples.height)) < [[0.03], [0.3], [0.9]]
    is_missing = rng.random(is_carrier.shape) < np.where(values < values.mean(), 0.5, 0.1)
    lines = [build_vcf_header(samples["sample_id"])]
    for index, genotypes in enumerate(np.where(is_missing, "./.", np.where(is_carrier, "0/1", "0/0")), 1):
        lines.append(f"1\t{index}00000\t.\tN\t<DEL>\t30\tPASS\tEND={index}50000\tGT\t" + "\t".join(genotypes) + "\n")
    (path := tmp_path / "calls.vcf").write_text("".join(lines))
    options = {"trait": "planted_0", "transform": "none", "kinship": cohort.options["kinship"], "permutations": 0}
    results = cnvscale.scan(calls=path, samples=samples, build="GRCh37", **options)
    heritability = results.traits["heritability"].item()
    covariance = heritability * 2 * cohort.kinship.toarray() + (1 - heritability) * np.eye(samples.height)
    for actual, column, is_known in zip(results.segments["beta", "se"].rows(), is_carrier, ~is_missing, strict=True):
        fit = sm.GLS(values[is_known], sm.add_constant(1.0 * column[is_known]), covariance[is_known][:, is_known]).fit()
        assert actual == pytest.approx((fit.params[1], fit.bse[1]), abs=1e-5)


def test_burden_p_is_near_that_of_its_effect_for_a_normal_trait(tmp_path):
    cohort = simulate_families("sibships", "normal", 0, 1, 0, tmp_path, sample_count=2000)
    counts = cohort.samples.join(
        cohort.store.calls["sample_id"].value_counts(), "sample_id", "left", maintain_order="left"
    )
    samples = cohort.samples.with_columns(pl.col("null_0") + 0.15 * counts["count"].fill_null(0))
    rows = cnvscale.burden(calls=cohort.store.calls, samples=samples, build="GRCh37", trait="null_0").burden
    row = rows.filter(type="both", size="any", measure="calls").row(0, named=True)
    assert row["p"] < 1e-5
    assert stats.norm.isf(row["p"] / 2) == pytest.approx(row["beta"] / row["se"], rel=0.1)


@pytest.mark.parametrize("value", [0, 0.5])
def test_trait_that_is_constant_in_males_has_no_test_on_y(cohort, value):
    is_affected = (pl.col("sex") == "female") & (pl.col("planted_0") > pl.col("planted_0").median())
    samples = cohort.samples.with_columns(y=is_affected * (1 + value * pl.col("planted_0")))
    segments = cnvscale.scan(calls=cohort.store.calls, samples=samples, build="GRCh37", trait="y").segments
    assert set(segments.filter(chrom="Y")["p"]) == ({1} if value else set())  # A disease is tested in females only.
    assert segments["p"].min() < 0.1


@pytest.mark.parametrize("one_sided", [False, True])
def test_one_related_pair_barely_changes_a_binary_scan(one_sided):
    tables = cnvscale.simulate(people=3000, calls_per_person=3, seed=1)
    store = cnvscale.ingest(calls=tables["calls"], samples=tables["samples"], build="GRCh37")
    first, second = tables["samples"]["sample_id"][:2]
    kinship = pl.DataFrame({"ID1": [first], "ID2": [second], "Kinship": [0.25]})
    options = {"trait": "disease", "one_sided": one_sided, "permutations": 1000}
    exact, mixed = cnvscale.scan(store, **options), cnvscale.scan(store, kinship=kinship, **options)
    is_tail = (exact.segments["p"] < 0.01) & (exact.segments["chrom"] != "Y")
    assert is_tail.sum() > 100
    expected, actual = (results.segments.filter(is_tail)["neg_log10_p"].to_numpy() for results in (exact, mixed))
    assert actual == pytest.approx(expected, rel=0.15)
    assert np.allclose(mixed.segments["beta"], exact.segments["beta"], atol=0.02, equal_nan=True)
    assert mixed.traits["p_threshold"].item() == pytest.approx(exact.traits["p_threshold"].item(), rel=0.5)
