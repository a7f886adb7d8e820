"""Points to voxels."""

import importlib
import math
import operator
from dataclasses import dataclass
from types import ModuleType
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from . import _on_host
from ._arrays import Array, as_array, concatenate, is_tensor, kind, like, needs_torch, to_numpy

FeatureReduction = Literal["first", "mean", "sum", "min", "max"]
LabelReduction = Literal["first", "majority", "ignore", "histogram"]


@dataclass(frozen=True, eq=False)
class Voxels:
    """The `M` voxels that `N` points occupy, in order of first occurrence. `len()` gives `M`.

    Attributes:
        coordinates: int32 `(M, D)` cells.
        features: `(M, ...)` reduced features, or None if none were given.
        labels: `(M, ...)` reduced labels, `(M, classes)` int64 histograms, or None.
        index: int64 `(M,)`, the first point of each voxel. It ascends.
        inverse: int64 `(N,)`, the voxel of each point, or -1 for a point that was dropped.
        counts: int64 `(M,)`, the number of points in each voxel.
        size: The edge of a voxel along each axis.
        origin: The low corner of cell 0. A voxel's centre is `origin + (coordinates + 0.5) * size`.
    """

    coordinates: Array
    features: Array
    labels: Array
    index: Array
    inverse: Array
    counts: Array
    size: tuple[float, ...]
    origin: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.coordinates)


def voxelize(
    points: Array,
    size: ArrayLike,
    features: Array = None,
    labels: Array = None,
    *,
    origin: ArrayLike | None = None,
    feature_reduction: FeatureReduction = "mean",
    label_reduction: LabelReduction = "majority",
    ignore_label: int = -100,
    num_classes: int | None = None,
    drop_nan: bool = False,
) -> Voxels:
    """Merge the points that share a cell, `floor((point - origin) / size)`.

    The division is done in the points' own float type (float32 for narrower floats, float64 for integers). Arrays
    give arrays, and tensors give tensors on the same device. Gradients flow through the features.

    Args:
        points: `(N, D)` positions, for any `D`, in any memory layout.
        size: The edge of a voxel: one number, or one per axis.
        features: `(N, ...)` numbers or booleans.
        labels: `(N,)` labels, or `(N, ...)`, whose columns are reduced apart. A point whose label is NaN, or empty
            text, takes no part in any reduction of labels.
        origin: The low corner of cell 0: one number, or one per axis. By default 0.
        feature_reduction: `"first"`, `"mean"`, `"sum"`, `"min"` or `"max"`. The type is kept, except that integers
            sum to 64 bits and average to floats, and half floats sum to float32. Booleans stay boolean: their mean,
            sum and max are OR, and their min is AND.
        label_reduction: `"first"`; `"majority"`, where a tie goes to the smallest label; `"ignore"`, which gives
            `ignore_label` to a voxel whose points disagree, in a wider type if need be; or `"histogram"`.
        ignore_label: Marks an unlabelled point, which has no vote in a majority and no place in a histogram.
        num_classes: The width of the histograms. By default the largest label plus one.
        drop_nan: Leave out points with a NaN or infinite position. `index` and `inverse` still refer to the rows
            as given, and `inverse` is -1 at those left out.

    Raises:
        ValueError: A position is NaN or infinite, a cell lies outside int32, or the shapes disagree.

    Example:
        >>> voxels = voxelize([[0.1, 0.2], [1.5, 0.0], [0.3, 0.4]], 1.0, features=[1.0, 5.0, 3.0])
        >>> voxels.coordinates.tolist(), voxels.features.tolist(), voxels.inverse.tolist()
        ([[0, 0], [1, 0]], [2.0, 5.0], [0, 1, 0])
    """
    _check_choice("feature_reduction", feature_reduction, get_args(FeatureReduction))
    _check_choice("label_reduction", label_reduction, get_args(LabelReduction))
    ignore_label = operator.index(ignore_label)
    given = as_array(points)
    if given.ndim != 2 or given.shape[1] == 0:
        raise ValueError(f"points must have shape (N, D), not {tuple(given.shape)}")
    if kind(given) not in "fiu":
        raise TypeError(f"points must be real numbers, not {given.dtype}")
    length, dimension = given.shape
    edges = per_axis("size", size, dimension).astype(np.float64)
    if (edges <= 0).any():
        raise ValueError(f"size must be positive, not {size!r}")
    corner = None if origin is None else per_axis("origin", origin, dimension)
    features = _per_point("features", features, given)
    labels = _per_point("labels", labels, given)

    backend, points = _prepare(given.detach() if is_tensor(given) else given)
    kept = None
    if drop_nan and len(finite := backend.finite_rows(points)) < length:
        kept = finite
        points = backend.take(points, finite)
    try:
        cells = backend.floor_cells(points, edges, corner)
    except ValueError as error:
        if kept is None:
            raise
        raise ValueError(f"{error}, counting only the {len(kept)} points that drop_nan kept") from None
    index, inverse, counts = groups = backend.unique(cells)
    coordinates = backend.take(cells, index)
    del cells
    if features is not None:
        features = like(_reduce_features(features, kept, groups, feature_reduction), features)
    if labels is not None:
        labels = like(_reduce_labels(labels, kept, groups, label_reduction, ignore_label, num_classes), labels)
    if kept is not None:
        index = kept[index]
        inverse = backend.spread(inverse, kept, length)
    return Voxels(
        coordinates=like(coordinates, given),
        features=features,
        labels=labels,
        index=like(index, given),
        inverse=like(inverse, given),
        counts=like(counts, given),
        size=tuple(edges.tolist()),
        origin=(0.0,) * dimension if corner is None else tuple(corner.tolist()),
    )


def per_axis(name: str, value: ArrayLike, dimension: int) -> np.ndarray:
    array = to_numpy(value)
    if array.dtype.kind not in "fiu" or array.shape not in ((), (1,), (dimension,)):
        raise ValueError(f"{name} must be a number, or one for each of the {dimension} axes, not {value!r}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, not {value!r}")
    return np.full(dimension, array, np.float64 if array.dtype.kind == "f" else np.int64)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _per_point(name: str, values: Array, points: Array) -> Array:
    if values is None:
        return None
    if isinstance(values, list | tuple):
        values = like(np.asarray(values), points)
    values = as_array(values)
    if values.ndim == 0 or len(values) != len(points):
        raise ValueError(
            f"{name} must have a row for each of the {len(points)} points, not shape {tuple(values.shape)}"
        )
    if is_tensor(values) and is_tensor(points) and values.device != points.device:
        raise ValueError(f"{name} are on {values.device} but points are on {points.device}")
    return values


def _prepare(values: Array) -> tuple[ModuleType, Array]:
    """The module that works on `values`, and `values` in the form that it takes."""
    if needs_torch(values) and str(values.dtype) != "torch.uint64":
        return importlib.import_module("._on_device", __package__), values
    return _on_host, to_numpy(values)


def _as_columns(values: Array, kept: Array) -> tuple[ModuleType, Array]:
    backend, values = _prepare(values)
    if kept is not None:
        values = backend.take(values, like(kept, values))
    return backend, values.reshape(len(values), math.prod(values.shape[1:]))


def _reduce_features(features: Array, kept: Array, groups: tuple[Array, ...], reduction: str) -> Array:
    backend, columns = _as_columns(features, kept)
    index, inverse, counts = (like(part, columns) for part in groups)
    if reduction == "first":
        reduced = backend.take(columns, index)
    elif kind(columns) in "biuf":
        reduced = backend.reduce_features(columns, index, inverse, counts, reduction)
    else:
        raise TypeError(f"features of type {features.dtype} have no {reduction}")
    return reduced.reshape(len(index), *features.shape[1:])


def _reduce_labels(
    labels: Array, kept: Array, groups: tuple[Array, ...], reduction: str, ignore_label: int, num_classes: int | None
) -> Array:
    if 0 in labels.shape[1:] or (reduction == "first" and _are_given(labels) is None):
        return _reduce_features(labels, kept, groups, "first")
    backend, columns = _as_columns(labels, kept)
    if reduction in ("ignore", "histogram") and kind(columns) not in "biuf":
        raise TypeError(f"label_reduction={reduction!r} needs numeric labels, not {labels.dtype}")
    index, inverse = (like(part, columns) for part in groups[:2])
    if reduction == "histogram":
        if columns.shape[1] != 1:
            raise ValueError(f"a histogram needs one label for each point, not shape {tuple(labels.shape)}")
        return _histogram(backend, columns[:, 0], inverse, len(index), ignore_label, num_classes)
    parts = [_one_label_each(backend, column, index, inverse, reduction, ignore_label) for column in columns.T]
    joined = parts[0] if len(parts) == 1 else concatenate([part[:, None] for part in parts], 1)
    return joined.reshape(len(index), *labels.shape[1:])


def _are_given(labels: Array) -> Array:
    """Which labels are not NaN, None or empty text, which is how tables say "no label". None if all are."""
    if kind(labels) == "f":
        given = labels == labels
    elif kind(labels) in "SU":
        given = labels != labels.dtype.type()
    elif kind(labels) == "O":
        given = np.vectorize(lambda v: v is not None and not (isinstance(v, float) and math.isnan(v)), [bool])(labels)
    else:
        return None
    return None if given.all() else given


def _one_label_each(
    backend: ModuleType, labels: Array, index: Array, inverse: Array, reduction: str, ignore_label: int
) -> Array:
    def reduce(labels: Array, index: Array, inverse: Array) -> Array:
        if reduction == "first":
            return backend.take(labels, index)
        choose = backend.majority_labels if reduction == "majority" else backend.agreed_labels
        return choose(labels, index, inverse, ignore_label)

    if (given := _are_given(labels)) is None:
        return reduce(labels, index, inverse)
    # A voxel with no labelled point keeps what it gets here: NaN, or ignore_label, as NaN agrees with nothing.
    result = reduce(labels, index, inverse) if reduction == "ignore" else labels[index]
    voxels = inverse[given]
    first, renumbered, _ = backend.unique(voxels[:, None] if is_tensor(voxels) else voxels.astype(np.int32)[:, None])
    result[voxels[first]] = reduce(labels[given], first, renumbered)
    return result


def _histogram(
    backend: ModuleType, labels: Array, inverse: Array, voxels: int, ignore_label: int, classes: int | None
) -> Array:
    if is_tensor(labels) and kind(labels) != "f":
        labels = labels.long()  # torch would wrap ignore_label into a narrow type
    counted = (labels != ignore_label) & (labels == labels)
    if not counted.all():
        labels = labels[counted]
        inverse = inverse[counted]
    if kind(labels) == "f" and (labels % 1 != 0).any():
        raise ValueError("a histogram needs labels that are whole numbers")
    low, high = (int(labels.min()), int(labels.max())) if len(labels) else (0, -1)
    if low < 0:
        raise ValueError(f"a histogram has no place for the label {low}; pass ignore_label={low} to leave it out")
    if classes is not None and high >= classes:
        raise ValueError(f"the label {high} does not fit a histogram of num_classes={classes}")
    return backend.histogram(labels, inverse, voxels, high + 1 if classes is None else classes)
