"""Names for the sets of `hypervox.nn.topology`, and the keys that carry them."""

import functools
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..topology import Points, Sites

_numbers = itertools.count(1)


def unused_name(stem: str = "") -> str:
    return f"{stem}#{next(_numbers)}"


class Names:
    """What one manager calls its sets.

    The first set of each tensor stride is kept, and has the empty name. Any other gets a number, but only when its name
    is asked for, so a network that asks for none pays for none.
    """

    def __init__(self) -> None:
        self.first: dict[tuple[bool, tuple[int, ...]], list[Sites]] = {}  # By whether they are points, and stride.

    @functools.cached_property
    def _given(self) -> weakref.WeakKeyDictionary[Sites, str]:
        return weakref.WeakKeyDictionary()

    def add(self, sites: Sites, name: str = "") -> None:
        sites.descend_from(sites)
        self.first.setdefault((isinstance(sites, Points), sites.spacing), sites.lineage())
        if name and not torch.compiler.is_compiling():  # A trace cannot follow a weak dictionary.
            is_taken = self.find(sites.spacing, name, isinstance(sites, Points)) is not None
            self._given.setdefault(sites, unused_name(name) if is_taken else name)

    def find(self, stride: tuple[int, ...], name: str = "", points: bool = False) -> Sites | None:
        if not name:
            return self.first[points, stride][0] if (points, stride) in self.first else None
        named = (sites for sites, given in self._given.copy().items() if given == name)
        return next((sites for sites in named if (isinstance(sites, Points), sites.spacing) == (points, stride)), None)

    def name_of(self, sites: Sites) -> str:
        is_first = sites is self.find(sites.spacing, points=isinstance(sites, Points))
        return self._given.setdefault(sites, "" if is_first else unused_name())

    def __getstate__(self) -> dict[str, Any]:
        return {"first": self.first, "given": dict(self._given)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.first = state["first"]
        self._given.update(state["given"])


class CoordinateMapKey:
    """Names a set of coordinates in a manager, and keeps it alive.

    ``CoordinateMapKey(1 + D)`` is unset, for a call to fill in; ``CoordinateMapKey(tensor_stride, string_id)`` names a
    set. Keys of one stride and name are equal.

    Attributes:
        sites: The set, once a manager has found it.
    """

    sites: Sites | None = None
    _stride: tuple[int, ...] | None = None
    _name = ""
    _names: Names | None = None

    def __init__(self, size_or_stride: int | Sequence[int], string_id: str = "") -> None:
        if isinstance(size_or_stride, (int, np.integer)):
            self._size = int(size_or_stride)
        else:
            self._size = len(size_or_stride) + 1
            self.set_key(size_or_stride, string_id)

    def refer_to(self, sites: Sites, names: Names) -> None:
        """Hold a set of the manager that has these `names`."""
        self.sites = sites
        self._lineage = sites.lineage()
        self._stride = sites.spacing
        self._names = names

    def set_key(
        self, tensor_stride: "Sequence[int] | tuple[Sequence[int], str] | CoordinateMapKey", string_id: str = ""
    ) -> None:
        """Name a set: by stride and name, by the pair that `get_key` returns, or as another key does."""
        given: Any = tensor_stride
        if isinstance(given, CoordinateMapKey):
            if given.sites is not None and given._names is not None:
                self._size = given._size
                return self.refer_to(given.sites, given._names)
            given = given.get_key()
        if len(given) == 2 and isinstance(given[1], str):
            given, string_id = given
        if len(given) != self._size - 1:
            raise ValueError(f"this key needs a stride of {self._size - 1} values, not {list(given)}")
        self.sites = self._names = None
        self._stride = tuple(int(step) for step in given)
        self._name = string_id

    def is_key_set(self) -> bool:
        """Whether the key names a set yet."""
        return self._stride is not None

    def is_field(self) -> bool:
        """Whether the key is known to be a `TensorField`'s."""
        return isinstance(self.sites, Points)

    def get_key(self) -> tuple[list[int], str]:
        """The tensor stride and the name."""
        name = self._name if self.sites is None or self._names is None else self._names.name_of(self.sites)
        return self.get_tensor_stride(), name

    def get_tensor_stride(self) -> list[int]:
        """The distance between neighbouring cells, per axis."""
        if self._stride is None:
            raise ValueError("this CoordinateMapKey names no set yet")
        return list(self._stride)

    def get_coordinate_size(self) -> int:
        """The number of columns, `1 + D`."""
        return self._size

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CoordinateMapKey) or self._stride != other._stride:
            return False
        return self.sites is other.sites if self._compares_by_set(other) else self.get_key() == other.get_key()

    def _compares_by_set(self, other: "CoordinateMapKey") -> bool:
        if self.sites is None or other.sites is None:
            return self._stride is None
        return self.sites is other.sites or self._names is other._names

    def __hash__(self) -> int:
        return hash(self._stride)

    def __repr__(self) -> str:
        return f"CoordinateMapKey({', '.join(map(repr, self.get_key())) if self.is_key_set() else self._size})"
