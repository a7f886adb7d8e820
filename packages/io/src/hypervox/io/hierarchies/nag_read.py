"""Reading superpoint_transformer's NAG files."""

import re
import warnings
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np

from .._files import FileFormatError, PathLike
from ..hdf5 import arrays as hdf5_arrays
from ..hdf5.arrays import KeyFilter, child, read_array, read_note
from . import nag_layout as layout
from .hierarchy import Hierarchy, lift_points
from .level import Level, Ragged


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
        hdf5_arrays.check_version(file, file.attrs.get("hypervox_version", 1), layout.VERSION)
        found = {int(m[2]): name for name in file if (m := re.fullmatch(r"(level|partition)_(\d{1,6})", name))}
    if not found or max(found) - min(found) + 1 != len(found):
        raise FileFormatError(f"{path}: not a NAG file: it has no consecutive groups level_0, level_1 and so on")
    stored = range(min(found), max(found) + 1)
    wanted = KeyFilter(keys)
    chosen = hdf5_arrays.choose_levels(path, stored, levels)
    differing = []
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
        for number in chosen[1:]:
            listed = _owners(groups[number])
            if listed is not None and not np.array_equal(listed, hierarchy[number - 1].parent):
                differing.append(number)
    if differing:
        warnings.warn(
            f"{path}: sub in levels {differing} disagrees with super_index below, which is used", stacklevel=2
        )
    wanted.check(path)
    return hierarchy


def _children(group: h5py.Group) -> Any:
    return child(group["_cluster_"], "sub") if "_cluster_" in group and "sub" in child(group, "_cluster_") else None


def _read(group: h5py.Group, name: str, widen: bool = True) -> np.ndarray:
    """An array as it was before `write_nag` made it fit for a tensor."""
    values = read_array(group, name, widen=widen and layout.BYTES_OF not in child(group, name).attrs)
    if own := read_note(group[name], layout.BYTES_OF):
        values = values.view(own).squeeze(-1)
    return values.squeeze(0) if layout.SINGLE in group[name].attrs else values


def _read_list(group: h5py.Group, prefix: str = "") -> Ragged:
    """Versions of the layout call the values `value_0` and so on, `0` and so on, or by their meaning."""
    found = {name.removeprefix(prefix) for name in group if name.startswith(prefix)}
    if prefix:
        found = {name for name in found if read_note(child(group, prefix + name), layout.ROLE) == layout.LIST_PART}
    found -= {"pointers", "is_index_value", layout.PLACED}
    numbers = range(len(found))
    for names in ([f"value_{i}" for i in numbers], [str(i) for i in numbers], ["obj", "count", "y"], ["points"]):
        if found == set(names):
            pointers = read_array(group, prefix + "pointers", widen=True)
            return Ragged(pointers, tuple(_read(group, prefix + name) for name in names))
    raise ValueError(f"{group.name} holds {sorted(found)}, which are not the values of a list")


def _count_children(sub: h5py.Group, members: np.ndarray) -> int:
    """Children in no node take no room in the lists, so their number must not be taken on trust."""
    if layout.SIZE not in sub.attrs:
        count = int(members.max(initial=-1)) + 1
        most = 1024 * len(members) + 2**20
    elif sub.file.attrs.get("hypervox_version") == 1:  # which stored nothing to check it against
        count = int(sub.attrs[layout.SIZE])
        most = 2**32
    else:
        count = int(sub.attrs[layout.SIZE])
        most = 8 * read_array(sub, layout.PLACED).size if layout.PLACED in sub else len(members)
    if count > most:
        raise ValueError(f"{sub.name} promises {count} children, but lists {len(members)}")
    return count


def _owners(group: h5py.Group) -> np.ndarray | None:
    """The node that lists each child."""
    if (sub := _children(group)) is None:
        return None
    children = _read_list(sub)
    (members,) = children.values
    lengths = np.diff(children.pointers)
    count = _count_children(sub, members)
    if members.min(initial=0) < 0 or members.max(initial=-1) >= count:
        raise ValueError(f"{sub.name} numbers its {count} children from {members.min()} to {members.max()}")
    owners = np.full(count, -1)
    owners[members] = np.repeat(np.arange(len(lengths)), lengths)
    if np.count_nonzero(owners >= 0) < len(members):
        raise ValueError(f"{sub.name} lists a child twice")
    return owners


def _parent(groups: dict[int, h5py.Group], number: int) -> np.ndarray:
    group = groups[number]
    parent = read_array(group, "super_index", widen=True) if "super_index" in group else _owners(groups[number + 1])
    if parent is None:
        raise ValueError(f"{group.name} has no super_index, and the level above has no sub")
    return parent


def _count_nodes(group: h5py.Group, plain: list[str], whole: set[str]) -> int:
    noted = group.attrs.get(layout.SIZE)
    if (sub := _children(group)) is not None:
        listed = len(child(sub, "pointers")) - 1
        if noted is not None and noted != listed:
            raise ValueError(f"{group.name} promises {noted} nodes, but lists the children of {listed}")
        return listed
    if noted is not None:
        return int(noted)
    for name in ("super_index", "pos", *plain):
        if name in group and name not in whole and child(group, name).shape:
            return len(group[name])
    for name in group.get("_csr_", ()):
        return len(child(child(group["_csr_"], name), "pointers")) - 1
    raise ValueError(f"{group.name} holds nothing that gives its number of nodes")


def _read_level(group: h5py.Group, parent: np.ndarray | None, is_top: bool, wanted: KeyFilter) -> Level:
    if "_slice_dict" in group and isinstance(child(group, "_slice_dict"), h5py.Group):
        raise ValueError(f"{group.name} is a batch of several NAGs; save them one by one")
    plain = [name for name in group if name not in layout.STRUCTURE and isinstance(child(group, name), h5py.Dataset)]
    if "_not_indexable_" in group:
        whole = {name.decode() for name in read_array(group, "_not_indexable_").tolist()}
    else:
        whole = {name for name in plain if name.startswith("edge_") or name == "pos_offset"}
    if is_top and "super_index" in group:
        plain.append("super_index")  # the file was cut from a taller hierarchy
    size = _count_nodes(group, plain, whole)
    edges = read_array(group, "edge_index", widen=True) if "edge_index" in group else None
    parts: dict[str, Any] = {"attributes": {}, "edge_attributes": {}, "metadata": {}}
    for name in plain:
        role = read_note(group[name], layout.ROLE)
        if role == layout.LIST_PART:
            if (key := unquote(read_note(group[name], layout.KEY))) and wanted(key):
                parts["attributes"][key] = _read_list(group, name.removesuffix("pointers"))
        elif role != layout.FILLER and wanted(name):
            values = _read(group, name, widen=name not in layout.COLOURS)
            is_of_edges = name.startswith("edge_") and edges is not None and values.shape[:1] == edges.shape[1:]
            role = role or ("attributes" if name not in whole else "edge_attributes" if is_of_edges else "metadata")
            parts[role][name] = values
    for folder in (name for name in group if isinstance(child(group, name), h5py.Group)):
        for name in group[folder]:
            item = child(group[folder], name)
            key = unquote(read_note(item, layout.KEY)) or (
                name if folder in ("_csr_", "_ragged_") else f"{folder}/{name}"
            )
            if key != "_cluster_/sub" and wanted(key):
                is_histogram = folder == "_csr_" and "is_index_value" not in item
                parts["attributes"][key] = _read_histogram(item, size) if is_histogram else _read_list(item)
    return Level(parent=parent, edges=edges, size=size, **parts)


def _read_histogram(group: h5py.Group, size: int) -> np.ndarray:
    pointers, columns, values, shape = (
        read_array(group, n, widen=True) for n in ("pointers", "columns", "values", "shape")
    )
    lengths = np.diff(Ragged(pointers, (columns, values)).pointers)
    rows, width = shape.tolist()
    if (
        not rows == size == len(lengths)
        or width > layout.MOST_CLASSES
        or (columns < 0).any()
        or (columns >= width).any()
    ):
        raise ValueError(f"{group.name} is not a histogram of shape ({size}, {width}), with at most 65536 classes")
    dense = np.zeros((rows, width), values.dtype)
    dense[np.repeat(np.arange(rows), lengths), columns] = values
    return dense
