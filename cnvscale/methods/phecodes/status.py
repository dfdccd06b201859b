"""Assign each sample's status for each phecode, a block of samples at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Array, Floats, Ints, split_range
from cnvscale.methods.phecodes.matching import AMBIGUOUS

STATUSES = {"cases": 1, "controls": 0, "below_min_records": -1, "excluded_by_range": -2, "excluded_by_sex": -3}
"""Each negative status is a missing value, and says why."""
CASE, CONTROL, BELOW_MIN_RECORDS, EXCLUDED_BY_RANGE, EXCLUDED_BY_SEX = STATUSES.values()
MAX_BLOCK_VALUES = 2**27
"""The number of samples times phecodes in a block. It bounds the memory, and fits in the 31 bits of a sort key."""


@dataclass(frozen=True)
class StatusBlock:
    """The results for consecutive samples, as phecodes by samples. They are valid until the next block is requested."""

    samples: slice
    status: Ints
    ages: Floats | None
    """A case's age at its first record that has one, and otherwise NaN. None if no record has an age."""


def iterate_status_blocks(
    records: pl.DataFrame,
    codes: pl.DataFrame,
    phecode_sexes: pl.Series,
    sample_sexes: pl.Series,
    exclusions: Sequence[tuple[Ints, Ints]],
    min_records: int,
) -> Iterator[StatusBlock]:
    """Yield the statuses of all samples.

    `records` has `sample_index`, `code_index`, `occasion` and `age`. `codes` is from `PhecodeMap.match_codes`, and
    `exclusions` from `PhecodeMap.group_exclusions`. A record with an ambiguous code never counts towards a case.
    """
    links = codes.select("phecodes", is_certain=pl.col("match") != AMBIGUOUS).with_row_index("code_index")
    links = links.explode("phecodes").drop_nulls()
    phecode_count = len(phecode_sexes)
    block_size = min(max(MAX_BLOCK_VALUES // phecode_count, 1), len(sample_sexes))
    # The blocks share one buffer of ages, which saves the page faults of a new one for each.
    age_buffer = np.full(phecode_count * block_size, np.nan, np.float32) if records["age"].count() else None
    for samples in split_range(len(sample_sexes), block_size):
        status = np.zeros((phecode_count, samples.stop - samples.start), np.int8)
        selected = records.filter(pl.col("sample_index").is_between(samples.start, samples.stop, "left"))
        pairs = selected.join(links, on="code_index").with_columns(
            offset=pl.col("phecodes") * status.shape[1] + pl.col("sample_index") - samples.start
        )
        status.put(pairs["offset"].to_numpy(), BELOW_MIN_RECORDS)
        pairs = pairs.filter("is_certain")
        offsets = pairs["offset"].to_numpy()
        status.put(_select_cases(offsets, pairs["occasion"].to_numpy(), min_records), CASE)
        _exclude_controls(status, exclusions)
        for sex in ("male", "female"):
            is_other_sex = sample_sexes[samples].ne_missing(sex).to_numpy()
            for index in (phecode_sexes == sex).arg_true():
                np.putmask(status[index], is_other_sex, EXCLUDED_BY_SEX)
        if age_buffer is None:
            yield StatusBlock(samples, status, None)
            continue
        is_case = status.take(offsets) == CASE
        np.fmin.at(age_buffer, offsets[is_case], pairs["age"].to_numpy()[is_case])
        yield StatusBlock(samples, status, age_buffer[: status.size].reshape(status.shape))
        age_buffer[offsets] = np.nan


def _exclude_controls(status: Ints, exclusions: Sequence[tuple[Ints, Ints]]) -> None:
    # All ranges are evaluated first, as only a record excludes a sample, and another exclusion does not.
    has_records = [status[in_range].any(axis=0) for _, in_range in exclusions]
    for (indices, _), has_record in zip(exclusions, has_records, strict=True):
        for index in indices:
            np.putmask(status[index], has_record & (status[index] == CONTROL), EXCLUDED_BY_RANGE)


def _select_cases(offsets: Ints, occasions: Array, min_records: int) -> Ints:
    """Return the offsets that have at least `min_records` distinct occasions, possibly with repeats."""
    if min_records == 1:
        return offsets
    keys = np.sort(offsets << 32 | occasions)
    distinct = keys[np.diff(keys, prepend=-1) != 0] >> 32
    later = distinct[min_records - 1 :]
    return later[later == distinct[: len(later)]]


def count_statuses(status: Ints) -> Ints:
    """Return the number of samples with each of `STATUSES`, as phecodes by statuses."""
    return np.array([[np.count_nonzero(row == value) for value in STATUSES.values()] for row in status])
