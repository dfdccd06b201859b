"""The empirical null distribution of a mixed-model score, as a sum over clusters of related carriers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from cnvscale.arrays import Floats, Ints, Mask, compute_dense_ranks, expand_rows
from cnvscale.association.clusters import KIND_COUNT, MAX_UNIT_SIZE, CarrierClusters
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.association.models.genotype_shapes import VARIANCE_RATIO, describe_uncentered_genotypes
from cnvscale.association.models.mixed_fit import MixedFit
from cnvscale.association.models.null_fit import NullFit
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.empirical_saddlepoint import build_histogram

_MAX_RARE_FREQUENCY, _MIN_COMMON_COUNT = 0.05, 30
"""For a variant above both, the non-carriers are draws too."""
_MIN_GROUP_SIZE = 200
_PRIOR_VALUES = special.ndtri((np.arange(32) + 0.5) / 32)
"""A smaller group also gets these normal quantiles, scaled to the model's variance."""
_MAX_NEGLIGIBLE_MEAN = 0.1
"""In standard deviations."""
_MIN_F_RATIO = 4
"""Units of different shapes must differ by this many times the sum of squares that chance gives."""
_MIN_CONVOLUTION_SIZE = 1 << 14
MODEL_VARIANCE, GROUP_MODEL_VARIANCE, GROUP_VARIANCE = range(3)
"""The columns of `ClusterNull.variances`: a cluster's 1'G1, its group's mean of that, and the group's variance."""


@dataclass(frozen=True)
class ClusterNull:
    """Each cluster is a draw from its group: the sums of u over all clusters of its shape, carriers or not."""

    distributions: EmpiricalNull
    variances: Floats
    """Of shape (clusters, 3), over `distributions.unit` squared."""
    pools: list[Floats]
    """The values of each group from 1, over `distributions.unit`."""

    @classmethod
    def from_scores(
        cls, clusters: CarrierClusters, is_tested: Mask, fit: NullFit, mixed: MixedFit, scores: Floats, classes: Ints
    ) -> Self:
        """Tabulate the groups. `scores` is u, and lone carriers are also grouped by `classes` of tested samples."""
        unit, sample_count = float(fit.weight.mean()) ** 0.5, len(is_tested)
        residual_fraction = 1 - _compute_leverage(clusters, is_tested, fit)
        # A cluster that the model fits exactly, such as a whole stratum, has no residual to draw.
        is_free = (clusters.sum_members(~is_tested) == 0) & (residual_fraction > 1e-6)
        scores, scale = expand_rows(scores / unit, is_tested), 1 / np.sqrt(residual_fraction.clip(1e-6))
        unit_means, unit_effects = _estimate_unit_effects(clusters, is_tested, scores)
        values = clusters.sum_members(scores - unit_means) * scale
        model_variance = clusters.sum_pairs(mixed.weights.get_entries) / unit**2

        codes = clusters.shapes + 1
        codes[:sample_count] += MAX_UNIT_SIZE * KIND_COUNT * expand_rows(classes, is_tested)
        group, group_count = compute_dense_ranks(np.append(0, codes * is_free))
        group, group_variances = group[1:], np.zeros((group_count, 2))
        order = np.argsort(group.astype(np.int16), kind="stable")
        pools = []
        for index, rows in enumerate(np.split(order, np.cumsum(np.bincount(group))[:-1])[1:], 1):
            mean_variance = float(model_variance[rows].mean())
            pools.append(pool := _add_unit_effects(_complete_pool(values[rows], mean_variance), unit_effects))
            group_variances[index] = mean_variance, np.square(pool).mean()
        lone_values = (scores * scale[:sample_count])[is_free[:sample_count]]
        histograms = list(map(build_histogram, [lone_values if len(lone_values) else np.zeros(1), *pools]))
        variances = np.column_stack([model_variance, group_variances[group]]).astype(np.float32)
        return cls(EmpiricalNull(histograms, group, unit), variances, pools)

    def match_draws(
        self, clusters: GenotypeMatrix, leverage: Floats, frequency: Floats, variance: Floats, has_missing: Mask
    ) -> Floats:
        """Return for scores with this `variance` the fields of `Draws`, and then the pooled count at no leverage.

        `leverage` and the weighted carrier `frequency` are those of the model without relatives.
        """
        (pooled_counts, model_variance), counts = (
            self._sum_variances(clusters, has_missing),
            clusters.carrier_counts.astype(float),
        )
        is_common = (frequency > _MAX_RARE_FREQUENCY) & (counts >= _MIN_COMMON_COUNT)
        frequency = (frequency * is_common).clip(0, 1 - 1e-9)
        draws = Draws.from_leverage(counts, leverage * ~is_common)
        model_variance *= 1 - np.where(is_common, frequency, leverage)
        factors = draws.factors * self.distributions.unit * np.sqrt(model_variance / variance)
        scaled_counts = (pooled_counts * draws.counts / counts.clip(1)).clip(1)
        return np.array([draws.counts, scaled_counts, factors, frequency, pooled_counts.clip(1)]).T

    def match_weighted_draws(
        self, clusters: GenotypeMatrix, shapes: Floats, variance: Floats, has_missing: Mask
    ) -> Floats:
        """Do as `match_draws` for genotypes with several values, given the samples' `describe_genotypes`."""
        pooled_counts, model_variance = self._sum_variances(clusters, has_missing)
        fraction = np.where(np.isinf(variance), 0, variance) / (self.distributions.unit**2 * model_variance.clip(1e-12))
        draws = Draws.from_shapes(pooled_counts * shapes[:, VARIANCE_RATIO], 1 - fraction, shapes)
        return np.array([draws.counts, draws.counts, draws.factors, 0 * fraction, pooled_counts.clip(1e-9)]).T

    def describe_sums(self, clusters: GenotypeMatrix) -> Floats:
        """Return the shapes of weighted sums of independent clusters."""
        return describe_uncentered_genotypes(clusters, self.variances[:, GROUP_VARIANCE])

    def _sum_variances(self, clusters: GenotypeMatrix, has_missing: Mask) -> tuple[Floats, Floats]:
        """Return the variance of each sum of clusters, as a number of pooled draws and under the model."""
        if clusters.values is None:
            sums = clusters.sum_over_samples(self.variances).clip(0)
        else:
            sums = np.column_stack([clusters.sum_squared_genotypes(column) for column in self.variances.T]).clip(0)
        # Carriers that are less variable than their groups have heavier tails, so their score is not scaled up.
        model_variance = np.minimum(sums[:, MODEL_VARIANCE], sums[:, GROUP_MODEL_VARIANCE])
        # A carrier whose duplicate is missing has the variance of a lone sample, although its group has almost none.
        np.minimum(model_variance, sums[:, GROUP_VARIANCE], out=model_variance, where=has_missing)
        return self.distributions.count_pooled_draws(sums[:, GROUP_VARIANCE]), model_variance


def _compute_leverage(clusters: CarrierClusters, is_tested: Mask, fit: NullFit) -> Floats:
    """Return the fraction of each cluster's weight that the strata and covariates explain."""
    stratum, weight, basis = (
        expand_rows(rows, is_tested) for rows in (fit.terms.stratum, fit.weight, fit.terms.values)
    )
    inverse_weights = (1 / fit.stratum_weights)[stratum]

    def get_hat_entries(first: Ints, second: Ints) -> Floats:
        products = np.einsum("...k,...k->...", basis.take(first, axis=0), basis.take(second, axis=0))
        return (
            weight[first] * weight[second] * (products + (stratum[first] == stratum[second]) * inverse_weights[first])
        )

    return clusters.sum_pairs(get_hat_entries) / clusters.sum_members(weight).clip(1e-300)


def _estimate_unit_effects(clusters: CarrierClusters, is_tested: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """Return each sample's mean score in the units of the same shape, and each unit's sum of those means.

    They matter if cases were recruited as families and controls alone. The shape of a cluster then reveals its score,
    so the null distribution cannot be conditional on that. Otherwise the means are 0, and there are no sums.
    """
    unit_index = clusters.find_clusters(samples := np.flatnonzero(is_tested))
    units = np.flatnonzero(sizes := np.bincount(unit_index))
    shapes, sums = clusters.shapes[units], np.bincount(unit_index, scores[samples])[units]
    counts = np.bincount(shapes).clip(1)
    means = np.bincount(shapes, sums) / counts
    chance_squares = float(np.bincount(shapes, sums**2) @ (1 / counts))
    if counts @ means**2 <= max(_MAX_NEGLIGIBLE_MEAN**2 * len(units), _MIN_F_RATIO * chance_squares):
        return np.zeros(len(scores)), means[:0]
    return expand_rows(means[clusters.shapes[unit_index]] / sizes[unit_index], is_tested), np.sort(means[shapes])


def _add_unit_effects(values: Floats, unit_effects: Floats) -> Floats:
    """Return a sample from the distribution of the sum of a value and an independent unit effect."""
    if not len(unit_effects):
        return values
    values = np.tile(values, -(-_MIN_CONVOLUTION_SIZE // len(values)))
    quantiles = unit_effects[(2 * np.arange(len(values)) + 1) * len(unit_effects) // (2 * len(values))]
    return values + np.random.default_rng(0).permutation(quantiles - quantiles.mean())


def _complete_pool(values: Floats, model_variance: float) -> Floats:
    """Return a group's values with mean 0, and with a prior if they are few."""
    if len(values) < _MIN_GROUP_SIZE:
        values = np.append(values, _PRIOR_VALUES * model_variance**0.5)
    if abs(mean := values.mean()) <= _MAX_NEGLIGIBLE_MEAN * values.std():
        return values - mean
    # In trios with an affected child, a parent and the child have a larger mean than a parent alone. Which of the two
    # a variant forms is a matter of chance, so the mean belongs to the score's variance.
    return np.append(values, values - 2 * mean)
