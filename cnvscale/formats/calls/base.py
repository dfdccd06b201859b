"""The interface between a call format and the code that all formats share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial

import polars as pl

from cnvscale.formats.calls.copies import reject_type_codes
from cnvscale.formats.tabular.reader import ChunkReader, Layout, TableReader
from cnvscale.formats.tabular.values import FILE
from cnvscale.options.ingest import ReadOptions
from cnvscale.tables.headings import normalize_column_name


@dataclass(frozen=True)
class RawCalls:
    """Unvalidated rows of a call file, as text or as numbers."""

    rows: pl.DataFrame
    """Has LINE, FILE, `sample_id`, and either `locus` or `chrom`, `start` and `end`.

    Optional columns are `family_id`, `type`, `copy_number`, `log2`, `probes`, `quality`, `filter`, `genes` and
    `overhang` (the bases by which `end` may exceed the chromosome length). A VCF adds `genotype` (the copy number
    change that GT encodes), `normal_copies` (the copy number that the caller expected) and `source`.
    """
    zero_based: bool = False
    has_ids_from_paths: bool = False
    """Whether `sample_id` holds file paths, which must be matched to sample IDs."""
    lists_all_samples: bool = False
    """Whether the file lists every assayed sample, as a VCF header does."""
    listed_samples: Mapping[str, str] = field(default_factory=dict)
    """The file name for each sample that a file lists, including samples with no row."""
    skipped_rows: Counter[str] = field(default_factory=Counter)
    """Counts of the entries that the format reader omitted from `rows`, by reason."""
    chromosomes: frozenset[str] = frozenset()
    """The chromosomes of the omitted entries, which are evidence that a chromosome was assayed."""
    callsets: Sequence[tuple[int, list[str]]] = ()
    """The `callset` key and the sample names of each VCF. A multi-sample file gives them in its first chunk only."""
    sites: Sequence[pl.DataFrame] = ()
    """The columns of `batch_sites` as the file has them, with `duplication` for `type`, and the row index `site`."""
    missing_genotypes: Sequence[pl.DataFrame] = ()
    """The `source` and `site` of a row of `sites`, and in `sample_id` the list of names with a missing genotype."""


def merge_raw_calls(chunks: Iterable[RawCalls]) -> Iterator[RawCalls]:
    """Concatenate the chunks that have the same schema and conventions, so that they are normalized together."""
    groups: dict[object, list[RawCalls]] = defaultdict(list)
    for raw in chunks:
        groups[*raw.rows.schema.items(), raw.zero_based, raw.has_ids_from_paths, raw.lists_all_samples].append(raw)
    for group in groups.values():
        yield replace(
            group[0],
            rows=pl.concat((raw.rows for raw in group), rechunk=len(group) > 1),
            listed_samples={name: file_name for raw in group for name, file_name in raw.listed_samples.items()},
            skipped_rows=sum((raw.skipped_rows for raw in group), Counter()),
            chromosomes=frozenset().union(*(raw.chromosomes for raw in group)),
            callsets=[callset for raw in group for callset in raw.callsets],
            sites=[rows for raw in group for rows in raw.sites],
            missing_genotypes=[rows for raw in group for rows in raw.missing_genotypes],
        )


@dataclass(frozen=True)
class CallChunk:
    """A deferred read of part of a file. `read` must be picklable, because it may run on a Ray worker."""

    read: Callable[[], Iterable[RawCalls]]
    is_small: bool = False
    """Small chunks share a shard, which amortizes the shard overhead over thousands of single-sample files."""


@dataclass(frozen=True)
class CallFormat:
    """A call format: its value of `--format`, its detection predicate, and the split of a file into chunks."""

    name: str
    matches_file: Callable[[TableReader], bool]
    plan_chunks: Callable[[TableReader, ReadOptions], Iterable[CallChunk]]


@dataclass(frozen=True)
class CallTable:
    """The chunks of a file in a tabular format. Without a `sample_id` column, the file name identifies the sample."""

    reader: TableReader
    layout: Layout
    columns: Mapping[str, int]
    """The column index of each role that is read."""
    _: KW_ONLY
    zero_based: bool = False
    transforms: Sequence[pl.Expr] = ()
    """Columns to add or replace in each chunk."""
    type_is_copy_number: bool = False

    def __iter__(self) -> Iterator[CallChunk]:
        reader, columns = self.reader, self.columns
        may_have_codes = "type" in columns and "copy_number" not in columns and not self.type_is_copy_number
        for read_rows in reader.iterate_chunk_readers(self.layout, columns):
            read = partial(_read_chunk, read_rows, reader.label, self.zero_based, self.transforms, may_have_codes)
            yield CallChunk(read, reader.is_small)
        if "sample_id" not in columns:
            sample = RawCalls(pl.DataFrame(), has_ids_from_paths=True, listed_samples={reader.label: reader.label})
            yield CallChunk(partial(list, [sample]), is_small=True)


def _read_chunk(
    read_rows: ChunkReader, file_name: str, zero_based: bool, transforms: Sequence[pl.Expr], may_have_codes: bool
) -> Iterator[RawCalls]:
    rows = read_rows().with_columns(pl.lit(file_name).alias(FILE), *transforms)
    if may_have_codes:
        reject_type_codes(rows["type"], file_name)
    has_ids = "sample_id" in rows.columns
    yield RawCalls(rows if has_ids else rows.with_columns(sample_id=FILE), zero_based, has_ids_from_paths=not has_ids)


def define_table_format(
    name: str, required: Mapping[str, str], optional: Mapping[str, str], *, zero_based: bool = False
) -> CallFormat:
    """Return the format of a table with a fixed header. `required` and `optional` map roles to column names."""
    column_names = {role: [normalize_column_name(column)] for role, column in {**required, **optional}.items()}
    problem = f"lacks the columns {', '.join(required.values())} of the {name} format."

    def is_header(layout: Layout) -> bool:
        return layout.has_columns(*map(normalize_column_name, required.values()))

    def plan_chunks(reader: TableReader, options: ReadOptions) -> CallTable:
        layout = reader.require_header(is_header, problem)
        columns = layout.resolve_roles(dict.fromkeys(options.columns, ()) | column_names, options.columns)
        return CallTable(reader, layout, columns, zero_based=zero_based)

    return CallFormat(name, lambda reader: reader.find_header(is_header) is not None, plan_chunks)
