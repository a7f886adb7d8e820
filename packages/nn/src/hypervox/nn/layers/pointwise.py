"""Layers that act on each row alone, of a sparse tensor or a field."""

from typing import Any

import torch
from torch import Tensor, nn

from ..tensors.base import Self, TensorBase, require_kind
from ..topology.rows import as_float
from .module import SparseModule
from .stock import is_stock


def _traceable(*matrices: Tensor) -> list[Tensor]:
    """The matrices of a product, with a column of zeros added if they have only one and are being traced.

    A single column looks column-major to the derivative of torch's product, which then asks for the number of rows.
    """
    if torch.compiler.is_compiling() and matrices[0].shape[1] == 1:
        return [nn.functional.pad(matrix, (0, 1)) for matrix in matrices]
    return list(matrices)


class Nonlinearity(SparseModule):
    """Applies the torch module `MODULE`, built from the same arguments and kept as `module`, to the features."""

    MODULE: type[nn.Module]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)

    def forward(self, input: Any) -> Any:
        require_kind(input, TensorBase, type(self).__name__)
        return input.with_features(self.module(as_float(input.F, torch.get_default_dtype())))


class Linear(SparseModule):
    """Applies the `torch.nn.Linear` kept as `linear` to the features."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: Self) -> Self:
        require_kind(input, TensorBase, "Linear")
        linear = self.linear
        features = input.F if input.F.is_floating_point() else input.F.to(linear.weight)
        if torch.compiler.is_compiling() and is_stock(linear, nn.Linear):
            features, weight = _traceable(features, linear.weight)
            return input.with_features(nn.functional.linear(features, weight, linear.bias))
        return input.with_features(linear(features))


class Sinusoidal(SparseModule):
    """``coef * sin(x @ kernel + bias)``."""

    def __init__(self, in_channel: int, out_channel: int) -> None:
        super().__init__()
        self.in_channel = in_channel
        self.out_channel = out_channel
        self.kernel = nn.Parameter(torch.rand(in_channel, out_channel))
        self.bias = nn.Parameter(torch.rand(1, out_channel))
        self.coef = nn.Parameter(torch.rand(1, out_channel))

    def forward(self, input: Self) -> Self:
        require_kind(input, TensorBase, "Sinusoidal")
        features, weight = _traceable(as_float(input.F, self.kernel.dtype), self.kernel.T)
        return input.with_features(self.coef * torch.sin(features @ weight.T + self.bias))
