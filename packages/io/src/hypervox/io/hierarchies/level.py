"""One level of a hierarchy: its nodes' attributes, parents and edges."""

import operator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, is_tensor, like, to_numpy


def as_array(values: Any) -> Any:
    return values if is_tensor(values) or isinstance(values, Ragged) else np.asarray(values)


def take(values: Any, rows: np.ndarray) -> Any:
    return values[like(rows, values)]


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(first[key], second[key]) for key in first)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    if isinstance(first, Value) or isinstance(second, Value) or first is None or second is None:
        return type(first) is type(second) and first == second
    first, second = to_numpy(first), to_numpy(second)
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")


class Value:
    """Compares dataclasses by the values of their arrays, wherever those are."""

    def __eq__(self: Any, other: Any) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(_equal(getattr(self, part.name), getattr(other, part.name)) for part in fields(self))


def as_index(name: str, values: Any, low: int, high: int | None = None) -> Array:
    """`values` as int64, in kind, after checking that they lie in `low <= value < high`."""
    host = to_numpy(values)
    if host.size and host.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {host.dtype}")
    if host.size and (host.min() < low or (high is not None and host.max() >= high)):
        allowed = f"at least {low}" if high is None else f"from {low} to {high - 1}"
        raise ValueError(f"{name} must be {allowed}, but run from {host.min()} to {host.max()}")
    return values.long() if is_tensor(values) else host.astype(np.int64, copy=False)


@dataclass(eq=False)
class Ragged(Value):
    """An attribute with a list for each node, such as the objects that a superpoint overlaps.

    Attributes:
        pointers: int64 `(N + 1,)`. Node `i` owns the rows from `pointers[i]` up to `pointers[i + 1]`.
        values: Arrays of those rows, all of one length.
    """

    pointers: Array
    values: tuple[Array, ...]

    def __post_init__(self) -> None:
        self.pointers = as_index("pointers", self.pointers, 0)
        self.values = tuple(map(as_array, self.values))
        pointers = to_numpy(self.pointers)
        ascends = pointers.ndim == 1 and len(pointers) and pointers[0] == 0 and (np.diff(pointers) >= 0).all()
        if not ascends or any(tuple(part.shape[:1]) != (pointers[-1],) for part in self.values):
            raise ValueError("pointers must ascend from 0 to the length of the values")

    def __len__(self) -> int:
        return len(self.pointers) - 1

    def __getitem__(self, nodes: slice | ArrayLike) -> "Ragged":
        old = to_numpy(self.pointers)
        nodes = chosen_rows(nodes, len(self))
        lengths = old[nodes + 1] - old[nodes]
        pointers = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(pointers[-1]) + np.repeat(old[nodes] - pointers[:-1], lengths)
        return Ragged(like(pointers, self.pointers), tuple(take(part, rows) for part in self.values))


@dataclass(eq=False)
class Level(Value):
    """The `N` nodes of one level of a `Hierarchy`. Each array may be a tensor on any device.

    `len(level)` is `N`, and `level[key]` is an attribute of the nodes.

    Attributes:
        attributes: `(N, ...)` arrays, or `Ragged` lists, by name.
        parent: int64 `(N,)`, each node's row in the next level. None in the top level.
        edges: int64 `(2, E)` pairs of nodes, or None.
        edge_attributes: `(E, ...)` arrays by name.
        metadata: Arrays that describe the level as a whole, which a selection leaves alone.
        size: `N`. It need be given only if there is neither an attribute nor `parent`.
    """

    attributes: dict[str, Any] = field(default_factory=dict)
    parent: Array = None
    edges: Array = None
    edge_attributes: dict[str, Array] = field(default_factory=dict)
    metadata: dict[str, Array] = field(default_factory=dict)
    size: int | None = None

    def __post_init__(self) -> None:
        for name in ("attributes", "edge_attributes", "metadata"):
            if not all(isinstance(key, str) and key for key in getattr(self, name)):
                raise ValueError(f"the keys of {name} must be strings, and not empty")
            setattr(self, name, {key: as_array(values) for key, values in getattr(self, name).items()})
        if self.parent is not None:
            self.parent = as_index("parents", self.parent, 0)
            if self.parent.ndim != 1:
                raise ValueError(f"parent must have shape (N,), not {tuple(self.parent.shape)}")
            self.size = len(self.parent) if self.size is None else self.size
            count_rows({"parent": self.parent}, self.size, "nodes")
        self.size = count_rows(self.attributes, self.size, "nodes")
        if self.size is None or operator.index(self.size) < 0:
            raise ValueError("a level needs an attribute, a parent, or a size of at least 0")
        if self.edges is not None:
            self.edges = as_index("the ends of edges", self.edges, 0, self.size)
            if self.edges.ndim != 2 or len(self.edges) != 2:
                raise ValueError(f"edges must have shape (2, E), not {tuple(self.edges.shape)}")
            count_rows(self.edge_attributes, self.edges.shape[1], "edges")
        elif self.edge_attributes:
            raise ValueError("there are edge attributes but no edges")

    def __len__(self) -> int:
        return self.size or 0

    def __getitem__(self, key: str) -> Any:
        return self.attributes[key]

    def __repr__(self) -> str:
        edges = "" if self.edges is None else f", {self.edges.shape[1]} edges"
        return f"Level({len(self)} nodes{edges}, attributes={list(self.attributes)})"


def count_rows(arrays: dict[str, Any], count: int | None, what: str) -> int | None:
    for key, values in arrays.items():
        if not isinstance(values, Ragged) and values.ndim == 0:
            raise ValueError(f"{key!r} is a single value, but needs a row for each of the {what}")
        count = len(values) if count is None else count
        if len(values) != count:
            raise ValueError(f"{key!r} has {len(values)} rows, but there are {count} {what}")
    return count


def chosen_rows(index: Any, size: int) -> np.ndarray:
    if isinstance(index, slice):
        return np.arange(*index.indices(size))
    if isinstance(index, list | tuple):
        index = [item.item() if is_tensor(item) else item for item in index]
    rows = to_numpy(index)
    if rows.dtype == bool:
        if rows.shape != (size,):
            raise IndexError(f"a mask of shape {rows.shape} does not fit {size} nodes")
        return np.flatnonzero(rows)
    if rows.ndim > 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError(f"index must be an int, a slice, a mask or a list of ints, not {rows.dtype} {rows.shape}")
    if rows.size and (int(rows.min()) < -size or int(rows.max()) >= size):
        raise IndexError(f"there is no node {rows.max() if int(rows.max()) >= size else rows.min()} among {size}")
    return rows.reshape(-1).astype(np.int64) % max(size, 1)
