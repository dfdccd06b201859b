"""Write the files of REGENIE's step 1, and simulate a cohort of unrelated samples that has them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from tests.support.cohorts import create_carrier_calls, create_samples

SAMPLE_COUNT = 900
CHROMOSOME_ROWS = {"1": 0, "2": 1, "9": 8, "X": 22, "Y": 22}
"""The row of the predictions for each chromosome that has calls."""


def format_loco(ids, predictions):
    """Return the text of a `.loco` file with a line for each row of `predictions`."""
    lines = [["FID_IID", *ids]]
    lines += [[str(chrom), *(f"{value:g}" for value in row)] for chrom, row in enumerate(predictions, 1)]
    return "".join(" ".join(line) + " \n" for line in lines).replace(" nan", " NA")


def write_step_1(directory, ids, predictions):
    """Write a file for each trait in `predictions`, and a list with stale paths. Return the path of the list."""
    directory.mkdir(exist_ok=True)
    for number, values in enumerate(predictions.values(), 1):
        (directory / f"fit_{number}.loco").write_text(format_loco(ids, values))
    lines = [f"{trait} /old/run/fit_{number}.loco\n" for number, trait in enumerate(predictions, 1)]
    (path := directory / "fit_pred.list").write_text("".join(lines))
    return path


@dataclass(frozen=True)
class PolygenicCohort:
    """The traits `height` and `disease` have the same predictions, and the first 20 samples have none."""

    calls: pl.DataFrame
    samples: pl.DataFrame
    predictions: np.ndarray
    loco: Path


def simulate_polygenic_cohort(directory):
    """Simulate four deletions on each chromosome. The first on chromosome 2 raises both traits."""
    rng = np.random.default_rng(0)
    is_male, age = rng.random(SAMPLE_COUNT) < 0.5, rng.normal(size=SAMPLE_COUNT)
    components = rng.normal(size=(23, SAMPLE_COUNT)) * np.where(np.arange(23) % 22 < 9, 0.3, 0.1)[:, None]
    height, calls = components.sum(axis=0) + 0.3 * age + rng.normal(0, 0.7, SAMPLE_COUNT), []
    for chrom in CHROMOSOME_ROWS:
        for index in range(4):
            is_carrier = (rng.random(SAMPLE_COUNT) < 0.12) & (is_male | (chrom != "Y"))
            start = 10_000_001 + 1_000_000 * index
            calls.append(create_carrier_calls(np.flatnonzero(is_carrier), chrom, start, start + 50_000))
            height += is_carrier * ((chrom, index) == ("2", 0))
    sex = np.where(is_male, "male", "female")
    samples = create_samples(SAMPLE_COUNT, sex=sex, age=age, height=height, disease=height > 0.5)
    predictions = (components.sum(axis=0) - components).round(4)
    predictions[:, :20] = np.nan
    ids = ("0_" + samples["sample_id"])[10:].reverse()
    loco = write_step_1(directory, ids, dict.fromkeys(("height", "disease"), predictions[:, :9:-1]))
    return PolygenicCohort(pl.concat(calls), samples, predictions, loco)
