"""Pooling over whole samples."""

from torch import Tensor, nn

from ...tensor import SparseTensor
from ..functional import global_avg_pool, global_max_pool

__all__ = ["GlobalAvgPool", "GlobalMaxPool"]


class GlobalAvgPool(nn.Module):
    """The mean of each sample, as a plain `(B, C)` tensor."""

    def forward(self, input: SparseTensor) -> Tensor:
        return global_avg_pool(input)


class GlobalMaxPool(nn.Module):
    """The maximum of each sample, as a plain `(B, C)` tensor."""

    def forward(self, input: SparseTensor) -> Tensor:
        return global_max_pool(input)
