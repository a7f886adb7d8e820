"""The compressed points of a LAZ file, through lazrs."""

import multiprocessing
import os
import struct
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import laspy
import lazrs
import numpy as np

from .._signals import held_signals
from .las_header import unpack

_IMPORTING_PROCESS = os.getpid()
# Kinds of compressor.
_ONE_STREAM = 1
_LAYERED = 3
_LARGEST_THREADED_CHUNK = 2_000_000  # threads allocate whole chunks


class Contents(NamedTuple):
    """How many points a file's bytes hold."""

    least: int
    most: int


def _may_use_threads() -> bool:
    """lazrs's thread pool does not survive a fork, so workers go without it."""
    return os.getpid() == _IMPORTING_PROCESS and multiprocessing.parent_process() is None


class Compressor:
    """lazrs's, with signals held while it runs: it would report an interrupt as a failure of the file."""

    def __init__(self, file: BinaryIO, layout: lazrs.LazVlr) -> None:
        is_threaded = _may_use_threads() and not layout.uses_variable_size_chunks()
        with held_signals():
            self._coder = (lazrs.ParLasZipCompressor if is_threaded else lazrs.LasZipCompressor)(file, layout)

    def write(self, points: np.ndarray) -> None:
        with held_signals():
            self._coder.compress_many(points)

    def finish(self) -> None:
        with held_signals():
            self._coder.done()


def open_points(file: BinaryIO, header: laspy.LasHeader, end: int) -> tuple[Contents, Callable[[], Any]]:
    """What the file holds, and a function that starts a decompressor. Takes the LASzip record out of the header.

    The chunk table is checked against the file's size first, since lazrs allocates whatever it asks for.
    """
    records = header.vlrs.extract("LasZipVlr")
    start = header.offset_to_point_data
    point_size = header.point_format.size
    if header.point_count == 0 and end - start < 16 + point_size:
        return Contents(0, 0), lambda: None
    if not records:
        raise ValueError("the points are compressed, but there is no LASzip record")
    record = bytearray(records[0].record_data)
    if lazrs.LazVlr(bytes(record)).item_size() != point_size:
        raise ValueError("the compressed points are not of the header's size")
    if record[0] == _ONE_STREAM:  # the first LASzip wrote no table, and no chunk size
        struct.pack_into("<I", record, 12, 2**32 - 2)
        # The coder spends at least a thousandth of a byte on a point.
        contents = Contents(1, 1000 * (end - start))
        is_threaded = False
    else:
        layout = lazrs.LazVlr(bytes(record))
        chunks = _chunks(file, layout, start)
        if record[0] == _LAYERED:
            chunks = _layered_chunks(file, header.point_format, start + 8, chunks)
        sizes = [points for points, length in chunks if length >= point_size] or [0]
        # A table of chunks of one size does not say how full the last is.
        is_exact = record[0] == _LAYERED or layout.uses_variable_size_chunks()
        contents = Contents(sum(sizes) - (0 if is_exact else max(sizes[-1] - 1, 0)), sum(sizes))
        largest = max(sizes) if layout.uses_variable_size_chunks() else layout.chunk_size()
        is_threaded = _may_use_threads() and largest <= _LARGEST_THREADED_CHUNK

    def start_decompressor() -> Any:
        file.seek(start)
        return (lazrs.ParLasZipDecompressor if is_threaded else lazrs.LasZipDecompressor)(file, bytes(record))

    return contents, start_decompressor


def _chunks(file: BinaryIO, layout: lazrs.LazVlr, start: int) -> list[tuple[int, int]]:
    """The points and the bytes of each chunk."""
    size = file.seek(0, os.SEEK_END)
    (table,) = unpack(file, "<q", start, "its points")
    if table == -1:  # a writer that could not seek put the position last
        (table,) = unpack(file, "<q", size - 8, "its chunk table")
    if table < start + 8:
        raise ValueError("there is no chunk table, as when a writer stops before it has finished")
    _, count = unpack(file, "<II", table, "its chunk table")
    if (count - 1) * layout.item_size() > size:
        raise ValueError(f"the chunk table promises {count} chunks")
    file.seek(start)
    chunks = lazrs.read_chunk_table(file, layout)
    if sum(length for _, length in chunks) > size:
        raise ValueError("the chunk table promises more bytes than there are")
    return list(chunks)


def _layered_chunks(
    file: BinaryIO, point_format: laspy.PointFormat, position: int, chunks: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    """From point format 6 on, a chunk is its first point, its count, the sizes of its layers, and the layers."""
    layers = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}[point_format.id] + point_format.num_extra_bytes
    counted = []
    for points, length in chunks:
        if points and length:
            count, *sizes = unpack(file, f"<{1 + layers}I", position + point_format.size, "its last chunk")
            if sum(sizes) > length:
                raise ValueError(f"the chunk at byte {position} promises more than its {length} bytes")
            counted.append((min(count, points), length))
        position += length
    return counted
