"""Several hierarchies as one."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Array, is_tensor, like, to_numpy
from .hierarchy import Hierarchy
from .histograms import is_histogram, with_width
from .level import Level, Ragged

_BATCH = "batch"


def _concatenated(name: str, parts: Sequence[Any], axis: int = 0) -> Any:
    first = parts[0]
    if len({isinstance(part, Ragged) and len(part.values) + 1 for part in parts}) > 1:
        raise ValueError(f"{name} is not the same kind of list in every sample")
    if isinstance(first, Ragged):
        pointers = np.append(0, np.concatenate([np.diff(to_numpy(part.pointers)) for part in parts]).cumsum())
        values = zip(*(part.values for part in parts), strict=True)
        return Ragged(like(pointers, first.pointers), tuple(_concatenated(name, column) for column in values))
    if len({(*part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ValueError(f"{name} has the shapes {[tuple(part.shape) for part in parts]}, which cannot be joined")
    if not is_tensor(first):
        return np.concatenate(list(map(to_numpy, parts)), axis)
    tensors = [part.to(first.device) if is_tensor(part) else like(part, first) for part in parts]
    return sys.modules["torch"].cat(tensors, axis)


def _by_key(number: int, tables: Sequence[dict[str, Any]]) -> dict[str, Any]:
    for sample, table in enumerate(tables):
        if differing := set(table) ^ set(tables[0]):
            raise ValueError(f"in level {number}, only one of the samples 0 and {sample} has {min(differing)!r}")
    return {key: _concatenated(f"{key!r} in level {number}", [table[key] for table in tables]) for key in tables[0]}


def _renumbered(name: str, indices: Sequence[Array], sizes: Sequence[int], axis: int = 0) -> Array:
    """Numbers of nodes, each sample's counted on from those before. -1 stays."""
    if len({index is None for index in indices}) > 1:
        raise ValueError(f"only some of the samples have {name}")
    if indices[0] is None:
        return None
    firsts = np.cumsum([0, *sizes[:-1]]).tolist()
    return _concatenated(name, [i + first * (i >= 0) for i, first in zip(indices, firsts, strict=True)], axis)


def _joined_level(number: int, levels: Sequence[Level], parent_sizes: Sequence[int], model: Array) -> Level:
    if _BATCH in levels[0].attributes:
        raise ValueError(f"level {number} has an attribute {_BATCH!r} already")
    sizes = list(map(len, levels))
    samples = like(np.repeat(np.arange(len(levels)), sizes), model)
    return Level(
        _by_key(number, [level.attributes for level in levels]) | {_BATCH: samples},
        _renumbered("parents", [level.parent for level in levels], parent_sizes),
        _renumbered(f"edges in level {number}", [level.edges for level in levels], sizes, axis=1),
        _by_key(number, [level.edge_attributes for level in levels]),
        _by_key(number, [{key: values[None] for key, values in level.metadata.items()} for level in levels]),
    )


def _with_common_classes(trees: Sequence[Hierarchy]) -> Sequence[Hierarchy]:
    """The hierarchies with label histograms of one width. A tile's own is often set by its greatest label."""
    tops = [tree[-1].attributes.get("y") for tree in trees]
    if not all(map(is_histogram, tops)):
        return trees
    widths = [top.shape[1] for top in tops]  # type: ignore[union-attr]
    depths = {getattr(tree.levels[0].attributes.get("y"), "ndim", None) for tree in trees}
    if len(set(widths)) == 1 and len(depths) == 1:
        return trees

    def relabelled(level: Level, own_width: int) -> Level:
        labels = level.attributes.get("y")
        if labels is None or isinstance(labels, Ragged):
            return level
        found = with_width(to_numpy(labels), own_width, max(widths), as_histogram=2 in depths)
        return replace(level, attributes={**level.attributes, "y": like(found, labels)})

    return [
        replace(tree, levels=[relabelled(level, width) for level in tree])
        for tree, width in zip(trees, widths, strict=True)
    ]


def collate_hierarchies(hierarchies: Iterable[Hierarchy]) -> Hierarchy:
    """Join hierarchies that have the same levels and keys. It suits a `DataLoader`'s `collate_fn`.

    Each level gains the attribute `batch`, its nodes' samples, and its metadata gain a first axis for the sample.
    Parents, edges and `point_index` are renumbered. Each array is of the first sample's kind, and on its device.
    Label histograms `y` of different widths get the widest's, and their last column still counts the unlabelled.

    Example:
        >>> tree = Hierarchy([Level(parent=[0, 0]), Level(size=1)])
        >>> both = collate_hierarchies([tree, tree])
        >>> both[0].parent.tolist(), both.select(1, both[1]["batch"] == 1).sizes
        ([0, 0, 1, 1], (2, 1))
    """
    trees = list(hierarchies)
    if not trees or not all(isinstance(tree, Hierarchy) for tree in trees):
        raise ValueError("a batch needs one Hierarchy or more")
    first = trees[0]
    if any((tree.first_level, len(tree)) != (first.first_level, len(first)) for tree in trees):
        raise ValueError("the hierarchies of a batch must have the same levels")
    trees = list(_with_common_classes(trees))
    sizes = [*zip(*(tree.sizes for tree in trees), strict=True), ()]
    arrays = (values for level in first for values in (level.parent, *level.attributes.values()))
    model = next(filter(is_tensor, arrays), None)
    levels = [
        _joined_level(first.first_level + place, parts, sizes[place + 1], model)
        for place, parts in enumerate(zip(*trees, strict=True))
    ]
    points = [tree.point_index for tree in trees]
    if any(index is not None for index in points):
        points = [
            like(np.arange(n), model) if index is None else index for index, n in zip(points, sizes[0], strict=True)
        ]
    return Hierarchy(levels, _renumbered("a point_index", points, sizes[0]), first.first_level)
