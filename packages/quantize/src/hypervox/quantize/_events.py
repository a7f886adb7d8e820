"""Event camera streams to sparse space-time voxels."""

import operator
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Array, as_array, is_tensor, kind, like, needs_torch, to_numpy, widened
from ._collate import batch_coordinates


@dataclass(frozen=True, eq=False)
class EventVoxels:
    """The `M` cells of a `(T, H, W)` volume that hold events, in ascending order. `len()` gives `M`.

    Attributes:
        coordinates: int32 `(M, 3)`, as `(t, y, x)`.
        features: `(M, 2 * bins)` booleans or int32 counts. The channel is `2 * bin + polarity`.
        shape: `(T, H, W)`.
    """

    coordinates: Array
    features: Array
    shape: tuple[int, int, int]

    def __len__(self) -> int:
        return len(self.coordinates)

    def to_dense(self) -> Array:
        """A `(T, C, H, W)` array, or tensor, of the features' type."""
        shape = (self.shape[0], self.features.shape[1], *self.shape[1:])
        dense = self.features.new_zeros(shape) if is_tensor(self.features) else np.zeros(shape, self.features.dtype)
        t, y, x = self.coordinates.T
        dense[t, :, y, x] = self.features
        return dense

    def to_coo(self) -> Any:
        """A coalesced `(T, H, W, C)` torch COO tensor of the features' type. The channel axis is dense."""
        import torch

        values = torch.as_tensor(self.features)
        indices = torch.as_tensor(self.coordinates).T.long().contiguous()
        size = (*self.shape, values.shape[1])
        return torch.sparse_coo_tensor(indices, values, size, check_invariants=True).coalesce()

    def to_tensors(self) -> tuple[Any, Any]:
        """The arguments of a `SparseTensor`: float32 `(M, C)` features, and int32 `(M, 4)` coordinates in batch 0."""
        import torch

        return torch.as_tensor(self.features).float(), torch.as_tensor(batch_coordinates([self.coordinates]))


def is_on_event(polarity: Array) -> Array:
    """Which events are ON, as booleans, from `(N,)` polarities in any of the usual conventions.

    OFF is 0 or -1, also where an unsigned type has wrapped the -1 round to 255, 65535 and so on. Other positive values
    are ON, and so is 255 among polarities that are all 0 or 255.

    Raises:
        ValueError: Every polarity is 255, which could mean either.

    Example:
        >>> is_on_event(np.array([1, -1]).astype(np.uint8)).tolist()
        [True, False]
    """
    values = widened(as_array(polarity))
    is_on = values > 0
    if not (values > 1).any():
        return is_on
    values = values.float() if is_tensor(values) else values.astype(np.float32)
    is_full_byte = values == 255
    if is_full_byte.all():
        raise ValueError("every polarity is 255, which may be ON or a wrapped -1 for OFF; give them as 1 and 0")
    if (is_full_byte | (values == 0)).all():
        return is_on
    return is_on & ~is_full_byte & (values < 65535)


def voxelize_events(
    events: Any,
    steps: int,
    bins: int = 1,
    *,
    start: int | None = None,
    stop: int | None = None,
    sensor_size: tuple[int, ...] | None = None,
    counts: bool = False,
    from_first_event: bool = False,
) -> EventVoxels:
    """Bin the events of the window `start <= t < stop` into `steps` steps, each of `bins` finer bins.

    With `k = (t - start) * steps * bins // (stop - start)`, an event lands in step `k // bins`, in the channel
    `2 * (k % bins) + polarity`. The arithmetic is in integers, so the duration need not be a multiple of anything.

    Args:
        events: What `hypervox.io.read_events` returns, or any object, mapping or structured array with integer `t`,
            `x` and `y`, and `p` as `is_on_event` reads it. They need not be in order. Tensors give tensors.
        steps: `T`, the number of time steps.
        bins: The number of bins in a step.
        start: By default the start of the window that was read, or else the first event.
        stop: By default the end of the window that was read, or else just past the last event.
        sensor_size: `(width, height)`, if the events do not carry it, or tonic's `(width, height, polarities)`.
        counts: Count the events in each channel, rather than mark that there were any.
        from_first_event: Count time from the window's first event. The bins keep their length.

    Example:
        >>> events = {"t": [0, 30, 99], "x": [1, 1, 2], "y": [0, 0, 1], "p": [1, 0, 1]}
        >>> voxels = voxelize_events(events, 2, 2, start=0, stop=100, sensor_size=(4, 2), counts=True)
        >>> voxels.coordinates.tolist(), voxels.features.tolist()
        ([[0, 0, 1], [1, 1, 2]], [[0, 1, 1, 0], [0, 0, 0, 1]])
    """
    steps, bins = operator.index(steps), operator.index(bins)
    if steps < 1 or bins < 1:
        raise ValueError(f"steps and bins must be at least 1, not {steps} and {bins}")
    sensor_size = getattr(events, "sensor_size", None) if sensor_size is None else sensor_size
    if sensor_size is None:
        raise ValueError("the events do not say how large the sensor is; pass sensor_size=(width, height)")
    sensor_size = tuple(sensor_size)
    if len(sensor_size) != 2 and sensor_size[2:] not in ((1,), (2,)):
        raise ValueError(f"sensor_size must be (width, height), or that and the number of polarities: {sensor_size}")
    width, height = map(operator.index, sensor_size[:2])
    if min(width, height) < 1 or max(steps, width, height) >= 2**31 or steps * width * height >= 2**63:
        raise ValueError(f"cannot bin {steps} steps of a sensor of {width} by {height}")
    given = _columns(events)
    t, x, y, p = (like(part, given[0]) if needs_torch(given[0]) else to_numpy(part) for part in given)
    xp = sys.modules["torch"] if is_tensor(t) else np

    def cast(values: Array, dtype: Any) -> Array:
        return values.to(dtype) if is_tensor(values) else values.astype(dtype, copy=False)

    t, x, y, p = cast(t, xp.int64), widened(x), widened(y), is_on_event(p)
    start, stop = _window(events, t, start, stop)
    if (stop - start) * steps * bins >= 2**63:
        raise ValueError(f"a window of {stop - start} is too long for {steps * bins} bins; use a coarser time unit")
    inside = (t >= start) & (t < stop)
    if not inside.all():
        t, x, y, p = t[inside], x[inside], y[inside], p[inside]
    x, y = cast(x, xp.int64), cast(y, xp.int64)
    outside = (x < 0) | (x >= width) | (y < 0) | (y >= height)
    if outside.any():
        pixel = f"x={int(x[outside][0])}, y={int(y[outside][0])}"
        raise ValueError(f"the event at {pixel} is outside a sensor of width {width} and height {height}")

    zero = t.min() if from_first_event and len(t) else start
    fine = (t - zero) * (steps * bins) // max(stop - start, 1)
    keys, rows = xp.unique((fine // bins * height + y) * width + x, return_inverse=True)
    slots = (rows * bins + fine % bins) * 2 + p
    tally = xp.bincount(slots, minlength=len(keys) * 2 * bins).reshape(len(keys), 2 * bins)
    coordinates = cast(xp.stack([keys // (width * height), keys // width % height, keys % width], 1), xp.int32)
    features = cast(tally, xp.int32) if counts else tally > 0
    return EventVoxels(like(coordinates, given[0]), like(features, given[0]), (steps, height, width))


def _columns(events: Any) -> list[Array]:
    try:
        is_keyed = isinstance(events, Mapping | np.ndarray)
        columns = [as_array(events[name] if is_keyed else getattr(events, name)) for name in "txyp"]
    except (AttributeError, LookupError, ValueError):
        raise TypeError("events must have the fields t, x, y and p") from None
    for name, values in zip("txyp", columns, strict=True):
        if values.ndim != 1 or len(values) != len(columns[0]):
            shapes = ", ".join(str(tuple(part.shape)) for part in columns)
            raise ValueError(f"t, x, y and p must be one-dimensional and of one length, not {shapes}")
        if len(values) and kind(values) not in ("biuf" if name == "p" else "iu"):
            raise TypeError(f"{name} must be integers, not {values.dtype}")
    return columns


def _window(events: Any, t: Array, start: int | None, stop: int | None) -> tuple[int, int]:
    start = getattr(events, "start", None) if start is None else start
    stop = getattr(events, "stop", None) if stop is None else stop
    if start is None:
        start = int(t.min()) if len(t) else 0
        start = start if stop is None else min(start, stop)
    if stop is None:
        stop = max(int(t.max()) + 1, start) if len(t) else start
    start, stop = operator.index(start), operator.index(stop)
    if stop < start:
        raise ValueError(f"the window stops at {stop}, before it starts at {start}")
    return start, stop
