"""Find the carriers of intervals, counting only exonic bases if the intervals are genes with `exons`."""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.genome.exons import count_exon_bases
from cnvscale.genome.overlaps import count_required_bases, find_overlap_runs
from cnvscale.genotypes.matrix import Runs


def find_carrier_runs(sample_index: Ints, start: Ints, end: Ints, intervals: pl.DataFrame, min_fraction: float) -> Runs:
    """Return the runs of `intervals` of which each sample's calls together cover a base and `min_fraction`.

    The calls of a sample must be adjacent in the arrays and disjoint. `intervals` must be sorted by start.
    """
    bounds = intervals["start"].to_numpy(), intervals["end"].to_numpy()
    if "exons" not in intervals:
        return Runs(*find_overlap_runs(sample_index, start, end, *bounds, float(min_fraction)))
    call, gene = Runs(
        *find_overlap_runs(np.arange(len(start), dtype=np.int32), start, end, *bounds, 0.0)
    ).expand_pairs()
    covered_bases, exon_bases = count_exon_bases(intervals, gene, start[call], end[call])
    # The stride leaves a gap between samples, so that consecutive keys are always one sample's adjacent genes.
    stride = intervals.height + 1
    keys, first_pair, key_index = np.unique(sample_index[call].astype(np.int64) * stride + gene, True, True)
    keys = keys[np.bincount(key_index, covered_bases) >= count_required_bases(exon_bases[first_pair], min_fraction)]
    first, last = keys[np.diff(keys, prepend=-2) > 1], keys[np.diff(keys, append=np.iinfo(np.int64).max) > 1]
    return Runs(first // stride, first % stride, last % stride + 1)
