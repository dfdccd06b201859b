"""Checksums against accidental corruption. XXH3 is used because every read verifies one."""

import hashlib
from pathlib import Path

from xxhash import xxh3_128


def compute_checksum(content: bytes) -> str:
    """Return the XXH3-128 digest of `content`."""
    return xxh3_128(content).hexdigest()


def compute_file_checksum(path: Path) -> str:
    """Return the XXH3-128 digest of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()
