"""Resample a trait over the scans of its chromosomes, for the family-wise correction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cnvscale.association.loco import get_shared_models
from cnvscale.association.models.valued import adapt_model
from cnvscale.association.resampling.family_wise import (
    MinPCorrection,
    Resampler,
    ResamplingModel,
    derive_entropy,
    plan_blocks,
)
from cnvscale.association.scan import ChromosomeScan
from cnvscale.association.statistics import VariantStatistics
from cnvscale.pipeline.scan import ChromosomeModels
from cnvscale.runtime.shards import InlineRuntime, Runtime


def resample_trait(
    name: str, models: ChromosomeModels, scans: list[ChromosomeScan], resample_count: int, seed: int, runtime: Runtime
) -> MinPCorrection:
    """Return the correction from the minimum p of each resample of a trait.

    LOCO models differ by one chromosome's part of the prediction, which barely changes the distribution of the minimum.
    So the chromosomes of one model key are resampled together, under their shared model.
    """
    scans, shared_models = [scan for scan in scans if len(scan.log_p)], get_shared_models(models)
    has_loco = shared_models is not models
    tests = [adapt_model(shared_models[scan.variants.chrom], scan.variants.matrix) for scan in scans]
    is_costly = has_loco or any(len(test.resampling_models) > 1 for test in tests)
    splits = (runtime if is_costly else InlineRuntime()).map_shards(
        _split_statistics, (shared_models, has_loco), scans, f"Preparing to resample {name}"
    )
    by_model: dict[ResamplingModel[Any], list[VariantStatistics]] = {}
    for test, parts in zip(tests, splits, strict=True):
        for model, statistics in zip(test.resampling_models, parts, strict=True):
            if statistics.matrix.variant_count:
                by_model.setdefault(model, []).append(statistics)
    groups = sorted(by_model.items(), key=lambda group: group[0].resample_key)
    resampler = Resampler.from_trial_block(groups, derive_entropy(seed, name), resample_count, runtime.map_in_process)
    shards = plan_blocks(resample_count)
    blocks = runtime.map_resumable_shards(Resampler.resample_blocks, resampler, shards, f"Resampling {name}")
    return MinPCorrection(np.sort(np.concatenate(list(blocks))[:resample_count]))


def _split_statistics(shared: tuple[ChromosomeModels, bool], scan: ChromosomeScan) -> Sequence[VariantStatistics]:
    models, has_loco = shared
    model = adapt_model(models[scan.variants.chrom], scan.variants.matrix)
    return model.split_statistics(model.compute_scores(scan.variants.matrix) if has_loco else scan.statistics)
