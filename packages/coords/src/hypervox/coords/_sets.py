"""Making sets of cells. A cell is a row of integers; a batch index is a column like any other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_cells, as_offsets, as_steps, per_column


class Unique(NamedTuple):
    """The result of `unique`: each distinct cell's first row, each row's cell, and the rows per cell."""

    index: NDArray[np.int64]  # type: ignore[assignment]
    inverse: NDArray[np.int64]
    counts: NDArray[np.int64]


class Strided(NamedTuple):
    """The result of `stride`: the coarse cells in sorted order, and each input row's place among them."""

    cells: NDArray[np.int32]
    parents: NDArray[np.int64]


def floor_cells(points: ArrayLike, size: ArrayLike, origin: ArrayLike | None = None) -> NDArray[np.int32]:
    """Return the int32 cells ``floor((points - origin) / size)`` of `(N, D)` points.

    The division is a true one, in float32 for float32 and float16 points and in float64 for all others. `size` and
    `origin` are one number, or one per axis. NaN, and cells outside the int32 range, raise `ValueError`.
    """
    array = np.asarray(points)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"points must be real numbers, not {array.dtype}")
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"points must have the shape (rows, columns), not {array.shape}")
    dtype: type[np.floating] = np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64
    sizes = per_column(size, array.shape[1], "size").astype(dtype)
    origins = per_column(0 if origin is None else origin, array.shape[1], "origin").astype(dtype)
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"size must be positive and finite, not {size!r}")
    if not np.isfinite(origins).all():
        raise ValueError(f"origin must be finite, not {origin!r}")
    return _native.floor_cells(array.astype(dtype, copy=False), sizes, origins)


def unique(cells: ArrayLike) -> Unique:
    """Find the distinct rows of `(N, D)` cells, in order of first occurrence: ``cells[index][inverse] == cells``.

    >>> unique([[5, 1], [0, 0], [5, 1]]).inverse.tolist()
    [0, 1, 0]
    """
    return Unique(*_native.unique(as_cells(cells)))


def sort_order(cells: ArrayLike) -> NDArray[np.int32]:
    """Return the stable permutation that sorts `(N, D)` cells, with the first column most significant."""
    return _native.sort_order(as_cells(cells))


def stride(cells: ArrayLike, step: ArrayLike) -> Strided:
    """Return the distinct cells ``floor(cells / step) * step``, sorted. `step` is one integer, or one per column.

    >>> stride([[3], [-1], [2]], 2).cells.tolist()
    [[-2], [2]]
    """
    array = as_cells(cells)
    return Strided(*_native.stride(array, as_steps(step, array.shape[1])))


def generate(cells: ArrayLike, offsets: ArrayLike, step: ArrayLike = 1) -> NDArray[np.int32]:
    """Return the distinct sums of `(N, D)` cells and `(K, D)` offsets that are multiples of `step`, sorted.

    >>> generate([[4]], [[-1], [0], [2]], step=2).tolist()
    [[4], [6]]
    """
    array = as_cells(cells)
    return _native.generate(array, as_offsets(offsets, array.shape[1]), as_steps(step, array.shape[1]))
