"""Which files of a folder are scans, and where data sets keep their labels."""

import functools
import json
import os
from pathlib import Path, PurePosixPath

from hypervox import io

HDF5_SUFFIXES = (".h5", ".hdf5")
LIDARSEG_ENDING = "_lidarseg.bin"
_NUSCENES_ENDING = ".pcd.bin"
# Beside real scans, files with these endings are notes, poses and indexes.
_GENERAL_SUFFIXES = (".txt", ".csv", ".tsv", ".npy", *HDF5_SUFFIXES)


def files_in(folder: Path) -> list[Path]:
    """The scans in a folder and below it. Links are followed, as data sets are often put together from them."""
    if (folder / "samples" / "LIDAR_TOP").is_dir():
        folder = folder / "samples" / "LIDAR_TOP"
    found = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and os.path.realpath(os.path.join(parent, name)) not in visited
        ]
        paths = (
            Path(parent, name) for name in names if not name.startswith(".") and not name.endswith(LIDARSEG_ENDING)
        )
        found += [path for path in paths if path.suffix.lower() in (*io.READABLE_SUFFIXES, *HDF5_SUFFIXES)]
    plain = [path for path in found if path.suffix.lower() not in _GENERAL_SUFFIXES]
    if not found:
        raise ValueError(f"{folder}: there is no point file in this folder")
    return sorted([path for path in plain if is_kitti(path)] or plain or found)


def _raise(error: OSError) -> None:
    raise error


def is_kitti(path: Path) -> bool:
    return path.suffix.lower() == ".bin" and path.absolute().parent.name == "velodyne"


def is_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(_NUSCENES_ENDING)


def lidarseg_name(path: Path) -> str:
    """The name of a scan's lidarseg file: its token's if the data set's tables list it, or else its own."""
    token = _listing(path)[0] if is_nuscenes(path) else None
    return (token or (path.name[: -len(_NUSCENES_ENDING)] if is_nuscenes(path) else path.stem)) + LIDARSEG_ENDING


def lidarseg_of(path: Path) -> Path | None:
    """The labels of a nuScenes scan: beside it, or where the data set's tables say."""
    if not is_nuscenes(path):
        return None
    beside = path.with_name(path.name[: -len(_NUSCENES_ENDING)] + LIDARSEG_ENDING)
    return beside if beside.is_file() else _listing(path)[1]


def label_files_of(path: Path) -> list[Path]:
    """The files of labels that belong to a scan, as SemanticKITTI and nuScenes keep them."""
    if path.suffix.lower() != ".bin":
        return []
    beside = path.with_suffix(".label")
    apart = path.absolute().parent.with_name("labels") / beside.name if is_kitti(path) else None
    return [file for file in (beside, apart, lidarseg_of(path)) if file is not None and file.is_file()]


def _listing(path: Path) -> tuple[str | None, Path | None]:
    """A scan's token and its labels, from `ROOT/v1.0-*/` for a scan in `ROOT/samples/LIDAR_TOP/`."""
    folder = path.absolute().parent
    if folder.parts[-2:] == ("samples", "LIDAR_TOP"):
        for table in sorted(folder.parents[1].glob("v1.0-*/sample_data.json")):
            if (entry := _index(table, table.stat().st_mtime_ns).get(path.name)) is not None:
                return entry
    return None, None


@functools.lru_cache(maxsize=4)
def _index(samples: Path, modified: int) -> dict[str, tuple[str, Path | None]]:
    def lidar_only(row: dict[str, str]) -> tuple[str, str] | None:  # the whole table takes gigabytes
        name = PurePosixPath(row["filename"])
        return (name.name, row["token"]) if name.parts[:2] == ("samples", "LIDAR_TOP") else None

    table = samples.with_name("lidarseg.json")
    try:
        rows = json.loads(table.read_bytes()) if table.is_file() else []
        labels = {row["sample_data_token"]: samples.parents[1] / row["filename"] for row in rows}
        table = samples
        tokens = dict(filter(None, json.loads(samples.read_bytes(), object_hook=lidar_only)))
    except (KeyError, TypeError, ValueError) as error:
        raise io.FileFormatError(f"{table}: not a nuScenes table ({type(error).__name__}: {error})") from error
    if odd := [token for token in tokens.values() if not str(token).isalnum()]:  # tokens become names of outputs
        raise io.FileFormatError(f"{samples}: {odd[0]!r} is not a token")
    return {name: (token, labels.get(token)) for name, token in tokens.items()}
