"""Resolve the paths, globs, URLs and data frames that a user passes to sources that readers can open."""

import glob
import hashlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from cnvscale.errors import InputError
from cnvscale.locations import Location, S3Url
from cnvscale.store.files.remote import RemoteObject, match_objects

Source = Path | pl.DataFrame

COMPRESSION_SUFFIXES = (".gz", ".bgz", ".bz2", ".xz", ".zst")
_INDEX_SUFFIXES = (".tbi", ".csi", ".idx", ".md5")
_MAX_CONCURRENT_DOWNLOADS = 8


def expand_sources(inputs: Iterable[Any]) -> list[Source]:
    """Return the distinct local files that paths, globs and URLs name, followed by the data frames as Polars frames.

    Strings are skipped: validation converts every path, so they are regions.
    """
    frames: list[Source] = []
    files: dict[Path, Path] = {}
    for value in inputs:
        if isinstance(value, Path):
            files |= {path.resolve(): path for path in _list_files(value)}
        elif isinstance(value, S3Url):
            with ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS) as pool:
                files |= {path: path for path in pool.map(RemoteObject.download_file, _list_objects(value))}
        elif not isinstance(value, str):
            frames.append(_convert_frame(value))
    return [*files.values(), *frames]


def resolve_single_source(value: Any) -> Source:
    """Return the one source that `value` names, or raise InputError."""
    if len(sources := expand_sources([value])) > 1:
        raise InputError(f"{value} matches {len(sources)} files, where one is needed.")
    return sources[0]


def list_locations(pattern: Location) -> Sequence[Location]:
    """Return the files that a path, a URL or a glob names, with no download."""
    return _list_files(pattern) if isinstance(pattern, Path) else [match.url for match in _list_objects(pattern)]


def is_file(location: Location) -> bool:
    """Return whether a file or an object exists."""
    return location.is_file() if isinstance(location, Path) else bool(match_objects(location))


def _list_files(pattern: Path) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    if pattern.is_dir():
        raise InputError(f"{pattern} is a directory. Name the files in it, as in '{pattern / '*.tsv'}'.")
    if pattern.exists():
        raise InputError(f"{pattern} is a pipe or a device, which cannot be read twice. Save it to a file.")
    matches = {Path()}
    for component in pattern.parts:  # One at a time, because a name that exists is literal even with `*`, `?` or `[`.
        matches = {parent / name for parent in matches if parent.is_dir() for name in _match_names(parent, component)}
    if files := [path for path in matches if path.is_file() and path.suffix not in _INDEX_SUFFIXES]:
        return sorted(files, key=str)
    raise InputError(f"There is no file {pattern}.")


def _match_names(directory: Path, component: str) -> list[str]:
    if (directory / component).exists():
        return [component]
    names = glob.glob(component, root_dir=directory, recursive=True)  # noqa: PTH207
    return [".", *names] if component == "**" else names


def _list_objects(pattern: S3Url) -> list[RemoteObject]:
    if objects := [match for match in match_objects(pattern) if not match.url.key.endswith(_INDEX_SUFFIXES)]:
        return objects
    raise InputError(f"There is no file {pattern}.")


def _convert_frame(value: Any) -> pl.DataFrame:
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        return value.lazy().collect()
    if not hasattr(value, "__arrow_c_stream__"):
        raise InputError(f"Expected a path or a data frame, not a {type(value).__name__}.")
    try:
        return pl.DataFrame(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"The data frame has a column of mixed or unusual types: {error}") from None


def get_extension(source: Source) -> str:
    """Return the lower-case extension before any compression suffix, or "" for a data frame."""
    name = Path(source.name.lower() if isinstance(source, Path) else "")
    return (Path(name.stem) if name.suffix in COMPRESSION_SUFFIXES else name).suffix


def list_file_versions(inputs: Iterable[Any]) -> dict[Location, str] | None:
    """Map each file to a string that changes with its content, with no download. Return None for a data frame."""
    versions: dict[Location, str] = {}
    for value in inputs:
        if isinstance(value, S3Url):
            versions |= {match.url: match.version for match in _list_objects(value)}
        elif isinstance(value, Path):
            versions |= {path: _compute_file_digest(path) for path in _list_files(value)}
        elif not isinstance(value, str):
            return None
    return versions


def compute_text_digest(*texts: str) -> str:
    """Return the SHA-256 digest of a sequence of strings."""
    return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()


def _compute_file_digest(path: Path) -> str:
    status = path.stat()
    return _compute_cached_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=2**20)
def _compute_cached_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_sources_digest(sources: Sequence[Source]) -> str | None:
    """Return the SHA-256 digest of one file, or of the sorted digests of several. Return None for a data frame."""
    if len(paths := [source for source in sources if isinstance(source, Path)]) < len(sources):
        return None
    digests = sorted(map(_compute_file_digest, paths))
    return digests[0] if len(digests) == 1 else compute_text_digest("".join(digests))
