"""Layers that choose their own rows: pruning, union and interpolation."""

import functools
from typing import Any

import torch
from torch import Tensor

from hypervox import kernels

from .. import topology
from ..tensors.base import require_kind
from ..tensors.sparse import SparseTensor
from ..topology.rows import take_rows
from .module import SparseModule


def prune(input: SparseTensor, mask: Tensor) -> SparseTensor:
    """Keep the rows where the boolean `(N,)` mask is true, in their order."""
    require_kind(input, SparseTensor, "pruning")
    if not isinstance(mask, Tensor) or mask.dtype not in (torch.bool, torch.uint8):
        raise TypeError(f"the mask must be a boolean tensor, not {getattr(mask, 'dtype', type(mask).__name__)}")
    if mask.dim() > 1 and mask.shape[1:] != (1,):
        raise ValueError(f"the mask must have one value for each row, not the shape {tuple(mask.shape)}")
    cells, rows = input.cells.select(mask.flatten())  # Squeezing the mask of one row leaves it no axis.
    return input.with_cells(cells, take_rows(input.F, rows))


def union(*inputs: SparseTensor) -> SparseTensor:
    """Add sparse tensors of one stride, on all the cells that any of them has."""
    if not inputs:
        raise ValueError("a union needs at least one sparse tensor")
    for x in inputs:
        require_kind(x, SparseTensor, "a union")
    if any(x.F.shape[1] != inputs[0].F.shape[1] for x in inputs):
        raise ValueError(f"a union needs equal numbers of channels, not {[x.F.shape[1] for x in inputs]}")
    cells = topology.union(*(x.cells for x in inputs))
    return inputs[0].with_cells(cells, functools.reduce(kernels.add, [x.features_on(cells) for x in inputs]))


class Pruning(SparseModule):
    """Keeps the rows where a boolean `(N,)` mask is true, in their order.

    >>> x = SparseTensor(torch.tensor([[1.0], [-1.0]]), torch.tensor([[0, 4], [0, 7]]))
    >>> Pruning()(x, x.F[:, 0] > 0).C.tolist()
    [[0, 4]]
    """

    def forward(self, input: SparseTensor, mask: Tensor) -> SparseTensor:
        return prune(input, mask)


class Union(SparseModule):
    """Adds sparse tensors of one stride, on all the cells that any of them has."""

    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        return union(*inputs)


class Interpolation(SparseModule):
    """The `(Q, C)` multilinear interpolation of a sparse tensor at `(Q, 1 + D)` points, differentiable in both.

    An absent corner counts as 0. With `normalize` it is left out instead, and the weights of the others sum to 1. On
    request the result is followed by `(input rows, point rows)` for the corners present, and by their weights.

    >>> x = SparseTensor(torch.tensor([[1.0], [5.0]]), torch.tensor([[0, 0], [0, 1]]))
    >>> Interpolation()(x, torch.tensor([[0, 0.25], [0, 1.5]])).tolist()
    [[2.0], [2.5]]
    """

    def __init__(
        self, return_kernel_map: bool = False, return_weights: bool = False, *, normalize: bool = False
    ) -> None:
        super().__init__()
        self.normalize = normalize
        self.return_kernel_map = return_kernel_map
        self.return_weights = return_weights

    def forward(self, input: SparseTensor, tfield: Tensor) -> Any:
        require_kind(input, SparseTensor, "interpolation")
        out = input.features_at_coordinates(tfield, normalize=self.normalize)
        if not (self.return_kernel_map or self.return_weights):
            return out
        manager = input.coordinate_manager
        rows, points, weights = manager.interpolation_map_weight(input.coordinate_key, tfield, normalize=self.normalize)
        if not self.return_kernel_map:
            return out, weights
        return (out, (rows, points), weights) if self.return_weights else (out, (rows, points))
