"""ReLU, the one nonlinearity with a kernel of its own."""

from torch import nn

from hypervox import kernels

from ._pointwise import Nonlinearity
from ._sparse_tensor import SparseTensor
from ._stock import is_stock


class ReLU(Nonlinearity):
    """`torch.nn.ReLU` on the features."""

    MODULE = nn.ReLU

    def forward(self, input: SparseTensor) -> SparseTensor:
        module = self.module
        if is_stock(module, nn.ReLU) and input.F.is_floating_point():
            return input._like(kernels.relu(input.F, bool(module.inplace)))
        return super().forward(input)
