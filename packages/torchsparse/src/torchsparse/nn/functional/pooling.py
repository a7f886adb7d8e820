"""Pooling over whole samples."""

from typing import Literal, cast

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels.internals import check, check_value

from ..._generation import sample_first
from ...tensor import SparseTensor

__all__ = ["global_avg_pool", "global_max_pool"]


def _pool(x: SparseTensor, reduce: Literal["mean", "max"]) -> Tensor:
    samples = sample_first(x.coords)[:, 0].int()
    check_value(samples.shape[0] == x.feats.shape[0], lambda: "the features and coordinates differ in rows")
    count = cast(int, torch.nn.functional.pad(samples + 1, (0, 1)).max().item())
    check(count >= 0)
    return kernels.gather_reduce(x.feats, *kernels.segments(samples, count), reduce)


def global_avg_pool(inputs: SparseTensor) -> Tensor:
    """The mean of each sample up to the last, as a plain `(B, C)` tensor. A sample with no rows gives zeros."""
    return _pool(inputs, "mean")


def global_max_pool(inputs: SparseTensor) -> Tensor:
    """The maximum of each sample up to the last, as a plain `(B, C)` tensor. A sample with no rows gives zeros."""
    return _pool(inputs, "max")
