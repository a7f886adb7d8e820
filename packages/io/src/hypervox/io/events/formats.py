"""Event recordings of every format, and their bounding boxes."""

import operator
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._arrays import holds
from .._files import PathLike, atomic_write, reading
from ..points.scans import map_npy
from . import dat, prophesee, raw
from .aedat import open_aedat
from .window import TYPES, Columns, Events, checked_sensor_size, on_sensor

# Fewer events than this say nothing about the size of the sensor.
_FEW = 100


def read_events(
    path: PathLike,
    start: int | None = None,
    stop: int | None = None,
    *,
    sensor_size: tuple[int, int] | None = None,
    stream: int | None = None,
) -> Events:
    """Read the events with `start <= t < stop` from a Prophesee `.dat` or `.raw` file, or an `.aedat4` file.

    Times are microseconds as stored, and keep counting where the file's counter wraps. A window of a DAT file is
    found by search. The other formats are decoded from their start until `stop`, holding only the window in memory.
    AEDAT4 needs the extra `events`. Stray events, outside the sensor, are left out with a warning, and counted in
    the result's `dropped`.

    Args:
        path: The recording.
        start: The first microsecond, which may be negative. By default the recording's start.
        stop: The microsecond after the last. By default the recording's end.
        sensor_size: `(width, height)`, in place of what the file says. Many files say nothing.
        stream: The number of the stream to read, in an AEDAT4 file of several cameras.

    Raises:
        FileFormatError: The file is truncated, malformed or of an unknown format, or most of its events lie outside
            the `sensor_size` given.

    Example:
        >>> events = read_events("drive_td.dat", 1_000_000, 1_100_000)  # doctest: +SKIP
    """
    events = read_quietly(path, start, stop, sensor_size, stream)
    if events.dropped:
        warnings.warn(f"{path}: {describe_strays(events.dropped, events.sensor_size)}", stacklevel=2)
    return events


def describe_strays(count: int, sensor_size: tuple[int, int] | None) -> str:
    sensor = "the sensor" if sensor_size is None else "the sensor of {} by {}".format(*sensor_size)
    return f"dropped {count} event{'s' * (count != 1)} outside {sensor}"


def read_quietly(
    path: PathLike, start: int | None, stop: int | None, sensor_size: tuple[int, int] | None, stream: int | None = None
) -> Events:
    """`read_events` without its warning."""
    start, stop = (None if time is None else operator.index(time) for time in (start, stop))
    if start is not None and stop is not None and stop < start:
        raise ValueError(f"the window stops at {stop}, before it starts at {start}")
    sensor_size = None if sensor_size is None else checked_sensor_size(sensor_size)
    suffix = Path(path).suffix.lower()
    if stream is not None and suffix != ".aedat4":
        raise ValueError("only AEDAT4 files have streams to choose from")
    with open(str(path), "rb") as file, reading(path):
        stored_size: tuple[int, int] | None
        if suffix == ".aedat4":
            stored_size, blocks = open_aedat(file, stream)
        elif suffix in (".dat", ".raw"):
            header = prophesee.read_header(file)
            stored_size = None if sensor_size else prophesee.sensor_size(header)
            if suffix == ".dat":
                blocks = dat.dat_blocks(file, header, start, stop)
            else:
                blocks = raw.raw_blocks(file, prophesee.encoding(header))
        else:
            raise ValueError("unknown event format; the name must end in .dat, .raw or .aedat4")
        t, x, y, p = _window(blocks, start, stop, ends_early=suffix != ".dat")
        size = sensor_size or stored_size
        dropped = 0
        if size is not None:
            width, height = checked_sensor_size(size)
            fits = on_sensor(x, y, (width, height))
            dropped = len(t) - int(np.count_nonzero(fits))
            if sensor_size is not None and dropped > max(len(t) // 2, _FEW):
                raise ValueError(
                    f"most events, with x up to {x.max()} and y up to {y.max()}, do not fit a sensor of width {width} "
                    f"and height {height}; pass the right sensor_size"
                )
            if dropped:
                t, x, y, p = t[fits], x[fits], y[fits], p[fits]
        return Events(t, x, y, p, size, start, stop, dropped)


def _window(blocks: Iterable[Columns], start: int | None, stop: int | None, ends_early: bool) -> list[np.ndarray]:
    parts = [[np.empty(0, dtype)] for dtype in TYPES.values()]
    for block in blocks:
        t = block[0]
        if ends_early and stop is not None and len(t) and t.min() >= stop:
            break
        inside = np.ones(len(t), bool) if start is None else t >= start
        if stop is not None:
            inside &= t < stop
        rows = slice(None) if inside.all() else inside
        for column, values in zip(parts, block, strict=True):
            column.append(values[rows].astype(column[0].dtype, copy=False))
    return [np.concatenate(parts.pop(0)) for _ in TYPES]


def write_events(path: PathLike, events: Events) -> None:
    """Write events as a Prophesee `.dat` file, atomically.

    They must be in order of time, and the first must come before `2**32` microseconds. Later ones may pass it.
    """
    if Path(path).suffix.lower() != ".dat":
        raise ValueError(f"{path}: events are written as DAT, so the name must end in .dat")
    if not isinstance(events, Events):
        raise TypeError(f"events must be Events, not {type(events).__name__}")
    with atomic_write(path) as file:
        dat.write_dat(file, replace(events))


def read_boxes(path: PathLike) -> np.ndarray:
    """Read a Prophesee `_bbox.npy` file as a structured array.

    It has the int64 time `t`, the corner `x` and `y`, the size `w` and `h`, `class_id`, and whatever else the file
    holds, such as `track_id`. The older names `ts` and `confidence` become `t` and `class_confidence`.
    """
    stored = map_npy(path)
    with reading(path):
        found = stored.dtype.names or ()
        newer = {old: new for old, new in (("ts", "t"), ("confidence", "class_confidence")) if new not in found}
        columns = {newer.get(name, name): stored[name] for name in found}
        for name in ("t", "x", "y", "w", "h", "class_id"):
            if name not in columns or columns[name].ndim != 1 or columns[name].dtype.kind not in "fiu":
                raise ValueError(f"not Prophesee boxes: there is no column of numbers {name!r} among {list(found)}")
            if name in ("t", "class_id") and not holds(np.int64, columns[name]):
                raise ValueError(f"the column {name!r} should hold whole numbers")
        types = [(name, np.int64 if name == "t" else part.dtype, part.shape[1:]) for name, part in columns.items()]
        boxes = np.empty(len(stored), types)
        for name, values in columns.items():
            boxes[name] = values
        return boxes
