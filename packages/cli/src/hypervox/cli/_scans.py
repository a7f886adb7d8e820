"""Reading and writing scans, with errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hypervox import io

CHUNK = 1_000_000
HDF5_SUFFIXES = (".h5", ".hdf5")
LABEL_FIELDS = ("classification", "label")
# Beyond this, float64 no longer places a point within its voxel.
_FARTHEST = 2.0**44


def chunks_of(path: Path) -> Iterator[io.PointCloud]:
    """LAS and LAZ in pieces. Other formats are read whole in any case, and stay so, to keep an organised grid."""
    if is_streamed(path):
        return io.read_chunks(path, CHUNK)
    return iter([read_whole(path)])


def is_streamed(path: Path) -> bool:
    return path.suffix.lower() in (".las", ".laz")


def read_whole(path: Path) -> io.PointCloud:
    item = io.load(path) if path.suffix.lower() in HDF5_SUFFIXES else io.read_points(path)
    if not isinstance(item, io.PointCloud):
        raise io.FileFormatError(f"{path}: holds {type(item).__name__}, not a point cloud")
    return item


def write_whole(path: Path, cloud: io.PointCloud, encoding: str | None = None) -> None:
    if path.suffix.lower() not in HDF5_SUFFIXES:
        io.write_points(path, cloud, encoding=encoding)
    elif encoding is None:
        io.save(path, cloud)
    else:
        raise ValueError("HDF5 has no choice of encoding")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file a `ValueError` is about."""
    try:
        yield
    except io.FileFormatError:
        raise
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def field_of(cloud: io.PointCloud, name: str, role: str) -> np.ndarray:
    if name not in cloud.fields:
        raise ValueError(f"there is no field {name!r} for the {role}; it has {', '.join(cloud.fields) or 'none'}")
    if cloud.fields[name].dtype.kind not in "biuf":
        raise ValueError(f"the field {name!r} must hold numbers to serve as the {role}")
    return cloud.fields[name]


def placed_rows(cloud: io.PointCloud, skip_nan: bool, first_row: int = 0) -> np.ndarray | slice:
    """Select the points that have a position. The others are an error, unless they are expected."""
    finite = np.isfinite(cloud.xyz)
    if finite.all():
        return slice(None)
    placed = finite.all(axis=1)
    if not skip_nan and cloud.grid is None:
        row = first_row + int(placed.argmin())
        raise ValueError(f"point {row} has a NaN or infinite coordinate; --skip-nan passes over such points")
    return placed


def in_voxels(xyz: np.ndarray, voxel_size: float) -> np.ndarray:
    """Positions in voxels from the origin, so that a place has the same cell in every file and block."""
    farthest = max(-float(xyz.min(initial=0)), float(xyz.max(initial=0)))
    if farthest >= _FARTHEST * voxel_size:
        raise ValueError(f"a coordinate of magnitude {farthest:g} is out of range for voxels of {voxel_size:g}")
    return xyz / voxel_size
