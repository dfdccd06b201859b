"""Suppress the values from which one cohort's small count can be derived, given a total over several cohorts."""

from collections.abc import Mapping

import polars as pl

from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.options.models import DEFAULT_TYPES
from cnvscale.reporting.model_differences import IS_DERIVABLE, has_small_count
from cnvscale.tables import COHORT_EFFECTS, HETEROGENEITY_COLUMNS

IS_META_ANALYSIS = pl.col("analysis").str.contains(f"^{MetaAnalyzeOptions.command_name}( |$)")
VARIANT_KEYS = ["analysis", "trait", "chrom", "type", "start", "end"]
"""The key of a variant's rows in `cohort_effects`."""
_COUNT_COLUMNS = "carriers", "case_carriers", "control_carriers"
_TEST_TABLES = "segments", "regions", "recurrent_cnvs"


def flag_cohort_differences(tables: Mapping[str, pl.LazyFrame], min_count: int) -> dict[str, pl.LazyFrame]:
    """Return the tables in which `IS_DERIVABLE` is set or extended for the counts of cohorts.

    All rows of a variant in `cohort_effects` are flagged if one has a small count, because the total less the others
    would give it. They are also flagged under a model other than DEL or DUP, whose simpler models are not stored.
    """
    flagged = _flag_meta_rows(tables, min_count)
    if (effects := tables.get(COHORT_EFFECTS.name)) is not None:
        is_small = has_small_count([pl.col(*_COUNT_COLUMNS, "sample_count")], min_count)
        is_derivable = is_small.any().over(VARIANT_KEYS) | ~pl.col("type").is_in(DEFAULT_TYPES)
        flagged[COHORT_EFFECTS.name] = effects.with_columns(is_derivable.alias(IS_DERIVABLE))
    return flagged


def suppress_heterogeneity(rows: pl.LazyFrame, effects: pl.LazyFrame | None) -> pl.LazyFrame:
    """Nullify the heterogeneity columns of `rows`, unless the suppressed `effects` show all of a row's cohorts."""
    columns = rows.collect_schema()
    if "p_heterogeneity" not in columns:
        return rows
    names = [column.name for column in HETEROGENEITY_COLUMNS]
    effects = COHORT_EFFECTS.build_frame([]).lazy() if effects is None else effects
    visible = effects.drop_nulls("carriers").select(pl.struct(VARIANT_KEYS)).collect().to_series()
    prefix = "best_" * ("best_start" in columns)
    key = pl.struct(*VARIANT_KEYS[:-2], start=f"{prefix}start", end=f"{prefix}end")
    return rows.with_columns(pl.when(key.is_in(visible.implode())).then(pl.col(names)).name.keep())


def _flag_meta_rows(tables: Mapping[str, pl.LazyFrame], min_count: int) -> dict[str, pl.LazyFrame]:
    """Flag each meta-analysis row whose counts differ by a small number from a scan's of the same trait.

    A study stores its own scan beside the meta-analysis, and their difference is the count of the other cohorts.
    """
    flagged: dict[str, pl.LazyFrame] = {}
    for name in (name for name in _TEST_TABLES if name in tables and "analysis" in tables[name].collect_schema()):
        analyses = tables[name].select("analysis").unique().collect()
        if not 0 < analyses.filter(IS_META_ANALYSIS).height < analyses.height:
            continue
        for target in (name, *["loci"] * (name != "recurrent_cnvs" and "loci" in tables)):
            rows = flagged.get(target, tables[target]).with_row_index()
            totals = rows.filter(IS_META_ANALYSIS, pl.col("analysis").is_in(analyses["analysis"].implode()))
            is_derivable = pl.col(IS_DERIVABLE) if IS_DERIVABLE in rows.collect_schema() else pl.lit(False)
            for analysis in analyses.filter(~IS_META_ANALYSIS)["analysis"]:
                indices = _find_small_differences(totals, tables[name].filter(analysis=analysis), min_count)
                is_derivable |= pl.col("index").is_in(indices.implode())
            flagged[target] = rows.with_columns(is_derivable.alias(IS_DERIVABLE)).drop("index")
    return flagged


def _find_small_differences(totals: pl.LazyFrame, scan: pl.LazyFrame, min_count: int) -> pl.Series:
    """Return the `index` of the `totals` that differ by a small count from the same test in one analysis, `scan`."""
    keys, scan_columns = ["trait", "chrom", "type"], scan.collect_schema()
    if "best_start" in totals.collect_schema():
        totals = totals.with_columns(start="best_start", end="best_end")
    if "name" in scan_columns or "cnv" in scan_columns:
        name = pl.coalesce("cnv" if "cnv" in scan_columns else "name", pl.format("{}-{}", "start", "end"))
        pairs = totals.with_columns(test=name).join(scan.with_columns(test=name), [*keys, "test"])
    else:  # A segment of a meta-analysis lies within at most one segment of each of its cohorts.
        totals, scan = (rows.select("^index$", *keys, "start", "end", *_COUNT_COLUMNS) for rows in (totals, scan))
        pairs = totals.sort("start").join_asof(scan.sort("start"), on="start", by=keys, check_sortedness=False)
        pairs = pairs.filter(pl.col("start") < pl.col("end_right"))
    differences = ((pl.col(name) - pl.col(f"{name}_right")).abs() for name in _COUNT_COLUMNS)
    return pairs.filter(has_small_count(differences, min_count)).select("index").collect().to_series()
