"""The description of one snapshot of a store. It contains no sample ID and no input file name."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from cnvscale.store.checksums import compute_checksum

FORMAT_VERSION = 2
PARSER_VERSION = 3
"""Increased when the parsed form of call files changes, so that a study parses its files again."""

StoreKind = Literal["cohort", "results"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)

    def replace_fields(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied, without validation."""
        return self.model_copy(update=changes)


class Part(_Record):
    """One immutable file of a table."""

    path: str
    """A Parquet file, relative to the store."""
    rows: int
    checksum: str | None = None
    """The file's XXH3-128 digest. Null in format 1."""
    run_id: str | None = None
    """In results, the run that wrote the rows. Null for a part that several runs share."""
    traits: list[str] = []
    """In results, the traits that have rows in the part."""

    @property
    def table_name(self) -> str:
        """The table to which the part belongs."""
        return self.path.split("/")[1]


PartsByTable = dict[str, list[Part]]
Replacements = dict[str, Part | None]
"""By path, the part that replaces another, or None to remove it."""


class Input(_Record):
    """An input, identified by its digest. Its name is omitted, because file names often contain sample IDs."""

    role: str
    files: int
    sha256: str | None
    """The digest of the file, of the files' sorted digests, or of a store's checksums. Null for a data frame."""
    withdrawals: int | None = None
    """For a cohort, the number of withdrawn samples."""
    withdrawal_digest: str | None = None
    """For a store that records withdrawals, their digest. Null in format 1."""


class Run(_Record):
    """The provenance of one execution of a command."""

    id: str
    command: str
    analysis: str
    """The analysis name. With a trait, it is the key of the results."""
    traits: list[str] = []
    """The traits whose current results are this run's. Empty if it is not keyed by trait, and in format 1."""
    finished: datetime
    options: dict[str, Any]
    inputs: list[Input]
    tables: list[str]
    """The result tables that the command wrote, apart from `traits` and `qc`."""
    versions: dict[str, str]
    key: str | None = None
    """A digest of everything that the run depended on, while its output is intact."""
    study: str | None = None
    """A digest of the name of the study file that started the run. Empty for a study of format 1."""
    counts_withdrawn_samples: bool = False
    """Whether a withdrawal followed it."""
    step_run_count: int = 1
    """The number of runs that its study step commits, one at a time and with the same `key`."""

    def reflects_withdrawals(self, cohort: Manifest) -> bool:
        """Return whether the run is known to have excluded all the samples that have withdrawn from the cohort."""
        digests = {source.withdrawal_digest for source in self.inputs}
        format_1_counts = {source.withdrawals for source in self.inputs if not source.withdrawal_digest}
        return cohort.withdrawal_digest in digests or len(cohort.withdrawn) in format_1_counts


class Batch(_Record):
    """Files of calls that a study parsed together. Their parsed form is kept so that they are read only once."""

    ingest_index: int
    """The index of its `[[ingest]]` table."""
    options_digest: str
    finished: datetime
    row_count: int
    """All input rows, including those of withdrawn samples."""
    skipped_rows: dict[str, int]
    """Rows that the format reader skipped without attributing them to a sample, by reason."""
    chromosome_mask: int
    lists_all_samples: bool
    has_ids_from_paths: bool
    tables: PartsByTable
    parser_version: int = 1
    """Version 1 has counts of missing genotypes, and no missing runs. Version 2 has no copy numbers from genotypes."""


class StudyState(_Record):
    """The inputs from which `run` derived the cohort."""

    key: str
    """A digest of the input files, their options and the withdrawals."""
    batches: list[Batch]
    retracted: list[str] = []
    """Digests of the entries of `retracted`, which may since have ceased to match any file."""
    untracked_tables: PartsByTable = {}
    """Data from outside the study that `untracked_data = "keep"` retains."""
    parser_version: int = 1
    """The version of the latest derivation. An archived batch keeps its own."""


class Manifest(_Record):
    """The tables and provenance of one snapshot."""

    checksum: str = ""
    """The XXH3-128 digest of this file with an empty string here."""
    format_version: int = FORMAT_VERSION
    kind: StoreKind
    snapshot: int
    """The commit number, from 1. It is 0 for a store with no commit."""
    build: str | None = None
    tables: PartsByTable = {}
    runs: list[Run] = []
    """The runs behind the current tables. For a cohort, the latest ingest."""
    study: StudyState | None = None
    ingested_by_hand: bool = False
    """Whether `ingest` has changed this cohort since a study last derived it."""
    salt: str | None = None
    withdrawn: list[str] = []
    """SHA-256 of the salt followed by each withdrawn ID. Results have them only beside a trisomy screen."""
    has_format_1_withdrawals: bool = False
    """Whether IDs may remain in numeric columns and free text, until a study erases its list again."""
    purged_digest: str | None = None
    """The digest of the withdrawals for which these results were last purged."""
    reports: list[str] = []
    """The reports that studies wrote from these results, which a withdrawal replaces."""
    replaced: Replacements = {}
    """Deleted files that earlier manifests name, each with its replacement, if any."""
    oldest: int = 1
    """The first snapshot that is still kept. Manifests stay, or a slow writer could commit under an old number."""
    swept: int = 0
    """The last snapshot after which garbage was collected."""

    @property
    def withdrawal_digest(self) -> str:
        """A digest of the withdrawn IDs. They are salted, so it also distinguishes two cohorts."""
        return compute_checksum(" ".join(self.withdrawn).encode())

    def find_run(self, analysis: str) -> Run | None:
        """Return the first current run of `analysis`, if any."""
        return next((run for run in self.runs if run.analysis == analysis), None)

    def iterate_parts(self) -> Iterator[Part]:
        """Yield the parts of the tables and of the study's batches. A file may be in both."""
        groups = [self.tables]
        if self.study:
            groups += [self.study.untracked_tables, *(batch.tables for batch in self.study.batches)]
        return (part for tables in groups for parts in tables.values() for part in parts)

    def map_parts(self, transform: Callable[[Part], Part | None]) -> Self:
        """Transform every part. Parts that map to None are removed, and then tables with no part."""

        def map_tables(tables: PartsByTable) -> PartsByTable:
            mapped = {name: list(filter(None, map(transform, parts))) for name, parts in tables.items()}
            return {name: parts for name, parts in mapped.items() if parts}

        study = self.study and self.study.replace_fields(
            untracked_tables=map_tables(self.study.untracked_tables),
            batches=[batch.replace_fields(tables=map_tables(batch.tables)) for batch in self.study.batches],
        )
        return self.replace_fields(tables=map_tables(self.tables), study=study)

    def apply_replacements(self, replaced: Replacements) -> Self:
        """Replace or remove the parts whose paths are keys of `replaced`."""
        return self.map_parts(lambda part: replaced.get(part.path, part))

    def serialize_json(self) -> bytes:
        """Return the manifest's file content, with its checksum set."""
        content = self.replace_fields(checksum="").model_dump_json(indent=1).encode()
        return content.replace(b'""', json.dumps(compute_checksum(content)).encode(), 1)

    def matches_checksum(self, content: bytes) -> bool:
        """Return whether `content`, from which this manifest was parsed, is unaltered."""
        return compute_checksum(content.replace(self.checksum.encode(), b"", 1)) == self.checksum
