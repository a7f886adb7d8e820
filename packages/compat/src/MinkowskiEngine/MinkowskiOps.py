"""Linear layers, stacks, and conversion to and from dense arrays."""

import functools
from collections.abc import Callable
from typing import Any

from hypervox import nn
from hypervox.nn import cat, dense_coordinates
from MinkowskiEngineBackend._counterparts import Counterpart

from ._tensors import Habits
from .MinkowskiTensorField import SparseTensor, TensorField

__all__ = [
    "MinkowskiLinear",
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "SparseTensor",
    "TensorField",
    "cat",
    "dense_coordinates",
    "mean",
    "to_sparse",
    "to_sparse_all",
    "var",
]


def _adopting(convert: Callable[..., nn.SparseTensor]) -> Callable[..., nn.SparseTensor]:
    """A conversion from a dense array, which has no sparse input to take its class from."""

    @functools.wraps(convert)
    def function(*arguments: Any, **keywords: Any) -> nn.SparseTensor:
        shared = nn.global_coordinate_manager()
        x = convert(*arguments, **keywords)
        if isinstance(x, Habits):
            return x
        nn.set_global_coordinate_manager(shared)  # A native tensor must not have begun it.
        return SparseTensor(x.F, x.cells)

    return function


to_sparse = _adopting(nn.to_sparse)
to_sparse_all = _adopting(nn.to_sparse_all)


class MinkowskiLinear(nn.Linear, Counterpart): ...


class MinkowskiStackCat(nn.StackCat, Counterpart): ...


class MinkowskiStackMean(nn.StackMean, Counterpart): ...


class MinkowskiStackSum(nn.StackSum, Counterpart): ...


class MinkowskiStackVar(nn.StackVar, Counterpart): ...


class MinkowskiToDenseTensor(nn.ToDenseTensor, Counterpart): ...


class MinkowskiToFeature(nn.ToFeature, Counterpart): ...


class MinkowskiToSparseTensor(nn.ToSparseTensor, Counterpart):
    forward = _adopting(nn.ToSparseTensor.forward)


mean = nn.functional.mean
var = nn.functional.var
_sum = nn.functional.sum
