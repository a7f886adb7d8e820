"""Points to voxels, and back."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hypervox import kernels
from hypervox.nn.topology import Cells

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel:
    """Groups points by cell: ``floor((point - low) / size)`` in float32. Points outside the grid are dropped.

    On every device voxels come in the order of their first points, and the first voxels and points are those kept.

    Args:
        vsize_xyz: A cell's size on each axis, in the order of the points' first columns.
        coors_range_xyz: The grid's low corner and then its high one, in the same order.
        num_point_features: The number of columns of the points.
        max_num_voxels: The most voxels to return.
        max_num_points_per_voxel: The most points to keep in each.
        device: Only kept. Results are on the points' device.

    >>> points = torch.tensor([[1.5, 0.5], [0.5, 0.5], [1.2, 0.1]])
    >>> voxels, cells, counts = PointToVoxel([1, 1], [0, 0, 2, 2], 2, 100, 5)(points)
    >>> cells.tolist(), counts.tolist()
    ([[0, 1], [0, 0]], [2, 1])
    """

    ndim: int

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        size, corners = (np.array([float(v) for v in given], np.float32) for given in (vsize_xyz, coors_range_xyz))
        if not 0 < len(size) <= num_point_features or len(corners) != 2 * len(size):
            raise ValueError(
                f"{len(size)} voxel sizes need a range of twice as many numbers, and at least as many point features, "
                f"not {len(corners)} and {num_point_features}"
            )
        if len(size) != getattr(self, "ndim", len(size)):  # Those of `spconv.utils` have a fixed dimension.
            raise ValueError(f"{type(self).__name__} needs {self.ndim} voxel sizes, not {len(size)}")
        if not (size > 0).all() or min(max_num_voxels, max_num_points_per_voxel) < 1:
            raise ValueError("the voxel sizes, max_num_voxels and max_num_points_per_voxel must be positive")
        size = size[::-1]
        low, high = corners.reshape(2, -1)[:, ::-1]
        extents = ((high - low) / size).tolist()
        if not all(0.5 <= extent < 2**31 for extent in extents):
            raise ValueError(f"the range must span 1 to 2**31 voxels on each axis, not {extents[::-1]}")
        self.ndim = len(size)
        self.device = torch.device(device)
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        self.vsize = size.tolist()
        self.coors_range = [*low.tolist(), *high.tolist()]
        self._extents = extents
        self.grid_stride = [math.prod(self.grid_size[axis + 1 :]) for axis in range(self.ndim)]

    @functools.cached_property
    def grid_size(self) -> list[int]:
        """The number of cells on each axis, in z, y, x order, as are `vsize` and `coors_range`."""
        return [math.floor(extent + 0.5) for extent in self._extents]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The first three results of `generate_voxel_with_id`."""
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Voxelize `(N, features)` points. The results are always new tensors, whatever `clear_voxels`.

        Returns:
            Float32 `(V, max points, features)` voxels, padded with zeros or, with `empty_mean`, with their mean; int32
            `(V, D)` cells in z, y, x order; each one's int32 count of kept points; and each point's int64 voxel, or -1.
        """
        if pc.dim() != 2 or pc.shape[1] != self.num_point_features:
            raise ValueError(f"the points must have the shape (N, {self.num_point_features}), not {tuple(pc.shape)}")
        points = pc.detach().float()
        low, size = points.new_tensor([self.coors_range[: self.ndim], self.vsize])
        cells = ((points[:, : self.ndim].flip(1) - low) / size).floor()
        grid = cells.new_tensor(self.grid_size, dtype=torch.float64)
        inside = ((cells >= 0) & (cells < grid)).all(1).nonzero()[:, 0]
        found, _, places = Cells.distinct(torch.nn.functional.pad(cells.index_select(0, inside).int(), (1, 0)))
        count = min(found.rows, self.max_num_voxels)
        owners = inside.new_full((len(points),), -1).index_copy_(0, inside, places.masked_fill(places >= count, -1))
        voxels, counts = self._fill(points, owners, count, empty_mean)
        return voxels, found.coordinates[:count, 1:].clone(memory_format=torch.contiguous_format), counts, owners

    def _fill(self, points: Tensor, owners: Tensor, count: int, empty_mean: bool) -> tuple[Tensor, Tensor]:
        rows, starts = kernels.segments(owners.int(), count)
        counts = starts.diff().clamp(max=self.max_num_points_per_voxel)
        used = torch.arange(self.max_num_points_per_voxel, device=points.device) < counts[:, None]
        voxel, slot = used.nonzero().unbind(1)
        voxels = points.new_zeros(*used.shape, points.shape[1])
        voxels[voxel, slot] = points.index_select(0, rows[starts[voxel] + slot])
        if empty_mean:
            voxels = torch.where(used[..., None], voxels, voxels.sum(1, keepdim=True) / counts[:, None, None])
        return voxels, counts


def gather_features_by_pc_voxel_id(seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0) -> Tensor:
    """Give each point its voxel's row of `(V, ...)` features, or `invalid_value` where its voxel is -1."""
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([invalid, seg_res_features]).index_select(0, pc_voxel_id.to(seg_res_features.device) + 1)
