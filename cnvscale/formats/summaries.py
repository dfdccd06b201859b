"""The summary of one trait in one cohort: a ZIP archive of a JSON manifest and Parquet tables, with no sample ID."""

import io
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, Self
from zipfile import BadZipFile, ZipFile, ZipInfo

import polars as pl
from pydantic import BaseModel, ConfigDict

from cnvscale.errors import InputError
from cnvscale.locations import Location
from cnvscale.store.checksums import compute_checksum
from cnvscale.store.files.sources import expand_sources
from cnvscale.tables import ZERO_BASED_METADATA

FORMAT_VERSION = 1
SUFFIX = ".summary.zip"
NULL_MEMBER = "null_distributions"
_MANIFEST_MEMBER = "manifest.json"


class SummaryManifest(BaseModel):
    """What a summary tests, and in whom."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)

    format_version: int = FORMAT_VERSION
    cnvscale_version: str
    build: str
    analysis: str
    """The analysis name in the cohort's results."""
    unit: Literal["segments", "genes", "exons", "whole genes", "windows", "regions", "recurrent"]
    rule: dict[str, str]
    """The options that define a carrier or a test, which cohorts must share."""
    types: list[str]
    """The copy-number models that were tested."""
    trait: str
    kind: Literal["binary", "quantitative", "survival"]
    case_value: str | None
    transform: str | None
    test: str
    covariates: str | None
    sample_count: int
    case_count: int | None
    is_guarded: bool
    row_counts: dict[str, int]
    """For each tested chromosome, which is also the name of its member."""
    cohort_digest: str | None
    """Of the cohort's stored tables."""
    subgroup_digest: str | None
    """Of the options that selected its samples, if any did."""
    counts_digest: str
    """Of the variants and their carrier counts."""
    checksums: dict[str, str] = {}
    """The XXH3-128 digest of each Parquet member."""


def write_summary(file: BinaryIO, manifest: SummaryManifest, tables: Mapping[str, pl.DataFrame]) -> None:
    """Write an archive, whose bytes depend only on the arguments."""
    checksums = {}
    with ZipFile(file, "w") as archive:
        for name, rows in tables.items():
            rows.write_parquet(buffer := io.BytesIO(), compression="lz4", metadata=ZERO_BASED_METADATA)
            archive.writestr(ZipInfo(f"{name}.parquet"), buffer.getbuffer())
            checksums[name] = compute_checksum(buffer.getvalue())
        content = manifest.model_copy(update={"checksums": checksums}).model_dump_json(indent=1)
        archive.writestr(ZipInfo(_MANIFEST_MEMBER), content)


@dataclass(frozen=True)
class Summary:
    """A summary's location and manifest. Tables are read on demand, so a worker can read its own."""

    location: Location
    manifest: SummaryManifest

    @classmethod
    def from_location(cls, location: Location) -> Self:
        """Read the manifest."""
        with _open_archive(location) as archive:
            fields = json.loads(archive.read(_MANIFEST_MEMBER))
            if (version := fields["format_version"]) <= FORMAT_VERSION:
                return cls(location, SummaryManifest.model_validate(fields))
        raise InputError(
            f"{location} has summary format {version}, and this cnvscale reads up to {FORMAT_VERSION}. Upgrade it."
        )

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Verify and read a chromosome's rows, or the null distributions."""
        with _open_archive(self.location) as archive:
            return pl.read_parquet(self._read_member(archive, name), columns=None if columns is None else list(columns))

    def verify_tables(self) -> None:
        """Raise if any table is missing or does not match its checksum."""
        with _open_archive(self.location) as archive:
            for name in self.manifest.checksums:
                self._read_member(archive, name)

    def _read_member(self, archive: ZipFile, name: str) -> bytes:
        if compute_checksum(content := archive.read(f"{name}.parquet")) != self.manifest.checksums[name]:
            raise BadZipFile
        return content


@contextmanager
def _open_archive(location: Location) -> Iterator[ZipFile]:
    (path,) = expand_sources([location])
    assert isinstance(path, Path)
    with path.open("rb") as file:
        try:
            with ZipFile(file) as archive:
                yield archive
        except (
            BadZipFile,
            zlib.error,
            OSError,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
            pl.exceptions.PolarsError,
        ):
            raise InputError(
                f"{location} is damaged, or is not a summary. Copy it again, or write it with "
                "`cnvscale export RESULTS --format summary`."
            ) from None
