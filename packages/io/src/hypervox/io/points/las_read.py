"""Reading LAS and LAZ, through laspy."""

import multiprocessing
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np

from .._files import bytes_left, reading
from .cloud import PointCloud, join_columns

# Marks an extra dimension that stands in for a standard one which could not hold the values.
STAND_IN = "hypervox stand-in, version 1"
BLOCK = 500_000
_IMPORTING_PROCESS = os.getpid()


def laz_backend() -> Any:
    """lazrs's thread pool does not survive a fork, so workers go without it."""
    is_worker = os.getpid() != _IMPORTING_PROCESS or multiprocessing.parent_process() is not None
    return laspy.LazBackend.Lazrs if is_worker else laspy.LazBackend.LazrsParallel


def field_names(point_format: Any) -> dict[str, str]:
    """The dimension that holds each field."""
    names: dict[str, str] = {}
    for dimension in point_format.dimensions[3:]:
        name = dimension.name
        if dimension.description == STAND_IN:
            name = name.removesuffix("_")
            names.pop(name.removesuffix("[0]"), None)
        names[name] = dimension.name
    return names


def read_las(path: Path) -> PointCloud:
    (cloud,) = read_las_chunks(path, None)
    return cloud


def read_las_chunks(path: Path, size: int | None) -> Iterator[PointCloud]:
    with _open(path) as reader:
        total = reader.header.point_count
        size = size or max(total, 1)
        for start in range(0, max(total, 1), size):
            with reading(path, "LAS"):
                cloud = _read(reader, min(size, total - start))
            yield cloud


def _read(reader: Any, count: int) -> PointCloud:
    header = reader.header
    names = field_names(header.point_format)
    sample = laspy.ScaleAwarePointRecord.zeros(1, header=header)
    fields = {}
    for name, dimension in names.items():
        column = np.asarray(sample[dimension])
        fields[name] = np.empty((count, *column.shape[1:]), column.dtype)
    xyz = np.empty((count, 3))
    for start in range(0, count, BLOCK):
        rows = slice(start, min(start + BLOCK, count))
        points = reader.read_points(rows.stop - start)
        if len(points) != rows.stop - start:
            raise ValueError("the points end early")
        for axis, dimension in enumerate("XYZ"):
            np.multiply(points.array[dimension], header.scales[axis], out=xyz[rows, axis])
        xyz[rows] += header.offsets
        for name, dimension in names.items():
            fields[name][rows] = points[dimension]
    return PointCloud(xyz, join_columns(fields), header)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with open(path, "rb") as file:
        size = bytes_left(file)
        with reading(path):
            _check_records(file, size)
        file.seek(0)
        with reading(path, "LAS"):
            reader = laspy.LasReader(file, closefd=False, laz_backend=laz_backend())
            header = reader.header
            if header.are_points_compressed and header.point_count:
                if _largest_chunk(file, header, size) > 4 * BLOCK:
                    reader.laz_backend = laspy.LazBackend.Lazrs  # the threaded one allocates whole chunks
                file.seek(header.offset_to_point_data)
        with reading(path):
            if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
                raise ValueError(f"the scales {header.scales} and offsets {header.offsets} are not usable")
            end = header.start_of_first_evlr if header.number_of_evlrs else size
            room = (end - header.offset_to_point_data) // header.point_format.size
            if not header.are_points_compressed and header.point_count > room:
                raise ValueError(f"truncated: the header promises {header.point_count} points, but there are {room}")
        yield reader


def _unpack(file: BinaryIO, layout: str, position: int, what: str) -> tuple[int, ...]:
    length = struct.calcsize(layout)
    if not 0 <= position <= os.fstat(file.fileno()).st_size - length:
        raise ValueError(f"truncated: the file ends before {what}")
    file.seek(position)
    return struct.unpack(layout, file.read(length))


def _check_records(file: BinaryIO, size: int) -> None:
    """Check the counts and lengths that laspy trusts."""
    if file.read(4) != b"LASF":
        raise ValueError("not a LAS or LAZ file: it does not start with 'LASF'")
    (minor,) = _unpack(file, "<B", 25, "the end of its header")
    header_size, points_start, records = _unpack(file, "<HII", 94, "the end of its header")
    if points_start > size:
        raise ValueError(f"truncated: the points should start at byte {points_start}, but the file has {size} bytes")
    if header_size < 227 or header_size + 54 * records > points_start:
        raise ValueError(f"a header of {header_size} bytes and {records} records cannot end at byte {points_start}")
    if minor >= 4:
        position, extended = _unpack(file, "<QI", 235, "the end of its header")
        for _ in range(extended):
            position += 60 + _unpack(file, "<Q", position + 20, "its extended records")[0]
            if position > size:
                raise ValueError("truncated: the file ends inside its extended records")


def _largest_chunk(file: BinaryIO, header: Any, size: int) -> int:
    """Check a LAZ file's chunk table against its size, since lazrs allocates whatever the table asks for."""
    record = header.vlrs.get("LasZipVlr")[0].record_data
    layout, start = lazrs.LazVlr(record), header.offset_to_point_data
    if layout.item_size() != header.point_format.size:
        raise ValueError("the compressed points are not of the header's size")
    if record[0] == 1:  # the first LASzip wrote one stream, with no table
        return 2**32
    (table,) = _unpack(file, "<q", start, "its points")
    if table == -1:  # a writer that could not seek put the position last
        (table,) = _unpack(file, "<q", size - 8, "its chunk table")
    _, count = _unpack(file, "<II", table, "its chunk table")
    if (count - 1) * layout.item_size() > size:
        raise ValueError(f"the chunk table promises {count} chunks")
    file.seek(start)
    chunks = lazrs.read_chunk_table(file, layout)
    room = sum(points for points, _ in chunks)
    if header.point_count > room or sum(length for _, length in chunks) > size:
        raise ValueError(f"the header promises {header.point_count} points, which its chunks do not hold")
    if record[0] == 3:
        _check_layers(file, header.point_format, start + 8, [length for points, length in chunks if points and length])
    return max(points for points, _ in chunks)


def _check_layers(file: BinaryIO, point_format: Any, position: int, lengths: list[int]) -> None:
    """From point format 6 on, a chunk is its first point, its count, the sizes of its layers, and the layers."""
    layers = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}[point_format.id] + point_format.num_extra_bytes
    for length in lengths:
        if sum(_unpack(file, f"<{layers}I", position + point_format.size + 4, "its last chunk")) > length:
            raise ValueError(f"the chunk at byte {position} promises more than its {length} bytes")
        position += length
