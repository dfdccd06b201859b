"""Resolve the arguments of `meta-analyze` to files and stores, and name their cohorts. No summary is opened."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cnvscale.errors import InputError
from cnvscale.formats.summaries import SUFFIX
from cnvscale.locations import Location
from cnvscale.store.files.sources import list_locations
from cnvscale.store.layout import MANIFESTS_DIRECTORY
from cnvscale.store.snapshot import Snapshot, is_store


def resolve_summary_source(value: Any) -> Snapshot | Sequence[Location]:
    """Return the results store that `value` names, or else its summary files."""
    if not isinstance(value, Location | Snapshot):
        raise InputError(f"SUMMARIES must be paths or results stores, not a {type(value).__name__}.")
    if isinstance(value, Snapshot) or is_store(value / MANIFESTS_DIRECTORY if isinstance(value, Path) else value):
        return Snapshot.open(value, "results")
    is_directory = value.is_dir() if isinstance(value, Path) else not str(value).endswith((".zip", "*"))
    if isinstance(value, Path) and is_directory and not any(value.rglob(f"*{SUFFIX}")):
        raise InputError(f"{value} has no file *{SUFFIX}. Write some with `cnvscale export RESULTS --format summary`.")
    return list_locations(value / "**" / f"*{SUFFIX}" if is_directory else value)


def name_directories(directories: set[str]) -> dict[str, str]:
    """Name each directory by the fewest trailing components that distinguish all of them, in valid UTF-8."""
    components = {directory: directory.rstrip("/").split("/") for directory in directories}
    length = 1
    while len({tuple(each[-length:]) for each in components.values()}) < len(directories):
        length += 1
    names = {directory: "/".join(each[-length:]) for directory, each in components.items()}
    return {directory: name.encode(errors="backslashreplace").decode() for directory, name in names.items()}
