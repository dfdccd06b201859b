"""`list-carriers`: list the samples that carry a region, a gene, a recurrent CNV or a locus."""

import logging
from pathlib import Path

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.tabular.tsv import escape_formulas
from cnvscale.genome.intervals import CHROM_AS_NAME, format_region_column
from cnvscale.options.analysis import AnalysisOptions
from cnvscale.options.carriers import ListCarriersOptions
from cnvscale.options.models import COPY_NUMBER_TYPES
from cnvscale.options.qc import QcOptions
from cnvscale.pipeline.carriers import (
    describe_carriers,
    find_interval_carriers,
    find_recurrent_carriers,
    resolve_intervals,
)
from cnvscale.pipeline.cohort import load_cohort, validate_cohort_options
from cnvscale.pipeline.intervals import read_requested_genes
from cnvscale.pipeline.sample_table import open_sample_table
from cnvscale.store.files.local import open_atomic
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import ZERO_BASED_METADATA

log = logging.getLogger(__name__)

_COLUMNS = ("sample_id", "chrom", "start", "end", "type", "copy_number", "overlap", "call_count", "region", "name")
_LOCUS_COLUMNS = ("locus", "model", "analysis", "trait", "trait_value")


def run_command(options: ListCarriersOptions) -> pl.DataFrame:
    """Return the carriers, and write them to any `--out`."""
    if options.out and (options.out.is_dir() or (options.out.exists() and not options.overwrite)):
        raise InputError(f"{options.out} exists. Use another --out, or pass --overwrite to replace a file.")
    snapshot = Snapshot.open(options.cohort, "cohort")
    sample_columns = _read_sample_columns(snapshot, options)
    if options.results is None:
        carriers = _join_intervals(*_list_region_carriers(snapshot, options)).select(_COLUMNS)
    else:
        from cnvscale.pipeline.locus_carriers import iterate_locus_carriers  # It loads the readers of traits.

        frames = (_join_intervals(*tables) for tables in iterate_locus_carriers(snapshot, options))
        carriers = pl.concat(frame.select(*_COLUMNS, *_LOCUS_COLUMNS) for frame in frames)
    if sample_columns is not None:
        carriers = carriers.join(sample_columns, "sample_id", "left", suffix="_sample", maintain_order="left")
    log.info("Found %s carriers.", f"{carriers['sample_id'].n_unique():,}")
    if options.out:
        _write_carriers(carriers, options.out)
    return carriers


def _list_region_carriers(snapshot: Snapshot, options: ListCarriersOptions) -> tuple[pl.DataFrame, pl.DataFrame]:
    intervals = resolve_intervals(options, snapshot.build, read_requested_genes(options, snapshot.build))
    cohort_options = _convert_options(options, ("sex",))  # Every cohort has this column, and QC reads no trait.
    validate_cohort_options(snapshot, cohort_options)
    cohort = load_cohort(snapshot, cohort_options, *["copy_number"] * (options.type in COPY_NUMBER_TYPES))
    pairs = [
        find_interval_carriers(cohort, intervals.filter(is_recurrent=False), options.min_fraction),
        find_recurrent_carriers(cohort, intervals.filter("is_recurrent")),
    ]
    return intervals, describe_carriers(cohort, intervals, pl.concat(pairs))


def _convert_options(options: ListCarriersOptions, columns: tuple[str, ...]) -> AnalysisOptions:
    """Return the options of an analysis with the same QC and phenotypes, whose traits are `columns`."""
    values = {name: getattr(options, name) for name in (*QcOptions.model_fields, "phenotypes", "missing_values")}
    return AnalysisOptions.model_construct(**values, trait=columns)


def _read_sample_columns(snapshot: Snapshot, options: ListCarriersOptions) -> pl.DataFrame | None:
    if not (names := (*(options.trait if options.results is None else ()), *options.sample_columns)):
        return None
    table = open_sample_table(snapshot, _convert_options(options, names), lambda _: ())
    return pl.DataFrame(table.read_columns(list({"sample_id": True} | table.match_traits(names))))


def _join_intervals(intervals: pl.DataFrame, carriers: pl.DataFrame) -> pl.DataFrame:
    labels = intervals.with_columns(CHROM_AS_NAME).with_columns(region=format_region_column(), model="type")
    return carriers.join(labels.drop("chrom", "start", "end", "type", "exons"), "interval", maintain_order="left")


def _write_carriers(carriers: pl.DataFrame, path: Path) -> None:
    with open_atomic(path) as file:
        if (suffix := path.suffix.lower()) == ".parquet":
            carriers.write_parquet(file, metadata=ZERO_BASED_METADATA)
        else:
            rows = escape_formulas(carriers.lazy().with_columns(pl.col("start") + 1)).collect()
            rows.write_csv(file, separator="," if suffix == ".csv" else "\t")
    log.info("Wrote %s", path)
