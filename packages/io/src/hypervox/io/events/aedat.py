"""iniVation's AEDAT4 recordings, through the aedat package."""

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from .._files import bytes_left, optional_module, reading
from .window import Columns

_MAGIC = b"#!AER-DAT4.0\r\n"


def open_aedat(file: BinaryIO, stream: int | None) -> tuple[tuple[int, int], Iterator[Columns]]:
    """The sensor's size, and the packets of one stream of events."""
    _check_lengths(file)
    aedat = optional_module("aedat", "AEDAT4")
    with reading(file.name, "AEDAT4"):
        decoder = aedat.Decoder(file.name)
        streams = {number: info for number, info in decoder.id_to_stream().items() if info["type"] == "events"}
    if stream is None and len(streams) == 1:
        (stream,) = streams
    if stream is None or stream not in streams:
        raise ValueError(
            f"holds the event streams {sorted(streams)}; choose one with stream="
            if streams
            else "holds no event stream"
        )
    return (streams[stream]["width"], streams[stream]["height"]), _packets(decoder, stream, file.name)


def _packets(decoder: Any, stream: int, path: str) -> Iterator[Columns]:
    while True:
        with reading(path, "AEDAT4"):
            packet = next(decoder, None)
        if packet is None:
            return
        if packet["stream_id"] == stream:
            events = packet["events"]
            yield events["t"].astype(np.int64), events["x"], events["y"], events["on"]


def _check_lengths(file: BinaryIO) -> None:
    """The decoder allocates what a length asks for, and takes a cut between two packets for the end."""
    size = bytes_left(file)
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ValueError("not an AEDAT4 file: it does not start with '#!AER-DAT4.0'")
    length = int.from_bytes(file.read(4), "little")
    if length > bytes_left(file):
        raise ValueError("truncated: the file ends inside its header")
    end = _index_position(file.read(length))
    if end > size:
        raise ValueError(f"truncated: the header promises {end} bytes of packets, but the file has {size}")
    end = size if end < 0 else end
    position = file.tell()
    while position < end:
        file.seek(position + 4)
        position += 8 + int.from_bytes(file.read(4), "little")
    if position > end:
        raise ValueError("truncated: the last packet is cut short")


def _index_position(header: bytes) -> int:
    """Where the packets end, or -1 in a recording that was not closed.

    The header is a FlatBuffers table of the compression, that position and a description. All three are read here,
    because the decoder follows their offsets unchecked, and prints a panic if one leads outside.
    """

    def read(layout: str, position: int) -> int:
        if not 0 <= position <= len(header) - struct.calcsize(layout):
            raise ValueError("the header is truncated or malformed")
        return int(struct.unpack_from(layout, header, position)[0])

    table = read("<I", 0)
    slots = table - read("<i", table)
    compression, index, description = (read("<H", slots + i) if i < read("<H", slots) else 0 for i in (4, 6, 8))
    if compression:
        read("<i", table + compression)
    if description:
        text = table + description + read("<I", table + description)
        read("B", text + 3 + read("<I", text))
    return read("<q", table + index) if index else -1
