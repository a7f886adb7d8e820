"""Prophesee's DAT, EVT2 and EVT3 recordings."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .._files import bytes_left, optional_module, reading
from .window import Columns, Events

_DAT_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
_BLOCK = 1 << 18
# A step back in time of up to this many microseconds is disorder, and a longer one is the counter wrapping.
_JITTER = 1 << 22
# Events looked at on each side of a window, in case they are slightly out of order.
_MARGIN = 1024
# Up to this many events, a scan is about as quick as a search.
_SHORT_FILE = 1 << 16
_SENSORS = {"3": (640, 480), "31": (640, 480), "4": (1280, 720), "41": (1280, 720)}


def read_header(file: BinaryIO) -> dict[str, str]:
    """The `% key value` lines. Event data can start with a percent sign too, so a line must look like text."""
    header: dict[str, str] = {}
    while "end" not in header:
        position = file.tell()
        line = file.readline(4096)
        if not re.fullmatch(rb"%( [^\x00-\x08\x0e-\x1f]*|\r?)\n", line):
            if re.fullmatch(rb"%( [ -~]*)?\r?", line):
                raise ValueError("truncated: the file ends inside its header")
            file.seek(position)
            break
        key, _, value = line[1:].decode("latin1").strip().partition(" ")
        header[key.lower()] = value.strip()
    if not header:
        raise ValueError("not a Prophesee recording: it does not start with header lines such as '% Version 2'")
    return header


def sensor_size(header: dict[str, str]) -> tuple[int, int] | None:
    entries = header | dict(re.findall(r"(\w+)=(\d+)", header.get("format", "")))
    if "width" in entries and "height" in entries:
        return int(entries["width"]), int(entries["height"])
    if geometry := re.fullmatch(r"(\d+)x(\d+)", header.get("geometry", "")):
        return int(geometry[1]), int(geometry[2])
    # Older recordings name only the sensor's generation.
    generation = re.match(r"hal_plugin_gen(\d+)_", header.get("plugin_name", ""))
    return _SENSORS.get(generation[1]) if generation else None


def _time_steps(stamps: np.ndarray) -> np.ndarray:
    """The time from each 32-bit stamp to the next."""
    steps = np.diff(stamps.astype(np.int64))
    steps[steps < -_JITTER] += 2**32
    return steps


def _unwrap(stamps: np.ndarray, first: int) -> np.ndarray:
    times = np.full(len(stamps), first, np.int64)
    times[1:] += np.cumsum(_time_steps(stamps))
    return times


def dat_blocks(file: BinaryIO, header: dict[str, str], start: int | None, stop: int | None) -> Iterator[Columns]:
    """The events of a window, and a few around it."""
    if header.get("version", "2") != "2":
        raise ValueError(f"DAT version {header['version'][:20]} is not supported, only version 2")
    layout = file.read(2)
    if len(layout) < 2:
        raise ValueError("truncated: the file ends with its header")
    if layout[0] not in (0, 12) or layout[1] != _DAT_RECORD.itemsize:
        raise ValueError(f"holds records of type {layout[0]} and {layout[1]} bytes, which are not brightness changes")
    count, rest = divmod(bytes_left(file), _DAT_RECORD.itemsize)
    if rest:
        raise ValueError(f"truncated: the file ends {rest} bytes into an event")
    if count == 0:
        return
    records = np.asarray(np.memmap(file, _DAT_RECORD, "r", file.tell(), count))
    stamps = records["t"]
    low, high, time = 0, count, int(stamps[0])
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
        time, address = int(t[-1]), records["address"][row:end]
        yield t[: end - row], address & 0x3FFF, (address >> 14) & 0x3FFF, (address >> 28) > 0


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
    base, wanted = int(stamps[low]), time - int(times[mark - 1])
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
        block, times = slice(row, row + _BLOCK), t[row : row + _BLOCK + 1]
        if (_time_steps(times & 0xFFFFFFFF) != np.diff(times)).any():
            raise ValueError("a DAT file cannot hold a gap of 71 minutes between two events")
        records = np.empty(len(t[block]), _DAT_RECORD)
        records["t"] = t[block] & 0xFFFFFFFF
        records["address"] = events.x[block] | events.y[block] << 14 | events.p[block].astype(np.int32) << 28
        file.write(records.tobytes())


def raw_blocks(file: BinaryIO, header: dict[str, str]) -> Iterator[Columns]:
    encoding = header["format"].split(";")[0].upper() if "format" in header else "EVT" + header.get("evt", "")
    decoders = {"EVT2": (_evt2_blocks, 4), "EVT3": (_evt3_blocks, 2)}
    if encoding == "EVT":
        raise ValueError("the header does not name the encoding, as '% evt 2.0' or '% format EVT3' would")
    if encoding.removesuffix(".0") not in decoders:
        raise ValueError(f"the encoding {encoding[:20]} is not supported, only EVT2 and EVT3")
    decode, word = decoders[encoding.removesuffix(".0")]
    if bytes_left(file) % word:
        raise ValueError(f"truncated: the file ends inside a word of {word} bytes")
    return decode(file)


def _evt2_blocks(file: BinaryIO) -> Iterator[Columns]:
    """A word's top four bits are 0 for OFF, 1 for ON, or 8 for the upper 28 of the time's 34 bits."""
    latest = -1  # events that precede the first upper bits have no time
    while len(words := np.frombuffer(file.read(4 * _BLOCK), "<u4")):
        kinds = words >> 28
        is_time, is_event = kinds == 8, kinds <= 1
        uppers = np.concatenate([[latest], words[is_time] & 0xFFFFFFF]).astype(np.int64)
        if latest >= 0:
            uppers[1:] += latest >> 28 << 28
        uppers[1:] += np.cumsum(np.diff(uppers) < -(1 << 27)) << 28
        latest = int(uppers[-1])
        upper, words = uppers[np.cumsum(is_time)[is_event]], words[is_event]
        upper, words = upper[upper >= 0], words[upper >= 0]
        yield upper << 6 | (words >> 22) & 0x3F, (words >> 11) & 0x7FF, words & 0x7FF, (words >> 28) > 0


def _evt3_blocks(file: BinaryIO) -> Iterator[Columns]:
    decoder = optional_module("evt3", "EVT3").Decoder(sensor_width=2048, sensor_height=2048)
    while data := file.read(2 * _BLOCK):
        with reading(file.name, "EVT3"):
            events = decoder.feed(data)
        yield events.t.astype(np.int64), events.x, events.y, events.p
