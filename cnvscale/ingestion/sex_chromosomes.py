"""Keep the calls on X and Y consistent with each sample's sex, on which their types depend."""

import polars as pl

from cnvscale.formats.calls.copies import SEX_UNKNOWN
from cnvscale.formats.calls.normalize import ReadContext
from cnvscale.genome.builds import get_build
from cnvscale.genome.intervals import CHROM_AS_INDEX, IS_DUPLICATION
from cnvscale.genome.ploidy import UNKNOWN_SEX, get_expected_copy_number
from cnvscale.ingestion.call_batch import CallBatch
from cnvscale.qc import assays


def exclude_corrected_sexes(previous: pl.DataFrame, samples: pl.DataFrame) -> pl.DataFrame:
    """Mark X and Y as unassayed where a non-null `sex` has changed, as call types there depend on the previous sex."""
    aligned = samples[["sample_id"]].join(previous["sample_id", "sex"], "sample_id", "left", maintain_order="left")
    is_changed = (aligned["sex"] != samples["sex"]).fill_null(False)
    masks = assays.clear_sex_chromosomes(assays.parse_assay_masks(samples), is_changed, "have a corrected sex")
    return assays.set_assay_masks(samples, masks)


def get_sex_codes(sample_ids: pl.Series, context: ReadContext) -> pl.Series:
    """Return the sex code of each ID. IDs that `--samples-from-calls` adds are not in `context`, and are unknown."""
    return context.sex_codes.gather(context.sample_index.get_indices(sample_ids)).fill_null(UNKNOWN_SEX)


def list_mistyped_ids(batch: CallBatch, context: ReadContext) -> pl.Series:
    """Return the samples whose rows on X or Y were parsed with a sex that differs from the one in `context`."""
    rows = batch.samples.filter("on_sex_chromosome")
    return rows["sample_id"].filter(rows["sex"] != get_sex_codes(rows["sample_id"], context))


def exclude_untyped_samples(
    masks: pl.Series, sample_ids: pl.Series, is_in_batch: pl.Series, batch: CallBatch, context: ReadContext
) -> pl.Series:
    """Clear X and Y in `masks` for the samples whose call types there need an unknown sex, or used an outdated one."""
    if (batch.samples["outcome"] == SEX_UNKNOWN).any():
        is_unknown = is_in_batch & (get_sex_codes(sample_ids, context) == UNKNOWN_SEX)
        masks = assays.clear_sex_chromosomes(masks, is_unknown, "have an unknown sex and so an unknown ploidy")
    is_mistyped = sample_ids.is_in(list_mistyped_ids(batch, context).implode())
    return assays.clear_sex_chromosomes(masks, is_mistyped, "have a corrected sex")


def select_mistyped_calls(sample_ids: pl.Series, context: ReadContext, build_name: str) -> pl.Expr:
    """Select the calls of `sample_ids` on X and Y whose copy number contradicts their type under the current sex."""
    sex_codes = get_sex_codes(sample_ids, context)
    sex = pl.col("sample_id").replace_strict(sample_ids, sex_codes, default=None, return_dtype=pl.Int8)
    ploidy = get_expected_copy_number(get_build(build_name), CHROM_AS_INDEX, pl.col("start"), pl.col("end"), sex)
    excess = pl.col("copy_number") - ploidy
    is_contradicted = pl.when(IS_DUPLICATION).then(excess <= 0).otherwise(excess >= 0)
    return (sex.is_not_null() & pl.col("chrom").is_in(["X", "Y"]) & is_contradicted).fill_null(False)
