"""Run the simulator of each `simulate --mode`, and write its tables."""

import json
import logging
from pathlib import Path

import polars as pl

from cnvscale import limits
from cnvscale.association.sample_columns import match_columns
from cnvscale.association.traits import read_case_status
from cnvscale.errors import InputError
from cnvscale.options.builds import validate_build
from cnvscale.options.simulate import SimulateOptions
from cnvscale.simulation.cohort import simulate_cohort
from cnvscale.simulation.expression import simulate_expression
from cnvscale.simulation.perturbed import perturb_cohort
from cnvscale.simulation.trisomy import simulate_trisomy
from cnvscale.store.checksums import compute_file_checksum
from cnvscale.store.files.local import open_atomic
from cnvscale.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_MAX_ARRAY_COUNT = 20_000
_MARKER = "simulated.json"


def simulate_tables(options: SimulateOptions) -> dict[str, pl.DataFrame]:
    """Validate the size or the source of the simulation, and return its tables by name."""
    count, seed = options.people, options.seed
    if options.mode == "cohort":
        limits.validate_cohort_size(limits.MAX_CALL_COUNT, round(count * options.calls_per_person), "calls")
        return simulate_cohort(options, seed)
    if options.mode == "expression":
        if (size := count * max(options.cnv_features, options.gene_features)) > limits.MAX_MATRIX_SIZE:
            raise InputError(
                f"Matrix size {size:,} exceeds the maximum of {limits.MAX_MATRIX_SIZE:,} values. "
                "Reduce --people, --cnv-features or --gene-features."
            )
        return simulate_expression(count, options.cnv_features, options.gene_features, seed)
    if options.mode == "trisomy":
        if count > _MAX_ARRAY_COUNT:
            raise InputError(f"--people {count} exceeds the maximum of {_MAX_ARRAY_COUNT:,} arrays. Use several seeds.")
        return simulate_trisomy(count, options.mosaic_fraction, options.array_noise, options.batch_shift, seed)
    if options.source is None:
        raise InputError("--mode perturbed requires --source, the cohort to perturb.")
    cohort = Snapshot.open(options.source, "cohort")
    validate_build(options, cohort.build)
    samples = cohort.samples
    trait = next(iter(match_columns([options.source_trait], samples.columns, "trait")))
    return perturb_cohort(samples, cohort.calls, read_case_status(samples[trait]).values, cohort.build, seed)


def write_simulated_tables(
    tables: dict[str, pl.DataFrame], directory: Path, extension: str, settings: dict[str, object]
) -> None:
    """Write each table as `tsv` or `parquet`, and a marker file with `settings` and each file's checksum.

    An existing file is overwritten only if it matches its checksum, so a user's edits are never lost.
    """
    paths = {name: directory / f"{name}.{extension}" for name in tables}
    checksums = _read_checksums(directory / _MARKER)
    for path in paths.values():
        if path.exists() and compute_file_checksum(path) != checksums.get(path.name):
            raise InputError(f"{path} was not simulated, or has changed since. Delete it, or use another directory.")
    for name, path in paths.items():
        rows = tables[name]
        if name in ("calls", "truth") and "start" in rows:  # Files are 1-based, like most callers' output.
            rows = rows.with_columns(pl.col("start") + 1)
        with open_atomic(path) as file:
            if extension == "parquet":
                rows.write_parquet(file)
            else:
                rows.write_csv(file, separator="\t")
        checksums[path.name] = compute_file_checksum(path)
        with open_atomic(directory / _MARKER) as file:
            file.write(json.dumps(settings | {"checksums": checksums}, indent=1).encode())
        log.info("Wrote %s simulated rows to %s", f"{rows.height:,}", path)


def _read_checksums(marker: Path) -> dict[str, str]:
    try:
        return dict(json.loads(marker.read_bytes())["checksums"])
    except FileNotFoundError, KeyError, TypeError, ValueError:
        return {}
