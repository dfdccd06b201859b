"""Clusters: the sets of close relatives who can carry a variant together.

Each family is partitioned into units of at most `MAX_UNIT_SIZE` samples, and every non-empty subset of a unit is a
cluster. Clusters are numbered once for the cohort, starting with each sample alone. A variant's carriers then form
at most one cluster in each unit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, kernel
from cnvscale.genotypes import simd
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.sweeps import PREFETCH_DISTANCE, decode_event
from cnvscale.stats.block_diagonal import BlockDiagonalMatrix
from cnvscale.stats.components import label_components

_BASE_UNIT_SIZE, MAX_UNIT_SIZE = 6, 14
"""A unit has 2^size - 1 clusters, so only a large nuclear family may exceed the base size."""
_MAX_LARGE_UNIT_CLUSTERS = 1 << 22
_MIN_CLOSE_RELATIONSHIP, _MIN_TWIN_RELATIONSHIP = 0.35, 0.75
_DISTANT, _CLOSE, _WITH_TWIN, _WITHOUT_TWIN = range(KIND_COUNT := 4)
"""The kinds of cluster. A lone sample is close if it has a relative. The last two kinds have a member with an
identical twin or a duplicate, who is or is not a member too."""


@dataclass(frozen=True)
class CarrierClusters:
    """All clusters of a cohort."""

    units: Sequence[Ints]
    """The members of the units of each size from 2, of shape (units, size)."""
    slots: Ints
    """Each sample's unit as an offset into `cluster_indices`, times 16, plus its position in it. -1 if it is alone."""
    cluster_indices: Ints
    """Each unit's clusters, by the bit mask of their members."""
    shapes: Ints
    """(size - 1) * `KIND_COUNT` + kind, for each cluster."""

    @classmethod
    def from_relationships(cls, relationships: BlockDiagonalMatrix, pairs: Ints) -> Self:
        """Join units along `pairs`, which must be in order of decreasing kinship."""
        sample_count = len(relationships.members)
        label = _label_units(relationships, pairs)
        units = [members for members in BlockDiagonalMatrix.from_labels(label).split_members() if members.shape[1] > 1]
        slots, tables, offset, cluster_count = np.full(sample_count, -1, np.int32), [], 0, sample_count
        for members in units:
            count, size = members.shape
            table, masks = np.full((count, 1 << size), -1, np.int32), _list_shared_masks(size)
            table[:, 1 << np.arange(size)] = members
            table[:, masks] = cluster_count + np.arange(count * len(masks)).reshape(count, -1)
            slots[members] = (offset + (np.arange(count) << size))[:, None] * 16 + np.arange(size)
            tables.append(table.ravel())
            offset, cluster_count = offset + table.size, cluster_count + count * len(masks)
        clusters = cls(units, slots, np.concatenate([slots[:0], *tables]), slots[:0])
        return replace(clusters, shapes=clusters._classify_shapes(relationships, pairs))

    def _classify_shapes(self, relationships: BlockDiagonalMatrix, pairs: Ints) -> Ints:
        twins = pairs[:, relationships.get_entries(*pairs) >= _MIN_TWIN_RELATIONSHIP]
        sizes = self.sum_members(np.ones(sample_count := len(self.slots)))
        twin_counts = self.sum_members(np.bincount(twins.ravel(), minlength=sample_count).astype(float))

        def get_relationships(first: Ints, second: Ints) -> Floats:
            return np.where(first == second, 0, relationships.get_entries(first, second))

        included_twin_counts = self.sum_pairs(lambda *pair: get_relationships(*pair) >= _MIN_TWIN_RELATIONSHIP)
        is_close = self.sum_pairs(get_relationships) > _MIN_CLOSE_RELATIONSHIP * sizes * (sizes - 1)
        is_close[pairs] = True
        conditions = [twin_counts > included_twin_counts, twin_counts > 0, is_close]
        kinds = np.select(conditions, [_WITHOUT_TWIN, _WITH_TWIN, _CLOSE], _DISTANT)
        return ((sizes - 1) * KIND_COUNT + kinds).astype(np.int32)

    def _iterate_units(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield the members, and the indicators of the clusters of several members, of shape (size, clusters)."""
        for members in self.units:
            size = members.shape[1]
            yield members, (_list_shared_masks(size) >> np.arange(size)[:, None] & 1).astype(float)

    def sum_members(self, values: Floats | Mask) -> Floats:
        """Return each cluster's sum of its members' values."""
        sums = ((values[members] @ indicators).ravel() for members, indicators in self._iterate_units())
        return np.concatenate([values, *sums], dtype=float)

    def sum_pairs(self, get_entries: Callable[[Ints, Ints], Floats | Mask]) -> Floats:
        """Return each cluster's sum of a matrix's entries for all ordered pairs of its members, with the diagonal."""
        samples = np.arange(len(self.slots))
        sums = [get_entries(samples, samples)]
        for members, indicators in self._iterate_units():
            entries = get_entries(members[:, :, None], members[:, None]).reshape(len(members), -1)
            sums.append((entries @ (indicators[:, None] * indicators).reshape(entries.shape[1], -1)).ravel())
        return np.concatenate(sums, dtype=float)

    def group_carriers(self, matrix: GenotypeMatrix) -> GenotypeMatrix:
        """Return the matrix of clusters by variants that is 1 where a cluster is all of its unit's carriers.

        If the matrix has values, a cluster is all of its unit's carriers of one genotype, and has that genotype.
        """
        if matrix.values is not None:
            return self._group_levels(matrix)
        arrays = _group_events(matrix.offsets, matrix.events, self.slots, self.cluster_indices)
        return GenotypeMatrix(len(self.shapes), *arrays)

    def _group_levels(self, matrix: GenotypeMatrix) -> GenotypeMatrix:
        runs, values = matrix.get_valued_runs()
        chunks = [np.empty((4, 0), np.int32)]
        for level in np.unique(matrix.get_values()):
            selected = Runs(*(field[values == level] for field in runs))
            grouped = self.group_carriers(
                GenotypeMatrix.from_runs(matrix.sample_count, matrix.variant_count, selected)
            ).get_runs()
            chunks.append(np.vstack([*grouped, np.full(len(grouped.first), level)]))
        *fields, genotypes = np.hstack(chunks)
        return GenotypeMatrix.from_runs(len(self.shapes), matrix.variant_count, Runs(*fields), genotypes)

    def find_clusters(self, samples: Ints) -> Ints:
        """Return for each of the distinct `samples` the cluster that it forms with the others."""
        clusters, is_shared = samples.copy(), (slots := self.slots[samples]) >= 0
        units, index = np.unique(slots[is_shared] >> 4, return_inverse=True)
        masks = np.bincount(index, 1 << (slots[is_shared] & 15)).astype(np.int64)
        clusters[is_shared] = self.cluster_indices[units + masks][index]
        return clusters


def _label_units(relationships: BlockDiagonalMatrix, pairs: Ints) -> Ints:
    """Keep large nuclear families whole, as far as memory allows: the units of one sibship have dependent tails."""
    stacks = ((blocks > _MIN_CLOSE_RELATIONSHIP).astype(np.float32) for blocks in relationships.split_blocks())
    shared = [close @ close * close if close.shape[1] > _BASE_UNIT_SIZE else 0 * close for close in stacks]
    # A first-degree pair's number of common first-degree relatives, with the pair, is about its nuclear family's size.
    family_sizes = relationships.replace_blocks(shared).get_entries(*pairs)
    is_twin, is_large = relationships.get_entries(*pairs) >= _MIN_TWIN_RELATIONSHIP, family_sizes > _BASE_UNIT_SIZE
    order = np.lexsort((-family_sizes * is_large, ~is_twin))
    first, second = pairs[:, order]
    for max_size in range(MAX_UNIT_SIZE, _BASE_UNIT_SIZE - 1, -1):
        max_sizes = np.where(is_large[order], max_size, _BASE_UNIT_SIZE)
        sizes = np.bincount(label := label_components(len(relationships.members), first, second, max_sizes))
        if (1 << sizes[sizes > _BASE_UNIT_SIZE]).sum() <= _MAX_LARGE_UNIT_CLUSTERS:
            break
    return label


def _list_shared_masks(size: int) -> Ints:
    return np.flatnonzero(np.bitwise_count(np.arange(1 << size)) > 1)


@kernel
def _group_events(offsets: Ints, events: Ints, slots: Ints, cluster_indices: Ints) -> tuple[Ints, Ints]:
    result_offsets, result = np.zeros_like(offsets), np.empty(2 * len(events), np.int32)
    # At a unit's offset: the mask of its carriers, and then that mask at the previous variant.
    masks, changed_units = np.zeros(len(cluster_indices), np.uint16), np.empty(np.diff(offsets).max(), np.int32)
    size = 0
    for variant in range(len(offsets) - 1):
        change_count = 0
        for index in range(offsets[variant], offsets[variant + 1]):
            simd.prefetch(slots, decode_event(events[min(index + PREFETCH_DISTANCE, len(events) - 1)])[0])
            slot = slots[decode_event(events[index])[0]]
            if slot < 0:
                result[size] = events[index]
                size += 1
            else:
                masks[slot >> 4] ^= 1 << (slot & 15)
                changed_units[change_count] = slot >> 4
                change_count += 1
        for index in range(change_count):
            unit = changed_units[index]
            current, previous = masks[unit], masks[unit + 1]
            if current != previous:
                if previous:
                    result[size] = ~cluster_indices[unit + previous]
                    size += 1
                if current:
                    result[size] = cluster_indices[unit + current]
                    size += 1
                masks[unit + 1] = current
        result_offsets[variant + 1] = size
    return result_offsets, result[:size]
