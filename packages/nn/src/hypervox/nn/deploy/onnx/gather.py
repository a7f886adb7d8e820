"""Reductions of listed rows. They add with `ScatterElements`: onnxruntime's `ScatterND` races where indices repeat."""

import functools

import onnx_ir as ir

from .nodes import (
    DOUBLE,
    INT32,
    INT64,
    Value,
    at,
    cast,
    column,
    constant,
    count_each,
    count_true,
    flat,
    full,
    length,
    op,
    part,
    pick,
    shape_of,
    sorting,
    true_places,
    wide,
    with_zero_row,
)
from .search import by_tap


def _extent(size: Value | int) -> Value:
    return constant([size]) if isinstance(size, int) else flat(size)


def _entries(index: Value, starts: Value | None) -> tuple[Value, Value, Value, Value]:
    """The flat position, input row and output row of each present entry, and the number of outputs."""
    entries = flat(index)
    is_present = op.GreaterOrEqual(entries, constant(0, INT32))
    if starts is None:
        positions = true_places(is_present)
        return positions, pick(entries, positions), op.Div(positions, length(index, 1)), length(index)
    outputs = op.Sub(length(starts), constant(1))
    opened = count_each(op.Cast(starts, to=INT64), op.Add(length(entries), constant(1)))
    owners = op.Sub(op.CumSum(part(opened, 0, -1), constant(0)), constant(1))
    is_owned = op.And(op.GreaterOrEqual(owners, constant(0)), op.Less(owners, outputs))
    positions = true_places(op.And(is_present, is_owned))
    return positions, pick(entries, positions), pick(owners, positions), outputs


def _scattered(start: Value, targets: Value, terms: Value, reduction: str) -> Value:
    return op.ScatterElements(start, op.Expand(column(targets), op.Shape(terms)), terms, reduction=reduction)


def _added(terms: Value, targets: Value, outputs: Value, dtype: ir.DataType) -> Value:
    """The sums of terms of that type. Floats give float64: a scatter adds one by one, and a group may have millions."""
    dtype = DOUBLE if dtype.is_floating_point() else dtype
    return _scattered(full(shape_of(outputs, length(terms, 1)), 0, dtype), targets, op.Cast(terms, to=dtype), "add")


def _weighted(terms: Value, weights: Value | None, positions: Value) -> Value:
    if weights is None:
        return terms
    if len(weights.shape) == 1:
        return op.Mul(terms, column(pick(weights, positions)))
    return op.Mul(terms, op.Gather(weights, op.Mod(positions, length(weights))))


def _taps(index: Value, starts: Value | None) -> range:
    """The columns of a table of known width. Reading whole rows column by column is far faster than a scatter."""
    return range(index.shape[1] if starts is None and isinstance(index.shape[1], int) else 0)


def _table_sum(rows: Value, weights: Value | None, index: Value, dtype: ir.DataType) -> Value:
    table = by_tap(index)
    padded = with_zero_row(rows, dtype)
    terms = (op.Gather(padded, at(table, tap)) for tap in _taps(index, None))
    if weights is not None and len(weights.shape) == 1:
        factors = op.Transpose(op.Reshape(weights, op.Shape(index), allowzero=1), perm=[1, 0])
        factors = op.Where(op.Less(table, constant(0, INT32)), constant(0, dtype), factors)
        terms = (op.Mul(term, column(at(factors, tap))) for tap, term in enumerate(terms))
    elif weights is not None:
        terms = (op.Mul(term, at(weights, tap)) for tap, term in enumerate(terms))
    return functools.reduce(op.Add, terms)


def gather_sum(
    features: Value, weights: Value | None, index: Value, starts: Value | None, mean: bool, backend: str
) -> Value:
    dtype = wide(features.dtype)
    rows = cast(features, dtype)
    if _taps(index, starts):
        out = _table_sum(rows, weights, index, dtype)
        counts = count_true(op.GreaterOrEqual(by_tap(index), constant(0, INT32)), 0)
    else:
        positions, sources, targets, outputs = _entries(index, starts)
        out = _added(_weighted(op.Gather(rows, sources), weights, positions), targets, outputs, dtype)
        counts = count_each(targets, outputs)
    if mean:
        out = op.Div(out, column(op.CastLike(op.Max(op.Cast(counts, to=INT64), constant(1)), out)))
    return op.Cast(out, to=features.dtype)


def gather_max(features: Value, index: Value, starts: Value | None, track: bool, backend: str) -> list[Value]:
    if track:
        raise NotImplementedError("a maximum that tracks its gradient has no translation to ONNX")
    dtype = wide(features.dtype)
    rows = cast(features, dtype)
    if taps := _taps(index, starts):
        # An absent entry repeats one that is present, or else reads the zeros.
        table = by_tap(index)
        padded = with_zero_row(rows, dtype)
        table = op.Where(op.Less(table, constant(0, INT32)), op.ReduceMax(table, constant([0])), table)
        out = functools.reduce(op.Max, (op.Gather(padded, at(table, tap)) for tap in taps))
    else:
        _, sources, targets, outputs = _entries(index, starts)
        # Each output starts from one of its own rows, or from zeros.
        first = op.ScatterElements(full(outputs, -1, INT32), targets, sources, reduction="max")
        terms = op.Gather(rows, sources)
        out = _scattered(op.Gather(with_zero_row(rows, dtype), first), targets, terms, "max")
        if dtype.is_floating_point():
            places = op.NonZero(op.IsNaN(terms))
            spoilt = op.Add(op.Mul(pick(targets, at(places, 0)), length(out, 1)), at(places, 1))
            nans = op.ScatterElements(flat(out), spoilt, full(length(spoilt), float("nan"), dtype), reduction="add")
            out = op.Reshape(nans, op.Shape(out), allowzero=1)
    return [op.Cast(out, to=features.dtype), full(shape_of(0, length(features, 1)), 0, INT32)]


def scatter_sum(
    features: Value,
    weights: Value | None,
    index: Value,
    starts: Value | None,
    chosen: Value | None,
    rows: Value | int,
    backend: str,
) -> Value:
    if chosen is not None:
        raise NotImplementedError("the gradient of a maximum has no translation to ONNX")
    dtype = wide(features.dtype)
    positions, sources, targets, _ = _entries(index, starts)
    terms = _weighted(op.Gather(cast(features, dtype), targets), weights, positions)
    return op.Cast(_added(terms, sources, _extent(rows), dtype), to=features.dtype)


def segments(groups: Value, count: Value | int, backend: str) -> list[Value]:
    rows = true_places(op.GreaterOrEqual(groups, constant(0, INT32)))
    members = op.Cast(pick(groups, rows), to=INT64)
    padding = full(op.Sub(length(groups), length(rows)), -1)
    index = op.Concat(pick(rows, sorting(members)), padding, axis=0)
    starts = op.CumSum(op.Concat(constant([0]), count_each(members, _extent(count)), axis=0), constant(0))
    return [op.Cast(index, to=INT32), op.Cast(starts, to=INT32)]
