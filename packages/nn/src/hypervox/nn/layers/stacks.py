"""Combining tensors that have the same coordinates."""

import functools
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from hypervox import kernels

from ..tensors.base import Self, TensorBase, require_kind


def _features(tensors: Sequence[Any]) -> tuple[Any, list[Tensor]]:
    """The first of the tensors, which may come in one list, and the features of all in the order of its rows."""
    if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)):
        tensors = tensors[0]
    if not tensors:
        raise ValueError("there is no tensor to combine")
    first = tensors[0]
    require_kind(first, TensorBase, "combining")
    return first, [first.F, *(first.aligned(other) for other in tensors[1:])]


def _mean(parts: list[Tensor]) -> Tensor:
    numbers = [part if part.is_floating_point() else part.long() for part in parts]
    return functools.reduce(kernels.add, numbers) / len(parts)


def cat(*tensors: Self | Sequence[Self]) -> Self:
    """Join the channels of sparse tensors that hold the same cells, or of fields on the same points."""
    first, parts = _features(tensors)
    return first.with_features(kernels.concatenate(parts))


def sum(*tensors: Self | Sequence[Self]) -> Self:
    """The sum of tensors on the same coordinates."""
    first, parts = _features(tensors)
    return first.with_features(functools.reduce(kernels.add, parts))


def mean(*tensors: Self | Sequence[Self]) -> Self:
    """The mean of tensors on the same coordinates."""
    first, parts = _features(tensors)
    return first.with_features(_mean(parts))


def var(*tensors: Self | Sequence[Self]) -> Self:
    """The biased variance of tensors on the same coordinates."""
    first, parts = _features(tensors)
    centre = _mean(parts)
    return first.with_features(_mean([(part.to(centre.dtype) - centre).square() for part in parts]))


class StackCat(nn.Sequential):
    """Gives the input to each of its modules, and joins their channels."""

    def forward(self, x: TensorBase) -> TensorBase:
        return cat([module(x) for module in self])


class StackSum(nn.Sequential):
    """Gives the input to each of its modules, and adds their results."""

    def forward(self, x: TensorBase) -> TensorBase:
        return sum([module(x) for module in self])


class StackMean(nn.Sequential):
    """Gives the input to each of its modules, and averages their results."""

    def forward(self, x: TensorBase) -> TensorBase:
        return mean([module(x) for module in self])


class StackVar(nn.Sequential):
    """Gives the input to each of its modules, and takes the biased variance of their results."""

    def forward(self, x: TensorBase) -> TensorBase:
        return var([module(x) for module in self])
