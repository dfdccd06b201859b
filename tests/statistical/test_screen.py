"""`screen train` and `screen predict` on simulated arrays and on real HapMap scans."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
import torch

import cnvscale
from cnvscale import InputError
from cnvscale.methods.workers import preserve_thread_count
from tests.support import hapmap


@pytest.fixture(scope="module")
def model():
    tables = cnvscale.simulate(mode="trisomy", people=120)
    return cnvscale.screen_train(**tables, trait="trisomy", build="hg19", splits=0)


def test_training_reports_metrics_filters_and_saliency(model):
    tables = cnvscale.simulate(mode="trisomy", people=120)
    inputs = {"intensities": tables["intensities"], "samples": tables["samples"], "probes": tables["probes"][::6]}
    comparison = cnvscale.screen_train(**inputs, trait="trisomy", splits=1, epochs=3)
    accuracy = dict(comparison.screen_metrics.select("model", "accuracy").rows())
    assert (len(accuracy), accuracy["bistream"], accuracy["dosage"]) == (8, 1, 1)
    assert accuracy["single-stream A"] == accuracy["single-stream B"] == accuracy["plain"] == 1
    assert (model.screen_filters.height, model.screen_saliency.height) == (32, 321)
    assert model.screen_model.select("height", "width", "use").row(0) == (32, 321, "research use only")


def test_calls_a_noisier_shifted_batch_except_samples_that_fail_qc(model):
    batch = cnvscale.simulate(mode="trisomy", people=60, seed=1, array_noise=0.22, batch_shift=0.3)
    rows, lrr, sample = batch["intensities"], pl.col("Log R Ratio"), pl.col("Sample ID")
    rows = rows.with_columns(pl.when(sample == "sim1_1").then(lrr * 3).otherwise(lrr))
    rows = rows.filter((sample != "sim1_2") | (pl.int_range(pl.len()) % 5 > 0))
    calls = cnvscale.screen_predict(model, intensities=rows).screen_calls.join(batch["samples"], "sample_id")
    failed = calls.filter(call="no call", dosage_call="no call").sort("sample_id")
    assert [reason[:9] for reason in failed["reason"]] == ["too noisy", "lacks 20%"]
    assert failed["probability"].is_null().all()
    passed = calls.filter(pl.col("reason").is_null())
    expected = ["positive" if status else "negative" for status in passed["trisomy"]]
    assert passed.height == 58
    assert passed["call"].to_list() == passed["dosage_call"].to_list() == expected
    assert passed.filter(trisomy=1)["split_alleles"].min() > 0.8 > 0.2 > passed.filter(trisomy=0)["split_alleles"].max()


def test_model_of_full_trisomies_calls_mosaics_in_a_new_batch(model):
    batch = cnvscale.simulate(mode="trisomy", people=120, seed=2, mosaic_fraction=0.15, batch_shift=0.2)
    calls = cnvscale.screen_predict(model, intensities=batch["intensities"]).screen_calls
    controls, cases = calls.join(batch["samples"], "sample_id").sort("trisomy").partition_by("trisomy")
    for column in ("call", "plain_call"):
        assert set(controls[column]) == {"negative"}
        assert (cases[column] == "positive").sum() >= 18
    assert cases["mosaic_fraction"].median() == pytest.approx(0.15, abs=0.01)


@preserve_thread_count()
def test_prediction_restores_the_callers_thread_count(model):
    torch.set_num_threads(3)
    cnvscale.screen_predict(model, intensities=cnvscale.simulate(mode="trisomy", people=10)["intensities"])
    with ThreadPoolExecutor(1) as pool:  # A new thread reads the process's value.
        assert pool.submit(torch.get_num_threads).result() == 3


def test_rejects_probes_of_another_array(model):
    rows = cnvscale.simulate(mode="trisomy", people=10)["intensities"].with_columns(pl.col("SNP Name") + "b")
    with pytest.raises(InputError, match="from another array"):
        cnvscale.screen_predict(model, intensities=rows)


def test_real_scans_are_negative_and_simulated_trisomies_in_them_are_positive(public_data):
    rows, samples = hapmap.add_trisomic_copies(*hapmap.read_scans(public_data))
    held_out = samples.filter(pl.col("family_id").rank("dense") % 3 == 0)
    results = cnvscale.screen_train(
        intensities=rows, samples=samples.join(held_out, "sample_id", "anti"), trait="trisomy", splits=0
    )
    calls = cnvscale.screen_predict(results, intensities=rows).screen_calls.join(held_out, "sample_id")
    assert calls["reason"].is_null().all()
    outcomes = calls.filter(pl.col("call") != "no call").select("trisomy", "call").rows()
    assert set(outcomes) == {(0, "negative"), (1, "positive")}


def test_classifies_x_copy_number_in_real_scans(public_data):
    lrr, baf, probes, scans = hapmap.read_scans(public_data)
    rows = hapmap.to_long_format(lrr, baf, probes, scans["sample_id"])
    # The trait is sex, so the network must not be trained to call a mosaic loss of X.
    options = {"case": "male", "chromosome": "X", "splits": 2, "epochs": 12, "augmentation": "none"}
    results = cnvscale.screen_train(intensities=rows, samples=scans, trait="sex", **options)
    assert results.screen_metrics.filter(pl.col("model").is_in(["bistream", "dosage"]))["accuracy"].to_list() == [1, 1]


def test_training_requires_other_autosomes_unless_uncentred():
    tables = cnvscale.simulate(mode="trisomy", people=30)
    tables["probes"] = tables["probes"].filter(Chr=21)
    options = {"trait": "trisomy", "build": "hg19", "splits": 0, "epochs": 1}
    with pytest.raises(InputError, match="--uncentred"):
        cnvscale.screen_train(**tables, **options)
    assert cnvscale.screen_train(**tables, **options, uncentred=True).traits["people"].item() == 30
