"""Keep freed memory in the process while shards allocate and free the same large arrays for each trait."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4
"""The parameters of glibc's `mallopt`."""
_RETAINING = {_TRIM_THRESHOLD: 1 << 30, _TOP_PAD: 64 << 20, _MMAP_MAX: 0}
_DEFAULT = {_TRIM_THRESHOLD: 64 << 20, _TOP_PAD: 128 << 10, _MMAP_THRESHOLD: 32 << 20, _MMAP_MAX: 65_536}
"""The values that glibc's adaptive thresholds reach."""


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Stop glibc from returning freed memory. Faulting it in again can cost more than all the arithmetic on it."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, value in _RETAINING.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in _DEFAULT.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
