"""Match the sample names in input files to the IDs of a sample table."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cnvscale.errors import InputError, format_values

ID_COLUMNS = (
    *("sampleid", "iid", "sample", "samplename", "sid", "eid", "participantid", "personid", "subjectid"),
    *("individualid", "patientid", "participant", "person", "subject", "individual", "patient", "id"),
    *("tumorsamplebarcode", "feid", "participanteid", "finngenid"),
)
"""Normalized names of a sample ID column, in order of precedence."""

_FILE_SUFFIXES = r"(?i)(\.(gz|txt|tsv|csv|baflrr|adjusted|call|cns|bed|out|cnvnator|cnv|calls))+$"


def get_base_names(paths: pl.Series) -> pl.Series:
    """Return the last component of each POSIX or Windows path."""
    return paths.str.replace_all("\\", "/", literal=True).str.split("/").list.last()


def derive_ids_from_paths(paths: pl.Series) -> pl.Series:
    """Return each base name without its known suffixes, which is the ID if no sample table has a better match."""
    return get_base_names(paths).str.replace(_FILE_SUFFIXES, "")


def iterate_id_candidates(paths: pl.Series) -> Iterator[pl.Series]:
    """Yield the paths, their base names, and then the base names with progressively more suffixes removed."""
    yield paths
    yield (base_names := get_base_names(paths))
    yield base_names.str.strip_suffix(".txt")
    yield base_names.str.replace(r"\.[^.]*$", "")
    yield derive_ids_from_paths(base_names)
    yield base_names.str.replace(r"\..*", "")


def extract_ids(names: pl.Series, pattern: str | None, *, strict: bool = True) -> pl.Series:
    """Return the first group of `pattern` in each name. A name with no match is an error if `strict`, or else kept."""
    if pattern is None:
        return names
    try:
        ids = names.str.extract(pattern, 1)
    except pl.exceptions.PolarsError:
        raise InputError(f"--id-pattern {pattern!r} is not a regular expression with a capture group.") from None
    if strict and ids.has_nulls():
        raise InputError(f"--id-pattern {pattern!r} captures no group in the name {names.filter(ids.is_null())[0]!r}.")
    return ids.fill_null(names)


def build_compound_ids(family_ids: pl.Series, individual_ids: pl.Series) -> pl.Series:
    """Return FID_IID, the ID of a sample whose PLINK IID is unique only within its family."""
    return family_ids + "_" + individual_ids


def normalize_ids(ids: pl.Series) -> pl.Series:
    """Remove the differences that spreadsheets and R introduce: letter case, punctuation, padding and a final `.0`."""
    ids = ids.str.strip_chars().str.strip_suffix(".0").str.to_lowercase()
    return ids.str.replace_all(r"[-._ ]", "_").str.strip_chars_start("0")


def validate_no_respelled_ids(unknown_ids: pl.Series, unlisted_ids: pl.Series, label: str) -> None:
    """Raise if one of an input's `unknown_ids` seems to be that of a sample in `unlisted_ids`, which it lacks.

    A partial match would analyze the wrong samples, as when a spreadsheet drops the zero of only some IDs.
    """
    requested, stored = normalize_ids(unknown_ids), normalize_ids(unlisted_ids)
    if len(indices := requested.is_in(stored.implode()).arg_true()):
        listed_id, stored_id = unknown_ids[indices[0]], unlisted_ids.filter(stored == requested[indices[0]])[0]
        raise InputError(
            f"{label} has {len(indices):,} IDs that differ from a sample's only in letter case, punctuation or leading "
            f"zeros, as {listed_id!r} from {stored_id!r}. Correct them."
        )


@dataclass(frozen=True)
class SampleIndex:
    """A reusable hash index of IDs. A Polars join or Enum would rebuild its index for each lookup."""

    ids: pl.Series
    _seed: int
    _sorted_hashes: NDArray[np.uint64]
    _hash_order: NDArray[np.int32]
    """The index in `ids` of each of `_sorted_hashes`."""

    @classmethod
    def from_ids(cls, ids: pl.Series) -> Self:
        """Index `ids`, which must be distinct, with the first seed that gives no hash collision."""
        ids = ids.rechunk()
        for seed in count():
            hashes = ids.hash(seed).to_numpy()
            order = np.argsort(hashes).astype(np.int32)
            if np.diff(hashes[order]).all():
                break
        return cls(ids, seed, hashes[order], order)

    def get_indices(self, names: pl.Series) -> pl.Series:
        """Return the Int32 index of each name in `ids`, or null if it is absent."""
        if self.ids.is_empty():
            return pl.repeat(None, len(names), dtype=pl.Int32, eager=True)
        run_lengths, run_names = names.rle().struct.unnest()  # A sample's calls are usually consecutive.
        hashes = run_names.hash(self._seed).to_numpy()
        order = np.argsort(hashes)  # Sorted lookups have better cache locality.
        matches = np.empty(len(hashes), np.int32)
        matches[order] = self._hash_order.take(np.searchsorted(self._sorted_hashes, hashes[order]), mode="clip")
        matches[~self.ids.gather(matches).eq_missing(run_names).to_numpy()] = -1
        indices = pl.Series(np.repeat(matches, run_lengths.to_numpy()))
        return indices.replace(-1, None) if (matches < 0).any() else indices

    def match_files(self, paths: pl.Series) -> pl.Series:
        """Return for each path the first of its ID candidates that is in the index, or else its derived ID."""
        matches = pl.repeat(None, len(paths), dtype=pl.String, eager=True)
        for candidates in iterate_id_candidates(paths):
            matches = matches.fill_null(self.ids.gather(self.get_indices(candidates)))
            if not matches.has_nulls():
                return matches
        return matches.fill_null(derive_ids_from_paths(paths))

    def build_unknown_ids_error(self, names: pl.Series, file: str) -> InputError:
        """Return the error for `names` that match no ID, with the likely cause."""
        names = names.unique(maintain_order=True)
        example = f"has IDs such as {format_values(self.ids.head(2))}" if len(self.ids) else "is empty"
        return InputError(
            f"{file} has sample IDs that are not in the sample table: {format_values(names)}. The table {example}. "
            + self._explain_mismatch(names.head(100))
        )

    def _explain_mismatch(self, names: pl.Series) -> str:
        if self.get_indices(self.match_files(names)).is_not_null().any():
            return r"The names seem to have a directory or a suffix. Remove it, as in --id-pattern '([^/.]+)[^/]*$'."
        if names.str.to_lowercase().is_in(self.ids.str.to_lowercase().implode()).any():
            return "They differ in letter case, and IDs are matched exactly."
        if names.str.strip_chars_start("0").is_in(self.ids.str.strip_chars_start("0").implode()).any():
            return "They differ in leading zeros, which spreadsheets drop."
        return "Add them to the table or, if the names have a directory or a suffix, remove it with --id-pattern."
