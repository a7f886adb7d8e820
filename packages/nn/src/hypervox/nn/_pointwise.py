"""Layers that act on each row alone, of a sparse tensor or a field."""

from typing import Any

import torch
from torch import nn

from ._module import SparseModule
from ._rows import as_float
from ._tensor import Self, TensorBase, require_kind


class Nonlinearity(SparseModule):
    """Applies the torch module `MODULE`, built from the same arguments and kept as `module`, to the features."""

    MODULE: type[nn.Module]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)

    def forward(self, input: Any) -> Any:
        require_kind(input, TensorBase, type(self).__name__)
        return input._like(self.module(as_float(input._F, torch.get_default_dtype())))


class Linear(SparseModule):
    """Applies the `torch.nn.Linear` kept as `linear` to the features."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: Self) -> Self:
        require_kind(input, TensorBase, "Linear")
        features = input._F
        return input._like(self.linear(features if features.is_floating_point() else features.to(self.linear.weight)))


class Sinusoidal(SparseModule):
    """``coef * sin(x @ kernel + bias)``."""

    def __init__(self, in_channel: int, out_channel: int) -> None:
        super().__init__()
        self.in_channel, self.out_channel = in_channel, out_channel
        self.kernel = nn.Parameter(torch.rand(in_channel, out_channel))
        self.bias = nn.Parameter(torch.rand(1, out_channel))
        self.coef = nn.Parameter(torch.rand(1, out_channel))

    def forward(self, input: Self) -> Self:
        require_kind(input, TensorBase, "Sinusoidal")
        return input._like(self.coef * torch.sin(as_float(input._F, self.kernel.dtype) @ self.kernel + self.bias))
