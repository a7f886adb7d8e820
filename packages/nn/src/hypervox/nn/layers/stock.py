"""Looking into modules: their members, and when a faster kernel may stand in for one."""

from typing import Any

from torch import nn


def member(module: nn.Module, name: str) -> Any:
    """A parameter, buffer or submodule. `getattr` finds these only after it has built an error, which is slow."""
    if name in module._parameters:
        return module._parameters[name]
    if name in module._buffers:
        return module._buffers[name]
    return module._modules[name] if name in module._modules else getattr(module, name)


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def has_global_hooks() -> bool:
    hooks = nn.modules.module
    forward = hooks._global_forward_hooks or hooks._global_forward_pre_hooks
    return bool(forward or hooks._global_backward_hooks or hooks._global_backward_pre_hooks)


def is_stock(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether `module` is exactly a `kind`, with no hook or assigned `forward` that expects it to be called."""
    return type(module) is kind and not has_hooks(module) and "forward" not in module.__dict__


def behaves_as(module: object, kind: type[nn.Module], *methods: str) -> bool:
    """Whether `module` is a `kind` that overrides neither `forward` nor the other methods, and has no hook."""
    return (
        isinstance(module, kind)
        and all(getattr(type(module), name) is getattr(kind, name) for name in ("forward", *methods))
        and "forward" not in vars(module)
        and not has_hooks(module)
    )
