"""Layers that act on each row alone."""

from typing import Any

from torch import nn

from ._sparse_tensor import SparseTensor


class Nonlinearity(nn.Module):
    """Applies the torch module `MODULE`, built from the same arguments and kept as `module`, to the features."""

    MODULE: type[nn.Module]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)

    def forward(self, input: SparseTensor) -> SparseTensor:
        return input._like(self.module(input.F))


class Linear(nn.Module):
    """Applies the `torch.nn.Linear` kept as `linear` to the features."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: SparseTensor) -> SparseTensor:
        return input._like(self.linear(input.F))
