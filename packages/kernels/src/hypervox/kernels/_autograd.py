"""An operator's derivatives, in reverse and in forward mode, for plain autograd and for `torch.func`."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

P = ParamSpec("P")
R = TypeVar("R")


@dataclasses.dataclass(frozen=True)
class Derivatives(Generic[P, R]):
    """How to differentiate an operator's first result.

    Attributes:
        save: ``save(ctx, output, *inputs)`` calls `ctx.save_for_backward` and `ctx.save_for_forward`.
        backward: ``backward(ctx, gradient)`` returns the inputs' gradients, and may leave off trailing Nones.
        tangent: ``tangent(ctx, saved, tangents)`` returns the result's tangent. `saved` is what was saved for forward
            mode, and `tangents` has one for each input, or None.
    """

    save: Callable[Concatenate[Any, R, P], None]
    backward: Callable[[Any, Tensor], tuple[Tensor | None, ...]]
    tangent: Callable[[Any, list[Any], tuple[Tensor | None, ...]], Tensor]

    def attach(self, operator: Any, run: Callable[..., R]) -> tuple[Callable[..., R], Callable[..., R]]:
        """Return `run` with these derivatives, and the kernel for the dispatcher's Autograd key."""
        function = self._function(operator)

        def direct(*inputs: Any) -> R:
            if torch.is_grad_enabled() and any(isinstance(t, Tensor) and t.requires_grad for t in inputs):
                return function.apply(*inputs, run)
            return run(*inputs)

        def dispatched(keys: Any, *inputs: Any) -> R:
            def below(*inputs: Any) -> R:
                with torch._C._AutoDispatchBelowAutograd():
                    return operator.redispatch(keys & torch._C._after_autograd_keyset, *inputs)

            if not torch._C._are_functorch_transforms_active():
                return function.apply(*inputs, below)
            # Each transform calls this in turn. A Function switches derivatives off, which the outer ones need.
            reverse, forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

            def outer_transforms(*inputs: Any) -> R:
                with torch.set_grad_enabled(reverse), forward_ad._set_fwd_grad_enabled(forward):
                    return below(*inputs)

            with enable_single_level_autograd_function():
                return function.apply(*inputs, outer_transforms)

        return direct, dispatched

    def _function(self, operator: Any) -> Any:
        """A Function whose last argument computes the result. Only the single-level kind may run in the dispatcher."""
        save: Callable[..., None] = self.save
        other_results = (None,) * (len(operator._schema.returns) - 1)

        def forward(ctx: Any, *arguments: Any) -> R:
            *inputs, compute = arguments
            output = compute(*inputs)
            ctx.set_materialize_grads(False)
            save(ctx, output, *inputs)
            return output

        def backward(ctx: Any, gradient: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
            found = () if gradient is None else self.backward(ctx, gradient)
            return found + (None,) * (len(ctx.needs_input_grad) - len(found))

        def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
            # An outer `jvp` must see these steps, and this one must not.
            with forward_ad._set_fwd_grad_enabled(True):
                saved = [_primal(tensor) for tensor in ctx.saved_tensors]
                return self.tangent(ctx, saved, tangents), *other_results

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward), "jvp": staticmethod(jvp)}
        return type(operator._opname.title().replace("_", ""), (_SingleLevelFunction,), methods)


def _primal(tensor: Tensor | None) -> Tensor | None:
    if tensor is None or not tensor.is_floating_point():
        return tensor
    return forward_ad.unpack_dual(tensor, level=0).primal


def product_rule(
    product: Callable[[Tensor, Tensor], Tensor],
    factors: tuple[Tensor, Tensor],
    tangents: tuple[Tensor | None, ...],
    others: Iterable[Tensor | None] = (),
) -> Tensor:
    """The tangent of a `product` that is linear in each of its factors, the first two inputs, plus `others`."""
    terms = [term for term in others if term is not None]
    if tangents[0] is not None:
        terms.append(product(tangents[0], factors[1]))
    if tangents[1] is not None:
        terms.append(product(factors[0], tangents[1]))
    return sum(terms[1:], terms[0])
