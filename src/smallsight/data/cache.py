"""A list of arrays that keeps to a bounded amount of memory."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from smallsight.outputs import naming
from smallsight.pixels import Array

IN_MEMORY = 600 << 20


class _Spilled(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]


class _Store:
    def __init__(self, room: int) -> None:
        self.room, self.lock = room, threading.Lock()
        self.file: tempfile.SpooledTemporaryFile[bytes] = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115

    def __del__(self) -> None:
        with suppress(OSError):  # on a full disk it tries again to write what has failed
            self.file.close()

    def put(self, array: Array) -> Array | _Spilled:
        if array.nbytes <= self.room:
            self.room -= array.nbytes
            return array
        with self.lock, naming(f"to the temporary folder {tempfile.gettempdir()} (see TMPDIR)"):
            offset = self.file.seek(0, 2)
            self.file.write(np.ascontiguousarray(array).data)
            self.file.flush()
        return _Spilled(offset, array.shape, array.dtype)

    def get(self, entry: Array | _Spilled) -> Array:
        if not isinstance(entry, _Spilled):
            return entry
        array = np.empty(entry.shape, entry.dtype)
        with self.lock:
            self.file.seek(entry.offset)
            self.file.readinto(array.data)
        return array


class ArrayCache:
    """What does not fit in ``room`` bytes goes to a nameless temporary file."""

    def __init__(self, arrays: Iterable[Array] = (), room: int | None = None) -> None:
        self._store = _Store(IN_MEMORY if room is None else room)
        self._entries = [self._store.put(array) for array in arrays]

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Array:
        return self._store.get(self._entries[index])

    def __iter__(self) -> Iterator[Array]:
        return map(self._store.get, self._entries)

    @property
    def shapes(self) -> Array:
        """The height and width of each image."""
        return np.array([entry.shape[:2] for entry in self._entries])

    def append(self, array: Array) -> None:
        self._entries.append(self._store.put(array))

    def take(self, indices: Iterable[int]) -> ArrayCache:
        part = ArrayCache()
        part._store, part._entries = self._store, [self._entries[index] for index in indices]
        return part
