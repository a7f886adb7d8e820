"""Scans: files or clouds, with how to read them."""

import filecmp
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hypervox import io

from .._messages import naming
from .layouts import HDF5_SUFFIXES, files_in, lidarseg_of
from .units import metres_in

CHUNK = 1_000_000
LABEL_FIELDS = ("classification", "label")


@dataclass(frozen=True)
class Scan:
    """A point file or a cloud, with what is needed to read it. Wherever scans are taken, a bare path or cloud will do.

    Attributes:
        source: The file, in any format of `io.read_points` or `io.save`, or the cloud.
        unit: The coordinates' unit, if the scan has no CRS: `"m"`, `"cm"`, `"mm"`, `"ft"`, `"us-ft"`, or a length in
            metres. Without either, the scan is taken to be in the model's unit.
        columns: The number or the names of the columns of a `.bin`, as for `io.read_points`.
        skip_nan: Pass over points with a NaN or infinite position, as is always done in an organised cloud.
        folder: The folder in which `find_scans` found the file. Outputs keep their place below it.
    """

    source: "str | os.PathLike[str] | io.PointCloud"
    unit: str | float | None = None
    columns: int | Sequence[str] | None = None
    skip_nan: bool = False
    folder: Path | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, str | os.PathLike | io.PointCloud):
            raise TypeError(f"a scan must be a path or a PointCloud, not {type(self.source).__name__}")
        if self.unit is not None:
            metres_in(self.unit)

    def __str__(self) -> str:
        return str(self.path or "the cloud")

    @property
    def path(self) -> Path | None:
        """The file, or None for a cloud."""
        return None if isinstance(self.source, io.PointCloud) else Path(self.source)

    def chunks(self, size: int | None = None) -> Iterator[io.PointCloud]:
        """The points in order: LAS and LAZ `size` or a million at a time, and other formats whole."""
        if self.path is not None and self.path.suffix.lower() in (".las", ".laz"):
            return io.read_chunks(self.path, size or CHUNK)
        return iter([self.read()])

    def read(self) -> io.PointCloud:
        """All the points. A nuScenes scan gets its lidarseg labels as the field `label`."""
        if isinstance(self.source, io.PointCloud):
            return replace(self.source)  # checks the fields again
        path = Path(self.source)
        is_stored = path.suffix.lower() in HDF5_SUFFIXES
        cloud = io.load(path) if is_stored else io.read_points(path, columns=self.columns)
        if not isinstance(cloud, io.PointCloud):
            raise io.FileFormatError(f"{path}: holds {type(cloud).__name__}, not a point cloud")
        if "label" not in cloud.fields and (labels := lidarseg_of(path)) is not None:
            return cloud.with_fields(**io.read_labels(labels, len(cloud)))
        return cloud

    def is_cause_of(self, error: OSError | ValueError) -> bool:
        """Whether an error in working on this scan is its own fault, and not that of a full disk or the like."""
        return not isinstance(error, OSError) or str(error.filename) == str(self)

    def placed(self, cloud: io.PointCloud, first_row: int = 0) -> np.ndarray:
        """Which points of a chunk have a position. The others are an error, unless they are expected."""
        finite = np.isfinite(cloud.xyz)
        if finite.all():
            return np.ones(len(cloud), bool)
        placed = finite.all(axis=1)
        if not self.skip_nan and cloud.grid is None:
            row = first_row + int(placed.argmin())
            raise ValueError(
                f"{self}: point {row} has a NaN or infinite coordinate; `skip_nan` passes over such points"
            )
        return placed


OneScan = str | os.PathLike[str] | io.PointCloud | Scan
Scans = OneScan | Iterable[OneScan]


def find_scans(sources: Scans, **options: Any) -> list[Scan]:
    """Turn files, folders and clouds into scans, and check that the files named can be opened.

    A folder gives the point files in it and below it, sorted by name. Of a SemanticKITTI folder it gives only those in
    `velodyne`, and of a nuScenes folder only those in `samples/LIDAR_TOP`.

    Args:
        sources: One of them or several. A `Scan` keeps its own options.
        **options: `unit`, `columns` and `skip_nan`, as for `Scan`.
    """
    scans = []
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        scan = source if isinstance(source, Scan) else Scan(source, **options)
        if scan.path is not None and scan.path.is_dir():
            scans += [replace(scan, source=path, folder=scan.path) for path in files_in(scan.path)]
        else:
            scans.append(scan)
    for scan in scans:
        if scan.path is not None and scan.folder is None:  # one bad file of a folder need not stop the others
            with naming(scan):
                scan.path.open("rb").close()
    return scans


def repeats(scans: Sequence[Scan], others: Sequence[Scan]) -> list[Scan]:
    """The scans that are among the `others` too: the same cloud, the same file, or a copy of it."""
    clouds = {id(other.source) for other in others if other.path is None}
    files: dict[int, list[Path]] = {}
    for path in filter(None, (other.path for other in others)):
        files.setdefault(path.stat().st_size, []).append(path)

    def is_repeat(scan: Scan) -> bool:
        if (path := scan.path) is None:
            return id(scan.source) in clouds
        return any(filecmp.cmp(path, other, shallow=False) for other in files.get(path.stat().st_size, ()))

    return list(filter(is_repeat, scans))


def field_of(cloud: io.PointCloud, name: str, role: str) -> np.ndarray:
    if name not in cloud.fields:
        raise ValueError(f"there is no field {name!r} for the {role}; it has {', '.join(cloud.fields) or 'none'}")
    if cloud.fields[name].dtype.kind not in "biuf":
        raise ValueError(f"the field {name!r} must hold numbers to serve as the {role}")
    return cloud.fields[name]


def selection(mask: np.ndarray) -> np.ndarray | slice:
    """An index for the mask, which copies nothing if all are chosen."""
    return slice(None) if mask.all() else mask
