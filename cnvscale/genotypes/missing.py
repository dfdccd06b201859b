"""Decide whether a sample is a carrier or missing, where it has both a call and another CNV's missing genotype."""

from dataclasses import replace

import numpy as np

from cnvscale.arrays import Mask
from cnvscale.genome.overlaps import find_overlap_runs
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs

_MAX_HARMLESS_COUNT = 20
_MAX_LOG_CHANCE = np.log(1e-5)


def attach_missing_runs(carriers: GenotypeMatrix, missing: GenotypeMatrix) -> GenotypeMatrix:
    """Return `carriers` with disjoint missing runs.

    A call normally prevails. But if the non-carriers of some samples leave a test and their carriers stay, the test is
    biased. So a variant that loses many non-carriers leaves such carriers out too, unless their calls are the likely
    cause of the missing genotypes: they are most of its missing samples, or improbably many of its carriers.
    """
    if not len(missing.events):
        return carriers
    non_carriers = missing.subtract_runs(carriers)
    missing_counts, carrier_counts = missing.carrier_counts, carriers.carrier_counts
    conflict_counts = missing_counts - non_carriers.carrier_counts
    frequency = (carrier_counts - conflict_counts) / np.maximum(carriers.sample_count - missing_counts, 1)
    # An upper bound on the binomial log probability that so many of the carriers are missing by chance.
    log_chance = carrier_counts * np.log(2) + conflict_counts * np.log(missing_counts.clip(1) / carriers.sample_count)
    is_explained = (2 * conflict_counts > (1 + frequency) * missing_counts) | (
        (2 * conflict_counts > carrier_counts) & (log_chance < _MAX_LOG_CHANCE)
    )
    is_biased = (conflict_counts > 0) & (non_carriers.carrier_counts > _MAX_HARMLESS_COUNT) & ~is_explained
    if is_biased.any():
        carriers = carriers.subtract_runs(_mask_variants(missing.subtract_runs(non_carriers), is_biased))
        non_carriers = missing.subtract_runs(carriers)
    return replace(carriers, missing=non_carriers)


def _mask_variants(matrix: GenotypeMatrix, is_selected: Mask) -> GenotypeMatrix:
    """Return the matrix with the other variants set to 0."""
    block_first, block_stop = np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2).T.copy()
    sample_index, first, stop = matrix.get_runs()
    indices = np.arange(len(first), dtype=np.int32)
    run, block = Runs(*find_overlap_runs(indices, first, stop, block_first, block_stop, 0.0)).expand_pairs()
    runs = Runs(sample_index[run], np.maximum(first[run], block_first[block]), np.minimum(stop[run], block_stop[block]))
    return GenotypeMatrix.from_runs(matrix.sample_count, matrix.variant_count, runs)
