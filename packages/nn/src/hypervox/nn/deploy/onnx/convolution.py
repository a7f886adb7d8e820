"""Convolution as a gather, a product and a scatter for each tap.

A tap names each output row at most once, which onnxruntime's `ScatterND` needs: it races where indices repeat.
"""

from collections.abc import Sequence

import onnx_ir as ir

from .nodes import (
    INT32,
    Value,
    at,
    cast,
    column,
    constant,
    full,
    length,
    op,
    pick,
    reshape,
    shape_of,
    true_places,
    wide,
    with_zero_row,
)
from .search import by_tap

# Rows this narrow are gathered for all taps at once, absent or not, since a tap's own product would be all overhead.
_WIDEST_GATHERED_WHOLE = 4


def _pairs(table: Value, tap: int) -> tuple[Value, Value]:
    """The source rows of a tap, and its target rows as a column. The layers that share a map share these."""
    known = table.meta.setdefault("pairs", {})
    if tap not in known:
        entries = at(by_tap(table), tap)
        targets = true_places(op.GreaterOrEqual(entries, constant(0, INT32)))
        known[tap] = pick(entries, targets), column(targets)
    return known[tap]


def _summed(
    features: Value, weight: Value, shape: Sequence[int], table: Value, mirrored: bool, dtype: ir.DataType
) -> Value:
    volume, _, outputs = shape

    def product(rows: Value, tap: int) -> Value:
        return op.MatMul(rows, at(weight, volume - 1 - tap if mirrored else tap))

    centre = table.meta.get("centre")
    out = full(shape_of(length(table), outputs), 0, dtype) if centre is None else product(features, centre)
    for tap in range(volume):
        if tap != centre:
            sources, targets = _pairs(table, tap)
            out = op.ScatterND(out, targets, product(op.Gather(features, sources), tap), reduction="add")
            out.producer().meta["has_distinct_indices"] = True
    return out


def convolution(
    features: Value,
    weight: Value,
    bias: Value | None,
    residual: Value | None,
    relu: bool,
    parts: Sequence[Value],
    mirrored: bool,
    reverse_parts: Sequence[Value],
    reverse_mirrored: bool,
    backend: str,
) -> Value:
    volume, inputs, outputs = weight.shape
    dtype = wide(features.dtype)
    rows = cast(features, dtype)
    matrices = cast(weight, dtype)
    if not parts:
        out = op.MatMul(rows, at(matrices, 0))
    elif inputs <= _WIDEST_GATHERED_WHOLE and not mirrored:
        gathered = reshape(op.Gather(with_zero_row(rows, dtype), parts[0]), length(parts[0]), volume * inputs)
        out = op.MatMul(gathered, reshape(matrices, volume * inputs, outputs))
    else:
        out = _summed(rows, matrices, weight.shape, parts[0], mirrored, dtype)
    for term in (bias, residual):
        out = out if term is None else op.Add(out, cast(term, dtype))
    out = op.Relu(out) if relu else out
    return out if dtype == features.dtype else op.Cast(out, to=features.dtype)
