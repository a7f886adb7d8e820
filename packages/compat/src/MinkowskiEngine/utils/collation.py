"""Samples to batches of tensors."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hypervox.quantize import batch_coordinates

Device = torch.device | str | None


def batched_coordinates(coords: Sequence[Any], dtype: torch.dtype = torch.int32, device: Device = None) -> Tensor:
    """Join `(N_i, D)` coordinates into `(sum N_i, 1 + D)`, with each sample's number first. Integers are floored.

    The result is on `device`, by default the CPU.
    """
    return torch.as_tensor(batch_coordinates(coords, floor=not dtype.is_floating_point)).to(device or "cpu", dtype)


def _joined(parts: Sequence[Any]) -> Tensor:
    tensors = [part if isinstance(part, Tensor) else torch.from_numpy(np.array(part, order="C")) for part in parts]
    return torch.cat(torch.atleast_1d(tensors))


def sparse_collate(
    coords: Sequence[Any],
    feats: Sequence[Any],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Device = None,
) -> tuple[Any, ...]:
    """`batched_coordinates`, the joined features, and the joined labels if any are given.

    `dtype` and `device` apply to the coordinates alone. Labels that are neither arrays nor tensors stay a list.
    """
    for name, parts in (("features", feats), ("labels", labels)):
        if parts is not None and len(parts) != len(coords):
            raise ValueError(f"{len(coords)} samples have coordinates, but {len(parts)} have {name}")
    for number, (cells, features) in enumerate(zip(coords, feats, strict=True)):
        if len(cells) != len(features):
            raise ValueError(f"sample {number} has {len(cells)} rows of coordinates but {len(features)} of features")
    batch = batched_coordinates(coords, dtype, device), _joined(feats)
    if labels is None:
        return batch
    return *batch, _joined(labels) if isinstance(labels[0], (Tensor, np.ndarray)) else list(labels)


def batch_sparse_collate(
    data: Sequence[Sequence[Any]], dtype: torch.dtype = torch.int32, device: Device = None
) -> tuple[Any, ...]:
    """`sparse_collate` of `(coordinates, features)` or `(coordinates, features, labels)` samples: a `collate_fn`."""
    if {len(sample) for sample in data} not in ({2}, {3}):
        raise ValueError("a batch needs samples that are all (coordinates, features) or all those and labels")
    coords, feats, *labels = zip(*data, strict=True)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """`batch_sparse_collate` of the leading samples that fit in `limit_numpoints` rows, and always of the first."""

    def __init__(self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Device = None) -> None:
        self.limit_numpoints = limit_numpoints
        self.dtype = dtype
        self.device = device

    def __call__(self, list_data: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        totals = itertools.accumulate(len(sample[0]) for sample in list_data)
        kept = max(sum(self.limit_numpoints <= 0 or total <= self.limit_numpoints for total in totals), 1)
        if kept < len(list_data):
            message = "kept %d of %d samples, as limit_numpoints is %d"
            logging.getLogger(__name__).warning(message, kept, len(list_data), self.limit_numpoints)
        return batch_sparse_collate(list_data[:kept], self.dtype, self.device)
