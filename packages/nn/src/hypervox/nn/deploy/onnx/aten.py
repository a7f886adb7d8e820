"""Torch's own operators, where its exporter's translations fail on rows of points."""

import math
from collections.abc import Sequence

from .nodes import BOOL, INT64, Value, arange, at, cast, constant, count_each, flat, full, length, op, reshape, wide
from .sets import groups_of


def unique_dim(
    values: Value, dim: int, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> list[Value]:
    """By sorting, since onnxruntime has no `Unique` for int32, the type of coordinates."""
    dim %= len(values.shape)
    others = [axis for axis in range(len(values.shape)) if axis != dim]
    if not all(isinstance(values.shape[axis], int) for axis in others):
        raise NotImplementedError("unique along one axis needs the other axes to have fixed sizes")
    width = math.prod(values.shape[axis] for axis in others)
    columns = reshape(op.Transpose(cast(values, wide(values.dtype)), perm=[*others, dim]), width, length(values, dim))
    first_rows, groups = groups_of([at(columns, place) for place in range(width)])
    return [op.Gather(values, first_rows, axis=dim), groups, count_each(groups, length(first_rows))]


def unique(
    values: Value, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> list[Value]:
    first_rows, groups = groups_of([flat(cast(values, wide(values.dtype)))])
    inverse = op.Reshape(groups, op.Shape(values), allowzero=1)
    return [op.Gather(flat(values), first_rows), inverse, count_each(groups, length(first_rows))]


def scatter_reduce(start: Value, dim: int, index: Value, terms: Value, reduce: str, include_self: bool = True) -> Value:
    """The exporter's own gives a group's last value for its mean."""
    dtype = wide(start.dtype)
    greatest = 2**63 - 1 if dtype == INT64 else math.inf
    reduction, neutral = {
        "sum": ("add", 0),
        "mean": ("add", 0),
        "prod": ("mul", 1),
        "amin": ("min", greatest),
        "amax": ("max", -greatest - 1),
    }[reduce]
    counts = full(op.Shape(start), int(include_self))
    counts = op.ScatterElements(counts, index, full(op.Shape(index), 1), axis=dim, reduction="add")
    out = cast(start, dtype)
    if not include_self:
        out = op.Where(op.Greater(counts, constant(0)), constant(neutral, dtype), out)
    out = op.ScatterElements(out, index, cast(terms, dtype), axis=dim, reduction=reduction)
    if reduce == "mean":
        divisor = op.Cast(op.Max(counts, constant(1)), to=dtype)
        if dtype == INT64:  # Torch rounds down, and `Div` towards zero.
            out = op.Sub(out, op.Mod(out, divisor))
        out = op.Div(out, divisor)
    return op.Cast(out, to=start.dtype)


def repeat_interleave(values: Value, repeats: int, dim: int | None = None, output_size: int | None = None) -> Value:
    """The exporter's own cannot infer its shape when there are no rows."""
    axis = 0 if dim is None else dim % len(values.shape)
    values = flat(values) if dim is None else values
    places = op.Div(arange(op.Mul(length(values, axis), repeats)), repeats)
    return op.Gather(values, places, axis=axis)


def any_true(values: Value, dim: int | Sequence[int] | None = None, keepdim: bool = False) -> Value:
    """The exporter's own is true of no values."""
    axes = None if dim is None else flat(constant(dim))
    return op.Cast(op.ReduceSum(op.Cast(cast(values, BOOL), to=INT64), axes, keepdims=keepdim), to=BOOL)
