"""superpoint_transformer's NAG files.

What that layout has no word for (own integer types, empty levels, the role of an oddly named array) goes in HDF5
attributes that start with `hypervox_`, which its reader passes over.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from .._arrays import to_numpy
from .._files import FileFormatError, PathLike
from ..hdf5 import arrays as hdf5_arrays
from ..hdf5.arrays import KeyFilter, child, read_array
from ..hdf5.store import read_ragged
from .hierarchy import Hierarchy, Level, Ragged, lift_points

_TORCH_INTEGERS = ("u1", "i2", "i4", "i8")
_COLOURS = ("rgb", "mean_rgb")
_STRUCTURE = ("super_index", "edge_index", "sub", "_not_indexable_", "_csr_", "_cluster_")
_MOST_CLASSES = 1 << 16


def read_nag(
    path: PathLike, *, levels: int | Iterable[int] | None = None, keys: Iterable[str] | None = None
) -> Hierarchy:
    """Read a superpoint_transformer NAG file, of version 3 or 2.

    `super_index` becomes each level's `parent`, `edge_index` its `edges`, and the lowest level's `sub` the
    `point_index`. Every other key keeps its name: `edge_attr` among the `edge_attributes`, the label histogram `y`
    as a dense attribute, lists such as `_instance_data_/obj` as `Ragged`. Integers are widened to int64, except for
    the colours `rgb` and `mean_rgb`. `levels` and `keys` are as for `load`.

    Raises:
        FileFormatError: The file is damaged or not a NAG.
    """
    with hdf5_arrays.open_file(path) as file:
        if "hypervox_kind" in file.attrs:
            raise FileFormatError(f"{path}: not a NAG file, but one that hypervox saved; use load")
        hdf5_arrays.check_version(file, file.attrs.get("hypervox_version", hdf5_arrays.VERSION))
        found = {int(m[2]): name for name in file if (m := re.fullmatch(r"(level|partition)_(\d{1,6})", name))}
    if not found or max(found) - min(found) + 1 != len(found):
        raise FileFormatError(f"{path}: not a NAG file: it has no consecutive groups level_0, level_1 and so on")
    stored, wanted = range(min(found), max(found) + 1), KeyFilter(keys)
    chosen = hdf5_arrays.choose_levels(path, stored, levels)
    with hdf5_arrays.open_file(path) as file:
        groups = {number: child(file, name) for number, name in found.items()}
        point_index = _owners(groups[stored.start])
        for number in range(stored.start, chosen.start):
            point_index = lift_points(point_index, _parent(groups, number))
        parts = [
            _read_level(groups[n], None if n == chosen[-1] else _parent(groups, n), n == stored[-1], wanted)
            for n in chosen
        ]
        hierarchy = Hierarchy(parts, point_index, chosen.start)
    wanted.check(path)
    return hierarchy


def _children(group: Any) -> Any:
    return child(group["_cluster_"], "sub") if "_cluster_" in group and "sub" in child(group, "_cluster_") else None


def _owners(group: Any) -> np.ndarray | None:
    """The node that lists each child."""
    if (sub := _children(group)) is None:
        return None
    members = read_array(sub, "value_0" if "value_0" in sub else "points", widen=True)
    lengths = np.diff(Ragged(read_array(sub, "pointers", widen=True), (members,)).pointers)
    count = int(sub.attrs.get("hypervox_size", members.max(initial=-1) + 1))
    is_plausible = count <= (2**32 if "hypervox_size" in sub.attrs else 1024 * len(members) + 2**20)
    if members.min(initial=0) < 0 or members.max(initial=-1) >= count or not is_plausible:
        raise ValueError(f"{sub.name} numbers its {len(members)} children from {members.min()} to {members.max()}")
    owners = np.full(count, -1)
    owners[members] = np.repeat(np.arange(len(lengths)), lengths)
    if np.count_nonzero(owners >= 0) < len(members):
        raise ValueError(f"{sub.name} lists a child twice")
    return owners


def _parent(groups: dict[int, Any], number: int) -> np.ndarray:
    group = groups[number]
    parent = read_array(group, "super_index", widen=True) if "super_index" in group else _owners(groups[number + 1])
    if parent is None:
        raise ValueError(f"{group.name} has no super_index, and the level above has no sub")
    return parent


def _count_nodes(group: Any, plain: list[str], whole: set[str]) -> int:
    if "hypervox_size" in group.attrs:
        return int(group.attrs["hypervox_size"])
    if (sub := _children(group)) is not None:
        return len(child(sub, "pointers")) - 1
    for name in ("super_index", "pos", *plain):
        if name in group and name not in whole and child(group, name).shape:
            return len(group[name])
    for name in group.get("_csr_", ()):
        return len(child(child(group["_csr_"], name), "pointers")) - 1
    raise ValueError(f"{group.name} holds nothing that gives its number of nodes")


def _read_level(group: Any, parent: np.ndarray | None, is_top: bool, wanted: KeyFilter) -> Level:
    plain = [name for name in group if name not in _STRUCTURE and isinstance(child(group, name), h5py.Dataset)]
    if "_not_indexable_" in group:
        whole = {name.decode() for name in read_array(group, "_not_indexable_").tolist()}
    else:
        whole = {name for name in plain if name.startswith("edge_") or name == "pos_offset"}
    if is_top and "super_index" in group:
        plain.append("super_index")  # the file was cut from a taller hierarchy
    size = _count_nodes(group, plain, whole)
    edges = read_array(group, "edge_index", widen=True) if "edge_index" in group else None
    parts: dict[str, Any] = {"attributes": {}, "edge_attributes": {}, "metadata": {}}
    for name in filter(wanted, plain):
        values = read_array(group, name, widen=name not in _COLOURS)
        if name not in whole:
            role = "attributes"
        elif name.startswith("edge_") and edges is not None and values.shape[:1] == edges.shape[1:]:
            role = "edge_attributes"
        else:
            role = "metadata"
        parts[hdf5_arrays.read_note(group[name], "hypervox_role") or role][name] = values
    for folder in (name for name in group if isinstance(child(group, name), h5py.Group)):
        for name in group[folder]:
            key = name if folder in ("_csr_", "_ragged_") else f"{folder}/{name}"
            if key != "_cluster_/sub" and wanted(key):
                item = child(group[folder], name)
                parts["attributes"][key] = _read_histogram(item, size) if folder == "_csr_" else read_ragged(item, True)
    return Level(parent=parent, edges=edges, size=size, **parts)


def _read_histogram(group: Any, size: int) -> np.ndarray:
    pointers, columns, values, shape = (
        read_array(group, n, widen=True) for n in ("pointers", "columns", "values", "shape")
    )
    lengths = np.diff(Ragged(pointers, (columns, values)).pointers)
    rows, width = shape.tolist()
    if not rows == size == len(lengths) or width > _MOST_CLASSES or (columns < 0).any() or (columns >= width).any():
        raise ValueError(f"{group.name} is not a histogram of shape ({size}, {width}), with at most 65536 classes")
    dense = np.zeros((rows, width), values.dtype)
    dense[np.repeat(np.arange(rows), lengths), columns] = values
    return dense


def write_nag(path: PathLike, hierarchy: Hierarchy) -> None:
    """Write a superpoint_transformer NAG file of version 3, atomically: the reverse of `read_nag`.

    The lists of children are built from the parents, in ascending order.
    """
    if not isinstance(hierarchy, Hierarchy):
        raise TypeError(f"write_nag takes a Hierarchy, not {type(hierarchy).__name__}")
    hierarchy = replace(hierarchy, levels=[replace(level) for level in hierarchy.levels])
    with hdf5_arrays.new_file(path) as file:
        file.attrs.update(start_i_level=hierarchy.first_level, hypervox_version=hdf5_arrays.VERSION)
        owners = hierarchy.point_index
        for number, level in enumerate(hierarchy.levels, hierarchy.first_level):
            _write_level(file.create_group(f"level_{number}"), level, owners)
            owners = level.parent


def _write(group: Any, name: str, values: Any) -> Any:
    values = to_numpy(values)
    dataset = hdf5_arrays.write_array(group, name, values, _TORCH_INTEGERS, check=False)
    if values.dtype.kind in "iu":
        hdf5_arrays.note_type(dataset, values.dtype)
    return dataset


def _write_ragged(group: Any, ragged: Ragged) -> None:
    _write(group, "pointers", ragged.pointers)
    for number, values in enumerate(ragged.values):
        _write(group, f"value_{number}", values)
    # In both kinds of list that the layout has, children and objects, the first array is the one of indices.
    _write(group, "is_index_value", (np.arange(len(ragged.values)) == 0).astype(np.uint8))


def _check_keys(level: Level) -> None:
    keys = [*level.attributes, *level.edge_attributes, *level.metadata]
    for key in keys:
        is_taken = key in _STRUCTURE and not (key == "super_index" and level.parent is None and key in level.attributes)
        pattern = (
            r"(?!_csr_/|_cluster_/sub$)(_\w+_/)?[^/\0]+"
            if isinstance(level.attributes.get(key), Ragged)
            else r"[^/\0]+"
        )
        if is_taken or keys.count(key) > 1 or key in (".", "_ragged_") or not re.fullmatch(pattern, key):
            raise ValueError(f"a NAG level cannot have the key {key!r}: it is reserved, used twice, or holds a slash")


def _write_level(group: Any, level: Level, owners: Any) -> None:
    _check_keys(level)
    group.attrs["hypervox_size"] = len(level)
    whole = [*level.edge_attributes, *level.metadata]
    for key, values in level.attributes.items():
        if isinstance(values, Ragged):
            _write_ragged(group.create_group(key if "/" in key else f"_ragged_/{key}"), values)
        elif key == "y" and values.ndim == 2 and values.shape[1] <= _MOST_CLASSES:
            dense, sparse = to_numpy(values), group.create_group("_csr_/y")
            rows, columns = np.nonzero(dense)
            _write(sparse, "pointers", np.searchsorted(rows, np.arange(len(dense) + 1)))
            _write(sparse, "columns", columns)
            _write(sparse, "values", dense[rows, columns])
            sparse["shape"] = np.array(dense.shape, np.int64)
        else:
            _write(group, key, values)
    for role in ("edge_attributes", "metadata"):
        for key, values in getattr(level, role).items():
            hdf5_arrays.write_note(_write(group, key, values), "hypervox_role", role)
    if level.parent is not None:
        _write(group, "super_index", level.parent)
    if level.edges is not None:
        _write(group, "edge_index", level.edges)
        whole.append("edge_index")
    if owners is not None:
        owners, sub = to_numpy(owners), group.create_group("_cluster_/sub")
        members = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        _write_ragged(sub, Ragged(np.searchsorted(owners[members], np.arange(len(level) + 1)), (members,)))
        sub.attrs["hypervox_size"] = len(owners)
        whole.append("sub")
    group.create_dataset("_not_indexable_", data=np.array(whole, object), dtype=h5py.string_dtype())
