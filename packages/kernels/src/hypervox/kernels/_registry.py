"""The one place where operators are registered with torch, and the rule for when a call may skip its dispatcher."""

import contextlib
import functools
from collections.abc import Callable
from itertools import compress
from typing import Any, ParamSpec, TypeVar, cast

# The functions of `internals` that look for a dispatch mode are handed this module's `torch` at each call. The imitated
# GPU of the tests is itself a dispatch mode, and hides from us by replacing that global.
import torch
from torch import Tensor

from . import _flops, internals
from ._autograd import Derivatives, autograd_kernel
from .internals import Operator, tree_map

_LIBRARY = torch.library.Library("hypervox", "DEF")
PLAIN_TYPES = (Tensor, torch.nn.Parameter)

P = ParamSpec("P")
R = TypeVar("R")


def is_traced(tensor: Tensor) -> bool:
    """Whether the tensor's sizes may be symbols, or a program may be recorded for other sizes."""
    if torch.compiler.is_compiling() or internals.is_recording(torch):
        return True
    return type(tensor) not in PLAIN_TYPES or tensor.is_meta


def is_eager(*tensors: Tensor | None) -> bool:
    """Whether a kernel may read the tensors' memory: nothing records, transforms or carries tangents."""
    return not torch.compiler.is_compiling() and internals.are_plain(torch, tensors)


def profiled(name: str) -> contextlib.AbstractContextManager[object]:
    """Name, for a running profiler, work that is no registered operator."""
    return torch.profiler.record_function(f"hypervox::{name}") if internals.is_observed() else contextlib.nullcontext()


def needs_gradient(*tensors: Tensor) -> bool:
    """Whether a backward pass may reach an operator on these tensors, so that it needs its reverse map.

    `requires_grad` alone cannot tell: inside `torch.func` it speaks only of the innermost transform.
    """
    if not torch.is_grad_enabled():
        return False
    for tensor in tensors:
        if tensor.requires_grad:
            return True
    return not torch.compiler.is_compiling() and internals.are_transforms_active()


def _map_in_turn(operator: Operator, batch: Any, axes: tuple[object, ...], *inputs: Any) -> tuple[object, object]:
    """The rule for `vmap`: one call for each item."""

    def item(place: int) -> object:
        return operator(
            *(x.select(axis, place) if isinstance(axis, int) else x for x, axis in zip(inputs, axes, strict=True))
        )

    results = tree_map(lambda *parts: torch.stack(parts), *map(item, range(batch.batch_size)))
    return results, tree_map(lambda _: 0, results)


def _refuse_mapping(operator: Operator, *_: object) -> None:
    raise NotImplementedError(
        f"vmap cannot map {operator.name()} over coordinates, since each item would have rows of its own: "
        "map over features or weights, or join the samples by their batch index"
    )


def _as_kernel(operator: Operator, run: Callable[..., R], with_keyset: bool = False) -> Callable[..., R]:
    """`run`, for the dispatcher to call."""
    arguments = internals.schema_of(operator).arguments
    is_list = [False] * with_keyset + [isinstance(argument.type, torch.ListType) for argument in arguments]

    def kernel(*inputs: object) -> R:
        _flops.hand_over()
        # An AOTInductor package passes None for an empty list of tensors.
        return run(*([] if x is None and listed else x for x, listed in zip(inputs, is_list, strict=True)))

    return kernel


def define(
    schema: str,
    run: Callable[P, R],
    fake: Callable[..., R],
    derivatives: Derivatives | None = None,
    flops: Callable[..., int] | None = None,
) -> Callable[P, R]:
    """Register `hypervox::<schema>` and return a function that calls it with positional arguments.

    `fake` gives empty results of the right shapes, for tracers, and `flops` counts a call's arithmetic. Both take the
    arguments of `run`. An eager call that nothing watches skips the dispatcher, which costs more than a small kernel
    does.
    """
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(torch.ops.hypervox, name).default
    _LIBRARY.impl(name, _as_kernel(operator, run), "CompositeExplicitAutograd")
    fake_kernel = _as_kernel(operator, lambda *inputs: tree_map(internals.assume_several_rows, fake(*inputs)))
    torch.library.register_fake(operator, fake_kernel, lib=_LIBRARY)
    mapping = _map_in_turn if derivatives else _refuse_mapping
    torch.library.register_vmap(operator, functools.partial(mapping, operator), lib=_LIBRARY)
    _flops.register(operator, flops)
    apply = derivatives.function(operator) if derivatives else None
    if apply:
        dispatched = autograd_kernel(operator, apply)
        _LIBRARY.impl(name, _as_kernel(operator, dispatched, with_keyset=True), "Autograd", with_keyset=True)

    direct: Callable[..., R] = run
    holds_tensors = ["Tensor" in str(argument.type) for argument in internals.schema_of(operator).arguments]

    def call(*inputs: object) -> R:
        is_watched = torch.compiler.is_compiling() or internals.is_observed()
        if is_watched or not internals.are_plain(torch, compress(inputs, holds_tensors)):
            return operator(*inputs)
        if apply and torch.is_grad_enabled():
            for value in inputs:
                if isinstance(value, Tensor) and value.requires_grad:
                    return apply(*inputs, run)
        return direct(*inputs)

    return cast(Callable[P, R], call)
