"""Functions of the features."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ...tensor import SparseTensor

__all__ = ["fapply"]


def fapply(input: SparseTensor, fn: Callable[..., Tensor], *args: Any, **kwargs: Any) -> SparseTensor:
    """``fn(input.feats, *args, **kwargs)``, on the same coordinates."""
    return input._like(fn(input.feats, *args, **kwargs))
