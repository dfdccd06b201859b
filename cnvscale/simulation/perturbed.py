"""CNVDeep's synthetic data (its equations 1 to 4): a cohort subsample with random types and shifted breakpoints."""

import numpy as np
import polars as pl

from cnvscale.arrays import Floats
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES

_MAX_CASE_COUNT, _MAX_CONTROL_COUNT = 25_000, 20_000
_SHIFT = 10_000


def perturb_cohort(
    samples: pl.DataFrame, calls: pl.DataFrame, outcome: Floats, build: Build, seed: int
) -> dict[str, pl.DataFrame]:
    """Return the tables `calls` and `samples`. `outcome` is 1 for a case and 0 for a control.

    Samples get new IDs, but their calls stay close to the originals, so the result is not anonymous.
    """
    rng = np.random.default_rng(seed)
    cases = rng.permutation(np.flatnonzero(outcome == 1))[:_MAX_CASE_COUNT]
    controls = rng.permutation(np.flatnonzero(outcome == 0))[:_MAX_CONTROL_COUNT]
    selected = rng.permutation(np.concatenate([cases, controls]))
    new_id = pl.format("sim{}", pl.int_range(1, pl.len() + 1))
    subsample = samples[selected].select("sample_id", "sex", disease=outcome[selected].astype(np.int8), new_id=new_id)
    calls = calls.join(subsample, "sample_id").sort("new_id", "chrom", "start", "end")
    length = pl.col("chrom").replace_strict(CHROMOSOMES, build.lengths, return_dtype=pl.Int64)
    shifts = _SHIFT * rng.integers(-1, 2, (2, calls.height))
    shifted = calls.select(
        sample_id="new_id",
        chrom="chrom",
        start=(pl.col("start") + shifts[0]).clip(0),
        end=(pl.col("end") + shifts[1]).clip(None, length),
        type=pl.Series(["DEL", "DUP"]).gather(rng.integers(0, 2, calls.height)),
    ).filter(pl.col("start") < pl.col("end"))
    # A sample's calls must not overlap, so clip each start to the maximum end of the preceding calls.
    shifted = shifted.sort("sample_id", "chrom", "start", maintain_order=True).with_columns(
        start=pl.max_horizontal("start", pl.col("end").cum_max().shift().over("sample_id", "chrom"))
    )
    return {
        "calls": shifted.filter(pl.col("start") < pl.col("end")),
        "samples": subsample.select(pl.col("new_id").alias("sample_id"), "sex", "disease"),
    }
