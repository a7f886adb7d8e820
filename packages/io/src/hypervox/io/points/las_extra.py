"""The descriptors of a LAS file's extra bytes.

laspy reads only the first record of them, and on writing makes them anew, with wrong ranges and no no-data values.
"""

from collections.abc import Callable, Iterator
from typing import Any

import laspy
import numpy as np
from laspy.extradims import get_dtype_for_extra_dim, get_id_for_extra_dim_type
from laspy.point.dims import DimensionInfo
from laspy.vlrs.vlr import IVLR

from .._text import decode

UNDESCRIBED = "Un-registered ExtraBytes"  # laspy's description of the bytes that have no descriptor
_DESCRIPTOR = np.dtype(
    [
        *[("reserved", "V2"), ("type", "u1"), ("options", "u1"), ("name", "S32"), ("unused", "V4")],
        *[(part, "<u8", 3) for part in ("no_data", "min", "max")],
        *[("scale", "<f8", 3), ("offset", "<f8", 3), ("description", "S32")],
    ]
)
_NO_DATA = 1
_MIN = 2
_MAX = 4
_SCALE = 8
_OFFSET = 16
_MOST = 0xFFFF // _DESCRIPTOR.itemsize


def reserved_names(point_format: laspy.PointFormat) -> set[str]:
    """Beside its dimensions, laspy reserves the names of the bytes that bit fields share."""
    return {*point_format.dimension_names, *point_format.dtype().names}


def declare_dimensions(header: laspy.LasHeader, warn: Callable[[str], None]) -> None:
    """Divide the extra bytes of a header that has just been read among its descriptors."""
    point_format = header.point_format
    room = header.point_format.num_extra_bytes
    point_format.dimensions = list(point_format.standard_dimensions)
    dimensions = [dimension for dimension, _ in _described(header)]
    needed = sum(dimension.num_bytes for dimension in dimensions)
    if needed > room:
        if room:
            raise ValueError(f"the records describe {needed} extra bytes a point, but there are {room}")
        warn(f"the records describe {needed} extra bytes a point, but there are none")
        return
    point_format.dimensions += dimensions
    if needed < room:
        name = _unused("ExtraBytes", reserved_names(point_format))
        point_format.add_extra_dimension(laspy.ExtraBytesParams(name, _type("u1", room - needed), UNDESCRIBED))


def _is_table(record: IVLR) -> bool:
    return (record.user_id, record.record_id) == ("LASF_Spec", 4)


def _described(header: laspy.LasHeader) -> Iterator[tuple[Any, Any]]:
    """Each dimension, with its descriptor. A name that is taken gets an underscore."""
    taken = reserved_names(laspy.PointFormat(header.point_format.id)) | {"x", "y", "z"}
    records = filter(_is_table, [*header.vlrs, *(header.evlrs or [])])
    for body in dict.fromkeys(record.record_data_bytes() for record in records):  # some writers repeat the record
        for entry in np.frombuffer(body, _DESCRIPTOR, len(body) // _DESCRIPTOR.itemsize):
            kind = int(entry["type"])
            options = int(entry["options"])
            name = _unused(_text(entry["name"]) or "unnamed", taken)
            if kind > 30:
                raise ValueError(f"the extra bytes {name!r} are of the unknown type {kind}")
            if kind == options == 0:
                continue
            taken.add(name)
            # For type 0 the options are a length.
            dtype = get_dtype_for_extra_dim(kind) if kind else _type("u1", options)
            params = laspy.ExtraBytesParams(name, dtype, _text(entry["description"]))
            if kind and options & (_SCALE | _OFFSET):
                width = dtype.itemsize // dtype.base.itemsize
                params.scales = entry["scale"][:width].copy() if options & _SCALE else np.ones(width)
                params.offsets = entry["offset"][:width].copy() if options & _OFFSET else np.zeros(width)
            yield laspy.DimensionInfo.from_extra_bytes_param(params), entry


def _type(base: str, width: int) -> np.dtype:
    return np.dtype((base, (width,) if width > 1 else ()))


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _text(raw: bytes) -> str:
    return decode(raw.split(b"\0")[0])


class Table:
    """The descriptors of a header that is being written. A dimension that was read keeps its own."""

    def __init__(self, header: laspy.LasHeader) -> None:
        self._header = header
        self._dimensions = list(header.point_format.extra_dimensions)
        if self._dimensions and self._dimensions[-1].description == UNDESCRIBED:
            self._dimensions.pop()
        if len(self._dimensions) > _MOST:
            raise ValueError(f"LAS holds at most {_MOST} columns beside its standard ones")
        known = {dimension.name: (dimension, entry) for dimension, entry in _described(header)}
        self._entries = np.zeros(len(self._dimensions), _DESCRIPTOR)
        for number, dimension in enumerate(self._dimensions):
            old, entry = known.get(dimension.name, (None, None))
            if old is not None and old.dtype == dimension.dtype and old == dimension:
                self._entries[number] = entry
            else:
                _describe(self._entries[number], dimension)
        self._ranges: dict[tuple[int, int], tuple[Any, Any]] = {}
        if header.evlrs:
            header.evlrs[:] = [record for record in header.evlrs if not _is_table(record)]

    def _ranged(self) -> Iterator[tuple[int, Any, Any]]:
        for number, (dimension, entry) in enumerate(zip(self._dimensions, self._entries, strict=True)):
            if entry["type"] and entry["options"] & (_MIN | _MAX):
                yield number, dimension, entry

    def grow(self, rows: np.ndarray) -> None:
        """Take these points into the ranges, which leave out NaN and the no-data value."""
        for number, dimension, entry in self._ranged():
            for part, values in enumerate(rows[dimension.name].reshape(len(rows), -1).T):
                if entry["options"] & _NO_DATA:
                    missing = entry["no_data"].view(f"<{values.dtype.kind}8")[part]
                    with np.errstate(over="ignore"):  # a float32's is stored as a double
                        missing = missing.astype(values.dtype) if values.dtype.kind == "f" else missing
                    values = values[values != missing]
                if len(values) and not np.isnan(low := np.fmin.reduce(values)):
                    high = np.fmax.reduce(values)
                    before = self._ranges.get((number, part), (low, high))
                    self._ranges[number, part] = min(before[0], low), max(before[1], high)

    def settle_ranges(self) -> None:
        for number, dimension, entry in self._ranged():
            ranges = [self._ranges[number, p] for p in range(dimension.num_elements) if (number, p) in self._ranges]
            entry["min"] = entry["max"] = 0
            if len(ranges) < dimension.num_elements:
                entry["options"] = int(entry["options"]) & ~(_MIN | _MAX)
                continue
            for bound, values in zip(("min", "max"), zip(*ranges, strict=True), strict=True):
                entry[bound].view(f"<{dimension.dtype.base.kind}8")[: len(values)] = values

    def among_records(self) -> list[IVLR]:
        """The header's records, with one table in the place of the old ones, since other programs read only one."""
        old = list(self._header.vlrs)
        place = next((number for number, record in enumerate(old) if _is_table(record)), len(old))
        title = old[place].description if place < len(old) else "Extra Bytes Record"
        table = [laspy.VLR("LASF_Spec", 4, title, self._entries.tobytes())] if self._dimensions else []
        return [*old[:place], *table, *(record for record in old[place:] if not _is_table(record))]


def _describe(entry: np.void, dimension: DimensionInfo) -> None:
    entry["name"] = dimension.name.encode()
    entry["description"] = dimension.description.encode()
    width = dimension.num_elements
    if width > 3:
        entry["options"] = width
        return
    entry["type"] = get_id_for_extra_dim_type(dimension.dtype)
    entry["options"] = _MIN | _MAX
    if dimension.scales is not None:
        entry["scale"][:width] = dimension.scales
        entry["offset"][:width] = dimension.offsets
        entry["options"] |= _SCALE | _OFFSET
