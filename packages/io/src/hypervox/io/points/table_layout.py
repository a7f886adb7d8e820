"""Finding the separator, the column names and the first row of a text table of points."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .scans import default_names

NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
MISSING = frozenset(("", "na", "n/a", "null", "none", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"))
KNOWN_FIELDS = {"intensity", "classification", "label", "instance", "red", "green", "blue", "alpha", "nir", "gps_time"}
_SEPARATORS = ("\t", ";", ",", "|", None)  # None is any run of white space
_AXES = (("x", "easting"), ("y", "northing"), ("z", "elevation", "height", "altitude"))
_AXIS_WORDS = {word for aliases in _AXES for word in aliases} | {"lat", "latitude", "lon", "longitude", "e", "n"}
_UNIT = re.compile(r"(?<!\s)\s*(\([^()]*\)|\[[^\[\]\d]*\])")
_PTS_FIELDS = {4: ["intensity"], 6: ["red", "green", "blue"], 7: ["intensity", "red", "green", "blue"]}
_LONGEST_PREAMBLE = 1000


class Layout(NamedTuple):
    separator: str | None
    names: list[str]
    header: str | None
    start: int  # the first line after the title and the header
    doubt: str | None = None


def is_comment(text: str) -> bool:
    return text.startswith(("#", "//")) and not _SHEET_ERROR.match(text)


def split_rows(lines: Iterable[str], separator: str | None) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, less the empty ones at its end, with the number of lines read so far."""
    if separator is None:
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator or " ", skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"not a table of text: {error}") from None


def whole_rows(lines: list[str], start: int, separator: str | None) -> Iterator[tuple[int, list[str]]]:
    """`split_rows` from the line `start` on, refusing a quote that is left open and so takes in the rows below."""
    first = start
    # The added line makes an open quote in the last row span two lines as well.
    for count, cells in split_rows([*lines[start:], "\n"], separator):
        if start + count > first + 1:
            try:
                record = lines[first : start + count]
                next(csv.reader(record, delimiter=separator or " ", skipinitialspace=True, strict=True))
            except csv.Error:
                raise ValueError(f"line {first + 1} opens a quote that is not closed: {record[0][:80]!r}") from None
        first = start + count
        yield first, cells


def find_layout(lines: list[str], is_pts: bool) -> Layout:
    for number, line in enumerate(lines[:_LONGEST_PREAMBLE]):
        for separator in _SEPARATORS:
            cells = _split(line, separator)
            if separator is not None and (layout := _numbered_columns(lines, number, separator, cells)):
                return layout
            if len(cells) >= 3 and all(NUMBER.fullmatch(cell) for cell in cells):
                _check_title(lines[:number], separator, len(cells))
                known = _PTS_FIELDS.get(len(cells)) if is_pts else None
                return Layout(separator, [*"xyz", *known] if known else default_names(len(cells)), None, number)
        for separator in _SEPARATORS:
            text = line.lstrip("#/ ")
            names = _column_names(_split(_UNIT.sub("", text) if separator is None else text, separator))
            if names and (layout := _confirm(lines, number, separator, names)):
                return layout
    if is_pts and "".join(lines).strip() == "0":
        return Layout(None, default_names(3), None, len(lines))
    first = next((line.strip() for line in lines if line.strip()), None)
    if first is None:
        raise ValueError("the file is empty")
    raise ValueError(f"there are no x, y, z positions: no header names them and no row is all numbers ({first[:80]!r})")


def _split(line: str, separator: str | None) -> list[str]:
    return next(split_rows([line], separator))[1]


def _numbered_columns(lines: list[str], number: int, separator: str, cells: list[str]) -> Layout | None:
    """pandas heads columns that have no names with 0, 1, 2, and its index with nothing."""
    has_index = cells[:1] == [""]
    width = len(cells) - has_index
    if number or width < 3 or cells[has_index:] != list(map(str, range(width))):
        return None
    if has_index:
        return Layout(separator, ["index", *default_names(width)], None, 1)
    is_header = "." in "".join(lines[1:2])  # a table of whole numbers could well start so
    doubt = (
        "line 1 counts 0, 1, 2 as a header from pandas does, and was "
        f"{'passed over' if is_header else 'read as a point'}; head the columns x, y, z to be sure"
    )
    return Layout(separator, default_names(width), None, int(is_header), doubt)


def _confirm(lines: list[str], number: int, separator: str | None, names: list[str]) -> Layout | None:
    """Tell a header from a title that mentions x, y and z, by the row that follows."""
    following = (line for line in lines[number + 1 : number + 100] if line.strip(" \t;,|\r\n"))
    row = next((line for line in following if not is_comment(line) and not line.strip().isdecimal()), None)
    if row is not None:
        if is_comment(lines[number]):  # numpy.savetxt's header need not use the rows' separator
            separator = next((s for s in (separator, *_SEPARATORS) if len(_split(row, s)) == len(names)), separator)
        cells = _split(row, separator)
        if (separator is None or is_comment(lines[number])) and len(cells) < len(names):
            return None
        if not any(NUMBER.fullmatch(cell) for cell in cells) and any(
            _column_names(_split(row, other)) for other in _SEPARATORS
        ):
            return None
    return Layout(separator, names, lines[number], number + 1)


def plain_name(name: str) -> str:
    return _UNIT.sub("", name).strip().lower()


def _column_names(cells: list[str]) -> list[str] | None:
    """The fields' names, with the positions' as x, y and z; or None if the cells do not name all three."""
    names = [unescape(cell) or f"column_{number + 1}" for number, cell in enumerate(cells)]
    plain = list(map(plain_name, names))
    for aliases in _AXES:
        found = [names.index(aliases[0])] if aliases[0] in names else [plain.index(a) for a in aliases if a in plain]
        if not found:
            return None
        names[found[0]] = aliases[0]
    if {"r", "g", "b"} <= set(plain) and not {"red", "green", "blue"} & set(plain):
        plain = [{"r": "red", "g": "green", "b": "blue"}.get(name, name) for name in plain]
    return [
        simple if simple in KNOWN_FIELDS and plain.count(simple) == 1 else name
        for name, simple in zip(names, plain, strict=True)
    ]


def _check_title(lines: list[str], separator: str | None, width: int) -> None:
    """Refuse to pass over a damaged row, or a header that puts who knows what in the first three columns."""
    above = [(n, _split(line, separator)) for n, line in enumerate(lines, 1) if not is_comment(line)]
    above = [(number, cells) for number, cells in above if cells]
    for number, cells in above:
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        if numbers >= 2 and (2 * numbers > len(cells) or all(map(NUMBER.fullmatch, cells[:3]))):
            raise ValueError(
                f"line {number} is neither a title nor a row of {width} numbers: {lines[number - 1][:80]!r}"
            )
    cells = above[-1][1] if above else []
    # Three words with spaces between them are taken for a title, unless one of them names an axis.
    names_axis = not _AXIS_WORDS.isdisjoint(map(plain_name, cells))
    if len(cells) == width and all(cells[1:]) and (separator or width > 3 or names_axis):
        raise ValueError(
            f"there are no x, y, z positions among the columns {', '.join(map(repr, cells))} of line {above[-1][0]}; "
            "name them, or start the line with # if it is a title"
        )


def reads_as_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) or text.lower() in MISSING


def _may_be_escaped(text: str) -> bool:
    bare = text.lstrip("'").strip()
    return bool(bare) and (bare[0] in "=+-@" or reads_as_number(bare))


def escape(text: str, numbers: bool = False) -> str:
    """Keep text from being run as a formula by a spreadsheet and, with `numbers`, from being read as a number."""
    is_at_risk = numbers or text.lstrip().startswith(tuple("'=+-@"))
    return f"'{text}" if is_at_risk and _may_be_escaped(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _may_be_escaped(text) else text
