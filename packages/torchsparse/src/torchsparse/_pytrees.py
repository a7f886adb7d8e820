"""The sparse tensor as a node of torch's trees, with the features as its leaf, for FSDP and `torch.func`."""

from typing import Any, NoReturn

from torch.utils import _pytree


class _Rest:
    """A tensor's other attributes. Two are equal if they have the very same coordinates."""

    def __init__(self, x: Any) -> None:
        self.attributes = vars(x) | {"feats": None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Rest) and self.attributes["coords"] is other.attributes["coords"]

    def __hash__(self) -> int:
        return id(self.attributes["coords"])


def _refuse_export(x: Any) -> NoReturn:
    raise TypeError("export would take the coordinates for constants: build the SparseTensor inside the module")


def register(kind: type) -> None:
    def rebuild(leaves: Any, rest: _Rest) -> Any:
        x: Any = object.__new__(kind)
        vars(x).update(rest.attributes, feats=next(iter(leaves)))
        return x

    _pytree.register_pytree_node(kind, lambda x: ([x.feats], _Rest(x)), rebuild, flatten_with_keys_fn=_refuse_export)
