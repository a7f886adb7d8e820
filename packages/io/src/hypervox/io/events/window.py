"""A window of an event camera's stream."""

import operator
from dataclasses import dataclass

import numpy as np

from .._arrays import holds, to_numpy

# t, x, y and p.
Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
TYPES = {"t": np.int64, "x": np.int32, "y": np.int32, "p": np.int8}


@dataclass(eq=False)
class Events:
    """The brightness changes that an event camera reported. `len(events)` counts them.

    Attributes:
        t: int64 `(N,)` times in microseconds.
        x: int32 `(N,)` columns.
        y: int32 `(N,)` rows.
        p: int8 `(N,)` polarities: 1 for brighter, 0 for darker. Given values count as 1 if positive.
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
        self.p = (to_numpy(self.p) > 0).view(np.int8)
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

    def __repr__(self) -> str:
        return f"Events({len(self)} events, sensor_size={self.sensor_size})"


def checked_sensor_size(size: tuple[int, int]) -> tuple[int, int]:
    if len(size) != 2 or min(size) < 1:
        raise ValueError(f"sensor_size must be a positive (width, height), not {size}")
    return operator.index(size[0]), operator.index(size[1])
