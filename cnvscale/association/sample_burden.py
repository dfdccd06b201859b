"""Each sample's burden of CNVs: its calls, megabases and genes, by type and size."""

import math

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.association.phenotypes import Trait
from cnvscale.stats.zero_counts import TABLE_WIDTH, estimate_zero_count, pool_frequencies


def measure_calls(calls: pl.DataFrame, sample_count: int) -> dict[str, Floats]:
    """Return each sample's number of `calls` and of `megabases`."""
    sample_index, start, end = (calls[name].to_numpy() for name in ("sample_index", "start", "end"))
    bases = _sum_lengths(sample_index, start, end, sample_count)
    return {"calls": count_by_sample(calls, sample_count).astype(float), "megabases": bases / 1e6}


def count_by_sample(rows: pl.DataFrame, sample_count: int) -> Ints:
    """Return each sample's number of `rows`. Unlike `np.bincount`, this makes no 64-bit copy of `sample_index`."""
    counts = np.zeros(sample_count, np.int64)
    np.add.at(counts, rows["sample_index"].to_numpy(), 1)
    return counts


@kernel
def _sum_lengths(sample_index: Ints, start: Ints, end: Ints, sample_count: int) -> Ints:
    sums = np.zeros(sample_count, np.int64)
    for row, index in enumerate(sample_index):
        sums[index] += end[row] - start[row]
    return sums


def count_no_call_samples(trait: Trait, call_counts: Ints) -> dict[str, object]:
    """Return the number of the trait's samples that have no call, and the number that the others' counts imply."""
    stratum = trait.design.assay_strata
    table = _tabulate_calls(trait.values, stratum, stratum.max() + 1, call_counts)
    expected = float(estimate_zero_count(pool_frequencies(table)))
    return {"no_call_samples": int(table[:, 0].sum()), "expected_no_call_samples": min(expected, float(table.sum()))}


@kernel
def _tabulate_calls(values: Floats, stratum: Ints, stratum_count: int, call_counts: Ints) -> Ints:
    table = np.zeros((stratum_count, TABLE_WIDTH), np.int64)
    for index, value in enumerate(values):
        table[np.uint64(stratum[index]), np.uint64(min(call_counts[index], TABLE_WIDTH - 1))] += not np.isnan(value)
    return table


def compare_case_burden(trait: Trait, measures: dict[str, Floats]) -> dict[str, object]:
    """Return the mean burden of cases and of controls, and a two-sided z test of their call counts.

    Both means are weighted to the cases' strata. A large excess of calls in cases is usually an artefact.
    """
    stratum = trait.design.stratum
    sums = _sum_burden(trait.values, stratum, stratum.max() + 1, measures["calls"], measures["megabases"])
    (control_counts, case_counts), stratum_sums = sums[..., 0].T, sums.sum(axis=1)
    weight = case_counts * (control_counts > 0)
    weight /= weight.sum().clip(1)
    means = {
        f"{group}_{measure}": weight @ (sums[:, status, column] / sums[:, status, 0].clip(1))
        for measure, column in (("calls", 1), ("megabases", 3))
        for group, status in (("case", 1), ("control", 0))
    }
    mean, mean_square = stratum_sums[:, 1:3].T / stratum_sums[:, 0].clip(1)
    variance = (mean_square - mean**2).clip(0) * (1 / case_counts.clip(1) + 1 / control_counts.clip(1))
    z = (means["case_calls"] - means["control_calls"]) / max(math.sqrt(weight**2 @ variance), 1e-12)
    return {**means, "calls_p": math.erfc(abs(z) / math.sqrt(2))}


@kernel
def _sum_burden(status: Floats, stratum: Ints, stratum_count: int, calls: Floats, megabases: Floats) -> Floats:
    """Return the sums of 1, calls, squared calls and megabases, of shape (strata, control or case, 4)."""
    sums = np.zeros((stratum_count, 2, 4))
    for index, value in enumerate(status):
        if not np.isnan(value):
            group, is_case = np.uint64(stratum[index]), np.uint64(value == 1)
            sums[group, is_case, 0] += 1
            sums[group, is_case, 1] += calls[index]
            sums[group, is_case, 2] += calls[index] ** 2
            sums[group, is_case, 3] += megabases[index]
    return sums
