"""Prophesee's RAW recordings, in the encodings EVT2 and EVT3."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .._files import bytes_left
from .window import Columns

# Words decoded at a time. Their temporaries fit the cache.
_BLOCK = 1 << 15
# The kinds of EVT3 word. Those from 0 to 1 give a row, and those from 3 to 5 make up a vector.
_ROW = 0
_EXPOSURE_ROW = 1
_EVENT = 2
_BASE = 3
_VECTOR_12 = 4
_VECTOR_8 = 5
_LOW = 6
_HIGH = 8
_BITS_SET = np.array([mask.bit_count() for mask in range(1 << 12)])


def raw_blocks(file: BinaryIO, encoding: str) -> Iterator[Columns]:
    decoders = {"EVT2": (_evt2_blocks, 4), "EVT3": (_evt3_blocks, 2)}
    if encoding not in decoders:
        raise ValueError(f"the encoding {encoding[:20]} is not supported, only EVT2 and EVT3")
    decode, word = decoders[encoding]
    if bytes_left(file) % word:
        raise ValueError(f"truncated: the file ends inside a word of {word} bytes")
    return decode(file)


def _evt2_blocks(file: BinaryIO) -> Iterator[Columns]:
    """A word's top four bits are 0 for OFF, 1 for ON, or 8 for the upper 28 of the time's 34 bits."""
    latest = -1  # events that precede the first upper bits have no time
    while len(words := np.frombuffer(file.read(4 * _BLOCK), "<u4")):
        kinds = words >> 28
        is_time = kinds == 8
        is_event = kinds <= 1
        uppers = np.concatenate([[latest], words[is_time] & 0xFFFFFFF]).astype(np.int64)
        if latest >= 0:
            uppers[1:] += latest >> 28 << 28
        uppers[1:] += np.cumsum(np.diff(uppers) < -(1 << 27)) << 28
        latest = int(uppers[-1])
        upper = uppers[np.cumsum(is_time)[is_event]]
        words = words[is_event]
        is_timed = upper >= 0
        upper = upper[is_timed]
        words = words[is_timed]
        yield upper << 6 | (words >> 22) & 0x3F, (words >> 11) & 0x7FF, words & 0x7FF, (words >> 28) > 0


def _evt3_blocks(file: BinaryIO) -> Iterator[Columns]:
    decoder = _Evt3()
    while len(words := np.frombuffer(file.read(2 * _BLOCK), "<u2")):
        yield decoder.decode(words >> 12, words & 0xFFF)


def _in_force(settings: np.ndarray, is_set: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The latest setting at each of `places`. The first is from before the block, and the others from `is_set`."""
    return settings.take(np.cumsum(is_set, dtype=np.int32).take(places))


class _Evt3:
    """A word has a kind and a value of 12 bits. Most set the time, row or column for the events after them.

    Each of these is -1 until it is first set, and an event that lacks one is passed over, as by the maker's decoder.
    """

    def __init__(self) -> None:
        self.time = self.row = self.polarity = -1
        self.column = 0

    def decode(self, kinds: np.ndarray, values: np.ndarray) -> Columns:
        if self.time < 0:
            first = np.append(kinds == _HIGH, True).argmax()
            kinds = kinds[first:]
            values = values[first:]
            self.time = int(values[0]) << 12 if len(values) else -1
        is_vector = (kinds == _VECTOR_12) | (kinds == _VECTOR_8)
        places = np.flatnonzero(is_vector | (kinds == _EVENT))
        t = self._times(kinds, values, places)
        y = self._rows(kinds, values, places)
        own = values.take(places).astype(np.int32)
        x = own & 0x7FF
        p = (own >> 11).astype(np.int8)
        vectors = np.flatnonzero(is_vector.take(places))
        x[vectors], p[vectors], masks = self._vectors(kinds, values, is_vector)
        if len(vectors):
            counts = np.ones(len(places), np.intp)
            counts[vectors] = _BITS_SET[masks]
            source = np.repeat(np.arange(len(places)), counts)
            t, x, y, p = (part.take(source) for part in (t, x, y, p))
            bits = np.unpackbits(masks.astype("<u2").view(np.uint8), bitorder="little").view(bool)
            x[np.flatnonzero(is_vector.take(places).take(source))] += np.flatnonzero(bits) & 15
        is_whole = (y >= 0) & (p >= 0)
        return (t, x, y, p) if is_whole.all() else (t[is_whole], x[is_whole], y[is_whole], p[is_whole])

    def _times(self, kinds: np.ndarray, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """A new high half clears the low one, and a repeated one does not. A fall by half its range is a wrap."""
        highs = np.flatnonzero(kinds == _HIGH)
        steps = np.diff(values[highs].astype(np.int64), prepend=self.time >> 12 & 0xFFF)
        steps[steps <= -2048] += 4096
        highs = highs[steps != 0]
        steps = steps[steps != 0]
        is_time = kinds == _LOW
        is_time[highs] = True
        words = np.flatnonzero(is_time)
        is_high = kinds.take(words) == _HIGH
        uppers = np.cumsum(np.append(self.time >> 12, steps)).take(np.cumsum(is_high))
        times = np.append(self.time, uppers << 12 | values.take(words) * ~is_high)
        self.time = int(times[-1])
        return _in_force(times, is_time, places)

    def _rows(self, kinds: np.ndarray, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The events of an exposure's row are no changes of brightness."""
        is_row = kinds <= _EXPOSURE_ROW
        words = np.flatnonzero(is_row)
        rows = np.append(np.int32(self.row), values.take(words) & 0x7FF)
        rows[1:][kinds.take(words) != _ROW] = -1
        self.row = int(rows[-1])
        return _in_force(rows, is_row, places)

    def _vectors(self, kinds: np.ndarray, values: np.ndarray, is_vector: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each vector's first column, polarity and mask. It starts at the last base, or where the one before ended."""
        words = np.flatnonzero(is_vector | (kinds == _BASE))
        kinds = kinds.take(words)
        values = values.take(words).astype(np.int64)
        is_base = kinds == _BASE
        widths = 12 * (kinds == _VECTOR_12) + 8 * (kinds == _VECTOR_8)
        passed = np.cumsum(widths) - widths
        bases = np.flatnonzero(is_base)
        vectors = np.flatnonzero(~is_base)
        origins = np.append(self.column, (values[bases] & 0x7FF) - passed[bases])
        polarities = np.append(self.polarity, values[bases] >> 11)
        self.column = min(int(origins[-1] + widths.sum()), 1 << 30)
        self.polarity = int(polarities[-1])
        latest = np.cumsum(is_base)[vectors]
        return origins[latest] + passed[vectors], polarities[latest], values[vectors] & (1 << widths[vectors]) - 1
