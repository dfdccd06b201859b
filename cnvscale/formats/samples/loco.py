"""Read REGENIE's `.loco` files: a header of `FID_IID` and the IDs, then a line of predictions for each chromosome."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.identifiers import SampleIndex, build_compound_ids
from cnvscale.formats.tabular.text import open_text
from cnvscale.genome.chromosomes import CHROMOSOMES, X, get_chromosome_index
from cnvscale.locations import Location
from cnvscale.store.files.sources import compute_text_digest, resolve_single_source

_HEADER_START = "FID_IID"
_MISSING_CODES = ("na", "nan", "-nan")
_MIN_MATCH_FRACTION = 0.5
"""Of the file's IDs or of the cohort's, whichever are fewer. Either may be a subset of the other."""


def is_loco_file(path: Path) -> bool:
    """Return whether a file starts as a `.loco` file does."""
    with open_text(path, "utf-8") as stream:
        return stream.read(1000).lstrip().startswith(_HEADER_START)


@dataclass(frozen=True)
class LocoFile:
    """One trait's file, matched to the cohort. It has no sample ID, and is cheap to send to a worker."""

    location: Location
    id_count: int
    id_indices: Ints
    """For each sample of the cohort, the index of its ID in the header, or -1."""

    def find_predicted_samples(self) -> Mask:
        """Return which samples have a prediction. As in REGENIE, the first chromosome's line determines that."""
        with closing(self._iterate_rows()) as rows:
            if (row := next(rows, None)) is None:
                raise InputError(f"{self.location} has a header and no predictions. It may be truncated.")
        return ~np.isnan(row[1])

    def read_predictions(self) -> Floats:
        """Return an array of shape (23, samples), with NaN where there is no prediction. X and Y use the last row."""
        predictions, is_read = np.empty((X + 1, len(self.id_indices)), np.float32), np.zeros(X + 1, np.bool_)
        for chrom, values in self._iterate_rows():
            if is_read[chrom]:
                raise InputError(f"{self.location} has two lines for chromosome {chrom + 1}. Remove one.")
            predictions[chrom], is_read[chrom] = values, True
        if absent := [CHROMOSOMES[chrom] for chrom in np.flatnonzero(~is_read[:X])]:
            raise InputError(
                f"{self.location} has no line for chromosome {format_values(absent)}. It may be truncated."
            )
        if not is_read[X]:  # Each autosome is left out once, so the mean is 21/22 of the prediction from all of them.
            predictions[X] = predictions[:X].mean(axis=0)
        is_missing = np.isnan(predictions)
        if count := np.count_nonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)):
            raise InputError(
                f"In {self.location}, {count:,} samples are NA on some chromosomes only. Set them to NA on every line."
            )
        return predictions

    def _iterate_rows(self) -> Generator[tuple[int, Floats]]:
        """Yield the chromosome index of each line, and the values of the cohort's samples."""
        for number, line in islice(_iterate_lines(self.location), 1, None):
            fields, label = _split_fields(line), f"Line {number} of {self.location}"
            if fields[0] == "0":
                raise InputError(
                    f"{label} has chromosome 0, as in a .prs file, whose predictions include the tested chromosome. "
                    "Pass the _pred.list or the .loco file to --loco."
                )
            if (chrom := get_chromosome_index(fields[0])) is None or chrom > X:
                raise InputError(f"{label} starts with {format_values(fields[:1])}, where 1 to 23 is expected.")
            if len(texts := fields[1:]) != self.id_count:
                raise InputError(
                    f"{label} has {len(texts):,} predictions for {self.id_count:,} IDs. The file may be truncated."
                )
            values = texts.cast(pl.Float32, strict=False).to_numpy()
            others = texts.filter(~np.isfinite(values))
            if len(invalid := others.filter(~others.str.to_lowercase().is_in(_MISSING_CODES))):
                raise InputError(f"{label} has {format_values(invalid)}, where a finite number or NA is expected.")
            yield chrom, np.append(values, np.float32(np.nan))[self.id_indices]


@dataclass(frozen=True)
class LocoMatcher:
    """Matches headers to a cohort's samples. The files of one run of step 1 have one header, which is matched once."""

    samples: pl.DataFrame
    _matches: dict[str, tuple[int, Ints]] = field(default_factory=dict)

    def open_file(self, location: Location) -> LocoFile:
        """Read and match the header of a file."""
        with closing(_iterate_lines(location)) as lines:
            _, header = next(lines, (0, ""))
        if not header.startswith(_HEADER_START):
            raise InputError(f"{location} is not a .loco file of REGENIE: it starts with {header[:20]!r}, not FID_IID.")
        if (key := compute_text_digest(header)) not in self._matches:
            ids = _split_fields(header)[1:]
            self._matches[key] = len(ids), self._match_header(ids, location)
        return LocoFile(location, *self._matches[key])

    def _match_header(self, ids: pl.Series, location: Location) -> Ints:
        if ids.n_unique() < len(ids):
            repeated = ids.filter(ids.is_duplicated()).unique(maintain_order=True)
            raise InputError(f"The header of {location} repeats the IDs {format_values(repeated)}. Remove the repeats.")
        sample_ids = self.samples["sample_id"]
        family_ids = self.samples.get_column("family_id", default=sample_ids).fill_null(sample_ids)
        indices = _match_ids(ids, sample_ids, family_ids)
        if (count := np.count_nonzero(indices >= 0)) < max(1, _MIN_MATCH_FRACTION * min(len(ids), len(indices))):
            unmatched_ids = ids.filter(~np.isin(np.arange(len(ids)), indices))
            raise InputError(
                f"Only {count:,} of the {len(ids):,} IDs in {location} match a sample of the cohort. The file has "
                f"{format_values(unmatched_ids[:3]) or 'no ID'}, and the cohort has "
                f"{format_values(sample_ids.filter(indices < 0)[:3])}. "
                "--loco needs IDs of the form FID_IID, where IID is the sample ID."
            )
        return indices


def _iterate_lines(location: Location) -> Generator[tuple[int, str]]:
    """Yield the non-blank lines with their numbers. With a field for each sample, they can exceed `MAX_LINE_LENGTH`."""
    path = resolve_single_source(location)
    assert isinstance(path, Path)
    with open_text(path, "utf-8") as stream:
        yield from ((number, text) for number, line in enumerate(stream, 1) if (text := line.strip()))


def _split_fields(line: str) -> pl.Series:
    fields = pl.Series([line.replace("\t", " ")]).str.split(" ")[0]
    return fields.filter(fields != "")


def _match_ids(ids: pl.Series, sample_ids: pl.Series, family_ids: pl.Series) -> Ints:
    """Return each sample's index in `ids`, or -1.

    Both parts of FID_IID can contain underscores, so the compound IDs are built, not split. If an ID has two readings,
    the form with the most matches prevails.
    """
    index, indices, is_free = SampleIndex.from_ids(ids), np.full(len(sample_ids), -1), np.ones(len(ids), np.bool_)

    def assign_matches(matches: Ints) -> None:
        samples = np.flatnonzero((indices < 0) & (matches >= 0))
        samples = samples[is_free[matches[samples]]]
        indices[samples], is_free[matches[samples]] = matches[samples], False

    forms = [build_compound_ids(prefix, sample_ids) for prefix in (family_ids, sample_ids, pl.Series(["0"]))]
    candidates = (index.get_indices(form) for form in (*forms, sample_ids))
    for matches in sorted(candidates, key=pl.Series.null_count):
        assign_matches(matches.fill_null(-1).to_numpy())

    # The file may have family IDs that the cohort lacks. The IID is then the longest unique suffix that is a sample ID.
    has_no_family = ((family_ids == sample_ids) | (family_ids == "0")).to_numpy()
    name = pl.col("id")
    is_doubled = name.str.head(name.str.len_chars() // 2) == name.str.tail(name.str.len_chars() // 2)
    rest = ids.to_frame("id").with_row_index().filter(is_free).filter(~name.str.starts_with("0_"), ~is_doubled)
    while (has_no_family & (indices < 0)).any() and rest.height:
        rest = rest.filter(is_free[rest["index"]]).with_columns(name.str.extract("_(.+)")).drop_nulls()
        rows = rest.filter(name.is_unique())
        matches = sample_ids.replace_strict(rows["id"], rows["index"], default=-1, return_dtype=pl.Int64)
        assign_matches(np.where(has_no_family, matches.to_numpy(), -1))
    return indices.astype(np.int32)
