"""Batch normalisation over the rows of one process, or of several."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._values import Norm


def batch_norm(features: Tensor, norm: Norm, residual: Tensor | None, relu: bool) -> Tensor:
    out = _alone(features, norm) if norm.total is None else _shared(features, norm, norm.total)
    return epilogue(out, residual, relu)


def epilogue(out: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    out = out if residual is None else out + residual
    return out.relu() if relu else out


def _alone(features: Tensor, norm: Norm) -> Tensor:
    mean, variance, weight, bias, training, momentum, eps, _ = norm
    if not training and mean is not None and variance is not None and torch.is_grad_enabled():
        # torch keeps these for the backward pass, and would not notice a training call change them before it.
        mean, variance = mean.clone(), variance.clone()
    if features.shape[0] > 1 and eps > 0:  # The functional form would add only its checks of these.
        return torch.batch_norm(features, weight, bias, mean, variance, training, float(momentum), eps, False)
    return torch.nn.functional.batch_norm(features, mean, variance, weight, bias, training, float(momentum), eps)


def norm_gradients(
    gradient: Tensor, features: Tensor, weight: Tensor, moments: tuple[Tensor, Tensor] | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the features, the weight and the bias, in steps that torch can differentiate again.

    `moments` are the fixed mean and inverse standard deviation, or None if they were the features' own.
    """
    wide = torch.promote_types(features.dtype, torch.float32)
    values, gradient = features.to(wide), gradient.to(wide)
    if moments is None:
        variance, mean = torch.var_mean(values, 0, correction=0)
        inverse_std = (variance + eps).rsqrt()
    else:
        mean, inverse_std = moments
    standard = (values - mean) * inverse_std
    of_weight = (gradient * standard).sum(0)
    of_bias = gradient.sum(0)
    if moments is None:
        gradient = gradient - (of_bias + standard * of_weight) / len(values)
    return (gradient * (inverse_std * weight)).to(features.dtype), of_weight, of_bias


def _shared(features: Tensor, norm: Norm, total: Callable[[Tensor], object]) -> Tensor:
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    with torch.no_grad():
        count, mean, variance = _shared_moments(wide, total)
        share = (count > 1) * torch.ones_like(count) * norm.momentum  # Fewer than two rows say nothing of the variance.
        for running, value in ((norm.mean, mean), (norm.variance, variance * count / (count - 1).clamp(min=1))):
            if running is not None:
                running.copy_(running.double().lerp(value, share))
        shared = [part.to(wide.dtype) for part in (count.clamp(min=1), mean, (variance + norm.eps).rsqrt())]
    out = _Standardise.apply(wide, *shared, total)
    # A copy either way, since the derivative needs `out` and the next layer may work in place.
    out = out.clone() if norm.weight is None else out * norm.weight
    return (out if norm.bias is None else out.add_(norm.bias)).to(features.dtype)


def _shared_moments(features: Tensor, total: Callable[[Tensor], object]) -> tuple[Tensor, Tensor, Tensor]:
    """The float64 row count, mean and biased variance over all processes, in one exchange."""
    rows, channels = features.shape
    totals = features.new_zeros(3, channels, dtype=torch.float64)
    if rows:
        variance, mean = (part.double() for part in torch.var_mean(features, 0, correction=0))
        totals = rows * torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
    total(totals)
    count, sums, squares = totals
    mean = sums / count.clamp(min=1)
    return count, mean, (squares / count.clamp(min=1) - mean.square()).clamp(min=0)


class _Standardise(torch.autograd.Function):
    """``(features - mean) * scale``, with the gradient that flows through the shared moments."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, count: Tensor, mean: Tensor, scale: Tensor, total: Any) -> Tensor:
        out = (features - mean).mul_(scale)
        ctx.save_for_backward(out, count, scale)
        ctx.total = total
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        out, count, scale = ctx.saved_tensors
        sums = torch.stack([gradient.sum(0), (gradient * out).sum(0)])
        ctx.total(sums)
        shift, stretch = sums / count
        return (gradient - shift).addcmul_(out, stretch, value=-1).mul_(scale), None, None, None, None
