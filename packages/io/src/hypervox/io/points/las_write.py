"""Writing LAS, LAZ and COPC."""

import io
import itertools
from collections.abc import Iterable
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
from laspy.point.dims import DimensionInfo

from .._arrays import holds
from . import copc, las_extra, laz
from .cloud import PointCloud, numeric_fields, split_columns
from .las_header import bare_copy, head_bytes, portable_copy, unpack, write_extended_records
from .las_read import BLOCK, PIECE, PREFIX, PREFIXED, STAND_IN, field_names

_COARSEST = 1e-3


def write_las(file: BinaryIO, chunks: Iterable[PointCloud], compress: bool, is_copc: bool) -> None:
    """The first chunk settles the layout, and a later one that does not fit it is refused."""
    chunks = iter(chunks)
    first = next(chunks)
    full = _header_for(first)
    if is_copc:
        copc.check_header(full)
    table = las_extra.Table(full)
    header = bare_copy(full)
    header.partial_reset()
    header.are_points_compressed = compress
    point_format = header.point_format
    layout = lazrs.LazVlr.new_for_compression(point_format.id, point_format.num_extra_bytes, is_copc)

    def head() -> bytes:
        before = [copc.info_record(header)] if is_copc else []
        after = [laspy.VLR("laszip encoded", 22204, "http://laszip.org", layout.record_data())] if compress else []
        return head_bytes(header, [*before, *table.among_records(), *after])

    start = file.write(head())
    compressor = laz.Compressor(file, layout) if compress else None
    for cloud in itertools.chain([first], chunks):
        for row in range(0, len(cloud), BLOCK):
            points = _pack(cloud[row : row + BLOCK], header)
            header.grow(points)
            if header.point_count > header.max_point_count():
                raise ValueError(f"LAS {header.version} holds at most {header.max_point_count()} points")
            table.grow(points.array)
            (compressor or file).write(points.array.view(np.uint8))
    if compressor:
        compressor.finish()
    if header.point_count == 0:
        header.mins, header.maxs = np.zeros((2, 3))
    if is_copc:
        (end,) = unpack(file, "<q", start, "its chunk table")
        header.evlrs = [copc.hierarchy_record(header, start + 8, end), *(header.evlrs or [])]
    file.seek(0, io.SEEK_END)
    write_extended_records(file, header)
    table.settle_ranges()
    file.seek(0)
    file.write(head())


def _columns(cloud: PointCloud, point_format: laspy.PointFormat) -> dict[str, np.ndarray]:
    """The fields, with wide ones split unless the file already has them whole."""
    whole = {(part.name, (part.num_elements,)) for part in point_format.extra_dimensions if part.num_elements > 1}
    columns = {}
    for name, values in numeric_fields(cloud, "LAS").items():
        columns.update({name: values} if (name, values.shape[1:]) in whole else split_columns({name: values}))
    return columns


def _fits(dimension: DimensionInfo, values: np.ndarray) -> bool:
    if (values.shape[1] if values.ndim == 2 else 1) != dimension.num_elements:
        return False
    if dimension.kind == laspy.DimensionKind.BitField:
        return holds(np.uint8, values) and values.max(initial=0) <= dimension.max
    if dimension.scales is not None:
        with np.errstate(all="ignore"):
            steps = (values - dimension.offsets) / dimension.scales
            if dimension.dtype.base.kind == "f":
                again = steps.astype(dimension.dtype.base) * dimension.scales + dimension.offsets
                return np.allclose(again, values, rtol=1e-14, atol=0, equal_nan=True)
            return holds(dimension.dtype.base, np.rint(steps)) and bool((np.abs(steps - np.rint(steps)) < 1e-3).all())
    return holds(dimension.dtype.base, values)


def _fitting_dimensions(point_format: laspy.PointFormat, columns: dict[str, np.ndarray]) -> set[str]:
    """A stand-in is given up for values of a new type: the standard dimension, which others read, may hold them."""
    fitting = set()
    for name, stored in field_names(point_format).items():
        dimension = point_format.dimension_by_name(stored)
        values = columns.get(name)
        if values is None or (dimension.description == STAND_IN and dimension.dtype != values.dtype):
            continue
        if _fits(dimension, values):
            fitting.add(stored)
    return fitting


def _header_for(cloud: PointCloud) -> laspy.LasHeader:
    if cloud.header is None:
        point_format = 8 if "nir" in cloud.fields else 7 if {"red", "green", "blue"} & cloud.fields.keys() else 6
        header = laspy.LasHeader(version="1.4", point_format=point_format)
        header.generating_software = "hypervox"
        header.global_encoding.wkt = True
    else:
        header = portable_copy(cloud.header)
    _choose_grid(header, cloud.xyz, keep=cloud.header is not None)

    # The dimensions are changed in the point format, since the header's methods would make all descriptors anew.
    layout = header.point_format
    columns = _columns(cloud, layout)
    fitting = _fitting_dimensions(layout, columns)
    layout.dimensions = [part for part in layout.dimensions if part.is_standard or part.name in fitting]
    fitting = _fitting_dimensions(layout, columns)
    names = field_names(layout)
    has_new = any(names.get(name) not in fitting for name in columns)
    if has_new and layout.dimensions[-1].description == las_extra.UNDESCRIBED:
        # Bytes that others follow need a descriptor. They are added again, first, as columns that any program reads.
        undescribed = layout.dimensions.pop().name
        fitting.remove(undescribed)
        columns = {undescribed: columns[undescribed]} | columns
    reserved = las_extra.reserved_names(layout)
    new = split_columns({name: values for name, values in columns.items() if names.get(name) not in fitting})
    for name, values in new.items():
        if name == "classification" and cloud.header is not None and holds(np.uint8, values):
            raise ValueError(
                f"LAS point format {header.point_format.id} holds classes up to 31, not {values.max()}; "
                "use smaller codes, another field, or another file format"
            )
        stored = f"{name}_" if name in reserved else name
        if len(stored.encode()) > 32 or "\0" in name or (stored != name and stored in columns):
            raise ValueError(f"LAS cannot name a field {name!r}: a name has at most 32 bytes, and is used once")
        stands_in = name in reserved or (name.removesuffix("[0]") in reserved and name[:-3] not in columns)
        mark = STAND_IN if stands_in else ""
        is_free = PREFIX + name not in {*new, *reserved} and len((PREFIX + name).encode()) <= 32
        if not name.encode()[:1].isalpha() and is_free:
            stored = PREFIX + name
            mark = PREFIXED
        layout.add_extra_dimension(laspy.ExtraBytesParams(stored, values.dtype, mark))
    return header


def _steps(xyz: np.ndarray, scales: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    """The stored integers, or None if they overflow or move a point by more than half a millimetre."""
    exact = np.array(xyz.T, order="C")  # NumPy is slow along rows of three
    exact -= offsets[:, None]
    exact /= scales[:, None]
    steps = np.rint(exact)
    if not holds(np.int32, np.array([steps.min(initial=0), steps.max(initial=0)])):
        return None
    if scales.max() > _COARSEST:
        exact -= steps
        exact *= scales[:, None]
        if np.abs(exact, out=exact).max(initial=0) > _COARSEST / 2:
            return None
    return steps.T


def _choose_grid(header: laspy.LasHeader, xyz: np.ndarray, keep: bool) -> None:
    if not np.isfinite(xyz).all():
        row = np.flatnonzero(~np.isfinite(xyz).all(axis=1))[0]
        raise ValueError(f"LAS cannot hold the NaN or infinite position in row {row}; drop such rows, or write PCD")
    blocks = [xyz[start : start + PIECE] for start in range(0, len(xyz), PIECE)]
    if not blocks or (keep and all(_steps(block, header.scales, header.offsets) is not None for block in blocks)):
        return
    low, high = xyz.min(axis=0), xyz.max(axis=0)
    offsets = np.rint((low + high) / 2)
    reach = np.maximum(high - offsets, offsets - low)
    if reach.max() / _COARSEST >= 2**31 - 1:
        raise ValueError(f"LAS cannot hold points {2 * reach.max():.6g} apart to a thousandth; write PLY or PCD")
    # The coarsest decimal grid that is exact compresses best. Failing that, take the finest that fits.
    scales = []
    for axis in range(3):
        values = xyz[:, axis] - offsets[axis]
        noise = 4 * np.spacing(max(abs(low[axis]), abs(high[axis])))
        for digits in range(3, 10):
            is_finest = reach[axis] * 10.0 ** (digits + 1) >= 2**31 - 1
            if is_finest or all(np.abs(part - part.round(digits)).max() <= noise for part in (values[:256], values)):
                break
        scales.append(10.0**-digits)
    header.scales = np.array(scales)
    header.offsets = offsets


def _pack(cloud: PointCloud, header: laspy.LasHeader) -> laspy.PackedPointRecord:
    points = laspy.PackedPointRecord.zeros(len(cloud), header.point_format)
    for start in range(0, len(cloud), PIECE):
        rows = slice(start, start + PIECE)
        _fill(laspy.PackedPointRecord(points.array[rows], header.point_format), cloud[rows], header)
    return points


def _fill(points: laspy.PackedPointRecord, cloud: PointCloud, header: laspy.LasHeader) -> None:
    steps = _steps(cloud.xyz, header.scales, header.offsets)
    if steps is None:
        raise ValueError("a chunk has positions that the scale and offset of the first chunk's header cannot hold")
    for axis, name in enumerate("XYZ"):
        points.array[name] = steps[:, axis]
    names = field_names(header.point_format)
    # The format counts returns from 1, so a point that says nothing of them is the only one of its pulse.
    points["return_number"] = np.ones(len(cloud), np.uint8)
    for name, values in _columns(cloud, header.point_format).items():
        dimension = header.point_format.dimension_by_name(names[name]) if name in names else None
        if dimension is None or not _fits(dimension, values):
            limit = "" if dimension is None else f", which runs from {dimension.min} to {dimension.max}"
            raise ValueError(f"a chunk's {name!r} does not fit the LAS field that the first chunk settled{limit}")
        if dimension.kind == laspy.DimensionKind.BitField:
            points[dimension.name] = values.astype(np.uint8, copy=False)
        elif dimension.scales is not None:
            raw = (values - dimension.offsets) / dimension.scales
            points.array[dimension.name] = raw if dimension.dtype.base.kind == "f" else np.rint(raw)
        else:
            points.array[dimension.name] = values
    if "number_of_returns" not in cloud.fields or names.get("number_of_returns") != "number_of_returns":
        points["number_of_returns"] = np.maximum(np.asarray(points["return_number"]), 1)
