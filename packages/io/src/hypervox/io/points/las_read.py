"""Reading LAS and LAZ."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np
from laspy.point.dims import DimensionInfo

from .._files import reading
from . import laz
from .cloud import PointCloud, join_columns
from .las_header import read_header

# Marks an extra dimension that stands in for a standard one which could not hold the values.
STAND_IN = "hypervox stand-in, version 1"
# Marks one whose name was given a prefix, since PDAL refuses a file with a name that does not start with a letter.
PREFIXED = "hypervox prefix, version 2"
PREFIX = "f_"
# The points that are coded at once, which is enough for lazrs's threads.
BLOCK = 500_000
# Each field takes a pass over the records, which is twice as quick on as many as fit the processor's cache.
PIECE = 25_000


def field_names(point_format: laspy.PointFormat) -> dict[str, str]:
    """The dimension that holds each field."""
    names: dict[str, str] = {}
    for dimension in point_format.dimensions[3:]:
        name = dimension.name
        if dimension.description == STAND_IN:
            name = name.removesuffix("_")
            names.pop(name.removesuffix("[0]"), None)
        elif dimension.description == PREFIXED:
            name = name.removeprefix(PREFIX)
        names[name] = dimension.name
    return names


def read_las(path: Path) -> PointCloud:
    (cloud,) = read_las_chunks(path, None)
    return cloud


def read_las_chunks(path: Path, size: int | None) -> Iterator[PointCloud]:
    doubts: list[str] = []
    with open(path, "rb") as file:
        with reading(path, "LAS"), reading(path):
            header, fill = _open(file, doubts.append)
        for doubt in doubts:
            warnings.warn(f"{path}: {doubt}", stacklevel=2)
        total = header.point_count
        size = size or max(total, 1)
        for start in range(0, max(total, 1), size):
            with reading(path, "LAS"):
                cloud = _read(header, fill, min(size, total - start))
            yield cloud


def _open(file: BinaryIO, warn: Callable[[str], None]) -> tuple[laspy.LasHeader, Callable[[np.ndarray], None]]:
    """The header, and a function that fills an array of bytes with the next points."""
    header, end = read_header(file, warn)
    if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
        raise ValueError(f"the scales {header.scales} and offsets {header.offsets} are not usable")
    if header.are_points_compressed:
        contents, start_decompressor = laz.open_points(file, header, end)
        _settle_count(header, contents, warn)
        return header, start_decompressor().decompress_many if header.point_count else lambda _: None
    room = (end - header.offset_to_point_data) // header.point_format.size
    _settle_count(header, laz.Contents(room, room), warn)
    file.seek(header.offset_to_point_data)

    def fill(data: np.ndarray) -> None:
        if file.readinto(data) != len(data):  # type: ignore[attr-defined]
            raise ValueError("the points end early")

    return header, fill


def _settle_count(header: laspy.LasHeader, contents: laz.Contents, warn: Callable[[str], None]) -> None:
    promise = f"the header promises {header.point_count} points, but there are"
    is_exact = contents.least == contents.most
    if header.point_count > contents.most:
        raise ValueError(f"truncated: {promise} {'' if is_exact else 'at most '}{contents.most}")
    if header.point_count >= contents.least:
        return
    if header.point_count:
        warn(f"{promise} {'' if is_exact else 'at least '}{contents.least}; the rest are left out")
    elif is_exact:  # as a writer leaves it that stops before it has finished
        warn(f"{promise} {contents.least}, which are read")
        header.point_count = contents.least
    else:
        raise ValueError(f"{promise} compressed ones, whose number is lost")


def _column(points: laspy.PackedPointRecord, dimension: DimensionInfo) -> np.ndarray:
    if dimension.kind == laspy.DimensionKind.BitField:
        return np.asarray(points[dimension.name])
    values = points.array[dimension.name]  # `points[name]` would take some names for aliases
    return values if dimension.scales is None else values * dimension.scales + dimension.offsets


def _read(header: laspy.LasHeader, fill: Callable[[np.ndarray], None], count: int) -> PointCloud:
    point_format = header.point_format
    dimensions = {name: point_format.dimension_by_name(stored) for name, stored in field_names(point_format).items()}
    sample = laspy.PackedPointRecord.zeros(1, point_format)
    fields = {}
    for name, dimension in dimensions.items():
        column = _column(sample, dimension)
        fields[name] = np.empty((count, *column.shape[1:]), column.dtype)
    xyz = np.empty((count, 3))
    for start in range(0, count, BLOCK):
        block = laspy.PackedPointRecord.zeros(min(BLOCK, count - start), point_format).array
        fill(block.view(np.uint8))
        for offset in range(0, len(block), PIECE):
            points = laspy.PackedPointRecord(block[offset : offset + PIECE], point_format)
            rows = slice(start + offset, start + offset + len(points))
            for axis, name in enumerate("XYZ"):
                xyz[rows, axis] = points.array[name] * header.scales[axis] + header.offsets[axis]
            for name, dimension in dimensions.items():
                fields[name][rows] = _column(points, dimension)
    return PointCloud(xyz, join_columns(fields), header)
