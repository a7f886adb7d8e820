"""The gradient of a convolution's weight. Its own derivatives are convolutions."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._autograd import Derivatives, product_rule
from .._backends import load_backend
from .._registry import define
from . import convolution
from ._kernel_maps import MAPS, Maps, count_pairs


def _run(
    features: Tensor,
    gradient: Tensor,
    volume: int,
    parts: Sequence[Tensor],
    mirrored: bool,
    reverse_parts: Sequence[Tensor],
    reverse_mirrored: bool,
    backend: str,
) -> Tensor:
    return load_backend(backend).weight_gradient(features, gradient, volume, parts, mirrored)


def _fake(
    features: Tensor,
    gradient: Tensor,
    volume: int,
    parts: Sequence[Tensor],
    mirrored: bool,
    reverse_parts: Sequence[Tensor],
    reverse_mirrored: bool,
    backend: str,
) -> Tensor:
    return features.new_empty(volume, features.shape[1], gradient.shape[1])


def _save(
    ctx: Any,
    output: Tensor,
    features: Tensor,
    gradient: Tensor,
    volume: int,
    parts: Sequence[Tensor],
    mirrored: bool,
    reverse_parts: Sequence[Tensor],
    reverse_mirrored: bool,
    backend: str,
) -> None:
    ctx.save_for_backward(features, gradient)
    ctx.save_for_forward(features, gradient)
    ctx.volume, ctx.maps = volume, Maps(parts, mirrored, reverse_parts, reverse_mirrored, backend)


def _backward(ctx: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
    features, gradient = ctx.saved_tensors
    return (
        convolution.adjoint(gradient, weight, ctx.maps) if ctx.needs_input_grad[0] else None,
        convolution.product(features, weight, ctx.maps) if ctx.needs_input_grad[1] else None,
    )


def _tangent(ctx: Any, saved: list[Any], tangents: tuple[Tensor | None, ...]) -> Tensor:
    features, gradient = saved
    return product_rule(lambda x, g: operator(x, g, ctx.volume, *ctx.maps), (features, gradient), tangents)


def _flops(
    features: Tensor,
    gradient: Tensor,
    volume: int,
    parts: Sequence[Tensor],
    mirrored: bool,
    reverse_parts: Sequence[Tensor],
    reverse_mirrored: bool,
    backend: str,
) -> int:
    return 2 * count_pairs(features, volume, parts, backend) * features.shape[1] * gradient.shape[1]


operator = define(
    f"weight_gradient(Tensor features, Tensor gradient, int volume, {MAPS}) -> Tensor",
    _run,
    _fake,
    Derivatives(_save, _backward, _tangent),
    _flops,
)
