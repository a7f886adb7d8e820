"""The floor under a column: a plane through the lowest points of that column and the eight round it.

A plane follows a slope exactly, where a plain minimum is wrong by the slope times the width. Every sum runs in a fixed
order over differences of positions, so a plane has the same bits in any block that holds its surroundings.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from .columns import sum_of_nine


class Planes(NamedTuple):
    """`(M,)` each: the height over the column's low point, the two slopes, and how many of the points lie on it."""

    level: Tensor
    east: Tensor
    north: Tensor
    support: Tensor


def fit_planes(offsets: Sequence[Tensor], present: Tensor, side: int, refits: int = 2) -> Planes:
    """By weighted least squares, from the `(9, M)` x, y and z of the points round each column's, and their weights."""
    x, y, z = offsets
    tolerance = 0.1 + 0.05 * side
    stiffness = 0.01 * side**2  # keeps the plane level across a single row of points
    weights = present
    for refit in range(refits + 1):
        total = sum_of_nine(weights)
        weighted_x = weights * x
        weighted_y = weights * y
        mean_x, mean_y, mean_z = (sum_of_nine(values) / total for values in (weighted_x, weighted_y, weights * z))
        # Variances and covariances.
        xx = sum_of_nine(weighted_x * x) / total - mean_x * mean_x + stiffness
        yy = sum_of_nine(weighted_y * y) / total - mean_y * mean_y + stiffness
        xy = sum_of_nine(weighted_x * y) / total - mean_x * mean_y
        xz = sum_of_nine(weighted_x.mul_(z)) / total - mean_x * mean_z
        yz = sum_of_nine(weighted_y.mul_(z)) / total - mean_y * mean_z
        determinant = xx * yy - xy * xy
        east = (xz * yy - yz * xy) / determinant
        north = (yz * xx - xz * xy) / determinant
        level = mean_z - east * mean_x - north * mean_y
        if refit < refits:  # what stands above the plane is roof or crown, and counts for less next time
            above = (z - level).sub_(east * x).sub_(north * y).clamp_(0.0, 1e6).div_(tolerance)
            weights = present / above.square_().add_(1)
    return Planes(level[0], east[0], north[0], total[0])
