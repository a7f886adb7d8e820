"""What a layer saves under its `indice_key`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hypervox.nn.topology import Placement, Plan

from ._indices import Indices


class IndiceData:
    """A layer's kernel map. Tables are int32, made on request, with taps ordered last axis fastest.

    `placement` is that of the layer's input, as it was then. `ends` and `shapes` are of its input and its output.
    """

    voxel_num = None

    def __init__(
        self, layer: Any, plan: Plan, placement: Placement, ends: Sequence[Indices], shapes: Sequence[list[int]]
    ) -> None:
        self.plan = plan
        self.input, self.output = ends
        self.spatial_shape, self.out_spatial_shape = shapes
        self.placement = placement
        self.out_placement = placement if layer.subm else self.output.placement()
        self.is_subm = layer.subm
        self.algo = layer.algo
        self.ksize = layer.kernel_size
        self.stride = layer.stride
        self.padding = layer.padding
        self.dilation = layer.dilation

    @property
    def indices(self) -> Tensor:
        """The indices of the layer's input."""
        return self.input.hand_out()

    @property
    def out_indices(self) -> Tensor:
        """Those of its output."""
        return self.output.hand_out()

    @property
    def pair_fwd(self) -> Tensor:
        """`(taps, output rows)`: the input row that is read, or -1. Of rows that share a cell it is the first."""
        table = torch.nn.functional.pad(self.placement.first_rows(), (0, 1), value=-1)[self.plan.table()]
        if self.is_subm:
            table = table[self.placement.places()]
            table[:, table.shape[1] // 2] = torch.arange(table.shape[0], device=table.device)
        return table.T.contiguous()

    @property
    def pair_bwd(self) -> Tensor:
        """`(taps, input rows)`: the output row that is written, or -1."""
        if self.is_subm:
            return self.pair_fwd.flip(0)
        return self.plan.transposed().table()[self.placement.places()].T.contiguous()

    @property
    def indice_pairs(self) -> Tensor:
        """`(2, taps, input rows)`: input rows, then output rows. Each tap has its pairs first, and then -1."""
        table = self.pair_fwd if self.is_subm else self.pair_bwd
        own = (table < 0).to(torch.uint8).argsort(dim=1, stable=True)
        other = table.gather(1, own)
        own = own.int().masked_fill(other < 0, -1)
        return torch.stack([other, own] if self.is_subm else [own, other])

    @property
    def indice_pair_num(self) -> Tensor:
        """The number of pairs of each tap."""
        return ((self.pair_fwd if self.is_subm else self.pair_bwd) >= 0).sum(1, dtype=torch.int32)
