"""Functions of several sparse tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.nn.topology import Points

from ._generation import own_order, sample_first
from .tensor import SparseTensor, with_feats

__all__ = ["cat", "generative_add", "scatter_sum"]


def cat(inputs: Sequence[SparseTensor]) -> SparseTensor:
    """Join the channels row by row, on the first tensor's coordinates."""
    if len(inputs) == 0:
        raise ValueError("cat needs at least one tensor")
    return with_feats(inputs[0], kernels.concatenate([x.feats for x in inputs]))


def generative_add(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The sum over the cells of both tensors, sorted. The rest comes from the one with more rows, or from `a`."""
    rows = Points(torch.cat([sample_first(a.coords), sample_first(b.coords)])).coordinates
    union, places = kernels.stride(rows, (1, 1, 1))
    segments = kernels.segments(places.int(), union.cells.shape[0])
    model = a if torch.compiler.is_compiling() or len(a.feats) >= len(b.feats) else b
    out = with_feats(model, kernels.gather_reduce(torch.cat([a.feats, b.feats]), *segments))
    out.coords = own_order(union.cells)
    return out


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Add the slices of `src` along `dim` to the slices `index` of `out`, or of zeros that are `dim_size` long."""
    dim %= src.dim()
    if out is None:
        length = dim_size if dim_size is not None else int(index.max()) + 1 if index.numel() else 0
        out = src.new_zeros(*src.shape[:dim], length, *src.shape[dim + 1 :])
    if index.dim() == 1:
        return out.index_add_(dim, index, src)
    return out.scatter_add_(dim, index.view(*index.shape, *[1] * (src.dim() - index.dim())).expand_as(src), src)
