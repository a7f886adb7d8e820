"""Launchers of the C++ batch normalisation, with its derivative."""

from typing import Any

import torch
from torch import Tensor

from .. import _native, reference
from .buffers import are_matrices, array, empty
from .replay import Replay, offers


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
    state = (mean, variance, weight, bias)
    ordinary = (
        are_matrices(features)
        and features.shape[0] > 1
        and all(
            part is None or (part.is_cpu and part.dtype == features.dtype and part.shape == features.shape[1:])
            for part in state
        )
    )
    if ordinary and training:
        own_mean, own_variance = _moments(features)
        _track(mean, own_mean, momentum)
        _track(variance, own_variance * (len(features) / (len(features) - 1)), momentum)
        mean, variance = own_mean, own_variance
    if not ordinary or mean is None or variance is None:
        return reference.batch_norm(features, *state, training, momentum, eps)
    weight = torch.ones_like(mean) if weight is None else weight
    return _normalise(features, weight, torch.zeros_like(mean) if bias is None else bias, mean, variance, eps, training)


def _track(running: Tensor | None, value: Tensor, momentum: float | Tensor) -> None:
    if running is not None:
        running.add_((value - running) * momentum)


def _moments(features: Tensor) -> tuple[Tensor, Tensor]:
    mean, variance = _native.moments(array(features), torch.get_num_threads())
    return torch.from_numpy(mean), torch.from_numpy(variance)


def _rescale(
    features: Tensor, mean: Tensor, scale: Tensor, shift: Tensor, relu: bool = False, checksum: bool = False
) -> tuple[Tensor, int]:
    """``(features - mean) * scale + shift`` or its ReLU, and if asked, the checksum of its ReLU."""
    out = empty(features.shape, features.dtype)
    arrays = map(array, (features, mean, scale, shift))
    return out, _native.rescale(*arrays, relu, checksum, out.numpy(), torch.get_num_threads())


def _normalise(
    features: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, eps: float, own_moments: bool
) -> Tensor:
    """``(features - mean) / sqrt(variance + eps) * weight + bias``. With `own_moments`, those are the features'."""
    inverse_spread = (variance + eps).rsqrt()
    scale = inverse_spread * weight.detach()
    if not (torch.is_grad_enabled() and (features.requires_grad or weight.requires_grad or bias.requires_grad)):
        return _rescale(features, mean, scale, bias)[0]
    # A running mean, like the bias, may change in place before the backward pass.
    source, mean, shift = features.detach(), mean.clone(), bias.detach().clone()
    values, checksum = _rescale(source, mean, scale, shift, checksum=True)
    out = _Normalise.apply(features, weight, bias, mean, inverse_spread, eps, own_moments, [values])
    offers[out] = Replay(lambda: _rescale(source, mean, scale, shift, relu=True)[0], checksum, source, source._version)
    return out


class _Normalise(torch.autograd.Function):
    """Attaches the derivative to values that are already computed, and passed in a list to keep them from autograd."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        inverse_spread: Tensor,
        eps: float,
        own_moments: bool,
        values: list[Tensor],
    ) -> Tensor:
        ctx.eps, ctx.own_moments = eps, own_moments
        ctx.save_for_backward(features, weight, mean, inverse_spread)
        return values[0]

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
            found = empty(features.shape, features.dtype)
            arrays = map(array, (features, mean, scale, shift, gradient, gain))
            _native.input_gradient(*arrays, found.numpy(), torch.get_num_threads())
        return found, centred_total * inverse_spread, total, None, None, None, None, None
