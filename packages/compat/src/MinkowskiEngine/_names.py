"""All that importing MinkowskiEngine does to the classes of `hypervox.nn`, which are its classes too.

Layers take its class names and its attributes, and the names of 0.4 are added beside those of 0.5. No result changes.
"""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from hypervox import nn
from MinkowskiEngineBackend._C import BroadcastMode

from . import _functions as functions
from ._v04.coords import CoordsKey, CoordsManager
from ._v04.tensor import SparseTensor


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


class _Assignable:
    """A property that gives way to an attribute, since programs for 0.5 hang their own `feats` on a tensor."""

    def __init__(self, found: property) -> None:
        self.getter: Any = found.fget

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else self.getter(instance)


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


_BIAS = {"has_bias": "bias"}
# The keywords of 0.4, as those of 0.5 or as None for one that changes nothing.
_KEYWORDS: dict[type, Mapping[str, str | None]] = {
    nn.Convolution: _BIAS,
    nn.ChannelwiseConvolution: _BIAS,
    nn.ConvolutionTranspose: _BIAS | {"generate_new_coords": "expand_coordinates"},
    nn.SparseTensor: {
        "feats": "features",
        "coords": "coordinates",
        "coords_key": "coordinate_map_key",
        "coords_manager": "coordinate_manager",
        "force_creation": None,
        "allow_duplicate_coords": None,
        "memory_manager_backend": None,
    },
}
_MEMBERS = {
    nn.RegionType: {"HYPERCUBE": "HYPER_CUBE", "HYPERCROSS": "HYPER_CROSS"},
    nn.SparseTensorOperationMode: {
        "SEPARATE_COORDS_MANAGER": "SEPARATE_COORDINATE_MANAGER",
        "SHARE_COORDS_MANAGER": "SHARE_COORDINATE_MANAGER",
    },
}


def _accept_keywords(kind: Any, renamed: Mapping[str, str | None]) -> None:
    construct = kind.__init__

    @functools.wraps(construct)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        for old in [name for name in keywords if name in renamed]:
            new, value = renamed[old], keywords.pop(old)
            if new in keywords:
                raise TypeError(f"give {old} or {new}, not both")
            if new is not None:
                keywords[new] = value
        construct(self, *arguments, **keywords)

    kind.__init__ = __init__


def _add_names_of_04() -> None:
    for kind, renamed in _KEYWORDS.items():
        _accept_keywords(kind, renamed)
    for enumeration, members in _MEMBERS.items():
        for old, new in members.items():
            setattr(enumeration, old, getattr(enumeration, new))
    for subclass in (CoordsKey, CoordsManager, SparseTensor):
        base = subclass.__bases__[0]
        for name, member in vars(subclass).items():
            if not name.startswith("_") and not hasattr(base, name):
                setattr(base, name, _Assignable(member) if isinstance(member, property) else member)


def adapt(exported: Mapping[str, Any]) -> None:
    """Give the classes their attributes, and the layers the names under which they are `exported`.

    Initialisers and registries select layers by ``type(layer).__name__``, and would pass over them silently. Pickling
    goes by `__qualname__`, which stays.
    """
    _add_names_of_04()
    for layer, name, *values in _ATTRIBUTES:
        setattr(layer, name, _Attribute(name, *values))
    for name, value in exported.items():
        if isinstance(value, type) and issubclass(value, torch.nn.Module):
            value.__name__ = name
