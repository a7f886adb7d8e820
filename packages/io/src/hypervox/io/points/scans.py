"""Bare arrays of points: KITTI and nuScenes scans, and NPY."""

from pathlib import Path

import numpy as np

from .._files import FileFormatError, PathLike, reading
from .cloud import PointCloud, from_columns


def read_bin(path: Path) -> PointCloud:
    is_nuscenes = path.name.lower().endswith(".pcd.bin")
    names = ["x", "y", "z", "intensity", "ring"][: 5 if is_nuscenes else 4]
    data = path.read_bytes()
    if len(data) % (4 * len(names)):
        source = "nuScenes" if is_nuscenes else "KITTI"
        raise ValueError(f"truncated, or not a {source} scan: {len(data)} bytes are not rows of {len(names)} float32")
    table = np.frombuffer(data, "<f4").reshape(-1, len(names))
    cloud = from_columns(zip(names, table.T, strict=True))
    # SemanticKITTI keeps velodyne/N.bin beside labels/N.label.
    places = [path.with_suffix(".label")]
    if path.absolute().parent.name == "velodyne":
        places.append(path.absolute().parent.with_name("labels") / places[0].name)
    found = next((place for place in places if place.is_file()), None)
    if found is None:
        return cloud
    data = found.read_bytes()
    if len(data) != 4 * len(cloud):
        raise FileFormatError(f"{found}: has {len(data) / 4:.12g} labels, but {path} has {len(cloud)} points")
    label, instance = np.frombuffer(data, "<u2").reshape(-1, 2).T.astype(np.uint16, order="C")
    return cloud.with_fields(label=label, instance=instance)


def map_npy(path: PathLike) -> np.ndarray:
    """Mapping checks the header against the file's size before anything is allocated, and never unpickles."""
    with reading(path, "NPY"), np.errstate(over="raise"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))


def read_npy(path: Path) -> PointCloud:
    array = map_npy(path)
    grid = None
    if array.ndim == (2 if array.dtype.names else 3):
        grid = array.shape[0], array.shape[1]
        array = array.reshape(grid[0] * grid[1], *array.shape[2:])
    if array.dtype.names and array.ndim == 1:
        return from_columns(((name, array[name]) for name in array.dtype.names), grid=grid)
    if array.ndim != 2 or not 3 <= array.shape[1] <= 4096 or array.dtype.kind not in "fiu":
        raise ValueError(f"points should be numbers of shape (N, 3 to 4096), not {array.dtype} of shape {array.shape}")
    return from_columns(zip(default_names(array.shape[1]), array.T, strict=True), grid=grid)


def default_names(count: int) -> list[str]:
    return ["x", "y", "z", *(f"column_{number + 1}" for number in range(3, count))]
