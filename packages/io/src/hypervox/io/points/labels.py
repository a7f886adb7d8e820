"""The label files of SemanticKITTI and of nuScenes' lidarseg, which hold a value for each point of a scan."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import holds, to_numpy
from .._files import FileFormatError, PathLike, atomic_write

_ROWS = {".label": np.dtype([("label", "<u2"), ("instance", "<u2")]), ".bin": np.dtype([("label", "u1")])}


def read_labels(path: PathLike, count: int | None = None) -> dict[str, np.ndarray]:
    """Read a SemanticKITTI `.label` file as uint16 `label` and `instance`, or a lidarseg `.bin` as uint8 `label`.

    Args:
        path: The file.
        count: The number of points in the scan. A file with another number of labels is refused.

    Example:
        >>> scan = read_points("sweep.pcd.bin")  # doctest: +SKIP
        >>> scan = scan.with_fields(**read_labels("token_lidarseg.bin", len(scan)))  # doctest: +SKIP
    """
    row = _row_type(path)
    data = Path(path).read_bytes()
    if count is not None and len(data) != count * row.itemsize:
        raise FileFormatError(f"{path}: has {len(data) / row.itemsize:.12g} labels, but its scan has {count} points")
    if len(data) % row.itemsize:
        raise FileFormatError(f"{path}: truncated: {len(data)} bytes are not labels of {row.itemsize} bytes")
    table = np.frombuffer(data, row)
    return {name: table[name].astype(row[name].newbyteorder("=")) for name in row.names or ()}


def write_labels(path: PathLike, label: ArrayLike, instance: ArrayLike | None = None) -> None:
    """Write a SemanticKITTI `.label` file or a lidarseg `.bin`, by the name's ending, atomically.

    Args:
        path: The file to create or replace.
        label: `(N,)` classes, up to 65535 in `.label` and 255 in `.bin`.
        instance: `(N,)` instance numbers, which only `.label` holds. They are 0 if not given.
    """
    row = _row_type(path)
    columns = {"label": to_numpy(label)} | ({} if instance is None else {"instance": to_numpy(instance)})
    table = np.zeros(columns["label"].size, row)
    for name, values in columns.items():
        if name not in (row.names or ()):
            raise ValueError(f"{path}: a lidarseg file holds no instances; write a .label file")
        if values.shape != table.shape:
            raise ValueError(f"{path}: {name} must have shape {table.shape}, not {values.shape}")
        if values.dtype.kind not in "biuf" or not holds(row[name], values):
            raise ValueError(f"{path}: {name} must be whole numbers from 0 to {np.iinfo(row[name]).max}")
        table[name] = values
    with atomic_write(path) as file:
        file.write(table.tobytes())


def _row_type(path: PathLike) -> np.dtype:
    name = Path(path).name.lower()
    if Path(name).suffix not in _ROWS or name.endswith(".pcd.bin"):
        raise FileFormatError(f"{path}: not a label file; the name must end in .label or .bin, and not in .pcd.bin")
    return _ROWS[Path(name).suffix]
