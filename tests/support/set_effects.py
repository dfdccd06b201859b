"""Simulated traits and CNV features for the variance-component test, without a cohort store."""

import numpy as np
from scipy import sparse, special

from cnvscale.association.burden import LinearBurdenModel, LogisticBurdenModel
from cnvscale.association.covariates import Covariates
from cnvscale.association.cox_burden import CoxBurdenModel, MixedCoxBurdenModel
from cnvscale.association.families import Families
from cnvscale.association.mixed_burden import MixedLinearBurdenModel, MixedLogisticBurdenModel
from cnvscale.association.phenotypes import FollowUp, SampleDesign, Trait
from cnvscale.association.set_effects import Features, SetEffectsTest

TRAITS = {
    "50% cases": lambda liability, _: liability > np.median(liability),
    "1% cases": lambda liability, _: liability > np.quantile(liability, 0.99),
    "10% events": lambda liability, rng: rng.exponential(np.exp(-liability)) < 0.07,
    "normal": lambda liability, _: liability,
    "95% zeros": lambda liability, rng: (
        (liability > np.quantile(liability, 0.95)) * rng.exponential(size=len(liability))
    ),
}
CONDITIONS = (
    "plain",
    "covariate",
    "batches",
    "strata of 4",
    "sibships",
    "missing low",
    "missing high",
    "uneven calling",
    "long CNVs",
)
_SIBSHIP_SIZE = 4


def fit_model(values, stratum=None, covariates=(), families=None, times=None):
    """Return the burden model of a Boolean or numeric trait, or of events at `times`."""
    size = len(values)
    stratum = np.zeros(size, np.int64) if stratum is None else stratum
    design = SampleDesign(stratum, np.ones(size, np.int64), np.ones(size, np.int64), families)
    terms = Covariates(("x",) * len(covariates), np.reshape(covariates, (-1, size)), np.ones(size, np.bool_), ())
    if times is not None:
        trait = Trait("trait", values.astype(float), design, FollowUp(np.zeros(size), times))
        return (MixedCoxBurdenModel if families else CoxBurdenModel)(trait, terms)
    classes = (
        (MixedLinearBurdenModel, MixedLogisticBurdenModel) if families else (LinearBurdenModel, LogisticBurdenModel)
    )
    return classes[values.dtype == np.bool_](Trait("trait", values.astype(float), design), terms)


def build_features(rows, samples, shape):
    """Return features with no missing genotype, of which the odd ones are duplications."""
    observed = sparse.csr_array((np.ones(len(rows), np.bool_), (rows, samples)), shape).astype(np.int32)
    return Features(observed, sparse.csr_array(shape), np.arange(shape[0]) % 2 == 1)


def build_sibships(size):
    first, second = (np.arange(0, size, _SIBSHIP_SIZE)[:, None] + each for each in np.triu_indices(_SIBSHIP_SIZE, 1))
    return Families.from_pairs(size, first.ravel(), second.ravel(), np.full(first.size, 0.25))


def simulate_null_p(trait, condition, rng, set_sizes, sample_count=20_000):
    """Return the p of disjoint sets with these numbers of features, for one trait that no feature affects.

    The features' carrier counts are log-uniform from 1 to 100.
    """
    feature_count, samples = int(np.sum(set_sizes)), np.arange(sample_count)
    rows = np.repeat(np.arange(feature_count), np.exp(rng.uniform(0, np.log(101), feature_count)).astype(int))
    carriers, liability = rng.integers(sample_count, size=len(rows)), rng.normal(size=sample_count)
    age, options = rng.normal(size=sample_count), {}
    if condition == "covariate":  # Half of the features are more frequent at a higher age.
        old = rng.choice(sample_count, len(rows), p=special.softmax(age))
        carriers, liability, options = np.where(rows % 4 < 2, old, carriers), liability + age / 2, {"covariates": [age]}
    elif condition == "batches":  # Each feature is called in one batch, and the batches differ in the trait.
        carriers, batch = carriers // 5 * 5 + rows % 5, samples % 5
        liability, options = liability + np.array([-1, 0, 0, 0.5, 1.5])[batch], {"stratum": batch}
    elif condition == "strata of 4":
        options = {"stratum": samples // 4}
    elif condition == "sibships":  # A carrier's siblings are carriers with a probability of 1/2.
        siblings = (carriers - carriers % _SIBSHIP_SIZE)[:, None] + np.arange(_SIBSHIP_SIZE)
        is_carrier = (rng.random(siblings.shape) < 0.5) | (siblings == carriers[:, None])
        rows, carriers = np.repeat(rows, is_carrier.sum(axis=1)), siblings[is_carrier]
        liability += 0.8 * age[samples // _SIBSHIP_SIZE]
        options = {"families": build_sibships(sample_count)}
    elif condition == "uneven calling":  # Samples with a higher trait value have more calls.
        rates = 10 * np.exp(0.8 * age + 0.3 * liability)
        carriers, calls = rng.choice(sample_count, len(rows), p=rates / rates.sum()), rng.poisson(rates)
        options = {"covariates": [calls / calls.std()]}
    elif condition == "long CNVs":  # Each CNV also overlaps up to 9 of the next features of its type.
        lengths = rng.integers(1, 11, len(rows))
        steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        rows, carriers = (np.repeat(rows, lengths) + 2 * steps) % feature_count, np.repeat(carriers, lengths)
    values, shape = TRAITS[trait](liability, rng), (feature_count, sample_count)
    if trait == "10% events":  # Events are early in the follow-up, and earlier with a higher liability.
        options["times"] = rng.uniform(0.5, 1, sample_count) * np.where(
            values, rng.random(sample_count) ** np.exp(liability / 4), 1
        )
    if condition.startswith("missing"):  # Every feature is missing in 30% of the samples on one side of the mean.
        is_missing = (rng.random(sample_count) < 0.3) & ((values > values.mean()) == (condition == "missing high"))
        features = build_features(rows[~is_missing[carriers]], carriers[~is_missing[carriers]], shape)
        # One column stands for all the missing samples, as a matrix of them would be dense.
        model = fit_model(values, **options)
        residuals = model.compute_unit_scores().values
        column = np.flatnonzero(is_missing)[np.abs(residuals[is_missing]).argmax()]
        weights = features.observed.sum(axis=1) / (~is_missing).sum() * residuals[is_missing].sum() / residuals[column]
        imputed = sparse.csr_array((weights, (np.arange(feature_count), np.full(feature_count, column))), shape)
        features = features._replace(imputed=imputed)
    else:
        model, features = fit_model(values, **options), build_features(rows, carriers, shape)
    members = sparse.csr_array((np.ones(feature_count), np.arange(feature_count), np.append(0, np.cumsum(set_sizes))))
    return np.array([row["p_variance"] for row in SetEffectsTest(model, features).test_sets(members)])


def simulate_power(trait, direction, rng, set_count, sample_count=20_000):
    """Return the variance-component p and the burden p of sets of 20 genes. The latter is corrected for two types.

    Each gene has 10 to 100 carriers of each type. Half of those features have an odds ratio of 2.5 for a trait with
    10% cases, or shift a normal one by 0.4. `direction` is `mixed`, `by type` or `same`.
    """
    values = rng.random(sample_count) < 0.1 if trait == "10% cases" else rng.normal(size=sample_count)
    shape = 40 * set_count, sample_count
    signs = {"mixed": rng.choice([-1, 1], shape[0]), "by type": 1 - np.arange(shape[0]) % 2 * 2, "same": 1}[direction]
    rows = np.repeat(np.arange(shape[0]), np.exp(rng.uniform(np.log(10), np.log(101), shape[0])).astype(int))
    signs, carriers = (signs * (rng.random(shape[0]) < 0.5))[rows], np.empty_like(rows)
    for sign in (-1, 0, 1):  # Drawing carriers given the trait lets one null model serve all the sets.
        weights = special.softmax(sign * (np.log(2.5) if trait == "10% cases" else 0.4) * values)
        carriers[signs == sign] = rng.choice(sample_count, np.sum(signs == sign), p=weights)
    model, features = fit_model(values), build_features(rows, carriers, shape)
    members = sparse.csr_array((np.ones(shape[0]), np.arange(shape[0]), np.arange(set_count + 1) * 40))
    p_variance = [row["p_variance"] for row in SetEffectsTest(model, features).test_sets(members)]
    starts = (40 * (index // 2) + index % 2 for index in range(2 * set_count))
    burdens = (features.observed[start : start + 39][::2].sum(axis=0) for start in starts)
    no_imputed = np.empty(0, int), np.empty(0)
    p = [model.test_burden((np.flatnonzero(burden), burden[burden > 0]), no_imputed)["p"] for burden in burdens]
    return np.array(p_variance), 2 * np.reshape(p, (-1, 2)).min(axis=1)
