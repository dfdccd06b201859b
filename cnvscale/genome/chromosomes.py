"""Chromosome names, and sets of chromosomes as bit masks."""

import re
from functools import lru_cache
from itertools import groupby

from cnvscale.errors import InputError

CHROMOSOMES = (*(str(number) for number in range(1, 23)), "X", "Y")
X, Y = 22, 23
ALL_CHROMOSOMES = (1 << len(CHROMOSOMES)) - 1
SEX_CHROMOSOMES = 1 << X | 1 << Y

# PLINK numbers X, Y and the pseudoautosomal part of X as 23, 24 and 25, which it also calls XY.
_INDEX_BY_NAME = {name: index for index, name in enumerate(CHROMOSOMES)} | {"23": X, "24": Y, "25": X, "XY": X}
_OTHER_CONTIG = re.compile(
    r"M|MT|26|EBV|HS37D5|UN.*|HLA-.*|HSCHR.*|.*_(RANDOM|ALT|FIX|DECOY|PATCH|HAP\d*)|_?HG\d.*|_HSCHR.*|LRG_\d+"
    r"|([0-9XY]+_)?(GL|KI|KN|KQ|KV|KZ|JH|KB|KE|ML|MU|NT_|NW_|NC_012920|NC_007605)[\d.V]*|[0-9XY]+_H2"
)
_REFSEQ = re.compile(r"NC_0000(\d\d)(\.\d+)?")


def _normalize_name(name: str) -> str:
    return name.strip().upper().removeprefix("CHR").removesuffix(".0")


@lru_cache(maxsize=4096)
def get_chromosome_index(name: str) -> int | None:
    """Return the index in CHROMOSOMES of a name such as `chr3`, `Chr3`, `3`, `03` or `NC_000003.11`, or None."""
    normalized = _normalize_name(name)
    if refseq := _REFSEQ.fullmatch(normalized):
        normalized = refseq[1]
    return _INDEX_BY_NAME.get(normalized.lstrip("0"))


def is_other_contig(name: str) -> bool:
    """Return whether `name` is a human contig that is not analysed, such as the mitochondrion, a patch or a decoy."""
    return _OTHER_CONTIG.fullmatch(_normalize_name(name)) is not None


def parse_chromosome_set(text: str) -> int:
    """Return the bit mask of a list such as `1-22,X`. Bit i is CHROMOSOMES[i]."""
    mask = 0
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        low, high = get_chromosome_index(first), get_chromosome_index(last or first)
        if low is None or high is None or high < low:
            raise InputError(f"{part!r} is not a chromosome or a chromosome range. Use the form 1-22,X,Y.")
        mask |= (2 << high) - (1 << low)
    return mask


def format_chromosome_set(mask: int) -> str:
    """Format a bit mask as text: the inverse of `parse_chromosome_set`."""
    parts = []
    for is_present, run in groupby(range(X), key=lambda index: mask >> index & 1):
        names = [CHROMOSOMES[index] for index in run]
        if is_present:
            parts.append(names[0] if len(names) == 1 else f"{names[0]}-{names[-1]}")
    return ",".join(parts + [CHROMOSOMES[index] for index in (X, Y) if mask >> index & 1])


def format_region(chrom: str, start: int, end: int) -> str:
    """Format a stored, half-open interval as 1-based and inclusive text."""
    return f"chr{chrom}:{start + 1:,}-{end:,}"
