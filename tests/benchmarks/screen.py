"""The bi-stream CNN and the plain screen: accuracy on simulated and real arrays, and speed."""

import os
from pathlib import Path

import numpy as np
import polars as pl

import cnvscale
from cnvscale.store.snapshot import Snapshot
from tests.benchmarks.harness import DATA_DIRECTORY, measure_cnvscale, print_table
from tests.support import hapmap
from tests.support.arrays import NEW_BATCH, Batch, build_sample_table, simulate_batch

SEED = 23_000
IS_CASE = np.arange(378) % 6 == 0
RATES = {"Accuracy": "accuracy", "Recall": "recall", "False positives": "false_positive_rate"}
CALL_COLUMNS = {"Network": "call", "Plain": "plain_call", "Dosage": "dosage_call"}
SCENARIOS = {
    "Normal, in a new batch": (600, 0, NEW_BATCH),
    "15% trisomy, in a new batch": (200, 0.15, NEW_BATCH),
    "15% trisomy": (100, 0.15, {}),
    "15% trisomy, half of the chromosome homozygous": (100, 0.15, {"homozygous_length": 0.5}),
    "Full trisomy, all homozygous": (100, 1, {"homozygous_length": 1}),
    "15% trisomy with a third haplotype": (100, 0.15, {"change": "meiotic gain"}),
    "60% trisomy with a third haplotype": (100, 0.6, {"change": "meiotic gain"}),
    "Normal, with dosage waves of SD 0.05": (200, 0, {"wave_sd": 0.05}),
    "15% monosomy": (100, 0.15, {"change": "loss"}),
    "7% copy-neutral LOH": (100, 0.07, {"change": "loh"}),
    "20% copy-neutral LOH": (100, 0.2, {"change": "loh"}),
    "Duplication of 30% of the chromosome": (100, 1, {"length": 0.3}),
    **{f"Normal, {level:.0%} contamination": (20, 0, {"contamination": level}) for level in (0.02, 0.05, 0.1, 0.5)},
    "Normal, 10% maternal contamination": (20, 0, {"contamination": 0.1, "is_maternal": True}),
}
"""The sample count, the fraction of affected cells and the other arguments of `simulate_batch`."""


def format_rates(data_name, metrics):
    return [
        {"Data": data_name, "Model": row["model"]} | {label: f"{row[name] or 0:.1%}" for label, name in RATES.items()}
        for row in metrics.iter_rows(named=True)
    ]


def screen_arrays(model, intensities):
    return cnvscale.screen_predict(model, intensities=intensities).screen_calls


def summarize_calls(name, calls, fraction=0):
    """Count each classifier's positive calls. For a true `fraction`, add the median estimate and the coverage."""
    row = {"Samples": name, "Count": calls.height, "No call": (calls["call"] == "no call").sum()}
    row |= {label: (calls[column] == "positive").sum() for label, column in CALL_COLUMNS.items()}
    row["Fraction (coverage)"] = ""
    if fraction and (calls := calls.drop_nulls("mosaic_fraction")).height:
        is_covered = (calls["mosaic_fraction_lower"] <= fraction) & (fraction <= calls["mosaic_fraction_upper"])
        row["Fraction (coverage)"] = f"{calls['mosaic_fraction'].median():.3f} ({is_covered.mean():.0%})"
    return row


def evaluate_new_batches(model):
    """Yield rows for the cases of batches that are noisier and shifted, and then for all of their controls."""
    controls = []
    for seed, (fraction, batch_count) in enumerate(((1, 1), (0.15, 3), (0.1, 1)), SEED // 100):
        batches = []
        for index in range(batch_count):
            options = {"mosaic_fraction": fraction, "array_noise": 0.24, "batch_shift": 0.2}
            batch = cnvscale.simulate(mode="trisomy", people=600, seed=100 * seed + index + 10, **options)
            batches.append(screen_arrays(model, batch["intensities"]).join(batch["samples"], "sample_id"))
        controls.append((calls := pl.concat(batches)).filter(trisomy=0))
        yield summarize_calls(f"{fraction:.0%} trisomy", calls.filter(trisomy=1), fraction)
    yield summarize_calls("Normal", pl.concat(controls))


def train_on_batch(batch, channels="lrr-baf", uncentred=False):
    rows = batch.to_frame(channels, batch.target_count if uncentred else None)
    samples = build_sample_table(IS_CASE)
    return cnvscale.screen_train(intensities=rows, samples=samples, trait="trisomy", splits=0, uncentred=uncentred)


def evaluate_artifacts():
    """Yield a row for each of `SCENARIOS`, and rows for other inputs and training sets."""
    model = train_on_batch(training := simulate_batch(IS_CASE, SEED))
    for seed, (name, (count, fraction, settings)) in enumerate(SCENARIOS.items(), SEED + 1):
        calls = screen_arrays(model, simulate_batch(np.full(count, fraction), seed, **settings).to_frame())
        yield summarize_calls(name, calls, fraction * ("trisomy" in name))
    mosaic_training = simulate_batch(IS_CASE * np.random.default_rng(SEED).uniform(0.05, 1, 378), SEED + 50)
    variants = {
        "X and Y": (train_on_batch(training, "x-y"), None, 0.15),
        "Trained on fractions of 5% to 100%": (train_on_batch(mosaic_training), None, 0.15),
        "100 probes on other autosomes": (model, training.target_count + 100, 0.3),
        "`--uncentred`": (train_on_batch(training, uncentred=True), training.target_count, 0.5),
    }
    for seed, (name, (model, probe_count, fraction)) in enumerate(variants.items(), SEED + 60):
        batch = simulate_batch(np.repeat([0, fraction], [200, 50]), seed, noise=1.33, dye_bias=0.02)
        calls = screen_arrays(model, batch.to_frame(model.screen_model[0, "channels"], probe_count)).sort("sample_id")
        yield summarize_calls(f"{name}: normal", calls[:200])
        yield summarize_calls(f"{name}: {fraction:.0%} trisomy", calls[200:], fraction)


def evaluate_real_scans():
    """Yield rows for HapMap's scans, each called by a model of full trisomies that did not see its family."""
    arrays = hapmap.read_scans(Path(os.environ["CNVSCALE_TEST_DATA"]))
    rows, samples = hapmap.add_trisomic_copies(*arrays)
    folds = samples.with_columns(fold=pl.col("family_id").rank("dense") % 4).partition_by("fold")
    models = [
        cnvscale.screen_train(
            intensities=rows, samples=samples.join(fold, "sample_id", "anti"), trait="trisomy", splits=0
        )
        for fold in folds
    ]
    for fraction in (0, 0.1, 0.15, 0.2, 0.3, 1):
        rows, _ = hapmap.add_trisomic_copies(*arrays, fraction)
        calls = [screen_arrays(model, rows).join(fold, "sample_id") for model, fold in zip(models, folds, strict=True)]
        name = f"With a simulated {fraction:.0%} trisomy" if fraction else "As scanned"
        yield summarize_calls(name, pl.concat(calls).filter(trisomy=1), fraction)


def evaluate_dilution_series():
    """Yield a row for each dilution of a tumour. A two-copy region stands for the other autosomes."""
    path = Path(os.environ["CNVSCALE_TEST_DATA"]) / "intensities/dilution/acnr_GSE11976_CRL2324.tsv.gz"
    series = pl.read_csv(path, separator="\t", null_values="NA", infer_schema_length=None)
    dilutions = series.sort("cellularity", maintain_order=True).partition_by("cellularity")
    probe_counts = [dilutions[0].filter(region=region).height for region in ("(1,2)", "(1,1)")]
    model, calls = train_on_batch(simulate_batch(IS_CASE, SEED + 70, probe_counts=probe_counts)), {}
    for region in ("(1,2)", "(0,2)"):
        arrays = [
            pl.concat([rows.filter(region=region)[: probe_counts[0]], rows.filter(region="(1,1)")])
            for rows in dilutions
        ]
        batch = Batch(
            np.log2([rows["c"] / 2 for rows in arrays]), np.array([rows["b"] for rows in arrays]), probe_counts[0]
        )
        calls[region] = screen_arrays(model, batch.to_frame()).sort("sample_id").rows(named=True)
    for rows, gain, loh in zip(dilutions, *calls.values(), strict=True):
        fraction = [gain[f"mosaic_fraction{suffix}"] for suffix in ("", "_lower", "_upper")]
        yield {
            "Tumour cells": f"{rows['cellularity'][0]:.0%}",
            **{label: gain[column] for label, column in CALL_COLUMNS.items()},
            "`dosage`": f"{gain['dosage']:.3f}",
            "`baf_z`": f"{gain['baf_z']:.1f}",
            "Fraction": gain["reason"] or "" if None in fraction else "{:.2f} ({:.2f} to {:.2f})".format(*fraction),
            "LOH region: network, plain": f"{loh['call']}, {loh['plain_call']}",
        }


def compare_on_mosaics():
    tables = cnvscale.simulate(mode="trisomy", seed=SEED + 1, mosaic_fraction=0.15)
    del tables["genes"]
    return format_rates(
        "15% trisomy, 1 split", cnvscale.screen_train(**tables, trait="trisomy", splits=1).screen_metrics
    )


def main():
    directory = DATA_DIRECTORY / "trisomy"
    tables = cnvscale.simulate(directory, mode="trisomy", seed=SEED)
    flags = [argument for name in tables for argument in (f"--{name}", directory / f"{name}.tsv")]
    flags += ["--trait", "trisomy", "--build", "hg19", "--splits", "1", "--out", directory / "model"]
    speed = {"`screen train --splits 1`": measure_cnvscale("screen", "train", *flags, repeats=1)}
    flags = ["--intensities", directory / "intensities.tsv", "--out", directory / "calls"]
    speed["`screen predict`"] = measure_cnvscale("screen", "predict", directory / "model", *flags, repeats=1)
    print_table("Speed", [speed])
    model = Snapshot.open(directory / "model")
    print_table("Splits", format_rates("Full trisomy, 1 split", model.screen_metrics) + compare_on_mosaics())
    print_table("New batches", list(evaluate_new_batches(model)))
    print_table("Artifacts and other abnormalities", list(evaluate_artifacts()))
    print_table("Real scans", list(evaluate_real_scans()))
    print_table("A tumour's three-copy region", list(evaluate_dilution_series()))
