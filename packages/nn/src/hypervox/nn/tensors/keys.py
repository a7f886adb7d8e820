"""The names that a manager gives to sets, and the keys that refer to them.

Keys hold sets, but no set holds another, so reference counts alone free what a loop leaves behind.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..topology import Cells, Points

Recipe = tuple[Any, ...]

_NAMING = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread that it lacks.
    os.register_at_fork(before=_NAMING.acquire, after_in_parent=_NAMING.release, after_in_child=_NAMING.release)


def naming() -> contextlib.AbstractContextManager[Any]:
    """Held while a set is named, but not while it is built. A trace has one thread, and cannot follow a lock."""
    return contextlib.nullcontext() if torch.compiler.is_compiling() else _NAMING


class Registry:
    """A manager's living sets, by name and by the recipe that made them.

    It is a `weakref.WeakValueDictionary` without the callbacks, which `torch.compile` cannot trace.
    """

    def __init__(self) -> None:
        self._references: dict[Any, weakref.ref[Any]] = {}
        self._next_sweep = 64

    def get(self, name: Hashable) -> Any:
        reference = self._references.get(name)
        return None if reference is None else reference()

    def put(self, name: Hashable, value: object) -> None:
        with naming():
            if not torch.compiler.is_compiling() and len(self._references) >= self._next_sweep:
                self._references = {name: weakref.ref(value) for name, value in self.living().items()}
                self._next_sweep = 64 + 2 * len(self._references)
            self._references[name] = weakref.ref(value)

    def living(self) -> dict[Any, Any]:
        return {name: value for name in list(self._references) if (value := self.get(name)) is not None}

    def __reduce__(self) -> tuple[Any, ...]:
        return Registry, ()  # Sets that are copied along add themselves again.


class Samples(NamedTuple):
    """The coordinates that a set descends from. Their batch indices are its samples, even those pruned to nothing."""

    serial: Hashable
    coordinates: Tensor


class CoordinateSet:
    """A set of cells under its name, with the recipe that made it and the samples that it descends from."""

    def __init__(
        self, registry: Registry, sites: Cells, name: str, serial: int, recipe: Recipe | None, samples: Samples
    ) -> None:
        self.registry, self.sites, self.stride = registry, sites, sites.spacing
        self.name, self.serial, self.recipe, self.samples = name, serial, recipe, samples
        self.needless_unions: dict[Recipe, bool] = {}  # Those whose first set had every cell.
        registry.put((self.stride, name), self)
        if recipe is not None:
            registry.put(recipe, self)

    def pin_memory(self) -> None:
        self.sites = self.sites.pin_memory()
        self.samples = Samples(self.samples.serial, self.samples.coordinates.pin_memory())

    def __reduce__(self) -> tuple[Any, ...]:
        return CoordinateSet, (self.registry, self.sites, self.name, self.serial, self.recipe, self.samples)


class PointSet:
    """The points of a field under their name."""

    def __init__(self, registry: Registry, sites: Points, stride: tuple[int, ...], name: str, serial: int) -> None:
        self.registry, self.sites, self.stride = registry, sites, stride
        self.name, self.serial, self.samples = name, serial, Samples(serial, sites.coordinates)
        registry.put(("points", stride, name), self)

    def pin_memory(self) -> None:
        self.sites = self.sites.pin_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        return PointSet, (self.registry, self.sites, self.stride, self.name, self.serial)


class CoordinateMapKey:
    """Names a set of coordinates in a manager, and keeps it alive.

    ``CoordinateMapKey(1 + D)`` is unset, for a call to fill in; ``CoordinateMapKey(tensor_stride, string_id)`` names a
    set. Keys of one stride and name are equal.
    """

    def __init__(self, size_or_stride: int | Sequence[int], string_id: str = "") -> None:
        self._id: tuple[tuple[int, ...], str] | None = None
        self._set: CoordinateSet | PointSet | None = None
        self._finer: CoordinateMapKey | None = None  # The key that this one was strided from.
        if isinstance(size_or_stride, (int, np.integer)):
            self._size = int(size_or_stride)
        else:
            self._size = len(size_or_stride) + 1
            self.set_key(size_or_stride, string_id)

    def set_key(
        self, tensor_stride: "Sequence[int] | tuple[Sequence[int], str] | CoordinateMapKey", string_id: str = ""
    ) -> None:
        """Name a set: by stride and name, by the pair that `get_key` returns, or as another key does."""
        given: Any = tensor_stride
        if isinstance(given, CoordinateMapKey):
            self._size, self._id, self._set, self._finer = given._size, given._id, given._set, given._finer
            return
        if len(given) == 2 and isinstance(given[1], str):
            given, string_id = given
        if len(given) != self._size - 1:
            raise ValueError(f"this key needs a stride of {self._size - 1} values, not {list(given)}")
        self._id, self._set, self._finer = (tuple(int(step) for step in given), string_id), None, None

    def is_key_set(self) -> bool:
        """Whether the key names a set yet."""
        return self._id is not None

    def is_field(self) -> bool:
        """Whether the key is known to be a `TensorField`'s."""
        return isinstance(self._set, PointSet)

    def get_key(self) -> tuple[list[int], str]:
        """The tensor stride and the name."""
        if self._id is None:
            raise ValueError("this CoordinateMapKey names no set yet")
        return list(self._id[0]), self._id[1]

    def get_tensor_stride(self) -> list[int]:
        """The distance between neighbouring cells, per axis."""
        return self.get_key()[0]

    def get_coordinate_size(self) -> int:
        """The number of columns, `1 + D`."""
        return self._size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CoordinateMapKey) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"CoordinateMapKey({self._size if self._id is None else ', '.join(map(repr, self.get_key()))})"


def key_of(found: CoordinateSet | PointSet, finer: CoordinateMapKey | None = None) -> CoordinateMapKey:
    key = CoordinateMapKey(len(found.stride) + 1)
    key._id, key._set, key._finer = (found.stride, found.name), found, finer
    return key
