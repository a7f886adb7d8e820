"""Every private name of torch that hypervox leans on, under a plain name.

This module is for hypervox's own packages, not for users' programs: it changes whenever torch does. When a new torch
moves one of these names, this is the only file to edit. `torch.compile` can trace what the layers use of it.
`__all__` lists what the other packages take; the rest serves `hypervox.kernels` itself.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    "ASSERT_SCALAR_OPERATOR",
    "UNIQUE_OPERATOR",
    "BatchNormBase",
    "ConvertingModule",
    "LoadingModule",
    "are_transforms_active",
    "assert_async",
    "assume_several_rows",
    "build_for_cache",
    "check",
    "check_value",
    "edit_count",
    "expression_as_node",
    "fan_of",
    "guard_small_sizes",
    "is_customised",
    "make_wrapper_subclass",
    "mark_constant",
    "member",
    "norm_state",
    "numpy_as_constants",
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
ASSERT_SCALAR_OPERATOR = torch.ops.aten._assert_scalar.default  # What `check` is there.
UNIQUE_OPERATOR = torch.ops.aten._unique2.default  # What `torch.unique` with no `dim` is there.
check = torch._check  # (condition on sizes, function that gives the message): raises a RuntimeError.
_TRACES_MESSAGES = torch.__version__ >= "2.13"  # The compiler of torch 2.6 stops at the function that gives one.


def check_value(condition: bool, message: Callable[[], str]) -> None:
    """`check`, with a ValueError."""
    if _TRACES_MESSAGES or not torch.compiler.is_dynamo_compiling():
        torch._check_value(condition, message)
    else:
        torch._check(condition)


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


def norm_state(norm: nn.Module) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None]:
    """A batch norm's running mean and variance, weight and bias: `member` four times, in one call."""
    buffers = norm._buffers
    parameters = norm._parameters
    if "weight" in parameters and "bias" in parameters and "running_mean" in buffers and "running_var" in buffers:
        return buffers["running_mean"], buffers["running_var"], parameters["weight"], parameters["bias"]
    return norm.running_mean, norm.running_var, norm.weight, norm.bias  # type: ignore[return-value]


def is_customised(module: nn.Module, *, or_globally: bool = False) -> bool:
    """Whether the module has a hook, or a `forward` that was assigned to it. `or_globally` adds all modules' hooks."""
    if module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks:
        return True
    if or_globally and (_all_modules._global_forward_hooks or _all_modules._global_forward_pre_hooks):
        return True
    if or_globally and (_all_modules._global_backward_hooks or _all_modules._global_backward_pre_hooks):
        return True
    return "forward" in module.__dict__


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
# (tensor): true from `lazy_clone` until anything may have written to it.
is_copy_on_write = torch._C._is_cow_tensor  # type: ignore[attr-defined]


def edit_count(tensor: Tensor) -> int | None:
    """The version counter, which a write in place raises, or None for an inference tensor, which has none.

    It misses writes through `.data` or NumPy, and those of a fused optimizer.
    """
    return None if tensor.is_inference() else tensor._version


# Autograd.

SingleLevelFunction: Any = torch.autograd.function._SingleLevelFunction  # The one kind that may run in the dispatcher.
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


def assume_several_rows(tensor: Tensor) -> Tensor:
    """In a fake kernel: let the trace take a row count that depends on the data to be above 1, if it has to know.

    Torch's batch norm asks whether it has no rows, and in training whether it has one. A lower bound on the count would
    answer that, but would make every program refuse small scans. An example value is consulted only when a question
    has no other answer, and torch then asserts the answer in the program. This one is 2 plus an unknown, so that it
    answers nothing else.
    """
    rows = tensor.shape[0]
    if isinstance(rows, torch.SymInt):
        import sympy  # Late, like the tracer that has loaded it.
        from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

        shapes = rows.node.shape_env
        renamed = hasattr(shapes, "real_tensor_prop_unbacked_vals")  # Torch 2.6 has the other name.
        examples = shapes.real_tensor_prop_unbacked_vals if renamed else shapes.unbacked_var_to_val
        for count in free_unbacked_symbols(rows):
            unknown = sympy.Dummy(integer=True, nonnegative=True)
            examples.setdefault(count, unknown + 2)
            if not renamed:  # It looks up the range of every symbol.
                shapes.var_to_range[unknown] = shapes.var_to_range[count]
    return tensor


def numpy_as_constants(values: Any) -> Any:
    """A NumPy array or scalar as Python numbers, which `torch.compile` guards on. It would take them for data."""
    if torch.compiler.is_dynamo_compiling():
        from torch._dynamo.comptime import comptime

        comptime(_read_numpy_now)
    return values


def _read_numpy_now(context: Any) -> None:
    """Runs inside the compiler, and replaces the caller's `values` by ``values.tolist()`` read from their source."""
    from torch._dynamo import source, variables

    tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    array = tracer.symbolic_locals["values"].realize()
    can_read = hasattr(tracer.output, "resolve_source_value")  # An older torch goes on taking them for data.
    if can_read and isinstance(array, variables.NumpyNdarrayVariable) and array.source is not None:
        listed = source.CallFunctionNoArgsSource(source.AttrSource(array.source, "tolist"))
        value = tracer.output.resolve_source_value(listed)
        tracer.symbolic_locals["values"] = variables.VariableTracker.build(tracer, value, listed)


def expression_as_node(expression: Any, sizes: dict[Any, torch.fx.Node]) -> torch.fx.Node:
    """Add a sympy expression to the graph that has a node for each of its symbols."""
    from torch.utils._sympy import interp, reference  # Late, like the tracer.

    tracer = torch.fx.proxy.GraphAppendingTracer(next(iter(sizes.values())).graph)
    proxies = {symbol: torch.fx.Proxy(node, tracer) for symbol, node in sizes.items()}
    return interp.sympy_interp(reference.PythonReferenceAnalysis, proxies, expression).node


@contextlib.contextmanager
def guard_small_sizes() -> Iterator[None]:
    """Make a trace record a guard when it takes an input's size to be neither 0 nor 1.

    Torch's test for a write to overlapping memory is skipped, since it would record one at every `x[:, 0] = y`.
    """
    from unittest import mock

    from torch.fx.experimental import _config  # Late, like the tracer.

    settings = {"backed_size_oblivious": True} if hasattr(_config, "backed_size_oblivious") else {}  # From torch 2.7.
    with (
        _config.patch(settings),  # type: ignore[attr-defined]
        mock.patch.object(torch, "_debug_has_internal_overlap", lambda tensor: 0),
    ):
        yield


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


def are_plain(torch: ModuleType, values: Iterable[Any]) -> bool:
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
            kind = type(value)
            if kind in _LISTS and value:
                value = value[0]
                kind = type(value)
            if kind is Tensor:
                # The wrappers of `torch.func` have the plain type, and may outlive their transform in a cache.
                is_wrapper = not has_storage(value) or torch._is_functional_tensor(value)
                if is_wrapper or value.is_meta or value._is_zerotensor():
                    return False
            elif value.is_meta if kind is nn.Parameter else isinstance(value, Tensor):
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


# Work that a dispatch mode should not see.

# These modes only count or keep the results of calls. A tracer must see every step, but they need not.
_PASSIVE_MODES = {"_FlopCounterMode", "_CachingTorchDispatchMode", "_CachedTorchDispatchMode"}


@contextlib.contextmanager
def without_passive_modes(*, or_fake: bool = False) -> Iterator[None]:
    """Hide from the FLOP counter and selective checkpointing. `or_fake` adds fake tensors and their tracer."""
    modes = _python_dispatch._get_current_dispatch_mode_stack()
    kept = [mode for mode in modes if _PASSIVE_MODES.isdisjoint(kind.__name__ for kind in type(mode).__mro__)]
    if or_fake and any(isinstance(mode, FakeTensorMode) for mode in modes):
        kept = [mode for mode in kept if not mode.is_infra_mode()]
    _replace_modes(modes, kept)
    try:
        yield
    finally:
        _replace_modes(kept, modes)


def _replace_modes(old: list[TorchDispatchMode], new: list[TorchDispatchMode]) -> None:
    for _ in old:
        _python_dispatch._pop_mode()
    for mode in new:
        _python_dispatch._push_mode(mode)


def build_for_cache(build: Callable[[], _Value], sources: Sequence[Tensor]) -> _Value:
    """Run ``build()``, whose result is cached or reused, out of sight of whatever a cache would upset.

    `sources` are the tensors that the result is derived from. Tracers see the build, but it is hidden from:

    - selective checkpointing, which demands that a recomputation call the same operators as the first pass;
    - `torch.func` and fake tensors, if the sources were made outside them, so that the result can outlive them.
    """
    if torch.compiler.is_compiling() or not (is_recording(torch) or are_transforms_active()):
        return build()
    with without_passive_modes(or_fake={type(source) for source in sources} == {Tensor}):
        if any(map(torch._C._functorch.is_functorch_wrapped_tensor, sources)):
            return build()
        with pyfunctorch.temporarily_clear_interpreter_stack():
            return build()
