"""The gradient of the weights of `gather_sum`."""

from typing import Any

from torch import Tensor

from .._autograd import Derivatives, product_rule
from .._registry import define
from . import gather_sum, scatter_sum
from ._links import LINKS, count_entries, load, wide


def _run(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool, backend: str
) -> Tensor:
    return load(backend, index).gather_products(features, gradient, index, starts, per_channel)


def _fake(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool, backend: str
) -> Tensor:
    shape = (index.shape[1], features.shape[1]) if per_channel else (index.numel(),)
    return features.new_empty(shape, dtype=wide(features.dtype))


def _save(
    ctx: Any,
    output: Tensor,
    features: Tensor,
    gradient: Tensor,
    index: Tensor,
    starts: Tensor | None,
    per_channel: bool,
    backend: str,
) -> None:
    ctx.per_channel, ctx.backend = per_channel, backend
    ctx.save_for_backward(features, gradient, index, starts)
    ctx.save_for_forward(features, gradient, index, starts)


def _backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
    features, gradient, index, starts = ctx.saved_tensors
    wanted = ctx.needs_input_grad
    return (
        scatter_sum.operator(gradient, weights, index, starts, None, features.shape[0], ctx.backend)
        if wanted[0]
        else None,
        gather_sum.operator(features, weights, index, starts, False, ctx.backend) if wanted[1] else None,
    )


def _tangent(ctx: Any, saved: list[Any], tangents: tuple[Tensor | None, ...]) -> Tensor:
    features, gradient, index, starts = saved
    return product_rule(
        lambda x, g: operator(x, g, index, starts, ctx.per_channel, ctx.backend), (features, gradient), tangents
    )


def _flops(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool, backend: str
) -> int:
    return 2 * count_entries(index, starts) * features.shape[1]


operator = define(
    f"gather_products(Tensor features, Tensor gradient, {LINKS}, bool per_channel, str backend) -> Tensor",
    _run,
    _fake,
    Derivatives(_save, _backward, _tangent),
    _flops,
)
