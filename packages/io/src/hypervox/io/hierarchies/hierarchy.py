"""Levels of nodes, each inside a parent: voxel pyramids and superpoint graphs."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from hypervox.quantize import Pyramid

from .._arrays import Array, holds, is_tensor, like, to_numpy


def _as_array(values: Any) -> Any:
    return values if is_tensor(values) or isinstance(values, Ragged) else np.asarray(values)


def _take(values: Any, rows: np.ndarray) -> Any:
    return values[like(rows, values)]


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(first[key], second[key]) for key in first)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    if isinstance(first, _Value) or isinstance(second, _Value) or first is None or second is None:
        return type(first) is type(second) and first == second
    first, second = to_numpy(first), to_numpy(second)
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")


class _Value:
    """Compares dataclasses by the values of their arrays, wherever those are."""

    def __eq__(self: Any, other: Any) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(_equal(getattr(self, part.name), getattr(other, part.name)) for part in fields(self))


def _as_index(name: str, values: Any, low: int, high: int | None = None) -> Array:
    """`values` as int64, in kind, after checking that they lie in `low <= value < high`."""
    host = to_numpy(values)
    if host.size and host.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {host.dtype}")
    if host.size and (host.min() < low or (high is not None and host.max() >= high)):
        allowed = f"at least {low}" if high is None else f"from {low} to {high - 1}"
        raise ValueError(f"{name} must be {allowed}, but run from {host.min()} to {host.max()}")
    return values.long() if is_tensor(values) else host.astype(np.int64, copy=False)


@dataclass(eq=False)
class Ragged(_Value):
    """An attribute with a list for each node, such as the objects that a superpoint overlaps.

    Attributes:
        pointers: int64 `(N + 1,)`. Node `i` owns the rows from `pointers[i]` up to `pointers[i + 1]`.
        values: Arrays of those rows, all of one length.
    """

    pointers: Array
    values: tuple[Array, ...]

    def __post_init__(self) -> None:
        self.pointers, self.values = _as_index("pointers", self.pointers, 0), tuple(map(_as_array, self.values))
        pointers = to_numpy(self.pointers)
        ascends = pointers.ndim == 1 and len(pointers) and pointers[0] == 0 and (np.diff(pointers) >= 0).all()
        if not ascends or any(tuple(part.shape[:1]) != (pointers[-1],) for part in self.values):
            raise ValueError("pointers must ascend from 0 to the length of the values")

    def __len__(self) -> int:
        return len(self.pointers) - 1

    def __getitem__(self, nodes: Any) -> "Ragged":
        old = to_numpy(self.pointers)
        nodes = _chosen_rows(nodes, len(self))
        lengths = old[nodes + 1] - old[nodes]
        pointers = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(pointers[-1]) + np.repeat(old[nodes] - pointers[:-1], lengths)
        return Ragged(like(pointers, self.pointers), tuple(_take(part, rows) for part in self.values))


@dataclass(eq=False)
class Level(_Value):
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
            setattr(self, name, {key: _as_array(values) for key, values in getattr(self, name).items()})
        if self.parent is not None:
            self.parent = _as_index("parents", self.parent, 0)
            if self.parent.ndim != 1:
                raise ValueError(f"parent must have shape (N,), not {tuple(self.parent.shape)}")
            self.size = len(self.parent) if self.size is None else self.size
            _count_rows({"parent": self.parent}, self.size, "nodes")
        self.size = _count_rows(self.attributes, self.size, "nodes")
        if self.size is None or operator.index(self.size) < 0:
            raise ValueError("a level needs an attribute, a parent, or a size of at least 0")
        if self.edges is not None:
            self.edges = _as_index("the ends of edges", self.edges, 0, self.size)
            if self.edges.ndim != 2 or len(self.edges) != 2:
                raise ValueError(f"edges must have shape (2, E), not {tuple(self.edges.shape)}")
            _count_rows(self.edge_attributes, self.edges.shape[1], "edges")
        elif self.edge_attributes:
            raise ValueError("there are edge attributes but no edges")

    def __len__(self) -> int:
        return self.size or 0

    def __getitem__(self, key: str) -> Any:
        return self.attributes[key]

    def __repr__(self) -> str:
        edges = "" if self.edges is None else f", {self.edges.shape[1]} edges"
        return f"Level({len(self)} nodes{edges}, attributes={list(self.attributes)})"


def _count_rows(arrays: dict[str, Any], count: int | None, what: str) -> int | None:
    for key, values in arrays.items():
        if not isinstance(values, Ragged) and values.ndim == 0:
            raise ValueError(f"{key!r} is a single value, but needs a row for each of the {what}")
        count = len(values) if count is None else count
        if len(values) != count:
            raise ValueError(f"{key!r} has {len(values)} rows, but there are {count} {what}")
    return count


@dataclass(eq=False)
class Hierarchy(_Value):
    """Levels of nodes, finest first, in which each node has a parent in the next level.

    `hierarchy[number]` is a level, and -1 is the top one. `==` compares all values.

    Attributes:
        levels: The levels.
        point_index: int64 `(P,)`: for each original point, in file order, its node in the finest level, or -1 if it
            has none. None means that the finest nodes are the points, so a selection of them is a new set of points.
        first_level: The number of the finest level, which is above 0 if lower ones were not loaded.

    Example:
        >>> tree = Hierarchy([Level({"z": [1, 2, 3]}, parent=[0, 1, 0]), Level({"name": ["wall", "door"]})])
        >>> tree.sizes, tree.select(1, 0)[0]["z"].tolist(), tree.to_points(1, "name").tolist()
        ((3, 2), [1, 3], ['wall', 'door', 'wall'])
    """

    levels: Sequence[Level]
    point_index: Array = None
    first_level: int = 0

    def __post_init__(self) -> None:
        self.levels = tuple(self.levels)
        if not self.levels or not all(isinstance(level, Level) for level in self.levels):
            raise ValueError("a hierarchy needs one Level or more")
        if operator.index(self.first_level) < 0:
            raise ValueError(f"first_level must be at least 0, not {self.first_level}")
        for number, (level, above) in enumerate(zip(self.levels, self.levels[1:], strict=False), self.first_level):
            if level.parent is None:
                raise ValueError(f"level {number} has no parent index, but there is a level above it")
            _as_index(f"the parents of level {number}", level.parent, 0, len(above))
        if self.levels[-1].parent is not None:
            raise ValueError("the top level has a parent index, but there is no level above it")
        if self.point_index is not None:
            self.point_index = _as_index("the nodes in point_index", self.point_index, -1, len(self.levels[0]))
            if self.point_index.ndim != 1:
                raise ValueError(f"point_index must have shape (P,), not {tuple(self.point_index.shape)}")

    @classmethod
    def from_pyramid(cls, pyramid: Pyramid) -> "Hierarchy":
        """The levels of `hypervox.quantize.pyramid`.

        Their attributes are `coordinates`, `counts`, `index` and, if present, `features` and `labels`. Their metadata
        are `size` and `origin`.
        """
        levels = []
        for voxels, parent in zip(pyramid.levels, (*pyramid.parents, None), strict=True):
            parts = {key: getattr(voxels, key) for key in ("coordinates", "features", "labels", "counts", "index")}
            attributes = {key: values for key, values in parts.items() if values is not None}
            levels.append(Level(attributes, parent, metadata={"size": voxels.size, "origin": voxels.origin}))
        return cls(levels, pyramid.levels[0].inverse)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of nodes in each level."""
        return tuple(map(len, self.levels))

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Any:
        return iter(self.levels)

    def __getitem__(self, level: int) -> Level:
        return self.levels[self._position(level)]

    def __repr__(self) -> str:
        return f"Hierarchy(sizes={self.sizes}, first_level={self.first_level})"

    def _position(self, level: int) -> int:
        position = level + len(self) if operator.index(level) < 0 else level - self.first_level
        if not 0 <= position < len(self):
            raise IndexError(
                f"there is no level {level}, only {self.first_level} to {self.first_level + len(self) - 1}"
            )
        return position

    def select(self, level: int, index: Any) -> "Hierarchy":
        """Keep some nodes of a level, all their descendants and ancestors, and the edges with both ends kept.

        The nodes are renumbered: those of `level` in the order given, the others in their old order. Attributes are
        copied as they are, so an ancestor's still describe all its former children. Each array stays on its device.

        Args:
            level: The level's number.
            index: An int, a slice, a boolean mask, or a list, array or tensor of distinct nodes.
        """
        position = self._position(level)
        parents = [None if part.parent is None else to_numpy(part.parent) for part in self.levels]
        kept = {position: _chosen_rows(index, self.sizes[position])}
        if len(np.unique(kept[position])) < len(kept[position]):
            raise ValueError("a node can be selected only once")
        for above in range(position + 1, len(self)):
            kept[above] = np.unique(np.asarray(parents[above - 1])[kept[above - 1]])
        numbers: dict[int, np.ndarray] = {}
        for number in reversed(range(len(self))):
            if number < position:
                kept[number] = np.flatnonzero(numbers[number + 1][parents[number]] >= 0)
            # The spare last entry sends -1 to -1.
            numbers[number] = np.full(self.sizes[number] + 1, -1)
            numbers[number][kept[number]] = np.arange(len(kept[number]))
        levels = [_subset(part, kept[n], numbers[n], numbers.get(n + 1)) for n, part in enumerate(self.levels)]
        point_index = self.point_index
        if point_index is not None:
            point_index = like(numbers[0][to_numpy(point_index)], point_index)
        return replace(self, levels=levels, point_index=point_index)

    def to_points(self, level: int, values: Any, fill: Any = None) -> Array:
        """Give each original point, in file order, the value of the node of `level` that holds it.

        Args:
            level: The level's number.
            values: `(N, ...)` values of its nodes, or the name of an attribute. A tensor gives a tensor.
            fill: The value for points in no node, which were dropped or not selected. Needed if there are any.
        """
        position = self._position(level)
        values = self.levels[position][values] if isinstance(values, str) else _as_array(values)
        _count_rows({"values": values}, self.sizes[position], f"nodes in level {level}")
        nodes = np.arange(self.sizes[0]) if self.point_index is None else to_numpy(self.point_index)
        inside = nodes >= 0
        nodes = nodes[inside]
        for below in self.levels[:position]:
            nodes = to_numpy(below.parent)[nodes]
        found = _take(values, nodes)
        if len(nodes) == len(inside):
            return found
        if fill is None:
            raise ValueError(f"{len(inside) - len(nodes)} points are in no node; pass the value for them as fill=")
        # The type widens if it cannot hold the fill.
        own, fill = to_numpy(values[:0]).dtype, to_numpy(fill)
        fits = own.kind in "biuf" and (own.kind == "f" or holds(own if own.kind != "b" else np.uint8, fill))
        dtype = own if fits and (own.kind != "b" or fill.dtype == bool) else np.promote_types(own, fill.dtype)
        out = like(np.full((len(inside), *values.shape[1:]), fill, dtype), values)
        if is_tensor(values):
            out, found = (out.to(values.dtype), found) if dtype == own else (out, found.to(out.dtype))
        out[like(inside, values)] = found
        return out


def _chosen_rows(index: Any, size: int) -> np.ndarray:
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


def _subset(level: Level, rows: np.ndarray, numbers: np.ndarray, parent_numbers: np.ndarray | None) -> Level:
    parent = edges = None
    edge_attributes = {}
    if parent_numbers is not None:
        parent = like(parent_numbers[to_numpy(level.parent)[rows]], level.parent)
    if level.edges is not None:
        ends = numbers[to_numpy(level.edges)]
        whole = np.flatnonzero((ends >= 0).all(axis=0))
        edges = like(ends[:, whole], level.edges)
        edge_attributes = {key: _take(values, whole) for key, values in level.edge_attributes.items()}
    attributes = {key: _take(values, rows) for key, values in level.attributes.items()}
    return Level(attributes, parent, edges, edge_attributes, level.metadata, len(rows))


def lift_points(point_index: np.ndarray | None, parent: np.ndarray) -> np.ndarray:
    """The `point_index` of a hierarchy that has lost its finest level, whose parents are `parent`."""
    if point_index is None:
        return parent
    return np.append(parent, -1)[_as_index("the nodes of the points", point_index, -1, len(parent))]
