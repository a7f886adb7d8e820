"""Convolution and its weight gradient. The derivatives of each are again these two operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._backends import backend_for, load_backend
from ._maps import KernelMap
from ._registry import define, is_eager
from .cpu import replay

_MAPS = "Tensor[] parts, bool mirrored, Tensor[] reverse_parts, bool reverse_mirrored, str backend"


def _check(
    features: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, parts: Sequence[Tensor]
) -> None:
    if features.dim() != 2 or weight.dim() != 3:
        raise ValueError(
            "convolution takes features (rows, in) and a weight (offsets, in, out), "
            f"not {tuple(features.shape)} and {tuple(weight.shape)}"
        )
    if features.shape[1] != weight.shape[1]:
        raise ValueError(f"the features have {features.shape[1]} channels, but the kernel takes {weight.shape[1]}")
    if not parts and weight.shape[0] != 1:
        raise ValueError(f"a kernel of {weight.shape[0]} offsets needs a map")
    if bias is not None and bias.shape != weight.shape[2:]:
        raise ValueError(f"the bias must have the shape ({weight.shape[2]},), not {tuple(bias.shape)}")
    if residual is not None and residual.shape != (_output_rows(features, parts), weight.shape[2]):
        raise ValueError(f"the residual's shape {tuple(residual.shape)} is not that of the output")
    if not features.is_floating_point():
        raise TypeError(f"convolution needs floating-point features, not {features.dtype}")
    if parts and parts[0].device != features.device:
        raise ValueError(f"the features are on {features.device}, but their coordinates are on {parts[0].device}")
    for name, other in (("kernel", weight), ("bias", bias), ("residual", residual)):
        if other is not None and other.device != features.device:
            raise ValueError(f"the features are on {features.device}, but the {name} is on {other.device}")
        if other is not None and other.dtype != features.dtype:
            raise TypeError(f"the features are {features.dtype}, but the {name} is {other.dtype}")


def _output_rows(features: Tensor, parts: Sequence[Tensor]) -> int:
    return parts[0].shape[0] if parts else features.shape[0]


def _run(*inputs: Any) -> Tensor:
    features, weight, bias, residual, relu, parts, mirrored, _, _, backend = inputs
    _check(features, weight, bias, residual, parts)
    return load_backend(backend).convolution(features, weight, bias, residual, relu, parts, mirrored)


def _fake(*inputs: Any) -> Tensor:
    features, weight, bias, residual, _, parts = inputs[:6]
    _check(features, weight, bias, residual, parts)
    return features.new_empty(_output_rows(features, parts), weight.shape[2])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    features, weight, _, _, relu = inputs[:5]
    ctx.save_for_backward(features if weight.requires_grad else None, weight, output if relu else None)
    ctx.maps, ctx.volume = inputs[5:], weight.shape[0]


def _apply(features: Tensor, weight: Tensor, maps: tuple[Any, ...]) -> Tensor:
    return _convolution(features, weight, None, None, False, *maps)


def _apply_adjoint(gradient: Tensor, weight: Tensor, maps: tuple[Any, ...]) -> Tensor:
    parts, mirrored, reverse_parts, reverse_mirrored, backend = maps
    if parts and not reverse_parts:
        raise RuntimeError("this convolution has no reverse map: it was built, or traced, with gradients off")
    return _apply(gradient, weight.transpose(1, 2), (reverse_parts, reverse_mirrored, parts, mirrored, backend))


def _derivative(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weight, output = ctx.saved_tensors
    gradient = gradient.contiguous() if output is None else gradient * (output > 0)
    wanted = ctx.needs_input_grad
    return (
        _apply_adjoint(gradient, weight, ctx.maps) if wanted[0] else None,
        _weight_gradient(features, gradient, ctx.volume, *ctx.maps) if wanted[1] else None,
        gradient.sum(0) if wanted[2] else None,
        gradient if wanted[3] else None,
    )


def _run_weight_gradient(*inputs: Any) -> Tensor:
    features, gradient, volume, parts, mirrored, _, _, backend = inputs
    return load_backend(backend).weight_gradient(features, gradient, volume, parts, mirrored)


def _save_weight_gradient(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.maps = inputs[3:]


def _weight_gradient_derivative(ctx: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
    features, gradient = ctx.saved_tensors
    return (
        _apply_adjoint(gradient, weight, ctx.maps) if ctx.needs_input_grad[0] else None,
        _apply(features, weight, ctx.maps) if ctx.needs_input_grad[1] else None,
    )


_convolution = define(
    f"convolution(Tensor features, Tensor weight, Tensor? bias, Tensor? residual, bool relu, {_MAPS}) -> Tensor",
    _run,
    _fake,
    _save,
    _derivative,
)
_weight_gradient = define(
    f"weight_gradient(Tensor features, Tensor gradient, int volume, {_MAPS}) -> Tensor",
    _run_weight_gradient,
    lambda features, gradient, volume, *maps: features.new_empty(volume, features.shape[1], gradient.shape[1]),
    _save_weight_gradient,
    _weight_gradient_derivative,
)


def _autocast(tensor: Tensor | None, device: str) -> Any:
    if tensor is None or not tensor.is_floating_point() or tensor.dtype == torch.float64:
        return tensor
    return tensor.to(torch.get_autocast_dtype(device))


def convolution(
    features: Tensor,
    weight: Tensor,
    forward: KernelMap | None = None,
    reverse: KernelMap | None = None,
    *,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Convolve `(N, in)` features with a `(K, in, out)` weight, and return `(M, out)`.

    ``out[i] = relu(sum(features[neighbour(i, k)] @ weight[k] for k in range(K)) + bias + residual[i])``

    `forward` gives the neighbours; without it, `K` is 1 and each row reads itself. Gradients need the `reverse` map
    too. Under autocast the result has the autocast type.

    >>> cells = cell_set(torch.tensor([[0, 0], [0, 1]], dtype=torch.int32))
    >>> ahead = kernel_map(cells, cells, offsets=(0, 1), scale=(1,))
    >>> convolution(torch.tensor([[1.0], [2.0]]), torch.tensor([[[1.0]], [[10.0]]]), ahead).tolist()
    [[21.0], [2.0]]
    """
    device = features.device.type
    if device in ("cpu", "cuda") and torch.is_autocast_enabled(device):
        features, weight, bias, residual = (_autocast(t, device) for t in (features, weight, bias, residual))
    if forward is None:
        forward = KernelMap(backend_for(features.device), ())
    if reverse is None:
        reverse = KernelMap(forward.backend, ())
    if reverse.backend != forward.backend:
        raise ValueError(f"the maps come from different back ends: {forward.backend} and {reverse.backend}")
    maps = (forward.parts, forward.mirrored, reverse.parts, reverse.mirrored, forward.backend)
    out = _convolution(features, weight, bias, residual, relu, *maps)
    if device == "cpu" and is_eager(features) and out.requires_grad:
        replay.replace_saved(out, features, replay.offers.get(features))
    return out
