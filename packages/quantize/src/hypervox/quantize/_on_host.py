"""Cells and per-voxel reductions for NumPy arrays. Single-threaded, and so safe after a fork."""

import numpy as np

from hypervox import coords

# Rows converted at a time: whole-array temporaries cost more in page faults than the arithmetic does.
_BLOCK = 1 << 14


def finite_rows(points: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isfinite(points).all(axis=1))


def _fit_int64(unsigned: np.ndarray) -> bool:
    return int(unsigned.max(initial=0)) < 2**63


def floor_cells(points: np.ndarray, size: np.ndarray, origin: np.ndarray | None) -> np.ndarray:
    if points.dtype.kind == "f":
        points = points.astype(np.float32 if points.itemsize <= 4 else np.float64, copy=False)
    elif origin is not None and origin.dtype.kind == "i" and (points.dtype.kind == "i" or _fit_int64(points)):
        # Subtract first: float64 would round large time stamps.
        points = (points.astype(np.int64) - origin).astype(np.float64)
        origin = None
    else:
        points = points.astype(np.float64)
    return coords.floor_cells(points, size, origin)


def unique(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    index, inverse, counts = coords.unique(cells)
    return index, inverse, counts


def take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # np.take is the faster, but copies an input that is not contiguous.
    return np.take(values, rows, axis=0) if values.flags.c_contiguous else values[rows]


def spread(values: np.ndarray, rows: np.ndarray, length: int) -> np.ndarray:
    out = np.full(length, -1, np.int64)
    out[rows] = values
    return out


def _accumulate(operation: np.ufunc, out: np.ndarray, values: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """Fold the rows of `values` into `out`. `ufunc.at` is quick only on one axis and one type."""
    with np.errstate(invalid="ignore"):
        for start in range(0, len(values), _BLOCK):
            block = values[start : start + _BLOCK].astype(out.dtype, copy=False)
            rows = inverse[start : start + _BLOCK]
            for column in range(values.shape[1]):
                operation.at(out[:, column], rows, block[:, column])
    return out


def reduce_features(
    values: np.ndarray, index: np.ndarray, inverse: np.ndarray, counts: np.ndarray, reduction: str
) -> np.ndarray:
    """Reduce `(N, C)` values to `(M, C)`."""
    dtype = values.dtype.newbyteorder("=")
    if reduction in ("min", "max") or dtype.kind == "b":
        operation = np.minimum if reduction == "min" else np.maximum
        return _accumulate(operation, take(values, index).astype(dtype, copy=False), values, inverse)
    shape = (len(index), values.shape[1])
    if reduction == "sum" and dtype.kind in "iu":
        total = _accumulate(np.add, np.zeros(shape, dtype if dtype.itemsize == 8 else np.int64), values, inverse)
        if dtype.itemsize == 8:
            estimate = _accumulate(np.add, np.zeros(shape), values, inverse)
            if (np.abs(estimate - total) > 2.0**62).any():
                raise ValueError(f"a voxel's sum of features overflows {dtype}")
        return total
    total = _accumulate(np.add, np.zeros(shape, np.promote_types(dtype, np.float64)), values, inverse)
    if reduction == "mean":
        total /= counts[:, None]
    keeps_type = reduction == "mean" and dtype.kind == "f"
    return total.astype(dtype if keeps_type else np.promote_types(dtype, np.float32), copy=False)


def _disputed(labels: np.ndarray, first: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    disputed = np.zeros(len(first), bool)
    for start in range(0, len(labels), _BLOCK):
        rows = inverse[start : start + _BLOCK]
        disputed[rows[labels[start : start + _BLOCK] != first[rows]]] = True
    return disputed


def agreed_labels(labels: np.ndarray, index: np.ndarray, inverse: np.ndarray, ignore_label: int) -> np.ndarray:
    first = labels[index]
    disputed = _disputed(labels, first, inverse)
    for dtype in (first.dtype, np.dtype(np.int16), np.dtype(np.int32), np.dtype(np.int64)):
        if first.dtype.kind == "f" and dtype.kind != "f":
            dtype = np.promote_types(first.dtype, dtype)
        with np.errstate(over="ignore"):
            holds = np.array(ignore_label).astype(dtype).item() == ignore_label
        if holds and dtype.kind != "b" and (np.can_cast(first.dtype, dtype) or dtype == np.int64):
            break
    if first.dtype.kind == "u" and dtype.kind == "i" and int(first.max(initial=0)) > np.iinfo(dtype).max:
        raise ValueError(f"no integer type holds both the label {first.max()} and ignore_label={ignore_label}")
    first = first.astype(dtype, copy=False)
    first[disputed] = ignore_label
    return first


def majority_labels(labels: np.ndarray, index: np.ndarray, inverse: np.ndarray, ignore_label: int) -> np.ndarray:
    winners = labels[index]
    # Most voxels are unanimous, so only the others' points vote.
    voters = np.flatnonzero(_disputed(labels, winners, inverse)[inverse])
    votes = labels[voters]
    if votes.dtype.kind in "iuf":
        counted = votes != ignore_label
        voters = voters[counted]
        votes = votes[counted]
    if len(voters) == 0:
        return winners
    pairs = np.empty((len(voters), 2), np.int32)
    pairs[:, 0] = inverse[voters]
    fits = votes.dtype.kind in "iu" and int(votes.min()) >= -(2**31) and int(votes.max()) < 2**31
    pairs[:, 1] = votes if fits else np.unique(votes, return_inverse=True)[1]
    first, _, tally = coords.unique(pairs)
    voxel, rank = take(pairs, first).T
    # One number orders the candidates: more votes first, then the smaller label.
    score = (tally << 32) - rank
    best = np.zeros(len(winners), np.int64)
    np.maximum.at(best, voxel, score)
    won = score == best[voxel]
    winners[voxel[won]] = votes[first[won]]
    return winners


def histogram(labels: np.ndarray, inverse: np.ndarray, voxels: int, classes: int) -> np.ndarray:
    cells = inverse * classes + labels.astype(np.int64, copy=False)
    return np.bincount(cells, minlength=voxels * classes).reshape(voxels, classes).astype(np.int64, copy=False)
