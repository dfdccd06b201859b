"""Read the samples, CNVs and expression of `paths`, and match them by sample ID."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from cnvscale import limits
from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.errors import InputError, format_values
from cnvscale.formats.calls.column_options import SAMPLE_ROLES, validate_columns
from cnvscale.formats.reference.genes import normalize_gene_name, read_genes
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.samples.matrix import FeatureMatrix, read_matrix
from cnvscale.formats.samples.subsets import filter_sample_table
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.genome.builds import Build, get_build
from cnvscale.genome.chromosomes import get_chromosome_index
from cnvscale.genome.intervals import format_region_column
from cnvscale.ingestion.withdrawal import exclude_withdrawn, read_consenting_samples
from cnvscale.options.paths import PathsOptions
from cnvscale.options.prevalence import validate_prevalence_traits
from cnvscale.options.qc import QcOptions
from cnvscale.options.subgroup import SubgroupOptions
from cnvscale.pipeline.cohort import Cohort, load_cohort, load_kinship, validate_cohort_options
from cnvscale.pipeline.intervals import build_interval_sets
from cnvscale.pipeline.sample_table import SampleTable
from cnvscale.pipeline.subgroup import Subgroup, select_subgroup
from cnvscale.pipeline.trait_columns import TraitColumns
from cnvscale.pipeline.variants import build_variant_sets
from cnvscale.runtime.shards import InlineRuntime
from cnvscale.store.files.sources import expand_sources, resolve_single_source
from cnvscale.store.snapshot import Snapshot, is_store

log = logging.getLogger(__name__)

_REGION_PATTERN = r"^(?<chrom>\w+):(?<start>\d{1,9})-(?<end>\d{1,9})"


@dataclass(frozen=True)
class PathInputs:
    """The inputs that all traits use."""

    samples: pl.DataFrame
    """The samples that are in every input, sorted by ID."""
    columns: TraitColumns
    cnvs: FeatureMatrix
    expression: FeatureMatrix
    genes: pl.DataFrame | None
    build: Build | None
    exclusions: list[tuple[str, str, int]]
    """The rows of `path_inputs` for excluded samples: an input, a reason and a count."""
    subgroup: Subgroup | None
    is_carrier: Mask | None
    """For a cohort, the observed carriers in `cnvs`, whose values also include imputed frequencies."""


def read_path_inputs(options: PathsOptions) -> PathInputs:
    """Validate the options and read the inputs. `--cnv` is either a matrix or a cohort store."""
    store = Snapshot.open(options.cnv, "cohort") if is_store(options.cnv) else None
    _validate_options(options, store)
    all_samples = _read_samples(options, store).sort("sample_id")
    samples, subgroup = _select_samples(all_samples, store, options)
    build = store.build if store else get_build(options.build) if options.build else None
    if options.genes and build is None:
        raise InputError("--genes requires --build, unless --cnv is a cohort.")
    genes = read_genes(expand_sources(options.genes), build) if options.genes and build else None

    expression = read_feature_matrix(options.expression, all_samples["sample_id"], options)
    if store:
        unit_genes = genes if options.cnv_unit == "gene" else None
        # Unless removal is a requested step of QC, it applies only to the samples that are in every input.
        qc_options = (
            options if options.relatives_mode == "remove" else options.model_copy(update={"relatives": "ignore"})
        )
        cnvs = _build_carrier_matrix(load_cohort(store, qc_options, subgroup=subgroup), expression.samples, unit_genes)
    else:
        cnvs = read_feature_matrix(options.cnv, all_samples["sample_id"], options)
    ids_by_input = {"samples": samples["sample_id"], "cnv": cnvs.samples, "expression": expression.samples}
    samples = samples.filter(pl.col("sample_id").is_in(ids.implode()) for ids in ids_by_input.values())
    if samples.is_empty():
        examples = ", ".join(f"--{name} has {format_values(ids[:1])}" for name, ids in ids_by_input.items())
        raise InputError(f"No sample ID is in all three inputs: {examples}.")
    excluded_counts = {name: len(ids) - samples.height for name, ids in ids_by_input.items()}
    excluded = ", ".join(f"{count} of --{name}" for name, count in excluded_counts.items())
    log.info("%s samples are in every input. Excluded: %s.", samples.height, excluded)
    exclusions = [(name, "samples not in every input", count) for name, count in excluded_counts.items()]
    if store is None or options.relatives_mode != "remove":
        samples = _remove_relatives(
            samples, all_samples if store is None else store.samples, store, options, exclusions
        )
    columns = TraitColumns.from_samples(samples, options)
    validate_prevalence_traits(options.prevalence, columns.table.columns)
    is_carrier = None
    if store:
        cnvs = FeatureMatrix(cnvs.features, samples["sample_id"], select_sample_values(cnvs, samples["sample_id"]))
        is_carrier = cnvs.values == 1
        _impute_frequencies(cnvs.values, columns.stratum)
    return PathInputs(samples, columns, cnvs, expression, genes, build, exclusions, subgroup, is_carrier)


def _select_samples(
    samples: pl.DataFrame, store: Snapshot | None, options: PathsOptions
) -> tuple[pl.DataFrame, Subgroup | None]:
    """Return the rows of `samples` in the subgroup, and that subgroup. It is one of `store`, if there is a store."""
    candidates = samples
    if store is not None and options.has_subgroup:
        # As in QC, the cohort's samples count even if `samples` lacks them. Its columns take precedence.
        replaced = {name.lower() for name in samples.columns if options.samples and name != "sample_id"}
        stored = store.samples
        candidates = stored.drop(name for name in stored.columns if name.lower() in replaced)
        if options.samples:
            candidates = candidates.join(samples, "sample_id", "left", maintain_order="left")
    if (subgroup := select_subgroup(candidates, options, store)) is None:
        return samples, None
    selected_ids = candidates["sample_id"].filter(subgroup.is_selected)
    return filter_sample_table(samples, samples["sample_id"].is_in(selected_ids.implode())), subgroup


def _remove_relatives(
    samples: pl.DataFrame,
    all_samples: pl.DataFrame,
    store: Snapshot | None,
    options: PathsOptions,
    exclusions: list[tuple[str, str, int]],
) -> pl.DataFrame:
    """Return the unrelated `samples`, and extend `exclusions`. `all_samples` has the whole pedigree."""
    ids = all_samples["sample_id"]
    if (pairs := load_kinship(all_samples, SampleIndex.from_ids(ids), options, store)) is None:
        return samples
    from cnvscale.pipeline.relatives import select_relatives

    aligned = ids.to_frame().join(samples, "sample_id", "left", maintain_order="left")
    _, removal = select_relatives(
        SampleTable.from_frame(aligned), pairs, ids.is_in(samples["sample_id"].implode()).to_numpy(), options
    )
    assert removal is not None
    exclusions.append(("samples", f"relatives removed by {removal.step}", int(removal.is_removed.sum())))
    return samples.join(aligned.filter(removal.is_removed), "sample_id", "anti", maintain_order="left")


def _validate_options(options: PathsOptions, store: Snapshot | None) -> None:
    if store is None:
        sample_options = ("kinship", "relatives", "max_kinship", *SubgroupOptions.model_fields)
        call_options = [name for name in QcOptions.model_fields if name not in sample_options]
        options.reject_options([*call_options, "cnv_unit"], "a cohort as --cnv")
        if not options.genes:
            options.reject_options(["build"], "--genes")
    else:
        validate_cohort_options(store, options)
    validate_columns(options, (options.samples + options.replication_samples, SAMPLE_ROLES))


def _read_samples(options: PathsOptions, store: Snapshot | None) -> pl.DataFrame:
    if options.samples:
        return read_consenting_samples(options.samples, options)
    if store is None:
        raise InputError("--samples is required, unless --cnv is a cohort that contains the trait.")
    return exclude_withdrawn(store.samples, options)


def read_feature_matrix(source: Any, sample_ids: pl.Series, options: PathsOptions) -> FeatureMatrix:
    """Read the matrix that an option names. `sample_ids` determine whether its samples are rows or columns."""
    reader = TableReader(resolve_single_source(source), options.encoding)
    return read_matrix(reader, SampleIndex.from_ids(sample_ids), options.id_pattern)


def select_sample_values(matrix: FeatureMatrix, sample_ids: pl.Series) -> Floats:
    """Return a copy of the columns of `sample_ids`, with NaN for a sample that the matrix lacks."""
    columns = SampleIndex.from_ids(matrix.samples).get_indices(sample_ids)
    values = matrix.values.take(columns.fill_null(0).to_numpy(), axis=1)
    values[:, columns.is_null().to_numpy()] = np.nan
    return values


def _build_carrier_matrix(cohort: Cohort, expression_ids: pl.Series, genes: pl.DataFrame | None) -> FeatureMatrix:
    """Return a dense 0/1 row for each segment (or each of `genes`) and CNV type that has at least 2 carriers.

    The columns are the assayed samples among `expression_ids`. A sample is NaN where it is missing or not tested.
    """
    cohort_ids = cohort.samples["sample_id"]
    is_selected = cohort_ids.is_in(expression_ids.implode()).to_numpy() & (cohort.design.assayed != 0)
    if not is_selected.any():
        examples = f"--cnv has {format_values(cohort_ids[:1])}, --expression has {format_values(expression_ids[:1])}"
        raise InputError(f"No sample ID is in both inputs: {examples}.")
    regions = None if genes is None else genes.select("chrom", "start", "end", "name")
    names: list[str] = []
    blocks = [np.empty((0, is_selected.sum()), np.float32)]
    chromosomes = build_variant_sets(cohort, runtime := InlineRuntime())
    for variants in chromosomes if regions is None else build_interval_sets(chromosomes, runtime, regions):
        variants = variants.select_samples(is_tested := cohort.design.is_tested(variants.chrom) & is_selected)
        variants = variants.select_variants(variants.matrix.carrier_counts >= 2)
        label = format_region_column() if regions is None else pl.col("name")
        names.extend(variants.to_frame().select(pl.format("{} {}", label, "type")).to_series())
        if len(names) * is_selected.sum() > limits.MAX_MATRIX_SIZE:
            raise InputError(f"The --cnv matrix exceeds {limits.MAX_MATRIX_SIZE:,} values. Pass --cnv-unit gene.")
        block = np.where(is_tested[is_selected], np.zeros((variants.matrix.variant_count, 1), np.float32), np.nan)
        for matrix, value in ((variants.matrix, 1), (variants.matrix.get_missing(), np.nan)):
            sample, variant = matrix.get_runs().expand_pairs()
            block[variant, (np.cumsum(is_selected) - 1)[sample]] = value
        blocks.append(block)
    return FeatureMatrix(names, cohort_ids.filter(is_selected), np.vstack(blocks))


def _impute_frequencies(values: Floats, stratum: Ints) -> None:
    """Replace each NaN, in place, with the row's mean in its stratum. Rows that are over half NaN are not changed.

    The median of a 0/1 row would count every missing sample as a non-carrier, or every one as a carrier.
    """
    for row in values:
        if 0 < (is_missing := np.isnan(row)).mean() <= 0.5:
            counts, sums = np.bincount(stratum, ~is_missing), np.bincount(stratum, np.nan_to_num(row))
            means = np.where(counts > 0, sums / counts.clip(1), sums.sum() / counts.sum())
            row[is_missing] = means[stratum[is_missing]]


def locate_features(names: Sequence[Sequence[str]], genes: pl.DataFrame | None) -> pl.DataFrame:
    """Return `row`, `chrom`, `start` and `end` for each name that is a region (chr1:100-200) or is in `genes`.

    `names` holds the names of each matrix row.
    """
    pairs = [(row, name) for row, row_names in enumerate(names) for name in row_names]
    rows = pl.DataFrame(pairs, {"row": pl.UInt32, "name": pl.String}, orient="row")
    parts = pl.col("name").str.replace_all(",", "").str.extract_groups(_REGION_PATTERN)
    regions = rows.select("row", parts.struct.unnest()).drop_nulls()
    chrom_indices = {name: get_chromosome_index(name) for name in regions["chrom"].unique()}
    chrom = pl.col("chrom").replace_strict(chrom_indices, default=None, return_dtype=pl.Int8).cast(pl.Int8)
    regions = regions.with_columns(chrom, pl.col("start").cast(pl.Int64) - 1, pl.col("end").cast(pl.Int64)).drop_nulls()
    if genes is None:
        return regions
    # GISTIC2 and Xena may append |chr1 or |1234 to a gene's name, and a cohort's genes have their CNV type appended.
    aliases = rows.select("row", aliases=normalize_gene_name(pl.col("name").str.extract(r"^([^| ]+)")))
    return pl.concat([regions, aliases.join(genes.explode("aliases"), "aliases").select(regions.columns)])
