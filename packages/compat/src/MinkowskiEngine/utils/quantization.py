"""Points to voxels, in the containers that MinkowskiEngine returns."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hypervox.quantize import voxelize
from MinkowskiEngineBackend._C import quantize_np

Array = Any


def sparse_quantize(
    coordinates: Array,
    features: Array = None,
    labels: Array = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Any = None,
    device: torch.device | str = "cpu",
) -> Any:
    """Keep the first of the `(N, D)` points in each cell ``floor(coordinates / quantization_size)``.

    Returns the int32 cells, then whichever were given or asked for of the features, the labels, each cell's first
    point and each point's cell; or, with `return_maps_only`, the first points and perhaps the points' cells. One result
    comes alone. A cell whose `(N,)` or `(N, 1)` labels disagree gets `ignore_label`.

    Features and labels keep their container, and tensors of integer labels become int64. Cells and maps are tensors,
    except that NumPy points with labels give NumPy arrays. A `device` other than the CPU moves every tensor there.

    >>> cells, labels = sparse_quantize(np.array([[0.1], [0.2], [1.5]]), labels=np.array([3, 4, 5]))
    >>> cells.tolist(), labels.tolist()
    ([[0], [1]], [-100, 5])
    """
    if torch.device(device).type != "cpu":
        coordinates = torch.as_tensor(coordinates, device=device)
    if isinstance(coordinates, Tensor):
        features, labels = (v.to(coordinates.device) if isinstance(v, Tensor) else v for v in (features, labels))
    if labels is not None and np.shape(labels)[1:] == (1,):
        labels = (labels if isinstance(labels, Tensor) else np.asarray(labels))[:, 0]
    voxels = voxelize(
        coordinates,
        1 if quantization_size is None else quantization_size,
        features,
        labels,
        feature_reduction="first",
        label_reduction="ignore",
        ignore_label=ignore_label,
    )
    cells, index, inverse = voxels.coordinates, voxels.index, voxels.inverse
    if labels is None:
        cells, index, inverse = map(torch.as_tensor, (cells, index, inverse))
    if return_maps_only:
        return (index, inverse) if return_inverse else index
    labels = voxels.labels
    if isinstance(labels, Tensor) and not labels.is_floating_point():
        labels = labels.long()
    parts = cells, voxels.features, labels, index if return_index else None, inverse if return_inverse else None
    found = tuple(part for part in parts if part is not None)
    return found if len(found) > 1 else cells


def quantize(coords: Array) -> tuple[Array, Array]:
    """The first row of each distinct cell and the cell of each row, in the container of `coords`."""
    return quantize_np(coords)


def quantize_label(coords: Array, labels: Array, ignore_label: int) -> tuple[Array, Array, Array]:
    """`quantize`, then each cell's label, or `ignore_label` where its rows disagree."""
    _, merged, index, inverse = sparse_quantize(coords, None, labels, ignore_label, True, True)
    return index, inverse, merged


def unique_coordinate_map(coordinates: Tensor, tensor_stride: Any = 1) -> tuple[Tensor, Tensor]:
    """`quantize` for batched coordinates. The tensor stride has no bearing on which rows are equal."""
    return quantize(coordinates)


def _columns(arr: Array) -> np.ndarray:
    rows = np.asarray(arr)
    if rows.ndim != 2:
        raise ValueError(f"a hash takes rows of shape (N, D), not {rows.shape}")
    # Through int64, since a negative float has no defined value as an unsigned integer.
    return rows.T.astype(np.int64)


def fnv_hash_vec(arr: Array) -> np.ndarray:
    """The 64-bit FNV-1 hash of each row of integers, one value to a step."""
    columns = _columns(arr).view(np.uint64)
    keys = np.full(columns.shape[1], 0xCBF29CE484222325, np.uint64)
    for column in columns:
        keys = (keys * np.uint64(0x100000001B3)) ^ column
    return keys


def ravel_hash_vec(arr: Array) -> np.ndarray:
    """The place of each row of integers in their bounding box, the last axis fastest."""
    columns = _columns(arr)
    keys = np.zeros(columns.shape[1], np.uint64)
    if not len(keys):
        return keys
    columns = (columns - columns.min(1, keepdims=True)).view(np.uint64)
    extents = [int(column.max()) + 1 for column in columns]
    if math.prod(extents) >= 2**64:
        raise ValueError(f"a box of extent {extents} has too many cells for 64-bit keys; use fnv_hash_vec")
    for column, extent in zip(columns, extents, strict=True):
        keys = keys * np.uint64(extent) + column
    return keys
