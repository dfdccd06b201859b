"""The phecode hierarchy, and the match of diagnosis codes to a phecode map."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa

from cnvscale.arrays import Ints

ICD9, ICD10 = "ICD9", "ICD10"
EXACT, PREFIX, AMBIGUOUS, UNMAPPED = "exact", "prefix", "ambiguous", "unmapped"

_SUBCODE = {
    ICD9: re.compile(r"(\d{4,5}|V\d{3,4}|E\d{4})[A-Z]?"),
    ICD10: re.compile(r"[A-Z]\d[0-9A-Z][0-9X][0-9A-Z]{0,3}"),
}
"""The codes that may be truncated. The drug C07AB07 must not become the cancer C07, nor a SNOMED code an ICD-9 one."""
_CATEGORY_LENGTH = 3
_NUMBER = re.compile(r"\d+(\.\d*)?")


def normalize_phecode(name: str) -> str:
    """Return one spelling for a numeric phecode, however many zeros pad it."""
    return repr(float(name)) if _NUMBER.fullmatch(name) else name


@dataclass(frozen=True)
class PhecodeMap:
    """The phecodes that at least one code maps to."""

    phecodes: pl.DataFrame
    """`phecode`, `label`, `category`, `sex` and `exclusion_range`, sorted by phecode."""
    indices: dict[tuple[str, str], list[int]]
    """The rows of `phecodes` for each (vocabulary, undotted code)."""

    @classmethod
    def from_frames(cls, codes: pl.DataFrame, definitions: pl.DataFrame) -> Self:
        """Map each code to its phecodes and, unless `rolls_up` is false, to their ancestors in `definitions`."""
        names = {normalize_phecode(name): name for name in definitions["phecode"].sort()}
        lineages = [
            (name, names[key])
            for name, rolls_up in definitions.select("phecode", "rolls_up").iter_rows()
            for key in _iterate_ancestor_keys(name)
            if key in names and rolls_up is not False
        ]
        ancestors = pl.DataFrame(lineages, {"phecode": pl.String, "ancestor": pl.String}, orient="row")
        inherited = codes.join(ancestors, on="phecode").select("vocabulary", "key", phecode="ancestor")
        pairs = pl.concat([codes, inherited]).unique()
        phecodes = definitions.drop("rolls_up").join(pairs, on="phecode", how="semi").sort("phecode")
        grouped = pairs.join(phecodes.with_row_index(), on="phecode").group_by("vocabulary", "key")
        return cls(phecodes, {row[:2]: row[2] for row in grouped.agg(pl.col("index").sort()).iter_rows()})

    def match_codes(self, codes: pl.DataFrame, *, exact: bool) -> pl.DataFrame:
        """Add each code's kind of `match`, its `map_code`, and the indices of its `phecodes`.

        A code with a null vocabulary is ambiguous, and has the phecodes that either ICD version gives it.
        """
        rows = []
        for vocabulary, key in codes.select("vocabulary", "key").iter_rows():
            versions = [vocabulary] if vocabulary else [ICD9, ICD10]
            entries = [entry for version in versions if (entry := self._find_entry(version, key, exact))]
            indices = sorted({index for entry in entries for index in self.indices[entry]})
            map_code = entries[0][1] if entries and vocabulary else None
            kind = UNMAPPED if not entries else AMBIGUOUS if not vocabulary else EXACT if map_code == key else PREFIX
            rows.append({"match": kind, "map_code": map_code, "phecodes": indices})
        schema = pa.schema({"match": pa.string(), "map_code": pa.string(), "phecodes": pa.list_(pa.int64())})
        return codes.hstack(
            pl.DataFrame(pa.Table.from_pylist(rows, schema))
        )  # Polars would build a Series for each list.

    def _find_entry(self, vocabulary: str, key: str, exact: bool) -> tuple[str, str] | None:
        is_truncatable = not exact and vocabulary in _SUBCODE and _SUBCODE[vocabulary].fullmatch(key)
        lengths = range(len(key), _CATEGORY_LENGTH - 1, -1) if is_truncatable else [len(key)]
        return next((entry for length in lengths if (entry := (vocabulary, key[:length])) in self.indices), None)

    def group_exclusions(self) -> list[tuple[Ints, Ints]]:
        """Return, for each distinct exclusion range, the indices of the phecodes that have it and of those in it."""
        names = self.phecodes["phecode"]
        numbers, positions = names.cast(pl.Float64, strict=False).to_numpy(), {name: i for i, name in enumerate(names)}
        ranges = self.phecodes.with_row_index().drop_nulls("exclusion_range").group_by("exclusion_range").agg("index")
        groups: list[tuple[Ints, Ints]] = []
        for text, indices in ranges.iter_rows():
            is_in_range = np.zeros(len(names), bool)
            for item in map(str.strip, text.split(",")):
                if _NUMBER.fullmatch((bounds := item.split("-"))[0].strip()):
                    is_in_range |= (numbers >= float(bounds[0])) & (numbers <= float(bounds[-1]))
                elif item in positions:
                    is_in_range[positions[item]] = True
            groups.append((np.array(indices), np.flatnonzero(is_in_range)))
        return groups


def _iterate_ancestor_keys(name: str) -> Iterator[str]:
    """Yield the normalized ancestors of a phecode: 250.2 and 250 for 250.21."""
    own_key = normalize_phecode(name)
    while "." in name:
        name = name[:-1].removesuffix(".")
        if (key := normalize_phecode(name)) != own_key:
            yield key
