"""iniVation's AEDAT4 recordings, through the aedat package."""

import re
import struct
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._files import bytes_left, optional_module, reading
from .window import Columns

_MAGIC = b"#!AER-DAT4.0\r\n"
# The decoder refuses a whole file for one stream of a type other than these, such as bounding boxes.
_UNKNOWN_TYPE = re.compile(rb'(key="typeIdentifier"[^<>]*>)(?!EVTS|FRME|IMUS|TRIG)[^<>]{4}(?=<)')
_PIECE = 1 << 24


def open_aedat(file: BinaryIO, stream: int | None) -> tuple[tuple[int, int], Iterator[Columns]]:
    """The sensor's size, and the packets of one stream of events."""
    header, index_field, end = _check_lengths(file)
    aedat = optional_module("aedat", "AEDAT4")
    # For such a file, it is shown a header that calls those streams triggers, and the chosen stream's packets alone.
    disguised, unknown = _UNKNOWN_TYPE.subn(rb"\1TRIG", header)
    if index_field:
        disguised = disguised[:index_field] + struct.pack("<q", -1) + disguised[index_field + 8 :]
    opening = _MAGIC + struct.pack("<I", len(header)) + disguised
    with tempfile.TemporaryDirectory() if unknown else nullcontext("") as folder:
        source = Path(folder, "header.aedat4") if unknown else Path(file.name)
        if unknown:
            source.write_bytes(opening)
        with reading(file.name, "AEDAT4"):
            listed = aedat.Decoder(str(source)).id_to_stream()
    streams = {number: info for number, info in listed.items() if info["type"] == "events"}
    if stream is None and len(streams) == 1:
        (stream,) = streams
    if stream is None or stream not in streams:
        raise ValueError(
            f"holds the event streams {sorted(streams)}; choose one with stream="
            if streams
            else "holds no event stream"
        )
    sources = _pieces(file, opening, end, stream, set(listed)) if unknown else [file.name]
    blocks = (block for source in sources for block in _events(aedat, source, stream, file.name))
    return (streams[stream]["width"], streams[stream]["height"]), blocks


def _events(aedat: Any, source: str, stream: int, path: str) -> Iterator[Columns]:
    with reading(path, "AEDAT4"):
        decoder = aedat.Decoder(source)
    while True:
        with reading(path, "AEDAT4"):
            packet = next(decoder, None)
        if packet is None:
            return
        if packet["stream_id"] == stream:
            events = packet["events"]
            yield events["t"].astype(np.int64), events["x"], events["y"], events["on"]


def _pieces(file: BinaryIO, opening: bytes, end: int, stream: int, listed: set[int]) -> Iterator[str]:
    """The packets of one stream, some at a time, as a temporary recording. The decoder takes only a path."""
    packets = _packets(file, len(opening), end)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "piece.aedat4")
        is_full = True
        while is_full:
            with path.open("wb") as piece:
                piece.write(opening)
                for number, position, length in packets:
                    if number not in listed:
                        raise ValueError(f"a packet is of stream {number}, which the header does not list")
                    if number == stream:
                        file.seek(position)
                        piece.write(file.read(length))
                    if piece.tell() > len(opening) + _PIECE:
                        break
                else:
                    is_full = False
            yield str(path)


def _packets(file: BinaryIO, position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each packet's stream, position and length."""
    while position < end:
        file.seek(position)
        number, length = struct.unpack("<II", file.read(8).ljust(8, b"\0"))
        yield number, position, 8 + length
        position += 8 + length
    if position > end:
        raise ValueError("truncated: the last packet is cut short")


def _check_lengths(file: BinaryIO) -> tuple[bytes, int, int]:
    """The header, the place in it that says where the packets end, and that end.

    The decoder allocates what a length asks for, and takes a cut between two packets for the end.
    """
    size = bytes_left(file)
    if file.read(len(_MAGIC)) != _MAGIC:
        raise ValueError("not an AEDAT4 file: it does not start with '#!AER-DAT4.0'")
    length = int.from_bytes(file.read(4), "little")
    if length > bytes_left(file):
        raise ValueError("truncated: the file ends inside its header")
    header = file.read(length)
    index_field, end = _index_position(header)
    if end > size:
        raise ValueError(f"truncated: the header promises {end} bytes of packets, but the file has {size}")
    end = size if end < 0 else end
    for _ in _packets(file, file.tell(), end):
        pass
    return header, index_field, end


def _index_position(header: bytes) -> tuple[int, int]:
    """The place of the field that says where the packets end, or 0, and its value: -1 if recording was cut off.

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
    return (table + index, read("<q", table + index)) if index else (0, -1)
