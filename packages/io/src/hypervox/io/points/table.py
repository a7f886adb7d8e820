"""Points as a table of text: XYZ, PTS, TXT and CSV."""

import csv
import io
import itertools
import re
import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .._text import decode
from .bodies import python_rows
from .cloud import PointCloud, from_columns, split_columns
from .scans import names_for
from .table_layout import (
    KNOWN_FIELDS,
    MISSING,
    NUMBER,
    Layout,
    escape,
    find_layout,
    is_comment,
    plain_name,
    reads_as_number,
    split_rows,
    unescape,
    whole_rows,
)

_INTEGER = re.compile(r"[+-]?\d{1,20}", re.ASCII)
_DAMAGED_NUMBER = re.compile(r"[\d.+-]*[\x01-\x08\x0e-\x1f\x7f][\d.]*")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path, given: list[str] | None) -> PointCloud:
    text = decode(path.read_bytes())
    if "\0" in text:
        raise ValueError("not text in UTF-8, Windows-1252, or UTF-16 with a byte order mark")
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text.rstrip("\x1a"))
    del text
    is_pts = path.suffix.lower() == ".pts"
    layout = find_layout(lines, is_pts)
    if layout.doubt:
        warnings.warn(f"{path}: {layout.doubt}", stacklevel=3)
    if given and layout.header is None:
        index = layout.names[: layout.names.index("x")]
        layout = layout._replace(names=[*index, *names_for(len(layout.names) - len(index), given)])
    # A PTS file puts its number of points before each scan, and CloudCompare can put it after the header.
    counts = []
    for number in range(len(lines) if is_pts else min(layout.start + 1, len(lines))):
        word = lines[number].rstrip(" \t,;\r\n").lstrip(" ")
        if len(word) < 19 and word.isdecimal() and (is_pts or number == layout.start):
            counts.append(int(word))
            lines[number] = ""
    columns = _read_plain(lines, layout) or _read_cells(path, lines, layout)
    if counts and sum(counts) != len(columns[0]):
        raise ValueError(f"the file promises {sum(counts)} points, but there are {len(columns[0])}")
    return from_columns(zip(layout.names, columns, strict=True))


def _read_plain(lines: list[str], layout: Layout) -> list[np.ndarray] | None:
    """The quick way, for a table of nothing but plain numbers. None if it is anything else."""
    rows = [line for line in lines[layout.start :] if line.strip()]
    if not rows:
        return None
    if layout.separator == ";" and not any("." in row for row in rows):
        rows = [row.replace(",", ".") for row in rows]
    try:
        table = np.loadtxt(rows, delimiter=layout.separator, comments=None, ndmin=2)
    except ValueError:
        return None
    if table.shape[1] != len(layout.names):
        return None
    columns = []
    for name, cell, values in zip(layout.names, rows[0].split(layout.separator), table.T, strict=True):
        if name not in ("x", "y", "z") and _INTEGER.fullmatch(cell.strip()) and (values == np.floor(values)).all():
            if np.abs(values).max() >= 2**53:
                return None
            values = values.astype(np.int64)
        columns.append(values)
    return columns


def _read_cells(path: Path, lines: list[str], layout: Layout) -> list[np.ndarray]:
    """The thorough way, for quotes, text, gaps and decimal commas, and for naming the line of a fault."""
    names = layout.names
    header = next(split_rows([layout.header], layout.separator))[1] if layout.header else None
    axes = [names.index(axis) for axis in "xyz"]
    columns: list[list[str]] = [[] for _ in names]
    numbers = []
    for number, cells in whole_rows(lines, layout.start, layout.separator):
        if not cells or cells == header:
            continue
        # Empty cells at the end are fine, but a row without their separators has been cut short.
        is_padded = layout.separator is not None and lines[number - 1].count(layout.separator) >= len(names) - 1
        fits = len(cells) == len(names) or (len(cells) < len(names) and is_padded)
        if is_comment(cells[0]):
            # A leading column of names may hold "#12", and a spreadsheet shows a number that is too wide as "####".
            could_be_cell = 0 not in axes or (set(cells[0]) == {"#"} and len(cells[0]) > 3)
            if not (could_be_cell and fits and len(cells) > max(axes)):
                continue
        if not fits:
            line = lines[number - 1].strip()[:80]
            raise ValueError(f"line {number} has {len(cells)} values, but there are {len(names)} columns: {line!r}")
        numbers.append(number)
        cells += [""] * (len(names) - len(cells))
        if all(cells[axis].lower() in MISSING for axis in axes):  # a hole in an organised cloud
            cells = ["nan" if column in axes else cell for column, cell in enumerate(cells)]
        for column, cell in zip(columns, cells, strict=True):
            column.append(cell)
    is_numeric = [_is_numeric(path, name, column, numbers) for name, column in zip(names, columns, strict=True)]
    _check_decimal_marks([c for c, numeric in zip(columns, is_numeric, strict=True) if numeric], numbers, layout)
    return [
        _to_numbers(column) if numeric else np.array([unescape(cell) for cell in column])
        for column, numeric in zip(columns, is_numeric, strict=True)
    ]


def _is_numeric(path: Path, name: str, cells: list[str], numbers: list[int]) -> bool:
    is_position = name in ("x", "y", "z")
    texts = [
        row
        for row, cell in enumerate(cells)
        if not NUMBER.fullmatch(cell) and (is_position or cell.lower() not in MISSING)
    ]
    if texts and (is_position or (name in KNOWN_FIELDS and any(NUMBER.fullmatch(cell) for cell in cells))):
        cell = cells[texts[0]]
        hint = "; write numbers like -1234.5, with no grouping or units" if re.search(r"\d", cell) else ""
        raise ValueError(f"line {numbers[texts[0]]}: {name} should be a number, not {cell[:40]!r}{hint}")
    if texts and 10 * len(texts) <= sum(bool(NUMBER.fullmatch(cell)) for cell in cells):
        fault = f"line {numbers[texts[0]]}: {name} has {cells[texts[0]][:40]!r} among its numbers"
        if _DAMAGED_NUMBER.fullmatch(cells[texts[0]]):
            raise ValueError(f"{fault}, with a control character")
        warnings.warn(f"{path}: {fault}, so it is read as text", stacklevel=2)
    return not texts


def _check_decimal_marks(columns: list[list[str]], numbers: list[int], layout: Layout) -> None:
    commas = [(row, cell) for column in columns for row, cell in enumerate(column) if "," in cell]
    if not commas:
        return
    where = f"line {numbers[commas[0][0]]}: {commas[0][1]!r}"
    fix = "write numbers with one decimal mark and no grouping"
    if point := next((cell for column in columns for cell in column if "." in cell), None):
        raise ValueError(f"{where} has a comma but {point!r} has a point; {fix}")
    if layout.separator != ";" and all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        raise ValueError(f"{where} could have a decimal comma or a thousands separator; use a point, and no grouping")


def _to_numbers(cells: list[str]) -> np.ndarray:
    values = np.array([np.nan if cell.lower() in MISSING else float(cell.replace(",", ".")) for cell in cells])
    if all(map(_INTEGER.fullmatch, cells)):
        whole = list(map(int, cells))
        for limits in map(np.iinfo, (np.int64, np.uint64)):
            if limits.min <= min(whole, default=0) and max(whole, default=0) <= limits.max:
                return np.array(whole, limits.dtype)
    if cells and _INTEGER.fullmatch(cells[0]) and (np.abs(values) < 2**53).all() and (values == np.floor(values)).all():
        return values.astype(np.int64)
    return values


def _text_cells(name: str, values: np.ndarray) -> np.ndarray:
    texts = [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in values.tolist()]
    if any("\0" in text for text in (name, *texts)):
        raise ValueError(f"CSV cannot hold the NUL character in the field {name!r}")
    # Codes such as "007" are marked only where reading would take the column for numbers.
    holds_text = values.dtype.kind != "O" or any(isinstance(cell, str | bytes) for cell in values)
    is_doubtful = plain_name(name) in KNOWN_FIELDS or all(reads_as_number(text.strip()) for text in texts)
    return np.array([escape(text, numbers=holds_text and is_doubtful) for text in texts], object)


def write_csv(file: BinaryIO, cloud: PointCloud, encoding: str) -> None:
    columns = dict(zip("xyz", cloud.xyz.T, strict=True))
    for name, values in split_columns(cloud.fields).items():
        if values.dtype.kind not in "biufUSOT" or "\n" in name or "\r" in name:
            raise ValueError(f"CSV cannot hold the field {name!r} of type {values.dtype}")
        if values.dtype.kind in "USOT":
            values = _text_cells(name, values)
        columns[name] = values.astype(np.uint8) if values.dtype.kind == "b" else values
    for rows in itertools.chain([[tuple(map(escape, columns))]], python_rows(list(columns.values()))):
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        file.write(text.getvalue().encode())
