"""The maximum of listed rows, and if it is tracked, the entry that gave it."""

from torch import Tensor

from .._autograd import Context, Derivatives, OptionalTensors
from .._registry import define
from ..internals import Operator
from ._links import LINKS, load, outputs, pick
from .weighted_sums import scatter


def _run(features: Tensor, index: Tensor, starts: Tensor | None, track: bool, backend: str) -> tuple[Tensor, Tensor]:
    return load(backend, index, features).gather_max(features, index, starts, track)


def _fake(features: Tensor, index: Tensor, starts: Tensor | None, track: bool, backend: str) -> tuple[Tensor, Tensor]:
    shape = (outputs(index, starts), features.shape[1])
    return features.new_empty(shape), index.new_empty(shape if track else (0, shape[1]))


def _save(
    ctx: Context,
    output: tuple[Tensor, Tensor],
    features: Tensor,
    index: Tensor,
    starts: Tensor | None,
    *options: object,
) -> None:
    ctx.save_for_backward(index, starts, output[1])
    ctx.save_for_forward(features, index, starts, output[1])
    ctx.rows = features.shape[0]
    ctx.options = options


def _backward(ctx: Context, gradient: Tensor) -> OptionalTensors:
    track, backend = ctx.options
    if not track:
        raise RuntimeError("this maximum has no derivative: it was traced with gradients off")
    index, starts, chosen = ctx.saved_tensors
    return (scatter(gradient, None, index, starts, chosen, ctx.rows, backend),)


def _tangent(operator: Operator, saved: list[Tensor], options: tuple[bool, str], tangent: Tensor, *_: None) -> Tensor:
    features, index, starts, chosen = saved
    track, backend = options
    if not track:
        chosen = operator(features, index, starts, True, backend)[1]
    return pick(tangent, index, chosen)


gather_max = define(
    f"gather_max(Tensor features, {LINKS}, bool track, str backend) -> (Tensor, Tensor)",
    _run,
    _fake,
    Derivatives(_save, _backward, _tangent),
)
