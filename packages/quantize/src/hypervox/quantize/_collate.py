"""Samples to batches."""

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, as_array, concatenate, is_tensor, kind, like, needs_torch, to_numpy, widened
from ._voxelize import Voxels


class Batch(NamedTuple):
    """Samples joined row by row.

    Attributes:
        coordinates: int32 `(M, 1 + D)`, with the sample's number first.
        features: `(M, ...)`, or None.
        labels: `(M, ...)`, or None.
    """

    coordinates: Array
    features: Array
    labels: Array


def batch_coordinates(coordinates: Iterable[Array], *, floor: bool = True) -> Array:
    """Join `(N_i, D)` coordinates into int32 `(sum N_i, 1 + D)`, with each sample's number in the first column.

    Floats are floored. With `floor=False` they stay as they are, in a float result, for a `TensorField`.
    The result is a tensor, on the same device, if the first sample is one.

    Example:
        >>> batch_coordinates([[[4, 5]], [[-0.5, 2.0], [3.0, 3.0]]]).tolist()
        [[0, 4, 5], [1, -1, 2], [1, 3, 3]]
    """
    samples = [as_array(sample) for sample in coordinates]
    _check_shapes("coordinates", samples)
    if samples[0].ndim != 2:
        raise ValueError(f"each sample's coordinates must have shape (N, D), not {tuple(samples[0].shape)}")
    first = samples[0]
    shape = (sum(map(len, samples)), 1 + samples[0].shape[1])
    is_double = any(kind(sample) != "f" or sample.dtype.itemsize > 4 for sample in samples)
    dtype = "int32" if floor else "float64" if is_double else "float32"
    if any(map(needs_torch, samples)) and is_tensor(first):
        out = first.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    else:
        out = np.empty(shape, dtype)
    start = 0
    for number, sample in enumerate(samples):
        if kind(sample) not in "fiu":
            raise TypeError(f"the coordinates of sample {number} must be real numbers, not {sample.dtype}")
        sample = widened(like(sample, out))
        if floor and len(sample):
            if kind(sample) == "f":
                sample = sample.detach().floor() if is_tensor(sample) else np.floor(sample)
            if not -(2**31) <= sample.min().item() <= sample.max().item() < 2**31:
                raise ValueError(f"sample {number} has a coordinate that is NaN, infinite or outside the int32 range")
        out[start : start + len(sample), 0] = number
        out[start : start + len(sample), 1:] = sample
        start += len(sample)
    return like(out, first)


def collate(samples: Iterable[Any], *, max_points: int | None = None) -> Batch:
    """Join samples into one batch; suits a `DataLoader`'s `collate_fn`.

    Args:
        samples: Each is a `Voxels`, an `EventVoxels`, or a tuple `(voxels, labels)`, `(coordinates, features)` or
            `(coordinates, features, labels)`. Labels are joined along their first axis, and a single number (the
            class of a whole sample) makes one row. Those beside voxels replace their own. Each part is a tensor if
            the first sample's is.
        max_points: Leave out the first sample that would take the batch past this many rows, and all after it.
            The first sample is always kept.

    Example:
        >>> batch = collate([([[0, 1]], [[0.5]], 7), ([[2, 3]], [[1.5]], 9)])
        >>> batch.coordinates.tolist(), batch.labels.tolist()
        ([[0, 0, 1], [1, 2, 3]], [7, 9])
    """
    parts: list[tuple[Array, Array, Array]] = []
    rows = 0
    for number, sample in enumerate(samples):
        if isinstance(sample, Voxels):
            sample = sample.coordinates, sample.features, sample.labels
        elif hasattr(sample, "coordinates"):
            sample = sample.coordinates, sample.features
        elif isinstance(sample, tuple | list) and len(sample) == 2 and hasattr(sample[0], "coordinates"):
            sample = sample[0].coordinates, sample[0].features, sample[1]
        if not isinstance(sample, tuple | list) or len(sample) not in (2, 3):
            raise TypeError(
                f"sample {number} must be voxels, (voxels, labels), (coordinates, features) or "
                "(coordinates, features, labels)"
            )
        cells = sample[0]
        features = sample[1]
        labels = sample[2] if len(sample) == 3 else None
        if features is not None and len(features) != len(cells):
            raise ValueError(f"sample {number} has {len(cells)} rows of coordinates but {len(features)} of features")
        rows += len(cells)
        if parts and max_points is not None and rows > max_points:
            break
        parts.append((cells, features, labels))
    return Batch(
        batch_coordinates(part[0] for part in parts),
        _join("features", [part[1] for part in parts]),
        _join("labels", [part[2] for part in parts]),
    )


def _check_shapes(name: str, arrays: list[Array]) -> None:
    if not arrays:
        raise ValueError("a batch needs at least one sample")
    for number, array in enumerate(arrays):
        if tuple(array.shape[1:]) != tuple(arrays[0].shape[1:]):
            shapes = f"{tuple(array.shape)} in sample {number} but {tuple(arrays[0].shape)} in sample 0"
            raise ValueError(f"{name} have shape {shapes}")


def _join(name: str, parts: list[Any]) -> Array:
    missing = [part is None for part in parts]
    if all(missing):
        return None
    if any(missing):
        raise ValueError(f"sample {missing.index(True)} has no {name}, but sample {missing.index(False)} has")
    arrays = [array if array.ndim else array[None] for array in map(as_array, parts)]
    _check_shapes(name, arrays)
    if any(map(needs_torch, arrays)) and is_tensor(arrays[0]):
        return concatenate([like(array, arrays[0]) for array in arrays])
    return like(np.concatenate([to_numpy(array) for array in arrays]), arrays[0])
