"""Point files of every format, chosen by the file's name."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .._files import FileFormatError, PathLike, atomic_write, reading
from .cloud import PointCloud
from .las_read import read_las, read_las_chunks
from .las_write import write_las
from .pcd import read_pcd, write_pcd
from .ply import read_ply, write_ply
from .scans import column_names, read_bin, read_npy
from .table import read_table, write_csv

_LAS_SUFFIXES = (".las", ".laz")
_READERS: dict[str, Callable[[Path, list[str] | None], PointCloud]] = {
    **dict.fromkeys(_LAS_SUFFIXES, lambda path, _: read_las(path)),
    ".ply": lambda path, _: read_ply(path),
    ".pcd": lambda path, _: read_pcd(path),
    ".bin": read_bin,
    ".npy": read_npy,
    **dict.fromkeys((".xyz", ".pts", ".txt", ".csv", ".tsv"), read_table),
}
_WRITERS: dict[str, Callable[[BinaryIO, PointCloud, str], None]] = {
    ".ply": write_ply,
    ".pcd": write_pcd,
    ".csv": write_csv,
}
_ENCODINGS = {".ply": ("binary", "text"), ".pcd": ("binary", "text", "compressed")}

READABLE_SUFFIXES = tuple(_READERS)
"""The endings of the file names that `read_points` takes."""
WRITABLE_SUFFIXES = (*_LAS_SUFFIXES, *_WRITERS)
"""The endings of the file names that `write_points` takes."""


def read_points(path: PathLike, *, columns: int | Sequence[str] | None = None) -> PointCloud:
    """Read a point file, with every field. The name's ending, in either letter case, gives the format.

    The formats are LAS, LAZ, PLY, PCD, KITTI `.bin` (with its `.label`, if there is one), nuScenes `.pcd.bin`, NPY,
    and the tables XYZ, PTS, TXT, CSV and TSV.

    Args:
        path: The file.
        columns: The number of columns, or their names with x, y and z among them, for a file that does not name its
            own: a `.bin`, a plain NPY array or a table with no header. Other files ignore it.

    Raises:
        FileFormatError: The file is truncated, malformed or of an unknown format.

    Example:
        >>> cloud = read_points("tile.laz")  # doctest: +SKIP
        >>> ground = cloud[cloud.fields["classification"] == 2]  # doctest: +SKIP
    """
    path = Path(path)
    names = None if columns is None else column_names(columns)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        path.open("rb").close()  # a missing file or a folder is the better explanation
        raise FileFormatError(f"{path}: unknown point format; the name must end in {', '.join(_READERS)}")
    with reading(path):
        return reader(path, names)


def read_chunks(
    path: PathLike, size: int = 1_000_000, *, columns: int | Sequence[str] | None = None
) -> Iterator[PointCloud]:
    """Read a point file in order, `size` points at a time. A file with no points gives one empty chunk.

    LAS and LAZ are streamed, so memory follows `size`, and `chunk.header.point_count` is the file's total.
    Other formats are read whole and then cut up. `columns` is that of `read_points`.
    """
    if size < 1:
        raise ValueError(f"size must be at least 1, not {size}")
    path = Path(path)
    if path.suffix.lower() in _LAS_SUFFIXES:
        return read_las_chunks(path, size)
    cloud = read_points(path, columns=columns)
    return iter([cloud]) if len(cloud) <= size else (cloud[i : i + size] for i in range(0, len(cloud), size))


def write_points(path: PathLike, cloud: PointCloud, *, encoding: str | None = None) -> None:
    """Write a cloud as LAS, LAZ, PLY, PCD or CSV, by the name's ending, atomically.

    Every field's values are kept. Positions are exact, except that LAS and LAZ round them to the header's grid, or
    to a new one of a millimetre or finer. What a format cannot hold raises `ValueError`.

    A name that ends in `.copc.laz` gives COPC with a single node.

    Args:
        path: The file to create or replace.
        cloud: The points.
        encoding: For PLY and PCD, `"binary"` (the default) or `"text"`; for PCD also `"compressed"`.
    """
    suffix = _writable_suffix(path)
    if encoding is not None and encoding not in _ENCODINGS.get(suffix, ()):
        choices = " or ".join(map(repr, _ENCODINGS.get(suffix, (None,))))
        raise ValueError(f"the encoding of a {suffix} file must be {choices}, not {encoding!r}")
    if not isinstance(cloud, PointCloud):
        raise TypeError(f"cloud must be a PointCloud, not {type(cloud).__name__}")
    cloud = replace(cloud)  # checks the fields again, which may have been assigned since
    if suffix in _LAS_SUFFIXES:
        _write_las(path, cloud, [])
        return
    with atomic_write(path) as file:
        _WRITERS[suffix](file, cloud, encoding or "binary")


def write_chunks(path: PathLike, chunks: Iterable[PointCloud]) -> None:
    """Write clouds with the same fields, one after another, as one file, atomically.

    Chunks that came from LAS or LAZ and go to either are streamed: the first one's header and field types hold for
    all. Any others are joined in memory first. `path` may be the file that the chunks are being read from.

    Example:
        >>> lowered = (chunk[chunk.xyz[:, 2] < 100] for chunk in read_chunks("in.laz"))  # doctest: +SKIP
        >>> write_chunks("out.laz", lowered)  # doctest: +SKIP
    """
    suffix = _writable_suffix(path)
    chunks = _alike(chunks)
    first = next(chunks, None)
    if first is None:
        raise ValueError("there must be at least one chunk, though it may be empty")
    if suffix in _LAS_SUFFIXES and first.header is not None:
        _write_las(path, first, chunks)
        return
    parts = [first, *chunks]
    if len(parts) > 1:
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in first.fields}
        first = replace(first, xyz=np.concatenate([part.xyz for part in parts]), fields=fields, grid=None)
    del parts
    write_points(path, first)


def _write_las(path: PathLike, first: PointCloud, rest: Iterable[PointCloud]) -> None:
    name = Path(path).name.lower()
    with atomic_write(path) as file:
        write_las(file, itertools.chain([first], rest), name.endswith(".laz"), name.endswith(".copc.laz"))
    has_outside_waveforms = first.header is not None and first.header.global_encoding.waveform_data_packets_external
    if has_outside_waveforms and not (waveforms := Path(path).with_suffix(".wdp")).exists():
        warnings.warn(f"{path}: its waveforms are in the source's .wdp file; copy that to {waveforms}", stacklevel=3)


def _alike(chunks: Iterable[PointCloud]) -> Iterator[PointCloud]:
    names = None
    for chunk in chunks:
        names = set(chunk.fields) if names is None else names
        if different := names ^ set(chunk.fields):
            raise ValueError(f"only some of the chunks have the fields {sorted(different)}")
        yield replace(chunk)


def _writable_suffix(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in WRITABLE_SUFFIXES:
        raise ValueError(f"{path}: cannot write this point format; the name must end in {', '.join(WRITABLE_SUFFIXES)}")
    return suffix
