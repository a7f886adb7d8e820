"""Batch normalisation over rows."""

from collections.abc import Callable

import torch
from torch import Tensor

from .. import reference
from .._backends import backend_for, load_backend
from .._registry import is_eager, is_traced
from .._values import Norm
from ..int8.deferred import Deferred
from ..internals import without_passive_modes
from ..reference.batch_norm import epilogue


def _track(running: Tensor | None, value: Tensor, momentum: float | Tensor) -> None:
    if running is not None:
        running.add_((value.detach() - running) * momentum)


def _elementary(features: Tensor, norm: Norm) -> Tensor:
    """The same in elementary operations: torch's own branches on the row count, which a trace does not know."""
    mean, variance, weight, bias, training, momentum, eps, _ = norm
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    if training or mean is None or variance is None:
        rows = wide.new_full((), features.shape[0])
        own_mean = wide.sum(0) / rows.clamp(min=1)
        squares = (wide - own_mean).square().sum(0)
        _track(mean, own_mean, momentum * (rows > 0))
        _track(variance, squares / (rows - 1).clamp(min=1), momentum * (rows > 0))
        mean = own_mean
        variance = squares / rows.clamp(min=1)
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
    *,
    residual: Tensor | None = None,
    relu: bool = False,
    total: Callable[[Tensor], object] | None = None,
) -> Tensor:
    """`torch.nn.functional.batch_norm` for `(N, C)` features, then ``+ residual`` and a ReLU.

    In training, `total` shares the moments between processes: it replaces a tensor by its sum over them, as
    `torch.distributed.all_reduce` does. A trace need not know `N`. On a CPU, float32 and float64 results do not depend
    on the number of threads.
    """
    norm = Norm(running_mean, running_var, weight, bias, training, momentum, eps, total if training else None)
    if is_eager(features):
        return load_backend(backend_for(features.device)).batch_norm(features, norm, residual, relu)
    if isinstance(features, Deferred) and not training:
        out = torch.nn.functional.batch_norm(features, running_mean, running_var, weight, bias, eps=eps)
        return epilogue(out, residual, relu)
    if not torch.compiler.is_compiling():
        # A checkpoint's two passes must save the same tensors, even if only one of them runs under such a mode.
        with without_passive_modes():
            if is_eager(features):
                return load_backend(backend_for(features.device)).batch_norm(features, norm, residual, relu)
    if norm.total is not None:
        return reference.batch_norm(features, norm, residual, relu)
    # torch's own gives wrong derivatives of its tangents, but it alone may update statistics that a transform captured.
    if not is_traced(features) and (training or running_mean is None or running_var is None):
        torch.nn.functional.batch_norm(
            features.detach(), running_mean, running_var, None, None, training, float(momentum), eps
        )
        norm = Norm(None, None, weight, bias, training, momentum, eps, None)
    return epilogue(_elementary(features, norm), residual, relu)
