"""Lets code that walks a batch find the features inside a sparse tensor.

`torch.func` walks torch's trees. Lightning's precision plugins and FSDP look only into dataclasses, and under FSDP a
module whose output it cannot see into is never trained. So a sparse tensor is both, with its features as its one leaf.
"""

import copy
import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from torch import Tensor

from hypervox.kernels.internals import register_pytree_node


class _Frame:
    """All of a tensor but its features. Frames on the same coordinates are equal."""

    def __init__(self, tensor: Any, features: str, identity: Hashable) -> None:
        self.attributes = {name: value for name, value in vars(tensor).items() if name != features}
        self.device = getattr(getattr(tensor, features), "device", None)
        self.identity = identity

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Frame) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


def register_container(kind: Any, features: str, identity: Callable[[Any], Hashable]) -> None:
    """Make a class of sparse tensors a dataclass and a node of torch's trees, whose one leaf is the features.

    If a walk moves the features to another device, the class's `to`, if it has one, moves the rest.

    Args:
        kind: The class. Its instances are copied attribute by attribute.
        features: The name of the attribute that holds the features.
        identity: Gives equal values for instances on the same coordinates.
    """
    construct = kind.__init__

    def frame_of(tensor: Any) -> _Frame:
        return _Frame(tensor, features, identity(tensor))

    def put_frame(tensor: Any, frame: _Frame) -> None:
        vars(tensor).update(frame.attributes)
        leaf = getattr(tensor, features)
        if isinstance(leaf, Tensor) and leaf.device != frame.device and hasattr(tensor, "to"):
            vars(tensor).update(vars(tensor.to(leaf.device)))

    @functools.wraps(construct)
    def initialise(self: Any, *arguments: Any, **options: Any) -> None:
        if "_frame" in options:  # How `dataclasses.replace` calls it.
            vars(self)[features] = options[features]
            put_frame(self, options["_frame"])
        else:
            construct(self, *arguments, **options)

    def deep_copy(self: Any, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = object.__new__(type(self))
        leaf = getattr(self, features)
        # Lightning shares the fields with its copy and then assigns them, so it needs no copy of the coordinates.
        vars(twin).update(vars(self) if memo.get(id(leaf)) is leaf else copy.deepcopy(vars(self), memo))
        return twin

    def rebuilt(leaves: Iterable[Any], frame: _Frame) -> Any:
        return kind(_frame=frame, **{features: next(iter(leaves))})

    def refuse_paths(tensor: Any) -> tuple[list[Any], _Frame]:
        from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode  # Late: it imports sympy.

        if isinstance(sys.exc_info()[1], GuardOnDataDependentSymNode):
            return [], frame_of(tensor)  # Torch is listing local variables to explain that error, which must stand.
        # Otherwise only export asks for paths, and it would take the coordinates for constants.
        raise TypeError(f"an exported module takes and returns plain tensors: build the {kind.__name__} inside it")

    register_pytree_node(
        kind, lambda x: ([getattr(x, features)], frame_of(x)), rebuilt, flatten_with_keys_fn=refuse_paths
    )
    pattern: Any = dataclasses.make_dataclass(kind.__name__, [features, "_frame"], repr=False, eq=False)
    kind.__dataclass_fields__ = pattern.__dataclass_fields__
    kind.__dataclass_params__ = pattern.__dataclass_params__
    kind.__init__ = initialise
    kind.__deepcopy__ = deep_copy
    kind._frame = property(frame_of, put_frame)
