"""Sampling a sparse volume at points."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hypervox import nn
from hypervox.nn import topology

from .._cells import cells_of

__all__ = ["GridSample3dFunction", "grid_sample_3d", "grid_sample_3d_torch", "set_hashmap_ratio"]

HASHMAP_RATIO = 2.0


def set_hashmap_ratio(ratio: float) -> None:
    """Note the setting, which changes nothing."""
    global HASHMAP_RATIO
    HASHMAP_RATIO = ratio


def grid_sample_3d_torch(
    feats: Tensor, coords: Tensor, shape: Sequence[int], grid: Tensor, mode: str = "trilinear"
) -> Tensor:
    """`grid_sample_3d`, with a gradient for the points too."""
    if mode not in ("nearest", "trilinear"):
        raise ValueError(f"mode must be 'nearest' or 'trilinear', not {mode!r}")
    if grid.dim() != 3 or grid.shape[2] != 3:
        raise ValueError(f"the grid must have the shape (samples, points, 3), not {tuple(grid.shape)}")
    volume = nn.SparseTensor(feats, cells_of(coords))
    # A renderer leaves any value at the pixels that it does not use. Just outside the volume they give 0.
    points = grid.to(torch.promote_types(grid.dtype, torch.float32)).nan_to_num(-2).clamp(-2, max(shape[-3:]) + 2)
    samples = torch.arange(grid.shape[0], device=grid.device).to(points)[:, None, None].expand(-1, grid.shape[1], 1)
    if mode == "trilinear":
        rows = volume.features_at_coordinates(torch.cat([samples, points - 0.5], 2).flatten(0, 1), normalize=True)
    else:
        # Truncated and not floored, so a point that rounding has put just below 0 still reads the first cell.
        nearest = topology.Points(torch.cat([samples, points], 2).flatten(0, 1).int())
        rows = topology.take_rows(feats, volume.cells.parents_of(nearest))
    return rows.unflatten(0, grid.shape[:2])


def grid_sample_3d(
    feats: Tensor, coords: Tensor, shape: Sequence[int], grid: Tensor, mode: str = "trilinear"
) -> Tensor:
    """The `(B, L, C)` features at `(B, L, 3)` points, measured in cells. Only the features get a gradient.

    A cell's centre is at ``c + 0.5``. `"trilinear"` weighs the cells around a point that exist, and `"nearest"` reads
    the cell that holds it. With no such cell the result is 0.
    """
    return grid_sample_3d_torch(feats, coords, shape, grid.detach(), mode)


class GridSample3dFunction:
    """Its `apply` is `grid_sample_3d`."""

    apply = staticmethod(grid_sample_3d)
