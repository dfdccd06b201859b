"""Recognize the CNV type of the rows of a reference table."""

import re
from collections.abc import Sequence

import polars as pl

from cnvscale.formats.calls.copies import is_type_label

_WORD_START = "(?i)(^|[^a-z]|micro|hom|het|cn|number)"
_SEGMENTAL_DUPLICATION = r"(?i)seg(mental)?[\W_]*dup"
"""A feature of the reference genome, not a CNV type."""
_TYPE_WORD = "^(micro)?(del|dup|deletion|duplication)$"
_OTHER_LABEL = re.compile(
    r"(?i)both|any|m?cnv|micro(deletion|duplication)|(del|dup|loss|gain)\w*\W+(del|dup|loss|gain)\w*"
)


def parse_cnv_type(labels: pl.Expr) -> pl.Expr:
    """Map free text to DEL or DUP, or to null if it names both types or neither."""
    labels = labels.str.replace_all(_SEGMENTAL_DUPLICATION, "")
    is_deletion = labels.str.contains(_WORD_START + "(del|loss)")
    is_duplication = labels.str.contains(_WORD_START + "(dup|gain|trip|amp)")
    return pl.when(is_deletion != is_duplication).then(
        pl.when(is_deletion).then(pl.lit("DEL")).otherwise(pl.lit("DUP"))
    )


def parse_name_type(names: pl.Expr) -> pl.Expr:
    """Return the type that a region's name states in a whole word, so that the genes DELE1 and DUPD1 have none."""
    words = names.str.replace_all(_SEGMENTAL_DUPLICATION, "").str.replace_all("([A-Z])(del|dup)", "$1 $2")
    words = words.str.to_lowercase().str.extract_all("[a-z]+")
    return parse_cnv_type(words.list.filter(pl.element().str.contains(_TYPE_WORD)).list.join(" "))


def find_type_column(text: pl.DataFrame, candidates: Sequence[str]) -> str | None:
    """Return `type` if that column of `text` names a CNV type, or else the first candidate with only type labels."""
    for name in ("type", *candidates):
        if name not in text:
            continue
        labels = text[name].drop_nulls().unique()
        is_eligible = name == "type" or all(is_type_label(label) or _OTHER_LABEL.fullmatch(label) for label in labels)
        if is_eligible and pl.select(parse_cnv_type(pl.lit(labels)).count()).item():
            return name
    return None


def get_filename_type(path: str) -> str | None:
    """Return DEL or DUP if exactly one of them is an upper-case word of the file's name."""
    types = {"DEL", "DUP"} & set(re.split(r"[\W_]", re.sub(_SEGMENTAL_DUPLICATION, "", path.rpartition("/")[2])))
    return types.pop() if len(types) == 1 else None
