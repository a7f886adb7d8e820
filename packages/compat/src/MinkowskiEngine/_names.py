"""What programs read from MinkowskiEngine's layers, and `hypervox.nn`'s lack: class names and function attributes."""

from collections.abc import Mapping
from typing import Any

import torch

from hypervox import nn
from MinkowskiEngineBackend._C import BroadcastMode

from . import _functions as functions


class _Attribute:
    """An attribute of a layer that a subclass reads in a `forward` of its own, as in ``self.conv.apply(...)``."""

    def __init__(self, name: str, plain: object, transposed: object = None) -> None:
        self.name, self.plain, self.transposed = name, plain, transposed

    def __get__(self, layer: Any, owner: type) -> Any:
        if layer is None:
            return self
        if self.name in layer._modules:  # A subclass has given the name to a module.
            return layer._modules[self.name]
        return self.transposed if self.transposed is not None and layer.is_transpose else self.plain


_ATTRIBUTES: list[tuple[Any, ...]] = [
    (
        nn.ConvolutionBase,
        "conv",
        functions.MinkowskiConvolutionFunction,
        functions.MinkowskiConvolutionTransposeFunction,
    ),
    (
        nn.PoolingBase,
        "pooling",
        functions.MinkowskiLocalPoolingFunction,
        functions.MinkowskiLocalPoolingTransposeFunction,
    ),
    (nn.GlobalPooling, "pooling", functions.MinkowskiGlobalPoolingFunction),
    (nn.BroadcastAddition, "broadcast", functions.MinkowskiBroadcastFunction),
    (nn.BroadcastAddition, "operation_type", BroadcastMode.ELEMENTWISE_ADDITON),
    (nn.BroadcastMultiplication, "broadcast", functions.MinkowskiBroadcastFunction),
    (nn.BroadcastMultiplication, "operation_type", BroadcastMode.ELEMENTWISE_MULTIPLICATION),
    (nn.InstanceNorm, "inst_norm", functions.MinkowskiInstanceNormFunction),
    (nn.Interpolation, "interp", functions.MinkowskiInterpolationFunction),
    (nn.Pruning, "pruning", functions.MinkowskiPruningFunction),
    (nn.Union, "union", functions.MinkowskiUnionFunction),
]


def adapt_layers(exported: Mapping[str, Any]) -> None:
    """Give the layers their attributes, and the names under which they are `exported`.

    Initialisers and registries select layers by ``type(layer).__name__``, and would pass over them silently. Pickling
    goes by `__qualname__`, which stays.
    """
    for layer, name, *values in _ATTRIBUTES:
        setattr(layer, name, _Attribute(name, *values))
    for name, value in exported.items():
        if isinstance(value, type) and issubclass(value, torch.nn.Module):
            value.__name__ = name
