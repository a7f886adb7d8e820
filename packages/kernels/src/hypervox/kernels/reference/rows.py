"""Operations on whole rows, by torch's own functions."""

from collections.abc import Sequence

import torch
from torch import Tensor


def add(first: Tensor, second: Tensor) -> Tensor:
    return first + second


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(parts), 1)


def relu(features: Tensor, inplace: bool) -> Tensor:
    return torch.nn.functional.relu(features, inplace)


def batch_norm(
    features: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float | Tensor,
    eps: float,
) -> Tensor:
    if not training and mean is not None and variance is not None and torch.is_grad_enabled():
        # torch keeps these for the backward pass, and would not notice a training call change them before it.
        mean, variance = mean.clone(), variance.clone()
    return torch.nn.functional.batch_norm(features, mean, variance, weight, bias, training, float(momentum), eps)


def drop_saved(output: Tensor, saved: Tensor) -> None:
    """A back end that can compute `saved` again may free it here. It is the first tensor that `output` saved."""
