"""Arrays that wait on disk."""

import os
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hypervox import quantize

from .._messages import naming

Key = tuple[int, ...]


class Scratch:
    """A temporary file that only grows. Unless `shared` with workers it has no name, so no kill can leave it."""

    def __init__(self, folder: str | os.PathLike[str] | None, shared: bool = False) -> None:
        self._description = f"a temporary file in {folder or tempfile.gettempdir()} (see `scratch`)"
        create: Any = tempfile.NamedTemporaryFile if shared else tempfile.TemporaryFile
        self.file = create(dir=folder, prefix="hypervox-")

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            self.file.close()

    def __getstate__(self) -> str:
        return str(self.file.name)

    def __setstate__(self, name: str) -> None:
        # Windows shares a temporary file only with those that open it as one.
        self.file = os.fdopen(os.open(name, os.O_RDONLY | getattr(os, "O_TEMPORARY", 0)), "rb")

    def append(self, values: np.ndarray) -> int:
        """Write the array's bytes, and return their position, which is aligned for any type."""
        with naming(self._description):
            position = self.file.seek(0, os.SEEK_END)
            position += self.file.write(bytes(-position % 8))
            self.file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
            self.file.flush()
        return int(position)

    def read(self, position: int, count: int, dtype: np.dtype) -> np.ndarray:
        self.file.seek(position)
        return np.frombuffer(self.file.read(count * dtype.itemsize), dtype)


class Spill:
    """Appends records to a scratch file, and remembers only where each group's runs of them lie."""

    def __init__(self, scratch: Scratch, dtype: np.typing.DTypeLike) -> None:
        self._scratch = scratch
        self.dtype = np.dtype(dtype)
        self._runs: dict[Key, array[int]] = {}  # positions and counts in turn; a shuffled file makes many

    def add(self, keys: np.ndarray, records: np.ndarray) -> list[Key]:
        """File each record under its row of integer `keys`, and return the distinct keys."""
        if len(records) == 0:
            return []
        # Two halves, since a key may lie outside the int32 range of a cell.
        groups = quantize.voxelize(np.concatenate([keys >> 24, keys & 0xFFFFFF], axis=1), 1)
        order = np.argsort(groups.inverse.astype(np.min_scalar_type(len(groups))), kind="stable")
        position = self._scratch.append(records.take(order))
        distinct = list(map(tuple, keys[groups.index].tolist()))
        for key, count in zip(distinct, groups.counts.tolist(), strict=True):
            self._runs.setdefault(key, array("q")).extend((position, count))
            position += count * self.dtype.itemsize
        return distinct

    def add_to(self, key: Key, records: np.ndarray) -> None:
        """File all the records under one key."""
        if len(records):
            self._runs.setdefault(key, array("q")).extend((self._scratch.append(records), len(records)))

    def runs(self, key: Key) -> Iterator[np.ndarray]:
        for position, count in np.reshape(self._runs.get(key, ()), (-1, 2)).tolist():
            yield self._scratch.read(position, count, self.dtype)

    def read(self, key: Key) -> np.ndarray:
        """A group's records, in the order in which they were added."""
        return np.concatenate([np.empty(0, self.dtype), *self.runs(key)])
