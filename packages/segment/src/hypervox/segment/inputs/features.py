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

from hypervox import io

from . import terrain
from .columns import Columns, column_levels
from .contrast import contrast
from .fields import HEIGHT, INTENSITY, RETURNS, columns_of, has_feature
from .grid import ALIGNMENT
from .voxels import Inputs, Points, averaged, on_one_grid, stacked

_MAX_DEVIATIONS = 8
# Each height is resolved to about a half of the inverse of its factor, and arcsinh still holds a tower.
_HEIGHT_FACTORS = (8, 4, 2)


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

    HEIGHT_CHANNELS: ClassVar[int] = len(terrain.SIDES) + 1
    # The sides of the columns that the features need, beside the finest.
    COLUMN_SIDES: ClassVar[tuple[int, ...]] = terrain.LEVELS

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
    def channels(self) -> int:
        """The width of a voxel's features, which end with its centroid and a constant."""
        return self.field_channels + self.HEIGHT_CHANNELS * self.height + 4

    def is_standardised(self, field: Field) -> bool:
        """Whether the field is measured against the training set, and so has to be on its scale."""
        return (field.name, len(field.mean)) not in ((INTENSITY, 1), (RETURNS, 2))

    def margin(self, overlap: int) -> int:
        """How far past an aligned edge points are needed, for the features to be right as far as `overlap`."""
        return -(-overlap // ALIGNMENT) * ALIGNMENT + ALIGNMENT + terrain.PIT_REACH

    def reach(self, overlap: int) -> int:
        """As `margin`, but for the points that `context_rows` picks."""
        return self.margin(overlap)

    def context_rows(self, positions: np.ndarray) -> np.ndarray:
        """The rows that matter from beyond the margin. Adding others, or repeating them, changes no feature."""
        return np.empty(0, np.int64)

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
        return averaged(points, self.in_context(points, encoded))

    def in_context(self, points: Points, encoded: Sequence[Tensor]) -> list[Tensor]:
        """The `(N, ...)` features, from each field's encoded columns and from the points' surroundings."""
        positions = points.positions
        levels = column_levels(points.cells[:, :3], self.COLUMN_SIDES)
        parts = []
        for field, columns in zip(self.fields, encoded, strict=True):
            is_relative = field.name == INTENSITY and not self.is_standardised(field)
            parts.append(contrast(columns[:, 0], levels[ALIGNMENT])[:, None] if is_relative else columns)
        return parts + ([values[:, None] for values in self.heights(positions, levels)] if self.height else [])

    def heights(self, positions: Tensor, levels: dict[int, Columns]) -> list[Tensor]:
        """The `HEIGHT_CHANNELS` features of height, each `(N,)`."""
        found = terrain.heights(positions, levels)
        scaled = [_arcsinh(values * factor) / 2 for values, factor in zip(found, _HEIGHT_FACTORS, strict=True)]
        # The last, averaged over a voxel, is its roughness.
        return [*scaled, scaled[0].abs()]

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


def _arcsinh(values: Tensor) -> Tensor:
    """By its formula, since torch's own is not vectorised on a CPU."""
    return values.square().add_(1).sqrt_().add_(values.abs()).log_().mul_(values.sign())


def _joined(parts: list[Tensor], count: int) -> np.ndarray:
    return np.concatenate([np.empty((count, 0), np.float32), *(part.numpy() for part in parts)], axis=1)
