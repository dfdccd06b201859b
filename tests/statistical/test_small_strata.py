"""`paths` and `deep` with hundreds of small strata."""

import numpy as np
import polars as pl
import pytest
from scipy import special

import cnvscale
from cnvscale.methods.cnvdeep.offsets import fit_predictive_offset
from cnvscale.stats.accuracy import evaluate_log_odds
from cnvscale.stats.terms import DesignMatrix
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.scoring import match_causal_regions


def run_paths(seed, gene_effect):
    """Simulate pairs of samples on chips, which shift every gene. cnv0 acts on gene0."""
    rng, chip = np.random.default_rng(seed), np.arange(400) // 2
    cnvs, genes = rng.integers(-1, 2, (10, 400)).astype(float), rng.normal(size=(30, 400))
    genes[0] += cnvs[0]
    samples = create_samples(400, disease=rng.random(400) < special.expit(gene_effect * genes[0]), chip=chip)
    cnv, expression = (
        pl.DataFrame(values, samples["sample_id"].to_list(), orient="row").select(
            pl.format(kind + "{}", pl.int_range(pl.len())).alias(kind), pl.all()
        )
        for kind, values in (("cnv", cnvs), ("gene", genes + rng.normal(size=200)[chip]))
    )
    options = {"trait": "disease", "strata": "chip", "subsample_pairs": 5, "permutations": 199}
    return cnvscale.paths(cnv=cnv, expression=expression, samples=samples, **options)


def test_paths_is_calibrated_and_powered():
    assert sum((run_paths(seed, 0).gene_edges["p_fwer"] <= 0.05).any() for seed in range(15)) <= 2
    assert run_paths(0, 1.5).paths.filter(pl.col("p_fwer") <= 0.05).select("cnv", "gene").rows() == [("cnv0", "gene0")]


@pytest.mark.parametrize("stratum_sd", [0, 1])
def test_predictive_offset_does_not_overfit_chips(stratum_sd):
    rng, stratum = np.random.default_rng(0), np.arange(48_000) // 12
    age, effects = rng.normal(size=48_000), stratum_sd * rng.normal(size=4000)[stratum]
    is_case, is_training = rng.random(48_000) < special.expit(age + effects - 2), rng.random(48_000) < 0.8
    is_training[:24] = False
    offset = fit_predictive_offset(DesignMatrix(stratum, 4000, age[:, None]), is_case.astype(float), is_training)
    auc, age_auc = (evaluate_log_odds(values[~is_training], is_case[~is_training])[0] for values in (offset, age))
    assert np.abs(offset).max() < 8
    assert auc > age_auc + 0.02 * stratum_sd - 0.002


def test_deep_selects_causal_regions_and_no_plate_artefacts():
    tables, rng = cnvscale.simulate(people=14_400, cores=3, core_carriers=300), np.random.default_rng(0)
    is_case = tables["samples"]["disease"].to_numpy()
    plate = np.argsort(np.argsort(is_case + rng.normal(size=14_400))) // 24  # Some plates have only one class.
    ids = tables["samples"]["sample_id"].filter((plate >= 500) & (rng.random(14_400) < 0.3))
    artefacts = create_carrier_calls(range(len(ids)), "21").with_columns(sample_id=ids)
    calls = pl.concat([tables["calls"], artefacts], how="diagonal_relaxed")
    cohort = ingest_cohort(calls, tables["samples"].with_columns(Genotyping_Plate=plate))
    results = cnvscale.deep(cohort, trait="disease", subsample_pairs=5)
    assert list(match_causal_regions(results.deep_loci, tables["truth"])) == [True] * 3
    assert cnvscale.score(results, cohort).deep_scores["score"].is_finite().all()
