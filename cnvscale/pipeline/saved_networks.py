"""Serialization of trained models as tables of numbers. Unlike a pickle, loading one runs no code."""

from collections.abc import Sequence

import polars as pl
import torch

from cnvscale.errors import InputError
from cnvscale.genome.intervals import CHROM_AS_INDEX
from cnvscale.locations import Location
from cnvscale.methods.workers import Weights
from cnvscale.store.provenance import compute_store_digest
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import DEEP_LOCI, Table


def encode_weights(weights: Weights) -> pl.DataFrame:
    """Return one row for each tensor, with its name, its shape and its values in row-major order."""
    shapes = pl.Series([list(tensor.shape) for tensor in weights.values()], dtype=pl.List(pl.Int64))
    values = pl.Series([tensor.flatten().numpy() for tensor in weights.values()], dtype=pl.List(pl.Float32))
    return pl.DataFrame({"tensor": list(weights), "shape": shapes, "values": values})


def decode_weights(rows: pl.DataFrame) -> Weights:
    """Invert `encode_weights`."""
    tensors = zip(rows["tensor"], rows["shape"], rows["values"], strict=True)
    return {name: torch.tensor(values.to_numpy()).reshape(shape.to_list()) for name, shape, values in tensors}


def read_model_table(results: Snapshot, table: Table, command: str) -> pl.DataFrame:
    """Read a table of a trained model. If it is absent, raise an `InputError` that names the training `command`."""
    if table.name not in results:
        raise InputError(f"{results.root} has no trained model (table {table.name}). Run `cnvscale {command}` first.")
    return results[table.name]


def read_pretrained_loci(stores: Sequence[Location | Snapshot], cohort: Snapshot) -> pl.DataFrame:
    """Return the lead segments of the CNVDeep models in `stores`, which must be of other cohorts."""
    frames = [DEEP_LOCI.build_frame([])]
    for results in (Snapshot.open(store, "results") for store in stores):
        frames.append(read_model_table(results, DEEP_LOCI, "deep"))
        if results.build != cohort.build:
            raise InputError(
                f"--pretrain-from {results.root} is on {results.build.name}, and the cohort is on {cohort.build.name}."
            )
        digests = {source.sha256 for run in results.manifest.runs if run.command == "deep" for source in run.inputs}
        if not digests.isdisjoint(map(compute_store_digest, cohort.iterate_commits())):
            raise InputError(
                f"--pretrain-from {results.root} was trained on this cohort, so it has seen the samples that would "
                "test it. Name its traits in --pretrain instead."
            )
    return pl.concat(frame.select(CHROM_AS_INDEX, "type", start="best_start", end="best_end") for frame in frames)
