"""Moving between a cell and its children: the sparse pixel shuffle, and subdivision by a mask.

A cell has `K` children, the product of the factors. They are numbered with the first axis varying fastest.
"""

import itertools
import math

import torch
from torch import Tensor

from hypervox import kernels

from .. import topology
from .._arguments import PerAxis, per_axis
from .._checks import require_rows
from ..tensors.base import require_kind
from ..tensors.sparse import SparseTensor
from ..topology import Cells, Geometry, Plan, take_rows
from ..topology.coordinates import uploaded
from ..topology.geometry import coarser_spacing, finer_spacing
from .module import SparseModule


def _block(input: SparseTensor, factor: PerAxis) -> Geometry:
    require_kind(input, SparseTensor, "subdivision")
    steps = per_axis(factor, input.D, "factor")
    return Geometry([place[::-1] for place in itertools.product(*map(range, steps[::-1]))], steps)


def _children(coarse: Cells, fine: Cells, block: Geometry) -> Tensor:
    """The int32 `(M, K)` row in `fine` of each child of each coarse cell, or -1."""
    if coarse.spacing != coarser_spacing(fine.spacing, block.stride):
        strides = f"{list(fine.spacing)} and {list(coarse.spacing)}"
        raise ValueError(f"tensors of strides {strides} do not differ by a factor of {list(block.stride)}")
    return Plan(fine, coarse, block).table()


def _slots(coarse: Cells, fine: Cells, block: Geometry) -> Tensor:
    """For each fine cell, `K` times its parent's row plus its number as a child, or -1 if it has no parent."""
    parents = coarse.parents_of(fine)
    cells = fine.coordinates[:, 1:]
    places = cells // uploaded(fine.spacing, cells) % uploaded(block.stride, cells)
    weights = [math.prod(block.stride[:axis]) for axis in range(block.dimension)]
    numbers = (places * uploaded(weights, cells)).sum(1, dtype=torch.int32)
    return torch.where(parents < 0, -1, parents * block.volume + numbers)


def _chosen_children(input: SparseTensor, mask: Tensor, block: Geometry) -> Cells:
    if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
        raise TypeError(f"the mask must be a boolean tensor, not {getattr(mask, 'dtype', type(mask).__name__)}")
    if mask.shape[1:] != (block.volume,):
        raise ValueError(f"the mask must have the shape (rows, {block.volume}), not {tuple(mask.shape)}")
    coarse = input.cells
    require_rows(mask.shape[0], coarse.rows, "a mask of {} rows does not match {} cells")
    spacing = finer_spacing(coarse.spacing, block.stride)
    parents, numbers = mask.nonzero().unbind(1)
    steps = [step for offset in block.offsets for step in (0, *(a * b for a, b in zip(offset, spacing, strict=True)))]
    offsets = uploaded(steps, coarse.coordinates).view(block.volume, -1)
    children = coarse.coordinates.index_select(0, parents) + offsets.index_select(0, numbers)
    fine = Cells(kernels.cell_set(children), spacing)
    coarse.know_parents(fine, parents.int())
    return fine


def child_mask(coarse: SparseTensor, fine: SparseTensor, factor: PerAxis = 2) -> Tensor:
    """The boolean `(M, K)` mask of the children of each cell of `coarse` that `fine` has: a decoder's target."""
    require_kind(fine, SparseTensor, "subdivision")
    return _children(coarse.cells, fine.cells, _block(coarse, factor)) >= 0


class _ByFactor(SparseModule):
    def __init__(self, factor: PerAxis = 2) -> None:
        super().__init__()
        self.factor = factor

    def extra_repr(self) -> str:
        return f"factor={self.factor}"


class SpaceToChannels(_ByFactor):
    """Strides by `factor` and loses nothing: a coarse cell holds the channels of its `K` children, side by side.

    Child `k` has the channels from ``k * C`` on, and an absent child gives zeros.

    >>> x = SparseTensor(torch.tensor([[1.0], [2.0], [3.0]]), torch.tensor([[0, 0], [0, 1], [0, 3]]))
    >>> SpaceToChannels(2)(x).F.tolist()
    [[1.0, 2.0], [0.0, 3.0]]
    """

    def forward(self, input: SparseTensor) -> SparseTensor:
        block = _block(input, self.factor)
        coarse = input.cells.blocks(block.stride)
        rows = take_rows(input.F, _children(coarse, input.cells, block).flatten())
        return input.with_cells(coarse, rows.reshape(coarse.rows, block.volume * input.F.shape[1]))


class ChannelsToSpace(_ByFactor):
    """The reverse of `SpaceToChannels`: child `k` of each cell takes the `k`th share of its channels.

    It writes to the children that a boolean `(N, K)` `mask` chooses, as `Subdivision` does. With no mask it returns to
    the cells that its input was strided from or, if there are none, writes to every child.

    >>> x = SparseTensor(torch.tensor([[1.0, 2.0]]), torch.tensor([[0, 4]]), tensor_stride=2)
    >>> y = ChannelsToSpace(2)(x, torch.tensor([[False, True]]))
    >>> y.C.tolist(), y.F.tolist()
    ([[0, 5]], [[2.0]])
    """

    def forward(self, input: SparseTensor, mask: Tensor | None = None) -> SparseTensor:
        block = _block(input, self.factor)
        coarse = input.cells
        width, surplus = divmod(input.F.shape[1], block.volume)
        if surplus:
            raise ValueError(f"{input.F.shape[1]} channels do not divide among {block.volume} children")
        fine = coarse.finer(block.finer(coarse.spacing)) if mask is None else _chosen_children(input, mask, block)
        if fine is None:
            fine = topology.transposed_plan(coarse, block).target
        shares = input.F.reshape(coarse.rows * block.volume, width)
        return input.with_cells(fine, take_rows(shares, _slots(coarse, fine, block)))


class Subdivision(_ByFactor):
    """Splits each cell into the children that a boolean `(N, K)` mask chooses. Each copies its parent's features.

    The children come in their parents' order. The others are never made, so the cost follows the cells that are kept.

    >>> x = SparseTensor(torch.tensor([[7.0]]), torch.tensor([[0, 0, 0]]), tensor_stride=2)
    >>> Subdivision(2)(x, torch.tensor([[False, True, False, True]])).C.tolist()
    [[0, 1, 0], [0, 1, 1]]
    """

    def forward(self, input: SparseTensor, mask: Tensor) -> SparseTensor:
        fine = _chosen_children(input, mask, _block(input, self.factor))
        return input.with_cells(fine, take_rows(input.F, input.cells.parents_of(fine)))
