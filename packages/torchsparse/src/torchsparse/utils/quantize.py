"""Points to cells."""

import numpy as np
from numpy.typing import ArrayLike

from hypervox.quantize import voxelize

from .._generation import IS_2_0, NEW

__all__ = ["ravel_hash", "sparse_quantize"]


def ravel_hash(x: np.ndarray) -> np.ndarray:
    """The uint64 position of each of `(N, D)` integer rows in their bounding box, last axis fastest."""
    shifted = x.astype(np.int64) - x.min(0).astype(np.int64)
    strides = np.cumprod([1, *(shifted.max(0)[:0:-1] + 1)], dtype=np.uint64)[::-1]
    return shifted.astype(np.uint64) @ strides


def sparse_quantize(
    coords: ArrayLike, voxel_size: ArrayLike = 1, *, return_index: bool = False, return_inverse: bool = False
) -> np.ndarray | list[np.ndarray]:
    """The distinct int32 ``floor(coords / voxel_size)``, divided in float64, as a sorted array.

    1.4 shifts them so that each axis starts at 0. With `return_index` or `return_inverse` the result is a list: the
    cells, the first point of each, and the cell of each point, as far as asked.

    >>> sparse_quantize([[2.5, 0, 0], [0.5, 0, 0], [2.1, 0, 0]], return_inverse=True)[1].tolist()
    [1, 0, 1]
    """
    voxels = voxelize(np.asarray(coords, np.float64), voxel_size)
    order = np.lexsort(voxels.coordinates.T[::-1])
    cells = voxels.coordinates[order]
    if not NEW and not IS_2_0 and len(cells):
        cells -= cells.min(0)
    found = [cells]
    if return_index:
        found.append(voxels.index[order])
    if return_inverse:
        found.append(np.argsort(order)[voxels.inverse])
    return found if len(found) > 1 else cells
