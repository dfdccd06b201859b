"""Select and genotype the variants of a pgen export: recurrent CNVs, segments, genes or regions."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Mask
from cnvscale.errors import InputError, format_suggestion, format_values
from cnvscale.formats.reference.genes import has_alias_in, normalize_gene_name
from cnvscale.formats.reference.recurrent import read_definitions
from cnvscale.formats.reference.regions import read_region_sources
from cnvscale.genome.builds import Build
from cnvscale.genome.intervals import CHROM_AS_INDEX, count_covered_bases
from cnvscale.genotypes.variant_types import share_call_type
from cnvscale.genotypes.variants import VariantSet
from cnvscale.methods.recurrent.definitions import RecurrentCnv, find_builtin_definitions, get_builtin_definitions
from cnvscale.methods.recurrent.genotypes import RecurrentGenotypes
from cnvscale.options.base import format_flag
from cnvscale.options.export import ExportOptions
from cnvscale.options.fields import to_tuple
from cnvscale.options.models import MODEL_TYPES
from cnvscale.options.pgen import SELECT_ALL
from cnvscale.options.qc import QcOptions
from cnvscale.options.recurrent import CallRecurrentOptions
from cnvscale.pipeline.cohort import Cohort
from cnvscale.pipeline.intervals import read_requested_genes
from cnvscale.pipeline.models import build_model_variants
from cnvscale.pipeline.variants import build_variant_sets
from cnvscale.runtime.shards import Runtime
from cnvscale.store.files.sources import expand_sources
from cnvscale.store.manifest import Run
from cnvscale.store.result_upgrade import read_locus_tables
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import LOCI

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VariantSelection:
    """The variants that the options select, read before the cohort is loaded so that invalid input fails early."""

    types: Sequence[str] = ()
    intervals: pl.DataFrame | None = None
    """The genes or regions, or None for segments."""
    min_fraction: float = 0
    targets: pl.DataFrame | None = None
    """If not None, a variant must overlap a row that has its `type`."""
    definitions: Sequence[RecurrentCnv] = ()
    """If not empty, the variants are recurrent CNVs. Nesting is resolved among all of these."""
    cnv_names: Sequence[str] = ()

    @classmethod
    def from_options(cls, options: ExportOptions, build: Build) -> Self:
        """Read the files that define the variants."""
        if options.results is None and not (options.segments or options.genes or options.regions):
            definitions, names = _select_recurrent_cnvs(options, build)
            return cls(definitions=definitions, cnv_names=names)
        types, targets = options.model_types, None
        if options.results is not None:
            targets = _read_loci(options, build)
            types = tuple(name for name in MODEL_TYPES.values() if name in targets["type"])
        elif options.segments and not options.has_all_segments:
            regions = read_region_sources(options.segments, build).rename({"type": "listed_type"})
            targets = regions.join(pl.DataFrame({"type": types}), how="cross")
            targets = targets.filter(share_call_type(pl.col("listed_type"), pl.col("type")))
        return cls(types, _read_intervals(options, build), options.min_fraction, targets)

    def build_variants(self, cohort: Cohort, is_included: Mask, runtime: Runtime) -> list[VariantSet]:
        """Return each chromosome's variants that have a carrier among the included samples that are tested there."""
        variant_sets = self._genotype_recurrent(cohort) if self.definitions else self._genotype_calls(cohort, runtime)
        selected = (
            self._select_targets(variants.select_samples(is_included & cohort.design.is_tested(variants.chrom)))
            for variants in variant_sets
            if variants.table.height
        )
        return [variants for variants in selected if variants.table.height]

    def _genotype_recurrent(self, cohort: Cohort) -> list[VariantSet]:
        inputs = cohort.calls, cohort.missing_runs, cohort.design
        genotypes = RecurrentGenotypes.from_calls(*inputs, self.definitions, cohort.snapshot.build)
        variant_sets = map(genotypes.build_variant_set, genotypes.table["chrom"].unique().sort())
        return [each.select_variants(each.table["cnv"].is_in(self.cnv_names).to_numpy()) for each in variant_sets]

    def _genotype_calls(self, cohort: Cohort, runtime: Runtime) -> list[VariantSet]:
        for rows in (rows for rows in (self.intervals, self.targets) if rows is not None):
            cohort = replace(cohort, calls=cohort.calls.filter(pl.col("chrom").is_in(rows["chrom"].unique().to_list())))
        segments = build_variant_sets(cohort, runtime)
        return build_model_variants(cohort, segments, runtime, self.types, self.intervals, self.min_fraction)

    def _select_targets(self, variants: VariantSet) -> VariantSet:
        if self.targets is None:
            return variants
        rows, is_selected = variants.table.with_columns(chrom=variants.chrom), np.zeros(variants.table.height, np.bool_)
        for (name,), targets in self.targets.partition_by("type", as_dict=True).items():
            is_selected |= (rows["type"] == name).to_numpy() & (count_covered_bases(rows, targets) > 0)
        return variants.select_variants(is_selected)


def _select_recurrent_cnvs(options: ExportOptions, build: Build) -> tuple[Sequence[RecurrentCnv], list[str]]:
    """Return all definitions, and the names of the selected ones."""
    patterns = () if options.recurrent == SELECT_ALL else options.recurrent
    if options.definitions:
        default_fraction = CallRecurrentOptions.model_fields["min_overlap"].default
        fraction = options.min_overlap if "min_overlap" in options.model_fields_set else default_fraction
        definitions = read_definitions(expand_sources(options.definitions), build, fraction)
        names = [cnv.name for cnv in definitions]
        spellings = ((pattern, f"{pattern} del", f"{pattern} dup") for pattern in patterns)
        matches = [name for each in spellings for name in _select_names(names, each, "--recurrent", "--definitions")]
        return definitions, list(dict.fromkeys(matches or names))
    try:
        builtin = get_builtin_definitions(build)
    except InputError:
        raise InputError(
            f"There are no built-in recurrent CNVs on {build.name}. Select the variants with --definitions, "
            "--segments, --genes, --regions or --results."
        ) from None
    selected = [cnv for name in patterns for cnv in find_builtin_definitions(name, build)] or builtin
    return builtin, list(dict.fromkeys(cnv.name for cnv in selected))


def _read_intervals(options: ExportOptions, build: Build) -> pl.DataFrame | None:
    if (genes := read_requested_genes(options, build)) is None:
        return read_region_sources(options.regions, build).unique() if options.regions else None
    aliases = pl.select(normalize_gene_name(pl.lit(pl.Series(options.gene_names, dtype=pl.String)))).to_series()
    for index, name in enumerate(options.gene_names):
        if genes.filter(has_alias_in(aliases.slice(index, 1).implode())).is_empty():
            raise InputError(f"--gene-names {name!r} is not a gene of --genes.{format_suggestion(name, genes['name'])}")
    genes = genes.filter(has_alias_in(aliases.implode())) if options.gene_names else genes
    return genes.select("chrom", "start", "end", "name", "gene_id", "^exons$")


def _read_loci(options: ExportOptions, build: Build) -> pl.DataFrame:
    """Return the loci of `--results` that `--analysis` and `--trait` select."""
    results = Snapshot.open(options.results, "results")
    if results.manifest.build not in (None, build.name):
        raise InputError(f"--results is on {results.manifest.build}, but the cohort is on {build.name}.")
    if (loci := read_locus_tables(results).get(LOCI.name)) is None or loci.is_empty():
        raise InputError(f"--results {results.root} has no loci. Select the variants with --segments instead.")
    for column, patterns in (("analysis", options.analysis), ("trait", options.trait)):
        names = _select_names(loci[column], patterns, f"--{column}", "the loci of --results")
        loci = loci.filter(pl.col(column).is_in(names))
    traits = set(loci["trait"])
    for run in results.manifest.runs:
        if run.analysis in loci["analysis"] and traits.intersection(run.traits or traits):
            _warn_about_omitted_qc(run, options)
    return loci.select(CHROM_AS_INDEX, "start", "end", pl.col("type").cast(pl.String))


def _select_names(names: Iterable[str], patterns: Sequence[str], flag: str, source: str) -> list[str]:
    """Return the `names` that match any of `patterns`, or all if there are no patterns. Raise if none matches."""
    choices = list(dict.fromkeys(names))
    matches = [
        name
        for name in choices
        if not patterns or name in patterns or any(fnmatchcase(name.lower(), each.lower()) for each in patterns)
    ]
    if not matches:
        raise InputError(
            f"{flag} {format_values(patterns)} matches nothing in {source}. Choose from {format_values(choices)}."
        )
    return matches


def _warn_about_omitted_qc(run: Run, options: ExportOptions) -> None:
    roles = {each.role for each in run.inputs}
    names = (name for name in QcOptions.model_fields if options.has_default(name))
    used = [name for name in names if name in roles or to_tuple(run.options.get(name)) not in ((), (None,))]
    if run.options.get("relatives") != "remove" and not run.options.get("max_kinship"):
        used = [name for name in used if name not in ("kinship", "relatives")]
    if used:
        flags = ", ".join(map(format_flag, used))
        log.warning(
            "`%s` ran with %s, and this export does not. Pass the same QC for its carriers.", run.analysis, flags
        )
