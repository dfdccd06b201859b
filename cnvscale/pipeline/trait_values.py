"""Keep the decoded values of a run's traits, in memory up to a limit and then in a temporary file."""

from collections.abc import Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from cnvscale.arrays import Array, Floats, kernel
from cnvscale.store.checksums import compute_checksum
from cnvscale.store.files.temporary import SpillFile

_MAX_MEMORY_SIZE = 1 << 29

type StoredBlock = dict[str, list[Array]]
"""For each trait, its encoded values, and then any entry and exit times."""


class _Location(NamedTuple):
    start: int
    end: int
    dtype: np.dtype[Any]


class TraitValues:
    """Arrays by trait name. Threads can write at once. A pickled copy is None, as a worker needs only its block."""

    def __init__(self) -> None:
        self._file, self._memory_size, self._lock = SpillFile(), 0, Lock()
        self._locations: dict[str, list[Array | _Location]] = {}
        self._time_locations: dict[str, Array | _Location] = {}

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()

    def write_trait(self, name: str, values: Floats, is_status: bool, times: Sequence[Floats] = ()) -> None:
        """Store a trait without loss. If `is_status`, its `values` are 0, 1 or NaN."""
        encoded = (values == 1).view(np.uint8) + np.isnan(values).view(np.uint8) * np.uint8(2) if is_status else values
        locations = [self._write_array(encoded)]
        for array in times:  # Traits often share them.
            if (key := compute_checksum(array.tobytes())) not in self._time_locations:
                is_single = np.array_equal(narrowed := array.astype(np.float32), array, equal_nan=True)
                self._time_locations[key] = self._write_array(narrowed if is_single else array)
            locations.append(self._time_locations[key])
        self._locations[name] = locations

    def read_block(self, names: Sequence[str]) -> StoredBlock:
        """Return the arrays of these traits, which `decode_array` decodes."""
        return {name: list(map(self._read_array, self._locations[name])) for name in names}

    def _write_array(self, array: Array) -> Array | _Location:
        with self._lock:
            if self._memory_size + array.nbytes <= _MAX_MEMORY_SIZE:
                self._memory_size += array.nbytes
                return array
        start = self._file.append_bytes(np.ascontiguousarray(array).data)
        return _Location(start, start + array.nbytes, array.dtype)

    def _read_array(self, location: Array | _Location) -> Array:
        if not isinstance(location, _Location):
            return location
        return np.frombuffer(self._file.read_bytes(location.start, location.end), location.dtype)


def decode_array(stored: Array, out: Floats | None = None) -> Floats:
    """Return the values of one array of a `StoredBlock`, in `out` if that is given."""
    values = np.empty(len(stored)) if out is None else out
    if stored.dtype == np.uint8:
        _decode_status(stored, values)
    else:
        values[:] = stored
    return values


@kernel
def _decode_status(codes: Array, values: Floats) -> None:
    for index in range(len(codes)):
        values[index] = np.nan if codes[index] > 1 else codes[index]
