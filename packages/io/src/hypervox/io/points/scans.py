"""Bare arrays of points: KITTI and nuScenes scans, and NPY."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._files import PathLike, reading
from .cloud import PointCloud, from_columns
from .labels import read_labels

_WIDEST = 4096
_USUAL_WIDTHS = range(3, 9)


def column_names(columns: int | Sequence[str]) -> list[str]:
    """The names that a caller's `columns` stands for."""
    if isinstance(columns, int | np.integer):
        if not 3 <= columns <= _WIDEST:
            raise ValueError(f"columns must be from 3 to {_WIDEST}, not {columns}")
        return default_names(int(columns))
    if isinstance(columns, str) or not isinstance(columns, Sequence) or not all(isinstance(n, str) for n in columns):
        raise TypeError(f"columns must be a number or a list of names, not {columns!r}")
    if not {"x", "y", "z"} <= set(columns) or len(set(columns)) != len(columns) or "" in columns:
        raise ValueError(f"columns must name x, y and z, and each column once, not {list(columns)}")
    return list(columns)


def default_names(count: int) -> list[str]:
    return ["x", "y", "z", *(f"column_{number + 1}" for number in range(3, count))]


def names_for(width: int, given: list[str] | None) -> list[str]:
    if given is not None and len(given) != width:
        raise ValueError(f"there are {width} columns, not the {len(given)} that were given")
    return given or default_names(width)


def read_bin(path: Path, given: list[str] | None) -> PointCloud:
    data = path.read_bytes()
    if path.name.lower().endswith("_lidarseg.bin"):
        raise ValueError("holds nuScenes labels, not points; read_labels reads it")
    source = "nuScenes" if path.name.lower().endswith(".pcd.bin") else "KITTI"
    usual = ["x", "y", "z", "intensity", "ring"][: 5 if source == "nuScenes" else 4]
    names = usual if given in (None, default_names(len(usual))) else list(given or ())
    advice = "give their number or names with columns= or --columns"
    if len(data) % (4 * len(names)):
        fault = f"{len(data)} bytes are not rows of {len(names)} float32"
        raise ValueError(
            f"truncated, or of other columns: {fault}"
            if given
            else f"truncated, or not a {source} scan: {fault}; if it has other columns, {advice}"
        )
    values = np.frombuffer(data, "<f4")
    if given is None and (width := _likelier_width(values, len(names))):
        message = f"read as {source}'s {len(names)} columns, but its values repeat like {width} columns; {advice}"
        warnings.warn(f"{path}: {message}", stacklevel=3)
    cloud = from_columns(zip(names, values.reshape(-1, len(names)).T, strict=True))
    # SemanticKITTI keeps velodyne/N.bin beside labels/N.label.
    places = [path.with_suffix(".label")]
    if path.absolute().parent.name == "velodyne":
        places.append(path.absolute().parent.with_name("labels") / places[0].name)
    found = next((place for place in places if place.is_file()), None)
    return cloud if found is None else cloud.with_fields(**read_labels(found, len(cloud)))


def _likelier_width(values: np.ndarray, assumed: int) -> int | None:
    """A row width at which values are clearly more like their successors than at the assumed one."""
    sample = values[:8192]
    if len(sample) < 256:
        return None
    ranks = np.searchsorted(np.sort(sample), sample)  # so that neither outliers nor units count
    steps = {w: np.abs(ranks[w:] - ranks[:-w]).mean() for w in _USUAL_WIDTHS if len(values) % w == 0}
    best = min(steps.values())
    # A multiple of the true width does about as well as it, so take the least that comes close.
    return next(w for w in steps if steps[w] <= 1.1 * best) if best < 0.8 * steps[assumed] else None


def map_npy(path: PathLike) -> np.ndarray:
    """Mapping checks the header against the file's size before anything is allocated, and never unpickles."""
    with reading(path, "NPY"), np.errstate(over="raise"):
        array = np.lib.format.open_memmap(path, mode="r")
    if surplus := Path(path).stat().st_size - array.offset - array.nbytes:
        warnings.warn(f"{path}: left out {surplus} bytes that follow the array of shape {array.shape}", stacklevel=4)
    return np.asarray(array)


def read_npy(path: Path, given: list[str] | None) -> PointCloud:
    array = map_npy(path)
    grid = None
    if array.ndim == (2 if array.dtype.names else 3):
        grid = array.shape[0], array.shape[1]
        array = array.reshape(grid[0] * grid[1], *array.shape[2:])
    if array.dtype.names and array.ndim == 1:
        return from_columns(((name, array[name]) for name in array.dtype.names), grid=grid)
    if array.ndim != 2 or not 3 <= array.shape[1] <= _WIDEST or array.dtype.kind not in "fiu":
        raise ValueError(
            f"points should be numbers of shape (N, 3 to {_WIDEST}), not {array.dtype} of shape {array.shape}"
        )
    count, width = array.shape
    if given is None and count in _USUAL_WIDTHS and width > 4 * count:
        message = f"read as {count} points of {width} columns; if it is {width} points, save it transposed"
        warnings.warn(f"{path}: {message}", stacklevel=3)
    return from_columns(zip(names_for(width, given), array.T, strict=True), grid=grid)
