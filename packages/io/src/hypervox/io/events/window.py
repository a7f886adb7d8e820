"""A window of an event camera's stream."""

import operator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from hypervox.quantize import is_on_event

from .._arrays import as_rows, holds, to_numpy

# t, x, y and p.
Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
TYPES = {"t": np.int64, "x": np.int32, "y": np.int32, "p": np.int8}


@dataclass(eq=False)
class Events:
    """The brightness changes that an event camera reported. `len(events)` counts them.

    `events[rows]` takes a slice, a mask, a list or an int, and keeps the sensor's size and the window.

    Attributes:
        t: int64 `(N,)` times in microseconds.
        x: int32 `(N,)` columns.
        y: int32 `(N,)` rows.
        p: int8 `(N,)` polarities: 1 for brighter, 0 for darker. Given values are read by `quantize.is_on_event`.
        sensor_size: `(width, height)`, or None if it is not known.
        start: The start of the half-open window that was read, or None.
        stop: Its end, or None.
        dropped: The number of events in that window that lay outside the sensor, and were left out on reading.
    """

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    p: np.ndarray
    sensor_size: tuple[int, int] | None = None
    start: int | None = None
    stop: int | None = None
    dropped: int = 0

    def __post_init__(self) -> None:
        self.p = is_on_event(to_numpy(self.p)).view(np.int8)
        for name, dtype in TYPES.items():
            values = to_numpy(getattr(self, name))
            if values.ndim != 1 or values.shape != self.p.shape:
                raise ValueError(f"{name} has shape {values.shape} and p {self.p.shape}; both should be (N,)")
            if not holds(dtype, values):
                raise ValueError(f"{name} must be whole numbers that fit {np.dtype(dtype)}")
            setattr(self, name, values.astype(dtype, copy=False))
        if self.sensor_size is None:
            return
        width, height = self.sensor_size = checked_sensor_size(self.sensor_size)
        if len(self) and (min(self.x.min(), self.y.min()) < 0 or self.x.max() >= width or self.y.max() >= height):
            reach = f"x from {self.x.min()} to {self.x.max()} and y from {self.y.min()} to {self.y.max()}"
            raise ValueError(f"events with {reach} do not fit a sensor of width {width} and height {height}")

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice | ArrayLike) -> "Events":
        if isinstance(rows, str):
            raise KeyError(f"events are indexed by row, not by {rows!r}: use the attribute, or to_structured()")
        rows = as_rows(rows)
        return replace(self, **{name: getattr(self, name)[rows] for name in TYPES}, dropped=0)

    def __repr__(self) -> str:
        return f"Events({len(self)} events, sensor_size={self.sensor_size})"

    def to_structured(self) -> np.ndarray:
        """A copy as tonic's transforms take it: a structured array of int64 `x`, `y`, `t` and `p`.

        Example:
            >>> array = Events(t=[5], x=[1], y=[2], p=[1]).to_structured()
            >>> array["x"] += 3
            >>> Events.from_structured(array).x.tolist()
            [4]
        """
        array = np.empty(len(self), [(name, np.int64) for name in "xytp"])
        for name in TYPES:
            array[name] = getattr(self, name)
        return array

    @classmethod
    def from_structured(
        cls,
        array: np.ndarray,
        sensor_size: tuple[int, ...] | None = None,
        start: int | None = None,
        stop: int | None = None,
    ) -> "Events":
        """A copy of a structured array with the fields `t`, `x`, `y` and `p`, of any types and in any order.

        Floats are floored. Events that a transform has moved off the sensor are left out, and counted in `dropped`.
        `sensor_size` may be tonic's `(width, height, polarities)`.
        """
        names = getattr(getattr(array, "dtype", None), "names", None) or ()
        if not set(TYPES) <= set(names):
            found = f"the fields {', '.join(names)}" if names else f"a {type(array).__name__} with no fields"
            raise TypeError(f"events must be a structured array with the fields t, x, y and p, not {found}")
        t, x, y = (np.floor(array[name]) if array[name].dtype.kind == "f" else array[name].copy() for name in "txy")
        events = cls(t, x, y, array["p"], None, start, stop)
        if sensor_size is None:
            return events
        size = checked_sensor_size(sensor_size[:2] if len(sensor_size) == 3 else sensor_size)
        kept = events[on_sensor(events.x, events.y, size)]
        return replace(kept, sensor_size=size, dropped=len(events) - len(kept))


def on_sensor(x: np.ndarray, y: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])


def checked_sensor_size(size: tuple[int, ...]) -> tuple[int, int]:
    if len(size) != 2 or min(size) < 1:
        raise ValueError(f"sensor_size must be a positive (width, height), not {size}")
    return operator.index(size[0]), operator.index(size[1])
