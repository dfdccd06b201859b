"""Join the fragments into which callers break a long CNV."""

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, kernel

_POSITION = pl.col("key") * 2**28 + pl.col("start")


def _build_key(key_flags: tuple[str, ...]) -> pl.Expr:
    """Return an integer that is equal for the calls that can be joined."""
    key = pl.col("sample_index").cast(pl.Int64) * 32 + pl.col("chrom")
    for flag in ("duplication", *key_flags):
        key = key * 2 + pl.col(flag)
    return key


def join_fragments(calls: pl.DataFrame, max_gap: float, key_flags: tuple[str, ...] = ()) -> pl.DataFrame:
    """Join a sample's calls of one type while their gap is at most the fraction `max_gap` of the joined span.

    Calls that overlap or touch are always joined, unless they differ in one of the Boolean columns `key_flags`.
    A joined call has the sum of its fragments' probes (prorated where they overlap), all their genes and their
    maximum quality.
    """
    calls = calls.with_columns(key=_build_key(key_flags)).sort(_POSITION)
    keys, starts, ends = (calls[name].to_numpy() for name in ("key", "start", "end"))
    first_calls, ends, new_bases = _join_sorted_calls(keys, starts, ends, max_gap)
    joined = calls[first_calls].drop("key").with_columns(end=ends)

    fragment_counts = np.diff(first_calls, append=calls.height)
    rules = {
        "probes": (pl.col("probes") * pl.col("new_bases") / (pl.col("end") - pl.col("start"))).sum().round(),
        "quality": pl.max("quality"),
        "genes": pl.col("genes").str.join(";"),
    }
    aggregates = {name: pl.when(pl.col(name).count() > 0).then(rules[name]) for name in rules if name in calls}
    fragments = calls.with_columns(new_bases=new_bases, row=np.repeat(np.arange(len(first_calls)), fragment_counts))
    fragments = fragments.filter(np.repeat(fragment_counts > 1, fragment_counts))
    aggregated = fragments.group_by("row").agg(**aggregates).sort("row")
    return joined.with_columns(
        joined[name].scatter(aggregated["row"], aggregated[name].cast(joined[name].dtype)) for name in aggregates
    )


def select_fragments(fragments: pl.DataFrame, joined: pl.DataFrame, key_flags: tuple[str, ...] = ()) -> pl.DataFrame:
    """Return the `fragments` of the calls in `joined`, in their order, with the row of `joined` as `call_index`.

    `joined` is a non-empty subset of the rows of `join_fragments` with the same `key_flags`.
    """
    fragments, joined = (rows.with_columns(key=_build_key(key_flags)) for rows in (fragments, joined))
    fragments = fragments.sort(_POSITION)
    positions, call_positions = (rows.select(_POSITION).to_series().to_numpy() for rows in (fragments, joined))
    call_index = np.searchsorted(call_positions, positions, "right") - 1
    call_ends = call_positions + (joined["end"] - joined["start"]).to_numpy()
    is_contained = (call_index >= 0) & (positions < call_ends[call_index])
    return fragments.drop("key").with_columns(call_index=call_index).filter(is_contained)


@kernel
def _join_sorted_calls(key: Ints, start: Ints, end: Ints, max_gap: float) -> tuple[Ints, Ints, Ints]:
    """Return each joined call's first fragment and end, and the bases that each fragment adds to its predecessors.

    A join widens a span, which can only enable more joins, so one pass with a stack reaches the fixed point.
    """
    first_calls, ends, new_bases = np.empty(len(key), np.int64), np.empty_like(end), end - start
    top = -1
    for call in range(len(key)):
        if top >= 0 and key[first_calls[top]] == key[call]:
            new_bases[call] = max(0, end[call] - max(start[call], ends[top]))
        top += 1
        first_calls[top], ends[top] = call, end[call]
        while top > 0 and key[first_calls[top - 1]] == key[call]:
            joined_end = max(ends[top], ends[top - 1])
            if start[first_calls[top]] - ends[top - 1] > max_gap * (joined_end - start[first_calls[top - 1]]):
                break
            top -= 1
            ends[top] = joined_end
    return first_calls[: top + 1], ends[: top + 1], new_bases
