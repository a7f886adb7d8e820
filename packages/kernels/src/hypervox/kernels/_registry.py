"""The one place where operators are registered with torch."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import torch

_LIBRARY = torch.library.Library("hypervox", "DEF")
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

P = ParamSpec("P")
R = TypeVar("R")


def is_eager(*tensors: object) -> bool:
    """Whether the tensors hold real data and nothing is tracing, so that a call need not pass the dispatcher."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._get_tracing_state()
        or any(isinstance(t, torch.Tensor) and (type(t) not in _PLAIN_TYPES or t.is_meta) for t in tensors)
    )


def define(
    schema: str,
    run: Callable[P, R],
    fake: Callable[P, R],
    save: Callable[Concatenate[Any, R, P], None] | None = None,
    derivative: Callable[..., tuple[Any, ...]] | None = None,
) -> Callable[P, R]:
    """Register `hypervox::<schema>` and return a function that calls it with positional arguments.

    `save(ctx, output, *inputs)` and `derivative(ctx, *gradients)` make it differentiable; the derivative may leave
    off trailing Nones. Eager calls skip the dispatcher, which costs more than a small kernel does.
    """
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(torch.ops.hypervox, name).default
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"hypervox::{name}", fake, lib=_LIBRARY)
    if save is None or derivative is None:
        return cast(Any, lambda *inputs: (cast(Any, run) if is_eager(inputs[0]) else operator)(*inputs))

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = arguments[-1](*arguments[:-1])
        cast(Any, save)(ctx, output, *arguments[:-1])
        return output

    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[Any, ...]:
        found = derivative(ctx, *gradients)
        return found + (None,) * (len(ctx.needs_input_grad) - len(found))

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name.title().replace("_", ""), (torch.autograd.Function,), methods)

    def with_autograd(compute: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
        if torch.is_grad_enabled() and any(isinstance(t, torch.Tensor) and t.requires_grad for t in inputs):
            return function.apply(*inputs, compute)
        return compute(*inputs)

    def below_autograd(*inputs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*inputs)

    _LIBRARY.impl(name, lambda *inputs: with_autograd(below_autograd, inputs), "Autograd")
    return cast(Any, lambda *inputs: with_autograd(run, inputs) if is_eager(*inputs[:2]) else operator(*inputs))
