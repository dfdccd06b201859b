"""`burden` does not count missing genotypes as a lower burden."""

import numpy as np
import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_samples
from tests.support.genotypes import ingest_genotypes

SIZE, CNV_COUNT = 4000, 200
IS_CASE = np.arange(SIZE) % 5 == 0
SAMPLES = create_samples(SIZE, disease=IS_CASE, level=3 * IS_CASE + np.random.default_rng(0).normal(size=SIZE))
GENES = pl.select(
    chrom=1,
    start=(index := pl.int_range(CNV_COUNT) + 1) * 10**6,
    end=index * 10**6 + 9000,
    symbol=pl.format("G{}", index - 1),
)


def run_burden(is_carrier, is_missing, tmp_path, **options):
    """Test each CNV as a gene set."""
    (sets := tmp_path / "sets.gmt").write_text("".join(f"{name}\t\t{name}\n" for name in GENES["symbol"]))
    cohort = ingest_genotypes(is_carrier, is_missing, SAMPLES, tmp_path / "calls.vcf")
    results = cnvscale.burden(cohort, trait="disease,level", genes=GENES, gene_sets=sets, **options)
    return results.burden.filter(type="DEL", size="any"), results.gene_sets.filter(type="DEL")


def test_samples_missing_everywhere_equal_their_exclusion(tmp_path):
    is_carrier = np.random.default_rng(1).random((CNV_COUNT, SIZE)) < 0.2
    is_missing = ~IS_CASE & (np.arange(SIZE) < 95)  # 1.9% of the samples.
    totals, _ = run_burden(is_carrier, is_missing, tmp_path)
    cohort = ingest_genotypes(is_carrier[:, ~is_missing], False, SAMPLES.filter(~is_missing), tmp_path / "rest.vcf")
    expected = cnvscale.burden(cohort, trait="disease", genes=GENES).burden.filter(type="DEL", size="any")
    assert totals.filter(trait="disease").equals(expected)
    assert totals["p"].min() > 0.05


@pytest.mark.parametrize("frequency", [0.008, 0.05])
@pytest.mark.parametrize("missing_group", ["controls", "cases"])
def test_differential_missingness_is_calibrated_and_powered(tmp_path, frequency, missing_group):
    rng = np.random.default_rng(2)
    is_carrier = rng.random((CNV_COUNT, SIZE)) < frequency
    is_carrier[0] = rng.random(SIZE) < frequency + 0.1 * IS_CASE
    is_missing = (rng.random(is_carrier.shape) < 0.35) & (IS_CASE if missing_group == "cases" else ~IS_CASE)
    totals, sets = run_burden(is_carrier, is_missing, tmp_path, adjust_burden=False)
    assert totals["p"].min() > 0.001
    assert totals["mean"][0] == pytest.approx(is_carrier.sum() / SIZE, rel=0.03)
    assert sets.filter(gene_set="G0")["p"].max() < 1e-4
    assert sets.filter(gene_set="G0")["carriers"][0] == (is_carrier[0] & ~is_missing[0]).sum()
    null_sets = sets.filter(pl.col("gene_set") != "G0")
    assert (null_sets["p"] < 0.05).mean() < 0.08


@pytest.mark.parametrize("effect", [0, 0.05])
def test_a_gene_with_several_missing_cnvs_counts_once(tmp_path, effect):
    rng = np.random.default_rng(4)
    is_carrier = rng.random((40, SIZE)) < 0.3 + effect * IS_CASE
    is_missing = (rng.random(is_carrier.shape) < 0.3) & ~IS_CASE
    genes = GENES[:40:4].with_columns(end=pl.col("start") + 3_100_000)  # Each spans four CNVs.
    cohort = ingest_genotypes(is_carrier, is_missing, SAMPLES, tmp_path / "calls.vcf")
    row = cnvscale.burden(cohort, trait="disease", genes=genes).burden.filter(type="DEL", size="any", measure="genes")
    expected = is_carrier.reshape(10, 4, SIZE).any(axis=1).sum(axis=0)[~IS_CASE].mean()
    assert row["control_mean"].item() == pytest.approx(expected, rel=0.01)
    assert row["p"].item() < 1e-10 if effect else row["p"].item() > 0.01


def test_rejects_a_trait_whose_controls_are_all_missing(tmp_path):
    with pytest.raises(InputError, match="mostly missing genotypes are excluded"):
        run_burden(np.random.default_rng(3).random((5, SIZE)) < 0.1, ~IS_CASE, tmp_path)
