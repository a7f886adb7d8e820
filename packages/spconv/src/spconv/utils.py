"""Points to voxels, for NumPy arrays. There is no `VoxelGenerator`: programs take that name to mean spconv 1."""

from contextlib import nullcontext as nullcontext

import numpy as np
import torch

from cumm import tensorview

from .pytorch.utils import PointToVoxel

__all__ = ["Point2VoxelCPU1d", "Point2VoxelCPU2d", "Point2VoxelCPU3d", "Point2VoxelCPU4d"]


class _Point2Voxel(PointToVoxel):
    def _run(self, points: tensorview.Tensor, empty_mean: bool) -> tuple[tensorview.Tensor, ...]:
        if not isinstance(points, tensorview.Tensor):
            raise TypeError(f"points must come from cumm.tensorview.from_numpy, not be a {type(points).__name__}")
        copy = torch.from_numpy(np.array(points.numpy_view(), np.float32, order="C"))
        return tuple(tensorview.from_numpy(part.numpy()) for part in self(copy, empty_mean=empty_mean))

    def point_to_voxel(self, points: tensorview.Tensor, clear_voxels: bool = True) -> tuple[tensorview.Tensor, ...]:
        """Return the voxels, cells and counts of `spconv.pytorch.utils.PointToVoxel`."""
        return self._run(points, False)

    def point_to_voxel_empty_mean(
        self, points: tensorview.Tensor, clear_voxels: bool = True
    ) -> tuple[tensorview.Tensor, ...]:
        """`point_to_voxel`, with each voxel padded with the mean of its points."""
        return self._run(points, True)


class Point2VoxelCPU1d(_Point2Voxel):
    """`spconv.pytorch.utils.PointToVoxel` in 1-D, for `cumm.tensorview` arrays."""

    ndim = 1


class Point2VoxelCPU2d(_Point2Voxel):
    """`spconv.pytorch.utils.PointToVoxel` in 2-D, for `cumm.tensorview` arrays."""

    ndim = 2


class Point2VoxelCPU3d(_Point2Voxel):
    """`spconv.pytorch.utils.PointToVoxel` in 3-D, for `cumm.tensorview` arrays."""

    ndim = 3


class Point2VoxelCPU4d(_Point2Voxel):
    """`spconv.pytorch.utils.PointToVoxel` in 4-D, for `cumm.tensorview` arrays."""

    ndim = 4
