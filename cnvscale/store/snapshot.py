"""Read a store."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import polars as pl

from cnvscale.errors import InputError
from cnvscale.genome.builds import Build, get_build
from cnvscale.locations import Location
from cnvscale.store.checksums import compute_file_checksum
from cnvscale.store.files.directories import Directory, open_directory
from cnvscale.store.files.temporary import create_temporary_directory
from cnvscale.store.format_1 import parse_format_1_manifest
from cnvscale.store.layout import MANIFEST_PATH, MANIFESTS_DIRECTORY, get_manifest_path
from cnvscale.store.manifest import FORMAT_VERSION, Manifest, Part, StoreKind
from cnvscale.tables import TABLES

_INTERNAL_TABLE_NAMES = frozenset(name for name, table in TABLES.items() if table.is_internal)


class DamagedStoreError(InputError):
    """A file of a store is missing or does not match its checksum."""

    def __init__(self, root: Location, path: str, problem: str) -> None:
        self.path, self.problem = path, problem
        super().__init__(
            f"The store {root} is damaged: {path} {problem}. Restore it from a backup. "
            "`cnvscale verify-store` lists all damaged files."
        )


@dataclass(frozen=True, eq=False)
class Snapshot(Mapping[str, pl.DataFrame]):
    """The tables of a cohort or results store at one commit, as a read-only mapping from names to Polars frames.

    `store["loci"]` or `store.loci` reads a table, and `store.lazy("loci")` scans it. Both verify its checksums.
    Later commits do not change a snapshot: `open_latest` returns the current one.
    """

    root: Location
    """The store's directory or S3 URL."""
    manifest: Manifest
    """The files of each table, and the options, input digests and software versions of each run."""
    temporary: TemporaryDirectory[str] | None = None
    """The directory of a temporary store, which is removed when no snapshot refers to it."""

    @classmethod
    def open(cls, store: Location | Snapshot, kind: StoreKind | None = None) -> Snapshot:
        """Open the latest snapshot of an existing store, or pass a snapshot through. It must be of `kind`, if given."""
        if isinstance(store, Snapshot):
            return store._validate_kind(kind)
        if not isinstance(store, Location):
            raise InputError(f"Expected the directory of a store, not a {type(store).__name__}.")
        if (manifest := _read_latest_manifest(store)) is None:
            hint = " Create one with `cnvscale ingest`." if kind == "cohort" else ""
            raise InputError(f"There is no {kind or 'cohort or results'} store at {store}.{hint}")
        return cls(store, manifest)._validate_kind(kind)

    @classmethod
    def open_or_empty(cls, root: Location | None, kind: StoreKind) -> Self:
        """Open the latest snapshot, or an empty one to commit onto. If `root` is None, the store is temporary."""
        empty = Manifest(kind=kind, snapshot=0)
        if root is None:
            directory = create_temporary_directory()
            return cls(Path(directory.name), empty, directory)
        if isinstance(root, Path) and any(path.is_file() for path in (root, *root.parents)):
            raise InputError(f"A store must be a directory, but {root} or one of its parents is a file.")
        return cls(root, _read_latest_manifest(root) or empty)._validate_kind(kind)

    def _validate_kind(self, kind: StoreKind | None) -> Self:
        if kind not in (None, self.manifest.kind):
            raise InputError(f"{self.root} is a {self.manifest.kind} store, where a {kind} store is needed.")
        return self

    @property
    def build(self) -> Build:
        """The genome build of the coordinates, such as GRCh38 in `build.name`."""
        return get_build(self.manifest.build or "")

    @property
    def directory(self) -> Directory:
        """The store's files. New files get the group access of this snapshot's manifest."""
        return open_directory(self.root, get_manifest_path(self.manifest.snapshot))

    def open_latest(self) -> Self:
        """Open the store's most recent snapshot."""
        return replace(self, manifest=_read_latest_manifest(self.root) or self.manifest)

    def iterate_history(self) -> Iterator[Self]:
        """Yield the earlier snapshots that `clean` has kept, newest first."""
        for number in reversed(_list_snapshot_numbers(self.root)):
            if self.manifest.oldest <= number < self.manifest.snapshot:
                yield self.open_earlier(number)

    def iterate_commits(self) -> Iterator[Self]:
        """Yield every snapshot as it was committed. Its files may since have been deleted or replaced."""
        for number in _list_snapshot_numbers(self.root):
            yield replace(self, manifest=_read_manifest(self.root, number))

    def open_earlier(self, number: int) -> Self:
        """Open the snapshot with this number, without the data that have since been withdrawn."""
        return replace(self, manifest=_read_manifest(self.root, number).apply_replacements(self.manifest.replaced))

    def list_files(self, table: str) -> list[Path]:
        """Return the verified local Parquet files of `table`, in row order. Files on S3 are downloaded."""
        return [self.fetch_part(part) for part in self.manifest.tables[table]]

    def fetch_part(self, part: Part, *, verify: bool = True) -> Path:
        """Return the local path of a part whose checksum matches. A file on S3 is downloaded once per process."""
        try:
            path = self.directory.fetch_file(part.path)
        except FileNotFoundError:
            if self.open_latest().manifest.swept > self.manifest.snapshot:
                raise InputError(f"`withdraw` or `clean` has changed {self.root}. Open it again.") from None
            raise DamagedStoreError(self.root, part.path, "is missing") from None
        if verify and part.checksum and compute_file_checksum(path) != part.checksum:
            raise DamagedStoreError(self.root, part.path, "does not match its checksum")
        return path

    def read_part(self, part: Part, columns: Sequence[str | pl.Expr] | None = None) -> pl.DataFrame:
        """Read `columns`, which may be expressions, or all columns, of one part."""
        try:
            return self._scan_files(part.table_name, [self.fetch_part(part)]).select(columns or pl.all()).collect()
        except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
            if part.checksum:
                raise
            raise DamagedStoreError(self.root, part.path, "is not valid Parquet") from None

    def _scan_files(self, table: str, paths: list[Path]) -> pl.LazyFrame:
        scan_files = partial(pl.scan_parquet, paths, glob=False, hive_partitioning=False)
        if self.manifest.kind != "results" or self.manifest.format_version == 1 or table not in TABLES:
            return scan_files()
        # Parts from before a column was declared lack it until their table is next changed.
        rows = scan_files(schema=TABLES[table].schema, missing_columns="insert", extra_columns="ignore")
        defaults = [pl.col(each.name).fill_null(each.default) for each in TABLES[table].columns if each.default]
        return rows.with_columns(defaults) if defaults else rows

    def lacks_columns(self, table: str) -> bool:
        """Return whether a result table was stored before one of its columns was declared."""
        with suppress(DamagedStoreError):  # A damaged part must not stop runs that do not read it.
            for part in self.manifest.tables.get(table, [])[:1]:
                return not TABLES[table].schema.keys() <= pl.read_parquet_schema(self.fetch_part(part)).keys()
        return False

    def get_table_location(self, table: str) -> Location:
        """Return the directory of a result table, which Polars, PyArrow and DuckDB can open directly."""
        return (self.root / self.manifest.tables[table][0].path).parent

    def count_rows(self, table: str) -> int:
        """Return the row count of `table` without reading it, or 0 if there is no such table."""
        return sum(part.rows for part in self.manifest.tables.get(table, []))

    def lazy(self, table: str) -> pl.LazyFrame:
        """Scan `table` as a Polars LazyFrame, which filters rows and columns while reading a large table."""
        return self._scan_files(table, self.list_files(table))

    def __getitem__(self, table: str) -> pl.DataFrame:
        """Read `table` into a Polars frame. Intervals are 0-based and half-open."""
        if self.manifest.format_version == 1:  # With no checksum, damage shows only when a part is decoded.
            return pl.concat(map(self.read_part, self.manifest.tables[table]))
        return self.lazy(table).collect()

    def __getattr__(self, table: str) -> pl.DataFrame:
        names = list(self) if "manifest" in vars(self) else []  # Unpickling looks up attributes before setting any.
        if table in names:
            return self[table]
        raise AttributeError(f"There is no table {table!r}. The tables are {', '.join(names)}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __contains__(self, table: object) -> bool:
        return table in self.manifest.tables

    def __iter__(self) -> Iterator[str]:
        """Iterate over the table names. Internal result tables are omitted, and can only be read by name."""
        hidden = _INTERNAL_TABLE_NAMES if self.manifest.kind == "results" else ()
        return (name for name in self.manifest.tables if name not in hidden)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        manifest, width = self.manifest, max(map(len, self), default=0)
        details = [manifest.build, f"snapshot {manifest.snapshot}", "temporary" if self.temporary else None]
        title = f"{manifest.kind.capitalize()} store at {self.root} ({', '.join(filter(None, details))})"
        counts = {table: self.count_rows(table) for table in self}
        lines = (f"  {table:{width}} {count:13,} {'row' if count == 1 else 'rows'}" for table, count in counts.items())
        return "\n".join([title, *lines])


def is_store(value: object) -> bool:
    """Return whether `value` names a store. Any local directory counts, so that opening it reports what it lacks."""
    if isinstance(value, Path):
        return value.is_dir()
    return isinstance(value, Snapshot) or (isinstance(value, Location) and bool(_list_snapshot_numbers(value)))


def _list_snapshot_numbers(root: Location) -> list[int]:
    paths = open_directory(root).list_paths(MANIFESTS_DIRECTORY)
    return [int(match[1]) for path in paths if (match := MANIFEST_PATH.fullmatch(path))]


def _read_latest_manifest(root: Location) -> Manifest | None:
    return _read_manifest(root, numbers[-1]) if (numbers := _list_snapshot_numbers(root)) else None


def _read_manifest(root: Location, snapshot_number: int) -> Manifest:
    path = get_manifest_path(snapshot_number)
    content = open_directory(root).read_file(path)
    try:
        fields = json.loads(content)
        if (version := fields["format_version"]) == 1:
            return parse_format_1_manifest(fields)
        if version <= FORMAT_VERSION and (manifest := Manifest.model_validate(fields)).matches_checksum(content):
            return manifest
    except ValueError, KeyError, TypeError, AttributeError, IndexError:
        raise DamagedStoreError(root, path, "is not a valid manifest") from None
    if version <= FORMAT_VERSION:
        raise DamagedStoreError(root, path, "does not match its checksum")
    raise InputError(f"{root} has store format {version}, and this cnvscale reads up to {FORMAT_VERSION}. Upgrade it.")
