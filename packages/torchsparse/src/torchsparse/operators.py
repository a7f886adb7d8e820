"""Functions of several sparse tensors."""

from collections.abc import Sequence

import torch

from hypervox import kernels
from hypervox.nn.topology import Points

from ._generation import own_order, sample_first
from .tensor import SparseTensor

__all__ = ["cat", "generative_add"]


def cat(inputs: Sequence[SparseTensor]) -> SparseTensor:
    """Join the channels row by row, on the first tensor's coordinates."""
    if len(inputs) == 0:
        raise ValueError("cat needs at least one tensor")
    return inputs[0]._like(kernels.concatenate([x.feats for x in inputs]))


def generative_add(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """The sum over the cells of both tensors, sorted. The rest comes from the one with more rows, or from `a`."""
    rows = Points(torch.cat([sample_first(a.coords), sample_first(b.coords)])).coordinates
    union, places = kernels.stride(rows, (1, 1, 1))
    segments = kernels.segments(places.int(), union.cells.shape[0])
    model = a if torch.compiler.is_compiling() or len(a.feats) >= len(b.feats) else b
    out = model._like(kernels.gather_reduce(torch.cat([a.feats, b.feats]), *segments))
    out.coords = own_order(union.cells)
    return out
