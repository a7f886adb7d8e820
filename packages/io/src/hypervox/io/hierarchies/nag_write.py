"""Writing NAG files that superpoint_transformer loads."""

import re
import warnings
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from .._arrays import holds, to_numpy
from .._files import PathLike
from ..hdf5 import arrays as hdf5_arrays
from ..hdf5.arrays import link_name, write_note
from . import nag_layout as layout
from .hierarchy import Hierarchy
from .level import Level, Ragged

_TORCH_INTEGERS = ("u1", "i2", "i4", "i8")
_FOLDERS = ("_ragged_", "_instance_data_")


def write_nag(path: PathLike, hierarchy: Hierarchy) -> None:
    """Write a superpoint_transformer NAG file of version 3, atomically: the reverse of `read_nag`.

    The lists of children are built from the parents, in ascending order. That project needs `pos` in every level: one
    without gets the centres of its voxels, or else NaN and a warning. `read_nag` leaves these out again.
    """
    if not isinstance(hierarchy, Hierarchy):
        raise TypeError(f"write_nag takes a Hierarchy, not {type(hierarchy).__name__}")
    hierarchy = replace(hierarchy, levels=[replace(level) for level in hierarchy.levels])
    for level in hierarchy.levels:
        _check_keys(level)
    remarks: set[str] = set()
    with hdf5_arrays.new_file(path) as file:
        file.attrs.update(start_i_level=hierarchy.first_level, hypervox_version=layout.VERSION)
        owners = hierarchy.point_index
        for number, level in enumerate(hierarchy.levels, hierarchy.first_level):
            _write_level(file.create_group(f"level_{number}"), level, owners, remarks)
            owners = level.parent
    for remark in sorted(remarks):
        warnings.warn(f"{path}: superpoint_transformer {remark}", stacklevel=2)


def _check_keys(level: Level) -> None:
    keys = [*level.attributes, *level.edge_attributes, *level.metadata]
    for key in keys:
        is_cut = key == "super_index" and level.parent is None and key in level.attributes
        is_taken = key in (".", *layout.STRUCTURE, *_FOLDERS) and not is_cut
        pattern = (
            r"(?!_csr_/|_cluster_/sub$)(_\w+_/)?[^/\0]+"
            if isinstance(level.attributes.get(key), Ragged)
            else r"[^/\0]+"
        )
        if is_taken or keys.count(key) > 1 or not re.fullmatch(pattern, key):
            raise ValueError(f"a NAG level cannot have the key {key!r}: it is reserved, used twice, or holds a slash")


def _fits_a_tensor(values: np.ndarray) -> bool:
    if values.dtype.kind == "u":
        return holds(np.int64, values)
    return values.dtype.kind in "bif" and values.itemsize <= 8


def _write(group: h5py.Group, name: str, values: Any) -> h5py.Dataset:
    values = to_numpy(values)
    own = values.dtype.newbyteorder("=")
    is_single = values.ndim == 0
    values = np.atleast_1d(values).astype(own, copy=False)
    if as_bytes := own.kind in "ufcSU" and not _fits_a_tensor(values):
        values = np.ascontiguousarray(values)[..., None].view(np.uint8)
    dataset = hdf5_arrays.write_array(group, name, values, _TORCH_INTEGERS, check=False)
    if as_bytes:
        write_note(dataset, layout.BYTES_OF, own.str)
    elif own.kind in "iu":
        hdf5_arrays.note_type(dataset, own)
    if is_single:
        dataset.attrs[layout.SINGLE] = 1
    return dataset


def _parts(ragged: Ragged) -> dict[str, Any]:
    return {"pointers": ragged.pointers} | {f"value_{number}": part for number, part in enumerate(ragged.values)}


def _write_known_list(group: h5py.Group, ragged: Ragged) -> None:
    for name, values in _parts(ragged).items():
        _write(group, name, values)
    # In both kinds of list that the layout has, children and objects, the first array is the one of indices.
    _write(group, "is_index_value", (np.arange(len(ragged.values)) == 0).astype(np.uint8))


def _known_place(key: str, ragged: Ragged) -> str | None:
    """Where the layout keeps this list: overlaps of objects, as (object, count, class), or children."""
    folder, _, name = key.rpartition("/")
    if not all(part.ndim == 1 and to_numpy(part).dtype.kind in "iu" for part in ragged.values):
        return None
    if len(ragged.values) == 3 and (folder in ("_instance_data_", "_obj_") or key in ("obj", "obj_pred")):
        return f"_instance_data_/{name}"
    return key if len(ragged.values) == 1 and folder == "_cluster_" else None


def _write_list(group: h5py.Group, key: str, ragged: Ragged) -> list[str]:
    """Returns the names of the arrays that it adds to the level itself."""
    place = _known_place(key, ragged)
    if place is not None and place not in group:
        _write_known_list(group.create_group(place), ragged)
        write_note(group[place], layout.KEY, link_name(key))
        return []
    stem = link_name(key)
    while any(f"{stem}.{part}" in group for part in _parts(ragged)):
        stem += "_"
    for part, values in _parts(ragged).items():
        write_note(_write(group, f"{stem}.{part}", values), layout.ROLE, layout.LIST_PART)
    write_note(group[f"{stem}.pointers"], layout.KEY, link_name(key))
    return [f"{stem}.{part}" for part in _parts(ragged)]


def _write_histogram(group: h5py.Group, dense: np.ndarray) -> None:
    rows, columns = np.nonzero(dense)
    _write(group, "pointers", np.searchsorted(rows, np.arange(len(dense) + 1)))
    _write(group, "columns", columns)
    _write(group, "values", dense[rows, columns])
    group["shape"] = np.array(dense.shape, np.int64)


def _write_children(group: h5py.Group, owners: np.ndarray, size: int) -> None:
    members = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    _write_known_list(group, Ragged(np.searchsorted(owners[members], np.arange(size + 1)), (members,)))
    group.attrs[layout.SIZE] = len(owners)
    if len(members) < len(owners):
        _write(group, layout.PLACED, np.packbits(owners >= 0))


def _voxel_centres(level: Level) -> np.ndarray | None:
    """Of a level as `Hierarchy.from_pyramid` makes it."""
    parts = [level.attributes.get("coordinates"), level.metadata.get("size"), level.metadata.get("origin")]
    if any(part is None or isinstance(part, Ragged) for part in parts):
        return None
    cells, size, origin = arrays = list(map(to_numpy, parts))
    is_grid = cells.ndim == 2 and size.shape == origin.shape == cells.shape[1:]
    return origin + (cells + 0.5) * size if is_grid and all(part.dtype.kind in "iuf" for part in arrays) else None


def _write_level(group: h5py.Group, level: Level, owners: np.ndarray | None, remarks: set[str]) -> None:
    group.attrs[layout.SIZE] = len(level)
    whole = [*level.edge_attributes, *level.metadata]
    lists = {key: values for key, values in level.attributes.items() if isinstance(values, Ragged)}
    for key, values in ((key, to_numpy(values)) for key, values in level.attributes.items() if key not in lists):
        if key == "y" and values.ndim == 2 and values.shape[1] <= layout.MOST_CLASSES and _fits_a_tensor(values):
            _write_histogram(group.create_group("_csr_/y"), values)
        else:
            _write(group, key, values)
        if key in layout.COLOURS and _fits_a_tensor(values) and (values > 255).any():
            remarks.add(f"clips {key!r} at 255, and this hierarchy's is higher")
    for role in ("edge_attributes", "metadata"):
        for key, values in getattr(level, role).items():
            write_note(_write(group, key, values), layout.ROLE, role)
    for key, ragged in lists.items():
        whole += _write_list(group, key, ragged)
    if "pos" not in group:
        if (centres := _voxel_centres(level)) is None:
            centres = np.full((len(level), 3), np.nan, np.float32)
            remarks.add("needs the attribute 'pos' in every level, and will find NaN where there was none")
        write_note(_write(group, "pos", centres), layout.ROLE, layout.FILLER)
    if level.parent is not None:
        _write(group, "super_index", level.parent)
    if level.edges is not None:
        _write(group, "edge_index", level.edges)
        whole.append("edge_index")
    if owners is not None:
        _write_children(group.create_group("_cluster_/sub"), to_numpy(owners), len(level))
        whole.append("sub")
    group.create_dataset("_not_indexable_", data=np.array(whole, object), dtype=h5py.string_dtype())
