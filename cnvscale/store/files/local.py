"""Atomic, durable writes to a local disk, with no access for users outside the owner and the group."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

PARTIAL_SUFFIX = r"#\d+"
"""A regular expression for the suffix of a file that is still being written."""


@dataclass(frozen=True)
class Permissions:
    """The modes and group of new files and directories. Without `group_id`, the umask also applies."""

    file_mode: int = 0o660
    directory_mode: int = 0o770
    group_id: int | None = None

    @classmethod
    def from_file(cls, path: Path, directory: Path | None = None) -> Self:
        """Copy the group access of an existing file and of `directory`, which is by default its parent."""
        status, directory_mode = path.stat(), (directory or path.parent).stat().st_mode
        return cls(0o600 | status.st_mode & 0o060, 0o700 | directory_mode & 0o2070, status.st_gid)

    @classmethod
    def from_directory(cls, path: Path) -> Self:
        """Copy the group access of a directory that was set up for sharing, and otherwise follow the umask."""
        is_shared = path.is_dir() and ((mode := path.stat().st_mode) & stat.S_ISGID or mode & 0o022 == 0o020)
        return cls.from_file(path, path) if is_shared else cls()

    def apply_to(self, path: Path, mode: int) -> None:
        """Set the group and the exact mode, where the file system and the user's groups allow."""
        if self.group_id is not None:
            with suppress(OSError):
                if path.stat().st_gid != self.group_id:
                    os.chown(path, -1, self.group_id)
                path.chmod(mode)


DEFAULT_PERMISSIONS = Permissions()


def create_directory(path: Path, permissions: Permissions = DEFAULT_PERMISSIONS) -> None:
    """Create a directory and its missing parents. Existing directories keep their modes."""
    if path.is_dir():
        return
    create_directory(path.parent, permissions)
    path.mkdir(permissions.directory_mode, exist_ok=True)
    permissions.apply_to(path, permissions.directory_mode)


def sync_directory(path: Path) -> None:
    """Flush a directory's entries. Some network file systems do not support this."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def open_atomic(path: Path, permissions: Permissions | None = None, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only once it is complete and synced.

    By default it has the group access of the file that it replaces. Without `replace`, an existing file raises
    FileExistsError.
    """
    permissions = permissions or (Permissions.from_file(path) if path.is_file() else DEFAULT_PERMISSIONS)
    create_directory(path.parent, permissions)
    partial = path.with_name(f"{path.name}#{secrets.randbits(48)}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, permissions.file_mode)) as file:
            permissions.apply_to(partial, permissions.file_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            partial.replace(path)
        else:
            path.hardlink_to(partial)
    except FileExistsError:
        raise
    except OSError as error:
        raise OSError(f"Could not write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)
