"""Points on the grid of voxels, and what a network takes of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hypervox import kernels

from .grid import corner_of


class Points(NamedTuple):
    """The points of one or more samples.

    Attributes:
        positions: float64 `(N, 3)`, in voxels.
        cells: int32 `(N, 4)`: each point's sample, and its cell from an aligned corner. None is negative.
    """

    positions: Tensor
    cells: Tensor

    def places(self) -> Tensor:
        """`(N, 3)`: each point's place in its voxel, from -1 to 1 along each axis."""
        return (self.positions - self.positions.floor()).float().mul_(2).sub_(1)


def on_one_grid(*groups: Sequence[np.ndarray], device: torch.device | str = "cpu") -> Iterator[Points]:
    """The `Points` of each group, which lists the positions of each sample. A sample has one corner in all groups."""
    stacks = [stacked(group) for group in groups]
    sizes = [[len(sample) for sample in group] for group in groups]
    samples = zip(*(stack.split(lengths) for stack, lengths in zip(stacks, sizes, strict=True)), strict=True)
    corners = [corner_of(*(part.numpy() for part in sample)) for sample in samples]
    for stack, lengths in zip(stacks, sizes, strict=True):
        positions = stack.to(device)
        cells = positions.new_empty((len(positions), 4), dtype=torch.int32)
        for sample, (own, own_cells) in enumerate(zip(positions.split(lengths), cells.split(lengths), strict=True)):
            own_cells[:, 0] = sample
            own_cells[:, 1:] = own.floor().sub_(own.new_tensor(corners[sample]))
        yield Points(positions, cells)


def stacked(samples: Sequence[np.ndarray]) -> Tensor:
    """`(N, C)`, with each column contiguous. Torch cannot take the strides of a record's field as they are."""
    if len(samples) == 1 and samples[0].flags.f_contiguous and samples[0].flags.writeable and len(samples[0]) > 1:
        return torch.from_numpy(samples[0])
    result = np.empty((sum(map(len, samples)), samples[0].shape[1]), samples[0].dtype, order="F")
    return torch.from_numpy(np.concatenate(samples, out=result))


class Voxels:
    """The `V` voxels that hold points, in the order of their first points.

    Attributes:
        cells: int32 `(V, 4)`.
        first: `(V,)`: the first point of each voxel.
        of_point: `(N,)`: the voxel of each point.
    """

    def __init__(self, points: Points) -> None:
        found, self.first, self.of_point = kernels.unique(points.cells)
        self.cells = found.cells
        self._segments = kernels.segments(self.of_point.int(), self.cells.shape[0])

    def at_points(self, values: Tensor) -> Tensor:
        """`(V,)` to `(N,)`: the value of each point's voxel."""
        return values.index_select(0, self.of_point)

    def least(self, values: Tensor) -> Tensor:
        """`(N,)` to `(V,)`."""
        return values.new_full(self.cells.shape[:1], torch.inf).scatter_reduce(0, self.of_point, values, "amin")

    def mean(self, values: Tensor) -> Tensor:
        """`(N, C)` to `(V, C)`, with the same bits on every run."""
        index, starts = self._segments
        return kernels.gather_reduce(values, index, starts).div_((starts[1:] - starts[:-1])[:, None])


class Inputs(NamedTuple):
    """A network's four arguments, and the points' heights.

    Attributes:
        cells: int32 `(V, 4)`.
        voxels: `(V, channels)`. They end with the voxel's centroid and a constant.
        voxel_of_point: `(N,)`.
        points: `(N, point_channels)`. They end with the point's place in its voxel.
        heights: `(N,)`: about how many voxels each point lies above the ground. Zeros before version 3.
    """

    cells: Tensor
    voxels: Tensor
    voxel_of_point: Tensor
    points: Tensor
    heights: Tensor
