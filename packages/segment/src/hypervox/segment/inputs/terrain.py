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
from .relief import drops, on_both_sides, openings, under_objects
from .voxels import Points, Voxels

POINT_CHANNELS = 4
VOXEL_CHANNELS = 26
# Of the points beyond a block's margin, only the lowest in each column of this side matters.
CONTEXT_SIDE = 4
# The radii of the openings, in columns of 8 and of 16. With voxels of 0.5 m, they are 12 to 52, 56 and 104 m across.
_NARROW_RADII = range(1, 7)
_WIDE_RADII = (3, 6)
# How far past an aligned edge the lowest points matter: the widest opening there and back, and the search for pits.
REACH = (2 * _WIDE_RADII[-1] + 2) * ALIGNMENT
# A low point is not on the bare earth if it is this far from the coarser guess at it. A slope of 1 triples it.
_TOLERANCE = 2.5
# The wide features are many, and seldom matter. At full size, they drown out the fine ones in a short training.
_WIDE_SCALE = 1 / 3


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


def _at(columns: Columns, values: Tensor, spots: _Spots) -> Tensor:
    """The `(M, ...)` values of the column that each spot lies in."""
    of_voxel = columns.of_point
    return values.index_select(0, of_voxel if spots.voxel is None else of_voxel.index_select(0, spots.voxel))


class _Floor:
    """The planes through one level of lows."""

    def __init__(self, lows: Lows, refits: int = 2) -> None:
        self.lows = lows
        columns = lows.columns
        self.planes = fit_planes([*lows.offsets(), lows.rises], columns.is_present.float(), columns.side, refits)
        self.slope = (self.planes.east.square() + self.planes.north.square()).sqrt()

    def at(self, values: Tensor, spots: _Spots) -> Tensor:
        return _at(self.lows.columns, values, spots)

    def height_of(self, spots: _Spots) -> Tensor:
        level, east, north, _ = self.planes
        at_corner = self.lows.z + (level - east * self.lows.x - north * self.lows.y)
        height = (spots.z - self.at(at_corner, spots)).float()
        return height.sub_(self.at(east, spots) * spots.x).sub_(self.at(north, spots) * spots.y)

    def quality(self) -> list[Tensor]:
        """How many of its points each plane holds, its slope, and how many of the nine columns hold points."""
        filled = sum_of_nine(self.lows.columns.is_present.float())[0]
        return [self.planes.support / 4, _squashed(4 * self.slope), filled / 4]


def terrain_of(points: Points, places: Tensor, voxels: Voxels, centroids: Tensor, context: Points) -> Terrain:
    """`places` and `centroids` are those of the points and the voxels, from -1 to 1."""
    lows2, lows4, lows8 = _lows(points, voxels, context)
    floor2 = _Floor(lows2)
    floor4 = _Floor(lows4)
    # One false echo would draw down every square that holds it.
    supported = lows8.supported()
    opened = list(openings(supported.columns, supported.z, _NARROW_RADII))
    earth8 = _Floor(supported.raised(under_objects(supported, opened) - supported.z), refits=0)
    earth4 = _refined(earth8, lows4, lows2.columns.first_row.index_select(0, lows4.columns.first_row))

    x, y = ((voxels.cells[:, axis + 1] % ALIGNMENT).float() + (centroids[:, axis] + 1) / 2 for axis in range(2))
    z = points.positions[:, 2].index_select(0, voxels.first).floor_() + (centroids[:, 2] + 1) / 2
    centres = _Spots(x, y, z, None)
    above_low = (z - floor2.at(lows2.z, centres)).float()
    heights = [floor4.height_of(centres), earth8.height_of(centres), above_low]

    # The rest describes the low point of the voxel's finest column.
    lows = _Spots(lows2.x, lows2.y, lows2.z, lows2.columns.first_row)
    # A column's own low point against its opening is 0 on any even slope, unlike the heights of its other points.
    cuts = [_squashed(2 * (supported.z - surface).float()) for surface in (earth8.lows.z, *opened[:2], opened[-1])]
    wide = [
        earth8.at(torch.stack([_squashed(4 * earth8.slope), *cuts, *_steps(lows8)], 1), lows),
        *_wide_view(lows8.widened(), supported, lows),
    ]
    of_columns = [
        torch.stack(floor2.quality(), 1),
        floor4.at(torch.stack(floor4.quality(), 1), lows),
        torch.cat(wide, 1).mul_(_WIDE_SCALE),
    ]
    of_voxels = [_squashed(4 * torch.stack(heights, 1)), floor2.at(torch.cat(of_columns, 1), centres)]

    east, north = (floor2.at(slope, centres) for slope in (floor2.planes.east, floor2.planes.north))
    of_points = _fine_heights(floor2.height_of(centres), east, north, places, voxels, centroids)
    above_earth = voxels.at_points(earth4.height_of(centres) - centroids[:, 2] / 2).add_(places[:, 2], alpha=0.5)
    return Terrain([*of_points, _squashed(4 * above_earth)], of_voxels, above_earth)


def _lows(points: Points, voxels: Voxels, context: Points) -> list[Lows]:
    """Those of the columns of 2, 4 and 8 voxels. The last take in the context."""
    columns = Columns(plan_cells(voxels.cells, 2), 2)
    keys = columns.least_of_rows(voxels.least(keys_of(points.positions)))
    lows2 = Lows(columns, keys).without_pits()
    # From the keys as they were, since the context could not tell what was filled in at a finer level.
    cells = torch.cat([plan_cells(columns.cells, CONTEXT_SIDE // 2), plan_cells(context.cells, CONTEXT_SIDE)])
    far = Lows.of_rows(Columns(cells, CONTEXT_SIDE, columns.of_point), torch.cat([keys, keys_of(context.positions)]))
    return [lows2, lows2.widened().without_pits(), far.without_pits().widened().without_pits()]


def _refined(coarse: _Floor, lows: Lows, voxel: Tensor) -> _Floor:
    """The floor through those `lows` that lie near a coarser one, and through that one elsewhere."""
    spots = _Spots(lows.x, lows.y, lows.z, voxel)
    gap = coarse.height_of(spots)
    is_far = gap.abs() > _TOLERANCE * (1 + 2 * coarse.at(coarse.slope, spots))
    return _Floor(lows.raised(torch.where(is_far, -gap, 0.0)), refits=0)


def _steps(lows: Lows) -> list[Tensor]:
    """`(M,)` features: the mean drop and rise over all directions, the least drop, and the most on both sides."""
    down, up = map(_squashed, drops(lows))
    return [sum_of_nine(down)[0] / 8, sum_of_nine(up)[0] / 8, down[1:].amin(0), on_both_sides(down)]


def _wide_view(lows16: Lows, supported8: Lows, lows: _Spots) -> list[Tensor]:
    """`(M, ...)` features that tell whether the `lows` stand on a roof too wide for the bare earth, or in a pit."""
    columns = lows16.columns
    supported = Lows.of_rows(columns, supported8.keys).supported()
    opened = list(openings(columns, supported.z, _WIDE_RADII))
    surfaces = _at(columns, torch.stack([*opened, columns.around(lows16.z).amin(0)], 1), lows)
    cut = _squashed(2 * (supported.z - opened[-1]).float())
    return [_squashed((lows.z[:, None] - surfaces).float()), _at(columns, torch.stack([cut, *_steps(lows16)], 1), lows)]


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
