"""Combine a cohort's sources of kinship, and select the relatives to model or to remove."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.association.families import Families
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.samples.kinship import iterate_kinship_pairs
from cnvscale.formats.samples.kinship_ids import IdMatcher
from cnvscale.formats.samples.pedigree import read_pedigree
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.options.analysis import TraitOptions
from cnvscale.options.qc import QcOptions
from cnvscale.pipeline.sample_table import SampleTable
from cnvscale.pipeline.trait_columns import read_pooled_status
from cnvscale.qc import relatives
from cnvscale.store.files.kinship_files import group_kinship_files

log = logging.getLogger(__name__)

MIN_ESTIMATED_KINSHIP = 0.0221
"""KING's lower bound for fourth-degree relatives. Smaller estimates are mostly noise and ancestry."""
_PAIR = "first", "second"
_NO_PAIRS = pl.DataFrame(schema={"first": pl.Int32, "second": pl.Int32, "kinship": pl.Float64})
_IS_DIAGONAL = pl.col("first") == pl.col("second")


@dataclass(frozen=True)
class Removal:
    """A QC step that removes samples."""

    step: str
    is_removed: Mask


def read_kinship(
    samples: pl.DataFrame,
    sample_index: SampleIndex,
    parent_columns: Sequence[Mapping[int, str]],
    options: QcOptions,
    withdrawn: WithdrawnIds,
) -> pl.DataFrame | None:
    """Return the distinct pairs `first` <= `second` with their `kinship`, or None if there is no source of kinship.

    An estimate from a file replaces the pedigree's value, and the largest of several estimates is used.
    """
    pedigree = read_pedigree(samples, sample_index, parent_columns)
    expected = _NO_PAIRS if pedigree is None else pedigree.compute_kinship()
    if not options.kinship:
        return None if pedigree is None else expected
    is_related = pl.col("kinship") >= min(MIN_ESTIMATED_KINSHIP, options.removal_threshold)
    matcher, chunks = IdMatcher(sample_index, withdrawn), [_NO_PAIRS]
    for files in group_kinship_files(options.kinship):
        for pairs in iterate_kinship_pairs(files, matcher):
            pairs = pairs.with_columns(first=pl.min_horizontal(_PAIR), second=pl.max_horizontal(_PAIR))
            # A table of all pairs is mostly unrelated ones, which matter only where they contradict the pedigree.
            chunks += [pairs.filter(is_related), pairs.filter(~is_related).join(expected, _PAIR, "semi")]
    estimated = pl.concat(chunks).group_by(_PAIR).agg(pl.max("kinship"))
    return pl.concat([estimated.filter(is_related), expected.join(estimated, _PAIR, "anti")])


def select_relatives(
    table: SampleTable, pairs: pl.DataFrame, is_retained: Mask, options: QcOptions
) -> tuple[Families | None, Removal | None]:
    """Return the families to model and the samples to remove, from the `pairs` whose samples are both retained."""
    pairs = _filter_samples(pairs, is_retained)
    if options.relatives_mode == "model" and options.can_model_relatives:
        return _select_families(pairs.filter(~_IS_DIAGONAL | (pl.col("kinship") != 0.5)), len(is_retained))
    pairs = pairs.filter(pl.col("kinship") >= options.removal_threshold)
    step = f"--max-kinship {options.removal_threshold:.10g}"
    if options.relatives_mode == "model" and isinstance(options, TraitOptions):
        step += f" ({options.command_name} cannot model relatives)"
        status = np.where(is_retained, read_pooled_status(table, options), np.nan)
        pairs = _filter_samples(pairs, ~np.isnan(status))  # A sample with no trait must not displace its relatives.
        is_removed = relatives.select_relatives_by_status(*_get_edges(pairs), status == 1, status == 0)
    else:
        is_removed = relatives.select_relatives_to_remove(len(is_retained), *_get_edges(pairs))
    log.info(f"{_count_related(pairs):,} samples have a relative. Removed {is_removed.sum():,} of them at {step}.")
    return None, Removal(step, is_removed)


def _select_families(pairs: pl.DataFrame, sample_count: int) -> tuple[Families | None, Removal | None]:
    removal = None
    is_oversized, max_size = relatives.find_oversized_families(sample_count, *_get_edges(pairs))
    if is_oversized.any():
        # A pedigree's most distant pairs, which no file would give, are not worth the removal of a sample.
        is_distant = is_oversized[pairs["first"].to_numpy()] & (pairs["kinship"].to_numpy() < MIN_ESTIMATED_KINSHIP)
        if is_distant.any():
            log.info(f"Omitted kinship below {MIN_ESTIMATED_KINSHIP} in families of up to {max_size:,} samples.")
            pairs = pairs.filter(~is_distant)
            is_oversized, max_size = relatives.find_oversized_families(sample_count, *_get_edges(pairs))
    if is_oversized.any():
        is_removed = relatives.split_families(sample_count, *_get_edges(_filter_samples(pairs, is_oversized)))
        removal = Removal(f"--relatives model (families split to {relatives.SPLIT_FAMILY_SIZE} samples)", is_removed)
        log.warning(
            f"Kinship connects {is_oversized.sum():,} samples into families of up to {max_size:,}, which are too large "
            "for the mixed model. The usual cause is an isolated population, or estimates that reflect ancestry. "
            f"Removed {is_removed.sum():,} samples, so that each family has at most {relatives.SPLIT_FAMILY_SIZE}."
        )
        pairs = _filter_samples(pairs, ~is_removed)
    if not (related_count := _count_related(pairs)):
        log.info("No two samples are related, so no mixed model is needed.")
        return None, removal
    log.info(f"{related_count:,} samples have a relative. They are retained, and their kinship is modeled.")
    first, second, kinship = (column.to_numpy(writable=True) for column in pairs.sort(_PAIR))
    return Families.from_pairs(sample_count, first, second, kinship), removal


def _filter_samples(pairs: pl.DataFrame, is_selected: Mask) -> pl.DataFrame:
    return pairs.filter(is_selected[pairs["first"].to_numpy()] & is_selected[pairs["second"].to_numpy()])


def _get_edges(pairs: pl.DataFrame) -> tuple[Ints, Ints]:
    edges = pairs.filter(~_IS_DIAGONAL)
    return edges["first"].to_numpy(writable=True), edges["second"].to_numpy(writable=True)


def _count_related(pairs: pl.DataFrame) -> int:
    return int(np.count_nonzero(np.bincount(np.concatenate(_get_edges(pairs)))))
