"""`paths` on rare CNVs: the calibration of `evidence`, and suppression by `min_count`."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import cnvscale
from cnvscale.methods.mediation.calibration import compute_z_scales
from cnvscale.methods.mediation.correlation import normalize_rows
from cnvscale.reporting.disclosure import suppress_small_counts
from tests.support.cohorts import create_samples
from tests.support.mediation import create_matrix

SAMPLE_COUNT = 1000
FAST_OPTIONS = {"subsample_pairs": 10, "permutations": 39, "threads": 1}


def simulate_null(case_count, carrier_count, cnv_count=1000, seed=0):
    """Return the CNVs, genes and status of a cohort with no effects. The cases are the first samples."""
    rng, indices = np.random.default_rng(seed), np.arange(SAMPLE_COUNT)
    cnvs = rng.permuted(np.tile(indices < carrier_count, (cnv_count, 1)), axis=1).astype(float)
    return cnvs, rng.normal(size=(6, SAMPLE_COUNT)), (indices < case_count).astype(int)


def run_paths(cnvs, genes, status, **options):
    samples = create_samples(SAMPLE_COUNT, disease=status)
    inputs = {"cnv": create_matrix("cnv", cnvs), "expression": create_matrix("gene", genes), "samples": samples}
    return cnvscale.paths(**inputs, trait="disease", **FAST_OPTIONS, **options)


@pytest.mark.parametrize(("case_count", "carrier_count"), [(50, 2), (200, 2), (50, 5), (950, 2)])
def test_null_evidence_is_low_for_an_unbalanced_trait(case_count, carrier_count):
    assert run_paths(*simulate_null(case_count, carrier_count)).path_cnvs["evidence"].max() < 0.5


def test_evidence_finds_rare_cnvs_that_explain_most_cases():
    cnvs, genes, status = simulate_null(50, 2)
    cnvs[:4] = np.arange(SAMPLE_COUNT) // 8 == np.arange(4)[:, None]
    evidence = run_paths(cnvs, genes, status).path_cnvs["evidence"]
    assert evidence[:4].min() > 0.95
    assert evidence[4:].max() < 0.9


@pytest.mark.parametrize("transform", [np.exp, lambda values: np.maximum(values - 2, 0)], ids=["lognormal", "sparse"])
def test_evidence_is_calibrated_for_skewed_genes(transform):
    cnvs, genes, status = simulate_null(500, 2)
    cnvs[0] = np.arange(SAMPLE_COUNT) % 25 == 0
    genes[0] += status + 3 * cnvs[0]
    results = run_paths(cnvs, transform(genes), status)
    assert "gene0" in results.gene_edges["gene"]
    assert results.path_cnvs["evidence"][0] > 0.95
    assert results.path_cnvs["evidence"][1:].max() < 0.9


def test_scaled_z_matches_the_likelihood_ratio_of_statsmodels():
    cnvs, _, status = simulate_null(50, 10, 200)
    cnvs, fitted = normalize_rows(cnvs[cnvs @ status >= 2]), np.full(SAMPLE_COUNT, 0.05)
    z_scores = compute_z_scales(cnvs.astype(np.float32), status.astype(float), fitted) * (cnvs @ status) / status.std()
    expected = [sm.Logit(status, sm.add_constant(cnv)).fit(disp=0, method="bfgs", gtol=1e-9).llr for cnv in cnvs]
    assert_allclose(z_scores**2, expected, rtol=0.03)


def test_min_count_omits_cnvs_with_a_small_or_unknown_carrier_count(tmp_path):
    cnvs, genes, status = simulate_null(500, 100, 20)
    cnvs[11] = np.arange(SAMPLE_COUNT) % 64 == 0
    genes[0] += 2 * status + 2 * cnvs[12] + 3 * cnvs[11]
    replication = {"replication_cnv": create_matrix("cnv", cnvs)}
    replication["replication_samples"] = create_samples(SAMPLE_COUNT, disease=status)
    results = run_paths(cnvs, genes, status, cnvs_kept=5, **replication)
    counts = results.path_cnvs.filter(cnv="cnv11")["carriers", "case_carriers", "control_carriers"]
    assert counts.rows() == [(16, 8, 8)]
    cnvscale.export(results, out=tmp_path / "tables", min_count=21)
    page = cnvscale.report(results, out=tmp_path / "report.html", min_count=21).read_text()
    assert ">cnv12<" in page
    assert ">cnv11<" not in page
    assert not any("cnv11" in path.read_text() for path in (tmp_path / "tables").glob("*.tsv"))
    for name in ("paths", "cnv_edges", "path_cnvs"):
        rows = results.lazy(name)
        assert "cnv11" in rows.collect()["cnv"]
        assert "cnv12" in (tmp_path / "tables" / f"{name}.tsv").read_text()
        without_counts = rows.drop("^.*carriers$"), rows.with_columns(pl.col("^.*carriers$") + None)
        assert all(suppress_small_counts({name: each}, 21)[name].collect().is_empty() for each in without_counts)
