"""ReLU, the one nonlinearity with a kernel of its own."""

from torch import nn

from hypervox import kernels
from hypervox.kernels.internals import member

from ..tensors.sparse import SparseTensor
from .pointwise import Nonlinearity
from .stock import is_stock


class ReLU(Nonlinearity):
    """`torch.nn.ReLU` on the features."""

    MODULE = nn.ReLU

    def forward(self, input: SparseTensor) -> SparseTensor:
        module = member(self, "module")
        if is_stock(module, nn.ReLU) and input.F.is_floating_point():
            return input.with_features(kernels.relu(input.F, bool(module.inplace)))
        return super().forward(input)

    def foldable_relu(self) -> bool:
        """Whether this is a plain ReLU, which can be joined to the layer before it."""
        return is_stock(member(self, "module"), nn.ReLU)
