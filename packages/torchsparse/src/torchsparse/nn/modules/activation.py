"""Nonlinearities."""

from torch import nn

from ...tensor import SparseTensor
from .. import functional

__all__ = ["LeakyReLU", "ReLU", "SiLU"]


class ReLU(nn.ReLU):
    """`torch.nn.ReLU` on the features."""

    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        return functional.relu(input, self.inplace)

    def foldable_relu(self) -> bool:
        """True, for `hypervox.nn.fuse`."""
        return True


class LeakyReLU(nn.LeakyReLU):
    """`torch.nn.LeakyReLU` on the features."""

    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class SiLU(nn.SiLU):
    """`torch.nn.SiLU` on the features."""

    def forward(self, input: SparseTensor) -> SparseTensor:  # type: ignore[override]
        return functional.silu(input, self.inplace)
