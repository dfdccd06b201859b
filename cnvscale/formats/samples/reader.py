"""Read sample tables: one with a header, a PLINK .fam or .ped, or PennCNV's QC summary."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from cnvscale import limits
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples import values
from cnvscale.formats.samples.identifiers import ID_COLUMNS, SampleIndex, build_compound_ids
from cnvscale.formats.samples.merge import deduplicate_samples, join_tables, stack_tables
from cnvscale.formats.samples.values import TEXT_COLUMNS
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import FILE, is_footer, reject_rows, to_text
from cnvscale.options.ingest import IngestOptions, TextOptions
from cnvscale.store.files.sources import Source
from cnvscale.tables.headings import FAMILY_COLUMNS, SEX_COLUMNS

log = logging.getLogger(__name__)

_ROLES = {"sample_id": (*ID_COLUMNS, "file"), "family_id": FAMILY_COLUMNS, "sex": SEX_COLUMNS}
_FAM_COLUMNS = {"family_id": 0, "sample_id": 1, "father_id": 2, "mother_id": 3, "sex": 4, "phenotype": 5}


@dataclass(frozen=True)
class _SampleTable:
    file: str
    rows: pl.DataFrame
    is_fam: bool
    has_path_ids: bool
    has_sex_codes: bool


def read_samples(sources: Sequence[Source], options: TextOptions, known_ids: pl.Series) -> pl.DataFrame:
    """Return one row for each sample, from tables that are stacked if their columns agree and otherwise joined.

    A phenotype file often lists samples that were never assayed, which must not count as non-carriers. So the
    samples are those of a .fam or a QC summary if there is one, and otherwise those of the first table.
    """
    tables = [_read_table(TableReader(source, options.encoding), options) for source in sources]
    tables.sort(key=lambda table: table.has_path_ids)  # Paths are matched to the IDs of the other tables.
    validate_male_code(options, tables)
    stacks: dict[frozenset[str], _SampleTable] = {}
    for table in tables:
        rows = resolve_ids(table.rows, known_ids, table.has_path_ids, table.file)
        known_ids = pl.concat([known_ids, rows["sample_id"]]).unique() if len(tables) > 1 else known_ids
        columns = frozenset(name.lower() for name in rows.columns)
        if columns in stacks:
            rows = stack_tables([stacks[columns].rows, rows])
        stacks[columns] = replace(table, rows=deduplicate_samples(rows, table.file))
    primary, *others = sorted(stacks.values(), key=lambda table: not (table.is_fam or table.has_path_ids))
    joined = primary.rows
    for table in others:
        joined = join_tables(joined, _select_primary_samples(table, primary), table.file)
    return joined


def validate_male_code(options: TextOptions, tables: Sequence[_SampleTable] = ()) -> None:
    """Raise if `--male-code` applies neither to `tables` nor to `--assign`."""
    assignments = options.assign if isinstance(options, IngestOptions) else {}
    assigned = [value for name, value in assignments.items() if name.lower() == "sex"]
    if options.male_code is None or any(table.has_sex_codes for table in tables):
        return
    if assigned and values.has_numeric_codes(pl.Series(assigned)):
        return
    if assigned or any("sex" in table.rows.columns for table in tables):
        cause = "sex is written in words, not as 0, 1 or 2. Remove the option"
    else:
        cause = "no sample table has a sex column. Name it with --columns sex=NAME, or remove the option"
    raise InputError(f"--male-code {options.male_code} has no effect, because {cause}.")


def build_assigned_table(ids: pl.Series, options: IngestOptions) -> pl.DataFrame:
    """Return a sample table in which all of `ids` have the values of `--assign`."""
    rows = ids.to_frame("sample_id")
    for name, value in options.assign.items():
        if name.lower() in ("sample_id", "assayed_chromosomes"):
            raise InputError(f"--assign cannot set {name}.")
        if name.lower() == "sex":
            row = pl.DataFrame({"sex": [value], FILE: "--assign", LINE: 1})
            typed = values.decode_sex(row, options.male_code, from_plink=True)
        else:
            typed = values.cast_plain_numbers(pl.Series([value]))
        rows = rows.with_columns(pl.lit(typed).first().alias(name))
    return rows


def _select_primary_samples(table: _SampleTable, primary: _SampleTable) -> pl.DataFrame:
    ids, primary_ids = table.rows["sample_id"], primary.rows["sample_id"]
    is_listed = ids.is_in(primary_ids.implode())
    if not is_listed.any():
        raise InputError(
            f"{table.file} has IDs such as {format_values(ids.head(2))}, and none of them is in {primary.file}, "
            f"which has {format_values(primary_ids.head(2))}. Tables of different samples need the same columns."
        )
    if excluded_count := (~is_listed).sum():
        log.warning("Excluded %s samples of %s that are not in %s.", f"{excluded_count:,}", table.file, primary.file)
    return table.rows.filter(is_listed)


def resolve_ids(rows: pl.DataFrame, known_ids: pl.Series, are_paths: bool, file: str) -> pl.DataFrame:
    """Replace a `sample_id` that is a path, or an IID that needs its FID, by the ID in the form of `known_ids`."""
    ids = rows["sample_id"]
    if are_paths:
        return rows.with_columns(sample_id=SampleIndex.from_ids(known_ids).match_files(ids))
    if "family_id" in rows.columns:
        compound_ids = build_compound_ids(rows["family_id"], ids).fill_null(ids)
        if compound_ids.n_unique() > ids.n_unique() or compound_ids.is_in(known_ids.implode()).any():
            log.warning("%s repeats individual IDs across families, so its sample IDs are FID_IID.", file)
            return rows.with_columns(sample_id=compound_ids)
    return rows


def _read_table(reader: TableReader, options: TextOptions) -> _SampleTable:
    layout, columns = detect_columns(reader, options.columns, "Name it with --columns sample_id=NAME.")
    is_fam = not layout.has_header
    chunks, row_count = [], 0
    for read_chunk in reader.iterate_chunk_readers(layout, columns):
        chunks.append(read_chunk())
        limits.validate_cohort_size(limits.MAX_SAMPLE_COUNT, row_count := row_count + chunks[-1].height, "samples")
    if not row_count:
        raise InputError(f"{reader.label} lists no samples.")
    rows = pl.concat(chunks).with_columns(pl.lit(reader.label).alias(FILE))
    chunks.clear()
    rows = rows.with_columns(to_text(rows[name]) for name in TEXT_COLUMNS if name in columns)
    rows = remove_footer(rows, reader.label)
    reject_rows(rows, pl.col("sample_id").is_null(), "the row has no sample ID.")
    has_sex_codes = "sex" in columns and values.has_numeric_codes(rows["sex"])
    if "sex" in columns:
        rows = rows.with_columns(sex=values.decode_sex(rows, options.male_code, from_plink=is_fam))
    # Each text column is released as soon as it is typed, which halves the peak memory.
    series, rows = rows.drop(LINE, FILE).get_columns(), pl.DataFrame()
    separator = values.detect_thousands_separator([column for column in series if column.name not in TEXT_COLUMNS])
    from_plink = is_fam or layout.has_columns("iid")
    for index, column in enumerate(series):
        if column.name not in TEXT_COLUMNS:
            series[index] = values.infer_column_type(column.rechunk(), separator, from_plink=from_plink)
    rows = pl.DataFrame(series)
    if is_fam:
        rows = rows.with_columns(values.decode_fam_phenotype(rows["phenotype"]))
    return _SampleTable(reader.label, rows, is_fam, has_path_ids(layout), has_sex_codes)


def has_path_ids(layout: Layout) -> bool:
    """Return whether a table is PennCNV's QC summary, which identifies samples by the paths of their signal files."""
    return layout.has_columns("file", "lrrsd") and layout.find_column(ID_COLUMNS) is None


def remove_footer(rows: pl.DataFrame, file: str) -> pl.DataFrame:
    """Remove the last row if its `sample_id` is a label such as `Total`."""
    if not is_footer(label := rows["sample_id"][-1]):
        return rows
    log.warning("Skipped the last row of %s, %r, as a summary row.", file, label)
    return rows[:-1]


def detect_columns(reader: TableReader, requested: Mapping[str, str], remedy: str) -> tuple[Layout, dict[str, int]]:
    """Return the layout, and each column's index by its stored name. `remedy` ends the error for no column of IDs."""

    def resolve_roles(layout: Layout) -> dict[str, int]:
        roles = layout.resolve_roles(_ROLES, requested)
        # R and pandas write no name for the column of row names.
        return roles if "sample_id" in roles or layout.names[0] or len(layout.names) < 2 else roles | {"sample_id": 0}

    layout = reader.find_header(lambda layout: "sample_id" in layout.resolve_roles(_ROLES, requested))
    if layout is None and (fam_layout := reader.find_headerless_layout(lambda row: _is_fam_row(row, reader.extension))):
        return fam_layout, _FAM_COLUMNS
    if layout is None and (layout := reader.find_header(lambda layout: "sample_id" in resolve_roles(layout))) is None:
        raise reader.build_header_error(
            f"needs a header with a column of IDs, such as sample_id or IID. {remedy}", requested
        )
    roles = resolve_roles(layout)
    reserved = {*roles, "sex", "assayed_chromosomes"}
    others = ((name, index) for index, name in enumerate(layout.names) if name and index not in roles.values())
    return layout, roles | {f"{name}_original" if name.lower() in reserved else name: index for name, index in others}


def _is_fam_row(row: Sequence[str], extension: str) -> bool:
    return len(row) == len(_FAM_COLUMNS) and (extension in (".fam", ".ped") or row[4] in ("0", "1", "2", "-9"))
