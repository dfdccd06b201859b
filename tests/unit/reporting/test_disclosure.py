"""Suppression of counts that can be derived by subtraction."""

from itertools import product

import polars as pl
import pytest

from cnvscale.reporting.disclosure import suppress_small_counts
from cnvscale.tables import TABLES


def suppress_table(name, rows):
    return suppress_small_counts({name: rows}, 21)[name].collect()


def build_table(name, *rows):
    defaults = {"analysis": "scan", "trait": "a", "chrom": "1", "start": 0, "end": 100, "sample_count": 5000}
    defaults |= {"best_start": 0, "best_end": 100}
    rows = [{key: value for key, value in (defaults | row).items() if key in TABLES[name].schema} for row in rows]
    return TABLES[name].build_frame(rows).lazy()


def list_visible_counts(tables, name, column="carriers"):
    result = suppress_small_counts(tables, 21)[name].collect()
    assert result.columns == tables[name].collect_schema().names()
    return result[column].drop_nulls().to_list()


def test_drops_rows_with_a_small_derived_control_count():
    rows = pl.LazyFrame({"male_carriers": [50, 50, 50, 50], "male_case_carriers": [30, 29, 50, 0], "p": 0.5})
    assert suppress_table("sex_differences", rows)["male_case_carriers"].to_list() == [29, 50, 0]


def test_suppresses_a_qc_count_in_every_step_if_one_step_removes_few():
    steps = pl.LazyFrame({"people": [100, 97], "people_removed": [0, 3], "calls": [90, 60], "calls_removed": [0, 30]})
    assert suppress_table("qc", steps).rows() == [(None, None, 90, 0), (None, None, 60, 30)]


def test_suppresses_every_statistic_of_a_row_with_a_small_sample_count():
    rows = pl.LazyFrame({"start": [1, 2], "carriers": [0, 30], "sample_count": [20, 600], "beta": 0.5, "se": 0.1})
    assert suppress_table("regions", rows).rows() == [
        (1, None, None, None, None),
        (2, 30, 600, 0.5, 0.1),
    ]


def test_suppresses_a_small_count_of_related_samples_without_its_row():
    rows = pl.LazyFrame({"people": 500, "no_call_samples": [30, 3, 0], "related_samples": [2, 21, 0]})
    assert suppress_table("traits", rows).rows() == [(500, 30, None), (500, None, 21), (500, 0, 0)]


@pytest.mark.parametrize("table", ["segments", "regions"])
def test_suppresses_a_model_whose_count_reveals_a_small_count_of_another(table):
    counts = {
        0: {"DEL": 50, "DUP": 3, "ANY": 53, "MIRROR": 53},
        100: {"DEL": 50, "DUP": 30, "ANY": 80, "MIRROR": 80, "HOMDEL": 25},
        200: {"DEL": 50, "DUP": 30, "ANY": 78, "HOMDEL": 48},  # Two carry both types, and two are heterozygous.
        300: {"DUP": 55, "ANY": 55},
    }
    rows = pl.LazyFrame(
        {
            "analysis": "scan",
            "trait": "a",
            "chrom": "1",
            "start": start,
            "end": start + 50,
            "type": name,
            "carriers": count,
        }
        for start, by_type in counts.items()
        for name, count in by_type.items()
    )
    result = suppress_table(table, rows)
    assert result.columns == rows.collect_schema().names()
    visible = result.drop_nulls("carriers").group_by("start", maintain_order=True).agg("type")
    assert visible["type"].to_list() == [["DEL"], list(counts[100]), ["DEL", "DUP"], ["DUP", "ANY"]]


def test_suppresses_a_recurrent_cnv_whose_carriers_differ_by_few_from_the_lead():
    rows = pl.LazyFrame(
        {"carriers": 100, "cnv_carriers": [100, 97, 130, 130, 70], "cnv_fraction": [1, 0.97, 0.95, 1, 0.7]},
        strict=False,
    )
    counts = pl.lit(None, pl.Int64)
    rows = rows.with_columns(
        **{f"{prefix}{group}_carriers": counts for prefix in ("", "cnv_") for group in ("case", "control")}, cnv_p=0.5
    )
    result = suppress_table("loci", rows)
    assert result["carriers"].to_list() == [100] * 5
    for name in ("cnv_carriers", "cnv_fraction", "cnv_p"):
        assert result[name].is_null().to_list() == [False, True, True, False, False]


@pytest.mark.parametrize("key", ["gene_set", "analysis"])
def test_suppresses_a_variance_test_on_both_rows_of_its_gene_set(key):
    rows = pl.LazyFrame({"trait": "a", "gene_set": "x", key: [*"xxyy"], "carriers": [0, 3, 0, 30], "p_variance": 0.5})
    rows = rows.with_columns(features=2, fdr_variance=0.5)
    assert suppress_table("gene_sets", rows)["p_variance"].to_list() == [None, None, 0.5, 0.5]


@pytest.mark.parametrize("other_table", ["segments", "regions", "loci"])
@pytest.mark.parametrize("other_keys", [{}, {"trait": "b"}, {"analysis": "other"}])
def test_suppresses_a_locus_that_differs_by_few_from_a_simpler_model(other_table, other_keys):
    pairs = [("DEL", "ANY"), ("DUP", "ANY"), ("DEL", "HOMDEL"), ("DUP", "DOSAGE"), ("ANY", "MIRROR")]
    loci, others = [], []
    for index, ((simpler, name), count) in enumerate(product(pairs, [53, 50, 80])):
        span = {"chrom": str(index + 1), "start": 10, "end": 90, "best_start": 10, "best_end": 90}
        loci.append(span | {"type": name, "carriers": count})
        others.append(span | other_keys | {"type": simpler, "carriers": 50})
    if other_table == "regions":  # The loci are of an analysis of regions too.
        others.append({"chrom": "X", "type": "DEL", "carriers": 50})
    tables = {"loci": build_table("loci", *loci)}
    tables[other_table] = pl.concat(
        [tables.get(other_table, build_table(other_table)), build_table(other_table, *others)]
    )
    assert list_visible_counts(tables, "loci")[:10] == [50, 80] * len(pairs)
    assert 53 not in list_visible_counts(tables, "loci")


def test_compares_case_counts_within_a_trait_only():
    locus = {"type": "ANY", "carriers": 200, "case_carriers": 53, "control_carriers": 147}
    segment = {"type": "DEL", "carriers": 100, "case_carriers": 50, "control_carriers": 50}
    for trait, expected in (("a", []), ("b", [200])):
        tables = {"loci": build_table("loci", locus), "segments": build_table("segments", segment | {"trait": trait})}
        assert list_visible_counts(tables, "loci") == expected


def test_compares_a_segment_with_every_segment_that_it_overlaps():
    rows = {"end": 50, "type": "DEL", "carriers": 90}, {"start": 50, "type": "DEL", "carriers": 50}
    segments = build_table("segments", *rows, {"type": "HOMDEL", "carriers": 48})
    assert list_visible_counts({"segments": segments}, "segments") == [90, 50]


def test_compares_the_control_counts_of_one_sex():
    counts = {"female_carriers": 100, "female_case_carriers": 50}
    rows = build_table(
        "sex_differences",
        counts | {"type": "DEL", "male_carriers": 100, "male_case_carriers": 50},
        counts | {"type": "ANY", "male_carriers": 133, "male_case_carriers": 80},
    )
    assert list_visible_counts({"sex_differences": rows}, "sex_differences", "male_carriers") == [100]


def test_suppresses_a_combined_recurrent_cnv_that_reveals_one_of_its_types():
    locus = {"type": "ANY", "carriers": 106, "cnv": "x del, x dup", "cnv_carriers": 53, "cnv_fraction": 0.5}
    for deletion_count, expected in ((50, []), (25, [53])):
        cnv = {"analysis": "call-recurrent", "trait": None, "cnv": "x del", "type": "DEL", "carriers": deletion_count}
        tables = {"loci": build_table("loci", locus), "recurrent_cnvs": build_table("recurrent_cnvs", cnv)}
        assert list_visible_counts(tables, "loci", "cnv_carriers") == expected
        assert list_visible_counts(tables, "loci") == [106]


def test_suppresses_the_changes_of_a_locus_of_another_model():
    types = [("DEL", "DEL"), ("DUP", None), ("ANY", None), ("DEL", "ANY")]
    rows = ({"type": name, "previous_type": previous, "carriers": 50} for name, previous in types)
    assert list_visible_counts({"changes": build_table("changes", *rows)}, "changes", "carriers") == [50, 50]


def test_suppresses_a_burden_of_both_types_that_reveals_a_small_count():
    counts = {"a": (50, 3, 50), "b": (50, 30, 78), "c": (50, 30, 80)}
    rows = (
        {"size": size, "measure": "calls", "type": name, "carriers": count}
        for size, values in counts.items()
        for name, count in zip(("DEL", "DUP", "both"), values, strict=True)
    )
    assert list_visible_counts({"burden": build_table("burden", *rows)}, "burden") == [50, 50, 30, 50, 30, 80]
