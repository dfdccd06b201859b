"""The `paths` command: power, error rate and input handling."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import special, stats

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.genotypes import ingest_genotypes
from tests.support.mediation import create_matrix

FAST_OPTIONS = {"trait": "disease", "subsample_pairs": 15, "permutations": 199}


def simulate_inputs(seed=0, sample_count=400, gene_effect=1.5):
    """Simulate cnv0 and the rare cnv1 acting on gene0, and cnv2 on gene1. Only gene0 affects the trait."""
    rng = np.random.default_rng(seed)
    cnvs, genes = rng.integers(-1, 2, (60, sample_count)).astype(float), rng.normal(size=(40, sample_count))
    cnvs[1] = rng.permutation(sample_count) < 0.02 * sample_count
    genes[0] += 0.8 * cnvs[0] + 3.5 * cnvs[1]
    genes[1] += 2 * cnvs[2]
    disease = (rng.random(sample_count) < special.expit(gene_effect * genes[0])).astype(int)
    return {
        "cnv": create_matrix("cnv", cnvs),
        "expression": create_matrix("gene", genes),
        "samples": create_samples(sample_count, disease=disease),
    }


def get_significant_paths(results):
    return results.paths.filter(pl.col("p_fwer") <= 0.05).select("cnv", "gene").rows()


def test_requires_both_edges_and_detects_a_cnv_at_two_percent_frequency():
    results = cnvscale.paths(**simulate_inputs(), **FAST_OPTIONS)
    assert sorted(get_significant_paths(results)) == [("cnv0", "gene0"), ("cnv1", "gene0")]
    top_path = results.paths.row(0, named=True)
    assert top_path["score"] == pytest.approx(top_path["cnv_score"] + top_path["gene_score"])
    assert (top_path["p"], top_path["score"] <= 2) == (1 / 200, True)
    assert 0.5 < results.cnv_edges["false_selections"][0] <= 1


@pytest.mark.parametrize("gene_effect", [0, 1.5], ids=["strong edges to null genes", "shuffled labels"])
def test_controls_the_family_wise_error_rate(gene_effect):
    false_positive_count = 0
    for seed in range(60):
        inputs = simulate_inputs(seed, 150, gene_effect)
        inputs["samples"] = inputs["samples"].with_columns(pl.col("disease").shuffle(seed=seed))
        false_positive_count += bool(
            get_significant_paths(cnvscale.paths(**inputs, **FAST_OPTIONS | {"subsample_pairs": 5}))
        )
    assert false_positive_count <= 3


def test_adjusting_for_a_confounder_removes_its_path():
    rng = np.random.default_rng(0)
    purity = rng.normal(size=400)
    cnvs, genes = rng.normal(size=(2, 20, 400)) + np.outer(np.arange(20) == 0, purity)
    samples = create_samples(400, purity=purity, disease=rng.random(400) < special.expit(2 * purity))
    inputs = {
        "cnv": create_matrix("cnv", cnvs),
        "expression": create_matrix("gene", genes),
        "samples": samples,
    } | FAST_OPTIONS
    assert get_significant_paths(cnvscale.paths(**inputs)) == [("cnv0", "gene0")]
    assert get_significant_paths(cnvscale.paths(**inputs, covariates="purity")) == []


def test_is_invariant_to_orientation_order_and_extra_columns(tmp_path):
    inputs = simulate_inputs()
    expected = cnvscale.paths(**inputs, **FAST_OPTIONS, threads=1).paths
    assert expected.height >= 2
    gistic = inputs["cnv"].select(
        pl.col("cnv").alias("Gene Symbol"),
        pl.lit(7).alias("Locus ID"),
        pl.lit("1p36").alias("Cytoband"),
        *inputs["cnv"].columns[:0:-1],
        unknown_sample=0.0,
    )
    gistic.write_csv(tmp_path / "all_data_by_genes.txt", separator="\t")
    by_rows = inputs["expression"].transpose(include_header=True, header_name="Sample", column_names="gene").reverse()
    by_rows.write_csv(tmp_path / "expression.csv", separator=";", decimal_comma=True)
    results = cnvscale.paths(
        cnv=tmp_path / "all_data_by_genes.txt",
        expression=tmp_path / "expression.csv",
        samples=inputs["samples"],
        **FAST_OPTIONS,
    )
    assert_frame_equal(results.paths, expected, abs_tol=1e-5)
    assert results.path_inputs.filter(input="cnv", what="samples not in every input")["count"].item() == 1


def test_counts_identical_constant_and_missing_features():
    inputs = simulate_inputs()
    cnv = inputs["cnv"]
    extra = [
        cnv[0].with_columns(cnv=pl.lit("duplicate")),
        cnv[0].with_columns(pl.exclude("cnv") * 0, cnv=pl.lit("constant")),
        cnv.clear(1).with_columns(cnv=pl.lit("empty")),
    ]
    inputs["cnv"] = pl.concat([cnv, *extra])
    inputs["expression"] = inputs["expression"].with_columns(p3=pl.lit(None, float))
    results = cnvscale.paths(**inputs, **FAST_OPTIONS)
    assert results.paths.filter(cnv="cnv0", gene="gene0")["identical_cnvs"].item() == "duplicate"
    counts = dict(results.path_inputs.filter(pl.col("count") > 0).select("what", "count").rows())
    assert counts == {
        "features used": 40,
        "constant features": 1,
        "features that are mostly missing": 1,
        "features identical to another": 1,
        "missing values set to the median": 40,
    }


def test_classifies_edges_and_restricts_them_to_cis():
    genes = pl.DataFrame(
        {
            "symbol": ["gene0", "cnv0", "cnv1"],
            "chrom": [1, 1, 2],
            "start": [0, 900_000, 0],
            "end": [9000, 950_000, 9000],
        }
    )
    inputs = simulate_inputs() | FAST_OPTIONS | {"genes": genes, "build": "hg19"}
    relations = dict(cnvscale.paths(**inputs).cnv_edges.filter(gene="gene0").select("cnv", "relation").rows())
    assert (relations["cnv0"], relations["cnv1"]) == ("cis", "trans")
    assert cnvscale.paths(**inputs, cis_only=True).paths.select("cnv", "gene").rows() == [("cnv0", "gene0")]


@pytest.mark.parametrize(("unit", "name"), [("segment", "chr1:10,001-20,000 DEL"), ("gene", "gene0 DEL")])
def test_accepts_a_cohort_as_segments_or_genes(unit, name):
    inputs = simulate_inputs()
    carriers = np.flatnonzero(inputs["cnv"][0].drop("cnv").to_numpy()[0] == -1)
    cohort = ingest_cohort(
        pl.concat([create_carrier_calls(carriers), create_carrier_calls(range(0, 400, 7), "2")]), inputs["samples"]
    )
    genes = pl.DataFrame({"symbol": ["gene0"], "chrom": 1, "start": 15_000, "end": 16_000})
    results = cnvscale.paths(cnv=cohort, expression=inputs["expression"], genes=genes, cnv_unit=unit, **FAST_OPTIONS)
    assert get_significant_paths(results) == [(name, "gene0")]
    assert results.paths["relation"][0] == "cis"


@pytest.mark.parametrize(("missing_count", "options"), [(20, {}), (120, {"max_missing": 1})])
def test_missing_genotypes_of_a_cohort_create_no_path(tmp_path, missing_count, options):
    inputs, rng = simulate_inputs(), np.random.default_rng(1)
    gene = inputs["expression"][0].drop("gene").to_numpy()[0]
    is_carrier = rng.random((6, 400)) < np.array([[0], [0.3], [0.3], [0.45], [0.97], [0.97]])
    is_carrier[0] = inputs["cnv"][0].drop("cnv").to_numpy()[0] == -1
    is_missing = gene >= np.sort(gene)[-missing_count]
    cohort = ingest_genotypes(is_carrier, is_missing, inputs["samples"], tmp_path / "calls.vcf")
    results = cnvscale.paths(cnv=cohort, expression=inputs["expression"], **FAST_OPTIONS, **options)
    assert get_significant_paths(results) == [("chr1:1,000,001-1,050,000 DEL", "gene0")]
    assert results.path_cnvs["carriers"][0] == (is_carrier[0] & ~is_missing).sum()


def test_replication_matches_scipy():
    replication_inputs = simulate_inputs(seed=1)
    replication = cnvscale.paths(
        **simulate_inputs(),
        **FAST_OPTIONS,
        **{f"replication_{name}": table for name, table in replication_inputs.items()},
    ).path_replication
    values, disease = (
        replication_inputs["expression"][0].drop("gene").to_numpy()[0],
        replication_inputs["samples"]["disease"].to_numpy() == 1,
    )
    expected = (
        stats.ttest_ind(values[disease], values[~disease]).pvalue,
        stats.mannwhitneyu(values[disease], values[~disease]).pvalue,
    )
    assert_allclose(replication.filter(feature="gene0").select("p_t", "p_wilcoxon").row(0), expected, rtol=1e-3)
    assert "cnv0" in replication.filter(kind="cnv")["feature"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("cnv", lambda rows: rows.rename(lambda name: name + "-01"), "no sample in common.*'p0'.*'p399-01'"),
        ("cnv", lambda rows: rows.with_columns(p7=pl.lit("high")), "line 1, under 'p7': 'high' is not"),
        ("samples", lambda rows: rows[:12], "needs 10 of each"),
    ],
)
def test_rejects_invalid_inputs(name, change, message):
    inputs = simulate_inputs()
    with pytest.raises(InputError, match=message):
        cnvscale.paths(**inputs | {name: change(inputs[name])}, **FAST_OPTIONS)


def test_recovers_causal_features_in_the_papers_simulation():
    tables = cnvscale.simulate(mode="expression")
    causal = tables.pop("truth")["causal_feature"].to_list()
    assert (tables["cnv"].shape, tables["expression"].shape, tables["samples"]["disease"].sum()) == (
        (1000, 501),
        (100, 501),
        250,
    )
    options = tables | FAST_OPTIONS | {"trait": "disease"}
    top_paths = cnvscale.paths(**options).paths[:10]
    assert top_paths.height == 10
    assert min(top_paths.select(pl.col("cnv", "gene").is_in(causal).mean()).row(0)) >= 0.8
    scores = cnvscale.paths(**options, tuning="adaptive", robust_cnvs=True).paths["score"]
    assert len(scores) > 0
    assert scores.is_between(0, 2).all()


def test_finds_stable_genes_in_tcga_colorectal_tumors(public_data):
    files = {
        name: public_data / f"expression/COREAD_CMS13_{stem}.csv"
        for name, stem in [("cnv", "cnv"), ("expression", "gex"), ("samples", "subtypes")]
    }
    results = cnvscale.paths(**files, trait="cms_label", case="CMS1")
    assert results.traits["people"].item() == 121
    assert results.gene_edges["p_fwer"].min() < 0.001
    assert cnvscale.paths(**files, trait="cms_label", case="CMS1", cnvs_kept=20).paths.height > 0


def test_rejects_too_few_permutations():
    with pytest.raises(InputError, match="Pass --permutations 19 or more"):
        cnvscale.paths(cnv="cnv.tsv", expression="expression.tsv", trait="disease", permutations=10)
