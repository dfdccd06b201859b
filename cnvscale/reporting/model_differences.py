"""Find the counts that reveal a small count when those of a simpler copy-number model are subtracted.

For example, ANY less DEL is the number of carriers of only a duplication, and DEL less HOMDEL that of heterozygotes.
Rows of any tables are compared where they overlap on one `axis`: all segments have one axis, as do the spans of all
loci, and each tested interval and each recurrent CNV has its own.
"""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl
from polars import selectors

from cnvscale.genotypes.variant_types import TYPE_COMPLEXITY, list_related_types
from cnvscale.options.models import DEFAULT_TYPES

IS_DERIVABLE, IS_CNV_DERIVABLE = "is_derivable", "is_cnv_derivable"
_SCAN_TABLES = "segments", "regions", "sex_differences", "loci"
_COUNTED_TABLES = *_SCAN_TABLES, "peaks", "peak_regions", "deep_loci", "recurrent_cnvs"
COMPARED_TABLES = *_COUNTED_TABLES, "cohort_effects"
_ROW_KEYS = ["analysis", "trait", "chrom", "type"]
_KEYS = [*_ROW_KEYS, "axis", "start", "end"]
_SEGMENT_AXIS, _LOCUS_AXIS = "segments", "loci"
_UNIT_SPAN = {"start": pl.lit(0, pl.Int64), "end": pl.lit(1, pl.Int64)}


def flag_derivable_rows(tables: Mapping[str, pl.LazyFrame], min_count: int) -> dict[str, pl.LazyFrame]:
    """Return a scan's tables with the column `IS_DERIVABLE`, and `loci` also with `IS_CNV_DERIVABLE`.

    The row of the more complex model is flagged. If `tables` has only DEL and DUP, the result is empty.
    """
    names = [name for name in _SCAN_TABLES if name in tables and "type" in tables[name].collect_schema()]
    stored_types = {each for name in names for each in tables[name].select(pl.col("type").unique()).collect()["type"]}
    if stored_types <= {*DEFAULT_TYPES}:
        return {}
    types = [name for name in TYPE_COMPLEXITY if name in (*stored_types, *DEFAULT_TYPES)]
    regions = tables["regions"] if "regions" in names else pl.LazyFrame(schema={"analysis": pl.String})
    analyses = regions.select(pl.col("analysis").unique()).collect()["analysis"].to_list()
    counts = {
        name: list(_list_counts(name, tables[name].with_row_index(), analyses))
        for name in _COUNTED_TABLES
        if name in tables
    }
    rows = pl.concat((rows.drop("index") for pairs in counts.values() for _, rows in pairs), how="diagonal_relaxed")
    derivable = _find_derivable_keys(rows.group_by(_KEYS).max().collect(), types, min_count).lazy()
    flagged = {}
    for name in names:
        flags: dict[str, pl.Expr] = {}
        for flag, rows in counts[name]:
            indices = rows.join(derivable, _KEYS, "semi").select("index").collect()["index"]
            flags[flag] = flags.get(flag, False) | pl.col("index").is_in(indices.implode())
        flagged[name] = tables[name].with_row_index().with_columns(**flags).drop("index")
    return flagged


def _list_counts(name: str, rows: pl.LazyFrame, interval_analyses: list[str]) -> Iterator[tuple[str, pl.LazyFrame]]:
    """Yield a table's counts on each of its axes, with the name of the flag that suppresses them."""
    columns = rows.collect_schema()
    if "analysis" not in columns:
        rows = rows.with_columns(analysis=pl.lit(name))
    if "male_carriers" in columns:
        male, female, male_cases, female_cases = (
            pl.col(f"{sex}_{count}") for count in ("carriers", "case_carriers") for sex in ("male", "female")
        )
        rows = rows.with_columns(
            carriers=male + female,
            case_carriers=male_cases + female_cases,
            control_carriers=male + female - male_cases - female_cases,
            male_control_carriers=male - male_cases,
            female_control_carriers=female - female_cases,
        )
    keys = ["index", *_ROW_KEYS, *["sample_count"] * ("sample_count" in columns)]
    counts = selectors.ends_with("carriers") - selectors.starts_with("cnv_")
    if "cnv" in columns:
        cnv_counts = selectors.matches("^cnv_.*carriers$").name.map(lambda count: count.removeprefix("cnv_"))
        cnvs = rows.select(*keys, cnv_counts if name == "loci" else counts, axis=pl.col("cnv").str.split(", "))
        axis = pl.col("axis").str.replace(" (del|dup)$", "")
        yield IS_CNV_DERIVABLE, cnvs.explode("axis").drop_nulls("axis").with_columns(axis, **_UNIT_SPAN)
    if name == "recurrent_cnvs":
        return
    if name == "loci":
        yield IS_DERIVABLE, rows.select(*keys, counts, "start", "end", axis=pl.lit(_LOCUS_AXIS))
    start, end = (pl.col(f"best_{bound}" if "best_start" in columns else bound) for bound in ("start", "end"))
    is_interval = pl.col("analysis").is_in(interval_analyses)
    axis = pl.when(is_interval).then(pl.format("{}-{}", start, end)).otherwise(pl.lit(_SEGMENT_AXIS))
    yield IS_DERIVABLE, rows.select(*keys, counts, start=start, end=end, axis=axis)


def _find_derivable_keys(rows: pl.DataFrame, types: list[str], min_count: int) -> pl.DataFrame:
    """Compare the rows of each analysis and trait, and all rows whose `sample_count` suggests the same samples."""
    counts = list(selectors.expand_selector(rows, selectors.ends_with("carriers")))
    groupings = [(["analysis", "trait"], counts)]
    if "sample_count" in rows and rows.n_unique(["analysis", "trait"]) > 1:
        trait_free_counts = [name for name in counts if "case" not in name and "control" not in name]
        groupings += [(["trait", "sample_count"], counts), (["sample_count"], trait_free_counts)]
    rows = rows.sort("start")
    return pl.concat(_compare_models(rows, keys, names, types, min_count) for keys, names in groupings)


def _compare_models(
    rows: pl.DataFrame, keys: list[str], counts: list[str], types: list[str], min_count: int
) -> pl.DataFrame:
    """Return the `_KEYS` of the derivable `rows`, which are sorted by start. `keys` group the compared rows."""
    keys = [*keys, "chrom", "axis"]
    # Two intervals overlap if one contains the other's start, so the models' counts are compared at each start.
    points = rows.lazy().select(*keys, position="start").unique(maintain_order=True)
    for name in types:
        model = rows.lazy().filter(type=name).select(*keys, pl.col("start", "end", *counts).name.prefix(f"{name} "))
        points = points.join_asof(model, left_on="position", right_on=f"{name} start", by=keys, check_sortedness=False)

    def get_count(name: str, count: str) -> pl.Expr:
        return pl.when(pl.col(f"{name} end") > pl.col("position")).then(f"{name} {count}")

    matches = []
    for index, name in enumerate(types):
        groups = [[other] for other in list_related_types(name, types[:index])]
        groups += [["DEL", "DUP"]] * (["DEL"] in groups and ["DUP"] in groups)  # This gives the carriers of both.
        differences = [
            (get_count(name, count) - sum(get_count(other, count) for other in group)).abs()
            for group in groups
            for count in counts
        ]
        if differences:
            flagged = points.filter(has_small_count(differences, min_count))
            matches.append(flagged.select(*keys, start=f"{name} start", end=f"{name} end", type=pl.lit(name)))
    return rows.lazy().join(pl.concat(matches), [*keys, "start", "end", "type"], "semi").select(_KEYS).collect()


def has_small_count(counts: Iterable[pl.Expr], min_count: int) -> pl.Expr:
    """Return whether any of `counts` is from 1 to `min_count - 1`."""
    return pl.any_horizontal(count.is_between(1, min_count - 1).fill_null(False) for count in counts)
