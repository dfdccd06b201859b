"""Find the `.loco` file of each trait in the `_pred.list` of REGENIE's step 1."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath
from typing import Self

from cnvscale.errors import InputError
from cnvscale.formats.samples.loco import is_loco_file
from cnvscale.formats.tabular.text import iterate_lines
from cnvscale.locations import Location, S3Url
from cnvscale.store.files.sources import is_file, resolve_single_source


@dataclass(frozen=True)
class PredictionList:
    """The lines `trait path` of a list."""

    location: Location
    paths: dict[str, str]
    """The path of each trait as it is listed. Trait names are in lower case, as sample columns match in any case."""

    @classmethod
    def from_location(cls, location: Location) -> Self | None:
        """Read a list. Return None if `location` is a `.loco` file."""
        file = resolve_single_source(location)
        assert isinstance(file, Path)
        if is_loco_file(file):
            return None
        paths: dict[str, str] = {}
        for number, line in iterate_lines(file):
            if not (fields := line.strip().split(maxsplit=1)):
                continue
            if len(fields) == 1:
                raise InputError(
                    f"Line {number} of --loco {location} is {line.strip()[:80]!r}, where a trait, a space and a path "
                    "are expected. Pass the _pred.list of REGENIE's step 1, or a .loco file, which starts with FID_IID."
                )
            if paths.setdefault(fields[0].lower(), fields[1]) != fields[1]:
                raise InputError(f"--loco {location} has two files for the trait {fields[0]!r}. Remove line {number}.")
        return cls(location if isinstance(location, S3Url) else file, paths)

    def find_file(self, trait: str) -> Location | None:
        """Return the file of a listed trait, or None if it does not exist."""
        path = self.paths[trait.lower()]
        candidates = (location for variant in (path, f"{path}.gz") for location in self._iterate_candidates(variant))
        return next(filter(is_file, candidates), None)

    def require_file(self, trait: str) -> Location:
        """Return the file of a listed trait. Raise if it does not exist, or could be that of another trait."""
        path = self.paths[trait.lower()]
        if (file := self.find_file(trait)) is None:
            raise InputError(
                f"--loco {self.location} gives {path} for the trait {trait!r}, and that file is neither there nor in "
                f"{self.location.parent}. Copy it to that directory, or correct the path."
            )
        # Two runs of step 1 can give their files the same name, in different directories.
        name = path.replace("\\", "/").rpartition("/")[2]
        for other_trait, other_path in self.paths.items():
            is_namesake = other_path != path and other_path.endswith(name) and str(file) != path
            if is_namesake and str(self.find_file(other_trait)) == str(file):
                raise InputError(
                    f"In --loco {self.location}, {file} could be the file of {trait!r} ({path}) or of "
                    f"{other_trait!r} ({other_path}). Correct the paths."
                )
        return file

    def _iterate_candidates(self, path: str) -> Iterator[Location]:
        """Yield the path itself, and then ever shorter tails of it in the directory of the list."""
        directory = self.location.parent
        if path.startswith("s3://"):
            with suppress(ValueError):
                yield S3Url(path)
        elif isinstance(directory, Path):
            yield directory / path
        parts = [part for part in PureWindowsPath(path).parts if part != ".." and not {*part} & {*":\\"}]
        for first in range(len(parts)):
            yield directory / "/".join(parts[first:])
        if isinstance(directory, Path):
            yield Path(path).absolute()  # REGENIE resolves a relative path against the working directory.


def list_prediction_files(location: Location, trait_patterns: Sequence[str]) -> list[Location]:
    """Return the existing files that a list names for the traits that match, which are inputs of the run."""
    if (predictions := PredictionList.from_location(location)) is None:
        return []
    patterns = [pattern.lower() for pattern in trait_patterns]
    traits = (name for name in predictions.paths if name in patterns or any(fnmatchcase(name, p) for p in patterns))
    return [file for file in map(predictions.find_file, traits) if file is not None]
