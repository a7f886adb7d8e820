"""The adjoint of `gather_sum`, or with `chosen`, of `gather_max`."""

from typing import Any

from torch import Tensor

from .._autograd import Derivatives, product_rule
from .._backends import backend_for
from .._registry import define, is_traced
from . import gather_products, gather_sum
from ._links import LINKS, check_links, count_entries, load, pick, weighted


def _run(
    features: Tensor,
    weights: Tensor | None,
    index: Tensor,
    starts: Tensor | None,
    chosen: Tensor | None,
    rows: int,
    backend: str,
) -> Tensor:
    links = load(backend, index).reverse_links(index, starts, rows)
    return load(backend, index, features).gather_sum(features, *links, weights, chosen, False)


def _fake(
    features: Tensor,
    weights: Tensor | None,
    index: Tensor,
    starts: Tensor | None,
    chosen: Tensor | None,
    rows: int,
    backend: str,
) -> Tensor:
    return features.new_empty(rows, features.shape[1])


def _save(
    ctx: Any,
    output: Tensor,
    features: Tensor,
    weights: Tensor | None,
    index: Tensor,
    starts: Tensor | None,
    chosen: Tensor | None,
    rows: int,
    backend: str,
) -> None:
    ctx.rows, ctx.backend = rows, backend
    needed = weights is not None and weights.requires_grad
    ctx.save_for_backward(features if needed else None, weights, index, starts, chosen)
    ctx.save_for_forward(features, weights, index, starts, chosen)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weights, index, starts, chosen = ctx.saved_tensors
    if chosen is not None:
        return (pick(gradient, index, chosen),)
    wanted = ctx.needs_input_grad
    return (
        gather_sum.operator(gradient, weights, index, starts, False, ctx.backend) if wanted[0] else None,
        gather_products.operator(gradient, features, index, starts, weights.dim() == 2, ctx.backend)
        if wanted[1]
        else None,
    )


def _tangent(ctx: Any, saved: list[Any], tangents: tuple[Tensor | None, ...]) -> Tensor:
    features, weights, index, starts, chosen = saved
    return product_rule(
        lambda x, w: operator(x, w, index, starts, chosen, ctx.rows, ctx.backend), (features, weights), tangents
    )


def _flops(
    features: Tensor,
    weights: Tensor | None,
    index: Tensor,
    starts: Tensor | None,
    chosen: Tensor | None,
    rows: int,
    backend: str,
) -> int:
    return 0 if weights is None else 2 * count_entries(index, starts) * features.shape[1]


operator = define(
    f"scatter_sum(Tensor features, Tensor? weights, {LINKS}, Tensor? chosen, SymInt rows, str backend) -> Tensor",
    _run,
    _fake,
    Derivatives(_save, _backward, _tangent),
    _flops,
)


def scatter_sum(features: Tensor, index: Tensor, rows: int, weights: Tensor) -> Tensor:
    """The adjoint of a weighted `gather_reduce`: add `(M, C)` features into `(rows, C)` zeros, in a fixed order.

    ``out[index[i, k]] += features[i] * weights[i, k]`` wherever the int32 `(M, K)` table `index` is not negative.
    """
    check_links(features, index, None, weights)
    if not is_traced(features) and features.shape[0] != index.shape[0]:
        raise ValueError(f"{features.shape[0]} rows of features do not match {index.shape[0]} rows of the index")
    features, weights = weighted(features, weights, index.shape, "weights")
    return operator(features, weights.flatten(), index, None, None, rows, backend_for(features.device))
