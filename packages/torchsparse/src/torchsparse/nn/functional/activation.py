"""Nonlinearities."""

from torch.nn import functional

from hypervox import kernels

from ...tensor import SparseTensor
from ..utils import fapply

__all__ = ["leaky_relu", "relu", "silu"]


def relu(input: SparseTensor, inplace: bool = True) -> SparseTensor:
    """ReLU of the features, by default in place."""
    is_plain = input.feats.dim() == 2 and input.feats.is_floating_point()
    return fapply(input, kernels.relu if is_plain else functional.relu, bool(inplace))


def leaky_relu(input: SparseTensor, negative_slope: float = 0.1, inplace: bool = True) -> SparseTensor:
    """Leaky ReLU of the features, by default in place."""
    return fapply(input, functional.leaky_relu, negative_slope, inplace)


def silu(input: SparseTensor, inplace: bool = True) -> SparseTensor:
    """SiLU of the features, by default in place."""
    return fapply(input, functional.silu, inplace)
