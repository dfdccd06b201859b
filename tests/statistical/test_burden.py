"""`burden` against cnvGSA, statsmodels and enumeration."""

from itertools import product

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import cnvscale
from cnvscale import InputError
from cnvscale.stats.few_carriers import compute_exact_score_p
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort


def test_gene_sets_equal_published_cnvgsa_results(autism, public_data):
    sets = public_data / "reference/gene-sets/enrGMT_AGP_demo.gmt"
    actual = cnvscale.burden(autism, trait="Condition", covariates="sex", gene_sets=sets, adjust_burden=False).gene_sets
    actual = actual.filter(type="DEL")
    for name, beta, p in [("FMR1_Targets_Darnell", 1.46139, 8.667e-13), ("PSD_BayesGrant_fullset", 1.03047, 2.078e-12)]:
        assert actual.filter(gene_set=name).select("beta", "p").row(0) == (
            pytest.approx(beta, abs=1e-5),
            pytest.approx(p, rel=1e-3),
        )
    expected = pl.read_csv(public_data / "autism/cnvGSA_result_covAll_chipAll_1_KLy.df.tsv", separator="\t")
    joined = actual.join(expected, left_on="gene_set", right_on="GsID").drop_nulls("beta")
    assert joined.height >= 45
    # The tolerance is wider because cnvGSA reads two genes that are separated by | as one unknown gene.
    assert_allclose(joined["beta"], joined["Coeff"], atol=0.02)


def test_top_gene_sets_persist_after_liftover(public_data):
    reference, directory = public_data / "reference", public_data / "autism"
    chain = reference / "chains/hg18ToHg19.over.chain.gz"
    cohort = ingest_cohort(directory / "cnv_AGP_demo.txt", directory / "ph_AGP_demo.txt", build="hg18", chain=chain)
    files = {
        "genes": reference / "genes/ensembl_grch37.tsv.gz",
        "gene_sets": reference / "gene-sets/enrGMT_AGP_demo.gmt",
    }
    actual = cnvscale.burden(cohort, trait="Condition", covariates="sex", adjust_burden=False, **files).gene_sets
    top_sets = actual.filter(pl.col("gene_set").is_in(["FMR1_Targets_Darnell", "PSD_BayesGrant_fullset"]), type="DEL")
    assert (top_sets["p"] < 1e-7).all()
    assert (top_sets["unmatched_genes"] < 0.05 * top_sets["genes"]).all()


@pytest.fixture(scope="module")
def study():
    """Cases have a higher genome-wide deletion burden, so every set is enriched unless burden is adjusted for."""
    rng, size = np.random.default_rng(0), 3000
    age = rng.normal(size=size)
    hits = rng.random((size, 60)) < rng.uniform(0, 0.1, (size, 1))
    lengths = rng.choice([50_000, 200_000], hits.shape) * hits
    liability = 0.5 * age + 0.25 * hits.sum(axis=1) - 1
    samples = create_samples(
        size, age=age, disease=rng.random(size) < special.expit(liability), level=liability + rng.normal(size=size)
    )
    rows = [
        (f"p{sample_index}", "1", gene * 10**6 + 1, gene * 10**6 + lengths[sample_index, gene], "DEL")
        for sample_index, gene in zip(*np.nonzero(hits), strict=True)
    ]
    index = pl.int_range(50)
    genes = pl.select(
        chrom=1,
        start=index * 10**6,
        end=index * 10**6 + 9000,
        symbol=pl.format("G{}", index),
        ensgene=pl.format("ENSG{}", index),
        entrez=index + 100,
    )
    return ingest_cohort(create_calls(*rows, *rows[:50]), samples), genes, samples, lengths


def fit_statsmodels(outcome, *columns):
    design = sm.add_constant(np.column_stack(columns).astype(float))
    if outcome.dtype != pl.Boolean:
        fit = sm.OLS(outcome.to_numpy(), design).fit()
        return fit.params[-1], fit.bse[-1], fit.pvalues[-1]
    fit, null = (sm.Logit(outcome.to_numpy(), terms).fit(disp=0) for terms in (design, design[:, :-1]))
    return fit.params[-1], fit.bse[-1], stats.chi2.sf(2 * (fit.llf - null.llf), 1)


@pytest.mark.parametrize("trait", ["disease", "level"])
def test_burden_and_gene_sets_equal_statsmodels(study, write_file, trait):
    cohort, genes, samples, lengths = study
    sets = write_file(
        "a.gmt",
        "\ufeffmixed\tabout\tg0\tENSG1.4\t102\tG2\tnowhere\r\n\r\nlarge\t\t"
        + "\t".join(f"G{index}" for index in range(25)),
    )
    transform = {} if trait == "disease" else {"transform": "none"}
    results = cnvscale.burden(cohort, trait=trait, covariates="age", genes=genes, gene_sets=sets, **transform)
    hits, outcome, age = lengths > 0, samples[trait], samples["age"]
    burdens = {"calls": hits.sum(axis=1), "megabases": lengths.sum(axis=1) / 1e6, "genes": hits[:, :50].sum(axis=1)}

    def get_row(table, **constraints):
        return table.filter(**{"type": "DEL"} | constraints).select("beta", "se", "p").row(0)

    def assert_fit_equal(actual, expected, rtol):
        assert_allclose(actual[:2], expected[:2], rtol=rtol)
        if trait == "disease":
            assert_allclose(actual[2], expected[2], rtol=rtol)
        else:  # The saddlepoint is a score test, whose z is smaller than t for a large effect.
            z, t = -special.ndtri(np.array([actual[2], expected[2]]) / 2)
            assert 0.98 * t / np.sqrt(1 + t**2 / 3000) - 0.01 < z < 1.02 * t + 0.01

    for measure, burden in burdens.items():
        assert_fit_equal(
            get_row(results.burden, measure=measure, size="any"), fit_statsmodels(outcome, age, burden), rtol=1e-3
        )
    assert_fit_equal(
        get_row(results.burden, measure="calls", size="under 100 kb"),
        fit_statsmodels(outcome, age, (lengths == 50_000).sum(axis=1)),
        rtol=1e-3,
    )
    assert get_row(results.burden, type="DUP", measure="calls", size="any") == (None, None, 1)
    for name, count in (("mixed", 3), ("large", 25)):
        assert_fit_equal(
            get_row(results.gene_sets, gene_set=name),
            fit_statsmodels(outcome, age, *burdens.values(), hits[:, :count].sum(axis=1)),
            rtol=2e-3,
        )
    assert results.gene_sets.filter(gene_set="mixed").select("genes", "unmatched_genes").row(0) == (5, 1)
    assert results.gene_sets["fdr"].min() > 0.05
    unadjusted = cnvscale.burden(cohort, trait=trait, genes=genes, gene_sets=sets, adjust_burden=False).gene_sets
    assert unadjusted["fdr"].min() < 1e-9


@pytest.mark.parametrize(
    ("content", "with_genes", "message"),
    [
        ("a\tb\tG1\n", False, "needs --genes"),
        ("a\tb\tZZZ\n", True, "No gene of the sets"),
        ("a,b,G1\n", True, "line 1: expected a set name"),
        ("a\tb\tG1\na\tb\tG2\n", True, "duplicate gene set 'a' has other genes"),
    ],
)
def test_rejects_invalid_gene_sets(study, write_file, content, with_genes, message):
    with pytest.raises(InputError, match=message):
        cnvscale.burden(
            study[0], trait="disease", genes=study[1] if with_genes else (), gene_sets=write_file("a.gmt", content)
        )


@pytest.mark.parametrize(("cases", "carriers"), [(2000, range(10)), (2000, range(1998, 2020)), (8, range(7, 10))])
def test_few_carriers_get_an_exact_p(cases, carriers):
    cohort = ingest_cohort(create_carrier_calls(carriers), create_samples(4000, disease=np.arange(4000) < cases))
    actual = cnvscale.burden(cohort, trait="disease").burden.filter(type="DEL", size="any")["p"]
    exact = stats.binomtest(sum(index < cases for index in carriers), len(carriers), cases / 4000).pvalue
    assert actual.to_list() == pytest.approx([exact] * 2)


@given(st.lists(st.tuples(st.integers(1, 4), st.floats(0.01, 0.99), st.booleans()), min_size=1, max_size=8))
def test_exact_p_equals_enumeration(rows):
    burden, probability, outcome = np.array(rows, float).T
    outcomes = np.array(list(product((0, 1), repeat=len(rows))))
    is_as_extreme = np.abs((outcomes - probability) @ burden) >= abs((outcome - probability) @ burden) - 1e-6
    expected = np.where(outcomes, probability, 1 - probability).prod(axis=1)[is_as_extreme].sum()
    assert compute_exact_score_p(burden, probability, outcome) == pytest.approx(expected)


def test_single_class_strata_do_not_prevent_the_exact_test():
    disease = [1] * 3000 + [0] * 3000 + [1] * 500 + [0] * 500
    samples = create_samples(7000, disease=disease, batch=[1] * 3000 + [2] * 3000 + [3] * 1000)
    actual = cnvscale.burden(ingest_cohort(create_carrier_calls(range(1000, 6010)), samples), trait="disease").burden
    assert actual.filter(type="DEL", size="any", measure="calls")["p"].item() == pytest.approx(2 * 0.5**10, rel=1e-4)
