"""The family simulator follows Mendel's laws, so that the tests and benchmarks that use it measure what they claim."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from cnvscale.genome.chromosomes import X, Y
from tests.support.pedigrees import HERITABILITY, simulate_families, transmit_calls


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return simulate_families("mixed", "normal", 0, 20, 0, tmp_path_factory.mktemp("families"))


def compute_pair_means(cohort, values):
    """Return the mean product of two samples' rows of `values`, for each kinship coefficient."""
    pairs = sparse.triu(cohort.kinship, 1, "coo")
    products = (values[pairs.row] * values[pairs.col]).mean(axis=1)
    return {kinship: products[pairs.data == kinship].mean() for kinship in (0.0625, 0.125, 0.25)}


def test_trait_covariance_is_twice_the_kinship_times_the_heritability(cohort):
    traits = cohort.samples.select("^null_.*$").to_numpy()
    terms = cohort.samples.select(pl.lit(1.0), "age", pl.col("sex") == "male").to_numpy()
    residuals = traits - terms @ np.linalg.lstsq(terms, traits)[0]
    for kinship, correlation in compute_pair_means(cohort, residuals / residuals.std(axis=0)).items():
        assert correlation == pytest.approx(2 * kinship * HERITABILITY, abs=0.025)


def test_calls_descend_by_mendels_laws(cohort):
    pedigree = cohort.pedigree
    founders = pl.DataFrame({"member": np.flatnonzero(pedigree.father < 0)}).with_columns(founder="member")
    calls = founders.join(pl.DataFrame({"chrom": [0, X, Y], "start": 50_000_000}), how="cross")
    calls = transmit_calls(pedigree, calls, np.random.default_rng(0))
    alleles = set(calls.select("member", "chrom", "founder").rows())
    children = np.flatnonzero(pedigree.father >= 0)

    def compute_transmission_rate(parents, chrom, to_sons):
        selected = children[(pedigree.is_male[children] == to_sons) & (pedigree.father[parents[children]] < 0)]
        return np.mean([(child, chrom, parents[child]) in alleles for child in selected])

    rates = [
        compute_transmission_rate(parents, chrom, to_sons)
        for parents in (pedigree.father, pedigree.mother)
        for chrom in (0, X, Y)
        for to_sons in (True, False)
    ]
    assert rates[2:6] + rates[10:] == [0, 1, 1, 0, 0, 0]
    assert rates[:2] + rates[6:10] == pytest.approx([0.5] * 6, abs=0.05)
    twins = np.flatnonzero(pedigree.twin >= 0)
    for twin, source in zip(twins, pedigree.twin[twins], strict=True):
        assert calls.filter(member=twin).drop("member").equals(calls.filter(member=source).drop("member"))
