"""The maximum of listed rows, and if it is tracked, the entry that gave it."""

from typing import Any, cast

from torch import Tensor

from .._autograd import Derivatives
from .._registry import define
from . import scatter_sum
from ._links import LINKS, load, outputs, pick


def _run(features: Tensor, index: Tensor, starts: Tensor | None, track: bool, backend: str) -> tuple[Tensor, Tensor]:
    return load(backend, index, features).gather_max(features, index, starts, track)


def _fake(features: Tensor, index: Tensor, starts: Tensor | None, track: bool, backend: str) -> tuple[Tensor, Tensor]:
    rows, channels = outputs(index, starts), features.shape[1]
    return features.new_empty(rows, channels), index.new_empty(rows if track else 0, channels)


def _save(
    ctx: Any,
    output: tuple[Tensor, Tensor],
    features: Tensor,
    index: Tensor,
    starts: Tensor | None,
    track: bool,
    backend: str,
) -> None:
    ctx.rows, ctx.track, ctx.backend = features.shape[0], track, backend
    ctx.save_for_backward(index, starts, output[1])
    ctx.save_for_forward(features, index, starts, output[1])


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    if not ctx.track:
        raise RuntimeError("this maximum has no derivative: it was traced with gradients off")
    index, starts, chosen = ctx.saved_tensors
    return (scatter_sum.operator(gradient, None, index, starts, chosen, ctx.rows, ctx.backend),)


def _tangent(ctx: Any, saved: list[Any], tangents: tuple[Tensor | None, ...]) -> Tensor:
    features, index, starts, chosen = saved
    if not ctx.track:
        chosen = operator(features, index, starts, True, ctx.backend)[1]
    return pick(cast(Tensor, tangents[0]), index, chosen)


operator = define(
    f"gather_max(Tensor features, {LINKS}, bool track, str backend) -> (Tensor, Tensor)",
    _run,
    _fake,
    Derivatives(_save, _backward, _tangent),
)
