"""Points to voxels."""

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels.internals import check_value

__all__ = ["spvoxelize"]


def spvoxelize(feats: Tensor, coords: Tensor, counts: Tensor) -> Tensor:
    """Add each of `(N, C)` features to its voxel in `coords`, unless that is -1, and divide by `(M,)` `counts`."""
    voxels = coords.reshape(-1).int()
    check_value(voxels.shape[0] == feats.shape[0], lambda: "spvoxelize needs one voxel for each row of features")
    index, starts = kernels.segments(voxels, counts.shape[0])
    means = kernels.gather_reduce(feats, index, starts, "mean")  # A sum could overflow in half precision.
    given = counts.reshape(-1)
    share = torch.where(given > 0, (starts[1:] - starts[:-1]) / given, 0)
    return means * share.to(means.dtype)[:, None]
