"""The functions of `_on_host` in plain torch calls, which keep a tensor's device and gradient.

They never see uint64, which no type that torch computes with can hold.
"""

import numpy as np
import torch
from torch import Tensor

from ._arrays import is_bare, signed_view, widened


def _widest_float(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.device.type == "mps" else torch.float64


def finite_rows(points: Tensor) -> Tensor:
    return widened(points).isfinite().all(dim=1).nonzero()[:, 0]


def floor_cells(points: Tensor, size: np.ndarray, origin: np.ndarray | None) -> Tensor:
    given = points = points.detach()
    if points.is_floating_point():
        points = points if points.dtype == torch.float64 else points.float()
    elif origin is not None and origin.dtype.kind == "i":
        points = (points.long() - torch.tensor(origin, device=points.device)).to(_widest_float(points))
        origin = None
    else:
        points = points.to(_widest_float(points))
    if origin is not None:
        points = points - points.new_tensor(origin)
    # The divisor is a tensor on the device because CUDA multiplies by the reciprocal of a scalar.
    cells = (points / points.new_tensor(size)).floor_()
    bad = ~((cells >= -(2.0**31)) & (cells < 2.0**31)).all(dim=1)
    if bad.any():
        row = int(bad.nonzero()[0])
        raise ValueError(f"row {row}, {given[row].tolist()}, is NaN, infinite or outside the int32 range of cells")
    return cells.to(torch.int32).contiguous()


def unique(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    rows = torch.arange(len(cells), device=cells.device)
    if len(cells) == 0:
        return rows, rows.clone(), rows.clone()
    # Sorting one int64 key is much cheaper than unique(dim=0). Keys are renumbered when the next axis would not fit.
    lows, highs = torch.stack(cells.aminmax(dim=0)).tolist()
    key = torch.zeros_like(rows)
    span = 1
    for axis, (low, high) in enumerate(zip(lows, highs, strict=True)):
        extent = high - low + 1
        if span * extent >= 2**63:
            key = key.unique(return_inverse=True)[1]
            span = len(cells)
        key = key * extent + (cells[:, axis].long() - low)
        span = span * extent
    _, inverse, counts = key.unique(return_inverse=True, return_counts=True)
    index, order = torch.full_like(counts, len(cells)).scatter_reduce_(0, inverse, rows, "amin").sort()
    rank = torch.empty_like(order).scatter_(0, order, rows[: len(order)])
    return index, rank[inverse], counts[order]


def take(values: Tensor, rows: Tensor) -> Tensor:
    return signed_view(values)[rows].view(values.dtype) if is_bare(values) else values[rows]


def spread(values: Tensor, rows: Tensor, length: int) -> Tensor:
    return values.new_full((length,), -1).index_copy_(0, rows, values)


def reduce_features(values: Tensor, index: Tensor, inverse: Tensor, counts: Tensor, reduction: str) -> Tensor:
    shape = (len(index), values.shape[1])
    dtype = values.dtype
    if reduction in ("min", "max") or dtype == torch.bool:
        source = values if values.is_floating_point() else values.long()
        rows = inverse[:, None].expand_as(source)
        operation = "amin" if reduction == "min" else "amax"
        # Starting from a member would count it twice when the gradient is shared among equal values.
        start = source.new_full(shape, torch.nan if values.is_floating_point() else 0)
        return start.scatter_reduce(0, rows, source, operation, include_self=False).to(dtype)
    wide = _widest_float(values)
    total = values.new_zeros(shape, dtype=wide).index_add(0, inverse, values.to(wide))
    if values.is_floating_point():
        if reduction == "mean":
            return (total / counts[:, None]).to(dtype)
        return total.to(torch.promote_types(dtype, torch.float32))
    if reduction == "mean":
        return (total / counts[:, None]).to(torch.float32 if dtype.itemsize <= 2 else wide)
    exact = values.new_zeros(shape, dtype=torch.int64).index_add_(0, inverse, values.long())
    if dtype.itemsize == 8 and ((total - exact).abs() > 2.0**62).any():
        raise ValueError("a voxel's sum of features overflows int64")
    return exact


def agreed_labels(labels: Tensor, index: Tensor, inverse: Tensor, ignore_label: int) -> Tensor:
    given = labels.dtype
    labels = widened(labels)
    first = labels[index]
    disputed = torch.zeros_like(first, dtype=torch.bool).index_fill_(0, inverse[labels != first[inverse]], True)
    wider = (torch.float32, torch.float64) if first.is_floating_point() else (torch.int16, torch.int32, torch.int64)
    for dtype in (given, *wider):
        is_wider = dtype == given or dtype.itemsize > given.itemsize
        if is_wider and dtype != torch.bool and torch.tensor(ignore_label).to(dtype).item() == ignore_label:
            break
    return widened(first.to(dtype)).masked_fill(disputed, ignore_label).to(dtype)


def majority_labels(labels: Tensor, index: Tensor, inverse: Tensor, ignore_label: int) -> Tensor:
    if len(labels) == 0:
        return labels.clone()
    values, rank = widened(labels.detach()).unique(return_inverse=True)
    pairs, tally = (inverse * len(values) + rank).unique(return_counts=True)
    voxel = pairs // len(values)
    rank = pairs % len(values)
    ignored = ((values if values.is_floating_point() else values.long()) == ignore_label) & (values.dtype != torch.bool)
    score = (tally * ~ignored[rank] + 1) * len(values) - 1 - rank
    best = torch.zeros_like(index).scatter_reduce_(0, voxel, score, "amax")
    return values[len(values) - 1 - best % len(values)].to(labels.dtype)


def histogram(labels: Tensor, inverse: Tensor, voxels: int, classes: int) -> Tensor:
    return torch.bincount(inverse * classes + labels.long(), minlength=voxels * classes).reshape(voxels, classes)
