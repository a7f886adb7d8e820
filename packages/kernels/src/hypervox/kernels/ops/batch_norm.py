"""Batch normalisation over rows."""

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import is_eager, is_traced


def _track(running: Tensor | None, value: Tensor, momentum: float | Tensor) -> None:
    if running is not None:
        running.add_((value.detach() - running) * momentum)


def _elementary(
    features: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float | Tensor,
    eps: float,
) -> Tensor:
    """The same in elementary operations: torch's own branches on the row count, which a trace does not know."""
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    if training or mean is None or variance is None:
        rows = wide.new_full((), features.shape[0])
        own_mean = wide.sum(0) / rows.clamp(min=1)
        squares = (wide - own_mean).square().sum(0)
        _track(mean, own_mean, momentum * (rows > 0))
        _track(variance, squares / (rows - 1).clamp(min=1), momentum * (rows > 0))
        mean, variance = own_mean, squares / rows.clamp(min=1)
    scale = (variance + eps).rsqrt()
    out = (wide - mean) * (scale if weight is None else scale * weight)
    return (out if bias is None else out + bias).to(features.dtype)


def batch_norm(
    features: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`torch.nn.functional.batch_norm` for `(N, C)` features, where a trace need not know `N`.

    On a CPU, float32 and float64 results do not depend on the number of threads.
    """
    state = (running_mean, running_var, weight, bias)
    if is_traced(features):
        return _elementary(features, *state, training, momentum, eps)
    if is_eager(features, *state):
        return load_backend(backend_for(features.device)).batch_norm(features, *state, training, momentum, eps)
    # torch's own gives wrong derivatives of its tangents, but it alone may update statistics that a transform captured.
    if training or running_mean is None or running_var is None:
        torch.nn.functional.batch_norm(
            features.detach(), running_mean, running_var, None, None, training, float(momentum), eps
        )
        running_mean = running_var = None
    return _elementary(features, running_mean, running_var, weight, bias, training, momentum, eps)
