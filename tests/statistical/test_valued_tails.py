"""P-values and resamples of genotypes with several values, against convolution, simulation and brute force."""

import numpy as np
import pytest
from scipy import special

from cnvscale.association.covariates import Covariates
from cnvscale.association.models import select_model_class
from cnvscale.association.models.valued import adapt_model
from cnvscale.association.phenotypes import SampleDesign, TraitBlock
from cnvscale.association.resampling.family_wise import Resampler
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from tests.support.dense import from_dense, unpack_labels

SAMPLE_COUNT = 20_000
TRAITS = {
    "half cases": lambda rng, age: rng.logistic(size=len(age)) < age,
    "rare cases": lambda rng, age: rng.logistic(size=len(age)) < age - 5,
    "a decisive covariate": lambda rng, age: rng.logistic(size=len(age)) < 6 * age - 4,
    "normal": lambda rng, age: age + rng.normal(size=len(age)),
    "zeros": lambda rng, age: (1.3 + rng.exponential(0.5, len(age))) * (rng.random(len(age)) < 0.1),
}


def fit_model(values, age=None, stratum=None):
    zeros, kind = np.zeros(len(values), np.int32), "binary" if values.dtype == bool else "quantitative"
    design = SampleDesign(zeros if stratum is None else stratum.astype(np.int32), zeros, zeros + 1)
    traits = TraitBlock(("trait",), kind, values[:, None].astype(float), design)
    names, columns = ((), np.empty((0, len(zeros)))) if age is None else (("age",), age[None])
    covariates = Covariates(names, columns, zeros == 0, names)
    return next(select_model_class(traits, covariates).fit_traits(traits, 0, covariates, True))


def compute_log_p(model, matrix):
    test = adapt_model(model, matrix)
    return test.compute_p_values(test.compute_scores(matrix))


def draw_variants(rng, genotypes, variant_count, sample_count=SAMPLE_COUNT):
    """Return variants that each give `genotypes` to a random set of samples."""
    size, per_permutation = len(genotypes), sample_count // len(genotypes)
    permutations = (
        rng.permutation(sample_count)[: per_permutation * size] for _ in range(0, variant_count, per_permutation)
    )
    samples = np.concatenate(list(permutations))[: size * variant_count]
    first = np.repeat(np.arange(variant_count), size)
    runs = Runs(samples, first, first + 1)
    return GenotypeMatrix.from_runs(sample_count, variant_count, runs, np.tile(genotypes, variant_count))


@pytest.mark.parametrize("prevalence", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("counts", [{-1: 6, 1: 3}, {-1: 30, 1: 30}, {-2: 4, -1: 40}, {-1: 50, 1: 20, 2: 10, 4: 3}])
def test_binary_p_is_close_to_exact_convolution(prevalence, counts):
    rng, is_case = np.random.default_rng(0), np.arange(SAMPLE_COUNT) < prevalence * SAMPLE_COUNT
    genotypes = np.repeat(list(counts), list(counts.values()))
    offset, pmf = -genotypes.clip(None, 0).sum(), np.ones(1)
    for value in genotypes:
        step = np.zeros(abs(value) + 1)
        step[[0, -1]] = (1 - prevalence, prevalence) if value > 0 else (prevalence, 1 - prevalence)
        pmf = np.convolve(pmf, step)
    dense, distances = (
        np.zeros((SAMPLE_COUNT, 200), int),
        np.abs(np.arange(len(pmf)) - offset - prevalence * genotypes.sum()),
    )
    for column, beta in zip(dense.T, np.linspace(-3, 3, 200), strict=True):
        is_affected = rng.logistic(size=len(genotypes)) < special.logit(prevalence) + beta * genotypes
        column[np.where(is_affected, np.cumsum(is_affected) - 1, SAMPLE_COUNT - np.cumsum(~is_affected))] = genotypes
    expected = np.log([pmf[distances >= distances[total + offset] - 1e-9].sum() for total in is_case @ dense])
    errors = (compute_log_p(fit_model(is_case), from_dense(dense)) - expected)[expected < np.log(0.02)]
    assert len(errors) > 5
    assert -0.3 < errors.min() <= np.median(errors) < 0.3
    assert errors.max() < 1.6


@pytest.mark.parametrize("kind", TRAITS)
def test_null_p_values_are_calibrated_in_the_tail(kind):
    rng = np.random.default_rng(0)
    model = fit_model(TRAITS[kind](rng, age := rng.normal(size=SAMPLE_COUNT)), age)
    shapes = [-1, 1], [-2, -1, -1], [-1] * 8 + [1, 1], [1] * 10 + [9], [-1] * 20 + [1] * 15 + [2] * 5
    p = np.exp([compute_log_p(model, draw_variants(rng, genotypes, 100_000)) for genotypes in shapes])
    for alpha in (1e-2, 1e-3, 1e-4):
        expected = alpha * p.shape[1]
        assert ((p <= alpha).sum(axis=1) < 1.2 * expected + 4 * expected**0.5).all()
    assert (p[-1] <= 1e-3).mean() > 0.3e-3
    assert p.min() > 1e-8


@pytest.mark.parametrize("kind", TRAITS)
def test_common_variants_are_calibrated_with_strata_and_a_linked_covariate(kind):
    rng, sample_count = np.random.default_rng(0), 2000
    age, stratum = rng.normal(size=sample_count), rng.integers(0, 10, sample_count)
    dense = rng.poisson(np.exp(0.4 * age[:, None] + stratum[:, None] / 10 + rng.uniform(-1, 1, 1000))) - 2
    matrix = from_dense(dense)
    p = np.exp([compute_log_p(fit_model(TRAITS[kind](rng, age), age, stratum), matrix) for _ in range(20)])
    assert 0.03 < (p < 0.05).mean() < 0.06
    assert (p < 1e-3).mean() < 2e-3


@pytest.mark.parametrize("has_covariate", [False, True])
def test_minimum_p_of_resamples_does_not_depend_on_the_screen(has_covariate):
    rng, sample_count = np.random.default_rng(0), 600
    age, stratum = rng.normal(size=sample_count), rng.integers(0, 3, sample_count)
    is_carrier = rng.random((sample_count, 300)) < np.geomspace(0.003, 0.9, 300)
    matrix = from_dense(is_carrier * rng.choice([-2, -1, -1, -1, 1, 3], is_carrier.shape))
    for kind in ("half cases", "zeros"):
        test = adapt_model(fit_model(TRAITS[kind](rng, age), age if has_covariate else None, stratum), matrix)
        parts = test.split_statistics(test.compute_scores(matrix))
        groups = [(model, [part]) for model, part in zip(test.resampling_models, parts, strict=True)]
        screened, full = (Resampler.from_threshold(groups, (0, 0), limit).resample_block(0) for limit in (0.01, 1))
        np.testing.assert_allclose(screened, full, rtol=1e-6)
        assert 0.02 < 300 * np.quantile(full, 0.05) < 0.3


def test_a_permutation_has_the_p_values_of_that_trait():
    rng, sample_count = np.random.default_rng(0), 400
    stratum, is_carrier = (
        rng.integers(0, 40, sample_count),
        rng.random((sample_count, 50)) < np.geomspace(0.01, 0.9, 50),
    )
    matrix = from_dense(is_carrier * rng.choice([-2, -1, -1, 1], is_carrier.shape))
    test = adapt_model(model := fit_model(rng.random(sample_count) < 0.4, stratum=stratum), matrix)
    groups = [(model, test.split_statistics(test.compute_scores(matrix)))]
    min_p = Resampler.from_trial_block(groups, (0, 0), 512).resample_block(0)
    labels = unpack_labels(model.draw_resamples(np.random.SeedSequence((0, 0), spawn_key=(0,))))
    expected = [compute_log_p(fit_model(column == 1, stratum=stratum), matrix).min() for column in labels.T[:20]]
    np.testing.assert_allclose(np.log(min_p[:20]), expected, rtol=1e-3)


def test_a_carrier_in_a_stratum_with_no_case_does_not_change_p():
    stratum, dense = np.arange(90) // 30, np.zeros((90, 2), int)
    is_case = (np.arange(90) % 30 < 15) & (stratum < 2)
    dense[:9], dense[59], dense[89, 1] = 1, -1, 1
    log_p = compute_log_p(fit_model(is_case, stratum=stratum), from_dense(dense))
    assert log_p[1] == pytest.approx(log_p[0], abs=0.05)
    assert log_p[0] < np.log(0.01)
