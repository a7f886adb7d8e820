"""Launchers of the C++ batch normalisation, with its derivative."""

from typing import Any

import torch
from torch import Tensor

from .. import _native, reference
from .._registry import is_eager, profiled
from .._values import Norm
from ..reference.batch_norm import norm_gradients
from . import rows
from .buffers import are_matrices, array, compute_type, empty, view
from .replay import Affine, note_norm


def batch_norm(features: Tensor, norm: Norm, residual: Tensor | None, relu: bool) -> Tensor:
    out = _batch_norm(features, norm)
    out = out if residual is None else rows.add(out, residual)
    return rows.relu(out, inplace=True) if relu else out


def _batch_norm(features: Tensor, norm: Norm) -> Tensor:
    if not _is_supported(features, norm):
        return reference.batch_norm(features, norm, None, False)
    mean, variance, weight, bias, training, momentum, eps, _ = norm
    with profiled("batch_norm"):
        if training or mean is None or variance is None:
            own_mean, own_variance = map(torch.from_numpy, _native.moments(array(features), torch.get_num_threads()))
            _track(mean, own_mean, momentum)
            _track(variance, own_variance * (len(features) / (len(features) - 1)), momentum)
            mean, variance = own_mean, own_variance
        weight = torch.ones_like(mean) if weight is None else weight
        bias = torch.zeros_like(mean) if bias is None else bias
        return _normalise(features, weight, bias, mean, variance, eps, training)


def _is_supported(features: Tensor, norm: Norm) -> bool:
    """Whether the C++ serves. torch takes the other types, and names the fault in wrong arguments."""
    mean, variance, weight, bias, training, _, _, total = norm
    return (
        total is None
        and are_matrices(features)
        and is_eager(mean, variance, weight, bias)
        and features.shape[0] > (1 if training else 0)
        and all(training if running is None else not running.requires_grad for running in (mean, variance))
        and all(
            part is None
            or (part.is_cpu and part.dtype == compute_type(features.dtype) and part.shape == features.shape[1:])
            for part in (mean, variance, weight, bias)
        )
    )


def _track(running: Tensor | None, value: Tensor, momentum: float | Tensor) -> None:
    if running is not None:
        # Unseen by autograd, as in torch, whose own norm saves these in training and never reads them.
        running.data.add_((value - running) * momentum)


def _normalise(
    features: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, eps: float, own_moments: bool
) -> Tensor:
    """``(features - mean) / sqrt(variance + eps) * weight + bias``. With `own_moments`, those are the features'."""
    inverse_std = (variance + eps).rsqrt()
    scale = inverse_std * weight.detach()
    if not (torch.is_grad_enabled() and (features.requires_grad or weight.requires_grad or bias.requires_grad)):
        return Affine(features, mean, scale, bias).values()
    # A running mean, like the bias, may change in place before the backward pass.
    affine = Affine(features.detach(), mean.clone(), scale, bias.detach().clone())
    out = _Normalise.apply(features, weight, bias, affine, inverse_std, eps if own_moments else None)
    note_norm(out, affine)
    return out


class _Normalise(torch.autograd.Function):
    """The values of `affine`, with their derivative. `eps` is given only if the moments are the features' own."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, affine: Affine, inverse_std: Tensor, eps: float | None
    ) -> Tensor:
        ctx.eps = eps
        ctx.save_for_backward(features, weight, affine.mean, inverse_std)
        return affine.values()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, mean, inverse_std = ctx.saved_tensors
        if torch.is_grad_enabled() or not is_eager(gradient, features):  # Then torch must see every step.
            moments = (mean, inverse_std) if ctx.eps is None else None
            return *norm_gradients(gradient, features, weight, moments, ctx.eps), None, None, None
        packed = array(gradient)
        sums = _native.gradient_sums(array(features), packed, array(mean), torch.get_num_threads())
        total, centred_total = map(torch.from_numpy, sums)
        gain = inverse_std * weight
        found = empty(features.shape, features.dtype)
        if ctx.eps is not None:
            share = gain * (-1 / len(features))
            arrays = map(array, (features, mean, share * centred_total * inverse_std**2, share * total))
            _native.input_gradient(*arrays, packed, array(gain), view(found), torch.get_num_threads())
        else:
            torch.mul(gradient, gain, out=found)
        return found, centred_total * inverse_std, total, None, None, None
