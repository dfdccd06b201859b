"""Convert any format's rows to stored calls: resolve sample IDs, validate and lift intervals, and assign types."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from cnvscale.formats.calls.base import CallChunk, RawCalls, merge_raw_calls
from cnvscale.formats.calls.copies import classify_calls
from cnvscale.formats.samples.identifiers import SampleIndex, build_compound_ids, extract_ids, iterate_id_candidates
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.formats.tabular.intervals import clip_overhang, parse_intervals, validate_build
from cnvscale.formats.tabular.values import FILE, nullify_missing, parse_number_column, reject_rows, to_text
from cnvscale.genome.builds import Build
from cnvscale.genome.chromosomes import CHROMOSOMES, X, get_chromosome_index
from cnvscale.genome.intervals import CHROM_AS_NAME, TYPE
from cnvscale.genome.liftover import Chains
from cnvscale.genome.ploidy import UNKNOWN_SEX, get_expected_copy_number
from cnvscale.options.ingest import IngestOptions
from cnvscale.tables import BATCH_MISSING_RUNS, BATCH_SAMPLES, CALLS, STORED

# Values of `outcome` in the stored `intake` table.
OTHER_CONTIG = "on a patch, decoy or mitochondrial contig"
NOT_ASSAYED = "outside the stated chromosomes"

_MAX_UNMERGED_ROWS = 2_000_000


@dataclass(frozen=True)
class ReadContext:
    """The state that every shard of an ingest batch needs."""

    options: IngestOptions
    build: Build
    """The genome build of the input files."""
    chains: Chains | None
    chromosome_mask: int
    """A bit mask of the chromosomes that `--chromosomes` selects."""
    sample_index: SampleIndex
    sex_codes: pl.Series
    """The sex code of each sample in `sample_index`."""
    withdrawn: WithdrawnIds
    allows_unknown_non_carriers: bool = False
    """Whether a file may list a sample that has no row and is not in `sample_index`."""

    @property
    def chromosome_indices(self) -> list[int]:
        """The indices of the chromosomes in `chromosome_mask`."""
        return [index for index in range(len(CHROMOSOMES)) if self.chromosome_mask >> index & 1]

    @property
    def autosome_length(self) -> int:
        """The total length of the autosomes in `chromosome_mask`."""
        return sum(self.build.lengths[index] for index in self.chromosome_indices if index < X)


@dataclass
class ReadTotals:
    """The counts and flags of a set of input rows. A study's manifest stores them under the same names."""

    row_count: int = 0
    skipped_rows: dict[str, int] = field(default_factory=dict)
    """Rows that the format reader skipped without attributing them to a sample, by reason."""
    chromosome_mask: int = 0
    """A bit mask of the chromosomes with any row, including copy-neutral rows."""
    lists_all_samples: bool = True
    """Whether every file lists all assayed samples, and not only the carriers."""
    has_ids_from_paths: bool = False

    def __add__(self, other: ReadTotals) -> ReadTotals:
        return ReadTotals(
            self.row_count + other.row_count,
            Counter(self.skipped_rows) + Counter(other.skipped_rows),
            self.chromosome_mask | other.chromosome_mask,
            self.lists_all_samples and other.lists_all_samples,
            self.has_ids_from_paths or other.has_ids_from_paths,
        )


@dataclass
class ReadSummary:
    """The totals and samples of one or more shards."""

    totals: ReadTotals = field(default_factory=ReadTotals)
    samples: list[pl.DataFrame] = field(default_factory=list)
    """Rows of `batch_samples`."""
    file_sample_ids: list[pl.DataFrame] = field(default_factory=list)
    """The path (`name`) and `sample_id` of each sample that is identified by a file path."""

    def add_summary(self, other: ReadSummary) -> None:
        """Accumulate `other` into this summary."""
        self.totals += other.totals
        self.samples += other.samples
        self.file_sample_ids += other.file_sample_ids
        # Unless a file is sorted by sample, each shard repeats most samples. Doubling keeps the total cost linear.
        if self.samples and sum(map(len, self.samples)) > max(2 * len(self.samples[0]), _MAX_UNMERGED_ROWS):
            totals = "rows", "autosome_fraction"
            self.samples = [pl.concat(self.samples).group_by(pl.exclude(totals)).agg(pl.sum(*totals))]


@dataclass
class GenotypeRows:
    """The rows of one shard that say which genotypes are known. Frames may have further columns."""

    callsets: list[pl.DataFrame] = field(default_factory=list)
    """Rows of `batch_callsets`."""
    sites: list[pl.DataFrame] = field(default_factory=list)
    """Rows of `batch_sites`."""
    missing_runs: list[pl.DataFrame] = field(default_factory=list)
    """Rows of `batch_missing_runs`, with a list of IDs in `sample_id` to save memory."""


def read_shard(context: ReadContext, chunks: Sequence[CallChunk]) -> tuple[pl.DataFrame, GenotypeRows, ReadSummary]:
    """Return the chunks' rows of the `calls` table, their genotype rows, and a summary of every input row."""
    summary, genotypes = ReadSummary(), GenotypeRows()
    merged = merge_raw_calls(raw for chunk in chunks for raw in chunk.read())
    return pl.concat([_normalize_calls(raw, context, summary, genotypes) for raw in merged]), genotypes, summary


def _normalize_calls(
    raw: RawCalls, context: ReadContext, summary: ReadSummary, genotypes: GenotypeRows
) -> pl.DataFrame:
    """Return the calls to store. Add the counts of all rows to `summary`, and missing runs to `genotypes`."""
    row_count = raw.rows.height + (+raw.skipped_rows).total()
    mask = _build_mask(map(get_chromosome_index, raw.chromosomes))
    summary.totals += ReadTotals(row_count, raw.skipped_rows, mask, raw.lists_all_samples, raw.has_ids_from_paths)
    if raw.listed_samples:
        listed = pl.DataFrame({"sample_id": list(raw.listed_samples), FILE: list(raw.listed_samples.values())})
        listed = _resolve_samples(listed, raw.has_ids_from_paths, context, summary, context.allows_unknown_non_carriers)
        summary.samples.append(BATCH_SAMPLES.conform_frame(listed.with_columns(rows=0)))
    zero_based = raw.zero_based if context.options.zero_based is None else context.options.zero_based
    _normalize_genotypes(raw, zero_based, context, genotypes)
    if raw.rows.is_empty():
        return CALLS.build_frame([])

    rows = parse_intervals(raw.rows, zero_based=zero_based, remedy="ingest it with --zero-based")
    if "overhang" in rows.columns:
        rows = clip_overhang(rows, context.build)
    validate_build(rows, context.build)
    reject_rows(rows, pl.col("sample_id").is_null(), "the call has no sample ID.")
    rows = _resolve_samples(rows, raw.has_ids_from_paths, context, summary)
    if rows.is_empty():
        return CALLS.build_frame([])
    chrom, start, end, sex = map(pl.col, ("chrom", "start", "end", "sex"))
    expected = get_expected_copy_number(context.build, chrom.fill_null(0), start, end, sex)
    rows = classify_calls(rows.with_columns(expected=expected, on_sex_chromosome=chrom >= X), context.options)
    is_excluded = ~chrom.is_in(context.chromosome_indices)
    skip_reason = pl.when(chrom.is_null()).then(pl.lit(OTHER_CONTIG)).when(is_excluded).then(pl.lit(NOT_ASSAYED))
    fraction = pl.when((chrom < X) & ~is_excluded).then((end - start) / context.autosome_length)
    rows = rows.with_columns(skip=skip_reason.otherwise("skip"), autosome_fraction=fraction)
    summary.totals.chromosome_mask |= _build_mask(rows["chrom"].unique()) & context.chromosome_mask
    if context.chains:
        lifted = context.chains.lift_intervals(rows)
        if (is_lost := rows["skip"].is_null() & lifted["lost"].is_not_null()).any():
            genotypes.missing_runs.append(_convert_lost_calls(rows.filter(is_lost), context.chains))
        rows = rows.with_columns(lifted).with_columns(skip=pl.coalesce("skip", "lost"))
    summary.samples.append(_count_rows_by_sample(rows))
    return _to_calls_table(rows.filter(pl.col("skip").is_null()))


def _build_mask(chromosome_indices: Iterable[int | None]) -> int:
    return sum(1 << index for index in set(chromosome_indices) if index is not None)


def _count_rows_by_sample(rows: pl.DataFrame) -> pl.DataFrame:
    is_stored_autosomal = rows["skip"].is_null() & ~rows["on_sex_chromosome"].fill_null(True)
    keys = ["sample_id", "sex", "on_sex_chromosome", "outcome"]
    rows = rows.with_columns(outcome=pl.col("skip").fill_null(STORED)).select(*keys, "autosome_fraction")
    totals = pl.len().alias("rows"), pl.sum("autosome_fraction")
    # Grouping by one column is several times faster, and nearly all rows are stored autosomal calls.
    stored_counts = rows.filter(is_stored_autosomal).group_by("sample_id").agg(pl.first(*keys[1:]), *totals)
    other_counts = rows.filter(~is_stored_autosomal).group_by(keys).agg(totals)
    return BATCH_SAMPLES.conform_frame(pl.concat([stored_counts, other_counts]))


def _normalize_genotypes(raw: RawCalls, zero_based: bool, context: ReadContext, genotypes: GenotypeRows) -> None:
    """Add the callsets, sites and missing genotypes of VCFs to `genotypes`."""
    if raw.callsets:
        members = pl.DataFrame(raw.callsets, {"callset": pl.UInt64, "sample_id": pl.List(pl.String)}, orient="row")
        members = members.with_columns(is_joint=pl.col("sample_id").list.len() > 1)
        genotypes.callsets.append(_resolve_name_lists(members, context).explode("sample_id").drop_nulls("sample_id"))
    if not raw.sites:
        return
    sites = _normalize_sites(pl.concat(raw.sites).unique(["source", "site"], maintain_order=True), zero_based, context)
    genotypes.sites.append(sites)
    if raw.missing_genotypes:
        missing = _resolve_name_lists(pl.concat(raw.missing_genotypes), context)
        genotypes.missing_runs.append(sites.join(missing, ["source", "site"], maintain_order="left"))


def _normalize_sites(sites: pl.DataFrame, zero_based: bool, context: ReadContext) -> pl.DataFrame:
    """Convert and lift the intervals of `sites`. An invalid one is clipped or dropped, because it has no carrier."""
    indices = {name: get_chromosome_index(name) for name in sites["chrom"].unique()}
    sites = sites.with_columns(pl.col("chrom").replace_strict(indices, return_dtype=pl.Int8))
    sites = sites.filter(pl.col("chrom").is_in(context.chromosome_indices)).with_columns(
        start=(pl.col("start") - (0 if zero_based else 1)).clip(0),
        end=pl.min_horizontal("end", pl.lit(pl.Series(context.build.lengths)).gather(pl.col("chrom"))),
    )
    sites = sites.filter(pl.col("start") < pl.col("end"))
    if context.chains:
        lifted = context.chains.lift_intervals(sites)
        is_lost = lifted["lost"].is_not_null()
        fragments = context.chains.lift_fragments(sites.filter(is_lost))
        sites = pl.concat([sites.with_columns(lifted.drop("lost")).filter(~is_lost), fragments])
    return sites.with_columns(CHROM_AS_NAME, TYPE)


def _resolve_name_lists(rows: pl.DataFrame, context: ReadContext) -> pl.DataFrame:
    """Replace the lists of VCF sample names in `sample_id` with lists of IDs, without withdrawn samples."""
    if not context.options.id_pattern and not context.withdrawn.digests:
        return rows
    names = rows.select(pl.col("sample_id").explode().unique()).with_columns(name="sample_id")
    resolved = _resolve_samples(names, False, context, ReadSummary(), allows_unknown=True)
    ids = pl.element().replace_strict(resolved["name"], resolved["sample_id"], default=None, return_dtype=pl.String)
    return rows.with_columns(pl.col("sample_id").list.eval(ids).list.drop_nulls())


def _convert_lost_calls(rows: pl.DataFrame, chains: Chains) -> pl.DataFrame:
    """Return a missing run for each fragment of the calls in `rows`, which cannot be lifted whole."""
    fragments = chains.lift_fragments(rows)
    runs = _to_calls_table(fragments).with_columns(fragments.select(pl.selectors.by_name("source", require_all=False)))
    return BATCH_MISSING_RUNS.conform_frame(runs).with_columns(pl.concat_list("sample_id"))


def _resolve_samples(
    rows: pl.DataFrame, ids_are_paths: bool, context: ReadContext, summary: ReadSummary, allows_unknown: bool = False
) -> pl.DataFrame:
    """Replace `sample_id` with the sample table's ID, add the `sex` code, and drop the rows of withdrawn samples."""
    sample_index, options = context.sample_index, context.options
    ids = to_text(rows["sample_id"]).rechunk()
    if options.id_pattern:
        ids = extract_ids(ids, options.id_pattern)
    elif ids_are_paths:
        paths = ids.unique().rename("name")
        matched_ids = sample_index.match_files(paths).rename("sample_id")
        summary.file_sample_ids.append(pl.DataFrame([paths, matched_ids]))
        ids = ids.replace_strict(paths, matched_ids)
    indices = sample_index.get_indices(ids)
    if "family_id" in rows.columns and indices.has_nulls():
        compound_ids = build_compound_ids(to_text(rows["family_id"]), ids)
        ids = compound_ids.zip_with(indices.is_null() & sample_index.get_indices(compound_ids).is_not_null(), ids)
        indices = sample_index.get_indices(ids)
    if indices.has_nulls() and context.withdrawn.digests:
        aliases = [ids, *(iterate_id_candidates(to_text(rows["sample_id"])) if ids_are_paths else ())]
        aliases += [build_compound_ids(to_text(rows["family_id"]), ids)] if "family_id" in rows.columns else []
        withdrawn_ids = context.withdrawn.find_ids(pl.concat(alias.filter(indices.is_null()) for alias in aliases))
        is_withdrawn = pl.select(pl.any_horizontal(alias.is_in(withdrawn_ids) for alias in aliases)).to_series()
        is_kept = indices.is_not_null() | ~is_withdrawn.fill_null(False)
        rows, ids, indices = rows.filter(is_kept), ids.filter(is_kept), indices.filter(is_kept)
    if indices.has_nulls() and not (options.samples_from_calls or allows_unknown):
        is_unknown = indices.is_null()
        raise sample_index.build_unknown_ids_error(ids.filter(is_unknown), rows[FILE].filter(is_unknown)[0])
    return rows.with_columns(sample_id=ids, sex=context.sex_codes.gather(indices).fill_null(UNKNOWN_SEX))


def _to_calls_table(rows: pl.DataFrame) -> pl.DataFrame:
    """Parse the optional columns, and conform the rows to the schema of `calls`."""
    texts = [nullify_missing(to_text(rows[name])) for name in ("filter", "genes") if name in rows.columns]
    numeric_names = [name for name in ("probes", "quality") if name in rows.columns]
    numbers = [parse_number_column(rows, name, integer=name == "probes") for name in numeric_names]
    rows = rows.with_columns(*texts, *numbers, CHROM_AS_NAME, TYPE)
    if "probes" in rows.columns:
        is_out_of_range = ~pl.col("probes").is_between(0, 2**31 - 1)
        reject_rows(rows, is_out_of_range, lambda row: f"{row['probes']:,} is not a number of probes.")
    if "filter" in rows.columns:
        rows = rows.with_columns(pl.when(pl.col("filter").str.to_uppercase() != "PASS").then("filter"))
    return CALLS.conform_frame(rows)
