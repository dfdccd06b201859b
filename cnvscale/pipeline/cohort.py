"""Load a cohort for an analysis: its samples in ID order, and the calls that pass QC."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask, initialize_numba
from cnvscale.association.phenotypes import SampleDesign
from cnvscale.association.sample_burden import count_by_sample
from cnvscale.association.sample_columns import match_columns
from cnvscale.errors import InputError
from cnvscale.formats.calls.copies import NEUTRAL
from cnvscale.formats.reference.regions import read_region_sources
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.tabular.values import to_text
from cnvscale.genome.intervals import CHROM_AS_INDEX, IS_DUPLICATION
from cnvscale.genome.ploidy import encode_sex
from cnvscale.options.analysis import AnalysisOptions
from cnvscale.options.builds import validate_build
from cnvscale.options.ingest import IngestOptions
from cnvscale.options.learning import ScoreOptions
from cnvscale.options.paths import PathsOptions
from cnvscale.options.qc import DEFAULT_MAX_MISSING, QcOptions
from cnvscale.pipeline.sample_table import SampleTable, open_sample_table
from cnvscale.qc.assays import parse_assay_masks
from cnvscale.qc.copy_changes import count_copy_numbers, find_copy_changes
from cnvscale.qc.steps import QcFiles, QcResult, build_qc_table, find_metric_columns, get_required_columns, run_qc
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import CALLS, ERASED, INTAKE, MISSING_GENOTYPES, MISSING_RUNS, REPLACED, STORED, Table
from cnvscale.tables.headings import find_parent_columns

if TYPE_CHECKING:
    from cnvscale.pipeline.subgroup import Subgroup

type CohortOptions = AnalysisOptions | ScoreOptions | PathsOptions


@dataclass(frozen=True)
class Cohort:
    """A cohort in memory, after QC."""

    snapshot: Snapshot
    table: SampleTable
    """The samples of the subgroup, if there is one, including those that QC removed."""
    calls: pl.DataFrame
    """`sample_index` (a row of `samples`), `chrom` (an index), `start`, `end` and `duplication`."""
    missing_runs: pl.DataFrame
    """The intervals on which a sample's genotype of one type is unknown, with the same five columns."""
    call_counts: Ints
    """Each sample's number of calls before QC."""
    design: SampleDesign
    """With all samples in one stratum."""
    qc: pl.DataFrame
    copy_changes: pl.DataFrame | None = None
    """The intervals within `calls` on which the copy number differs from the expected one by 2 or more, or is 0.

    They have the five columns of `calls`, the signed `copy_change` and `has_no_copy`, and those of a sample may
    overlap. Elsewhere a call differs by one copy. None unless the column `copy_number` was requested.
    """
    copy_number_counts: dict[str, tuple[int, int]] | None = None
    """For DEL and DUP, the numbers of stored calls that pass QC with and without a copy number. None likewise."""

    @property
    def samples(self) -> pl.DataFrame:
        """The sample columns that the run needs, other than traits."""
        return self.table.samples


def open_cohort(options: AnalysisOptions) -> Snapshot:
    """Open the named cohort, or ingest `--calls` into a temporary one."""
    if (options.cohort is None) == (not options.calls):
        raise InputError("Name either a cohort, or --calls with --samples and --build.")
    if options.cohort is None:
        from cnvscale.ingestion.ingest import ingest_batch  # The readers take 0.1 s to import.

        inputs = {name: getattr(options, name) for name in ("calls", "samples", "build", "threads")}
        return ingest_batch(IngestOptions.from_keywords(**inputs))
    if isinstance(options.cohort, pl.DataFrame):
        raise InputError("Pass data frames by name, as in calls=calls, samples=samples, build='GRCh37'.")
    return Snapshot.open(options.cohort, "cohort")


def validate_cohort_options(snapshot: Snapshot, options: QcOptions) -> None:
    """Raise for options that contradict the cohort or cannot apply to it."""
    validate_build(options, snapshot.build)
    # A fully genotyped VCF stores no missing genotypes, but its non-carriers are counted in the intake table.
    if options.max_missing in (None, DEFAULT_MAX_MISSING) or {MISSING_GENOTYPES.name, MISSING_RUNS.name} & {*snapshot}:
        return
    if NEUTRAL not in snapshot[INTAKE.name]["outcome"]:
        options.reject_options(["max_missing"], "the genotypes of non-carriers", "ingest a jointly genotyped VCF")


def load_cohort(
    snapshot: Snapshot, options: CohortOptions, *call_columns: str, subgroup: Subgroup | None = None
) -> Cohort:
    """Read the cohort, restrict it to the subgroup, and run QC.

    `call_columns` are further columns of the calls to load. `subgroup` is for a caller that has already selected it.
    """
    if not snapshot.count_rows(CALLS.name):
        raise InputError("The cohort has no calls. Add some with `cnvscale ingest`.")
    qc_columns = get_required_columns(options)
    with ThreadPoolExecutor(options.threads or os.process_cpu_count()) as pool:
        pool.submit(initialize_numba)
        table, subgroup = open_samples(snapshot, options, subgroup)
        samples = table.samples
        sample_index = SampleIndex.from_ids(samples["sample_id"])
        calls = _read_intervals(snapshot, CALLS, [*qc_columns, *call_columns], sample_index, pool)
        runs = _read_intervals(snapshot, MISSING_RUNS, qc_columns, sample_index, pool)
    call_counts = count_by_sample(calls, samples.height)
    # Two selected samples can be related through one that is not, so kinship is read for the whole cohort.
    pairs, steps = load_kinship(samples, sample_index, options, snapshot), _list_intake_steps(snapshot, samples.height)
    if subgroup is not None:
        steps += subgroup.count_steps(call_counts)
        is_selected = subgroup.is_selected
        table, call_counts = table.select_samples(is_selected), call_counts[is_selected]
        samples = table.samples
        if not call_counts.any():
            raise InputError(f"None of the {samples.height:,} samples after {steps[-1][0]} has a call. Select more.")
        calls, runs = (_select_samples(rows, is_selected, "sample_index") for rows in (calls, runs))
        pairs = None if pairs is None else _select_samples(pairs, is_selected, "first", "second")
    assayed = parse_assay_masks(samples).to_numpy()
    result = QcResult(np.ones(samples.height, np.bool_), calls, runs)
    files = _read_qc_files(options, snapshot)
    run_qc(samples, result, assayed, options, files)
    families = None
    if pairs is not None:
        from cnvscale.pipeline.relatives import select_relatives

        families, removal = select_relatives(table, pairs, result.is_retained & (assayed != 0), options)
        if removal:
            result.filter_samples(removal.step, ~removal.is_removed)
    sex = samples.select(encode_sex(pl.col("sex"))).to_series().to_numpy()
    design = SampleDesign(np.zeros(samples.height, np.int32), sex, np.where(result.is_retained, assayed, 0), families)
    runs = result.missing_runs.drop("failed", strict=False)
    copy_changes, copy_number_counts = None, None
    if "copy_number" in call_columns:
        fragments = result.get_fragments()
        copy_changes = find_copy_changes(fragments, sex, snapshot.build)
        copy_number_counts = count_copy_numbers(fragments)
    calls, qc = result.calls.drop("copy_number", strict=False), build_qc_table(steps + result.steps)
    return Cohort(snapshot, table, calls, runs, call_counts, design, qc, copy_changes, copy_number_counts)


def open_samples(
    snapshot: Snapshot, options: CohortOptions, subgroup: Subgroup | None = None
) -> tuple[SampleTable, Subgroup | None]:
    """Return the table of all samples, and `subgroup` or else the one that the options select."""
    selects_subgroup = subgroup is None and options.has_subgroup
    table = open_sample_table(snapshot, options, partial(_find_columns, options, selects_subgroup))
    if selects_subgroup:
        from cnvscale.pipeline.subgroup import select_subgroup

        subgroup = select_subgroup(table.samples, options, snapshot)
    return table, subgroup


def _find_columns(options: CohortOptions, selects_subgroup: bool, columns: list[str]) -> list[str]:
    """Return the sample columns that QC, `--family` and `--where` read."""
    names = find_metric_columns(columns)
    if (family := getattr(options, "family", None)) and family.lower() != "none":
        names += match_columns([family], columns, "family")
    if selects_subgroup:
        from cnvscale.pipeline.subgroup import parse_conditions

        names += [name for condition in parse_conditions(options, columns) for name in condition.columns]
    return names


def _select_samples(rows: pl.DataFrame, is_selected: Mask, *index_columns: str) -> pl.DataFrame:
    """Keep the rows whose samples are all selected, and renumber those samples."""
    new_indices = np.cumsum(is_selected, dtype=np.int32) - 1
    for name in index_columns:
        rows = rows.filter(is_selected[rows[name].to_numpy()])
        rows = rows.with_columns(pl.Series(name, new_indices[rows[name].to_numpy()]))
    return rows


def load_kinship(
    samples: pl.DataFrame, sample_index: SampleIndex, options: QcOptions, snapshot: Snapshot | None
) -> pl.DataFrame | None:
    """Return the related pairs of `samples`, or None if they are ignored or there is no source of kinship."""
    if options.relatives_mode == "ignore":
        return None
    column_pairs = [
        columns
        for columns in (find_parent_columns(samples.columns) if options.uses_pedigree else [])
        if any((to_text(samples[name]) != "0").any() for name in columns.values())
    ]
    pairs = None
    if column_pairs or options.kinship:
        from cnvscale.formats.samples.withdrawn import WithdrawnIds  # Most cohorts need none of these imports.
        from cnvscale.pipeline.relatives import read_kinship

        withdrawn = WithdrawnIds.from_manifest(None if snapshot is None else snapshot.manifest)
        pairs = read_kinship(samples, sample_index, column_pairs, options, withdrawn)
    if pairs is None:
        remedy = "pass --kinship. The sample table has no parent IDs under a heading such as father_id or PAT"
        options.reject_options(["relatives", "max_kinship"], "a source of kinship", remedy)
    return pairs


def _read_intervals(
    snapshot: Snapshot, table: Table, extra_columns: list[str], sample_index: SampleIndex, pool: ThreadPoolExecutor
) -> pl.DataFrame:
    """Read the calls or the missing runs, with those of `extra_columns` that the table has. `filter` is `failed`."""
    # In the scan, each chunk is narrowed as it is decoded, and the text columns are never held whole.
    columns = [pl.col("sample_id"), CHROM_AS_INDEX, pl.col("start", "end").cast(pl.Int32), IS_DUPLICATION]
    for name in (name for name in extra_columns if name in table.schema):
        columns.append(pl.col(name).is_not_null().alias("failed") if name == "filter" else pl.col(name))

    def index_samples(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(sample_index=sample_index.get_indices(rows["sample_id"])).drop("sample_id")

    if not (parts := snapshot.manifest.tables.get(table.name)):
        return index_samples(pl.DataFrame(schema=table.schema).select(columns))
    return pl.concat(pool.map(lambda part: index_samples(snapshot.read_part(part, columns)), parts), rechunk=True)


def _read_qc_files(options: QcOptions, snapshot: Snapshot) -> QcFiles:
    def read_intervals(sources: Sequence[object], use_names: bool) -> pl.DataFrame | None:
        return read_region_sources(sources, snapshot.build, use_names=use_names) if sources else None

    missing_genotypes = None
    if MISSING_GENOTYPES.name in snapshot:
        missing_genotypes = snapshot[MISSING_GENOTYPES.name].with_columns(CHROM_AS_INDEX, IS_DUPLICATION)
    # DUP in a blacklist's names usually means the reference's own duplications, which disturb both types.
    blacklist, spared_regions = read_intervals(options.blacklist, False), read_intervals(options.spare, True)
    return QcFiles(blacklist, spared_regions, missing_genotypes)


def _list_intake_steps(snapshot: Snapshot, sample_count: int) -> list[tuple[str, int, int]]:
    outcomes = dict(snapshot[INTAKE.name].group_by("outcome").agg(pl.sum("rows")).sort("outcome").iter_rows())
    row_count = sum(count for outcome, count in outcomes.items() if outcome not in (REPLACED, ERASED))
    steps = [("rows read", sample_count, row_count)]
    for outcome, count in outcomes.items():
        if outcome != STORED:
            steps.append((outcome, sample_count, row_count := row_count - count))
    return steps
