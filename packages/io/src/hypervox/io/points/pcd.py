"""The Point Cloud Library's PCD files."""

import struct
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np

from .._arrays import holds
from .._files import bytes_left
from . import bodies
from .cloud import PointCloud, from_columns, numeric_fields
from .notes import Notes, name_notes, note, plain_words, type_notes

_KEYS = ("VERSION", "FIELDS", "COLUMNS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
_TYPES = ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "b1")
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}
_NO_VIEWPOINT = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
_LZF_BEST_RATIO = 88  # three bytes repeat at most 264
_LEAST_FLOAT = 2.0**-149  # bits under 2**24, as a float32, are that many of these
_WIDEST_POINT = 1 << 20


def read_pcd(path: Path) -> PointCloud:
    with open(path, "rb") as file:
        header, notes = _read_header(file)
        names, types = _fields(header)
        height, width = _grid(header)
        count = height * width
        match [word.lower() for word in header["DATA"]]:
            case ["ascii"]:
                lines = bodies.text_lines(file)
                if len(lines) != count:
                    raise ValueError(f"the header promises {count} points, but there are {len(lines)}")
                if lines and len(lines[0].split()) < sum(dtype.itemsize // dtype.base.itemsize for dtype in types):
                    names, types = _without_padding(names, types)
                columns = _read_text(lines, names, types)
            case ["binary"]:
                columns = bodies.read_binary(file, types, count)
            case ["binary_compressed"]:
                names, columns = _read_compressed(file, names, types, count)
            case other:
                raise ValueError(f"DATA should be ascii, binary or binary_compressed, not {' '.join(other)[:40]!r}")
        if header["DATA"][0].lower() != "ascii":
            bodies.check_surplus(file, file.read(), b"\0\r\n")  # PCL pads a file to whole pages
    viewpoint = tuple(map(float, header.get("VIEWPOINT", _NO_VIEWPOINT)))
    return from_columns(
        _unpack_colour(*_restore_positions(names, columns, notes), notes),
        grid=(height, width) if height > 1 else None,
        viewpoint=None if viewpoint == _NO_VIEWPOINT else viewpoint,
    )


def _read_header(file: BinaryIO) -> tuple[dict[str, list[str]], Notes]:
    header = {}
    notes = Notes()
    for key, *words in bodies.header_lines(file):
        if key.upper() in _KEYS:
            header[key.upper()] = words
        elif key.startswith("#"):
            notes.add(words)
        else:
            raise bodies.header_fault(file, f"{key[:40]!r} is not a PCD header entry")
        if "DATA" in header:
            break
    return header, notes


def _fields(header: dict[str, list[str]]) -> tuple[list[str], list[np.dtype]]:
    names = header.get("FIELDS") or header.get("COLUMNS")
    if not names:
        raise ValueError("the header names no FIELDS")
    entries = [header.get(key, [usual] * len(names)) for key, usual in (("TYPE", "F"), ("SIZE", "4"), ("COUNT", "1"))]
    if any(len(entry) != len(names) for entry in entries):
        raise ValueError(f"TYPE, SIZE and COUNT should each have an entry for the {len(names)} FIELDS")
    kept = []
    types = []
    total = 0
    for name, kind, size, word in zip(names, *entries, strict=True):
        count = bodies.whole_number(word, f"the COUNT of {name!r}")
        total += count
        if kind.lower() + size not in _TYPES or total > _WIDEST_POINT:
            raise ValueError(f"the field {name!r} cannot have TYPE {kind}, SIZE {size} and COUNT {count}")
        if count:  # PCL writes padding of no length
            kept.append(name)
            types.append(np.dtype((f"<{kind.lower().replace('b', 'u')}{size}", (count,) if count > 1 else ())))
    if not kept:
        raise ValueError("every field has COUNT 0")
    return kept, types


def _grid(header: dict[str, list[str]]) -> tuple[int, int]:
    sizes = {k: bodies.whole_number(" ".join(header[k]), k) for k in ("WIDTH", "HEIGHT", "POINTS") if k in header}
    if "WIDTH" not in sizes and "POINTS" not in sizes:
        raise ValueError("the header has neither WIDTH nor POINTS")
    height, width = (sizes.get("HEIGHT", 1), sizes["WIDTH"]) if "WIDTH" in sizes else (1, sizes["POINTS"])
    if height * width != sizes.get("POINTS", height * width):
        raise ValueError(f"WIDTH {width} and HEIGHT {height} do not make POINTS {sizes['POINTS']}")
    return height, width


def _without_padding(names: list[str], types: list[np.dtype]) -> tuple[list[str], list[np.dtype]]:
    return [name for name in names if name != "_"], [t for name, t in zip(names, types, strict=True) if name != "_"]


def _read_text(lines: list[str], names: list[str], types: list[np.dtype]) -> list[np.ndarray]:
    """A colour is a tiny float, which converting to float32 would lose in a process that flushes those to zero."""
    is_colour = [name == "rgb" and dtype == "<f4" for name, dtype in zip(names, types, strict=True)]
    wide = [np.dtype(np.float64) if colour else dtype for colour, dtype in zip(is_colour, types, strict=True)]
    columns = bodies.read_text(lines, names, wide)
    for number in np.flatnonzero(is_colour):
        values = columns[number]
        with np.errstate(over="ignore"):
            columns[number] = values.astype(np.float32)
        is_tiny = (values >= 0) & (values < 2**24 * _LEAST_FLOAT)
        columns[number].view(np.uint32)[is_tiny] = np.rint(values[is_tiny] / _LEAST_FLOAT)
    return columns


def _read_compressed(
    file: BinaryIO, names: list[str], types: list[np.dtype], count: int
) -> tuple[list[str], list[np.ndarray]]:
    """The block is LZF, and holds one field after another."""
    if count == 0:
        return names, [np.empty(0, dtype) for dtype in types]
    if bytes_left(file) < 8:
        raise ValueError("truncated: the file ends with its header")
    packed, size = struct.unpack("<II", file.read(8))
    if packed > bytes_left(file):
        raise ValueError(f"truncated: the header promises {packed} compressed bytes, but there are {bytes_left(file)}")
    if size != count * sum(dtype.itemsize for dtype in types):
        names, types = _without_padding(names, types)
    if not 0 < size == count * sum(dtype.itemsize for dtype in types) or size > packed * _LZF_BEST_RATIO:
        raise ValueError(f"the header promises {count} points, which {packed} bytes that expand to {size} cannot be")
    if size >= 2**31:
        raise ValueError("compressed points of 2 GiB or more are not supported")
    try:
        data = lzf.decompress(file.read(packed), size)
    except ValueError:
        data = None
    if data is None or len(data) != size:
        raise ValueError("the compressed points are damaged")
    columns = []
    position = 0
    for dtype in types:
        columns.append(np.frombuffer(data, dtype, count, position))
        position += count * dtype.itemsize
    return names, columns


def _restore_positions(names: list[str], columns: list[np.ndarray], notes: Notes) -> tuple[list[str], list[np.ndarray]]:
    """Put exact positions in the place of their roundings, unless a program has moved the points since."""
    names = list(names)
    columns = list(columns)
    for axis in "xyz":
        if axis in names and (source := notes.get("exact", axis)) in names and source != axis:
            rounded = names.index(axis)
            exact = names.index(source)
            with np.errstate(over="ignore", invalid="ignore"):
                is_unmoved = np.array_equal(columns[exact].astype(np.float32), columns[rounded], equal_nan=True)
            if is_unmoved:
                columns[rounded] = columns[exact]
                del names[exact], columns[exact]
    return names, columns


def _is_packed_colour(name: str, values: np.ndarray, names: Collection[str]) -> bool:
    is_word = name in ("rgb", "rgba") and values.ndim == 1 and values.itemsize == 4
    return is_word and not any(channel in names for channel in list(_SHIFTS)[: len(name)])


def _unpack_colour(names: list[str], columns: list[np.ndarray], notes: Notes) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in zip(names, columns, strict=True):
        if _is_packed_colour(name, values, names):
            for channel in list(_SHIFTS)[: len(name)]:
                yield notes.field(channel, (values.view("<u4") >> _SHIFTS[channel]).astype(np.uint8))
        elif name != "_":
            yield notes.field(name, values)


def _pack_colour(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    channels = [
        name for name in _SHIFTS if name in fields and fields[name].dtype == np.uint8 and fields[name].ndim == 1
    ]
    name = "rgba"[: len(channels)]
    if channels[:3] != ["red", "green", "blue"] or name in fields:
        return fields
    packed = np.bitwise_or.reduce([fields[channel].astype(np.uint32) << _SHIFTS[channel] for channel in channels])
    return {name: packed} | {key: values for key, values in fields.items() if key not in channels}


def _float32_is_close(xyz: np.ndarray) -> bool:
    """Whether rounding moves no point by over 0.0005, nor by a visible part of the cloud's extent, as in degrees."""
    placed = xyz[np.isfinite(xyz).all(axis=1)]
    if not len(placed):
        return False
    with np.errstate(over="ignore"):
        tolerance = np.clip(1e-5 * np.ptp(placed[:, :2], axis=0).max(), 1e-7, 5e-4)
        return bool(np.abs(placed.astype(np.float32) - placed).max() <= tolerance)


def _positions(cloud: PointCloud, encoding: str) -> tuple[np.dtype, dict[str, str]]:
    """The type to declare, and the columns that keep each axis exact. PCL's point types and Open3D need float32."""
    if holds(np.float32, cloud.xyz):
        return np.dtype(np.float32), {}
    is_close = _float32_is_close(cloud.xyz)
    if encoding == "text":  # which keeps all digits, whatever is declared
        return np.dtype(np.float32 if is_close else np.float64), {}
    if not is_close:
        warnings.warn(
            "these positions need float64, which Open3D and PCL's point types do not read from binary PCD; "
            "move the cloud to the origin for them, or write PLY",
            stacklevel=4,
        )
        return np.dtype(np.float64), {}
    prefix = "exact_"
    while any(prefix + axis in cloud.fields for axis in "xyz"):
        prefix += "_"
    return np.dtype(np.float32), {axis: prefix + axis for axis in "xyz"}


def write_pcd(file: BinaryIO, cloud: PointCloud, encoding: str) -> None:
    position_type, exact = _positions(cloud, encoding)
    with np.errstate(over="ignore"):
        xyz = cloud.xyz if encoding == "text" else cloud.xyz.astype(position_type, copy=False)
    given = numeric_fields(cloud, "PCD")
    stored = bodies.usual_types(given, (np.int32, np.uint32))
    fields = dict(zip("xyz", xyz.T, strict=True)) | _pack_colour(stored)
    fields |= dict(zip(exact.values(), cloud.xyz.T, strict=False))
    types = {name: values.dtype for name, values in fields.items()} | dict.fromkeys("xyz", position_type)
    if "rgb" in fields and _is_packed_colour("rgb", fields["rgb"], fields):
        # PCL takes these bits for a colour only if they are declared a float, which text must then spell.
        bits = fields["rgb"].view(np.uint32)
        fields["rgb"] = (bits & 0xFFFFFF) * _LEAST_FLOAT if encoding == "text" else bits
        types["rgb"] = np.dtype(np.float32)
    words = plain_words(fields)
    notes = name_notes(words) + type_notes(words, given, stored)
    notes += [note("exact", axis, words[name]) for axis, name in exact.items()]
    file.write("".join(f"# {line}\n" for line in notes).encode())
    columns = list(fields.values())
    height, width = cloud.grid or (1, len(cloud))
    header: dict[str, list] = {
        "VERSION": ["0.7"],
        "FIELDS": list(words.values()),
        "SIZE": [dtype.itemsize for dtype in types.values()],
        "TYPE": [dtype.kind.upper() for dtype in types.values()],
        "COUNT": [values.shape[1] if values.ndim == 2 else 1 for values in columns],
        "WIDTH": [width],
        "HEIGHT": [height],
        "VIEWPOINT": list(cloud.viewpoint or _NO_VIEWPOINT),
        "POINTS": [len(cloud)],
        "DATA": [{"text": "ascii", "binary": "binary", "compressed": "binary_compressed"}[encoding]],
    }
    file.write("".join(f"{key} {' '.join(map(str, words))}\n" for key, words in header.items()).encode())
    if encoding != "compressed":
        (bodies.write_text if encoding == "text" else bodies.write_binary)(file, columns)
        return
    size = sum(values.nbytes for values in columns)
    room = size + size // 16 + 64  # LZF can expand its input a little
    if room >= 2**31:
        raise ValueError("compressed PCD holds under 2 GB of points; use the binary encoding")
    data = b"".join(values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes() for values in columns)
    packed = lzf.compress(data, room) if size else b""
    file.write(struct.pack("<II", len(packed), size))
    file.write(packed)
