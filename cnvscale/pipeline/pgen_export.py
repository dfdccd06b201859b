"""`export --format pgen`: write a cohort's CNVs, phenotypes and covariates for PLINK 2, REGENIE and SAIGE."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.pgen import build_sample_rows, build_variant_rows, write_pgen, write_pvar, write_rows
from cnvscale.genome.chromosomes import X
from cnvscale.options.analysis import ScanOptions
from cnvscale.options.export import ExportOptions
from cnvscale.options.models import COPY_NUMBER_TYPES
from cnvscale.options.pgen import PgenPhenotypeOptions
from cnvscale.options.qc import QcOptions
from cnvscale.options.survival import SurvivalOptions
from cnvscale.pipeline.cohort import load_cohort, validate_cohort_options
from cnvscale.pipeline.pgen_phenotypes import PhenotypeTables
from cnvscale.pipeline.pgen_variants import VariantSelection
from cnvscale.pipeline.traits import TraitPlan
from cnvscale.reporting.result_selection import validate_new_files
from cnvscale.runtime.factory import open_runtime
from cnvscale.store.files.local import Permissions, create_directory, open_atomic
from cnvscale.store.snapshot import Snapshot

log = logging.getLogger(__name__)

_PREFIX = "cnvs"
_FILE_NAME = re.compile(
    rf"{_PREFIX}\.(pgen|pvar|psam|((binary|quantitative|survival)(_\d+)?|covariates|renamed_samples)\.tsv)"
)


def export_files(options: ExportOptions) -> dict[str, Path]:
    """Write the fileset to `options.out`, and return its paths by file name."""
    snapshot, scan_options = _open_cohort(options), _to_scan_options(options)
    if any(path.is_file() for path in (options.out, *options.out.parents)):
        raise InputError(f"--out must be a directory, but {options.out} or one of its parents is a file.")
    validate_new_files(_list_exported_files(options.out), options.overwrite)
    validate_cohort_options(snapshot, scan_options)
    selection = VariantSelection.from_options(options, snapshot.build)
    with open_runtime(scan_options, force_local=True) as runtime:
        cohort = load_cohort(snapshot, scan_options, *["copy_number"] * bool(COPY_NUMBER_TYPES & set(selection.types)))
        phenotypes = (
            PhenotypeTables(TraitPlan.from_cohort(cohort, scan_options), cohort.table) if options.trait else None
        )
        is_included = phenotypes.is_included if phenotypes else cohort.design.assayed != 0
        variant_sets = selection.build_variants(cohort, is_included, runtime)
    if not variant_sets:
        raise InputError(
            f"None of the selected {'recurrent CNVs' if selection.definitions else 'variants'} has a carrier among the "
            f"{is_included.sum():,} samples after QC. Select others with --segments, --genes, --regions or --results."
        )
    variants, selected_samples = build_variant_rows(variant_sets, snapshot.build), cohort.samples.filter(is_included)
    samples = build_sample_rows(selected_samples)
    renamed = selected_samples.select("sample_id", samples["IID"]).filter(pl.col("sample_id") != pl.col("IID"))
    with _stage_files(options.out) as open_file:
        with open_file("pgen") as file:
            matrices = {each.chrom: each.matrix for each in variant_sets}
            scales = write_pgen(file.name, variants, matrices, cohort.design, is_included)
        with open_file("pvar") as file:
            write_pvar(file, variants, scales, snapshot.build)
        with open_file("psam") as file:
            write_rows(file, samples.rename({"FID": "#FID"}))
        if renamed.height:
            with open_file("renamed_samples.tsv") as file:
                renamed.write_csv(file, separator="\t")
        for name, columns in _iterate_tables(phenotypes, X in matrices) if phenotypes else ():
            with open_file(f"{name}.tsv") as file:
                write_rows(file, samples.drop("SEX").hstack(columns))
    paths = {path.name: path for path in _list_exported_files(options.out)}
    _log_export(options, selection, variants, samples.height, renamed.height)
    log.info("Wrote %s to %s", ", ".join(paths), options.out)
    return paths


def _open_cohort(options: ExportOptions) -> Snapshot:
    snapshot = Snapshot.open(options.store)
    if snapshot.manifest.kind != "cohort":
        raise InputError(
            f"--format pgen needs the genotypes of a cohort, and {snapshot.root} is a results store. For its loci, "
            f"run `cnvscale export COHORT --format pgen --results {snapshot.root}`."
        )
    return snapshot


def _to_scan_options(options: ExportOptions) -> ScanOptions:
    """Return the options of a scan with the same samples, QC, traits and covariates."""
    names = [name for model in (QcOptions, SurvivalOptions, PgenPhenotypeOptions) for name in model.model_fields]
    values = {name: getattr(options, name) for name in (*names, "threads") if not options.has_default(name)}
    if options.relatives_mode != "remove":
        values["relatives"] = "ignore"  # The other tools model relatives themselves.
    # A scan requires a trait, and an export does not.
    return ScanOptions.from_keywords(**values, trait="*").model_copy(update={"trait": options.trait})


def _iterate_tables(phenotypes: PhenotypeTables, has_x_variants: bool) -> Iterator[tuple[str, pl.DataFrame]]:
    yield from phenotypes.iterate_traits()
    if (covariates := phenotypes.build_covariates(has_x_variants)).width:
        yield "covariates", covariates


def _list_exported_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob(f"{_PREFIX}.*") if _FILE_NAME.fullmatch(path.name))


@contextmanager
def _stage_files(directory: Path) -> Iterator[Callable[[str], AbstractContextManager[BinaryIO]]]:
    """Yield a function that opens a file by suffix. The files replace an earlier export once all are complete."""
    is_new = not directory.exists()
    create_directory(directory)
    try:
        with TemporaryDirectory(prefix=f".{_PREFIX}-", dir=directory) as staging_directory:

            def open_file(suffix: str) -> AbstractContextManager[BinaryIO]:
                path = directory / f"{_PREFIX}.{suffix}"
                permissions = Permissions.from_file(path) if path.is_file() else None
                return open_atomic(Path(staging_directory, path.name), permissions)

            yield open_file
            for path in _list_exported_files(directory):  # A stale file could hold a withdrawn sample.
                path.unlink()
            for path in _list_exported_files(Path(staging_directory)):
                path.replace(directory / path.name)
    finally:
        if is_new:
            with suppress(OSError):
                directory.rmdir()  # This succeeds only after an error, when it is empty.


def _log_export(
    options: ExportOptions, selection: VariantSelection, variants: pl.DataFrame, sample_count: int, renamed_count: int
) -> None:
    unit = "recurrent CNVs" if selection.definitions else "segments" if selection.intervals is None else "variants"
    log.info(f"Exported {variants.height:,} {unit} with a carrier, in {sample_count:,} samples.")
    if options.recurrent and (absent := [name for name in selection.cnv_names if name not in variants["name"]]):
        log.warning("Omitted, as they have no carrier: %s.", format_values(absent))
    if renamed_count:
        log.warning(f"{renamed_count:,} sample IDs are invalid in PLINK's format. See {_PREFIX}.renamed_samples.tsv.")
    if options.entry_time:
        log.warning(
            "REGENIE has no delayed entry, so each time is the duration from --entry-time to --exit-time. A scan "
            "uses the time scale of those columns, so its model differs."
        )
