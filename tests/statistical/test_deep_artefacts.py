"""`deep` and `score` under uneven calling and missing genotypes."""

import numpy as np
import pytest

import cnvscale
from tests.support.cohorts import create_samples
from tests.support.genotypes import ingest_genotypes

SIZE, CNV_COUNT = 4000, 100
IS_CASE = np.arange(SIZE) % 2 == 0
SAMPLES = create_samples(SIZE, disease=IS_CASE)
OPTIONS = {"trait": "disease", "subsample_pairs": 4, "epochs": 50}


def draw_carriers(rng, case_ratio=1):
    """Return a mask of CNVs by samples. Only the first two CNVs affect the trait."""
    is_carrier = rng.random((CNV_COUNT, SIZE)) < 0.04 * np.where(IS_CASE, case_ratio, 1)
    is_carrier[:2] = rng.random((2, SIZE)) < np.where(IS_CASE, 0.1, 0.01)
    return is_carrier


def get_selected_cnvs(results):
    return (results.deep_loci["start"] // 10**6 - 1).to_list()


@pytest.mark.parametrize(("case_ratio", "lost_fraction"), [(1.8, 0), (1, 0.4)], ids=["noisy cases", "lost controls"])
def test_uneven_calling_gives_only_the_causal_loci(tmp_path, case_ratio, lost_fraction):
    rng = np.random.default_rng(0)
    is_carrier = draw_carriers(rng, case_ratio) & (IS_CASE | (rng.random(SIZE) >= lost_fraction))
    cohort = ingest_genotypes(is_carrier, False, SAMPLES, tmp_path / "calls.vcf")
    results, scan = cnvscale.deep(cohort, **OPTIONS), cnvscale.scan(cohort, trait="disease", one_sided=True)
    assert get_selected_cnvs(results) == [0, 1]
    assert results.traits.select("calling_z", "guarded").row(0) == (pytest.approx(scan.traits["calling_z"][0]), True)
    assert results.deep_loci["p_guarded"].to_list() == pytest.approx(scan.segments["p_guarded"][:2].to_list(), abs=0)
    assert (results.deep_loci["p_guarded"] > results.deep_loci["p"]).all()


@pytest.fixture(scope="module")
def missing_run(tmp_path_factory):
    """A tenth of the CNVs, and one of the causal two, are missing in most controls."""
    rng, directory = np.random.default_rng(1), tmp_path_factory.mktemp("missing")
    is_missing = (np.arange(CNV_COUNT)[:, None] % 10 == 0) & ~IS_CASE & (rng.random((CNV_COUNT, SIZE)) < 0.7)
    cohort = ingest_genotypes(draw_carriers(rng), is_missing, SAMPLES, directory / "calls.vcf")
    return cnvscale.deep(cohort, **OPTIONS), is_missing


def test_missing_genotypes_give_only_the_causal_loci(missing_run):
    results, is_missing = missing_run
    assert get_selected_cnvs(results) == [0, 1]
    assert results.deep_loci["sample_count"].to_list() == [SIZE - is_missing[0].sum(), SIZE]
    assert not results.traits["guarded"].item()


def test_score_imputes_a_missing_genotype_and_is_null_if_most_are_missing(missing_run, tmp_path):
    results, genotypes = missing_run[0], np.array([[0, 1, 2, 2], [0, 0, 0, 2], [1, 0, 0, 0]])
    cohort = ingest_genotypes(genotypes == 1, genotypes == 2, create_samples(4), tmp_path / "calls.vcf")
    non_carrier, carrier, imputed, missing = cnvscale.score(results, cohort).deep_scores["score"]
    assert (imputed - non_carrier) / (carrier - non_carrier) == pytest.approx(
        results.deep_regions["frequency"][0], rel=0.3
    )
    assert missing is None
