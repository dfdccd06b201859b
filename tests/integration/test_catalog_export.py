"""Exports for the GWAS Catalog pass its own validator, and have the stored values and no suppressed one."""

import hashlib
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest
import yaml
from gwascatalog.sumstatlib import CNVSumstatModel, SumstatTable
from numpy.testing import assert_allclose

import cnvscale
from cnvscale import InputError
from cnvscale.reporting.catalog_format import CatalogTable
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort

SAMPLE_COUNT = 3000
MODEL_TYPES = {"DEL": "dominant", "DUP": "dominant", "ANY": "dominant", "HOMDEL": "recessive"}
MODEL_TYPES |= {"MIRROR": "dosage-sensitive", "DOSAGE": "additive"}
TRAITS = {
    "odds_ratio": {"trait": "disease"},
    "beta": {"trait": "measure"},
    "hazard_ratio": {"trait": "disease", "exit_time": "time"},
}
GENES = pl.DataFrame({"chrom": ["1", "X", "2"], "start": [10_000, 5_000_000, 0], "end": [20_000, 5_010_000, 9_000_000]})
GENES = GENES.with_columns(gene=pl.Series(["CAUSAL", "XLINKED", "LONG"]))


@pytest.fixture(scope="module")
def cohort():
    """A harmful deletion at 1:10,001-20,000, rare CNVs, X, Y, a one-base segment at 3:500,000 and 16p11.2."""
    rng, indices = np.random.default_rng(0), np.arange(SAMPLE_COUNT)
    groups = [
        (range(30), "1", 10_001, 20_000, 0),
        (range(30, 120), "1", 10_001, 20_000, 1),
        (range(120, 220), "1", 10_001, 20_000, 3),
        (range(220, 225), "1", 10_001, 20_000, 4),
        (range(300, 400, 2), "X", 5_000_001, 5_010_000, 0),
        (range(400, 500, 2), "Y", 5_000_001, 5_010_000, 2),
        (range(500, 540), "3", 400_001, 500_000, 1),
        (range(540, 580), "3", 500_000, 600_000, 1),
        (range(600, 700), "16", 29_600_001, 30_250_000, 1),
        (range(700, 703), "16", 29_600_001, 30_250_000, 3),
    ]
    groups += [
        (rng.choice(SAMPLE_COUNT, 1 + index % 7, replace=False), "2", index * 100_000, index * 100_000 + 50_000, copies)
        for index, copies in enumerate([1, 3, 0] * 15, 1)
    ]
    calls = pl.concat(
        create_carrier_calls(*group, "DEL" if copies < 2 else "DUP").with_columns(copy_number=copies)
        for *group, copies in groups
    )
    liability = 1.2 * (indices < 120) + rng.normal(size=SAMPLE_COUNT)
    columns = {"disease": liability > 0.5, "measure": liability, "time": rng.exponential(size=SAMPLE_COUNT) + 0.01}
    sex = np.where(indices % 2, "female", "male")
    return ingest_cohort(calls, create_samples(SAMPLE_COUNT, sex=sex, age=rng.normal(size=SAMPLE_COUNT), **columns))


def export_validated(results, directory, effect="odds_ratio", **options):
    """Export one trait, validate every row with the Catalog's library, and return the rows and the metadata."""
    data_path, metadata_path = cnvscale.export(results, format="gwas-catalog", out=directory, **options).values()
    metadata = yaml.safe_load(metadata_path.read_text())
    config = {"assembly": metadata["genome_assembly"], "primary_effect_size": effect, "allow_zero_p_values": False}
    table = SumstatTable(CNVSumstatModel, data_path, config)
    (writer := table.open_writer(directory / "validated.tsv")).run()
    assert table.errors == []
    rows = pl.read_csv(data_path, separator="\t", null_values="NA", infer_schema_length=None)
    assert writer.valid_count == rows.height > 0
    assert metadata["data_file_name"] == data_path.name
    assert metadata["data_file_md5sum"] == hashlib.md5(data_path.read_bytes()).hexdigest()
    assert f"Primary effect size: {effect}." in metadata["author_notes"]
    return rows, metadata


def assert_rows_match(rows, stored, effect):
    """Assert that `rows` are exactly the stored rows with an estimate, in order of position."""
    chromosome = pl.col("chrom").replace({"X": "23", "Y": "24"}).cast(int)
    stored = stored.drop_nulls(effect).with_columns(chromosome).sort("chrom", "start", maintain_order=True)
    assert (
        rows.select("chromosome", "base_pair_start", "base_pair_length", "cnv_type", "n", "carriers").rows()
        == (
            stored.select(
                "chrom", pl.col("start") + 1, pl.col("end") - pl.col("start"), "type", "sample_count", "carriers"
            )
        ).rows()
    )
    assert ((rows["base_pair_end"] == stored["end"]) | (rows["base_pair_length"] == 1)).all()
    assert rows["statistical_model_type"].to_list() == [MODEL_TYPES[name] for name in stored["type"]]
    assert_allclose(10 ** -rows["neg_log10_p_value"].to_numpy(), stored["p_guarded"], rtol=1e-9, atol=1e-300)
    sources = {effect: effect, "standard_error": "se", "log_hazard_ratio_se": "se"}
    sources |= {
        f"{name}_{side}": f"ci_{side}" for name in ("confidence_interval", effect) for side in ("lower", "upper")
    }
    for name in sources.keys() & rows.columns:
        assert_allclose(rows[name], stored[sources[name]], rtol=1e-12)


@pytest.mark.parametrize("effect", TRAITS)
@pytest.mark.parametrize("table", ["segments", "regions"])
def test_scan_of_all_models_is_valid_and_complete(cohort, tmp_path, effect, table):
    options = TRAITS[effect] | ({"genes": GENES} if table == "regions" else {})
    results = cnvscale.scan(cohort, models="all", covariates="age", permutations=0, **options)
    rows, metadata = export_validated(results, tmp_path, effect)
    assert_rows_match(rows, results[table], effect)
    assert rows.height == results[table].height
    causal = rows.filter(chromosome=1, base_pair_start=10_001, base_pair_end=20_000)
    is_increased = dict(zip(causal["cnv_type"], causal[effect] > (effect != "beta"), strict=True))
    assert is_increased.keys() == MODEL_TYPES.keys()
    assert [is_increased[name] for name in ("DEL", "HOMDEL", "MIRROR", "DOSAGE")] == [True, True, False, False]
    assert metadata["adjusted_covariates"] == ["age"]
    if table == "regions":
        assert set(rows["name"]) == set(GENES["gene"])
        return
    assert {23, 24} <= set(rows["chromosome"])
    assert set(rows.filter(chromosome=24)["n"]) == {SAMPLE_COUNT // 2}
    assert set(rows.filter(base_pair_length=1).select("base_pair_start", "base_pair_end").rows()) == {
        (500_000, 500_001)
    }
    assert effect != "hazard_ratio" or rows[effect].min() == 0


@pytest.mark.parametrize("effect", TRAITS)
def test_recurrent_cnvs_without_carriers_are_omitted(cohort, tmp_path, effect):
    results = cnvscale.call_recurrent(cohort, **TRAITS[effect])
    rows, _ = export_validated(results, tmp_path, effect)
    assert_rows_match(rows, results.recurrent_cnvs, effect)
    assert set(rows["name"]) == set(results.recurrent_cnvs.filter(pl.col("carriers") > 0)["cnv"])
    assert export_validated(results, tmp_path, effect, min_count=11, overwrite=True)[0]["carriers"].to_list() == [100]


@pytest.mark.parametrize("effect", TRAITS)
@pytest.mark.parametrize("table", ["segments", "regions", "recurrent_cnvs"])
def test_meta_analysis_is_valid_and_complete(cohort, tmp_path, effect, table):
    options = TRAITS[effect] | ({"genes": GENES} if table == "regions" else {})
    analyze = cnvscale.call_recurrent if table == "recurrent_cnvs" else partial(cnvscale.scan, models="all")
    summaries = [tmp_path / "younger", tmp_path / "older"]
    for directory, where in zip(summaries, ["age < 0", "age >= 0"], strict=True):
        cnvscale.export(analyze(cohort, where=where, permutations=0, **options), format="summary", out=directory)
    results = cnvscale.meta_analyze(summaries)
    rows, metadata = export_validated(results, tmp_path, effect)
    assert_rows_match(rows, results[table], effect)
    assert metadata["samples"][0]["sample_size"] == SAMPLE_COUNT
    assert "younger" in metadata["author_notes"]
    assert export_validated(results, tmp_path, effect, min_count=6, overwrite=True)[0]["carriers"].min() >= 6


def test_p_of_zero_and_one_and_missing_estimate(tmp_path):
    calls = [create_carrier_calls(range(1000)), create_carrier_calls([0, 1000], "2"), create_carrier_calls([2001], "3")]
    samples = create_samples(2010, disease=[1] * 1000 + [0] * 1010, site=["a"] * 2000 + ["b"] * 10)
    results = cnvscale.scan(ingest_cohort(pl.concat(calls), samples), trait="disease", strata="site", permutations=0)
    assert results.segments["p"].to_list()[:2] == [0, 1]
    assert results.segments["beta"].null_count() == 1
    rows, metadata = export_validated(results, tmp_path)
    assert rows["neg_log10_p_value"].to_list() == [results.segments["neg_log10_p"][0], 1e-20]
    assert "no effect estimate" in metadata["author_notes"]


def test_guarded_scan_publishes_guarded_p(tmp_path):
    rng, is_case = np.random.default_rng(1), np.arange(1500) < 500
    calls = pl.concat(
        create_carrier_calls(np.flatnonzero(rng.random(1500) < 0.02 * (1 + 2 * is_case)), "1", start, start + 5000)
        for start in range(100_000, 6_100_000, 100_000)
    )
    results = cnvscale.scan(
        ingest_cohort(calls, create_samples(1500, disease=is_case)), trait="disease", permutations=0
    )
    assert results.traits["guarded"].item()
    rows, metadata = export_validated(results, tmp_path)
    assert_rows_match(rows, results.segments, "odds_ratio")
    assert rows["unguarded_neg_log10_p_value"].to_list() == results.segments["neg_log10_p"].to_list()
    assert rows["neg_log10_p_value"].max() < 3 < rows["unguarded_neg_log10_p_value"].max()
    assert "depends on the trait" in metadata["author_notes"]

    underflow = results.segments.with_columns(p=0.0, p_guarded=0.0, neg_log10_p=900.0)
    published = CatalogTable.from_results(underflow, is_guarded=True).rows["neg_log10_p_value"]
    assert_allclose(published, -np.log10(sys.float_info.min))


def test_max_p_is_reported_as_incomplete(cohort, tmp_path, caplog):
    results = cnvscale.scan(cohort, trait="disease", max_p=0.01, one_sided=True, permutations=0)
    rows, metadata = export_validated(results, tmp_path)
    assert_rows_match(rows, results.segments, "odds_ratio")
    assert "again with --max-p 1" in caplog.text
    assert "p > 0.01" in metadata["author_notes"]
    assert "one-sided" in metadata["author_notes"]


@pytest.mark.parametrize("table", ["segments", "regions"])
def test_min_count_writes_no_row_that_a_table_export_suppresses(cohort, tmp_path, caplog, table):
    options = {"genes": GENES} if table == "regions" else {}
    results = cnvscale.scan(cohort, trait="disease", models="all", permutations=0, **options)
    rows, metadata = export_validated(results, tmp_path, min_count=6)
    expected = pl.read_parquet(cnvscale.export(results, out=tmp_path, format="parquet", min_count=6)[table])
    assert_rows_match(rows, expected, "odds_ratio")
    assert rows["carriers"].min() >= 6
    assert "from 1 to 5" in metadata["author_notes"]
    assert "personal data" not in caplog.text


def test_min_count_omits_small_non_carrier_and_missing_counts(tmp_path):
    carriers = {"1": range(50, 150), "2": range(3, 150), "X": range(60, 140)}
    calls = pl.concat(create_carrier_calls(each, chrom, 5_000_001, 5_010_000) for chrom, each in carriers.items())
    samples = create_samples(200, disease=[1] * 100 + [0] * 100, sex=["female"] * 198 + [None] * 2)
    results = cnvscale.scan(ingest_cohort(calls, samples), trait="disease", permutations=0)
    assert export_validated(results, tmp_path)[0]["n"].to_list() == [200, 200, 198]
    rows, _ = export_validated(results, tmp_path, min_count=11, overwrite=True)
    assert rows["chromosome"].to_list() == [1, 23]
    assert "n" not in rows


def test_min_count_removes_a_trait_with_few_cases(tmp_path, caplog):
    samples = create_samples(200, common=[1, 0] * 100, rare=[1] * 10 + [0] * 190)
    cohort = ingest_cohort(create_carrier_calls(range(100, 200)), samples)
    results = cnvscale.scan(cohort, trait="common,rare", permutations=0, min_cases=5)
    options = {"format": "gwas-catalog", "out": tmp_path, "overwrite": True}
    assert len(cnvscale.export(results, **options)) == 4
    cnvscale.export(results, trait="common", min_count=11, **options)
    assert "may show small counts: 'rare.scan.tsv.gz'" in caplog.text
    assert set(cnvscale.export(results, min_count=11, **options).values()) == set(tmp_path.iterdir())
    assert not list(tmp_path.glob("rare*"))
    with pytest.raises(InputError, match="Lower --min-count 11"):
        cnvscale.export(results, trait="rare", min_count=11, **options)


def test_region_names_do_not_change_the_dialect(cohort, tmp_path):
    regions = GENES.select("chrom", "start", "end", name=pl.Series(["a 'b' c,\t\"d\"", "=A1", None]))
    results = cnvscale.scan(cohort, trait="disease", regions=regions, permutations=0)
    assert {"a _b_ c,__d_", "'=A1"} <= set(export_validated(results, tmp_path)[0]["name"])


def test_command_line_needs_no_further_option(cohort, run_cli, tmp_path):
    results = cnvscale.scan(cohort, trait="disease,measure", permutations=0, out=tmp_path / "results")
    arguments = "export", "results", "--format", "gwas-catalog", "--out", "catalog"
    result = run_cli(*arguments)
    assert result.status == 0
    assert "personal data" in result.err
    metadata = yaml.safe_load((tmp_path / "catalog/disease.scan.tsv.gz-meta.yaml").read_text())
    case_count = results.traits.filter(trait="disease")["cases"].item()
    counts = {"sample_size": SAMPLE_COUNT, "case_count": case_count, "control_count": SAMPLE_COUNT - case_count}
    assert metadata["samples"] == [counts | {"case_control_study": True}]
    assert (metadata["genome_assembly"], metadata["coordinate_system"]) == ("GRCh37", "1-based")
    assert (tmp_path / "catalog/measure.scan.tsv.gz").exists()
    assert "--overwrite" in run_cli(*arguments).err
