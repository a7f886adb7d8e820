"""Prophesee's DAT recordings."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .._files import bytes_left
from .window import Columns, Events

_DAT_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
_BLOCK = 1 << 18
# What the polarity's four bits hold if a writer has OFF as -1.
_MINUS_ONE = 0xF
# A step back in time of up to this many microseconds is disorder, and a longer one is the counter wrapping.
_JITTER = 1 << 22
# Events looked at on each side of a window, in case they are slightly out of order.
_MARGIN = 1024
# Up to this many events, a scan is about as quick as a search.
_SHORT_FILE = 1 << 16


def _time_steps(stamps: np.ndarray) -> np.ndarray:
    """The time from each 32-bit stamp to the next."""
    steps = np.diff(stamps.astype(np.int64))
    steps[steps < -_JITTER] += 2**32
    return steps


def _unwrap(stamps: np.ndarray, first: int) -> np.ndarray:
    times = np.full(len(stamps), first, np.int64)
    times[1:] += np.cumsum(_time_steps(stamps))
    return times


def _check_layout(file: BinaryIO, header: dict[str, str]) -> None:
    if header.get("version", "2") != "2":
        raise ValueError(f"DAT version {header['version'][:20]} is not supported, only version 2")
    layout = file.read(2)
    if len(layout) < 2:
        raise ValueError("truncated: the file ends with its header")
    if layout[0] not in (0, 12) or layout[1] != _DAT_RECORD.itemsize:
        raise ValueError(f"holds records of type {layout[0]} and {layout[1]} bytes, which are not brightness changes")


def _check_bare_records(file: BinaryIO) -> None:
    """Older files have no header. Many other files are called .dat, so the first records must look like events."""
    data = file.read(_MARGIN * _DAT_RECORD.itemsize)
    file.seek(0)
    records = np.frombuffer(data, _DAT_RECORD, len(data) // _DAT_RECORD.itemsize)
    unused_bits = 0xFFFFFFFF ^ (1 << 28 | 0x7FF << 14 | 0x7FF)  # no sensor is over 2048 pixels wide
    has_order = np.count_nonzero(np.diff(records["t"].astype(np.int64)) < 0) <= len(records) // 4
    if not records["address"].any() or (records["address"] & np.uint32(unused_bits)).any() or not has_order:
        raise ValueError("not a Prophesee recording: it starts with neither lines such as '% Version 2' nor events")


def dat_blocks(file: BinaryIO, header: dict[str, str], start: int | None, stop: int | None) -> Iterator[Columns]:
    """The events of a window, and a few around it."""
    if header:
        _check_layout(file, header)
    else:
        _check_bare_records(file)
    count, rest = divmod(bytes_left(file), _DAT_RECORD.itemsize)
    if rest:
        raise ValueError(f"truncated: the file ends {rest} bytes into an event")
    if count == 0:
        return
    records = np.asarray(np.memmap(file, _DAT_RECORD, "r", file.tell(), count))
    stamps = records["t"]
    low = 0
    high = count
    time = int(stamps[0])
    if count > _SHORT_FILE and (start is not None or stop is not None):
        rows, times = _landmarks(stamps)
        if (np.diff(times) >= 0).all():  # else the file is out of order, and has to be read whole
            low = 0 if start is None else max(_search(stamps, rows, times, start) - _MARGIN, 0)
            high = count if stop is None else min(_search(stamps, rows, times, stop) + _MARGIN, count)
            mark = np.searchsorted(rows, low, "right") - 1
            time = int(_unwrap(stamps[[rows[mark], low]], times[mark])[1])
    for row in range(low, high, _BLOCK):
        end = min(row + _BLOCK, high)
        t = _unwrap(stamps[row : end + 1], time)
        time = int(t[-1])
        address = records["address"][row:end]
        polarity = address >> 28
        is_on = (polarity > 0) & (polarity != _MINUS_ONE)
        yield t[: end - row], address & 0x3FFF, (address >> 14) & 0x3FFF, is_on


def _landmarks(stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows and their unwrapped times, at most seconds apart, so that wraps are counted without a scan.

    A lull between two samples goes unseen only if it lasts a whole number of wraps, to within `_JITTER`.
    """
    rows = np.linspace(0, len(stamps) - 1, 256).astype(np.int64)
    while True:
        sample = stamps[rows]
        gaps = np.flatnonzero((np.abs(_time_steps(sample)) > _JITTER) & (np.diff(rows) > 1))
        if len(gaps) == 0:
            return rows, _unwrap(sample, int(sample[0]))
        rows = np.insert(rows, gaps + 1, (rows[gaps] + rows[gaps + 1]) // 2)


def _search(stamps: np.ndarray, rows: np.ndarray, times: np.ndarray, time: int) -> int:
    """The first row at or after `time`."""
    mark = int(np.searchsorted(times, time))
    if mark in (0, len(rows)):
        return len(stamps) if mark else 0
    low, high = int(rows[mark - 1]), int(rows[mark])
    base = int(stamps[low])
    wanted = time - int(times[mark - 1])
    while high - low > 1:
        middle = (low + high) // 2
        step = int(stamps[middle]) - base
        low, high = (middle, high) if step + 2**32 * (step < -_JITTER) < wanted else (low, middle)
    return high


def write_dat(file: BinaryIO, events: Events) -> None:
    t = events.t
    if len(t) and not 0 <= t[0] < 2**32:
        raise ValueError(f"a DAT file starts between 0 and 2**32 microseconds, not at {t[0]}; subtract the first time")
    if (t[1:] < t[:-1]).any():
        raise ValueError("a DAT file holds events in order of time; sort them")
    if len(t) and not 0 <= min(events.x.min(), events.y.min()) <= max(events.x.max(), events.y.max()) < 2**14:
        raise ValueError("a DAT file holds x and y from 0 to 16383")
    lines = ["Data file containing CD events.", "Version 2"]
    if events.sensor_size is not None:
        lines += [f"Height {events.sensor_size[1]}", f"Width {events.sensor_size[0]}"]
    file.write("".join(f"% {line}\n" for line in lines).encode() + bytes([0, _DAT_RECORD.itemsize]))
    for row in range(0, len(t), _BLOCK):
        block = slice(row, row + _BLOCK)
        times = t[row : row + _BLOCK + 1]
        if (_time_steps(times & 0xFFFFFFFF) != np.diff(times)).any():
            raise ValueError("a DAT file cannot hold a gap of 71 minutes between two events")
        records = np.empty(len(t[block]), _DAT_RECORD)
        records["t"] = t[block] & 0xFFFFFFFF
        records["address"] = events.x[block] | events.y[block] << 14 | events.p[block].astype(np.int32) << 28
        file.write(records.tobytes())
