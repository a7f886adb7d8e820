"""Voxels to points."""

import torch
from torch import Tensor

from hypervox import kernels

from ..._generation import NEW

__all__ = ["calc_ti_weights", "spdevoxelize"]


def calc_ti_weights(coords: Tensor, idx_query: Tensor, scale: float = 1) -> Tensor:
    """Trilinear weights of the corners around the points in the first three columns of `coords`, on a grid of `scale`.

    `idx_query` and the result are `(N, 8)` in 2.1 and `(8, N)` in 1.4, with z fastest. Corners at -1 weigh nothing,
    and the others are scaled to sum to 1.
    """
    points = coords.detach()[:, :3].to(torch.promote_types(coords.dtype, torch.float32)).T.contiguous()
    if idx_query.dim() != 2 or idx_query.shape[1 if NEW else 0] != 8:
        raise ValueError(f"idx_query must have the shape {'(N, 8)' if NEW else '(8, N)'}, not {tuple(idx_query.shape)}")
    upper = (points - (points / scale).floor() * scale) / scale
    x, y, z = torch.stack([1 - upper, upper], 1)
    weights = (
        (x[:, None, None] * y[:, None] * z).flatten(0, 2).masked_fill((idx_query.T if NEW else idx_query) == -1, 0)
    )
    weights = weights / (weights.sum(0) + 1e-8)
    return weights.T.contiguous() if NEW else weights


def spdevoxelize(feats: Tensor, coords: Tensor, weights: Tensor) -> Tensor:
    """For each point, the sum of the rows of `feats` in its row of `coords`, less any -1, times `weights`.

    Both are `(N, 8)`. Gradients reach only the features.
    """
    return kernels.gather_reduce(feats, coords.int(), weights=weights.detach())
