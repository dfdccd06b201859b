"""Statistical disclosure control: suppress small sample counts, and the values from which they can be derived."""

from collections.abc import Iterable, Mapping

import polars as pl
from polars import selectors

from cnvscale.options.models import DEFAULT_TYPES
from cnvscale.reporting.cohort_differences import IS_META_ANALYSIS, flag_cohort_differences, suppress_heterogeneity
from cnvscale.reporting.model_differences import IS_CNV_DERIVABLE, IS_DERIVABLE, flag_derivable_rows, has_small_count
from cnvscale.tables import COHORT_EFFECTS, SCORE_COLUMNS, TABLES

_COUNT_NAMES = r"(^|_)(carriers|cases|controls|people|patients|positives|negatives|count|rows)$"
_COUNT_COLUMNS = selectors.matches(_COUNT_NAMES) & selectors.integer()
_INDEPENDENT_COUNTS = selectors.by_name("no_call_samples", "related_samples", "invalid_time_samples", require_all=False)
"""No other column of `traits` reveals these, so each is suppressed without the rest of its row."""
_NON_CARRIER_TOTALS = {"carriers": "sample_count", "case_carriers": "case_count", "control_carriers": "control_count"}
_UNSUPPRESSED_COLUMNS = selectors.matches(r"(^|_)(start|end|cluster|split|intervals)$")
_VARIANCE_TEST_KEYS = "analysis", "trait", "gene_set", "chrom", "start", "end"
_BURDEN_KEYS = "analysis", "trait", "size", "measure"
_VARIANCE_TEST_COLUMNS = "features", "p_variance", "fdr_variance"
_PATH_CNV_TABLES = "paths", "cnv_edges", "path_cnvs"
_FLAGS = selectors.by_name(IS_DERIVABLE, IS_CNV_DERIVABLE, require_all=False)


def suppress_small_counts(tables: Mapping[str, pl.LazyFrame], min_count: int) -> dict[str, pl.LazyFrame]:
    """Suppress the counts from 1 to `min_count - 1`, and omit the tables that must be withheld.

    Counts are compared across tables, so `tables` must have all of a store's `COMPARED_TABLES`.
    """
    if min_count == 1:
        return dict(tables)
    tables = {name: rows for name, rows in tables.items() if not TABLES[name].is_individual_level}
    tables |= flag_derivable_rows(tables, min_count)
    tables |= flag_cohort_differences(tables, min_count)
    tables = {name: _suppress_table(name, rows, min_count).drop(_FLAGS) for name, rows in tables.items()}
    return {name: suppress_heterogeneity(rows, tables.get(COHORT_EFFECTS.name)) for name, rows in tables.items()}


def _suppress_table(table_name: str, rows: pl.LazyFrame, min_count: int) -> pl.LazyFrame:
    """A row with a small count loses all its statistics, because the count can be derived from p or an odds ratio."""
    if table_name == "qc":
        return _suppress_qc_counts(rows, min_count)
    if table_name in _PATH_CNV_TABLES:  # A CNV's name has its breakpoints. Earlier results have no counts to check.
        if "carriers" not in rows.collect_schema():
            return rows.clear()
        return rows.filter(pl.col("carriers").is_not_null(), ~has_small_count([_COUNT_COLUMNS], min_count))
    if table_name == "path_replication":  # A CNV's mean times the sample count is its carrier count.
        rows = rows.filter(pl.col("kind") != "cnv")
    if "score_variance" in (schema := rows.collect_schema()):  # These reveal the counts in each stratum and type.
        rows = rows.with_columns(pl.lit(None, schema[each.name]).alias(each.name) for each in SCORE_COLUMNS)
    for name in selectors.expand_selector(rows, _INDEPENDENT_COUNTS):
        rows = rows.with_columns(pl.when(~pl.col(name).is_between(1, min_count - 1)).then(name))
    if not selectors.expand_selector(rows, _COUNT_COLUMNS):
        return rows
    # Where a table has no count of controls, it can be derived as the total minus the cases.
    columns = rows.collect_schema()
    totals = {name: "people" if name == "cases" else name.replace("case_carriers", "carriers") for name in columns}
    pairs = [*totals.items(), *_NON_CARRIER_TOTALS.items()]
    derived = (pl.col(total) - pl.col(name) for name, total in pairs if total != name and {name, total} <= set(columns))
    is_small = has_small_count([_COUNT_COLUMNS, *derived], min_count)
    statistics = selectors.expand_selector(rows, selectors.numeric() - _UNSUPPRESSED_COLUMNS)
    if "cnv_carriers" in columns:
        rows = _suppress_cnv_statistics(rows, min_count)
    if "p_variance" in columns:  # The test of a set or a region covers the carriers of both of its rows.
        keys = [name for name in _VARIANCE_TEST_KEYS if name in columns]
        rows = _nullify_columns(rows, _VARIANCE_TEST_COLUMNS, is_small.any().over(keys))
    if IS_DERIVABLE in columns:
        is_small |= pl.col(IS_DERIVABLE)
    if table_name == "burden":
        is_small |= _flag_combined_burden(is_small, [name for name in _BURDEN_KEYS if name in columns], min_count)
    if table_name == "changes":  # The earlier run's other models are not at hand to compare with.
        is_small |= pl.any_horizontal(~pl.col("type", "previous_type").is_in(DEFAULT_TYPES)).fill_null(False)
        is_small |= IS_META_ANALYSIS.fill_null(False)  # Nor are its scans.
    if table_name in ("segments", "sex_differences"):  # A rare segment's boundaries are one sample's breakpoints.
        return rows.filter(~is_small)
    return _nullify_columns(rows, statistics, is_small)


def _nullify_columns(rows: pl.LazyFrame, names: Iterable[str], condition: pl.Expr) -> pl.LazyFrame:
    return rows.with_columns(pl.when(~condition).then(name).alias(name) for name in names)


def _suppress_cnv_statistics(rows: pl.LazyFrame, min_count: int) -> pl.LazyFrame:
    """Suppress the numbers of a locus's recurrent CNV if they, or their differences from the lead's, are small."""
    names = "carriers", "case_carriers", "control_carriers"
    shared_count = (pl.col("cnv_fraction") * pl.col("carriers")).round()
    counts = [pl.col(f"cnv_{name}") for name in names]
    counts += [(pl.col(f"cnv_{name}") - pl.col(name)).abs() for name in names]
    counts += [shared_count, pl.col("carriers") - shared_count, pl.col("cnv_carriers") - shared_count]
    statistics = selectors.expand_selector(rows, selectors.starts_with("cnv_"))
    is_derivable = pl.col(IS_CNV_DERIVABLE) if IS_CNV_DERIVABLE in rows.collect_schema() else False
    return _nullify_columns(rows, statistics, has_small_count(counts, min_count) | is_derivable)


def _flag_combined_burden(is_small: pl.Expr, keys: list[str], min_count: int) -> pl.Expr:
    """Flag the rows of both types whose mean or counts, less those of one type, reveal a small count."""
    differences = []
    for name in ("carriers", "case_carriers", "control_carriers"):
        both, *single = (pl.col(name).filter(type=each).max() for each in ("both", *DEFAULT_TYPES))
        differences += [both - single[0], both - single[1], single[0] + single[1] - both]
    is_derivable = is_small.any() | has_small_count(differences, min_count)
    return (pl.col("type") == "both") & is_derivable.over(keys)


def _suppress_qc_counts(rows: pl.LazyFrame, min_count: int) -> pl.LazyFrame:
    """Suppress a count in every step if it is small in any, because consecutive totals differ by the removed count."""
    for names in (("people", "people_removed"), ("calls", "calls_removed")):
        is_small = pl.any_horizontal(pl.col(names).is_between(1, min_count - 1))
        rows = rows.with_columns(pl.when(~is_small.any()).then(name).alias(name) for name in names)
    return rows
