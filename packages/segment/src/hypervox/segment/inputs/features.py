"""A point's features. They depend only on the points near it, so blocks and tiles agree with the whole.

They are written in torch, with no branch on the data, so that training, labelling and the exported file share them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from hypervox import coords, io

from . import terrain
from .columns import Columns, plan_cells
from .contrast import contrast
from .fields import HEIGHT, INTENSITY, RETURNS, columns_of, has_feature
from .grid import ALIGNMENT
from .lows import keys_of
from .voxels import Inputs, Points, Voxels, on_one_grid, stacked

_MAX_DEVIATIONS = 8


@dataclass(frozen=True)
class Field:
    """An input field, with the mean and the standard deviation of each of its columns in the training set."""

    name: str
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.mean) != len(self.deviation) or not np.isfinite([self.mean, self.deviation]).all():
            raise ValueError(f"the statistics of the feature {self.name!r} are not usable")

    def standardised(self, columns: Tensor) -> Tensor:
        columns = columns.double()
        deviation = columns.new_tensor([deviation or math.inf for deviation in self.deviation])
        scaled = (columns - columns.new_tensor(self.mean)) / deviation
        return scaled.float().clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


@dataclass(frozen=True)
class Features:
    """The fields that a network takes, whether it takes heights too, and the fields that a scan may lack."""

    # How many channels the feature `height` gives a point, and how many more a voxel.
    POINT_HEIGHTS: ClassVar[int] = terrain.POINT_CHANNELS
    VOXEL_HEIGHTS: ClassVar[int] = terrain.VOXEL_CHANNELS

    fields: tuple[Field, ...]
    height: bool
    optional: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields] + [HEIGHT] * self.height

    @property
    def spans(self) -> list[tuple[Field, slice]]:
        """Each field, with its place among the encoded columns."""
        ends = np.cumsum([len(field.mean) for field in self.fields]).tolist()
        return [(field, slice(end - len(field.mean), end)) for field, end in zip(self.fields, ends, strict=True)]

    @property
    def field_channels(self) -> int:
        return sum(len(field.mean) for field in self.fields)

    @property
    def point_channels(self) -> int:
        return self.field_channels + self.POINT_HEIGHTS * self.height + 3

    @property
    def channels(self) -> int:
        """The width of a voxel's features."""
        return self.point_channels + self.VOXEL_HEIGHTS * self.height + 1

    def is_standardised(self, field: Field) -> bool:
        """Whether the field is measured against the training set, and so has to be on its scale."""
        return (field.name, len(field.mean)) not in ((INTENSITY, 1), (RETURNS, 2))

    def margin(self, overlap: int) -> int:
        """How far past an aligned edge points are needed, for the features to be right as far as `overlap`."""
        return -(-overlap // ALIGNMENT) * ALIGNMENT + ALIGNMENT

    def reach(self, overlap: int) -> int:
        """As `margin`, but for the points that `context_rows` picks."""
        return self.margin(overlap) - ALIGNMENT + terrain.REACH

    def context_rows(self, positions: np.ndarray) -> np.ndarray:
        """The rows that matter from beyond the margin. Adding others, or repeating them, changes no feature."""
        # As pairs of int32, since the points of one file may lie farther apart than those of a block.
        columns = coords.unique(np.floor(positions[:, :2] / terrain.CONTEXT_SIDE).astype(np.int64, "C").view(np.int32))
        column = torch.from_numpy(columns.inverse)
        keys = keys_of(stacked([positions]))
        least = keys.new_full((len(columns.index),), torch.inf).scatter_reduce(0, column, keys, "amin")
        return np.flatnonzero((keys == least.index_select(0, column)).numpy())

    def read(self, cloud: io.PointCloud, rows: np.ndarray | slice) -> list[np.ndarray]:
        """Each field's columns, as stored."""
        parts = []
        for field in self.fields:
            if field.name in self.optional and not has_feature(cloud, field.name):
                parts.append(np.zeros((len(cloud), len(field.mean)), np.float32)[rows])
                continue
            parts.append(columns_of(cloud, field.name, rows))
            if (width := parts[-1].shape[1]) != len(field.mean):
                raise ValueError(
                    f"the feature {field.name!r} has {width} columns, but the model takes {len(field.mean)}"
                )
        return parts

    def encode(self, field: Field, columns: Tensor) -> Tensor:
        """All that can be done to a field's columns one point at a time."""
        if self.is_standardised(field):
            return field.standardised(columns)
        if field.name == INTENSITY:  # the root keeps a few bright reflectors from setting the contrast
            return columns.abs().sqrt() * columns.sign()
        return 2 * columns

    def inputs(self, points: Points, encoded: Sequence[Tensor], context: Points) -> Inputs:
        """What the network takes.

        Args:
            points: Those that get features.
            encoded: What `encode` gave for each field.
            context: Further points round them, on the same grid.
        """
        voxels = Voxels(points)
        places = points.places()
        centroids = voxels.mean(places)
        land = terrain.terrain_of(points, places, voxels, centroids, context)
        own = self.contrasted(encoded, Columns(plan_cells(voxels.cells, ALIGNMENT), ALIGNMENT, voxels.of_point))
        own += [values[:, None] for values in land.of_points] * self.height
        of_points = torch.cat([*own, places], 1)
        constant = torch.ones_like(centroids[:, :1])
        of_voxels = torch.cat([*land.of_voxels * self.height, voxels.mean(of_points), constant], 1)
        return Inputs(voxels.cells, of_voxels, voxels.of_point, of_points, land.heights)

    def contrasted(self, encoded: Sequence[Tensor], columns: Columns) -> list[Tensor]:
        """The fields' `(N, ...)` features: as they were encoded, but the intensity against that of nearby columns."""
        parts = []
        for field, values in zip(self.fields, encoded, strict=True):
            is_relative = field.name == INTENSITY and not self.is_standardised(field)
            parts.append(contrast(values[:, 0], columns)[:, None] if is_relative else values)
        return parts

    def encoded(self, parts: list[np.ndarray], count: int) -> np.ndarray:
        """`encode` for the arrays of `read`, side by side."""
        pairs = zip(self.fields, parts, strict=True)
        return _joined([self.encode(field, torch.from_numpy(part)) for field, part in pairs], count)

    def of_samples(
        self,
        positions: Sequence[np.ndarray],
        encoded: Sequence[np.ndarray],
        context: Sequence[np.ndarray],
        device: torch.device | str = "cpu",
    ) -> Inputs:
        """`inputs` for the arrays of each of several samples. Small ones are done much sooner together."""
        points, far = on_one_grid(positions, context, device=device)
        return self.inputs(points, self.by_field(stacked(encoded).to(device)), far)

    def by_field(self, columns: Tensor) -> list[Tensor]:
        return [columns[:, span] for _, span in self.spans]


def _joined(parts: list[Tensor], count: int) -> np.ndarray:
    return np.concatenate([np.empty((count, 0), np.float32), *(part.numpy() for part in parts)], axis=1)
