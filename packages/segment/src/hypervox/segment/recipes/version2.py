"""The recipe of version 2 checkpoints, which label, resume and are fine-tuned as they were made."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from .._networks import PointHead, PointSegmenter, Segmenter, build_network
from ..data.classes import IGNORED
from ..inputs.columns import Columns, column_levels, sum_of_nine
from ..inputs.features import Features
from ..inputs.grid import ALIGNMENT
from ..inputs.planes import fit_planes
from ..inputs.voxels import Inputs, Points, Voxels
from ..training import augmentation
from ..training.patches import Sample
from ..training.settings import Settings
from .current import Examples, Recipe, drawn_scan

# The sides of the columns whose floors the heights are measured from, in voxels.
SIDES = (1, 4, 16)
# Each height is resolved to about a half of the inverse of its factor, and arcsinh still holds a tower.
_HEIGHT_FACTORS = (8, 4, 2)
_PIT_SIDE = 2
_WIDTHS = (32, 32, 32, 32, 48)
# A column's low point is a stray unless two of its neighbours' come this close to it, or lie lower.
_PIT_DEPTH = 2.5
# Heights are often rounded to a centimetre. Their ties go by x and y, so that the points' order has no say.
_TIE_BREAKS = (1e-5, 1e-8)


def heights_above_floors(positions: Tensor, levels: dict[int, Columns]) -> list[Tensor]:
    """float32 `(N,)` for each of `SIDES`, in voxels, and negative below the floor."""
    x, y, z = positions.unbind(1)
    local_x, local_y = map(_from_corner, (x, y))
    rank = z + _TIE_BREAKS[0] * local_x + _TIE_BREAKS[1] * local_y
    local_x, local_y = map(Tensor.float, (local_x, local_y))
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
            present = columns.around(is_sound.float()).mul_(columns.is_present)
            # Where nothing is sound, the column's own point is all there is.
            present = torch.cat([present[:1] + (sum_of_nine(present) == 0), present[1:]])
            offsets = [columns.around(axis).sub_(axis).float() for axis in lows]
            level, east, north, _ = fit_planes(offsets, present, side)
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


def _arcsinh(values: Tensor) -> Tensor:
    """By its formula, since torch's own is not vectorised on a CPU."""
    return values.square().add_(1).sqrt_().add_(values.abs()).log_().mul_(values.sign())


def averaged(points: Points, features: Sequence[Tensor]) -> Inputs:
    """The inputs of points with these `(N, ...)` features, where each voxel has the mean of its points'."""
    voxels = Voxels(points)
    own = torch.cat([*features, points.places()], 1)
    means = torch.nn.functional.pad(voxels.mean(own.double()).float(), (0, 1), value=1.0)
    return Inputs(voxels.cells, means, voxels.of_point, own, torch.zeros_like(own[:, 0]))


def _thinned(kinds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """All the rows or, at times, as few as a tenth of them, so long as a label is left."""
    if random.random() < 0.35:
        kept = np.flatnonzero(random.random(len(kinds)) < 0.1 ** random.random())
        if (kinds[kept] != IGNORED).any():
            return kept
    return np.arange(len(kinds))


class NearFeatures(Features):
    """All the features are the points' own, and none looks farther than 32 voxels."""

    POINT_HEIGHTS = len(SIDES) + 1
    VOXEL_HEIGHTS = 0
    # The sides of the columns that the features need, beside the finest.
    COLUMN_SIDES: ClassVar[tuple[int, ...]] = (_PIT_SIDE, *SIDES[1:])

    def margin(self, overlap: int) -> int:
        return super().margin(overlap) + _PIT_SIDE

    def reach(self, overlap: int) -> int:
        return self.margin(overlap)

    def context_rows(self, positions: np.ndarray) -> np.ndarray:
        return np.empty(0, np.int64)

    def inputs(self, points: Points, encoded: Sequence[Tensor], context: Points) -> Inputs:
        return averaged(points, self.in_context(points, encoded))

    def in_context(self, points: Points, encoded: Sequence[Tensor]) -> list[Tensor]:
        """The `(N, ...)` features, from each field's encoded columns and from the points' surroundings."""
        levels = column_levels(points.cells[:, :3], self.COLUMN_SIDES)
        heights = self.heights(points.positions, levels) if self.height else []
        return [*self.contrasted(encoded, levels[ALIGNMENT]), *(values[:, None] for values in heights)]

    def heights(self, positions: Tensor, levels: dict[int, Columns]) -> list[Tensor]:
        found = heights_above_floors(positions, levels)
        scaled = [_arcsinh(values * factor) / 2 for values, factor in zip(found, _HEIGHT_FACTORS, strict=True)]
        # The last, averaged over a voxel, is its roughness.
        return [*scaled, scaled[0].abs()]


class Version2(Recipe):
    """It has no wide view, writes one code for each class, and is taught nothing to guard a terrain."""

    version = 2
    features: ClassVar[type[Features]] = NearFeatures
    tells_vegetation_by_height = False
    settles_after = 1.0
    max_gradient = None

    def network(self, architecture: str, features: Features, classes: int) -> Segmenter:
        backbone = build_network(architecture, features.channels, PointHead.WIDTH, _WIDTHS, concatenating=True)
        return PointSegmenter(backbone, features.point_channels, classes)

    def samples(self, data: Examples, settings: Settings, random: np.random.Generator) -> list[Sample]:
        scan, aim = drawn_scan(data, random)
        sample = scan.crop(settings.crop_voxels, random, aim)
        if not settings.augment:
            return [sample]
        rows = _thinned(sample.kinds, random)
        positions = augmentation.moved(sample.positions.take(rows, 0), random)
        positions[:, 2] += augmentation.relief(positions, random)
        copied, places = augmentation.strays(positions, random)
        encoded = sample.features.take(np.concatenate([rows, rows[copied]]), 0)
        augmentation.change_sensor(encoded, data.features, random)
        kinds = np.concatenate([sample.kinds[rows], np.full(len(copied), IGNORED)])
        return [Sample(np.concatenate([positions, places]), encoded, kinds, sample.context)]
