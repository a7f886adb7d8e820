"""A LAS header with its records, to and from bytes.

laspy reads and writes the fixed part. The records are framed here, since laspy cuts their titles, refuses text that
is not ASCII, rewrites the bodies that it knows and has no place for the waveforms of LAS 1.3.
"""

import copy
import io
import struct
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import laspy
from laspy.utils import read_string
from laspy.vlrs.known import vlr_factory
from laspy.vlrs.vlr import IVLR
from laspy.vlrs.vlrlist import VLRList

from . import las_extra

_FRAMES = {False: struct.Struct("<H16sHH32s"), True: struct.Struct("<H16sHQ32s")}  # plain and extended
_WAVEFORMS = 65535


def unpack(file: BinaryIO, layout: str, position: int, what: str) -> tuple[Any, ...]:
    length = struct.calcsize(layout)
    if not 0 <= position <= file.seek(0, io.SEEK_END) - length:
        raise ValueError(f"truncated: the file ends before {what}")
    file.seek(position)
    return struct.unpack(layout, file.read(length))


def read_header(file: BinaryIO, warn: Callable[[str], None]) -> tuple[laspy.LasHeader, int]:
    """The header, and the byte at which the points' room ends. No count or length is trusted."""
    if file.read(4) != b"LASF":
        raise ValueError("not a LAS or LAZ file: it does not start with 'LASF'")
    header_size, start, count, _, _, legacy_count = unpack(file, "<HIIBHI", 94, "the end of its header")
    size = file.seek(0, io.SEEK_END)
    if start > size:
        raise ValueError(f"truncated: the points should start at byte {start}, but the file has {size} bytes")
    if header_size < 227 or header_size + 54 * count > start:
        raise ValueError(f"a header of {header_size} bytes and {count} records cannot end at byte {start}")
    file.seek(0)
    fixed = bytearray(file.read(header_size))
    struct.pack_into("<II", fixed, 96, header_size, 0)
    header = laspy.LasHeader.read_from(io.BytesIO(fixed))
    header.offset_to_point_data = start
    header.vlrs.extend(_read_records(file, header_size, count, start, extended=False))
    header.extra_vlr_bytes = file.read(start - file.tell())
    if legacy_count not in (0, header.point_count):
        warn(f"the header gives two counts of points, {header.point_count} and the older {legacy_count}")
        header.point_count = header.point_count or legacy_count

    end = header.start_of_first_evlr if header.number_of_evlrs else size
    if header.version.minor >= 4:
        header.evlrs = VLRList(_read_records(file, end, header.number_of_evlrs, size, extended=True))
    if header.global_encoding.waveform_data_packets_internal and not any(map(_is_waveforms, header.evlrs or [])):
        place = header.start_of_waveform_data_packet_record
        if start <= place <= end - 60 and unpack(file, "<H", place + 18, "its waveforms") == (_WAVEFORMS,):
            (waveforms,) = _read_records(file, place, 1, end, extended=True)
            waveforms.record_data += file.read(end - file.tell())  # not every writer fills in the length
            header.evlrs = VLRList([waveforms, *(header.evlrs or [])])
            end = place
        else:
            warn("the header promises waveforms that are not in the file")
    las_extra.declare_dimensions(header, warn)
    return header, end


def _read_records(file: BinaryIO, position: int, count: int, end: int, extended: bool) -> list[IVLR]:
    frame = _FRAMES[extended]
    records = []
    what = "its extended records" if extended else "its records"
    for _ in range(count):
        _, user, number, length, title = unpack(file, frame.format, position, what)
        position += frame.size + length
        if position > end:
            raise ValueError(f"truncated: {what} should end by byte {end}, but one runs to {position}")
        body = file.read(length)
        # Both labels are written back byte for byte, so they are not decoded as text for people is.
        user = user.split(b"\0")[0].decode(errors="surrogateescape")
        record = laspy.VLR(user, number, read_string(io.BytesIO(title), len(title)), body)
        parsed = vlr_factory(record)
        if parsed is not record and not _describes_bytes(record):
            parsed.as_read = {parsed.record_data_bytes(): body}
        records.append(parsed)
    file.seek(position)
    return records


def _is_waveforms(record: IVLR) -> bool:
    return record.record_id == _WAVEFORMS and record.user_id in ("LASF_Spec", "LAS_Spec")


def _describes_bytes(record: IVLR) -> bool:
    return record.user_id in ("copc", "laszip encoded") or (record.user_id, record.record_id) == ("LAStools", 30)


def portable_copy(header: laspy.LasHeader) -> laspy.LasHeader:
    """A copy without the records that describe the old file's bytes: its compression and its spatial index."""
    if str(header.version) not in ("1.0", *laspy.supported_versions()):
        raise ValueError(f"LAS {header.version} cannot be written; set the cloud's header to None to write LAS 1.4")
    header = copy.deepcopy(header)
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if not _describes_bytes(record)]
    return header


def _bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def _write_record(file: BinaryIO, record: IVLR, extended: bool, mark: int = 0) -> None:
    body = record.record_data_bytes()
    body = getattr(record, "as_read", {}).get(body, body)  # unless it has been edited
    if len(body) > 0xFFFF and not extended:
        raise ValueError(f"the record {record.user_id!r} has {len(body)} bytes, which only an extended record holds")
    user = _bytes(record.user_id)
    title = _bytes(record.description)
    file.write(_FRAMES[extended].pack(mark, user, record.record_id, len(body), title))
    file.write(body)


def write_extended_records(file: BinaryIO, header: laspy.LasHeader) -> None:
    """Write the records that follow the points, and tell the header where they are."""
    records = header.evlrs or []
    is_waveforms_alone = header.version.minor == 3 and len(records) == 1 and _is_waveforms(records[0])
    if records and header.version.minor < 4 and not is_waveforms_alone:
        raise ValueError(f"LAS {header.version} cannot hold the header's extended records")
    header.start_of_first_evlr = file.tell() if records else 0
    header.number_of_evlrs = len(records)
    header.start_of_waveform_data_packet_record = 0
    for record in records:
        if _is_waveforms(record):
            header.start_of_waveform_data_packet_record = file.tell()
        _write_record(file, record, extended=True)
    if not header.start_of_waveform_data_packet_record and header.global_encoding.waveform_data_packets_internal:
        header.global_encoding.waveform_data_packets_internal = False


def bare_copy(header: laspy.LasHeader) -> laspy.LasHeader:
    """A shallow copy with no records. Assigning to `vlrs` would make laspy add its own for the extra bytes."""
    bare = copy.copy(header)
    bare._vlrs = VLRList()
    return bare


def head_bytes(header: laspy.LasHeader, records: Sequence[IVLR]) -> bytes:
    """Everything before the points."""
    minor = header.version.minor
    bare = bare_copy(header)
    bodies = io.BytesIO()
    head = io.BytesIO()
    for record in records:
        _write_record(bodies, record, extended=False, mark=0xAABB if minor == 0 else 0)
    bare.extra_vlr_bytes = bodies.getvalue() + header.extra_vlr_bytes
    bare.system_identifier, bare.generating_software = map(_bytes, (bare.system_identifier, bare.generating_software))
    bare._version = header.version._replace(minor=max(minor, 1))  # laspy has no 1.0, whose layout is that of 1.1
    bare.write_to(head, encoding_errors="ignore")
    data = bytearray(head.getvalue())
    data[25] = minor
    struct.pack_into("<I", data, 100, len(records))
    if header.creation_date is None:
        data[90:94] = bytes(4)
    if header.point_format.id < 6 and header.point_count < 2**32:  # the counts that readers of LAS 1.2 look at
        struct.pack_into("<6I", data, 107, header.point_count, *header.number_of_points_by_return[:5])
    return bytes(data)


def header_to_bytes(header: laspy.LasHeader) -> bytes:
    """A LAS file with this header and no points."""
    header = portable_copy(header)
    file = io.BytesIO()
    header.point_count = 0
    header.are_points_compressed = False
    header.number_of_points_by_return[:] = 0
    records = las_extra.Table(header).among_records()
    file.write(head_bytes(header, records))
    write_extended_records(file, header)
    file.seek(0)
    file.write(head_bytes(header, records))
    return file.getvalue()


def header_from_bytes(data: bytes) -> laspy.LasHeader:
    return read_header(io.BytesIO(data), warn=lambda _: None)[0]
