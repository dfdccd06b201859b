"""Find the files that belong to a kinship file: a matrix's sample IDs, and the other half of KING's output."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from cnvscale.errors import InputError
from cnvscale.locations import Location
from cnvscale.store.files.sources import COMPRESSION_SUFFIXES, is_file, list_locations

type KinshipLayout = Literal["table", "gcta", "saige"]

_SUFFIXES: dict[KinshipLayout, tuple[str, str]] = {
    "table": (".kin0", ".kin"),
    "gcta": (".grm.sp", ".grm.id"),
    "saige": (".mtx", ".mtx.sampleIDs.txt"),
}
_DENSE = (".grm.bin", ".grm.N.bin", ".grm.gz", ".grm")
_COMPRESSION = re.compile(f"({'|'.join(map(re.escape, COMPRESSION_SUFFIXES))})$")


@dataclass(frozen=True)
class KinshipFiles:
    """One estimate of kinship: a matrix and then its sample IDs, or one or two tables of pairs."""

    layout: KinshipLayout
    sources: tuple[Any, ...]
    """Locations, or one data frame."""


def group_kinship_files(inputs: Iterable[Any]) -> list[KinshipFiles]:
    """Expand the values of `--kinship`, and group each file with its companion, whether or not that is named too."""
    groups: dict[object, KinshipFiles] = {}
    for value in inputs:
        if not isinstance(value, Location):
            groups[id(value)] = KinshipFiles("table", (value,))
            continue
        locations = list_locations(value)
        # A glob of a program's output prefix also matches its log and its dense matrix.
        for location in [each for each in locations if not each.name.endswith((".log", *_DENSE))] or locations:
            group = _find_group(location)
            groups[tuple(map(str, group.sources))] = group
    return list(groups.values())


def _find_group(location: Location) -> KinshipFiles:
    if location.name.endswith(_DENSE):
        raise InputError(f"--kinship {location} is a dense GRM. Convert it to a .grm.sp with GCTA's --make-bK-sparse.")
    name = _COMPRESSION.sub("", location.name)
    for layout, suffixes in _SUFFIXES.items():
        if named_suffix := next(filter(name.endswith, suffixes), None):
            sources = []
            for suffix in suffixes:
                expected = name.removesuffix(named_suffix) + suffix
                candidates = (location.parent / (expected + ending) for ending in ("", *COMPRESSION_SUFFIXES))
                if source := location if suffix == named_suffix else next(filter(is_file, candidates), None):
                    sources.append(source)
                elif layout != "table":
                    raise InputError(f"--kinship {location} needs the file {expected} in the same directory.")
            return KinshipFiles(layout, tuple(sources))
    return KinshipFiles("table", (location,))
