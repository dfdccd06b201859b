"""The `evidence` and the effects of `paths`, against planted truth and statsmodels."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import cnvscale
from cnvscale import InputError
from tests.support.mediation import PathDesign, get_rows

FAST_OPTIONS = {"subsample_pairs": 10, "permutations": 39}
SMALL = PathDesign(cnv_count=60, gene_count=10)
ONE_PATH = replace(
    SMALL, sample_count=3000, cnv_count=20, mediated_count=1, direct_count=0, slope=0.8, pleiotropic=True
)


def run_design(design, seed=0, **options):
    inputs, truth = design.simulate_inputs(seed)
    return inputs, truth, cnvscale.paths(**inputs, **FAST_OPTIONS | options)


def get_values(matrix, rows=slice(None)):
    return matrix[:, 1:].to_numpy().astype(float)[rows]


def test_evidence_outranks_either_kind_of_evidence_alone():
    aurocs = []
    for seed in range(4):
        inputs, truth, results = run_design(PathDesign(cnv_count=200, gene_count=25, eqtl_count=20), seed)
        direct = np.abs(np.corrcoef(inputs["samples"]["disease"], get_values(inputs["cnv"]))[0, 1:])
        scores = results.path_cnvs["evidence"], results.path_cnvs["gene_evidence"], direct
        aurocs.append([roc_auc_score(truth.is_causal, score) for score in scores])
    combined, *separate = np.mean(aurocs, axis=0)
    assert combined > max(separate) + 0.03


def test_evidence_is_not_diluted_by_the_other_genes():
    _, truth, results = run_design(replace(SMALL, mediated_count=10, direct_count=0))
    assert roc_auc_score(truth.is_causal, results.path_cnvs["evidence"]) > 0.97


@pytest.mark.parametrize("direct_count", [0, 2])
def test_evidence_needs_no_gene_and_ignores_unrelated_eqtls(direct_count):
    design = replace(SMALL, mediated_count=0, gene_effect=0, eqtl_count=5, direct_count=direct_count, direct_effect=1)
    _, truth, results = run_design(replace(design, stratum_count=3), stability=1)
    assert results.gene_edges.is_empty()
    assert (results.path_cnvs["evidence"] > 0.5).to_list() == truth.is_causal.tolist()


def test_evidence_is_shared_by_indistinguishable_cnvs():
    inputs, truth = replace(ONE_PATH, sample_count=400).simulate_inputs(0)
    causal = inputs["cnv"].filter(truth.is_causal)
    copies = [causal.with_columns(pl.col(f"p{index}") + 1e-3, cnv=pl.lit(f"copy{index}")) for index in range(3)]
    cnvs = cnvscale.paths(**inputs | {"cnv": pl.concat([inputs["cnv"], *copies])}, **FAST_OPTIONS).path_cnvs
    evidence = cnvs["evidence"].to_numpy()[np.append(truth.is_causal, [True] * 3)]
    assert_allclose(evidence, evidence.mean(), rtol=0.05)
    assert 1 <= evidence.sum() < 1.3


def test_effects_match_statsmodels_with_strata_and_a_covariate():
    inputs, truth = replace(ONE_PATH, stratum_count=3).simulate_inputs(0)
    samples, cnv = inputs["samples"], get_values(inputs["cnv"], truth.is_causal)[0]
    results = cnvscale.paths(**inputs, **FAST_OPTIONS, prevalence=samples["disease"].mean())
    path = results.paths.filter(gene="gene0").row(0, named=True)
    assert results.gene_edges["gene"].min() == "gene0"
    genes = get_values(inputs["expression"], get_rows(results.gene_edges["gene"].sort()))
    terms = np.column_stack([cnv, samples["batch"].to_dummies(), samples["age"]])
    mediator = sm.OLS(genes[0], terms).fit()
    outcome = sm.Logit(samples["disease"].to_numpy(), np.column_stack([terms, genes.T])).fit(disp=0)
    (a, a_error), (b, b_error) = (mediator.params[0], mediator.bse[0]), (outcome.params[5], outcome.bse[5])
    sobel_interval = a * b + 1.96 * np.hypot(a * b_error, b * a_error) * np.array([0, -1, 1])
    assert_allclose([path[f"indirect_{name}"] for name in ("effect", "lower", "upper")], sobel_interval, atol=0.015)
    expected = [outcome.params[0], *outcome.conf_int()[0]]
    assert_allclose([path[f"direct_{name}"] for name in ("effect", "lower", "upper")], expected, atol=0.01)


def test_case_control_sampling_creates_no_indirect_effect():
    """A CNV and a gene that act independently are correlated in the sample, so they form a stable path."""
    design = replace(ONE_PATH, sample_count=6000, slope=0, gene_effect=1, direct_effect=1.5, prevalence=0.02)
    inputs, truth = design.simulate_inputs(0)
    for options, expected in (({}, True), ({"prevalence": "Disease=0.02"}, True), ({"prevalence": 0.5}, False)):
        paths = truth.evaluate_paths(cnvscale.paths(**inputs, **FAST_OPTIONS, **options)).filter(
            pl.col("true_direct") != 0
        )
        assert paths.height >= 3
        assert (paths["covers_indirect"].mean() > 0.7) == expected


def test_intervals_cover_null_and_planted_paths_after_selection():
    runs = (run_design(SMALL, seed, cnvs_kept=15) for seed in range(8))
    paths = pl.concat(truth.evaluate_paths(results) for _, truth, results in runs)
    null, planted = paths.filter(true_indirect=0), paths.filter(kind="planted")
    assert min(null.height, planted.height) >= 50
    assert null["covers_indirect"].mean() >= 0.93
    assert min(planted["covers_indirect"].mean(), paths["covers_direct"].mean()) >= 0.88
    assert (planted["indirect_lower"] * planted["indirect_upper"] > 0).mean() > 0.6


def test_effects_are_per_unit_of_the_cnv_and_independent_of_the_genes_scale():
    inputs, _, results = run_design(SMALL)
    factors = {"cnv": -2, "expression": 10}
    scaled = {name: inputs[name].with_columns(pl.col("^p.*$") * factor) for name, factor in factors.items()}
    paths = cnvscale.paths(**inputs | scaled, **FAST_OPTIONS).paths
    expected = results.paths["indirect_effect", "indirect_upper", "direct_effect", "direct_upper"].to_numpy() / -2
    assert_allclose(paths["indirect_effect", "indirect_lower", "direct_effect", "direct_lower"], expected, atol=2e-3)


def test_effects_are_finite_if_all_carriers_are_cases():
    design = replace(ONE_PATH, sample_count=600, carrier_frequency=0.03, direct_effect=5)
    inputs, truth, results = run_design(design)
    assert inputs["samples"]["disease"].filter(get_values(inputs["cnv"], truth.is_causal)[0] == 1).n_unique() == 1
    path = truth.evaluate_paths(results).filter(kind="planted").row(0, named=True)
    assert path["covers_indirect"]
    assert max(abs(path["direct_lower"]), abs(path["direct_upper"])) < 15


def test_effects_are_null_if_the_gene_equals_the_cnv():
    inputs, _ = replace(SMALL, mediated_count=0).simulate_inputs(0)
    inputs["cnv"] = pl.concat([inputs["cnv"], inputs["expression"][0].rename({"gene": "cnv"})], how="vertical_relaxed")
    path = cnvscale.paths(**inputs, **FAST_OPTIONS).paths.filter(cnv="gene0", gene="gene0")
    assert path["indirect_effect", "indirect_lower", "direct_effect"].rows() == [(None, None, None)]


def test_rejects_the_prevalence_of_an_unknown_trait():
    with pytest.raises(InputError, match=r"--prevalence names 'diseas'.*disease"):
        run_design(SMALL, prevalence="diseas=0.1")


def test_report_shows_the_effects(tmp_path):
    page = cnvscale.report(run_design(SMALL)[2], out=tmp_path / "report.html").read_text()
    assert all(text in page for text in ("effects through the gene", "indirect lower", ">evidence<"))
