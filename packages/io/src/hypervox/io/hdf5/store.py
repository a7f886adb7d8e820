"""hypervox's own HDF5 files."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import h5py

from hypervox.quantize import EventVoxels, Voxels

from .._files import FileFormatError, PathLike
from ..events.window import Events
from ..hierarchies.hierarchy import Hierarchy, lift_points
from ..hierarchies.level import Level, Ragged
from ..points.cloud import PointCloud
from ..points.las_header import header_from_bytes, header_to_bytes
from . import arrays as hdf5_arrays
from .arrays import KeyFilter, child, read_array, write_array, write_arrays

# For each flat kind: its class, its arrays, the arrays that `keys` chooses among, and its small values.
_FLAT: dict[str, tuple[Any, tuple[str, ...], tuple[str, ...], tuple[str, ...]]] = {
    "points": (PointCloud, ("xyz",), (), ("grid", "viewpoint")),
    "events": (Events, ("t", "x", "y", "p"), (), ("sensor_size", "start", "stop")),
    "voxels": (Voxels, ("coordinates", "index", "inverse", "counts"), ("features", "labels"), ("size", "origin")),
    "event voxels": (EventVoxels, ("coordinates", "features"), (), ("shape",)),
}


def save(path: PathLike, item: Hierarchy | PointCloud | Events | Voxels | EventVoxels) -> None:
    """Store a hierarchy, a point cloud, events or voxels in a versioned HDF5 file, atomically.

    Integers are stored in the smallest type that holds them, and load in their own. Tensors load as NumPy arrays
    (bfloat16 as float32). Arrays carry checksums.

    Example:
        >>> save("scene.h5", hierarchy)  # doctest: +SKIP
        >>> coarse = load("scene.h5", levels=[2, 3], keys=["pos"])  # doctest: +SKIP
    """
    if isinstance(item, Hierarchy):
        with hdf5_arrays.create(path, "hierarchy") as file:
            _write_hierarchy(file, replace(item, levels=[replace(level) for level in item.levels]))
        return
    kind = next((kind for kind, (cls, *_) in _FLAT.items() if isinstance(item, cls)), None)
    if kind is None:
        raise TypeError(
            f"save takes a Hierarchy, a PointCloud, Events, Voxels or EventVoxels, not {type(item).__name__}"
        )
    item = replace(item)  # checks what may have been assigned since
    _, arrays, optional, details = _FLAT[kind]
    with hdf5_arrays.create(path, kind) as file:
        for name in (*arrays, *optional):
            if getattr(item, name) is not None:
                write_array(file, name, getattr(item, name))
        file.attrs.update({name: getattr(item, name) for name in details if getattr(item, name) is not None})
        if isinstance(item, PointCloud):
            write_arrays(file, "fields", item.fields)
            if item.header is not None:
                write_array(file, "las_header", memoryview(header_to_bytes(item.header)))


def load(path: PathLike, *, levels: int | Iterable[int] | None = None, keys: Iterable[str] | None = None) -> Any:
    """Load what `save` stored, as NumPy arrays.

    Args:
        path: The file.
        levels: One level of a hierarchy, or consecutive ones, to load alone. They keep their numbers.
        keys: The attributes of a hierarchy, the fields of a cloud, or which of the `features` and `labels` of voxels
            to load alone. Parents, edges, positions and indices are always loaded.

    Raises:
        FileFormatError: The file is damaged, of a later version, or not one that `save` wrote.
    """
    wanted = KeyFilter(keys)
    with hdf5_arrays.open_file(path) as file:
        kind = hdf5_arrays.stored_kind(file)
        if kind == "hierarchy":
            first = int(file.attrs["first_level"])
            stored = range(first, first + sum(name.startswith("level_") for name in file))
        elif kind in _FLAT:
            item = _read_flat(file, kind, wanted)
        else:
            raise FileFormatError(f"{path}: holds {kind!r}, which load does not read")
    # A bad argument is no fault of the file, so it is reported with the file closed.
    if kind == "hierarchy":
        chosen = hdf5_arrays.choose_levels(path, stored, levels)
        with hdf5_arrays.open_file(path) as file:
            item = _read_hierarchy(file, stored, chosen, wanted)
    elif levels is not None:
        raise ValueError(f"{path} holds {kind}, which have no levels")
    elif isinstance(item, Voxels | EventVoxels):
        # Only a warning, since `save` takes voxels whose arrays were replaced by others.
        arrays = {name: getattr(item, name, None) for name in ("features", "labels", "index", "counts")}
        if odd := [name for name, part in arrays.items() if part is not None and part.shape[:1] != (len(item),)]:
            warnings.warn(f"{path}: the rows of {odd} are not those of the {len(item)} voxels", stacklevel=2)
    wanted.check(path)
    return item


def _read_flat(file: h5py.File, kind: str, wanted: KeyFilter) -> Any:
    cls, arrays, optional, details = _FLAT[kind]
    parts: dict[str, Any] = {name: read_array(file, name) for name in arrays}
    parts |= {name: read_array(file, name) if name in file and wanted(name) else None for name in optional}
    for name in details:
        if name in file.attrs:
            value = file.attrs[name].tolist()
            parts[name] = tuple(value) if isinstance(value, list) else value
    if cls is PointCloud:
        parts["fields"] = wanted.read(child(file, "fields"))
        if "las_header" in file:
            parts["header"] = header_from_bytes(read_array(file, "las_header").tobytes())
    return cls(**parts)


def _write_hierarchy(file: h5py.File, hierarchy: Hierarchy) -> None:
    file.attrs["first_level"] = hierarchy.first_level
    if hierarchy.point_index is not None:
        write_array(file, "point_index", hierarchy.point_index)
    for number, level in enumerate(hierarchy.levels, hierarchy.first_level):
        group = file.create_group(f"level_{number}")
        group.attrs["size"] = len(level)
        for name in ("parent", "edges"):
            if getattr(level, name) is not None:
                write_array(group, name, getattr(level, name))
        for name in ("attributes", "edge_attributes", "metadata"):
            arrays = group.create_group(name, track_order=True)
            for key, values in getattr(level, name).items():
                if isinstance(values, Ragged):
                    parts = {"pointers": values.pointers} | {f"value_{i}": v for i, v in enumerate(values.values)}
                    write_arrays(arrays, hdf5_arrays.link_name(key), parts)
                else:
                    write_array(arrays, hdf5_arrays.link_name(key), values)


def _read_ragged(group: h5py.Group) -> Ragged:
    count = sum(name.startswith("value_") for name in group)
    values = tuple(read_array(group, f"value_{number}") for number in range(count))
    return Ragged(read_array(group, "pointers", widen=True), values)


def _read_hierarchy(file: h5py.File, stored: range, chosen: range, wanted: KeyFilter) -> Hierarchy:
    if stored and "parent" in child(file, f"level_{stored[-1]}"):
        raise ValueError(f"level {stored[-1]} has parents, but the level above it is missing")
    point_index = read_array(file, "point_index") if "point_index" in file else None
    for number in range(stored.start, chosen.start):
        point_index = lift_points(point_index, read_array(child(file, f"level_{number}"), "parent"))
    levels = []
    for number in chosen:
        group = child(file, f"level_{number}")
        parts: dict[str, Any] = {
            "parent": read_array(group, "parent") if number != chosen[-1] else None,
            "edges": read_array(group, "edges") if "edges" in group else None,
        }
        for name in ("attributes", "edge_attributes", "metadata"):
            arrays = child(group, name)
            parts[name] = {
                unquote(key): _read_ragged(arrays[key])
                if isinstance(child(arrays, key), h5py.Group)
                else read_array(arrays, key)
                for key in arrays
                if wanted(unquote(key))
            }
        levels.append(Level(**parts, size=int(group.attrs["size"])))
    return Hierarchy(levels, point_index, chosen.start)
