"""Assay masks: for each sample, the bit mask of the chromosomes on which it was assayed. 0 means not assayed.

For an ingest batch, `is_listed` flags the samples in its sample table, and `is_named` those in its call files.
`lists_all_samples` is true if the call files also name non-carriers, as a VCF or a full segmentation does.
"""

import logging
import math
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from cnvscale.errors import InputError
from cnvscale.genome.chromosomes import (
    ALL_CHROMOSOMES,
    CHROMOSOMES,
    SEX_CHROMOSOMES,
    X,
    Y,
    format_chromosome_set,
    parse_chromosome_set,
)

log = logging.getLogger(__name__)

_CALLS_PER_AUTOSOMAL_CALL = {X: 0.01, Y: 0.002}
"""A fifth and a tenth of the ratios of lengths, because callers detect fewer CNVs on X and far fewer on Y."""
_NO_CALLS_ALPHA = 1e-6


@dataclass(frozen=True)
class BatchCoverage:
    """The evidence for which chromosomes an ingest batch assayed."""

    stated_mask: int | None
    """The value of `--chromosomes`."""
    observed_mask: int
    """The chromosomes on which the call files have any row."""
    autosomal_call_count: int
    male_autosomal_call_count: int

    @cached_property
    def assayed(self) -> int:
        """The batch's assay mask: `stated_mask`, or else all chromosomes but an X or Y that improbably has no calls.

        A small batch may have no calls on X or Y by chance, and its samples must then remain non-carriers there. So
        the chromosome is excluded only if the Poisson probability of no calls is below `_NO_CALLS_ALPHA`.
        """
        if self.stated_mask is not None:
            return self.stated_mask
        mask = ALL_CHROMOSOMES
        for chrom, call_count in ((X, self.autosomal_call_count), (Y, self.male_autosomal_call_count)):
            p_no_calls = math.exp(-call_count * _CALLS_PER_AUTOSOMAL_CALL[chrom])
            if not self.observed_mask >> chrom & 1 and p_no_calls < _NO_CALLS_ALPHA:
                mask &= ~(1 << chrom)
                log.warning(
                    f"Took {CHROMOSOMES[chrom]} as not assayed: this ingest batch has {self.autosomal_call_count:,} "
                    "autosomal calls and none on that chromosome. To override this, pass --chromosomes."
                )
        return mask


def parse_assay_masks(samples: pl.DataFrame) -> pl.Series:
    """Return the `assayed_chromosomes` column as Int32 masks."""
    texts = samples["assayed_chromosomes"].fill_null("")
    masks = {text: parse_chromosome_set(text) for text in texts.unique()}
    return texts.replace_strict(masks, default=0, return_dtype=pl.Int32).cast(pl.Int32)


def set_assay_masks(samples: pl.DataFrame, masks: pl.Series) -> pl.DataFrame:
    """Return `samples` with `masks` formatted as the `assayed_chromosomes` column."""
    texts = {mask: format_chromosome_set(mask) for mask in masks.unique()}
    return samples.with_columns(assayed_chromosomes=masks.replace_strict(texts, default="", return_dtype=pl.String))


def extend_assay_masks(
    masks: pl.Series, batch: BatchCoverage, *, is_listed: pl.Series | None, is_named: pl.Series, lists_all_samples: bool
) -> pl.Series:
    """Return all samples' masks after an ingest batch. `is_listed` is None if it has no sample table.

    Users often pass the whole cohort's sample table with each batch. So a previously assayed sample that is only
    listed gains chromosomes only if most named samples were also previously assayed. With `lists_all_samples`, the
    sample table adds no sample to the named ones.
    """
    was_assayed = masks != 0
    if lists_all_samples:
        if is_listed is not None and (absent_count := (is_listed & ~is_named & ~was_assayed).sum()):
            problem = f"{absent_count:,} samples of the sample table are in no VCF or segmentation"
            log.warning("%s, and are not assayed yet.", problem)
        is_listed = is_named
    added_mask = batch.observed_mask if batch.stated_mask is None else batch.stated_mask
    if is_listed is None:
        if count := (is_named & (~was_assayed | (masks & added_mask != added_mask))).sum():
            raise InputError(
                f"{count:,} samples in the call files were not assayed before, or not on these chromosomes. Pass "
                "--samples with all assayed samples, because samples with no call must count as non-carriers."
            )
        return masks
    is_extended = is_named | is_listed if _is_reassay(is_named, was_assayed) else is_named
    is_new = ~was_assayed & (is_listed | is_named)
    initial_mask = batch.assayed if is_new.any() else 0
    updated = pl.when(is_new).then(initial_mask).when(is_extended).then(masks | added_mask).otherwise(masks)
    return pl.select(updated.cast(pl.Int32)).to_series()


def _is_reassay(is_named: pl.Series, was_assayed: pl.Series) -> bool:
    return 2 * (is_named & was_assayed).sum() > is_named.sum()


def find_reassayed_samples(
    masks: pl.Series, is_listed: pl.Series, is_named: pl.Series, lists_all_samples: bool
) -> pl.Series:
    """Flag the carriers and non-carriers of a batch that repeats earlier samples, or none if they are ambiguous.

    A table of calls names only carriers, and a sample table that lists every assayed sample may be the whole cohort's.
    """
    if lists_all_samples:
        return is_named
    was_assayed = masks != 0
    return is_listed & (_is_reassay(is_named, was_assayed) and (was_assayed & ~is_listed).any())


def clear_sex_chromosomes(masks: pl.Series, is_selected: pl.Series, reason: str) -> pl.Series:
    """Remove X and Y from the selected samples' masks. `reason` completes "N samples ..." in the warning."""
    is_changed = is_selected & (masks & SEX_CHROMOSOMES != 0)
    if count := is_changed.sum():
        log.warning("%s samples %s. They are excluded on X and Y until they are ingested again.", f"{count:,}", reason)
    return (masks & ~SEX_CHROMOSOMES).zip_with(is_changed, masks)
