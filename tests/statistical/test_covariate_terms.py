"""Powers and interactions of covariates against statsmodels, and their resolution beside globs and column names."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import cnvscale
from cnvscale import InputError
from cnvscale.association.covariate_terms import format_term, parse_covariates
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort

SAMPLE_COUNT = 2000
COLUMNS = ["sample_id", "sex", "Age", "bmi", "bmi^2", "pc1", "pc2", "icd_a_age", "icd", "bmi_by_sex", "f-1.0"]


@pytest.fixture(scope="module")
def data():
    """Return a cohort and its table, in which the square of age confounds a CNV with both traits."""
    rng = np.random.default_rng(0)
    age, is_male = rng.integers(40, 71, SAMPLE_COUNT), rng.random(SAMPLE_COUNT) < 0.5
    curve = ((age - 55) / 9) ** 2
    carrier = rng.random(SAMPLE_COUNT) < expit(curve - 3)
    samples = create_samples(
        SAMPLE_COUNT,
        sex=np.where(is_male, "male", "female"),
        age=age,
        year=2008 - age,
        centre=rng.choice([11, 12, 15], SAMPLE_COUNT),
        array=rng.choice(["a", "b"], SAMPLE_COUNT),
        smoker=rng.integers(0, 2, SAMPLE_COUNT),
        drinks=rng.choice([-3, -1, *range(8)], SAMPLE_COUNT),
        carrier=carrier.astype(int),
        measure=curve * (1 + is_male) + rng.normal(size=SAMPLE_COUNT),
        disease=(rng.random(SAMPLE_COUNT) < expit(curve - 2)).astype(int),
    )
    return ingest_cohort(create_carrier_calls(np.flatnonzero(carrier)), samples), samples


def scan_measure(cohort, covariates, **options):
    return cnvscale.scan(cohort, trait="measure", transform="none", covariates=covariates, permutations=0, **options)


@pytest.mark.parametrize(
    ("covariates", "formula"),
    [
        ("age^2", "age + age2"),
        ("AGE*sex", "age * sex"),
        ("age^2*sex,age*sex", "(age + age2) * sex"),
        ("age*centre", "age * C(centre)"),
        ("age*array", "age * array"),
        ("sex*centre*age", "sex * C(centre) * age"),
        ("year^3", "age + age2 + age3"),
        ("smoker^3*age", "smoker * age"),
        ("drinks^2*age", "(drinks + drinks2) * age"),
    ],
)
def test_terms_equal_statsmodels_with_precomputed_columns(data, covariates, formula):
    cohort, samples = data
    age, drinks = pl.col("age") / 50, pl.when(pl.col("drinks") >= 0).then("drinks")
    table = samples.with_columns(age2=age**2, age3=age**3, drinks=drinks, drinks2=drinks**2).to_pandas()
    fit = smf.ols(f"measure ~ carrier + array + {formula}", table).fit()
    row = scan_measure(cohort, covariates, missing_values="-1,-3").segments.row(0, named=True)
    assert_allclose([row["beta"], row["se"]], [fit.params["carrier"], fit.bse["carrier"]], rtol=1e-3, atol=1e-5)

    fit = smf.glm(f"disease ~ carrier + array + {formula}", table, family=sm.families.Binomial()).fit()
    results = cnvscale.burden(cohort, trait="disease", covariates=covariates, missing_values="-1,-3")
    row = results.burden.filter(type="DEL", measure="calls", size="any").row(0, named=True)
    assert_allclose([row["beta"], row["se"]], [fit.params["carrier"], fit.bse["carrier"]], rtol=1e-3, atol=1e-5)


def test_square_removes_the_confounding_that_the_linear_term_leaves(data):
    linear, quadratic = (scan_measure(data[0], covariates) for covariates in ("age,sex", "age^2*sex"))
    assert linear.segments["p"].item() < 1e-10
    assert quadratic.segments["p"].item() > 0.01
    assert quadratic.traits["covariates"].item() == "age,sex,age^2,age:sex,age^2:sex"


def test_terms_that_are_constant_in_a_subgroup_are_dropped(data):
    results, expected = (scan_measure(data[0], terms, where="sex = 'F'") for terms in ("age^2*sex", "age^2"))
    assert results.traits["dropped_covariates"].item() == "sex,age:sex,age^2:sex"
    assert_allclose(results.segments["p"], expected.segments["p"], rtol=1e-4)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ("sex^2", "'sex' is categorical"),
        ("centre^2", "'centre' is categorical"),
        ("measure*age", "cannot be both a trait"),
        ("drinks^2", "--missing-values -1,-3"),
    ],
)
def test_invalid_term_is_rejected(data, covariates, message):
    with pytest.raises(InputError, match=message):
        scan_measure(data[0], covariates)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["pc*", "icd_*_age"], "pc1 pc2 icd_a_age"),
        (["bmi^2"], "bmi^2"),
        (["bmi^2*age"], "bmi^2 Age bmi^2:Age"),
        (["age^1"], "Age"),
        (["age*gender", "sex*age"], "Age sex Age:sex"),
        (["f-1.0 ^ 3"], "f-1.0 f-1.0^2 f-1.0^3"),
        (["bmi * sex"], "bmi sex bmi:sex"),
        (["bmi**sex"], "bmi_by_sex"),
    ],
)
def test_names_resolve_to_columns_globs_or_terms(names, expected):
    columns, terms = parse_covariates(names, COLUMNS)
    assert [*columns, *map(format_term, terms)] == expected.split()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bmi*sex", r"ambiguous.*'bmi_by_sex'.*'bmi \* sex'.*'bmi\*\*sex'"),
        ("age*sx", "Did you mean 'sex'"),
        ("age*age", "repeats a column"),
        ("age^0", "exponents from 1 to 10"),
        *((name, "Write terms as in") for name in ("age^0.5", "age**2", "age:sex", "I(age^2)", "age*pc*", "sex^")),
    ],
)
def test_ambiguous_or_malformed_name_is_rejected(name, message):
    with pytest.raises(InputError, match=message):
        parse_covariates([name], COLUMNS)
