"""Identify a study's call files. The cohort stores only digests, because file names often contain sample IDs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal, get_args

from cnvscale.errors import InputError
from cnvscale.ingestion.fingerprints import compute_file_key, compute_parsing_digest, serialize_settings
from cnvscale.locations import Location
from cnvscale.options.ingest import IngestOptions
from cnvscale.options.study import Study
from cnvscale.store.files.sources import compute_text_digest, get_extension, list_file_versions

type Disposition = Literal["archived", "retracted", "corrected"]

MISSING_FILE_REMEDY = "List it or a parent directory under `archived` to keep its calls, or `retracted` to remove them."


@dataclass(frozen=True)
class FileRecord:
    """An input file. The first three fields are a row of `study_files`."""

    key: str
    """A digest of the parsing options, the base name and the content."""
    content: str
    """The content version and the extension."""
    path_digests: list[str]
    """Digests of the path and of each parent directory."""
    path: Location | None = field(default=None, compare=False)
    """The current path, which is never stored. None for a stored record that matches no current file."""

    @property
    def path_digest(self) -> str:
        """The digest of the file's own path."""
        return self.path_digests[0]


def list_paths(files: Iterable[FileRecord]) -> tuple[Location, ...]:
    """Return the paths of the `files` that currently exist."""
    return tuple(file.path for file in files if file.path)


@dataclass(frozen=True)
class StudyFiles:
    """The files that a study currently matches, and its dispositions of previously ingested ones."""

    study: Study
    cohort_has_tables: bool
    """Whether the cohort is non-empty, so that an absent file may have been ingested before."""

    @cached_property
    def ingests(self) -> list[IngestOptions]:
        """The `[[ingest]]` tables without retracted sample tables, whose samples would count as non-carriers."""
        if not self.study.settings.retracted:
            return self.study.ingests
        retained = [(options, list_paths(self._list_files(options.samples))) for options in self.study.ingests]
        return [options.model_copy(update={"samples": paths}) for options, paths in retained]

    @cached_property
    def by_ingest(self) -> list[list[FileRecord]]:
        """The call files that each `[[ingest]]` table matches, apart from retracted ones."""
        return [self._list_files(options.calls, compute_parsing_digest(options)) for options in self.study.ingests]

    @cached_property
    def by_path_digest(self) -> dict[str, FileRecord]:
        """The current call files of all `[[ingest]]` tables."""
        return {file.path_digest: file for files in self.by_ingest for file in files}

    @cached_property
    def dispositions(self) -> dict[str, set[str]]:
        """The digests of the paths that the study lists under each disposition."""
        settings, names = self.study.settings, get_args(Disposition.__value__)
        return {name: {self._hash_path(path)[0] for path in getattr(settings, name)} for name in names}

    def is_listed(self, path_digests: list[str], disposition: Disposition) -> bool:
        """Return whether the study lists a path or one of its parent directories under `disposition`."""
        return not self.dispositions[disposition].isdisjoint(path_digests)

    def validate_new_retractions(self, known_digests: set[str]) -> None:
        """Raise for an entry of `retracted` that is not in `known_digests` and matches no current file."""
        patterns = [pattern for options in self.study.ingests for pattern in (*options.calls, *options.samples)]
        for entry in self.study.settings.retracted:
            digest = self._hash_path(entry)[0]
            paths = (path for pattern in patterns for path in self._match_pattern(pattern))
            if digest not in known_digests and not any(digest in self._hash_path(path) for path in paths):
                raise InputError(f"`retracted` lists {entry}, which is neither an input nor an ingested file. Fix it.")

    def is_missing(self, file: FileRecord) -> bool:
        """Return whether an ingested file is neither a current input nor retracted."""
        return file.path_digest not in self.by_path_digest and not self.is_listed(file.path_digests, "retracted")

    def is_archived(self, file: FileRecord) -> bool:
        """Return whether an ingested file is missing and listed under `archived`."""
        return self.is_missing(file) and self.is_listed(file.path_digests, "archived")

    def is_rewritten(self, file: FileRecord) -> bool:
        """Return whether an ingested file has new content and is not listed under `corrected`."""
        is_changed = self.by_path_digest.get(file.path_digest, file).content != file.content
        return is_changed and not self.is_listed(file.path_digests, "corrected")

    def compute_key(self, withdrawn_digests: list[str]) -> str:
        """Return a digest of all the inputs from which the cohort is derived."""
        texts = [str(self.study.settings.untracked_data), *withdrawn_digests]
        for name, digests in self.dispositions.items():
            texts += [name, *sorted(digests)]
        for options, files in zip(self.ingests, self.by_ingest, strict=True):
            texts += [serialize_settings(options), *(list_file_versions(options.samples) or {}).values()]
            texts += ["calls", *sorted(file.key + file.path_digest for file in files)]
        return compute_text_digest(*texts)

    def _list_files(self, patterns: Iterable[Location], parsing_digest: str = "") -> list[FileRecord]:
        """Return one record for each file that matches `patterns` and is not retracted."""
        files = {}
        for path, version in (match for pattern in patterns for match in self._match_pattern(pattern).items()):
            # The extension can select the format, so a rename preserves the content only if it keeps the extension.
            content, digests = version + get_extension(Path(path.name)), self._hash_path(path)
            files[digests[0]] = FileRecord(compute_file_key(parsing_digest, path, version), content, digests, path)
        return [file for file in files.values() if not self.is_listed(file.path_digests, "retracted")]

    def _match_pattern(self, pattern: Location) -> dict[Location, str]:
        """Return the content version of each match. No match is an error, unless a disposition explains it."""
        try:
            return list_file_versions([pattern]) or {}
        except InputError as error:
            digests = self._hash_path(pattern)
            if self.is_listed(digests, "retracted") or (self.cohort_has_tables and self.is_listed(digests, "archived")):
                return {}
            if self.cohort_has_tables:
                raise InputError(f"{error} It may have been ingested before. {MISSING_FILE_REMEDY}") from None
            raise

    def _hash_path(self, location: Location) -> list[str]:
        """Return the digests of a path and its parents, relative to the study's directory so that it is relocatable."""
        path = PurePosixPath(os.path.normpath(str(location)))
        if path.is_relative_to(directory := Path(os.path.normpath(self.study.path.parent))):
            path = path.relative_to(directory)
        return [compute_text_digest(str(prefix))[:16] for prefix in (path, *path.parents)]
