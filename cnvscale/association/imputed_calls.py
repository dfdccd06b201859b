"""Mean imputation of missing genotypes, for tests that sum over many CNVs and cannot exclude a sample from just one."""

import numpy as np
import polars as pl

from cnvscale.arrays import Mask
from cnvscale.association.phenotypes import SEX_COUNT, SampleDesign
from cnvscale.genome.chromosomes import X

MAX_MISSING_FRACTION = 0.5
_RECORD = ("chrom", "duplication", "start", "record_end")
"""The key of a CNV that has missing genotypes."""


def impute_calls(calls: pl.DataFrame, runs: pl.DataFrame, design: SampleDesign) -> tuple[pl.DataFrame, Mask]:
    """Return the calls that the missing `runs` could hide, and the mask of the samples that are mostly missing.

    Each call has the columns of `calls` and a `probability`: its frequency in the genotyped samples of the stratum
    (on X and Y, of the same sex). A sample is mostly missing, and is not imputed, if its missing CNVs account for over
    `MAX_MISSING_FRACTION` of the cohort's calls. Both frames must hold only tested samples.
    """
    sample_count = len(design.sex)
    if runs.is_empty():
        return calls.clear().with_columns(probability=0.0), np.zeros(sample_count, np.bool_)
    runs = runs.rename({"end": "record_end"}).select("sample_index", *_RECORD).unique(maintain_order=True)
    # A call that QC joined from several CNVs has the start of the first.
    records = runs.select(_RECORD).unique().sort("record_end")
    matched = calls.sort("end", maintain_order=True).join_asof(
        records, left_on="end", right_on="record_end", by=_RECORD[:-1], check_sortedness=False
    )
    matched = matched.drop_nulls("record_end")
    runs = runs.join(matched, ["sample_index", *_RECORD], "anti", maintain_order="left")
    hidden = runs.join(matched.group_by(_RECORD).len(), _RECORD)
    hidden_counts = np.bincount(hidden["sample_index"], hidden["len"], sample_count)
    is_mostly_missing = hidden_counts > MAX_MISSING_FRACTION * calls.height

    stratum = design.assay_strata.astype(np.int64) * (SEX_COUNT + 1)
    groups = np.array([stratum, stratum + 1 + design.sex])  # For the autosomes, and for X and Y.
    group_sizes = np.bincount(groups[:, ~is_mostly_missing].ravel(), minlength=groups.max() + 1)

    def add_group(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.filter(~is_mostly_missing[rows["sample_index"].to_numpy()])
        return rows.with_columns(group=groups[(rows["chrom"] >= X).cast(pl.Int8), rows["sample_index"]])

    key, runs = (*_RECORD, "group"), add_group(runs)
    cnvs = add_group(matched).drop("sample_index").group_by(*key, "end", maintain_order=True)
    imputed = runs.with_columns(missing_count=pl.len().over(key)).join(
        cnvs.agg(pl.all().first(), carrier_count=pl.len()), key, maintain_order="left_right"
    )
    genotyped_count = group_sizes[imputed["group"]] - imputed["missing_count"].to_numpy()
    probability = imputed["carrier_count"] / genotyped_count
    return imputed.select(*calls.columns, probability=probability), is_mostly_missing
