"""The one rule for when a layer need not be called, so that a kernel can do its work or join it to its neighbours.

A call of the layer must run a `forward` that we know, and nothing else. So its class may be a subclass, but not one
with another `forward`, and no hook may wait for the call, whether the layer's own or one for all modules.
"""

from typing import Any

from torch import nn

from hypervox.kernels.internals import is_customised, mark_constant


@mark_constant
def implements(kind: type, method: str) -> bool:
    """Whether the class that defines the `forward` of `kind` also defines `method`, which then describes it."""
    if hasattr(kind, method) and kind.__call__ is nn.Module.__call__:
        for base in kind.__mro__:
            if "forward" in base.__dict__:
                return method in base.__dict__
    return False


@mark_constant
def inherits_forward(kind: type[nn.Module], base: type[nn.Module]) -> bool:
    """Whether the class `kind` is called as `base` is."""
    return kind.forward is base.forward and kind.__call__ is nn.Module.__call__


def is_stock(layer: object, kind: type[nn.Module]) -> bool:
    """Whether a call of `layer` would run the `forward` of `kind` and nothing else."""
    if not isinstance(layer, kind) or is_customised(layer, or_globally=True):
        return False
    return type(layer) is kind or inherits_forward(type(layer), kind)


def offers(layer: Any, method: str) -> bool:
    """Whether a call of `layer` would run the `forward` that its `method` describes and nothing else."""
    return implements(type(layer), method) and not is_customised(layer, or_globally=True)


def stock_norm(layer: Any) -> nn.BatchNorm1d | None:
    """The batch norm that is all that a call of `layer` would run, or None."""
    if is_stock(layer, nn.BatchNorm1d):
        return layer
    if not offers(layer, "foldable_norm"):
        return None
    norm = layer.foldable_norm()
    return norm if norm is layer else stock_norm(norm)


def is_stock_relu(layer: Any) -> bool:
    """Whether a ReLU is all that a call of `layer` would run."""
    return layer.foldable_relu() if offers(layer, "foldable_relu") else is_stock(layer, nn.ReLU)


def norm_before_relu(first: object, second: object) -> nn.BatchNorm1d | None:
    """The batch norm for which ``run_batch_norm(norm, features, relu=True)`` may replace these two layers, or None."""
    return stock_norm(first) if is_stock_relu(second) else None
