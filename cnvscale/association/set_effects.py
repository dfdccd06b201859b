"""The variance-component test of a set of CNV features, whose effects may differ in direction.

It has the model of CCRET: Tzeng et al., "A New Method for Detecting Associations with Rare Copy-Number Variants".
Within a set, each carrier counts for one feature only, its rarest. The features' scores are then independent, however
many of them one CNV overlaps, and however many calls one sample has.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cnvscale.arrays import Floats, Ints, Mask, kernel
from cnvscale.association.burden import BurdenModel, ResultRow
from cnvscale.stats.components import find_root
from cnvscale.stats.empirical_saddlepoint import CumulantTables
from cnvscale.stats.random_effects import RandomEffectsNull, compute_feature_statistic

MIN_FEATURE_SIZE = 5
"""A set's features with fewer units are merged into one for each CNV type."""
_MIN_VARIANCE = 1e-3
"""A feature with less, such as one whose carriers are in strata without a case, has no information."""
_SIZE, _SCORE, _NULL_MEAN, _CLASS_COUNTS = range(4)
"""The columns of `_sum_features`. From the last one, they are the numbers of units in each class."""

type _UnitArrays = tuple[Ints, Ints, Ints, Floats, Ints]


class Features(NamedTuple):
    """The deletions or the duplications of a gene, or of a part of a region."""

    observed: sparse.csr_array
    """Of shape (features, samples), and 1 for a carrier."""
    imputed: sparse.csr_array
    """Of the same shape: the probability that a missing genotype hides a carrier."""
    is_duplication: Mask


class SetEffectsTest:
    """One trait's test, for any set of the `features`."""

    def __init__(self, model: BurdenModel, features: Features) -> None:
        scores, self._prior_variance = model.compute_unit_scores(), model.effect_variance
        carriers = features.observed.astype(np.bool_)
        carriers.data &= model.trait.is_observed[carriers.indices]
        carriers.eliminate_zeros()
        offsets, units, families = scores.find_units(carriers)
        # Fixed types keep the kernel from being compiled again for each of SciPy's index types.
        units, families, classes = (each.astype(np.int32, copy=False) for each in (units, families, scores.classes))
        self._units, self._sizes = (offsets.astype(np.int64), units, families, scores.values, classes), np.diff(offsets)
        # Carriers are among the genotyped samples, whose residuals sum to minus those of the missing samples.
        null_means = -(features.imputed @ scores.values[: carriers.shape[1]]) / self._sizes.clip(1)
        self._features = null_means, scores.compute_inflation(carriers) ** -0.5, features.is_duplication.copy()
        self._cumulants = CumulantTables.from_histograms(scores.histograms).cumulants
        weights = np.bincount(classes[units], minlength=len(scores.histograms)).astype(float)
        weights[0] = not weights[1:].any()
        max_variance = 2 * float(np.square(scores.values[: carriers.shape[1]]).sum())
        self._null = RandomEffectsNull(scores.histograms, weights, self._prior_variance, max_variance)

    def test_sets(self, members: sparse.csr_array) -> list[ResultRow]:
        """Return the result columns of each row of a matrix of sets by features."""
        rows: list[ResultRow] = []
        for start, stop in pairwise(members.indptr):
            features = members.indices[start:stop].astype(np.int64)
            features = features[np.lexsort((features, self._sizes[features]))]
            sums = _sum_features(features, self._features, self._units, len(self._cumulants))
            results = _score_features(sums, self._cumulants, self._prior_variance)
            statistics, variances = results[results[:, 1] > _MIN_VARIANCE].T
            rows.append({"features": len(statistics), "p_variance": self._null.compute_p(statistics, variances)})
        return rows


@kernel
def _sum_features(
    features: Ints, properties: tuple[Floats, Floats, Mask], unit_arrays: _UnitArrays, class_count: int
) -> Floats:
    """Return the sums of each feature, rarest first, and then of the two merged ones. Rows that were merged are 0."""
    (null_means, scales, is_duplication), (offsets, units, families, values, classes) = properties, unit_arrays
    sums, parents = np.zeros((len(features) + 2, _CLASS_COUNTS + class_count)), np.arange(len(features))
    owners = np.zeros(len(values), np.int32)  # 1 plus the index of the feature that counts each family.
    shared_counts, overlapping = np.zeros(len(features), np.int32), np.empty(len(features), np.int32)
    for index, feature in enumerate(features):
        row, overlap_count = sums[index], 0
        for entry in range(offsets[feature], offsets[feature + 1]):
            owner = int(owners[families[entry]]) - 1
            if owner >= 0:
                other = find_root(parents, owner)
                if not shared_counts[other]:
                    overlapping[overlap_count] = other
                    overlap_count += 1
                shared_counts[other] += 1
            else:
                owners[families[entry]] = index + 1
                row[_SIZE] += 1
                row[_SCORE] += values[units[entry]]
                row[_CLASS_COUNTS + classes[units[entry]]] += 1
        row[_NULL_MEAN] = row[_SIZE] * null_means[feature]
        row[_SCORE] = row[_NULL_MEAN] + scales[feature] * (row[_SCORE] - row[_NULL_MEAN])
        # Variable breakpoints cut a CNV over several genes into small parts, which would be pooled with other CNVs.
        part_count, covered_count = 0, 0
        for other in overlapping[:overlap_count]:
            size = sums[other, _SIZE]
            if 2 * shared_counts[other] > size and min(size, row[_SIZE]) < MIN_FEATURE_SIZE:
                overlapping[part_count] = other
                part_count, covered_count = part_count + 1, covered_count + shared_counts[other]
            shared_counts[other] = 0
        if 2 * covered_count > offsets[feature + 1] - offsets[feature]:
            for other in overlapping[:part_count]:
                _move_row(sums, other, index)
                parents[other] = index
    for index, feature in enumerate(features):
        merged = len(features) + int(is_duplication[feature])
        if 0 < sums[index, _SIZE] < MIN_FEATURE_SIZE:
            _move_row(sums, index, merged)
    return sums


@kernel
def _move_row(sums: Floats, source: int, target: int) -> None:
    for column in range(sums.shape[1]):
        sums[target, column] += sums[source, column]
        sums[source, column] = 0


@kernel
def _score_features(sums: Floats, cumulants: Floats, prior_variance: float) -> Floats:
    """Return T and the score's variance for each row of `_sum_features`, or 0 if it has no carrier."""
    results = np.zeros((len(sums), 2))
    for index in range(len(sums)):
        if sums[index, _SIZE]:
            counts, score, null_mean = sums[index, _CLASS_COUNTS:], sums[index, _SCORE], sums[index, _NULL_MEAN]
            results[index] = compute_feature_statistic(cumulants, counts, score, null_mean, prior_variance)
    return results
