"""Ever coarser voxels over the same points."""

import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, as_array, like, needs_torch, to_numpy
from ._voxelize import Voxels, per_axis, voxelize


class Pyramid(NamedTuple):
    """Nested voxels, finest first.

    Attributes:
        levels: The voxels of each level. Their `index`, `inverse` and `counts` all refer to the original points.
        parents: For each level but the last, int64 `(M,)`: the row in the next level that holds each voxel.
    """

    levels: tuple[Voxels, ...]
    parents: tuple[Array, ...]


def pyramid(
    points: Array,
    size: ArrayLike,
    features: Array = None,
    labels: Array = None,
    *,
    levels: int,
    factor: ArrayLike = 2,
    **options: Any,
) -> Pyramid:
    """Voxelize at `size`, `size * factor`, `size * factor**2` and so on.

    A level's cells are `floor(finest cells / factor**level)`, so rounding cannot split a voxel between two parents.
    Features and labels are reduced from the points at every level, so a mean is not a mean of means.

    Args:
        points: As for `voxelize`, like `features`, `labels` and the `options`.
        size: The edge of the finest voxels.
        levels: The number of levels, the finest included.
        factor: A whole number, or one per axis.

    Example:
        >>> result = pyramid([[0.5], [1.5], [2.5], [7.5]], 1.0, levels=3)
        >>> [len(level) for level in result.levels], result.parents[0].tolist()
        ([4, 3, 2], [0, 0, 1, 2])
    """
    if operator.index(levels) < 1:
        raise ValueError(f"levels must be at least 1, not {levels}")
    points = as_array(points)
    result = [voxelize(points, size, features, labels, **options)]
    finest = result[0]
    parents = []
    factors = per_axis("factor", factor, len(finest.size))
    if (factors < 1).any() or (factors % 1 != 0).any():
        raise ValueError(f"factor must be a whole number of at least 1, not {factor!r}")
    working = (lambda values: values) if needs_torch(points) else to_numpy
    cells = _point_cells(working(finest.coordinates), working(finest.inverse))
    options.pop("origin", None)
    for level in range(1, levels):
        scale = factors.astype(np.float64) ** level
        voxels = voxelize(like(cells, points), scale, features, labels, **options)
        parents.append(like(working(voxels.inverse)[working(result[-1].index)], points))
        result.append(replace(voxels, size=tuple((scale * finest.size).tolist()), origin=finest.origin))
    return Pyramid(tuple(result), tuple(parents))


def _point_cells(coordinates: Array, inverse: Array) -> Array:
    """Each point's finest cell, with NaN for a point that was dropped, so that it is dropped again."""
    if not (inverse < 0).any():
        return coordinates[inverse]
    cells = like(np.full((len(coordinates) + 1, coordinates.shape[1]), np.nan), coordinates)
    cells[:-1] = coordinates
    return cells[inverse]
