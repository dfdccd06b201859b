"""The screen on mosaics, on other abnormalities that split BAF, and on the artifacts of real arrays."""

from functools import cache, partial

import numpy as np
import polars as pl
import pytest

import cnvscale
from tests.support import hapmap
from tests.support.arrays import build_sample_table, simulate_batch

PROBE_COUNTS = 1500, 1500
simulate = partial(simulate_batch, probe_counts=PROBE_COUNTS)
IS_CASE = np.arange(120) % 6 == 0


@cache
def train_model(channels="lrr-baf", case_fraction=1, change="gain", uncentred=False):
    rows = simulate(IS_CASE * case_fraction, 0, change=change).to_frame(channels)
    rows = rows.filter(Chr=21) if uncentred else rows
    samples = build_sample_table(IS_CASE)
    return cnvscale.screen_train(intensities=rows, samples=samples, trait="trisomy", splits=0, uncentred=uncentred)


def screen_batch(model, fraction, count=40, probe_count=None, **artifacts):
    rows = simulate(np.full(count, fraction), 1, **artifacts).to_frame(model.screen_model[0, "channels"], probe_count)
    return cnvscale.screen_predict(model, intensities=rows).screen_calls


def get_positive_rate(calls, column="call"):
    return (calls[column] == "positive").mean()


@pytest.mark.parametrize("training", [("lrr-baf", 1), ("x-y", 1), ("lrr-baf", 0.3)])
def test_calls_mosaics_and_no_controls_in_a_noisier_batch_with_dye_bias(training):
    model, artifacts = train_model(*training), {"noise": 1.25, "shift": 0.2, "dye_bias": 0.03}
    controls, mosaics, full = (screen_batch(model, *each, **artifacts) for each in ((0, 200), (0.22, 60), (1, 10)))
    for column in ("call", "plain_call"):
        assert (controls[column] == "negative").mean() >= 0.995
        assert get_positive_rate(mosaics, column) >= 0.9
        assert get_positive_rate(full, column) == 1
    assert model.screen_model["response"].item() == pytest.approx(0.48, abs=0.05)


@pytest.mark.parametrize("seed", [1, 2])
def test_other_training_seeds_call_mosaics_and_no_controls(seed):
    options = {"samples": build_sample_table(IS_CASE), "trait": "trisomy", "splits": 0, "seed": seed}
    model = cnvscale.screen_train(intensities=simulate(IS_CASE, 0).to_frame(), **options)
    assert get_positive_rate(screen_batch(model, 0.18, 100)) >= 0.9  # These arrays have 27% of the benchmark's probes.
    assert get_positive_rate(screen_batch(model, 0, 200)) <= 0.005


@pytest.mark.parametrize("fraction", [0, 0.15, 0.3, 0.6, 1])
def test_interval_covers_the_mosaic_fraction(fraction):
    calls = screen_batch(train_model(), fraction, 100).drop_nulls("mosaic_fraction")
    lower, upper = calls["mosaic_fraction_lower"], calls["mosaic_fraction_upper"]
    assert calls.height >= 90
    assert ((lower <= fraction) & (fraction <= upper)).mean() >= 0.88
    assert (upper - lower).median() < 0.1


@pytest.mark.parametrize(
    ("fraction", "abnormality", "imbalance"),
    [
        (0.3, {"change": "loh"}, "copy-neutral"),
        (0.3, {"change": "loss"}, "loss"),
        (1, {"length": 0.15}, "partial"),
        (1, {"length": 0.3}, "partial"),
    ],
)
def test_other_abnormalities_are_named_and_not_called(fraction, abnormality, imbalance):
    calls = screen_batch(train_model(), fraction, **abnormality)
    assert get_positive_rate(calls) <= 0.05
    assert get_positive_rate(calls, "plain_call") == 0
    assert (calls["imbalance"] == imbalance).mean() >= 0.9
    assert calls.filter(call="negative", imbalance=imbalance)["mosaic_fraction"].is_null().all()


@pytest.mark.parametrize(
    ("fraction", "settings"),
    [
        (0.3, {"homozygous_length": 0.6}),
        (1, {"homozygous_length": 1}),
        (1, {"probe_count": PROBE_COUNTS[0] + 40, "noise": 1.25}),
    ],
)
def test_homozygosity_and_sparse_autosomes_neither_hide_nor_mimic_a_trisomy(fraction, settings):
    assert set(screen_batch(train_model(), 0, 100, **settings)["call"]) == {"negative"}
    assert set(screen_batch(train_model(), fraction, 20, **settings)["call"]) == {"positive"}


@pytest.mark.parametrize("channels", ["lrr-baf", "x-y"])
@pytest.mark.parametrize("contamination", [0.06, 0.15, 0.3, 0.5])
def test_contamination_is_no_call(channels, contamination):
    calls = screen_batch(train_model(channels, 1), 0, 10, contamination=contamination)
    assert set(calls["call"]) == set(calls["plain_call"]) == {"no call"}
    assert calls["reason"].str.starts_with("contaminated").all()
    if contamination < 0.1:
        assert calls["contamination"].mean() == pytest.approx(contamination, abs=0.01)


def test_contamination_check_can_be_disabled():
    rows = simulate(np.zeros(10), 1, contamination=0.3).to_frame()
    calls = cnvscale.screen_predict(train_model(), intensities=rows, max_contamination=1).screen_calls
    assert "no call" not in calls["call"]


def test_training_excludes_contaminated_samples():
    rows = simulate(IS_CASE[:60], 0, contamination=0.15 * (np.arange(60) < 3)[:, None]).to_frame()
    options = {"trait": "trisomy", "splits": 0, "epochs": 1, "augmentation": "none"}
    assert (
        cnvscale.screen_train(intensities=rows, samples=build_sample_table(IS_CASE), **options).traits["people"][0]
        == 57
    )


def test_uncentred_model_does_not_call_a_noisier_batch():
    model = train_model(uncentred=True)
    assert get_positive_rate(screen_batch(model, 0, 200, noise=1.4)) <= 0.005
    assert get_positive_rate(screen_batch(model, 0.6)) >= 0.9


def test_model_of_a_monosomy_calls_mosaic_losses_and_no_gains():
    model = train_model(change="loss")
    assert get_positive_rate(screen_batch(model, 0)) == get_positive_rate(screen_batch(model, 0.3)) == 0
    for fraction in (0.3, 0.8):
        calls = screen_batch(model, fraction, change="loss")
        assert get_positive_rate(calls) >= 0.95
        assert calls["mosaic_fraction"].median() == pytest.approx(fraction, abs=0.03)


def test_trait_without_a_dosage_effect_gets_no_simulated_mosaics(caplog):
    options = {"samples": build_sample_table(IS_CASE), "trait": "trisomy", "splits": 0, "epochs": 2}
    model = cnvscale.screen_train(intensities=simulate(np.zeros(120), 0).to_frame(), **options)
    assert "do not differ from the controls" in caplog.text
    assert model.screen_model["response"].is_null().all()
    assert set(screen_batch(model, 1, 5)["imbalance"]) == {"gain"}


def test_real_x_and_y_are_calibrated_and_show_one_contaminated_scan(public_data):
    *_, probes, scans = hapmap.read_scans(public_data)
    x, y = hapmap.read_raw_intensities(public_data)
    gain = np.where(probes["chromosome"] == 21, 1.2, 1)  # The calibration needs cases, but uses only their dosage.
    ids = pl.concat([scans["sample_id"], scans["sample_id"] + "+21"])
    rows = hapmap.to_long_format(np.vstack([x, x * gain]), np.vstack([y, y * gain]), probes, ids)
    rows = rows.rename({"lrr": "X", "baf": "Y"})
    samples = pl.DataFrame({"sample_id": ids, "trisomy": np.repeat([0, 1], len(x))})
    model = cnvscale.screen_train(intensities=rows, samples=samples, trait="trisomy", splits=0, epochs=1)
    calls = cnvscale.screen_predict(model, intensities=rows).screen_calls.join(scans, "sample_id")
    # Scan 288 has no homozygous SNP at BAF 0 where the B allele is common.
    assert set(calls.filter(pl.col("reason").str.starts_with("contaminated"))["sample_id"]) <= {"288"}
    assert calls["contamination"].arg_max() == calls["sample_id"].index_of("288")
    assert calls["baf_z"].abs().max() < 3.5
