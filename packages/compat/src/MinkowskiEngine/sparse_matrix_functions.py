"""A sparse matrix times a dense one."""

import torch
from torch import Tensor

from hypervox import nn

from ._functions import MinkowskiSPMMAverageFunction, MinkowskiSPMMFunction

__all__ = ["MinkowskiSPMMAverageFunction", "MinkowskiSPMMFunction", "spmm"]


def spmm(
    rows: Tensor,
    cols: Tensor,
    vals: Tensor,
    size: torch.Size,
    mat: Tensor,
    is_sorted: bool = False,
    cuda_spmm_alg: int = 1,
) -> Tensor:
    """The sparse matrix of `size`, with `vals` at `rows` and `cols`, times `mat`. Repeated entries add up."""
    return nn.functional.spmm(rows, cols, vals, size, mat)
