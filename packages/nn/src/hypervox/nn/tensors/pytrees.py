"""Sparse tensors and fields as nodes of torch's trees, with the features as their leaf.

FSDP finds a module's inputs and outputs that way, and `torch.func` its arguments and results.
"""

from typing import Any, NoReturn

from torch.utils import _pytree


class _Frame:
    """All of a tensor but its features. Frames on the same set are equal."""

    def __init__(self, tensor: Any) -> None:
        self.kind, self.key, self.manager = type(tensor), tensor.coordinate_key, tensor.coordinate_manager
        self.attributes = {name: value for name, value in vars(tensor).items() if name != "_F"}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Frame) and self.manager is other.manager and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def _rebuilt(leaves: Any, frame: _Frame) -> Any:
    tensor = object.__new__(frame.kind)
    vars(tensor).update(frame.attributes)
    (tensor._F,) = leaves
    return tensor


def _refuse_paths(tensor: Any) -> NoReturn:
    # Export asks for these, and would take the coordinates for constants.
    raise TypeError(f"an exported module takes and returns plain tensors: build the {type(tensor).__name__} inside it")


def register(kind: type) -> None:
    _pytree.register_pytree_node(kind, lambda x: ([x._F], _Frame(x)), _rebuilt, flatten_with_keys_fn=_refuse_paths)
