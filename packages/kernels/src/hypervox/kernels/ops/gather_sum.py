"""The weighted sum or mean of listed rows."""

from typing import Any

from torch import Tensor

from .._autograd import Derivatives, product_rule
from .._registry import define
from . import gather_products, scatter_sum
from ._links import LINKS, count_entries, load, outputs, wide


def _run(
    features: Tensor, weights: Tensor | None, index: Tensor, starts: Tensor | None, mean: bool, backend: str
) -> Tensor:
    return load(backend, index, features).gather_sum(features, index, starts, None, weights, None, mean)


def _fake(
    features: Tensor, weights: Tensor | None, index: Tensor, starts: Tensor | None, mean: bool, backend: str
) -> Tensor:
    return features.new_empty(outputs(index, starts), features.shape[1])


def _save(
    ctx: Any,
    output: Tensor,
    features: Tensor,
    weights: Tensor | None,
    index: Tensor,
    starts: Tensor | None,
    mean: bool,
    backend: str,
) -> None:
    ctx.rows, ctx.mean, ctx.backend = features.shape[0], mean, backend
    ctx.save_for_backward(features if weights is not None and weights.requires_grad else None, weights, index, starts)
    ctx.save_for_forward(features, weights, index, starts)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weights, index, starts = ctx.saved_tensors
    if ctx.mean:
        ones = gradient.new_ones(ctx.rows, 1, dtype=wide(gradient.dtype))
        gradient = (gradient / operator(ones, None, index, starts, False, ctx.backend).clamp(min=1)).to(gradient.dtype)
    wanted = ctx.needs_input_grad
    return (
        scatter_sum.operator(gradient, weights, index, starts, None, ctx.rows, ctx.backend) if wanted[0] else None,
        gather_products.operator(features, gradient, index, starts, weights.dim() == 2, ctx.backend)
        if wanted[1]
        else None,
    )


def _tangent(ctx: Any, saved: list[Any], tangents: tuple[Tensor | None, ...]) -> Tensor:
    features, weights, index, starts = saved
    return product_rule(
        lambda x, w: operator(x, w, index, starts, ctx.mean, ctx.backend), (features, weights), tangents
    )


def _flops(
    features: Tensor, weights: Tensor | None, index: Tensor, starts: Tensor | None, mean: bool, backend: str
) -> int:
    return 0 if weights is None else 2 * count_entries(index, starts) * features.shape[1]


operator = define(
    f"gather_sum(Tensor features, Tensor? weights, {LINKS}, bool mean, str backend) -> Tensor",
    _run,
    _fake,
    Derivatives(_save, _backward, _tangent),
    _flops,
)
