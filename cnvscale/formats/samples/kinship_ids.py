"""Match the sample IDs of kinship files to a cohort, and detect files that use other IDs."""

import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.identifiers import SampleIndex, build_compound_ids, normalize_ids
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.formats.tabular.values import to_text

log = logging.getLogger(__name__)

_MIN_MATCH_FRACTION = 0.1
"""Of the file's IDs or of the cohort's, whichever are fewer. A smaller overlap may be accidental."""
_MAX_ACCIDENTAL_FRACTION = 0.15
"""Two pseudonymizations of UK Biobank share 10% of their IDs: 500,000 numbers from a range of 5 million."""
_MAX_FAMILY_COUNT = 10
"""One individual can have a few family IDs in concatenated files."""


@dataclass(frozen=True)
class IdMatcher:
    """The samples of a cohort, as the readers of kinship files look them up."""

    sample_index: SampleIndex
    withdrawn: WithdrawnIds
    """These are neither counted as mismatches nor shown in errors."""

    def match_ids(self, ids: pl.Series, family_ids: pl.Series | None) -> pl.DataFrame:
        """Return `id`, `family` and `index`, which is null for an absent sample. FID_IID precedes the plain ID."""
        ids = to_text(ids)
        indices = self.sample_index.get_indices(ids)
        if family_ids is None:
            return pl.DataFrame({"id": ids, "family": ids.clear(len(ids)), "index": indices})
        family_ids = to_text(family_ids)
        indices = self.sample_index.get_indices(build_compound_ids(family_ids, ids)).fill_null(indices)
        return pl.DataFrame({"id": ids, "family": family_ids, "index": indices})

    def validate_matches(self, label: str, matches: pl.DataFrame, *, is_matrix: bool, has_cohort_pair: bool) -> None:
        """Raise if the distinct rows of `match_ids` for one file show that it uses other IDs than the cohort.

        A table lists only related samples, and may cover a biobank of which the cohort is a small part. So a small
        overlap is an error only with further evidence.
        """
        self._validate_families(label, matches)
        unknown = matches.filter(pl.col("index").is_null())
        if unknown.is_empty():
            return
        indices, cohort_ids = matches["index"].drop_nulls().unique(), self.sample_index.ids
        unlisted_ids = cohort_ids.clone().scatter(indices, None).drop_nulls()
        is_respelled = normalize_ids(unknown["id"]).is_in(normalize_ids(unlisted_ids).implode())
        has_respelled_ids = is_respelled.sum() > 0.01 * len(indices)
        is_overlap_small = len(indices) < _MIN_MATCH_FRACTION * min(matches.height, len(cohort_ids))
        is_accidental = _is_overlap_accidental(matches["id"], cohort_ids, len(indices))
        if not (has_respelled_ids or is_overlap_small or is_accidental):
            log.info(f"IDs in {label} that are not in the cohort: {unknown.height:,} of {matches.height:,}.")
            return
        unknown = unknown.filter(is_respelled) if has_respelled_ids else unknown
        names = pl.concat([unknown["id"], build_compound_ids(unknown["family"], unknown["id"])])
        is_withdrawn = names.is_in(self.withdrawn.find_ids(names)).fill_null(False)
        unknown_ids = unknown["id"].filter(~(is_withdrawn[: unknown.height] | is_withdrawn[unknown.height :]))
        if unknown_ids.is_empty():
            return
        if has_respelled_ids:
            unlisted_ids = unlisted_ids.filter(normalize_ids(unlisted_ids).is_in(normalize_ids(unknown_ids).implode()))
        overlap = f"{matches.height:,} IDs, and only {len(indices):,} in the cohort"
        overlap = overlap if len(indices) else "no sample of the cohort"
        summary = (
            f"{label} has {overlap}. "
            f"It has IDs such as {format_values(unknown_ids.head(3))}, and the cohort has "
            f"{format_values(unlisted_ids.head(3))}."
        )
        if has_respelled_ids:
            raise InputError(f"{summary} They differ in letter case, punctuation or leading zeros. Correct the IDs.")
        if is_accidental and len(indices):
            raise InputError(
                f"{summary} Chance explains so few matches, as between two pseudonymizations. Pass --kinship a file "
                "with the cohort's sample IDs or, if these are correct, only its rows for the cohort's samples."
            )
        file_shapes, cohort_shapes = _get_shapes(matches["id"]), _get_shapes(cohort_ids)
        matched_shapes = cohort_shapes.gather(indices)
        is_atypical = 2 * cohort_shapes.is_in(matched_shapes.implode()).sum() < len(cohort_ids)
        is_foreign = not has_cohort_pair and 2 * file_shapes.is_in(cohort_shapes.implode()).sum() < len(file_shapes)
        if is_matrix or is_atypical or is_foreign:
            raise InputError(f"{summary} Pass --kinship a file with the cohort's sample IDs.")
        log.warning("%s Check that both use the same IDs.", summary)

    def _validate_families(self, label: str, matches: pl.DataFrame) -> None:
        """Raise if several individuals of the file, whose IDs are local to their families, match one sample."""
        named = matches.filter(pl.col("index").is_not_null(), pl.col("family") != "0", pl.col("family") != pl.col("id"))
        if (repeated := named.filter(pl.len().over("index") > _MAX_FAMILY_COUNT)).height:
            rows = repeated.filter(pl.col("index") == pl.col("index").first())
            raise InputError(
                f"{label} has the ID {rows['id'][0]!r} in the families {format_values(rows['family'], 3)}, and the "
                f"cohort has one sample {rows['id'][0]!r}. Use FID_IID as the cohort's IDs, or remove those rows."
            )


def _is_overlap_accidental(file_ids: pl.Series, cohort_ids: pl.Series, match_count: int) -> bool:
    """Return whether numbered IDs match no more often than those of an independent pseudonymization would."""
    file_numbers, numbers = (
        ids.str.extract(r"^\D*(\d{1,18})$").cast(pl.Int64, strict=False).drop_nulls().to_numpy()
        for ids in (file_ids, cohort_ids)
    )
    if 2 * len(numbers) <= len(cohort_ids):
        return False
    low, high = np.quantile(numbers, [0.01, 0.99])  # Control samples can have outlying IDs.
    candidate_count = int(np.count_nonzero((file_numbers >= low) & (file_numbers <= high)))
    expected_count = candidate_count * len(numbers) / (high - low + 1)
    is_small = match_count < _MAX_ACCIDENTAL_FRACTION * min(candidate_count, len(numbers))
    return bool(is_small and match_count <= 1.1 * expected_count + 4 * expected_count**0.5)


def _get_shapes(ids: pl.Series) -> pl.Series:
    """Return the first letters of each ID, which are empty for a number."""
    return ids.str.extract(r"^(\D{0,2})")
