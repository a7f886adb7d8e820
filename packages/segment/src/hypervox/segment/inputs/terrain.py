"""Height above the local floor, in a form that slopes and stray points do not upset.

The floor under a column is a plane through the lowest points of that column and the eight round it. A plane follows a
slope exactly, where a plain minimum is wrong by the slope times the width. Every sum runs in a fixed order over
differences of positions, so a point's heights have the same bits in any block that holds its surroundings.
"""

import torch
from torch import Tensor

from .columns import Columns, sum_of_nine
from .grid import ALIGNMENT

# The sides of the columns, in voxels. The first tells grass from ground, and the last a roof from a yard.
SIDES = (1, 4, 16)
_PIT_SIDE = 2
# How far past the widest columns the points matter.
PIT_REACH = _PIT_SIDE
# The levels of columns that `heights` needs, beside the finest.
LEVELS = (_PIT_SIDE, *SIDES[1:])
# A column's low point is a stray unless two of its neighbours' come this close to it, or lie lower. Narrower columns
# keep their strays, each of which upsets the finest height within a voxel or two.
_PIT_DEPTH = 2.5
_REFITS = 2
# Heights are often rounded to a centimetre. Their ties go by x and y, so that the points' order has no say.
_TIE_BREAKS = (1e-5, 1e-8)


def heights(positions: Tensor, levels: dict[int, Columns]) -> list[Tensor]:
    """float32 `(N,)` for each of `SIDES`, in voxels, and negative below the floor."""
    x, y, z = positions.unbind(1)
    local_x, local_y = _from_corner(x), _from_corner(y)
    rank = z + _TIE_BREAKS[0] * local_x + _TIE_BREAKS[1] * local_y
    local_x, local_y = local_x.float(), local_y.float()
    # Each level keeps the lowest sound row of the one before. At first, a row is a point.
    lows = [x, y, z]
    is_sound = torch.ones_like(rank, dtype=torch.bool)
    found = []
    for side, columns in levels.items():
        chosen = _lowest_rows(columns, torch.where(is_sound, rank, torch.inf))
        *lows, rank, is_sound = (values.index_select(0, chosen) for values in (*lows, rank, is_sound))
        if side == _PIT_SIDE:
            is_level = columns.is_present & (columns.around(lows[2]) < lows[2] + _PIT_DEPTH)
            is_sound = sum_of_nine(is_level.float())[0] >= 3  # the column itself, and two more
        if side in SIDES:
            level, east, north = _planes(lows, columns, is_sound)
            at_corner = lows[2] + level - east * _from_corner(lows[0]) - north * _from_corner(lows[1])
            above_corner = (z - columns.at_points(at_corner)).float()
            found.append(above_corner - columns.at_points(east) * local_x - columns.at_points(north) * local_y)
    return found


def _from_corner(axis: Tensor) -> Tensor:
    """Map coordinates as distances from the corner of their widest column, which float32 can hold."""
    return axis - (axis / ALIGNMENT).floor_().mul_(ALIGNMENT)


def _lowest_rows(columns: Columns, rank: Tensor) -> Tensor:
    """The row of least rank in each column, and the last such in a tie."""
    is_lowest = rank <= columns.least_of_rows(rank).index_select(0, columns.of_row)
    negated_rows = torch.arange(0, -rank.shape[0], -1, device=rank.device).double()
    return -columns.least_of_rows(torch.where(is_lowest, negated_rows, 0)).long()


def _planes(lows: list[Tensor], columns: Columns, is_sound: Tensor) -> list[Tensor]:
    """Each column's plane by weighted least squares: its height over the column's low point, and its two slopes."""
    x, y, z = (columns.around(axis).sub_(axis).float() for axis in lows)
    present = columns.around(is_sound.float()).mul_(columns.is_present)
    # Where nothing is sound, the column's own point is all there is.
    present = torch.cat([present[:1] + (sum_of_nine(present) == 0), present[1:]])
    tolerance = 0.1 + 0.05 * columns.side
    stiffness = 0.01 * columns.side**2  # keeps the plane level across a single row of points
    weights = present
    for refit in range(_REFITS + 1):
        total = sum_of_nine(weights)
        weighted_x, weighted_y = weights * x, weights * y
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
        if refit < _REFITS:  # what stands above the plane is roof or crown, and counts for less next time
            above = (z - level).sub_(east * x).sub_(north * y).clamp_(0.0, 1e6).div_(tolerance)
            weights = present / above.square_().add_(1)
    return [level[0], east[0], north[0]]
