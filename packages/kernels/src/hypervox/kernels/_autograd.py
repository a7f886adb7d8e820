"""An operator's derivatives, in reverse and in forward mode, for plain autograd and for `torch.func`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import internals
from .internals import Operator

R = TypeVar("R")
OptionalTensors = tuple[Tensor | None, ...]


class Context(Protocol):
    """What autograd keeps of one call of an operator."""

    saved_tensors: tuple[Tensor, ...]  # With None for each that was absent, or that no derivative needs.
    needs_input_grad: tuple[bool, ...]
    rows: int  # Of the first input.
    options: tuple[Any, ...]  # The last inputs, which are kept as they are.

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...

    def save_for_forward(self, *tensors: Tensor | None) -> None: ...


def product_rule(
    operator: Operator, saved: list[Tensor], options: tuple[object, ...], *tangents: Tensor | None
) -> Tensor:
    """The tangent of ``operator(*saved, *options)``, which is linear in each of its first two inputs."""
    first, second, *others = saved
    terms = []
    if tangents[0] is not None:
        terms.append(operator(tangents[0], second, *others, *options))
    if tangents[1] is not None:
        terms.append(operator(first, tangents[1], *others, *options))
    return sum(terms[1:], terms[0])


class Derivatives(NamedTuple):
    """How to differentiate an operator's first result.

    Attributes:
        save: ``save(ctx, output, *inputs)`` fills the `Context`.
        backward: ``backward(ctx, gradient)`` returns the inputs' gradients, and may leave off trailing Nones.
        tangent: Returns the result's tangent, from the arguments of `product_rule`: the tensors that were saved for
            forward mode, the options, and a tangent or None for each input.
    """

    save: Callable[..., None]
    backward: Callable[[Context, Tensor], OptionalTensors]
    tangent: Callable[..., Tensor] = product_rule

    def function(self, operator: Operator) -> Callable[..., Any]:
        """``apply(*inputs, compute)``, which returns ``compute(*inputs)`` with these derivatives attached."""
        schema = internals.schema_of(operator)
        other_results = (None,) * (len(schema.returns) - 1)

        def forward(ctx: Any, *arguments: Any) -> object:
            *inputs, compute = arguments
            output = compute(*inputs)
            ctx.set_materialize_grads(False)
            self.save(ctx, output, *inputs)
            return output

        def backward(ctx: Context, gradient: Any, *others: Tensor | None) -> OptionalTensors:
            is_reached = gradient is not None or any(other is not None for other in others)
            found = self.backward(ctx, gradient) if is_reached else ()
            return found + (None,) * (len(ctx.needs_input_grad) - len(found))

        def jvp(ctx: Context, *tangents: Tensor | None) -> OptionalTensors:
            # An outer `jvp` must see these steps, and this one must not.
            with internals.set_forward_mode_enabled(True):
                saved = [_primal(tensor) for tensor in ctx.saved_tensors]
                return self.tangent(operator, saved, ctx.options, *tangents), *other_results

        name = schema.name.removeprefix("hypervox::").title().replace("_", "")
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward), "jvp": staticmethod(jvp)}
        return type(name, (internals.SingleLevelFunction,), methods).apply  # type: ignore[attr-defined]


def autograd_kernel(operator: Operator, apply: Callable[..., R]) -> Callable[..., R]:
    """The kernel for the dispatcher's Autograd key. `apply` is the operator's `Derivatives.function`."""

    def dispatched(keys: torch.DispatchKeySet, *inputs: object) -> R:
        def below(*inputs: object) -> R:
            return internals.redispatch_below_autograd(operator, keys, *inputs)

        if not internals.are_transforms_active():
            return apply(*inputs, below)
        # Each transform calls this in turn. A Function switches derivatives off, which the outer ones need.
        reverse = torch.is_grad_enabled()
        forward = internals.is_forward_mode_enabled()

        def outer_transforms(*inputs: object) -> R:
            with torch.set_grad_enabled(reverse), internals.set_forward_mode_enabled(forward):
                return below(*inputs)

        with internals.allow_single_level_functions():
            return apply(*inputs, outer_transforms)

    return dispatched


def _primal(tensor: Tensor | None) -> Tensor | None:
    if tensor is None or not tensor.is_floating_point():
        return tensor
    return forward_ad.unpack_dual(tensor, level=0).primal
