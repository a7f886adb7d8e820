"""Arrays that wait on disk."""

import math
import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hypervox import quantize

from .._messages import naming

Key = tuple[int, ...]
# Keys that span no more places than this are numbered by arithmetic, and others by hashing.
_MOST_COUNTED = 2**16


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

    def read_into(self, position: int, values: np.ndarray) -> np.ndarray:
        """Fill a contiguous array, and return it."""
        self.file.seek(position)
        self.file.readinto(values.reshape(-1).view(np.uint8).data)
        return values


class Spill:
    """Appends the rows of a table to a scratch file, and remembers only where each group's runs of them lie.

    A table is a list of 1-D columns, which NumPy sorts and copies several times faster than it does records.
    """

    def __init__(self, scratch: Scratch, dtypes: Sequence[np.typing.DTypeLike]) -> None:
        self._scratch = scratch
        self._dtypes = [np.dtype(dtype) for dtype in dtypes]
        self._tables: list[list[int]] = []  # the position of each column
        self._runs: dict[Key, array[int]] = {}  # a table, a first row and a count, in turn; a shuffled file makes many

    def __contains__(self, key: Key) -> bool:
        return key in self._runs

    def add(self, keys: Sequence[np.ndarray], table: Sequence[np.ndarray]) -> list[Key]:
        """File each row under its key, which is given as columns of int64, and return the distinct keys."""
        if len(table[0]) == 0:
            return []
        groups = _numbered(keys)
        order = np.argsort(groups, kind="stable")  # for 16 bits or fewer, a radix sort
        ordered = groups.take(order)
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        counts = np.diff(starts, append=len(order))
        number = self._append(column.take(order) for column in table)
        distinct = list(zip(*(column[order[starts]].tolist() for column in keys), strict=True))
        for key, start, count in zip(distinct, starts.tolist(), counts.tolist(), strict=True):
            self._runs.setdefault(key, array("q")).extend((number, start, count))
        return distinct

    def add_to(self, key: Key, table: Sequence[np.ndarray]) -> None:
        """File all the rows under one key."""
        if count := len(table[0]):
            self._runs.setdefault(key, array("q")).extend((self._append(table), 0, count))

    def runs(self, key: Key) -> Iterator[list[np.ndarray]]:
        """A group's rows, as they were added."""
        return (self._joined([run]) for run in self._runs_of(key))

    def read(self, key: Key) -> list[np.ndarray]:
        """A group's rows in one table, in the order in which they were added."""
        return self._joined(self._runs_of(key))

    def _append(self, columns: Iterable[np.ndarray]) -> int:
        pairs = zip(columns, self._dtypes, strict=True)
        self._tables.append([self._scratch.append(column.astype(dtype, copy=False)) for column, dtype in pairs])
        return len(self._tables) - 1

    def _runs_of(self, key: Key) -> list[list[int]]:
        return np.reshape(self._runs.get(key, ()), (-1, 3)).tolist()

    def _joined(self, runs: list[list[int]]) -> list[np.ndarray]:
        table = [np.empty(sum(count for _, _, count in runs), dtype) for dtype in self._dtypes]
        row = 0
        for number, start, count in runs:
            for column, position in zip(table, self._tables[number], strict=True):
                self._scratch.read_into(position + start * column.itemsize, column[row : row + count])
            row += count
        return table


def _numbered(keys: Sequence[np.ndarray]) -> np.ndarray:
    """A small number for each key, which equal keys share."""
    offsets = [column - column.min() for column in keys]
    sizes = [int(column.max()) + 1 for column in offsets]
    if (count := math.prod(sizes)) <= _MOST_COUNTED:
        numbers = offsets[0]
        for column, size in zip(offsets[1:], sizes[1:], strict=True):
            numbers *= size
            numbers += column
    else:  # two halves, since a key may lie outside the int32 range of a cell
        halves = [half for column in keys for half in (column >> 24, column & 0xFFFFFF)]
        groups = quantize.voxelize(np.column_stack(halves), 1)
        numbers = groups.inverse
        count = len(groups)
    return numbers.astype(np.min_scalar_type(count - 1))
