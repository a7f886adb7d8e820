"""Attention, as a loop over tiles of queries. A tile reads only the keys that its ranges span, which bounds memory."""

import math
from typing import TypeVar, Union

from onnxscript import graph, onnx_types, script

from .nodes import INT32, INT64, Value, arange, cast, constant, full, length, op, part, reshape, shape_of, wide

_TILE = 64
# onnxscript logs an error for any other way to write this.
_Real = TypeVar("_Real", bound=Union[onnx_types.FLOAT, onnx_types.DOUBLE])  # noqa: UP007
_Bounds = onnx_types.INT32[...]  # type: ignore[misc, type-arg]


@script(default_opset=op)
def _attend_by_tile(queries: _Real, starts: _Bounds, ends: _Bounds, keys: _Real, values: _Real, masked: _Real) -> _Real:
    """`queries` is `(tiles, H, T, C)`, the ranges `(tiles, T, 1)`, `keys` `(H, C, M)` and `values` `(H, M, V)`."""

    @graph()
    def attend(query, start, end):  # type: ignore[no-untyped-def]
        first = op.Cast(op.ReduceMin(start, keepdims=0), to=INT64)
        one = op.Constant(value_int=1)  # A bare number would leave a CastLike, of which onnxruntime warns.
        last = op.Max(op.Cast(op.ReduceMax(end, keepdims=0), to=INT64), first + one)
        others = op.Cast(op.Range(first, last, one), to=INT32)
        low = op.Unsqueeze(first, [0])
        high = op.Unsqueeze(last, [0])
        scores = op.MatMul(query, op.Slice(keys, low, high, [2]))
        attends = op.And(others >= start, others < end)
        return op.MatMul(op.Softmax(op.Where(attends, scores, masked), axis=2), op.Slice(values, low, high, [1]))

    return op.Scan(queries, starts, ends, body=attend, num_scan_inputs=3)


def _by_position(rows: Value, order: Value | None) -> Value:
    return rows if order is None else op.Gather(rows, order)


def _extended(rows: Value, count: Value, value: Value) -> Value:
    """The rows, and `count` more that hold `value`."""
    return op.Pad(rows, shape_of(0, count), value, constant([0]))


def attention(
    query: Value,
    key: Value,
    value: Value,
    starts: Value,
    ends: Value,
    query_order: Value | None,
    key_order: Value | None,
    seed: Value | None,
    scale: float,
    dropout: float,
    backend: str,
) -> list[Value]:
    """The second result is left empty, since only gradients need it."""
    if dropout:
        raise NotImplementedError("attention with dropout has no translation to ONNX")
    dtype = wide(query.dtype)
    zero = constant(0, dtype)
    rows = length(query)
    heads = length(query, 1)
    # An empty range is made one that widens no tile's. A tile with no other reads one more key, which is all zeros.
    key_count = op.Cast(op.Squeeze(length(key)), to=INT32)
    starts = op.Max(starts, constant(0, INT32))
    ends = op.Min(ends, key_count)
    has_keys = op.Less(starts, ends)
    starts = op.Where(has_keys, starts, key_count)
    ends = op.Where(has_keys, ends, constant(0, INT32))
    keys, values = (_extended(_by_position(cast(x, dtype), key_order), constant([1]), zero) for x in (key, value))

    # A masked weight is 0, but 0 times NaN is NaN. So a value that is not finite spoils its key instead.
    spoilt = op.Sub(values, values)
    keys = op.Add(keys, op.ReduceSum(spoilt, constant([2])))
    values = op.Where(op.Equal(spoilt, zero), values, zero)

    tiles = op.Add(op.Div(rows, constant(_TILE)), constant(1))  # A scan needs at least one.
    padded_rows = op.Mul(tiles, constant(_TILE))
    padding = op.Sub(padded_rows, rows)
    queries = _extended(op.Mul(_by_position(cast(query, dtype), query_order), constant(scale, dtype)), padding, zero)
    found = _attend_by_tile(
        op.Transpose(reshape(queries, tiles, _TILE, heads, length(query, 2)), perm=[0, 2, 1, 3]),
        reshape(_extended(starts, padding, key_count), tiles, _TILE, 1),
        reshape(_extended(ends, padding, constant(0, INT32)), tiles, _TILE, 1),
        op.Transpose(keys, perm=[1, 2, 0]),
        op.Transpose(values, perm=[1, 0, 2]),
        constant(-math.inf, dtype),
    )
    found = part(reshape(op.Transpose(found, perm=[0, 2, 1, 3]), padded_rows, heads, length(value, 2)), 0, rows)
    found = op.Where(reshape(has_keys, rows, 1, 1), found, zero)
    if query_order is not None:
        found = op.Gather(found, op.ScatterElements(full(rows, 0), query_order, arange(rows)))
    return [op.Cast(found, to=query.dtype), full(shape_of(heads, 0), 0, dtype)]
