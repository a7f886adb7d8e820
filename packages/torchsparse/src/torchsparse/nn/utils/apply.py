"""Functions of the features."""

from collections.abc import Callable

from torch import Tensor

from ...tensor import SparseTensor, with_feats

__all__ = ["fapply"]


def fapply(input: SparseTensor, fn: Callable[..., Tensor], *args: object, **kwargs: object) -> SparseTensor:
    """``fn(input.feats, *args, **kwargs)``, on the same coordinates."""
    return with_feats(input, fn(input.feats, *args, **kwargs))
