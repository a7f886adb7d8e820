"""Launchers of the C++ batch normalisation, with its derivative."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .buffers import array, empty


def moments(features: Tensor) -> tuple[Tensor, Tensor]:
    mean, variance = _native.moments(array(features), torch.get_num_threads())
    return torch.from_numpy(mean), torch.from_numpy(variance)


def rescale(
    features: Tensor,
    mean: Tensor,
    scale: Tensor,
    shift: Tensor,
    gradient: Tensor | None = None,
    gain: Tensor | None = None,
) -> Tensor:
    out = empty(features.shape, features.dtype)
    _native.rescale(*map(array, (features, mean, scale, shift, gradient, gain)), out.numpy(), torch.get_num_threads())
    return out


class Normalise(torch.autograd.Function):
    """``(features - mean) / sqrt(variance + eps) * weight + bias``. With `own_moments`, those are the features'."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        variance: Tensor,
        eps: float,
        own_moments: bool,
    ) -> Tensor:
        inverse_spread = (variance + eps).rsqrt()
        # Running means change in place when the layer next trains.
        ctx.save_for_backward(features, weight, mean if own_moments else mean.clone(), inverse_spread)
        ctx.eps, ctx.own_moments = eps, own_moments
        return rescale(features, mean, inverse_spread * weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, mean, inverse_spread = ctx.saved_tensors
        twice = torch.is_grad_enabled()  # A second derivative is wanted, so torch must see every step.
        if twice:
            if ctx.own_moments:
                variance, mean = torch.var_mean(features, 0, correction=0)
                inverse_spread = (variance + ctx.eps).rsqrt()
            total, centred_total = gradient.sum(0), (gradient * (features - mean)).sum(0)
        else:
            gradient = torch.from_numpy(array(gradient))
            sums = _native.gradient_sums(array(features), array(gradient), array(mean), torch.get_num_threads())
            total, centred_total = torch.from_numpy(sums[0]), torch.from_numpy(sums[1])
        gain = inverse_spread * weight
        share = gain * (-1 / len(features) if ctx.own_moments else 0)
        scale, shift = share * centred_total * inverse_spread**2, share * total
        if twice:
            found = (features - mean) * scale + shift + gradient * gain
        else:
            found = rescale(features, mean, scale, shift, gradient, gain)
        return found, centred_total * inverse_spread, total, None, None, None, None
