"""Pruning."""

from torch import Tensor

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

from ._functions import MinkowskiPruningFunction


class MinkowskiPruning(nn.Pruning, Counterpart, pruning=MinkowskiPruningFunction):
    def forward(self, input: nn.SparseTensor, mask: Tensor) -> nn.SparseTensor:
        out = super().forward(input, mask)
        out.coordinate_manager.names.add(out.cells, "pruned")  # Programs look the set up by that name.
        return out
