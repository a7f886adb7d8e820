"""Every private name of torch that hypervox leans on, under a plain name.

This module is for hypervox's own packages, not for users' programs: it changes whenever torch does. When a new torch
moves one of these names, this is the only file to edit. `torch.compile` can trace what the layers use of it.
`__all__` lists what the other packages take; the rest serves `hypervox.kernels` itself.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor, nn
from torch._functorch import pyfunctorch, utils
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad, profiler
from torch.nn.modules import module as _all_modules
from torch.nn.modules.batchnorm import _BatchNorm as BatchNormBase
from torch.utils import _python_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import register_pytree_node, tree_leaves, tree_map, tree_map_only

__all__ = [
    "ASSERT_ASYNC_OPERATOR",
    "BatchNormBase",
    "ConvertingModule",
    "LoadingModule",
    "are_transforms_active",
    "assert_async",
    "build_for_cache",
    "check",
    "check_value",
    "edit_count",
    "fan_of",
    "has_global_hooks",
    "has_hooks",
    "make_wrapper_subclass",
    "member",
    "own_parameters",
    "register_pytree_node",
    "submodules",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "without_subclass_overrides",
]

_Value = TypeVar("_Value")
_LISTS = (list, tuple)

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


class LoadingModule(nn.Module):
    """A module that sees a state before `load_state_dict` reads its part, with no hook."""

    def before_loading(self, state: dict[str, Any], prefix: str) -> None:
        """Check or change the entries that start with `prefix`."""

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        self.before_loading(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class ConvertingModule(nn.Module):
    """A module that decides for itself what `to`, `half` and their like do to its tensors."""

    def convert(self, conversion: Callable[[Tensor], Tensor]) -> None:
        super()._apply(conversion)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        self.convert(fn)
        return self


# Tensors.

is_view = Tensor._is_view
make_wrapper_subclass = Tensor._make_wrapper_subclass  # (class, shape, dtype=, device=): a tensor with no memory.
without_subclass_overrides = torch._C.DisableTorchFunctionSubclass  # A context that skips `__torch_function__`.
forbid_data_pointer = torch._C._set_throw_on_mutable_data_ptr  # (tensor): C++ that asks for its memory gets an error.
lazy_clone = torch._lazy_clone  # (tensor): a RuntimeError unless torch's own allocator made its storage.
is_copy_on_write = torch._C._is_cow_tensor  # (tensor): true from `lazy_clone` until anything may have written to it.


def edit_count(tensor: Tensor) -> int | None:
    """The version counter, which a write in place raises, or None for an inference tensor, which has none.

    It misses writes through `.data` or NumPy, and those of a fused optimizer.
    """
    return None if tensor.is_inference() else tensor._version


# Autograd.

SingleLevelFunction = torch.autograd.function._SingleLevelFunction  # The one kind that may run in the dispatcher.
allow_single_level_functions = utils.enable_single_level_autograd_function  # They need it inside `torch.func`.
current_backward_pass = torch._C._current_graph_task_id  # A number for the running backward pass, or -1.
after_backward_pass = torch.autograd.Variable._execution_engine.queue_callback  # (function to call as that ends)
is_forward_mode_enabled = torch._C._is_fwd_grad_enabled
set_forward_mode_enabled = forward_ad._set_fwd_grad_enabled


def recompute_saved_tensor(node: Any, compute: Callable[[], Tensor]) -> bool:
    """Free the first tensor that a Function's `node` saved, for `compute` to give again. Says whether it could."""
    try:
        node._raw_saved_tensors[0].register_hooks(lambda _: None, lambda _: compute())
    except RuntimeError:  # It has been freed, or hooks such as checkpointing's have it already.
        return False
    return True


# Operators and the compiler.

Operator: TypeAlias = torch._ops.OpOverload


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


# What watches a call. These decide whether an operator may skip the dispatcher. If torch lacks one of the names that
# they read, they give the answer that leads through the dispatcher, which is slower and always right.

are_transforms_active = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)  # Those of `torch.func`.


def is_recording(torch: ModuleType) -> bool:
    """Whether a dispatch mode or `torch.jit.trace` is on. `_registry` says why it passes its own `torch`."""
    try:
        return bool(torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state())
    except AttributeError:
        return True


def are_plain(torch: ModuleType, values: Iterable[object]) -> bool:
    """Whether nothing records, transforms or carries tangents, and the tensors among `values` hold their own data.

    A list stands for its first item. Every layer asks this, so it is one loop that calls no Python function.
    """
    try:
        if torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state():
            return False
        if are_transforms_active() or forward_ad._current_level >= 0:
            return False
        has_storage = torch._C._has_storage
        for value in values:
            if value is None:
                continue
            if isinstance(value, _LISTS) and value:
                value = value[0]
            if type(value) is nn.Parameter and not value.is_meta:
                continue
            if type(value) is Tensor:
                # The wrappers of `torch.func` have the plain type, and may outlive their transform in a cache.
                is_wrapper = not has_storage(value) or torch._is_functional_tensor(value)
                if is_wrapper or value.is_meta or value._is_zerotensor():
                    return False
            elif isinstance(value, Tensor):
                return False
    except AttributeError:
        return False
    return True


def is_observed() -> bool:
    """Whether the profiler or a function mode is on. They see only the calls that go through the dispatcher."""
    try:
        return profiler._is_profiler_enabled or torch._C._is_torch_function_mode_enabled()
    except AttributeError:
        return True


# Caches.


def build_for_cache(build: Callable[[], _Value], sources: Sequence[Tensor]) -> _Value:
    """Run ``build()``, whose result is cached or reused, out of sight of whatever a cache would upset.

    `sources` are the tensors that the result is derived from. The build is hidden from:

    - selective checkpointing, which demands that a recomputation call the same operators as the first pass;
    - `torch.func` and fake tensors, if the sources were made outside them, so that the result can outlive them.

    Tracers and other dispatch modes see it.
    """
    if torch.compiler.is_compiling():
        return build()
    modes = _python_dispatch._get_current_dispatch_mode_stack()
    if not modes and not are_transforms_active():
        return build()
    with contextlib.ExitStack() as hidden:
        if not any(map(torch._C._functorch.is_functorch_wrapped_tensor, sources)):
            hidden.enter_context(pyfunctorch.temporarily_clear_interpreter_stack())
        if modes:
            hidden.callback(_set_dispatch_modes, modes)
            _set_dispatch_modes(_modes_that_see_builds(modes, sources))
        return build()


def _modes_that_see_builds(modes: list[TorchDispatchMode], sources: Sequence[Tensor]) -> list[TorchDispatchMode]:
    from torch.utils import checkpoint  # Late, since it imports parts of the compiler.

    are_real = bool(sources) and all(type(source) is Tensor for source in sources)
    if are_real and any(isinstance(mode, FakeTensorMode) for mode in modes):
        modes = [mode for mode in modes if not mode.is_infra_mode()]  # The fake mode, and any tracer on top of it.
    selective = (checkpoint._CachingTorchDispatchMode, checkpoint._CachedTorchDispatchMode)
    return [mode for mode in modes if not isinstance(mode, selective)]


def _set_dispatch_modes(modes: list[TorchDispatchMode]) -> None:
    for _ in _python_dispatch._get_current_dispatch_mode_stack():
        _python_dispatch._pop_mode()
    for mode in modes:
        _python_dispatch._push_mode(mode)
