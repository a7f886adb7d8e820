"""PLY files. The vertices are the points; other elements are checked for length and passed over."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from .._arrays import holds
from . import bodies
from .cloud import PointCloud, from_columns, numeric_fields, split_columns
from .notes import Notes, name_notes, plain_words, type_notes

_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "i8": "int64",
    "u8": "uint64",
    "f4": "float",
    "f8": "double",
}
_CODES = {name: code for code, classic in _NAMES.items() for name in (classic, np.dtype(code).name)}
_KEYWORDS = ("format", "element", "property", "end_header")
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_type: np.dtype | None  # of a list's length


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read_ply(path: Path) -> PointCloud:
    with open(path, "rb") as file:
        is_text, elements, notes = _read_header(file)
        vertex = next((element for element in elements if element.name == "vertex"), None)
        if vertex is None or not vertex.properties:
            raise ValueError("there are no x, y, z positions: the file has no vertex element")
        columns = _read_text(file, elements, vertex) if is_text else _read_binary(file, elements, vertex)
    pairs = []
    for part, values in zip(vertex.properties, columns, strict=True):
        if part.name == "_" and part.length_type is not None:  # PCL's padding
            continue
        if values is None:
            warnings.warn(f"{path}: left out {notes.name(part.name)!r}, whose lists differ in length", stacklevel=3)
        else:
            pairs.append(notes.field(part.name, values))
    return from_columns(pairs)


def _read_header(file: BinaryIO) -> tuple[bool, list[_Element], Notes]:
    lines = bodies.header_lines(file)
    if not next(lines)[0].lower().startswith("ply"):
        raise ValueError("not a PLY file: its first line is not 'ply'")
    order = None
    notes = Notes()
    elements: list[_Element] = []
    for words in lines:
        match words:
            case ["end_header"] if order:
                break
            case ["comment" | "obj_info", *comment]:
                notes.add(comment)
            case [word, *_] if not elements and word not in _KEYWORDS:  # a remark, as old exporters wrote them
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, rows] if order:
                elements.append(_Element(name, bodies.whole_number(rows, f"the count of {name!r}"), []))
            case ["property", kind, name] if elements and kind in _CODES:
                elements[-1].properties.append(_Property(name, np.dtype(f"{order}{_CODES[kind]}"), None))
            case ["property", "list", length, kind, name] if (
                elements and kind in _CODES and _CODES.get(length, "f")[0] != "f"
            ):
                dtype, length_type = (np.dtype(f"{order}{_CODES[word]}") for word in (kind, length))
                elements[-1].properties.append(_Property(name, dtype, length_type))
            case _:
                raise bodies.header_fault(
                    file, f"the header line {' '.join(words)[:80]!r} is malformed or out of place"
                )
    return order == "=", [element for element in elements if element.properties], notes


def _read_text(file: BinaryIO, elements: list[_Element], vertex: _Element) -> Sequence[np.ndarray | None]:
    lines = bodies.text_lines(file)
    end = 0
    if len(lines) != sum(element.rows for element in elements):
        lines = _a_line_a_row(lines, elements) or lines
    for element in elements:
        start, end = end, end + element.rows
        if end > len(lines):
            raise ValueError(_shortfall(element, len(lines) - start))
        if element is vertex:
            rows = lines[start:end]
        elif any(part.length_type is not None for part in element.properties):
            for number, line in enumerate(lines[start:end]):
                if "-" in line:  # which may be a list's length
                    _split_row(line.split(), element, number)
    if end < len(lines):
        raise ValueError(f"the header promises {end} lines of values, but there are {len(lines)}")
    if all(part.length_type is None for part in vertex.properties):
        return bodies.read_text(rows, [p.name for p in vertex.properties], [p.dtype for p in vertex.properties])
    cells: list[list[list[str]]] = [[] for _ in vertex.properties]
    for number, line in enumerate(rows):
        words = line.split()
        values, needed = _split_row(words, vertex, number)
        if needed != len(words):
            raise ValueError(f"vertex {number} should have {needed} values, but has {len(words)}")
        for column, cell in zip(cells, values, strict=True):
            column.append(cell)
    columns = []
    for part, column in zip(vertex.properties, cells, strict=True):
        dtype = _column_type(part, {len(words) for words in column})
        lines = [" ".join(words) for words in column]
        columns.append(None if dtype is None else bodies.read_text(lines, [part.name], [dtype])[0])
    return columns


def _split_row(words: list[str], element: _Element, row: int) -> tuple[list[list[str]], int]:
    """The words of each property in a row of text, and how many words the row should have."""
    values = []
    position = 0
    for part in element.properties:
        length = 1
        if part.length_type is not None:
            word = "".join(words[position : position + 1])
            length = bodies.whole_number(word, f"the length of a list in {element.name} {row}")
            position += 1
        values.append(words[position : position + length])
        position += length
    return values, position


def _a_line_a_row(lines: list[str], elements: list[_Element]) -> list[str] | None:
    """Line ends are mere white space to the format. None if the values do not make the promised rows either."""
    words = " ".join(lines).split()
    rows = []
    end = 0
    for element in elements:
        for _ in range(element.rows):
            start = end
            for part in element.properties:
                if end >= len(words) or (
                    part.length_type is not None and not (words[end].isdecimal() and len(words[end]) < 19)
                ):
                    return None
                end += 1 if part.length_type is None else 1 + int(words[end])
            rows.append(" ".join(words[start:end]))
    return rows if end == len(words) else None


def _column_type(part: _Property, lengths: set[int]) -> np.dtype | None:
    """Lists of one length make a wide field, and others none."""
    if part.length_type is None:
        return part.dtype
    return np.dtype((part.dtype, (max(lengths),))) if len(lengths) == 1 and 0 not in lengths else None


def _read_binary(file: BinaryIO, elements: list[_Element], vertex: _Element) -> Sequence[np.ndarray | None]:
    body = memoryview(file.read())
    position = 0
    for element in elements:
        columns, position = _read_element(body, position, element, keep=element is vertex)
        if element is vertex:
            result = columns
    bodies.check_surplus(file, bytes(body[position:]), b"\r\n")
    return result


def _read_element(
    body: memoryview, position: int, element: _Element, keep: bool
) -> tuple[Sequence[np.ndarray | None], int]:
    """The element's columns, and where it ends."""
    if element.rows == 0:
        return [np.empty((0,) if p.length_type is None else (0, 1), p.dtype) for p in element.properties], position
    # As a rule all rows are laid out like the first, and can be viewed as one table.
    spans, end = _walk(body, position, element, 0)
    width = end - position
    room = (len(body) - position) // width
    if room >= element.rows:
        table = np.frombuffer(body, np.uint8, element.rows * width, position).reshape(-1, width)
        columns = []
        for part, (start, stop) in zip(element.properties, spans, strict=True):
            if part.length_type is not None:
                lengths = table[:, start - position - part.length_type.itemsize : start - position]
                if (lengths != lengths[0]).any():
                    break
            values = table[:, start - position : stop - position].view(part.dtype)
            columns.append(values[:, 0] if part.length_type is None else values if stop > start else None)
        else:
            return columns, position + element.rows * width
    elif all(part.length_type is None for part in element.properties):
        raise ValueError(_shortfall(element, room))
    cells: list[list[memoryview]] = [[] for _ in element.properties]
    for row in range(element.rows):
        spans, position = _walk(body, position, element, row)
        if keep:
            for column, (start, stop) in zip(cells, spans, strict=True):
                column.append(body[start:stop])
    columns = []
    for part, column in zip(element.properties, cells, strict=True):
        dtype = _column_type(part, {len(cell) // part.dtype.itemsize for cell in column})
        columns.append(None if dtype is None else np.frombuffer(b"".join(column), dtype))
    return columns, position


def _walk(body: memoryview, position: int, element: _Element, row: int) -> tuple[list[tuple[int, int]], int]:
    """Where each property of one row has its values, and where the row ends."""
    spans = []
    for part in element.properties:
        length = 1
        if part.length_type is not None:
            start = position
            position = position + part.length_type.itemsize
            is_big = part.length_type.str[0] == ">"
            length = int.from_bytes(
                body[start:position], "big" if is_big else "little", signed=part.length_type.kind == "i"
            )
            if length < 0:
                raise ValueError(f"the list {part.name!r} in {element.name} {row} has the length {length}")
        spans.append((position, position := position + length * part.dtype.itemsize))
    if position > len(body):
        raise ValueError(_shortfall(element, row))
    return spans, position


def _shortfall(element: _Element, found: int) -> str:
    return f"truncated: the header promises {element.rows} of {element.name!r}, but there are {found}"


def write_ply(file: BinaryIO, cloud: PointCloud, encoding: str) -> None:
    xyz = cloud.xyz.astype(np.float32) if holds(np.float32, cloud.xyz) else cloud.xyz  # more programs read float32
    fields = split_columns(numeric_fields(cloud, "PLY"))
    # The standard has no 64-bit integers, so they are the last resort.
    columns = dict(zip("xyz", xyz.T, strict=True)) | bodies.usual_types(fields, (np.int32, np.uint32, np.float64))
    words = plain_words(columns)
    lines = [
        "ply",
        f"format {'ascii' if encoding == 'text' else 'binary_little_endian'} 1.0",
        *(f"comment {note}" for note in name_notes(words) + type_notes(words, fields, columns)),
        f"element vertex {len(cloud)}",
        *(f"property {_NAMES[values.dtype.str[1:]]} {words[name]}" for name, values in columns.items()),
        "end_header\n",
    ]
    file.write("\n".join(lines).encode())
    (bodies.write_text if encoding == "text" else bodies.write_binary)(file, list(columns.values()))
