"""Split the strata by the genotypes that `--condition` names.

A covariate with few carriers, all of them cases, separates a logistic or Cox fit, and rules out the exact test. A
stratum does neither, and a variant that is constant within the strata is not tested.
"""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.association.region_cnvs import find_region_cnvs
from cnvscale.association.sample_columns import ColumnNames, encode_strata
from cnvscale.errors import InputError, format_suggestion
from cnvscale.formats.reference.regions import parse_region
from cnvscale.genome.builds import Build
from cnvscale.genome.region_strings import is_region_string
from cnvscale.methods.recurrent.carriers import find_builtin_carriers
from cnvscale.methods.recurrent.definitions import find_builtin_definitions, is_builtin_name
from cnvscale.pipeline.cohort import Cohort

log = logging.getLogger(__name__)

_MIN_SIMILARITY = 0.8
"""Calls with this reciprocal overlap within a region are one CNV, which allows for breakpoint noise."""


def split_strata(stratum: Ints, cohort: Cohort, conditions: Sequence[str]) -> tuple[Ints, Mask]:
    """Return the strata crossed with each sample's CNVs at the `conditions` that are not sample columns.

    Also return whether those genotypes are known. A hidden carrier would pass the signal to any linked CNV.
    """
    levels, columns, is_known = [pl.Series(stratum)], ColumnNames(cohort.table.columns), np.ones(len(stratum), np.bool_)
    for text in (text for text in conditions if not columns.find_column(text)):
        if not (is_region_string(text) or is_builtin_name(text)):
            _reject_name(text, columns, cohort.snapshot.build)
        genotypes, missing = _list_genotypes(text, cohort)
        carriers = genotypes.group_by("sample_index").agg(pl.col("cnv").unique().sort().str.join(","))
        carriers = carriers.filter(cohort.design.assayed[carriers["sample_index"].to_numpy()] != 0)
        if carriers.is_empty():
            raise InputError(
                f"--condition {text!r} has no carrier after QC, so there is nothing to condition on. Check that it is "
                f"on {cohort.snapshot.build.name}, and that no filter removes its calls."
            )
        log.info("Conditioning on %s, which has %s carriers.", text, f"{carriers.height:,}")
        level = np.zeros(len(stratum), np.int64)
        level[carriers["sample_index"]], is_known[missing] = carriers["cnv"].rank("dense"), False
        levels.append(pl.Series(level))
    frame = pl.DataFrame({str(index): level for index, level in enumerate(levels)})
    return encode_strata(frame, frame.columns), is_known


def _list_genotypes(text: str, cohort: Cohort) -> tuple[pl.DataFrame, Ints]:
    """Return `sample_index` and a label `cnv` for each CNV that a sample carries, and for each further copy change.

    Also return the samples that are missing for a CNV whose missing genotypes are expected to hide a carrier.
    """
    build, changes, runs, size = cohort.snapshot.build, cohort.copy_changes, cohort.missing_runs, cohort.samples.height
    sample_index = pl.col("sample_index")
    # As the calls of further samples, the missing runs get the same labels.
    runs = runs.filter(cohort.design.is_tested(runs["chrom"].to_numpy(), runs["sample_index"].to_numpy()))
    calls = pl.concat([cohort.calls[runs.columns], runs.with_columns(sample_index + size)], how="vertical_relaxed")
    parts = [calls, *([] if changes is None else changes.partition_by("copy_change"))]
    rows = pl.concat(_label_cnvs(text, part, build, f"{index} ") for index, part in enumerate(parts)).unique()
    carriers = rows.filter(sample_index < size)
    missing = rows.filter(sample_index >= size).with_columns(sample_index - size).join(carriers, rows.columns, "anti")
    missing_count = pl.len().over("cnv").cast(pl.Int64)
    missing = missing.join(carriers.group_by("cnv").len(), "cnv")
    return carriers, missing.filter(pl.col("len") * missing_count >= size - missing_count)[
        "sample_index"
    ].unique().to_numpy()


def _label_cnvs(text: str, calls: pl.DataFrame, build: Build, prefix: str) -> pl.DataFrame:
    if (region := parse_region(text, build)) is None:
        carriers = find_builtin_carriers(calls, find_builtin_definitions(text, build), build)
    else:
        calls = calls.filter(chrom=region[0, "chrom"])
        pairs = find_region_cnvs(calls, region, _MIN_SIMILARITY)
        carriers = pairs.with_columns(calls["sample_index"].gather(pairs["call"]))
    return carriers.select(pl.col("sample_index").cast(pl.Int32), cnv=prefix + pl.col("cnv").cast(pl.String))


def _reject_name(text: str, columns: ColumnNames, build: Build) -> None:
    try:
        find_builtin_definitions(text, build)
    except InputError as error:
        raise InputError(
            f"--condition {text!r} is neither a region such as chr16:29650840-30200773 nor a sample column."
            f"{format_suggestion(text, columns.names)} {error}"
        ) from None
