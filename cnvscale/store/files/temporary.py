"""Temporary files and directories that are also removed when the process is terminated by a signal."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Buffer
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from types import FrameType
from weakref import WeakKeyDictionary, finalize

from cnvscale.errors import InputError

_creator_pids: WeakKeyDictionary[TemporaryDirectory[str], int] = WeakKeyDictionary()


def create_temporary_directory() -> TemporaryDirectory[str]:
    """Create a private directory under TMPDIR that lasts as long as the returned object."""
    directory = TemporaryDirectory(prefix="cnvscale-")
    _creator_pids[directory] = os.getpid()
    return directory


class SpillFile:
    """An append-only file under TMPDIR that threads can share. It has no name, so it ends with this object."""

    def __init__(self) -> None:
        self._file = TemporaryFile(prefix="cnvscale-", buffering=0)  # noqa: SIM115
        self._size, self._lock = 0, threading.Lock()
        finalize(self, self._file.close)

    def append_bytes(self, content: Buffer) -> int:
        """Write `content`, and return its offset."""
        view = memoryview(content).cast("B")
        with self._lock:
            start, self._size = self._size, self._size + len(view)
        written_count = 0
        try:
            while written_count < len(view):
                written_count += os.pwrite(self._file.fileno(), view[written_count:], start + written_count)
        except OSError as error:
            raise InputError(
                f"Could not write {self._size:,} bytes to a temporary file in {gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with more space."
            ) from None
        return start

    def read_bytes(self, start: int, end: int) -> bytes:
        """Return the bytes from offset `start` up to `end`."""
        return os.pread(self._file.fileno(), end - start, start)


def install_termination_handler() -> None:
    """Make SIGTERM and SIGHUP clean up and unwind the stack, unless the program has set its own handlers."""
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _handle_termination)


def _handle_termination(number: int, _frame: FrameType | None) -> None:
    # Unwinding waits for running shards, and SIGKILL may arrive first. A forked child must keep its parent's files.
    for directory, pid in list(_creator_pids.items()):
        if pid == os.getpid():
            shutil.rmtree(directory.name, ignore_errors=True)
    sys.exit(128 + number)
