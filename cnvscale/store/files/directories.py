"""Directories of atomically written files, in an object store or on a local disk."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from obstore.exceptions import AlreadyExistsError

from cnvscale.locations import Location, S3Url
from cnvscale.store.files.local import Permissions, create_directory, open_atomic, sync_directory
from cnvscale.store.files.remote import RemoteObject, open_client


class Directory(Protocol):
    """The file operations of a store. Paths are relative to `root`, with `/` between their components."""

    root: Location

    def list_paths(self, prefix: str) -> list[str]:
        """List the files under the directory `prefix`, recursively and in sorted order."""

    def fetch_file(self, path: str) -> Path:
        """Return a local path with the content of an immutable file, or raise FileNotFoundError."""

    def read_file(self, path: str) -> bytes:
        """Return a file's content, or raise FileNotFoundError."""

    def write_file(self, path: str, content: bytes, *, replace: bool = False) -> None:
        """Write a file atomically. Without `replace`, all concurrent writers but one get FileExistsError."""

    def copy_file(self, source: str, destination: str) -> None:
        """Give an immutable file a second path, without transferring its content where possible."""

    def delete_files(self, paths: Iterable[str]) -> None:
        """Delete those of the files that exist, and the directories that become empty."""

    def create_directory(self, path: str = "") -> None:
        """Create a directory with the store's permissions."""
        return

    def sync_directories(self, paths: Iterable[str]) -> None:
        """Make the creation or deletion of these files durable."""
        return

    def restrict_access(self, paths: Iterable[str]) -> None:
        """Remove the access of users outside the owner and the group."""
        return

    def has_symbolic_link(self, path: str) -> bool:
        """Return whether any component of `path` is a symbolic link."""
        return False


@dataclass
class RemoteDirectory(Directory):
    """A prefix in an object store, accessed through obstore."""

    root: S3Url

    def list_paths(self, prefix: str) -> list[str]:
        """List the objects, except empty ones, which other clients create as placeholders for directories."""
        with open_client(self.root, "list") as client:
            return sorted(entry["path"] for entry in client.list(prefix).collect() if entry["size"])

    def fetch_file(self, path: str) -> Path:
        """Download the object, once per process."""
        return RemoteObject(self.root / path, "immutable").download_file()

    def read_file(self, path: str) -> bytes:
        """Return the object's content."""
        with open_client(self.root, f"read {path} from") as client:
            return bytes(client.get(path).bytes())

    def write_file(self, path: str, content: bytes, *, replace: bool = False) -> None:
        """Put the object in one request, which is conditional unless `replace`."""
        with open_client(self.root, "write to") as client:
            try:
                client.put(path, content, mode="overwrite" if replace else "create", use_multipart=False)
            except AlreadyExistsError:
                raise FileExistsError(path) from None

    def copy_file(self, source: str, destination: str) -> None:
        """Copy the object on the server."""
        with open_client(self.root, "copy within") as client:
            client.copy(source, destination)

    def delete_files(self, paths: Iterable[str]) -> None:
        """Delete the objects in bulk."""
        with open_client(self.root, "delete from") as client:
            client.delete(list(paths))


@dataclass
class LocalDirectory(Directory):
    """A directory on a file system. New files get the group access of the file at `template_path`, if it exists.

    obstore's LocalStore cannot replace this class. It does not fsync, it creates world-readable files, its listing
    follows symbolic links, and it can neither list nor delete the partial files of a killed writer.
    """

    root: Path
    template_path: str | None

    @cached_property
    def _permissions(self) -> Permissions:
        if self.template_path and (self.root / self.template_path).exists():
            return Permissions.from_file(self.root / self.template_path)
        return Permissions.from_directory(self.root)

    def list_paths(self, prefix: str) -> list[str]:
        """List the files, including partial ones, without following symbolic links below `prefix`."""
        paths = (Path(parent, name) for parent, _, names in os.walk(self.root / prefix) for name in names)
        return sorted(path.relative_to(self.root).as_posix() for path in paths)

    def fetch_file(self, path: str) -> Path:
        """Return the file's own path."""
        (self.root / path).stat()
        return self.root / path

    def read_file(self, path: str) -> bytes:
        """Return the file's content."""
        return (self.root / path).read_bytes()

    def write_file(self, path: str, content: bytes, *, replace: bool = False) -> None:
        """Write and fsync a partial file, and then publish it at `path`."""
        with open_atomic(self.root / path, self._permissions, replace=replace) as file:
            file.write(content)

    def copy_file(self, source: str, destination: str) -> None:
        """Create a hard link, or a copy where that fails."""
        create_directory((self.root / destination).parent, self._permissions)
        try:
            (self.root / destination).hardlink_to(self.root / source)
        except OSError:  # Linux may reject a link to another user's file.
            self.write_file(destination, self.read_file(source))

    def delete_files(self, paths: Iterable[str]) -> None:
        """Unlink the files, and remove their empty parents below the root."""
        for path in paths:
            (self.root / path).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (self.root / parent).rmdir()

    def create_directory(self, path: str = "") -> None:
        """Create the directory and its missing parents."""
        create_directory(self.root / path, self._permissions)

    def sync_directories(self, paths: Iterable[str]) -> None:
        """Flush each parent directory of the files, up to the root's own parent."""
        for directory in {self.root / parent for path in paths for parent in Path(path).parents} | {self.root.parent}:
            sync_directory(directory)

    def restrict_access(self, paths: Iterable[str]) -> None:
        """Clear the permission bits of other users."""
        for path in paths:
            with suppress(OSError):  # Only the file's owner may change its mode.
                (self.root / path).chmod((self.root / path).stat().st_mode & 0o770)

    def has_symbolic_link(self, path: str) -> bool:
        """Return whether any component of `path` below the root is a symbolic link."""
        return any((self.root / prefix).is_symlink() for prefix in (Path(path), *Path(path).parents[:-1]))


def open_directory(root: Location, template_path: str | None = None) -> Directory:
    """Return the directory at `root`. `template_path` applies to a `LocalDirectory`."""
    return LocalDirectory(root, template_path) if isinstance(root, Path) else RemoteDirectory(root)
