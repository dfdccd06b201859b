"""Find the carriers of the loci in a results store, with the QC and the samples of the scan that found them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.genome.intervals import CHROM_AS_INDEX, format_region_column
from cnvscale.genome.overlaps import find_overlaps
from cnvscale.genome.region_strings import is_region_string
from cnvscale.options.analysis import AnalysisOptions, ScanOptions
from cnvscale.options.base import RunOptions, format_flag
from cnvscale.options.carriers import ListCarriersOptions
from cnvscale.options.fields import to_tuple
from cnvscale.options.genes import GeneOptions
from cnvscale.options.models import COPY_NUMBER_TYPES
from cnvscale.options.qc import QcOptions
from cnvscale.options.survival import SurvivalOptions
from cnvscale.pipeline.carriers import WHOLE_SPAN, describe_carriers, find_interval_carriers, resolve_region
from cnvscale.pipeline.cohort import Cohort, load_cohort
from cnvscale.pipeline.intervals import read_requested_genes
from cnvscale.pipeline.loco import open_loco_files
from cnvscale.pipeline.trait_validation import TraitValidator
from cnvscale.pipeline.trait_values import decode_array
from cnvscale.pipeline.traits import resolve_trait_columns
from cnvscale.store.manifest import Run
from cnvscale.store.provenance import compute_store_digest, describe_analysis
from cnvscale.store.result_upgrade import read_locus_tables
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import LOCI, REGIONS

log = logging.getLogger(__name__)

_FILE_OPTIONS = ("blacklist", "spare", "kinship", "keep", "remove", "phenotypes", "loco", "genes")
"""The inputs that decide who counts as a carrier. Results record their digests, but not their paths."""
_SETTINGS = sorted({*QcOptions.model_fields, *GeneOptions.model_fields, "missing_values"} - {*_FILE_OPTIONS, "where"})


def iterate_locus_carriers(
    snapshot: Snapshot, options: ListCarriersOptions
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield the lead intervals of each run's selected loci, and the result of `describe_carriers` for them."""
    results = Snapshot.open(options.results, "results")
    loci = _select_loci(results, snapshot, options)
    runs = [(run, rows) for run in results.manifest.runs if (rows := _filter_run(loci, run)).height]
    used = {"phenotypes", "genes"}.union(*({*run.options, *(each.role for each in run.inputs)} for run, _ in runs))
    unused = [name for name in _FILE_OPTIONS if name not in used]
    options.reject_options(unused, "a scan that used it", "omit --results")
    for run, run_loci in runs:
        scan_options, rule = _restore_options(run, options), _restore_overlap_rule(run, options)
        leads = _build_lead_intervals(run_loci, snapshot, rule)
        needs_copy_numbers = not COPY_NUMBER_TYPES.isdisjoint(leads["type"])
        cohort = load_cohort(snapshot, scan_options, *["copy_number"] * needs_copy_numbers)
        # The tested samples have one genotype throughout a lead segment.
        tested = (
            leads
            if REGIONS.name in run.tables
            else leads.with_columns(end=pl.col("start") + 1).with_columns(WHOLE_SPAN)
        )
        pairs = find_interval_carriers(cohort, tested, rule.min_fraction)
        carriers = describe_carriers(cohort, leads, _add_trait_values(pairs, leads, cohort, scan_options))
        _check_carrier_counts(leads, carriers, run, snapshot)
        yield leads, carriers


def _filter_run(loci: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Return the loci that `run` wrote. A run of format 1 lists no traits, and has all those of its analysis."""
    return loci.filter(pl.col("trait").is_in(run.traits) | (not run.traits), analysis=run.analysis)


def _select_loci(results: Snapshot, cohort: Snapshot, options: ListCarriersOptions) -> pl.DataFrame:
    if results.manifest.build not in (None, cohort.build.name):
        raise InputError(f"--results is on {results.manifest.build}, but the cohort is on {cohort.build.name}.")
    loci = read_locus_tables(results).get(LOCI.name)
    scans = [run.analysis for run in results.manifest.runs if run.command == ScanOptions.command_name]
    if loci is None or (loci := loci.filter(pl.col("analysis").is_in(scans))).is_empty():
        raise InputError(
            f"--results {results.root} has no loci of `scan`. To list the carriers of --region, remove it."
        )
    for column, values in (("analysis", [options.analysis]), ("trait", options.trait), ("type", [options.type])):
        if absent := [value for value in values if value and value not in loci[column]]:
            available = format_values(loci[column].unique(maintain_order=True), 12)
            raise InputError(f"No locus of --results has --{column} {format_values(absent)}. Choose from {available}.")
        loci = loci.filter(pl.col(column).is_in(values)) if any(values) else loci
    loci = loci.with_columns(pl.lit(None, pl.String).alias(name) for name in ("name", "names") if name not in loci)
    loci = loci.with_columns(CHROM_AS_INDEX, locus=format_region_column()).with_row_index("row")
    genes = read_requested_genes(options, cohort.build) if not all(map(is_region_string, options.region)) else None
    matches = [_match_loci(loci, text, cohort, genes) for text in options.region]
    return (pl.concat(matches).unique("row", maintain_order=True) if matches else loci).drop("row")


def _match_loci(loci: pl.DataFrame, text: str, cohort: Snapshot, genes: pl.DataFrame | None) -> pl.DataFrame:
    """Return the loci that list the name `text`, or else have exactly its coordinates, or else overlap them."""
    names = pl.concat_list("name", pl.col("names").str.split(", ").fill_null([]))
    if (named := loci.filter(names.list.eval(pl.element().str.to_uppercase()).list.contains(text.upper()))).height:
        return named
    regions = resolve_region(text, cohort.build, genes).select("chrom", "start", "end", "type")
    candidates = loci.filter(~pl.col("type").is_in(["DEL", "DUP"]) | pl.col("type").is_in(regions["type"].implode()))
    candidates = loci if regions["type"].has_nulls() else candidates
    matches = candidates.join(regions, ["chrom", "start", "end"], "semi")
    if (matches := matches if matches.height else candidates[find_overlaps(candidates, regions)[0]]).is_empty():
        examples = format_values(loci.sort("p")["locus"].unique(maintain_order=True), 3)
        raise InputError(
            f"No locus of --results overlaps --region {text}. Choose one such as {examples}, or remove --results."
        )
    return matches


def _restore_options(run: Run, options: ListCarriersOptions) -> ScanOptions:
    """Return the settings of `run` that select its calls and samples, with the files that the user passed again."""
    names = {*AnalysisOptions.model_fields, *SurvivalOptions.model_fields, "condition"} - {*RunOptions.model_fields}
    values: dict[str, Any] = {name: value for name, value in run.options.items() if name in names}
    for name in (name for name in _SETTINGS if not options.has_default(name)):
        if to_tuple(getattr(options, name)) != to_tuple(run.options.get(name)):
            raise InputError(
                f"{format_flag(name)} differs from that of `{run.analysis}`, whose own settings apply with --results. "
                "Remove one of the two options."
            )
    recorded = {each.role: each.sha256 for each in run.inputs if each.role in _FILE_OPTIONS}
    passed = {each.role: each.sha256 for each in describe_analysis(None, options)}
    for name in _FILE_OPTIONS:
        flag, files = format_flag(name), getattr(options, name)
        if name == "genes" and run.options.get("gene_overlap") != "exon":
            continue
        if name in recorded and name not in passed:
            raise InputError(f"`{run.analysis}` ran with {flag}, whose path is not stored. Pass the same {flag} again.")
        if name in recorded and None not in (recorded[name], passed[name]) and recorded[name] != passed[name]:
            log.warning("%s is not the input that `%s` ran with, so the carriers may differ.", flag, run.analysis)
        if name in recorded:
            is_list = isinstance(files, tuple)
            values[name] = (*values.get(name, ()), *files) if is_list else files
    if "one_sided" not in run.options and "kinship" not in recorded:
        values |= {"relatives": "ignore", "max_kinship": None}  # The first release read no pedigree.
    return ScanOptions.from_keywords(**values | ({"where": options.where} if options.where else {}))


def _restore_overlap_rule(run: Run, options: ListCarriersOptions) -> GeneOptions:
    settings = {name: value for name, value in run.options.items() if name in GeneOptions.model_fields}
    return GeneOptions.model_construct(**settings, genes=options.genes)


def _build_lead_intervals(loci: pl.DataFrame, snapshot: Snapshot, rule: GeneOptions) -> pl.DataFrame:
    leads = loci.select(
        "chrom", "type", "name", "trait", "analysis", "locus", "carriers", start="best_start", end="best_end"
    )
    leads = leads.with_row_index("interval")
    if rule.gene_overlap != "exon" or (genes := read_requested_genes(rule, snapshot.build)) is None:
        return leads.with_columns(WHOLE_SPAN)
    keys = ["chrom", "start", "end", "name"]
    leads = leads.join(genes.select(*keys, "exons").unique(keys, keep="first"), keys, "left", maintain_order="left")
    if (absent := leads.filter(pl.col("exons").is_null())).height:
        raise InputError(f"--genes lacks the exons of {format_values(absent['name'])}. Pass the file of the scan.")
    return leads


def _add_trait_values(pairs: pl.DataFrame, leads: pl.DataFrame, cohort: Cohort, options: ScanOptions) -> pl.DataFrame:
    """Keep the pairs whose sample was tested for the locus's trait, and add its `trait_value`."""
    columns, traits = resolve_trait_columns(cohort, options), set(leads["trait"])
    loco_files = {} if options.loco is None else open_loco_files(options.loco, columns.is_explicit, cohort.samples)
    columns, design = (
        replace(columns, is_explicit=dict.fromkeys(traits, True)),
        replace(cohort.design, stratum=columns.stratum),
    )
    validator = TraitValidator(cohort.table, columns, design, options, loco_files)
    for result in validator.validate_traits():
        if result.error:
            raise InputError(f"The cohort differs from the one that was scanned. {result.error}")
    pairs = pairs.join(leads.select("interval", "trait"), "interval")
    frames = [pairs.clear().with_columns(trait_value=pl.lit(None, pl.Float64))]
    for (name,), rows in pairs.partition_by("trait", as_dict=True).items():
        values = validator.values.read_block([name])[name][0]
        frames.append(rows.with_columns(trait_value=decode_array(values[rows["sample_index"].to_numpy()])))
    return pl.concat(frames).drop("trait").filter(pl.col("trait_value").is_not_nan())


def _check_carrier_counts(leads: pl.DataFrame, carriers: pl.DataFrame, run: Run, snapshot: Snapshot) -> None:
    counts = leads.join(carriers.group_by("interval").len(), "interval", "left").with_columns(
        pl.col("len").fill_null(0)
    )
    if (differing := counts.filter(pl.col("len") != pl.col("carriers"))).is_empty():
        return
    locus = differing.row(0, named=True)
    is_same_cohort = any(each.sha256 == compute_store_digest(snapshot) for each in run.inputs)
    log.warning(
        f"{locus['locus']} has {locus['len']:,} carriers for {locus['trait']!r}, but had {locus['carriers']:,} in "
        f"`{run.analysis}`. "
        + (
            "Pass the --where and the files of that scan."
            if is_same_cohort
            else "The cohort has changed: scan it again."
        )
    )
