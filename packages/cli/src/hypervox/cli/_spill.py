"""Records that wait on disk, in groups."""

import os
from array import array
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from hypervox import quantize

Key = tuple[int, ...]


class Spill:
    """Appends records to `file`, and remembers only where each group's runs of them lie."""

    def __init__(self, file: BinaryIO, dtype: np.typing.DTypeLike) -> None:
        self._file, self.dtype = file, np.dtype(dtype)
        self._runs: dict[Key, array[int]] = {}  # positions and counts in turn; a shuffled file makes many

    def add(self, keys: np.ndarray, records: np.ndarray) -> list[Key]:
        """File each record under its row of integer `keys`, and return the distinct keys."""
        if len(records) == 0:
            return []
        # Two halves, since a key may lie outside the int32 range of a cell.
        groups = quantize.voxelize(np.concatenate([keys >> 24, keys & 0xFFFFFF], axis=1), 1)
        order = np.argsort(groups.inverse.astype(np.min_scalar_type(len(groups))), kind="stable")
        position = self._file.seek(0, os.SEEK_END)
        self._file.write(records.take(order).view(np.uint8).data)
        distinct = list(map(tuple, keys[groups.index].tolist()))
        for key, count in zip(distinct, groups.counts.tolist(), strict=True):
            self._runs.setdefault(key, array("q")).extend((position, count))
            position += count * self.dtype.itemsize
        return distinct

    def runs(self, key: Key) -> Iterator[np.ndarray]:
        for position, count in np.reshape(self._runs.get(key, ()), (-1, 2)).tolist():
            self._file.seek(position)
            yield np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype)

    def read(self, key: Key) -> np.ndarray:
        """A group's records, in the order in which they were added."""
        return np.concatenate([np.empty(0, self.dtype), *self.runs(key)])
