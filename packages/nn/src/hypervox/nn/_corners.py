"""The corners and weights of multilinear interpolation."""

import torch
from torch import Tensor

from hypervox import kernels

from ._cells import cells_of_points, check_coordinates, floored
from ._keys import CoordinateSet

_MAX_DIMENSION = 16


def corner_offsets(dimension: int) -> tuple[int, ...]:
    if dimension > _MAX_DIMENSION:
        raise ValueError(f"interpolation has 2**D corners, so D may be at most {_MAX_DIMENSION}, not {dimension}")
    return tuple(corner >> axis & 1 for corner in range(2**dimension) for axis in range(dimension))


def corners(found: CoordinateSet, points: Tensor, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
    """The `(Q, 2**D)` rows of the cells around each point, -1 where absent, and weights at least as wide as `dtype`."""
    dimension = len(found.stride)
    check_coordinates(points, dimension, "the points")
    if 0 in found.stride:
        raise ValueError("the result of global pooling has no extent to interpolate over")
    base = floored(cells_of_points(points), found.stride)
    table = kernels.neighbour_table(found.cells, kernels.cell_set(base), corner_offsets(dimension), found.stride)
    dtype = torch.promote_types(torch.promote_types(points.dtype, dtype), torch.float32)
    # Axes come first while the weights are built, so that each step runs along whole rows.
    within = (points.to(dtype) if points.is_floating_point() else points) - base
    fractions = within.to(dtype).T.contiguous()
    weights = torch.ones_like(fractions[:1])
    for axis, step in enumerate(found.stride, 1):
        upper = weights * (fractions[axis] / step)
        weights = torch.cat([weights - upper, upper])
    return table, weights.T.contiguous()
