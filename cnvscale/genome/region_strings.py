"""Parse regions as genome browsers show them, such as `chr16:29,650,840-30,200,773`."""

import re
from collections.abc import Iterable

from cnvscale.errors import InputError
from cnvscale.genome.chromosomes import CHROMOSOMES, get_chromosome_index

_POSITION = r"(\d+|\d{1,3}(?:[,.'_ \u00a0\u202f\u2009]\d{3})+)"
_SPAN = re.compile(rf"{_POSITION}\s*(?:[-\u2010-\u2015\u2212]|\.\.)\s*{_POSITION}")
_CHROMOSOME_PREFIX = re.compile(r"\s*([\w.]+)\s*:\s*(\d[^/]*?)\s*")
_REGION_SEPARATOR = re.compile(r"(?<=\d)[,;\s]+(?=[\w.]+:)")
_NAME_SEPARATOR = re.compile(r"(?:(?<!\d),|,(?!\d{3}\b))(?![^()]*\))")
"""A comma that is neither a thousands separator nor within parentheses."""


def split_region_list(text: str) -> list[str]:
    """Split a list of regions at commas, semicolons or spaces, but not at thousands separators."""
    return _REGION_SEPARATOR.split(text)


def split_regions_and_names(texts: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct items of lists that may also hold names, which can contain spaces."""
    chunks = (chunk for text in texts for chunk in _NAME_SEPARATOR.split(text))
    return tuple(dict.fromkeys(filter(None, (item.strip() for chunk in chunks for item in split_region_list(chunk)))))


def is_region_string(text: str) -> bool:
    """Return whether `text` is meant as a region, even if it is invalid. A path or a name is not."""
    if not (match := _CHROMOSOME_PREFIX.fullmatch(text)):
        return False
    return get_chromosome_index(match[1]) is not None or _SPAN.fullmatch(match[2]) is not None


def parse_region_string(text: str) -> tuple[int, int, int]:
    """Return the chromosome index and the 0-based, half-open start and end of a 1-based, inclusive region."""
    name, _, positions = (part.strip() for part in text.partition(":"))
    if not (span := _SPAN.fullmatch(positions)):
        raise InputError(f"Region {text!r} must have a start and an end in bases, as in chr16:29650840-30200773.")
    if (chrom := get_chromosome_index(name)) is None:
        raise InputError(f"Region {text!r} is not on a human chromosome. Use 1 to 22, X or Y.")
    start, end = (int(re.sub(r"\D", "", position)) for position in span.groups())
    if start < 1:
        raise InputError(
            f"Region {text!r} starts at 0, but positions are 1-based. Use chr{CHROMOSOMES[chrom]}:1-{end}."
        )
    if end < start:
        raise InputError(f"Region {text!r} ends before it starts. Write the smaller position first.")
    return chrom, start - 1, end
