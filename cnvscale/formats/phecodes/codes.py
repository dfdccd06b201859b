"""Find the columns of ICD codes in a table, and determine each code's spelling and ICD version."""

from collections.abc import Iterator, Mapping

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import nullify_missing, to_text
from cnvscale.methods.phecodes.matching import ICD9, ICD10
from cnvscale.tables.headings import normalize_column_name

_VERSIONED_COLUMNS = {
    vocabulary: tuple(name.format(vocabulary.lower()) for name in ("diag{}", "{}", "{}cm", "{}code", "{}cmcode"))
    for vocabulary in (ICD9, ICD10)
}
_CODE_COLUMNS = (
    *("icd", "icdcode", "sourceconceptcode", "conceptcode", "code", "diagnosiscode", "diagcode", "dxcode"),
    *("conditionsourcevalue", "code1", "diagnosis", "diag"),
)
_VOCABULARY_COLUMNS = (
    *("sourcevocabulary", "vocabularyid", "vocabulary", "vocab", "icdver", "icdversion", "icdflag", "flag"),
    *("codetype", "codesystem", "codingsystem"),
)
_ICD_VOCABULARY = r"^(?:ICD)?0?(9|10)(?:CM|WHO|AM|CA|CN|FI|GM|SE|UK)?$"
"""It does not match the vocabularies of procedures, ICD9Proc and ICD10PCS."""
_ICD9_ONLY = r"^(\d{3}(\.?\d{1,2}[A-Z]?)?$|E\d{3}\.)"
_EITHER_VERSION = r"^(V\d\d|E(0[0-2]\d|030|[89]\d\d)\d?$)"
"""ICD-9 has V01 to V91, E000 to E030 and E800 to E999. E850 is a poisoning there, and amyloidosis in ICD-10."""


def find_code_columns(layout: Layout, code: str | None, vocabulary: str | None) -> dict[str, int]:
    """Return the indices of `code`, or of a column for each ICD version, and of any `vocabulary`. Empty if no codes.

    `code` and `vocabulary` are the columns that the user named, if any.
    """
    requested = {role: name for role, name in (("code", code), ("vocabulary", vocabulary)) if name}
    columns = layout.resolve_roles({"code": _CODE_COLUMNS, "vocabulary": _VOCABULARY_COLUMNS}, requested)
    versioned = layout.resolve_roles(_VERSIONED_COLUMNS)
    if code and (index := layout.resolve_roles({"code": ()}, requested).get("code")) is not None:
        name = normalize_column_name(layout.names[index])
        versioned = {version: index for version, names in _VERSIONED_COLUMNS.items() if name in names}
    if versioned:
        return {role: index for role, index in columns.items() if role != "code"} | versioned
    return columns if "code" in columns else {}


def iterate_code_rows(reader: TableReader, layout: Layout, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
    """Yield chunks with a row for each `code` that is not empty, and its `vocabulary` as stated or null."""
    code_roles = [role for role in ("code", ICD9, ICD10) if role in columns]
    for rows in reader.iterate_chunks(layout, columns):
        stated = read_text_column(rows, "vocabulary")
        for role in code_roles:
            if rows[role].dtype.is_numeric() and rows[role].count():
                raise InputError(
                    f"{reader.label} stores the codes of {layout.names[columns[role]]!r} as numbers, so 008.50 cannot "
                    "be told from 8.5, nor 250.0 from 250.00. Read the original file with that column as text."
                )
            vocabulary = stated if role == "code" else stated.fill_null(role)
            selected = rows.drop(code_roles).with_columns(code=read_text_column(rows, role), vocabulary=vocabulary)
            yield selected.drop_nulls("code")


def read_text_column(rows: pl.DataFrame, name: str) -> pl.Series:
    """Return a column as strings, with null for a missing value, and for every row if there is no such column."""
    if name not in rows:
        return pl.repeat(None, rows.height, dtype=pl.String, eager=True).alias(name)
    return nullify_missing(to_text(rows[name]).replace("", None))


def classify_codes(codes: pl.DataFrame, default_vocabulary: str | None = None) -> pl.DataFrame:
    """Add `key`, the undotted form of one file's `code`, and resolve its `vocabulary`.

    The vocabulary becomes ICD9, ICD10, any other name as stated, or null if it may be either version. A code that both
    versions could have takes the version of the file's other codes, if they agree.
    """
    # UK Biobank's exports append the label, and registries append a dagger, an asterisk or a filler.
    text = pl.col("code").str.strip_chars().str.replace(r"\s.*[a-z].*", "").str.strip_chars_end("\u2020*+-")
    text = text.str.to_uppercase()
    stated = pl.col("vocabulary")
    version = stated.str.to_uppercase().str.replace_all(r"\.0$|[\W_]", "").str.extract(_ICD_VOCABULARY)
    is_icd10 = text.str.contains(r"^[A-Z]\d") & ~text.str.contains(_EITHER_VERSION)
    implied = pl.when(text.str.contains(_ICD9_ONLY)).then(pl.lit(ICD9)).when(is_icd10).then(pl.lit(ICD10))
    others = implied.filter(stated.is_null()).drop_nulls()
    shared = pl.when(others.n_unique() == 1).then(others.first())
    return codes.with_columns(
        vocabulary=pl.coalesce("ICD" + version, stated, pl.lit(default_vocabulary, pl.String), implied, shared),
        # Any other dot stays. Without it, 38.9, a procedure or 038.9 after a spreadsheet, would be the diagnosis 389.
        key=text.str.replace(r"^(\w{3}|E\d{3})\.", "${1}"),
    )
