"""Read long tables of diagnosis records."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.phecodes.codes import classify_codes, find_code_columns, iterate_code_rows, read_text_column
from cnvscale.formats.phecodes.dates import compute_ages, parse_dates, read_date_text
from cnvscale.formats.samples.identifiers import ID_COLUMNS, SampleIndex, extract_ids
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import parse_number_column, reject_rows, to_text
from cnvscale.options.phecodes import MapPhecodesOptions
from cnvscale.store.files.sources import Source

log = logging.getLogger(__name__)

_ROLES = {
    "sample_id": ID_COLUMNS,
    "date": (
        *("date", "diagnosisdate", "diagdate", "icddate", "eventdate", "eventdt", "conditionstartdate"),
        *("conditionstartdatetime", "approxeventday", "epistart", "admidate", "admissiondate", "visitdate"),
    ),
    "age": ("eventage", "ageatevent", "ageatdiagnosis", "diagnosisage", "age"),
    "visit": ("insindex", "visitoccurrenceid", "visitid", "encounterid", "episodeid", "hadmid"),
}
RECORD_ROLES = (*_ROLES, "code", "vocabulary")
_FINNGEN_ROLES = {"source": ("source",), "category": ("category",)}
_FINNGEN_OTHER_SOURCES = ["PURCH", "REIMB", "OPER_IN", "OPER_OUT", "CANC"]
"""Their codes are of drugs, reimbursements, operations and tumour sites, and many are spelled as ICD codes are."""
_MAX_AGE = 130


@dataclass(frozen=True)
class Records:
    """The diagnosis records of all files."""

    rows: pl.DataFrame
    """`sample_index`, `code_index`, `age` in years, and `occasion`, a hash shared by records that count once."""
    codes: pl.DataFrame
    """Each file's distinct codes, by `code_index`: `vocabulary`, `code`, `key` and the number of `records`."""
    unknown_ids: pl.DataFrame
    """Each `sample_id` that the sample table lacks, and its number of `records`. They are not in the other frames."""
    has_dates: bool


def read_records(
    sources: Sequence[Source], sample_index: SampleIndex, births: pl.DataFrame, options: MapPhecodesOptions
) -> Records:
    """Read the records of the samples in `sample_index`, whose `births` are from `read_births`."""
    row_frames, code_frames, unknown_frames, has_dates = [], list[pl.DataFrame](), [], False
    for source in sources:
        reader = TableReader(source, options.encoding)
        rows, unknown_ids = _read_file(reader, sample_index, options)
        stated = rows.group_by("vocabulary", "code").len("records").sort(pl.all().cast(pl.String))
        codes = classify_codes(stated.cast({"vocabulary": pl.String, "code": pl.String}), options.vocabulary)
        indices = stated.select("vocabulary", "code", code_hash=codes.select("vocabulary", "key").hash_rows())
        indices = indices.with_row_index("code_index", sum(map(len, code_frames)))
        rows = rows.join(indices, on=["vocabulary", "code"], nulls_equal=True)
        dates = parse_dates(rows["date"], options.date_format, f"The column of dates in {reader.label}")
        hashes = (pl.when(value.is_not_null()).then(value.hash()) for value in (pl.lit(dates), pl.col("age")))
        rows = rows.select(
            "sample_index",
            "code_index",
            pl.col("age").fill_null(compute_ages(dates, rows["sample_index"], births)),
            occasion=(pl.coalesce(*hashes, "visit", "code_hash") % 2**32).cast(pl.UInt32),
        )
        row_frames.append(rows)
        code_frames.append(codes)
        unknown_frames.append(unknown_ids)
        has_dates |= dates.count() > 0
    unknown_ids = pl.concat(unknown_frames).group_by("sample_id", maintain_order=True).sum()
    return Records(pl.concat(row_frames), pl.concat(code_frames), unknown_ids, has_dates)


def _read_file(
    reader: TableReader, sample_index: SampleIndex, options: MapPhecodesOptions
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the records of known samples, and the counts of the others. Text is categorical, to save memory."""
    if (layout := reader.find_header(lambda layout: bool(_find_columns(layout, options.columns)))) is None:
        raise reader.build_header_error(
            "needs a header with a column of sample IDs and one of ICD codes. "
            "Name them with --columns sample_id=NAME,code=NAME.",
            options.columns,
        )
    columns = _find_columns(layout, options.columns)
    roles = ", ".join(f"{role} from {layout.names[index]!r}" for role, index in columns.items())
    log.info("%s: reading %s.", reader.label, roles)
    categorical = pl.Categorical(pl.Categories.random())
    chunks, unknown_chunks = [], []
    for rows in iterate_code_rows(reader, layout, columns):
        reject_rows(rows, pl.col("sample_id").is_null(), "the record has no sample ID.")
        ids = extract_ids(to_text(rows["sample_id"]), options.id_pattern)
        indices, visits = sample_index.get_indices(ids), read_text_column(rows, "visit")
        unknown_chunks.append(ids.filter(indices.is_null()).to_frame().group_by("sample_id", maintain_order=True).len())
        typed = rows.select(
            pl.col("code").cast(categorical),
            vocabulary=(_get_finngen_vocabulary() if "source" in columns else pl.col("vocabulary")).cast(categorical),
            sample_index=indices,
            date=read_date_text(rows, "date").cast(categorical),
            age=_read_ages(rows) if "age" in columns else pl.lit(None, pl.Float32),
            visit=visits.hash().set(visits.is_null(), None),
        )
        chunks.append(typed.drop_nulls("sample_index"))
    if not sum(map(len, (*chunks, *unknown_chunks))):
        raise InputError(f"{reader.label} has no record with a code. Remove it from --records.")
    return pl.concat(chunks), pl.concat(unknown_chunks).rename({"len": "records"})


def _find_columns(layout: Layout, requested: Mapping[str, str]) -> dict[str, int]:
    """Return the index of each role's column, or an empty dictionary if the layout lacks the IDs or the codes."""
    columns = layout.resolve_roles(_ROLES, requested)
    code_columns = find_code_columns(layout, requested.get("code"), requested.get("vocabulary"))
    if layout.has_columns("source", "icdver", "category") and code_columns.get("code") == layout.find_column(["code1"]):
        columns |= layout.resolve_roles(_FINNGEN_ROLES)
    return columns | code_columns if code_columns and "sample_id" in columns else {}


def _get_finngen_vocabulary() -> pl.Expr:
    """Return the vocabulary of CODE1 in FinnGen's longitudinal table. In primary care, CATEGORY starts with it."""
    source, system = pl.col("source").cast(pl.String), pl.col("category").cast(pl.String).str.extract("^([A-Z]+)")
    primary_care = pl.when(source == "PRIM_OUT").then(system.replace("ICD", "ICD10"))
    return pl.coalesce(pl.when(source.is_in(_FINNGEN_OTHER_SOURCES)).then(source), primary_care, "vocabulary")


def _read_ages(rows: pl.DataFrame) -> pl.Series:
    """Return ages in years. A negative age is a code for an unknown one."""
    ages = parse_number_column(rows, "age")
    remedy = "Convert the ages to years, or name another column with --columns age=NAME."
    reject_rows(rows, ages > _MAX_AGE, lambda row: f"age is {row['age']}, which exceeds {_MAX_AGE}. {remedy}")
    return ages.cast(pl.Float32).set((ages < 0).fill_null(False), None)
