"""Rows of typed values, in binary or as text: the bodies of PLY and PCD files."""

import codecs
import itertools
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from .._arrays import holds
from .._files import bytes_left
from .._text import decode

_BLOCK = 1 << 16
_LONGEST_HEADER = 1 << 20
_LONGEST_LINE = 1 << 16


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line that has any. The caller stops at its format's last line."""
    while file.tell() < _LONGEST_HEADER and (line := file.readline(_LONGEST_LINE)):
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError("the text is UTF-16, which this format does not allow; save it as UTF-8 or ASCII")
        if lone_return := re.search(rb"\r(?!\r?\n)", line):  # the line end of the first PLY files
            file.seek(lone_return.end() - len(line), os.SEEK_CUR)
            line = line[: lone_return.end()]
        if words := decode(line).split():
            yield words
    raise ValueError("truncated: the header has no end")


def header_fault(file: BinaryIO, fault: str) -> ValueError:
    """The error for a bad header line, which is only the stump of a good one if the file ends with it."""
    return ValueError(fault if bytes_left(file) else f"truncated: the header has no end ({fault})")


def whole_number(word: str, what: str) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 19):
        raise ValueError(f"{what} should be a whole number, not {word[:40]!r}")
    return int(word)


def usual_types(fields: dict[str, np.ndarray], choices: Sequence[type]) -> dict[str, np.ndarray]:
    """The same values in types that PCL takes: colours as uint8, and 64-bit integers as the first exact choice."""
    fields = dict(fields)
    channels = {name: fields[name] for name in ("red", "green", "blue", "alpha") if name in fields}
    if len(channels) >= 3 and all(v.dtype.kind in "iu" and holds(np.uint8, v) for v in channels.values()):
        fields |= {name: values.astype(np.uint8, copy=False) for name, values in channels.items()}
    for name, values in fields.items():
        # With 4 bytes, PCD's two names would stand for packed colour.
        if values.dtype.kind in "iu" and values.itemsize == 8 and name not in ("rgb", "rgba"):
            fields[name] = values.astype(next((t for t in choices if holds(t, values)), values.dtype), copy=False)
    return fields


def check_surplus(file: BinaryIO, surplus: bytes, padding: bytes) -> None:
    """Warn of bytes after the last row, unless they are of the kinds that writers pad with."""
    if surplus.strip(padding):
        message = f"left out {len(surplus)} bytes after the last row; the count in the header may be too low"
        warnings.warn(f"{file.name}: {message}", stacklevel=2)


def _row_type(types: Sequence[np.dtype]) -> np.dtype:
    return np.dtype([(f"f{number}", dtype) for number, dtype in enumerate(types)])


def read_binary(file: BinaryIO, types: Sequence[np.dtype], count: int) -> list[np.ndarray]:
    row = _row_type(types)
    if count * row.itemsize > bytes_left(file):
        room = bytes_left(file) // row.itemsize
        raise ValueError(f"truncated: the header promises {count} points, but there are {room}")
    table = np.frombuffer(file.read(count * row.itemsize), row, count)
    return [table[f"f{number}"] for number in range(len(types))]


def text_lines(file: BinaryIO) -> list[str]:
    return [line for line in decode(file.read()).splitlines() if line.strip()]


def read_text(lines: list[str], names: Sequence[str], types: Sequence[np.dtype]) -> list[np.ndarray]:
    """Parse a row from each line. Positions keep all the digits written, whatever type is declared."""
    parsed = [
        np.dtype((dtype.base if dtype.base.itemsize == 8 else np.float64, dtype.shape)).newbyteorder("=")
        for dtype in types
    ]
    row = _row_type(parsed)
    if lines and len(lines[0].split()) != row.itemsize // 8:
        raise ValueError(
            f"the header declares {row.itemsize // 8} values a point, but there are {len(lines[0].split())}"
        )
    try:
        table = np.loadtxt(lines, row, comments=None, ndmin=1) if lines else np.empty(0, row)
    except ValueError as error:
        raise ValueError(f"a point is cut short or malformed: {str(error).split(';')[0]}") from None
    if len(table) != len(lines):
        raise ValueError("a line among the points holds no values")
    columns = []
    for number, (name, dtype) in enumerate(zip(names, types, strict=True)):
        values = table[f"f{number}"]
        if dtype.base.kind != "f" and not holds(dtype.base, values):
            raise ValueError(f"{name!r} has a value that its type, {dtype.base.name}, cannot hold")
        with np.errstate(over="ignore"):
            columns.append(values if name.lower() in ("x", "y", "z") else values.astype(dtype.base))
    return columns


def write_binary(file: BinaryIO, columns: Sequence[np.ndarray]) -> None:
    row = _row_type([np.dtype((values.dtype.newbyteorder("<"), values.shape[1:])) for values in columns])
    table = np.empty(min(_BLOCK, len(columns[0])), row)
    for start in range(0, len(columns[0]), _BLOCK):
        block = table[: len(columns[0]) - start]
        for number, values in enumerate(columns):
            block[f"f{number}"] = values[start : start + _BLOCK]
        file.write(block.tobytes())


def python_rows(columns: Sequence[np.ndarray]) -> Iterator[Iterator[tuple]]:
    """Blocks of rows of Python values, which print with just the digits that read back exactly."""
    for start in range(0, len(columns[0]), _BLOCK):
        blocks = (values[start : start + _BLOCK] for values in columns)
        yield zip(*itertools.chain(*(part.reshape(len(part), -1).T.tolist() for part in blocks)), strict=True)


def write_text(file: BinaryIO, columns: Sequence[np.ndarray]) -> None:
    for rows in python_rows(columns):
        file.write("".join(" ".join(map(str, row)) + "\n" for row in rows).encode())
