"""`deep` and `score` on simulated cohorts."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import cnvscale
from cnvscale import InputError
from cnvscale.methods.cnvdeep.fitting import predict_log_odds
from cnvscale.pipeline.saved_networks import decode_weights
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, simulate_cohort
from tests.support.dense import from_dense
from tests.support.scoring import match_causal_regions


@pytest.fixture(scope="module")
def training_run():
    cohort, tables = simulate_cohort(people=12_000, traits=3, cores=4, core_carriers=200, batches=2, artefacts=3)
    results = cnvscale.deep(cohort, trait="disease_1,disease_2", pretrain="disease_3", baselines=True, max_length=10**7)
    causal_region = tables["truth"].filter(trait="disease_1").row(0, named=True)
    return SimpleNamespace(cohort=cohort, truth=tables["truth"], causal_region=causal_region, results=results)


def compute_scores(results, cohort, **options):
    return cnvscale.score(results, cohort, **options).deep_scores.filter(trait="disease_1")["score"]


def create_one_carrier_cohort(region, start, end, sample_count):
    """Return a cohort whose first sample has a call of the region's chromosome and type, and whose second has not."""
    call = create_carrier_calls([0], region["chrom"], start, end, region["type"])
    return ingest_cohort(pl.concat([call, create_carrier_calls([1], "21", 1, 5000)]), create_samples(sample_count))


@pytest.mark.parametrize("trait", ["disease_1", "disease_2"])
def test_selects_causal_regions_and_no_batch_artefacts(training_run, trait):
    loci, truth = training_run.results.deep_loci.filter(trait=trait), training_run.truth.filter(trait=trait)
    assert list(match_causal_regions(loci, truth)) == [True] * 4


def test_reports_loci_shared_between_traits(training_run):
    shared_with = training_run.results.deep_loci.filter(trait="disease_1")["shared_with"]
    assert shared_with.sort().to_list() == [None, None, "disease_2", "disease_2"]


def test_lead_variant_statistics_equal_the_scans(training_run):
    segments = cnvscale.scan(training_run.cohort, trait="disease_1", permutations=0, one_sided=True).segments
    keys = ["trait", "chrom", "type"]
    joined = training_run.results.deep_loci.join(segments, left_on=[*keys, "best_start"], right_on=[*keys, "start"])
    assert joined.height == 4
    for column in ("sample_count", "case_carriers", "p"):
        assert joined[column].to_list() == joined[f"{column}_right"].to_list()
    for column in ("beta", "se", "odds_ratio", "ci_lower", "ci_upper"):
        assert joined[column].is_finite().fill_null(False).all()
        assert_allclose(joined[column], joined[f"{column}_right"])


def test_network_auc_exceeds_the_covariates_and_matches_the_baselines(training_run):
    auc = dict(training_run.results.deep_metrics.filter(trait="disease_1").select("model", "auc").rows())
    assert len(auc) == 7
    assert auc["cnvdeep"] > max(auc["covariates"] + 0.005, max(auc.values()) - 0.01)


def test_saved_model_scores_another_cohort(training_run):
    region = training_run.causal_region
    cohort = create_one_carrier_cohort(region, region["start"] - 200_000, region["end"] + 200_000, 3)
    scores = compute_scores(training_run.results, cohort)
    assert scores[1] == scores[2]
    assert 1 < scores[0] - scores[1] < 2.5


def test_score_rejects_a_cohort_on_another_build(training_run):
    with pytest.raises(InputError, match="The model is on GRCh37"):
        cnvscale.score(training_run.results, ingest_cohort(create_carrier_calls([0]), create_samples(3), build="hg38"))


def test_scores_of_the_training_cohort_equal_predictions_from_a_dense_matrix(training_run):
    cohort, results = training_run.cohort, training_run.results
    regions = results.deep_regions.filter(trait="disease_1")
    pairs = cohort.calls.join(regions.with_row_index("region"), ["chrom", "type"], suffix="_region")
    covering = pairs.filter(pl.col("start") <= pl.col("start_region"), pl.col("end_region") <= pl.col("end"))
    dense = np.zeros((cohort.samples.height, regions.height), int)
    dense[cohort.samples["sample_id"].search_sorted(covering["sample_id"]), covering["region"]] = 1
    weights = decode_weights(results.deep_weights.filter(trait="disease_1"))
    expected = predict_log_odds(weights, regions["frequency"].to_numpy(), from_dense(dense))
    assert np.ptp(expected) > 1
    assert_allclose(compute_scores(results, cohort), expected, atol=1e-5)


def test_score_inherits_training_qc_options_unless_overridden(training_run):
    region = training_run.causal_region
    # The call is longer than the training run's max_length.
    cohort = create_one_carrier_cohort(region, max(1, region["start"] - 10**7), max(region["end"], 10**7) + 10**6, 2)
    inherited = compute_scores(training_run.results, cohort)
    overridden = compute_scores(training_run.results, cohort, max_length=10**9)
    assert inherited[0] == inherited[1] == pytest.approx(overridden[1], abs=1e-6)  # The products are in float32.
    assert overridden[0] > overridden[1] + 1e-3


def test_score_is_null_for_samples_not_assayed_at_the_models_regions(training_run, tmp_path):
    samples = create_samples(4, sex=["F"] * 4)
    ingest_cohort(create_carrier_calls([0]), samples[:2], tmp_path / "cohort")
    cohort = ingest_cohort(create_carrier_calls([2], "21"), samples[2:], tmp_path / "cohort", chromosomes="21")
    assert compute_scores(training_run.results, cohort).is_null().to_list() == [False, False, True, True]


def test_split_error_suggests_family_none_for_a_single_family_id():
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(400, disease=[0, 1] * 200, FID=["study"] * 400))
    with pytest.raises(InputError, match=r"family count of these cases is 1\..*--family none"):
        cnvscale.deep(cohort, trait="disease")
    with pytest.raises(InputError, match="No region has"):
        cnvscale.deep(cohort, trait="disease", family="none")


def test_permuted_labels_give_no_locus_and_chance_auc():
    tables = cnvscale.simulate(people=30_000, cores=10)
    samples = tables["samples"].with_columns(pl.col("disease").shuffle(seed=0))
    results = cnvscale.deep(ingest_cohort(tables["calls"], samples), trait="disease")
    assert results.deep_loci.is_empty()
    assert_allclose(results.deep_metrics["auc"], [0.5] * 4, atol=0.025)
    other_cohort = ingest_cohort(create_carrier_calls([0]), create_samples(2))
    assert cnvscale.score(results, other_cohort).deep_scores["score"].to_list() == [0, 0]


def test_weights_are_independent_of_held_out_families_labels_and_thread_count():
    tables = cnvscale.simulate(people=3000, cores=2, core_carriers=200)
    samples = tables["samples"].with_columns(family_id=pl.format("f{}", (pl.int_range(3000) // 3 + 1000)))
    is_held_out = np.repeat(np.random.default_rng(0).permutation(1000) < 200, 3)
    flipped_samples = samples.with_columns(disease=pl.col("disease") ^ pl.Series(is_held_out).cast(pl.Int8))
    original = cnvscale.deep(ingest_cohort(tables["calls"], samples), trait="disease", threads=1)
    flipped = cnvscale.deep(ingest_cohort(tables["calls"], flipped_samples), trait="disease", threads=2)
    assert original.deep_loci.height == 2
    assert original.deep_weights.equals(flipped.deep_weights)
    assert_allclose(original.deep_metrics["auc"], 1 - flipped.deep_metrics["auc"])


def test_unpenalized_first_stage_selects_a_lambda_without_permuted_loci():
    cohort, _ = simulate_cohort(people=3000, cores=2, core_carriers=300)
    results = cnvscale.deep(cohort, trait="disease", first_stage="unpenalised", exponent=2, subsample_pairs=3)
    assert results.deep_path.filter("chosen")["shuffled_loci"].item() == 0
    assert results.deep_metrics["auc"].is_between(0.4, 0.8).to_list() == [True] * 4


@pytest.mark.parametrize(
    ("case_count", "carriers", "options", "message"),
    [
        (20, range(50), {}, r"has 1\d training and \d held-out cases"),
        (500, range(5), {}, "No region has 10 carriers"),
        (500, range(900, 950), {}, "No region passes the filter"),
        (500, range(50), {"device": "cuda"}, "requires a GPU"),
    ],
)
def test_rejects_unusable_inputs(monkeypatch, case_count, carriers, options, message):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    cohort = ingest_cohort(create_carrier_calls(carriers), create_samples(1000, disease=np.arange(1000) < case_count))
    with pytest.raises(InputError, match=message):
        cnvscale.deep(cohort, trait="disease", **options)
