"""Read new arrays and call them with a trained screen, in shards of samples."""

import logging
from functools import partial

import numpy as np
import polars as pl

from cnvscale.arrays import split_range
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.intensities import Intensities, read_intensities
from cnvscale.formats.samples.subsets import filter_intensities
from cnvscale.ingestion.withdrawal import get_withdrawn
from cnvscale.methods.bistream.model import INTENDED_USE, ScreenModel
from cnvscale.methods.bistream.signals import QcLimits
from cnvscale.options.screen import ScreenPredictOptions
from cnvscale.pipeline.subgroup import select_subgroup
from cnvscale.runtime.shards import Runtime
from cnvscale.runtime.training import select_shard_runtime
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import QC, SCREEN_CALLS, Tables

log = logging.getLogger(__name__)

_SHARD_SIZE = 256


def screen_arrays(
    model: ScreenModel, stores: list[Snapshot], options: ScreenPredictOptions, runtime: Runtime
) -> Tables:
    """Return the tables of `screen predict`, without the samples whose withdrawal any of `stores` records."""
    device, shard_runtime = select_shard_runtime(runtime, options.device)
    sources = expand_sources(options.intensities)
    arrays = read_intensities(sources, model.chrom, model.build_manifest(), model.channels, options)
    arrays = _exclude_withdrawn(arrays, stores)
    tables = {}
    recording_store = max(stores, key=lambda store: len(store.manifest.withdrawn))
    if (subgroup := select_subgroup(arrays.samples.to_frame("sample_id"), options, recording_store)) is not None:
        arrays, tables[QC] = filter_intensities(arrays, subgroup.is_selected), subgroup.build_qc_table()
    probe_count = (~np.isnan(arrays.values[:, 0])).any(axis=0).sum()
    if probe_count < model.probes.height / 2:
        raise InputError(
            f"--intensities has {probe_count:,} of the model's {model.probes.height:,} probes, such as "
            f"{format_values(model.probes['probe'][:2])}, so it is from another array. Train a screen on that array."
        )
    shards = split_range(len(arrays.samples), _SHARD_SIZE)
    batches = [
        (arrays.values[shard], arrays.baseline[shard], arrays.baseline_counts[shard], arrays.reference_values[shard])
        for shard in shards
    ]
    limits = QcLimits(options.max_noise, options.max_missing, options.max_contamination)
    call_batch = partial(ScreenModel.call_samples, device=device, limits=limits)
    calls = shard_runtime.map_shards(call_batch, model, batches, "Screening")
    rows = pl.concat(calls).with_columns(sample_id=arrays.samples, trait=pl.lit(model.trait), use=pl.lit(INTENDED_USE))
    return {SCREEN_CALLS: rows} | tables


def _exclude_withdrawn(arrays: Intensities, stores: list[Snapshot]) -> Intensities:
    withdrawn_ids = [sample_id for store in stores for sample_id in get_withdrawn(store).find_ids(arrays.samples)]
    if not withdrawn_ids:
        return arrays
    is_kept = ~arrays.samples.is_in(withdrawn_ids).to_numpy()
    if not is_kept.any():
        raise InputError("Every sample of --intensities has withdrawn.")
    log.info("Excluded %s withdrawn samples.", f"{(~is_kept).sum():,}")
    return filter_intensities(arrays, is_kept)
