"""Every private name of torch that hypervox leans on, under a plain name.

This module is for hypervox's own packages, not for users' programs: it changes whenever torch does. When a new torch
moves one of these names, this is the only file to edit. `torch.compile` can trace what the layers use of it.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch._functorch.utils import enable_single_level_autograd_function
from torch._ops import OpOverload as Operator
from torch.autograd import forward_ad, profiler
from torch.autograd.function import _SingleLevelFunction as SingleLevelFunction
from torch.autograd.graph import Node
from torch.nn.modules import module as _all_modules
from torch.nn.modules.batchnorm import _BatchNorm as BatchNormBase
from torch.utils._pytree import register_pytree_node, tree_map, tree_map_only

__all__ = [
    "ASSERT_ASYNC_OPERATOR",
    "BatchNormBase",
    "Operator",
    "SingleLevelFunction",
    "after_backward_pass",
    "are_transforms_active",
    "assert_async",
    "build_for_cache",
    "check",
    "check_value",
    "current_backward_pass",
    "edit_count",
    "enable_single_level_autograd_function",
    "fan_of",
    "has_global_hooks",
    "has_hooks",
    "is_forward_mode_enabled",
    "is_profiling",
    "is_view",
    "make_wrapper_subclass",
    "mark_constant",
    "member",
    "own_parameters",
    "recompute_saved_tensor",
    "redispatch_below_autograd",
    "register_pytree_node",
    "schema_of",
    "set_forward_mode_enabled",
    "submodules",
    "tree_map",
    "tree_map_only",
    "without_subclass_overrides",
]

_Value = TypeVar("_Value")

# Checks that become part of a traced program.

assert_async = torch._assert_async  # (one-element tensor, message): fails where it runs, with no wait for a device.
ASSERT_ASYNC_OPERATOR = torch.ops.aten._assert_async.msg  # What `assert_async` is in an exported graph.
check = torch._check  # (condition on sizes, function that gives the message): raises a RuntimeError.
check_value = torch._check_value  # The same, with a ValueError.

# Modules.

fan_of = nn.init._calculate_correct_fan  # (weight, "fan_in" or "fan_out")


def submodules(module: nn.Module) -> dict[str, Any]:
    """The module's own dictionary of children. Unlike `named_children`, it keeps repeats and None."""
    return module._modules


def own_parameters(module: nn.Module) -> dict[str, nn.Parameter | None]:
    """The module's own dictionary of parameters. Unlike `named_parameters`, it keeps repeats and None."""
    return module._parameters


def member(module: nn.Module, name: str) -> Any:
    """A parameter, buffer or submodule. `getattr` finds these only after it has built an error, which is slow."""
    if name in module._parameters:
        return module._parameters[name]
    if name in module._buffers:
        return module._buffers[name]
    return module._modules[name] if name in module._modules else getattr(module, name)


def has_hooks(module: nn.Module) -> bool:
    """Whether the module has a forward or backward hook of its own."""
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def has_global_hooks() -> bool:
    """Whether a forward or backward hook is registered for all modules."""
    return bool(
        _all_modules._global_forward_hooks
        or _all_modules._global_forward_pre_hooks
        or _all_modules._global_backward_hooks
        or _all_modules._global_backward_pre_hooks
    )


# Tensors.

is_view = Tensor._is_view
make_wrapper_subclass = Tensor._make_wrapper_subclass  # (class, shape, dtype=, device=): a tensor with no memory.
without_subclass_overrides = torch._C.DisableTorchFunctionSubclass  # A context that skips `__torch_function__`.


def edit_count(tensor: Tensor) -> int | None:
    """The version counter, which a write in place raises, or None for an inference tensor, which has none.

    It misses writes through `.data` or NumPy, and those of a fused optimizer.
    """
    return None if tensor.is_inference() else tensor._version


# Autograd.

current_backward_pass = torch._C._current_graph_task_id  # A number for the running backward pass, or -1.
after_backward_pass = torch.autograd.Variable._execution_engine.queue_callback  # (function to call as that ends)
is_forward_mode_enabled = torch._C._is_fwd_grad_enabled
set_forward_mode_enabled = forward_ad._set_fwd_grad_enabled


def recompute_saved_tensor(node: Node, compute: Callable[[], Tensor]) -> None:
    """Free the first tensor that a custom Function's `node` saved. The backward pass calls `compute` for it."""
    node._raw_saved_tensors[0].register_hooks(lambda _: None, lambda _: compute())  # type: ignore[attr-defined]


# Operators and the compiler.


def schema_of(operator: Operator) -> torch.FunctionSchema:
    return operator._schema


def redispatch_below_autograd(operator: Operator, keys: torch.DispatchKeySet, *inputs: object) -> Any:
    """Continue a call that has reached the dispatcher's Autograd key."""
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *inputs)


def mark_constant(function: _Value) -> _Value:
    """What `torch.compiler.assume_constant_result` does, without its import of the compiler and of Triton."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


# What watches a call.

are_transforms_active = torch._C._are_functorch_transforms_active  # Whether this runs inside `torch.func`.


def is_profiling() -> bool:
    return profiler._is_profiler_enabled


def build_for_cache(build: Callable[[], _Value], sources: Iterable[Tensor]) -> _Value:
    """Run ``build()``, whose result will be cached, from the tensors `sources`.

    The result may outlive a `torch.func` transform, if its sources were made outside that.
    """
    if torch.compiler.is_compiling() or not are_transforms_active():
        return build()
    if any(map(torch._C._functorch.is_functorch_wrapped_tensor, sources)):
        return build()
    with temporarily_clear_interpreter_stack():
        return build()
