"""Where each point stands in the land round it, from a metre away to a hundred.

The finest features are worked out for each point, and the others for voxels and columns, which are far fewer. Those
wider than 12 voxels go by the columns' lowest points alone, so they need few of the points beyond a block.
Lengths are in voxels.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hypervox import kernels

from .columns import Columns, plan_cells, sum_of_nine
from .grid import ALIGNMENT
from .lows import Lows, keys_of
from .planes import fit_planes
from .relief import drops, openings
from .voxels import Points, Voxels

POINT_CHANNELS = 3
VOXEL_CHANNELS = 26
# Of the points beyond a block's margin, only the lowest in each column of this side matters.
CONTEXT_SIDE = 4
# The radii of the openings, in columns of 8 and of 16. With voxels of 0.5 m, they are 12, 20, 56 and 104 m across.
_NARROW_RADII = (1, 2)
_WIDE_RADII = (3, 6)
# How far past an aligned edge the lowest points matter: the widest opening there and back, and the search for pits.
REACH = (2 * _WIDE_RADII[-1] + 2) * ALIGNMENT
# A floor that fewer of its nine points lie on, and that is this far above the widest floor, is taken for a canopy.
_CANOPY_SUPPORT = 5
_CANOPY_HEIGHT = 2


class Terrain(NamedTuple):
    """`POINT_CHANNELS` features that are `(N,)`, `(V, ...)` features of the voxels, and `Inputs.heights`."""

    of_points: list[Tensor]
    of_voxels: list[Tensor]
    heights: Tensor


class _Spots(NamedTuple):
    """Places as `Lows` has them, and the voxel that each lies in. None means one spot in each voxel."""

    x: Tensor
    y: Tensor
    z: Tensor
    voxel: Tensor | None


class _Floor:
    """The planes through one level of lows."""

    def __init__(self, lows: Lows) -> None:
        self.lows = lows
        self.planes = fit_planes([*lows.offsets(), lows.rises], lows.columns.is_present.float(), lows.columns.side)

    def at(self, values: Tensor, spots: _Spots) -> Tensor:
        """The `(M, ...)` values of the column that each spot lies in."""
        columns = self.lows.columns.of_point
        return values.index_select(0, columns if spots.voxel is None else columns.index_select(0, spots.voxel))

    def height_of(self, spots: _Spots) -> Tensor:
        level, east, north, _ = self.planes
        at_corner = self.lows.z + (level - east * self.lows.x - north * self.lows.y)
        height = (spots.z - self.at(at_corner, spots)).float()
        return height.sub_(self.at(east, spots) * spots.x).sub_(self.at(north, spots) * spots.y)

    def quality(self) -> list[Tensor]:
        """How many of its points each plane holds, and its slope."""
        slope = (self.planes.east.square() + self.planes.north.square()).sqrt()
        return [self.planes.support / 4, _squashed(4 * slope)]

    def filled(self) -> Tensor:
        """How many of the nine columns hold points, which tells how dense the scan is."""
        return sum_of_nine(self.lows.columns.is_present.float())[0] / 4


def terrain_of(points: Points, places: Tensor, voxels: Voxels, centroids: Tensor, context: Points) -> Terrain:
    """`places` and `centroids` are those of the points and the voxels, from -1 to 1."""
    floor2, floor4, floor8, floor16 = _floors(points, voxels, context)
    x, y = ((voxels.cells[:, axis + 1] % ALIGNMENT).float() + (centroids[:, axis] + 1) / 2 for axis in range(2))
    z = points.positions[:, 2].index_select(0, voxels.first).floor_() + (centroids[:, 2] + 1) / 2
    centres = _Spots(x, y, z, None)
    above2, above4, above8 = (floor.height_of(centres) for floor in (floor2, floor4, floor8))
    above_low = (z - floor2.at(floor2.lows.z, centres)).float()

    # The rest describes the low point of the voxel's finest column.
    lows = _Spots(floor2.lows.x, floor2.lows.y, floor2.lows.z, floor2.lows.columns.first_row)
    above16 = floor16.height_of(lows)
    of_columns = [
        torch.stack([*floor2.quality(), floor2.filled(), _squashed(4 * above16)], 1),
        floor4.at(torch.stack([*floor4.quality(), floor4.filled()], 1), lows),
        *_wide_view(floor8, floor16, lows),
    ]
    of_voxels = [
        torch.stack([_squashed(4 * height) for height in (above4, above8, above_low)], 1),
        floor2.at(torch.cat(of_columns, 1), centres),
    ]

    east, north = (floor2.at(slope, centres) for slope in (floor2.planes.east, floor2.planes.north))
    of_points = _fine_heights(above2, east, north, places, voxels, centroids)
    above_ground = above4 + floor2.at(_canopy(floor4, above16, lows), centres)
    heights = voxels.at_points(above_ground - centroids[:, 2] / 2).add_(places[:, 2], alpha=0.5)
    return Terrain(of_points, of_voxels, heights)


def _floors(points: Points, voxels: Voxels, context: Points) -> list[_Floor]:
    """Those of the columns of 2, 4, 8 and 16 voxels. The last two take in the context."""
    columns = Columns(plan_cells(voxels.cells, 2), 2)
    keys = columns.least_of_rows(voxels.least(keys_of(points.positions)))
    lows2 = Lows(columns, keys).without_pits()
    # From the keys as they were, since the context could not tell what was filled in at a finer level.
    cells = torch.cat([plan_cells(columns.cells, CONTEXT_SIDE // 2), plan_cells(context.cells, CONTEXT_SIDE)])
    far = Lows.of_rows(Columns(cells, CONTEXT_SIDE, columns.of_point), torch.cat([keys, keys_of(context.positions)]))
    lows8 = far.without_pits().widened().without_pits()
    return [_Floor(lows) for lows in (lows2, lows2.widened().without_pits(), lows8, lows8.widened())]


def _canopy(floor4: _Floor, above16: Tensor, lows: _Spots) -> Tensor:
    """How high `floor4` lies above the ground where no echo came from there, and 0 elsewhere."""
    height = above16 - floor4.height_of(lows)
    is_canopy = (floor4.at(floor4.planes.support, lows) < _CANOPY_SUPPORT) & (height > _CANOPY_HEIGHT)
    return torch.where(is_canopy, height, 0.0)


def _wide_view(floor8: _Floor, floor16: _Floor, lows: _Spots) -> list[Tensor]:
    """`(M, ...)` features that tell whether the `lows` stand on the ground, on a roof or in a pit."""
    # One false echo would draw down every wide square that holds it.
    supported = floor8.lows.supported().widened().supported()
    narrow = list(openings(floor8.lows.columns, floor8.lows.z, _NARROW_RADII))
    wide = list(openings(supported.columns, supported.z, _WIDE_RADII))
    least = floor16.lows.columns.around(floor16.lows.z).amin(0)
    surfaces = [floor8.at(narrow[-1][:, None], lows), floor16.at(torch.stack([*wide, least], 1), lows)]
    found = [_squashed((lows.z[:, None] - torch.cat(surfaces, 1)).float())]
    # A column's own low point against its opening is 0 on any even slope, unlike the heights of its other points.
    for floor, cut in ((floor8, floor8.lows.z - narrow[0]), (floor16, supported.z - wide[-1])):
        down, up = map(_squashed, drops(floor.lows))
        steps = [sum_of_nine(down)[0] / 8, sum_of_nine(up)[0] / 8, down[1:].amin(0)]
        found.append(floor.at(torch.stack([*floor.quality(), _squashed(2 * cut.float()), *steps], 1), lows))
    return found


def _fine_heights(
    above: Tensor, east: Tensor, north: Tensor, places: Tensor, voxels: Voxels, centroids: Tensor
) -> list[Tensor]:
    """The points' features, from each centroid's height `above` the finest floor, and that floor's slopes."""
    at_centre = 2 * above - (centroids[:, 2] - east * centroids[:, 0] - north * centroids[:, 1])
    doubled = voxels.at_points(at_centre).add_(places[:, 2])
    doubled = doubled.sub_(voxels.at_points(east).mul_(places[:, 0])).sub_(voxels.at_points(north).mul_(places[:, 1]))
    # The least in a column of one voxel tells grass from the ground under it.
    _, _, column = kernels.unique(voxels.cells[:, :3].contiguous())
    least = voxels.least(doubled)
    least = least.scatter_reduce(0, column, least, "amin", include_self=False).index_select(0, column)
    over_least = (doubled - voxels.at_points(least)).mul_(8).add_(1).log_().div_(2)
    size = doubled.abs().mul_(8).add_(1).log_().div_(2)  # averaged over a voxel, this is its roughness
    return [size * doubled.sign(), size, over_least]


def _squashed(values: Tensor) -> Tensor:
    """A logarithm with a sign, which resolves a kerb and still holds a tower."""
    return values.abs().add_(1).log_().mul_(values.sign()).div_(2)
