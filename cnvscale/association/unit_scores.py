"""A null model's residuals as independent draws, for tests that sum them over arbitrary sets of carriers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from cnvscale.arrays import Floats, Ints, Mask, compute_dense_ranks, expand_rows
from cnvscale.association.clusters import CarrierClusters
from cnvscale.association.models.cluster_null import ClusterNull
from cnvscale.stats.empirical_saddlepoint import build_histogram, build_histograms

_MIN_CLASS_SIZE, _MAX_BIN_COUNT = 100, 24


@dataclass(frozen=True)
class UnitScores:
    """A *unit* is a sample or, with relatives, a cluster of related carriers. The first units are the samples."""

    values: Floats
    """Each unit's residual, scaled to a variance of about 1."""
    classes: Ints
    """Each unit's index into `histograms`, which is 0 for a unit that has no residual."""
    histograms: list[Floats]
    clusters: CarrierClusters | None = None
    relative_variances: Floats | None = None
    """Each sample's variance over its class's, where the model has one: a long follow-up raises it."""

    @classmethod
    def from_samples(cls, residuals: Floats, classes: Ints, is_tested: Mask) -> Self:
        """Center the residuals in each class. The first two arrays have a row for each tested sample."""
        classes, class_count = compute_dense_ranks(classes)
        values = residuals - (np.bincount(classes, residuals) / np.bincount(classes))[classes]
        histograms = [build_histogram(np.zeros(1)), *build_histograms(values, classes + 1, class_count)[1:]]
        return cls(expand_rows(values, is_tested), expand_rows(classes + 1, is_tested), histograms)

    @classmethod
    def from_clusters(cls, clusters: CarrierClusters, null: ClusterNull, scores: Floats) -> Self:
        """Sum the mixed model's `scores`, which have a row for each sample of the cohort, over each cluster."""
        distributions = null.distributions
        values = clusters.sum_members(scores / distributions.unit) * (distributions.group > 0)
        return cls(values, distributions.group, [build_histogram(np.zeros(1)), *distributions.histograms[1:]], clusters)

    def compute_inflation(self, carriers: sparse.csr_array) -> Floats:
        """Return each row's mean of `relative_variances` less two standard errors, and at least 1."""
        counts = np.diff(carriers.indptr).clip(1)
        if (ratios := self.relative_variances) is None:
            return np.ones(len(counts))
        return np.asarray((carriers @ ratios / counts - 2 * ratios.std() / np.sqrt(counts)).clip(1))

    def find_units(self, carriers: sparse.csr_array) -> tuple[Ints, Ints, Ints]:
        """Return the offsets of the rows of a matrix of features by samples, and each row's units and their families.

        Units of one family are dependent. Families are numbered below the number of units.
        """
        if (clusters := self.clusters) is None:
            return carriers.indptr, carriers.indices, carriers.indices
        slots, sample_count = clusters.slots[carriers.indices], len(clusters.slots)
        columns = np.where(slots < 0, carriers.indices, sample_count + (slots >> 4))
        shape = carriers.shape[0], sample_count + len(clusters.cluster_indices)
        masks = sparse.csr_array((1 << (slots & 15), columns, carriers.indptr.copy()), shape)
        masks.sum_duplicates()
        units, families, is_related = masks.indices.copy(), masks.indices.copy(), masks.indices >= sample_count
        offsets = masks.indices[is_related] - sample_count
        units[is_related] = clusters.cluster_indices[offsets + masks.data[is_related]]
        families[is_related] = clusters.cluster_indices[offsets + 1]  # The family's first sample.
        return masks.indptr, units, families


def cap_variances(values: Floats, classes: Ints) -> Floats:
    """Scale down the classes whose variance exceeds 1, so that no sample has the information of many."""
    return values / np.sqrt(np.bincount(classes, values**2) / np.bincount(classes)).clip(1)[classes]


def classify_samples(fitted: Floats, groups: Ints) -> Ints:
    """Split `groups` by the fitted value, on which the residuals' distribution depends unless the trait is normal.

    The bins are of equal width in normal scores, as the few samples with extreme values can have most of the calls.
    """
    groups, group_count = compute_dense_ranks(groups)
    class_count = len(fitted) // (_MIN_CLASS_SIZE * group_count)
    if class_count < 2:
        return groups
    limit = -special.ndtri(1 / class_count)
    quantiles = special.ndtr(np.linspace(-limit, limit, min(class_count, _MAX_BIN_COUNT) - 1))
    # Rounding errors in equal fitted values could depend on the trait.
    fitted = np.round((fitted - fitted.mean()) / max(np.abs(fitted).max(), 1e-300), 9)
    return compute_dense_ranks(np.searchsorted(np.quantile(fitted, quantiles), fitted) * group_count + groups)[0]
