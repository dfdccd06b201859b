"""The QC steps in their conventional order, with the sample and call counts after each."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.errors import InputError
from cnvscale.genome.chromosomes import CHROMOSOMES, Y
from cnvscale.genome.intervals import count_covered_bases
from cnvscale.options.base import format_flag
from cnvscale.options.qc import DEFAULT_MAX_MISSING, QcOptions
from cnvscale.qc.fragments import join_fragments, select_fragments
from cnvscale.qc.frequency import CarrierCounter
from cnvscale.qc.missing import CNV_KEY, count_missing_runs, get_missing_counts, select_poorly_genotyped_cnvs
from cnvscale.tables.headings import normalize_column_name

log = logging.getLogger(__name__)

_METRICS = {"max_lrr_sd": ("LRR_SD",), "max_baf_drift": ("BAF_drift",), "max_waviness": ("WF", "waviness", "GCWF")}
"""For each option, the accepted names of the sample column that it limits."""
_LENGTH = pl.col("end") - pl.col("start")


@dataclass(frozen=True)
class QcFiles:
    """The parsed tables that QC uses beside the samples and calls. Each is None if absent."""

    blacklist: pl.DataFrame | None
    spared_regions: pl.DataFrame | None
    missing_genotypes: pl.DataFrame | None
    """The counts of the ingest batches that stored no missing runs."""


@dataclass
class QcResult:
    """The samples, calls and missing runs that pass the steps applied so far."""

    is_retained: Mask
    calls: pl.DataFrame
    missing_runs: pl.DataFrame
    steps: list[tuple[str, int, int]] = field(default_factory=list)
    """Each step's label, and the sample and call counts after it."""
    fragments: pl.DataFrame | None = None
    """The calls before they were joined, if they were and have a `copy_number`, which a joined call does not."""

    def get_fragments(self) -> pl.DataFrame:
        """Return the stored calls that `calls` consist of, with their `copy_number`."""
        if self.fragments is None:
            return self.calls
        return select_fragments(self.fragments, self.calls, _get_key_flags(self.calls))

    def filter_samples(self, step: str, passes: Mask) -> None:
        """Remove the samples that do not pass `step`, and their calls and missing runs."""
        self.is_retained = self.is_retained & passes
        self.filter_calls(step, self.is_retained[self.calls["sample_index"].to_numpy()])
        self.missing_runs = self.missing_runs.filter(self.is_retained[self.missing_runs["sample_index"].to_numpy()])

    def filter_cnvs(self, step: str, passes: pl.Expr | Callable[[pl.DataFrame], Mask]) -> None:
        """Remove the calls and missing runs that do not pass `step`: such a run cannot hide a call that passes."""
        runs = self.missing_runs
        if isinstance(passes, pl.Expr):
            self.filter_calls(step, passes)
            self.missing_runs = runs.filter(passes)
            return
        self.filter_calls(step, passes(self.calls))
        if (cnvs := runs.select(CNV_KEY).unique()).height:
            self.missing_runs = runs.join(cnvs.filter(passes(cnvs)), CNV_KEY, "semi", maintain_order="left")

    def filter_calls(self, step: str, passes: pl.Expr | Mask) -> None:
        """Remove the calls that do not pass `step`."""
        self.record_step(step, self.calls.filter(passes))

    def record_step(self, step: str, calls: pl.DataFrame) -> None:
        """Replace the calls with the output of `step`, which must not be empty."""
        if calls.is_empty():
            count = self.calls.height
            raise InputError(f"No call is left after {step}, which removed the last {count:,}. Relax that filter.")
        self.calls = calls
        self.steps.append((step, int(self.is_retained.sum()), calls.height))


def build_qc_table(steps: Sequence[tuple[str, int, int | None]]) -> pl.DataFrame:
    """Return the rows of `qc` from each step's label and the sample and call counts after it."""
    table = pl.DataFrame(steps, {"step": pl.String, "people": pl.Int64, "calls": pl.Int64}, orient="row")
    counts = pl.col("people", "calls")
    return table.with_columns((counts.shift().fill_null(counts) - counts).name.suffix("_removed"))


def get_required_columns(options: QcOptions) -> list[str]:
    """Return the columns of the calls that QC reads in addition to the sample, interval and type."""
    limits = options.apply_preset()
    usage = {"probes": limits.min_probes, "quality": limits.min_quality is not None, "filter": limits.pass_only}
    return [column for column, is_used in usage.items() if is_used]


def run_qc(samples: pl.DataFrame, result: QcResult, masks: Ints, options: QcOptions, files: QcFiles) -> None:
    """Apply to `result` every QC step that `options` enables. `masks` holds each sample's assay mask."""
    limits = options.apply_preset()
    _apply_sample_limits(result, samples, limits, options)
    masks = np.where(result.is_retained, masks, 0)
    sample_counts, missing_counts = _count_denominators(samples, masks, result.missing_runs)
    unfiltered_calls = result.calls
    _apply_missing_limit(result, files.missing_genotypes, sample_counts, missing_counts, limits)
    is_complete = result.calls.height == unfiltered_calls.height
    # The frequency step counts calls as carriers, so each sample's overlapping calls must be joined before it.
    gap = limits.join_gap or 0
    if limits.join_gap is not None or limits.max_frequency is not None:
        result.fragments = result.calls if "copy_number" in result.calls else None
        calls = result.calls.drop("copy_number", strict=False)
        result.record_step(f"--join-gap {gap:g}", join_fragments(calls, gap, _get_key_flags(calls)))
    # Carriers are counted before the call filters, which can leave few of a common CNV's calls.
    call_sets = [result.calls.filter(~pl.col("failed")) if limits.pass_only else result.calls]
    if limits.max_frequency is not None and not (is_complete and call_sets[0].height == result.calls.height):
        call_sets.append(join_fragments(unfiltered_calls.select("sample_index", *CNV_KEY), gap))
    _apply_call_limits(result, limits, options)
    if (blacklist := files.blacklist) is not None:
        result.filter_cnvs("--blacklist", lambda cnvs: ~_is_blacklisted(cnvs, blacklist, files.spared_regions))
    if (max_frequency := limits.max_frequency) is not None:
        counter = CarrierCounter(call_sets, sample_counts, missing_counts)
        step = _format_step(limits, "max_frequency")
        result.filter_cnvs(step, lambda cnvs: ~counter.find_common_cnvs(cnvs, max_frequency))


def _get_key_flags(calls: pl.DataFrame) -> tuple[str, ...]:
    """Return the flags that keep fragments apart. `failed` is loaded only for `--pass-only`."""
    return ("failed",) if "failed" in calls else ()


def _count_denominators(samples: pl.DataFrame, masks: Ints, runs: pl.DataFrame) -> tuple[Ints, pl.DataFrame]:
    """Return the number of assayed samples on each chromosome (on Y, males), and of those missing at each CNV."""
    is_male = (samples["sex"] == "male").fill_null(False).to_numpy()
    masks = np.where(is_male, masks, masks & ~(1 << Y))
    sample_counts = np.array([np.count_nonzero(masks & 1 << chrom) for chrom in range(len(CHROMOSOMES))])
    is_counted = masks[runs["sample_index"].to_numpy()] >> runs["chrom"].to_numpy() & 1 == 1
    return sample_counts, count_missing_runs(runs.filter(is_counted))


def _apply_missing_limit(
    result: QcResult,
    batch_counts: pl.DataFrame | None,
    sample_counts: Ints,
    run_counts: pl.DataFrame,
    limits: QcOptions,
) -> None:
    """Remove poorly genotyped CNVs: on request, or by default if the store has only `batch_counts`, and no IDs."""
    tables = [] if batch_counts is None else [batch_counts]
    if run_counts.height and limits.max_missing is not None:
        tables.append(run_counts.with_columns(delivered_people=sample_counts[run_counts["chrom"].to_numpy()]))
    if not tables:
        return
    max_missing = DEFAULT_MAX_MISSING if limits.max_missing is None else limits.max_missing
    failed_cnvs = select_poorly_genotyped_cnvs(pl.concat(tables, how="diagonal_relaxed"), max_missing)
    call_count, step = result.calls.height, f"--max-missing {max_missing:.10g}"
    result.filter_cnvs(step, lambda cnvs: get_missing_counts(cnvs, failed_cnvs) == 0)
    if count := call_count - result.calls.height:
        problem = f"Excluded {count:,} calls of CNVs with too many missing genotypes ({step})."
        remedy = " To test them in the genotyped samples, ingest the cohort's VCFs again with --replace."
        log.warning(problem + remedy * (limits.max_missing is None))


def _format_step(limits: QcOptions, name: str) -> str:
    return f"{format_flag(name)} {getattr(limits, name):.10g}"


def _report_missing_data(name: str, reason: str, explicit_options: QcOptions) -> None:
    """Warn if the limit `name` comes from a preset, and raise if the user set it."""
    if getattr(explicit_options, name):
        raise InputError(f"{format_flag(name)} cannot be applied, because {reason}. Remove the option.")
    log.warning("Skipped %s, because %s.", format_flag(name), reason)


def find_metric_columns(columns: list[str]) -> list[str]:
    """Return the sample columns that a limit such as `--max-lrr-sd` can apply to."""
    keys = {normalize_column_name(alias) for aliases in _METRICS.values() for alias in aliases}
    return [column for column in columns if normalize_column_name(column) in keys]


def _apply_sample_limits(result: QcResult, samples: pl.DataFrame, limits: QcOptions, options: QcOptions) -> None:
    by_name = {normalize_column_name(column): column for column in samples.columns}
    for name, aliases in _METRICS.items():
        if (limit := getattr(limits, name)) is None:
            continue
        column = next((by_name[key] for alias in aliases if (key := normalize_column_name(alias)) in by_name), None)
        if column is None:
            _report_missing_data(name, f"the sample table has no column {aliases[0]}", options)
        elif not samples[column].dtype.is_numeric() and samples[column].is_not_null().any():
            raise InputError(f"{format_flag(name)} needs a numeric column, but {column!r} contains text.")
        else:
            passes = samples[column].cast(pl.Float64).abs() <= limit
            result.filter_samples(_format_step(limits, name), passes.fill_null(True).to_numpy())
    if limits.max_calls is not None:
        call_counts = np.bincount(result.calls["sample_index"].to_numpy(), minlength=samples.height)
        result.filter_samples(_format_step(limits, "max_calls"), call_counts <= limits.max_calls)


def _apply_call_limits(result: QcResult, limits: QcOptions, options: QcOptions) -> None:
    if limits.pass_only:
        result.filter_cnvs(format_flag("pass_only"), ~pl.col("failed"))
    for name, column in (("min_probes", "probes"), ("min_quality", "quality")):
        if column not in result.calls:
            continue
        if result.calls[column].is_null().all():
            _report_missing_data(name, f"the calls have no {column}", options)
        else:
            result.filter_calls(_format_step(limits, name), (pl.col(column) >= getattr(limits, name)).fill_null(True))
    result.filter_cnvs(_format_step(limits, "min_length"), limits.min_length <= _LENGTH)
    if limits.max_length is not None:
        result.filter_cnvs(_format_step(limits, "max_length"), limits.max_length >= _LENGTH)


def _is_blacklisted(cnvs: pl.DataFrame, blacklist: pl.DataFrame, spared_regions: pl.DataFrame | None) -> Mask:
    is_covered = _is_mostly_covered(cnvs, blacklist)
    return is_covered if spared_regions is None else is_covered & ~_is_mostly_covered(cnvs, spared_regions)


def _is_mostly_covered(cnvs: pl.DataFrame, regions: pl.DataFrame) -> Mask:
    """Flag the CNVs of which the regions of their type, or of no type, cover more than half."""
    is_duplication, covered_bases = cnvs["duplication"].to_numpy(), np.zeros(cnvs.height, np.int64)
    for cnv_type, has_type in (("DEL", ~is_duplication), ("DUP", is_duplication)):
        applicable = regions.filter(pl.col("type").fill_null(cnv_type) == cnv_type)
        covered_bases[has_type] = count_covered_bases(cnvs.select(CNV_KEY).filter(has_type), applicable)
    return 2 * covered_bases > cnvs.select(_LENGTH).to_series().to_numpy()
