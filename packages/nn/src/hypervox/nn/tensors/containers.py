"""Lets torch find the features inside a sparse tensor.

`torch.func` walks torch's trees, as FSDP does in torch 2.6. FSDP in torch 2.13 looks only into dataclasses, and a
module whose output it cannot see into is never trained.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

from torch.utils import _pytree


class _Frame:
    """All of a tensor but its features. Frames on the same coordinates are equal."""

    def __init__(self, tensor: Any, features: str, identity: Hashable) -> None:
        self.attributes, self.identity = vars(tensor) | {features: None}, identity

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Frame) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


class _OnceSharded:
    """A class attribute that exists once `fully_shard` has been called.

    Until then a tensor is no dataclass, so that `dataclasses.asdict` and training frameworks do not take it apart.
    """

    def __init__(self, value: object) -> None:
        self.value = value

    def __get__(self, instance: object, owner: type) -> object:
        sharded = getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", None)
        if sharded is None or not sharded.__subclasses__():
            raise AttributeError("a sparse tensor is a dataclass only under fully_shard")
        return self.value


def register_container(kind: Any, features: str, identity: Callable[[Any], Hashable]) -> None:
    """Make a class of sparse tensors work as the input and output of FSDP's modules, and in `torch.func`.

    Args:
        kind: The class. Torch copies its instances attribute by attribute.
        features: The name of the attribute that holds the features.
        identity: Gives equal values for instances on the same coordinates.
    """
    construct = kind.__init__

    def frame_of(tensor: Any) -> _Frame:
        return _Frame(tensor, features, identity(tensor))

    @functools.wraps(construct)
    def initialise(self: Any, *arguments: Any, **options: Any) -> None:
        if "_frame" in options:  # How `dataclasses.replace` calls it.
            vars(self).update(options["_frame"].attributes | {features: options[features]})
        else:
            construct(self, *arguments, **options)

    def rebuilt(leaves: Any, frame: _Frame) -> Any:
        return kind(_frame=frame, **{features: next(iter(leaves))})

    def refuse_paths(tensor: Any) -> NoReturn:
        # Only export asks for these, and it would take the coordinates for constants.
        raise TypeError(f"an exported module takes and returns plain tensors: build the {kind.__name__} inside it")

    _pytree.register_pytree_node(
        kind, lambda x: ([getattr(x, features)], frame_of(x)), rebuilt, flatten_with_keys_fn=refuse_paths
    )
    pattern = dataclasses.make_dataclass(kind.__name__, [features, "_frame"], repr=False, eq=False)
    kind.__init__, kind._frame = initialise, property(frame_of)
    for name in ("__dataclass_fields__", "__dataclass_params__"):
        setattr(kind, name, _OnceSharded(getattr(pattern, name)))
