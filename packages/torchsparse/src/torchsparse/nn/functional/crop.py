"""Cropping."""

from collections.abc import Sequence

import torch

from ..._generation import sample_first
from ...tensor import SparseTensor

__all__ = ["spcrop"]


def spcrop(
    input: SparseTensor, coords_min: Sequence[int] | None = None, coords_max: Sequence[int] | None = None
) -> SparseTensor:
    """The rows with ``coords_min <= (x, y, z) < coords_max``, in their order."""
    axes = sample_first(input.coords)[:, 1:]
    inside = torch.ones_like(axes, dtype=torch.bool)
    if coords_min is not None:
        inside = inside & (axes >= torch.as_tensor(coords_min, device=axes.device))
    if coords_max is not None:
        inside = inside & (axes < torch.as_tensor(coords_max, device=axes.device))
    rows = inside.all(1).nonzero()[:, 0]
    return SparseTensor(input.feats[rows], input.coords[rows], input.stride, input.spatial_range)
