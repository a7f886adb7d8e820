"""Levels of nodes, each inside a parent: voxel pyramids and superpoint graphs."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hypervox.quantize import Pyramid, Superpoints

from .._arrays import Array, holds, is_tensor, like, to_numpy
from .histograms import label_histograms
from .level import Level, Value, as_array, as_index, chosen_rows, count_rows, take


@dataclass(eq=False)
class Hierarchy(Value):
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
            as_index(f"the parents of level {number}", level.parent, 0, len(above))
        if self.levels[-1].parent is not None:
            raise ValueError("the top level has a parent index, but there is no level above it")
        if self.point_index is not None:
            self.point_index = as_index("the nodes in point_index", self.point_index, -1, len(self.levels[0]))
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

    @classmethod
    def from_superpoints(
        cls,
        superpoints: Superpoints,
        labels: Array | None = None,
        num_classes: int | None = None,
        *,
        attributes: Mapping[str, Array] | None = None,
        origin: Array | None = None,
    ) -> "Hierarchy":
        """The points as level 0, and the levels of `hypervox.quantize.superpoints` above them, as a NAG has them.

        Every level has `pos`, and those above the points have `node_size`, the number of their points, and `edges`.

        Args:
            superpoints: The partitions.
            labels: `(N,)` classes, which give `y`: the points' own, and for superpoints a histogram. As in
                superpoint_transformer, the number `num_classes`, and a last column, stand for any label out of range.
            num_classes: By default one more than the greatest label.
            attributes: More of the points' own, such as `rgb`.
            origin: `(D,)`. If given, it is the metadata `pos_offset`, and `pos` counts from there, in float32. Map
                coordinates need that to suit superpoint_transformer.
        """
        points = superpoints.points
        above = (*superpoints.parents, None)
        offset = {} if origin is None else {"pos_offset": to_numpy(origin).astype(np.float64)}

        def placed(positions: Array) -> Array:
            found = to_numpy(positions)
            return like((found - offset["pos_offset"]).astype(np.float32), points) if offset else positions

        parts = [{**(attributes or {}), "pos": placed(points)}]
        for positions, counts in zip(superpoints.positions, superpoints.counts, strict=True):
            parts.append({"pos": placed(positions), "node_size": counts})
        if labels is not None:
            for part, found in zip(parts, label_histograms(superpoints, labels, num_classes), strict=True):
                part["y"] = like(found, points)
        levels = zip(parts, above, (None, *superpoints.edges), strict=True)
        return cls([Level(part, parent, edges, metadata=offset) for part, parent, edges in levels])

    def to(self, device: Any) -> "Hierarchy":
        """The hierarchy with its arrays as tensors on a torch device. Text, which no tensor holds, stays as it is."""
        import torch

        def moved(values: Any) -> Any:
            if is_tensor(values):
                return values.to(device)
            if values.dtype.kind not in "biufc" or values.dtype.char in "gG":
                return values
            return torch.from_numpy(values.astype(values.dtype.newbyteorder("="), order="C")).to(device)

        return self._mapped(moved)

    def numpy(self) -> "Hierarchy":
        """The hierarchy with NumPy arrays in place of its tensors."""
        return self._mapped(to_numpy)

    def _mapped(self, change: Callable[[Array], Array]) -> "Hierarchy":
        def mapped(part: Any) -> Any:
            if isinstance(part, Value):
                return replace(part, **{own.name: mapped(getattr(part, own.name)) for own in fields(part)})  # type: ignore[arg-type,type-var]
            if isinstance(part, dict):
                return {key: mapped(values) for key, values in part.items()}
            if isinstance(part, tuple):
                return tuple(map(mapped, part))
            return change(part) if is_tensor(part) or isinstance(part, np.ndarray) else part

        return mapped(self)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of nodes in each level."""
        return tuple(map(len, self.levels))

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Iterator[Level]:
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

    def select(self, level: int, index: slice | ArrayLike) -> "Hierarchy":
        """Keep some nodes of a level, all their descendants and ancestors, and the edges with both ends kept.

        The nodes are renumbered: those of `level` in the order given, the others in their old order. Attributes are
        copied as they are, so an ancestor's still describe all its former children. Each array stays on its device.

        Args:
            level: The level's number.
            index: An int, a slice, a boolean mask, or a list, array or tensor of distinct nodes.
        """
        position = self._position(level)
        parents = [None if part.parent is None else to_numpy(part.parent) for part in self.levels]
        kept = {position: chosen_rows(index, self.sizes[position])}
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
        values = self.levels[position][values] if isinstance(values, str) else as_array(values)
        count_rows({"values": values}, self.sizes[position], f"nodes in level {level}")
        nodes = np.arange(self.sizes[0]) if self.point_index is None else to_numpy(self.point_index)
        inside = nodes >= 0
        nodes = nodes[inside]
        for below in self.levels[:position]:
            nodes = to_numpy(below.parent)[nodes]
        found = take(values, nodes)
        if len(nodes) == len(inside):
            return found
        if fill is None:
            raise ValueError(f"{len(inside) - len(nodes)} points are in no node; pass the value for them as fill=")
        # The type widens if it cannot hold the fill.
        own = to_numpy(values[:0]).dtype
        fill = to_numpy(fill)
        fits = own.kind in "biuf" and (own.kind == "f" or holds(own if own.kind != "b" else np.uint8, fill))
        dtype = own if fits and (own.kind != "b" or fill.dtype == bool) else np.promote_types(own, fill.dtype)
        out = like(np.full((len(inside), *values.shape[1:]), fill, dtype), values)
        if is_tensor(values):
            out, found = (out.to(values.dtype), found) if dtype == own else (out, found.to(out.dtype))
        out[like(inside, values)] = found
        return out


def _subset(level: Level, rows: np.ndarray, numbers: np.ndarray, parent_numbers: np.ndarray | None) -> Level:
    parent = edges = None
    edge_attributes = {}
    if parent_numbers is not None:
        parent = like(parent_numbers[to_numpy(level.parent)[rows]], level.parent)
    if level.edges is not None:
        ends = numbers[to_numpy(level.edges)]
        whole = np.flatnonzero((ends >= 0).all(axis=0))
        edges = like(ends[:, whole], level.edges)
        edge_attributes = {key: take(values, whole) for key, values in level.edge_attributes.items()}
    attributes = {key: take(values, rows) for key, values in level.attributes.items()}
    return Level(attributes, parent, edges, edge_attributes, level.metadata, len(rows))


def lift_points(point_index: np.ndarray | None, parent: np.ndarray) -> np.ndarray:
    """The `point_index` of a hierarchy that has lost its finest level, whose parents are `parent`."""
    if point_index is None:
        return parent
    return np.append(parent, -1)[as_index("the nodes of the points", point_index, -1, len(parent))]
