"""The normalized names under which input files may have the standard sample columns."""

import re
from collections.abc import Iterable

FAMILY_COLUMNS = ("fid", "familyid", "family")
SEX_COLUMNS = ("sex", "gender", "geneticsex", "reportedsex", "sexatbirth", "biologicalsex")
LIFTED_FROM = "lifted_from"
"""The column that `ingest --chain` adds."""
_PARENT_WORDS = (
    *(("father", "mother"), ("paternal", "maternal"), ("dad", "mom"), ("dad", "mum"), ("sire", "dam")),
    *(("pat", "mat"), ("fat", "mot"), ("fa", "mo"), ("p", "m")),
)
_PARENT_COLUMN = re.compile(
    rf"(?P<prefix>bio(?:logical)?|genetic|reported|id(?:of)?)?(?P<word>{'|'.join(sum(_PARENT_WORDS, ()))})"
    r"(?P<suffix>s?(?:sample|participant|individual|subject|sp)?[ie]?id)?"
)


def normalize_column_name(name: str) -> str:
    """Return a column name in lower case, without whitespace or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def find_parent_columns(names: Iterable[str]) -> list[dict[int, str]]:
    """Return each naming scheme's columns that may hold the ID of the father (key 0) and of the mother (key 1)."""
    schemes: dict[tuple[object, ...], dict[int, str]] = {}
    for name in names:
        if match := _PARENT_COLUMN.fullmatch(normalize_column_name(name)):
            for words in _PARENT_WORDS:
                if match["word"] in words and (len(match["word"]) > 1 or match["suffix"]):
                    key = words, match["prefix"], match["suffix"]
                    schemes.setdefault(key, {})[words.index(match["word"])] = name
    # Alone, an abbreviation has other meanings: pat_id and pid usually identify a patient.
    return [columns for (words, *_), columns in schemes.items() if len(columns) == 2 or words in _PARENT_WORDS[:2]]
