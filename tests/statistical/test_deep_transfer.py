"""CNVDeep's pre-training, two-hit effects and rare traits, on simulated cohorts."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, simulate_cohort
from tests.support.scoring import match_causal_regions
from tests.support.transfer import simulate_small_disorder

QUICK = {"subsample_pairs": 5, "epochs": 50}
PRETRAINING = QUICK | {"trait": "small", "pretrain": "large_1,large_2"}


@pytest.fixture(scope="module")
def study():
    tables = simulate_small_disorder(0)
    cohort = ingest_cohort(tables["calls"], tables["samples"])
    alone = cnvscale.deep(cohort, trait="small", **QUICK)
    return SimpleNamespace(**tables, cohort=cohort, alone=alone, pretrained=cnvscale.deep(cohort, **PRETRAINING))


def count_causal_loci(results, study):
    is_causal = list(match_causal_regions(results.deep_loci, study.truth.filter(trait="small")))
    assert all(is_causal)
    return len(is_causal)


def ingest_samples(study, condition):
    samples = study.samples.filter(condition)
    return ingest_cohort(study.calls.join(samples, "sample_id", "semi"), samples)


def test_pretraining_adds_shared_loci_and_no_others(study):
    assert count_causal_loci(study.pretrained, study) >= count_causal_loci(study.alone, study) + 3
    assert study.pretrained.deep_loci["pretrained"].mean() > 0.5
    assert not study.alone.deep_loci["pretrained"].any()


def test_saved_model_of_another_cohort_adds_shared_loci(study, tmp_path):
    large = ingest_samples(study, pl.col("small").is_null())
    cnvscale.deep(large, trait="large_1", out=tmp_path, **QUICK)
    small = ingest_samples(study, pl.col("small").is_not_null())
    results = cnvscale.deep(small, trait="small", pretrain_from=tmp_path, **QUICK)
    assert count_causal_loci(results, study) >= count_causal_loci(study.alone, study) + 3
    assert "pretrain_from" in [source.role for source in results.manifest.runs[0].inputs]


def test_shuffled_labels_get_no_pretrained_locus(study):
    samples = study.samples.with_columns(pl.col("small").shuffle(0).over(pl.col("small").is_null()))
    results = cnvscale.deep(ingest_cohort(study.calls, samples), **PRETRAINING)
    assert results.deep_loci.is_empty()
    assert results.deep_regions.is_empty()


def test_initial_weights_of_the_paper_lower_no_penalty(study):
    results = cnvscale.deep(study.cohort, **PRETRAINING, transfer="weights")
    assert abs(count_causal_loci(results, study) - count_causal_loci(study.alone, study)) <= 1
    assert not results.deep_loci["pretrained"].any()


def test_rejects_a_saved_model_that_cannot_be_used(study):
    with pytest.raises(InputError, match=r"was trained on this cohort.*--pretrain instead"):
        cnvscale.deep(study.cohort, trait="large_1", pretrain_from=study.alone)
    other = ingest_cohort(create_carrier_calls([0]), create_samples(2, small=[0, 1]), build="hg38")
    with pytest.raises(InputError, match="is on GRCh37, and the cohort is on GRCh38"):
        cnvscale.deep(other, trait="small", pretrain_from=[study.alone])
    with pytest.raises(InputError, match="is a cohort store"):
        cnvscale.deep(other, trait="small", pretrain_from=study.cohort)


def test_hidden_units_beat_the_lasso_on_two_hit_effects_and_are_saved():
    options = {"causal_model": "two-hit", "cores": 6, "core_carriers": 4000, "odds_ratio": 10}
    cohort, _ = simulate_cohort(people=20_000, calls_per_person=0.5, **options)
    results = cnvscale.deep(cohort, trait="disease", **QUICK)
    network, lasso = results.deep_metrics.head(2).to_dicts()
    assert lasso["auc_gain"] == pytest.approx(network["auc"] - lasso["auc"])
    assert lasso["auc_gain_lower"] > 0
    scores = cnvscale.score(results, cohort).deep_scores["score"]
    assert roc_auc_score(cohort.samples["disease"], scores) == pytest.approx(network["auc"], abs=0.02)


def test_two_hit_simulation_gives_one_hit_no_effect():
    options = {"causal_model": "two-hit", "cores": 2, "core_carriers": 10_000, "calls_per_person": 0}
    tables = cnvscale.simulate(people=30_000, **options)
    hits = tables["samples"].join(tables["calls"].group_by("sample_id").len(), "sample_id", "left").fill_null(0)
    risks = hits.group_by("len").agg(pl.mean("disease")).sort("len")["disease"].to_numpy()
    odds = risks / (1 - risks)
    # The shared liability attenuates the marginal odds ratio.
    assert odds[1:] / odds[0] == pytest.approx([1, 4.5], rel=0.12)
    with pytest.raises(InputError, match="even number of --cores, not 3"):
        cnvscale.simulate(**options | {"cores": 3})


def test_rare_trait_finds_a_locus_among_chance_pairs_of_cases():
    # With 0.2% cases, two cases among a null CNV's 12 carriers have a larger score z than the causal CNV.
    rng, is_case = np.random.default_rng(0), np.arange(100_000) < 200
    causal = np.append(np.arange(24), 200 + rng.choice(99_800, 1800, replace=False))
    carriers = [causal, *(rng.choice(100_000, 15, replace=False) for _ in range(2000))]
    start = pl.Series(100_000 * np.repeat(np.arange(len(carriers)), list(map(len, carriers))))
    calls = create_carrier_calls(np.concatenate(carriers)).with_columns(start=start, end=start + 50_000)
    results = cnvscale.deep(ingest_cohort(calls, create_samples(100_000, disease=is_case)), trait="disease", **QUICK)
    assert results.deep_loci["end"].to_list() == [50_000]


def test_rejects_a_model_of_this_cohort_after_a_withdrawal_and_cleaning(tmp_path):
    tables = cnvscale.simulate(people=600, cores=1, core_carriers=90)
    ingest_cohort(tables["calls"], tables["samples"], tmp_path)
    model = cnvscale.deep(tmp_path, trait="disease", subsample_pairs=2, epochs=1)
    cnvscale.withdraw(tmp_path, id=tables["calls"]["sample_id"][0])
    cnvscale.clean(tmp_path, keep=1)
    with pytest.raises(InputError, match="was trained on this cohort"):
        cnvscale.deep(tmp_path, trait="disease", pretrain_from=model)
