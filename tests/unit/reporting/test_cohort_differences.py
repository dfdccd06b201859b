"""Suppression of the values that reveal one cohort's small count."""

import pytest

from cnvscale.reporting.disclosure import suppress_small_counts
from cnvscale.tables import HETEROGENEITY_COLUMNS, SCORE_COLUMNS, TABLES

VARIANT = {"analysis": "meta-analyze", "trait": "a", "chrom": "1", "type": "DEL", "start": 50, "end": 100, "p": 0.1}
HETEROGENEITY = dict(zip((each.name for each in HETEROGENEITY_COLUMNS), (2, 0.5, 0.1, "north", 0.2), strict=True))


def build_row(case_count, control_count, **columns):
    counts = {"carriers": case_count + control_count, "case_carriers": case_count, "control_carriers": control_count}
    return VARIANT | counts | {"best_start": 50, "best_end": 100, "sample_count": 5000} | columns


def suppress_tables(**rows):
    tables = {name: TABLES[name].build_frame(values).lazy() for name, values in rows.items()}
    suppressed = {name: frame.collect() for name, frame in suppress_small_counts(tables, 21).items()}
    assert all(frame.schema == TABLES[name].schema for name, frame in suppressed.items())
    return suppressed


@pytest.mark.parametrize("table", ["loci", "recurrent_cnvs"])
@pytest.mark.parametrize(
    ("counts", "variant_type", "is_visible"),
    [((30, 21), "DEL", True), ((0, 0), "DEL", True), ((30, 20), "DEL", False), ((30, 21), "ANY", False)],
)
def test_suppresses_all_cohorts_and_the_heterogeneity_together(table, counts, variant_type, is_visible):
    effects = [build_row(*each, type=variant_type) for each in ((100, 50), counts)]
    total = build_row(100 + counts[0], 50 + counts[1], type=variant_type, **HETEROGENEITY)
    tables = suppress_tables(cohort_effects=[*effects, build_row(40, 40, chrom="2")], **{table: [total]})
    assert tables["cohort_effects"].select("carriers", "case_carriers", "p").count().row(0) == (1 + 2 * is_visible,) * 3
    assert tables[table].select(*HETEROGENEITY).count().row(0) == (is_visible,) * len(HETEROGENEITY)
    assert tables[table]["carriers"].item() == total["carriers"]


def test_suppresses_the_heterogeneity_of_a_locus_without_cohort_effects():
    assert suppress_tables(loci=[build_row(100, 50, **HETEROGENEITY)])["loci"]["p_without_strongest"].item() is None


@pytest.mark.parametrize("table", ["segments", "regions", "recurrent_cnvs"])
@pytest.mark.parametrize(("difference", "is_visible"), [(0, True), (1, False), (20, False), (21, True)])
def test_suppresses_a_meta_analysis_that_differs_by_a_small_count_from_a_stored_scan(table, difference, is_visible):
    names = {"name": "GENE", "cnv": "CNV"}
    total, scan = build_row(200, 50 + difference, **names), build_row(100, 50, analysis="scan", start=0, **names)
    tables = suppress_tables(loci=[total], **{table: [total, scan, scan | {"trait": "b", "control_carriers": 70}]})
    assert tables[table]["p"].count() == 2 + is_visible
    assert tables["loci"]["p"].count() == (is_visible or table == "recurrent_cnvs")


def test_does_not_compare_segments_that_do_not_overlap():
    rows = [build_row(101, 50), build_row(100, 50, analysis="scan", start=0, end=50)]
    assert suppress_tables(segments=rows)["segments"].height == 2


@pytest.mark.parametrize("table", ["segments", "regions", "recurrent_cnvs"])
def test_suppresses_the_score_columns_without_their_rows(table):
    scores = {column.name: 1 for column in SCORE_COLUMNS}
    rows = suppress_tables(**{table: [build_row(100, 50, **scores)]})[table]
    assert rows.select("carriers", *scores).row(0) == (150, *[None] * len(scores))
