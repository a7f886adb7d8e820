"""Weighted sums of listed rows, as three operators that are one another's derivatives.

`gather_sum` reads the rows that an index lists. `scatter_sum` is its adjoint, or with `chosen`, that of `gather_max`.
`gather_products` is the gradient of the weights of either.
"""

import torch
from torch import Tensor

from .._autograd import Context, Derivatives, OptionalTensors
from .._backends import backend_for
from .._registry import define, is_traced
from ..internals import check_value
from ._links import LINKS, check_links, count_entries, load, outputs, pick, weighted, wide


def _save(
    ctx: Context, _: Tensor, first: Tensor, second: Tensor | None, index: Tensor, starts: Tensor | None, *rest: object
) -> None:
    """The first factor is kept only for the gradient of the second."""
    ctx.save_for_backward(first if second is not None and second.requires_grad else None, second, index, starts)
    ctx.save_for_forward(first, second, index, starts)
    ctx.rows = first.shape[0]
    ctx.options = rest


def _flops(first: Tensor, second: Tensor | None, index: Tensor, starts: Tensor | None, *_: object) -> int:
    return 0 if second is None else 2 * count_entries(index, starts) * first.shape[1]


def _gather(
    features: Tensor, weights: Tensor | None, index: Tensor, starts: Tensor | None, mean: bool, backend: str
) -> Tensor:
    return load(backend, index, features).gather_sum(features, (index, starts, None), weights, None, mean)


def _fake_gather(features: Tensor, weights: Tensor | None, index: Tensor, starts: Tensor | None, *_: object) -> Tensor:
    return features.new_empty(outputs(index, starts), features.shape[1])


def _gather_backward(ctx: Context, gradient: Tensor) -> OptionalTensors:
    features, weights, index, starts = ctx.saved_tensors
    mean, backend = ctx.options
    if mean:
        ones = gradient.new_ones(ctx.rows, 1, dtype=wide(gradient.dtype))
        counts = gather_sum(ones, None, index, starts, False, backend)
        gradient = (gradient / counts.clamp(min=1)).to(gradient.dtype)
    wanted = ctx.needs_input_grad
    return (
        scatter(gradient, weights, index, starts, None, ctx.rows, backend) if wanted[0] else None,
        gather_products(features, gradient, index, starts, weights.dim() == 2, backend) if wanted[1] else None,
    )


gather_sum = define(
    f"gather_sum(Tensor features, Tensor? weights, {LINKS}, bool mean, str backend) -> Tensor",
    _gather,
    _fake_gather,
    Derivatives(_save, _gather_backward),
    _flops,
)


def _scatter(
    features: Tensor,
    weights: Tensor | None,
    index: Tensor,
    starts: Tensor | None,
    chosen: Tensor | None,
    rows: int,
    backend: str,
) -> Tensor:
    links = load(backend, index).reverse_links(index, starts, rows)
    return load(backend, index, features).gather_sum(features, links, weights, chosen, False)


def _fake_scatter(
    features: Tensor, weights: object, index: Tensor, starts: object, chosen: object, rows: int, backend: str
) -> Tensor:
    return features.new_empty(rows, features.shape[1])


def _scatter_backward(ctx: Context, gradient: Tensor) -> OptionalTensors:
    features, weights, index, starts = ctx.saved_tensors
    chosen, _, backend = ctx.options
    if chosen is not None:
        return (pick(gradient, index, chosen),)
    wanted = ctx.needs_input_grad
    return (
        gather_sum(gradient, weights, index, starts, False, backend) if wanted[0] else None,
        gather_products(gradient, features, index, starts, weights.dim() == 2, backend) if wanted[1] else None,
    )


scatter = define(
    f"scatter_sum(Tensor features, Tensor? weights, {LINKS}, Tensor? chosen, SymInt rows, str backend) -> Tensor",
    _scatter,
    _fake_scatter,
    Derivatives(_save, _scatter_backward),
    _flops,
)


def _products(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool, backend: str
) -> Tensor:
    return load(backend, index).gather_products(features, gradient, index, starts, per_channel)


def _fake_products(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool, backend: str
) -> Tensor:
    shape = (index.shape[1], features.shape[1]) if per_channel else (index.numel(),)
    return features.new_empty(shape, dtype=wide(features.dtype))


def _products_backward(ctx: Context, weights: Tensor) -> OptionalTensors:
    features, gradient, index, starts = ctx.saved_tensors
    _, backend = ctx.options
    wanted = ctx.needs_input_grad
    return (
        scatter(gradient, weights, index, starts, None, ctx.rows, backend) if wanted[0] else None,
        gather_sum(features, weights, index, starts, False, backend) if wanted[1] else None,
    )


gather_products = define(
    f"gather_products(Tensor features, Tensor gradient, {LINKS}, bool per_channel, str backend) -> Tensor",
    _products,
    _fake_products,
    Derivatives(_save, _products_backward),
    _flops,
)


def scatter_sum(features: Tensor, index: Tensor, rows: int, weights: Tensor) -> Tensor:
    """The adjoint of a weighted `gather_reduce`: add `(M, C)` features into `(rows, C)` zeros, in a fixed order.

    ``out[index[i, k]] += features[i] * weights[i, k]`` wherever the int32 `(M, K)` table `index` is not negative.
    """
    check_links(features, index, None, weights)
    if torch.compiler.is_compiling():
        check_value(features.shape[0] == index.shape[0], lambda: "the features and the index differ in rows")
    elif not is_traced(features) and features.shape[0] != index.shape[0]:
        raise ValueError(f"{features.shape[0]} rows of features do not match {index.shape[0]} rows of the index")
    features, weights = weighted(features, weights, index.shape, "weights")
    return scatter(features, weights.flatten(), index, None, None, rows, backend_for(features.device))
