"""The adjoint of `gather_sum`, or with `chosen`, of `gather_max`."""

from typing import Any

import torch
from torch import Tensor

from .._backends import backend_for
from .._registry import define, is_eager
from . import gather_products, gather_sum
from ._links import LINKS, check_links, load, weighted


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
    ctx.backend = backend
    needed = weights is not None and weights.requires_grad
    ctx.save_for_backward(features if needed else None, weights, index, starts, chosen)


def _derivative(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weights, index, starts, chosen = ctx.saved_tensors
    if chosen is not None:
        # Whatever is absent reads a first row of zeros.
        rows = torch.nn.functional.pad(index.flatten().long(), (0, 1))[chosen.long()] + 1
        return (torch.nn.functional.pad(gradient, (0, 0, 1, 0)).gather(0, rows * (chosen >= 0)),)
    wanted = ctx.needs_input_grad
    return (
        gather_sum.operator(gradient, weights, index, starts, False, ctx.backend) if wanted[0] else None,
        gather_products.operator(gradient, features, index, starts, weights.dim() == 2, ctx.backend)
        if wanted[1]
        else None,
    )


operator = define(
    f"scatter_sum(Tensor features, Tensor? weights, {LINKS}, Tensor? chosen, SymInt rows, str backend) -> Tensor",
    _run,
    _fake,
    _save,
    _derivative,
)


def scatter_sum(features: Tensor, index: Tensor, rows: int, weights: Tensor) -> Tensor:
    """The adjoint of a weighted `gather_reduce`: add `(M, C)` features into `(rows, C)` zeros, in a fixed order.

    ``out[index[i, k]] += features[i] * weights[i, k]`` wherever the int32 `(M, K)` table `index` is not negative.
    """
    check_links(features, index, None, weights)
    if is_eager(features) and features.shape[0] != index.shape[0]:
        raise ValueError(f"{features.shape[0]} rows of features do not match {index.shape[0]} rows of the index")
    features, weights = weighted(features, weights, index.shape, "weights")
    return operator(features, weights.flatten(), index, None, None, rows, backend_for(features.device))
