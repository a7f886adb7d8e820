"""Points to voxels, for NumPy arrays. There is no `VoxelGenerator`: programs take that name to mean spconv 1."""

from collections.abc import Sequence

import numpy as np
import torch

from cumm import tensorview

from .pytorch.utils import PointToVoxel

__all__ = ["Point2VoxelCPU1d", "Point2VoxelCPU2d", "Point2VoxelCPU3d", "Point2VoxelCPU4d"]


class _Point2Voxel:
    _NDIM: int

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        if len(vsize_xyz) != self._NDIM:
            raise ValueError(f"{type(self).__name__} needs {self._NDIM} voxel sizes, not {len(vsize_xyz)}")
        limits = num_point_features, max_num_voxels, max_num_points_per_voxel
        self._voxelizer = PointToVoxel(vsize_xyz, coors_range_xyz, *limits)

    @property
    def grid_size(self) -> list[int]:
        """The number of cells on each axis, last axis first."""
        return self._voxelizer.grid_size

    def _run(self, points: tensorview.Tensor, empty_mean: bool) -> tuple[tensorview.Tensor, ...]:
        if not isinstance(points, tensorview.Tensor):
            raise TypeError(f"points must come from cumm.tensorview.from_numpy, not be a {type(points).__name__}")
        copy = torch.from_numpy(np.array(points.numpy_view(), np.float32, order="C"))
        return tuple(tensorview.from_numpy(part.numpy()) for part in self._voxelizer(copy, empty_mean=empty_mean))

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

    _NDIM = 1


class Point2VoxelCPU2d(_Point2Voxel):
    """`spconv.pytorch.utils.PointToVoxel` in 2-D, for `cumm.tensorview` arrays."""

    _NDIM = 2


class Point2VoxelCPU3d(_Point2Voxel):
    """`spconv.pytorch.utils.PointToVoxel` in 3-D, for `cumm.tensorview` arrays."""

    _NDIM = 3


class Point2VoxelCPU4d(_Point2Voxel):
    """`spconv.pytorch.utils.PointToVoxel` in 4-D, for `cumm.tensorview` arrays."""

    _NDIM = 4
