"""Short runs of standard operators that the translations share. All hold for empty tensors too."""

from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike
from onnxscript import opset18

OPSET = 18  # The first whose scatters take a minimum or a maximum.
# Typed loosely: while torch's exporter records, its operators take and return graph values, and Python numbers too.
op: Any = opset18
Value: TypeAlias = Any
BOOL = ir.DataType.BOOL
INT32 = ir.DataType.INT32
INT64 = ir.DataType.INT64
FLOAT = ir.DataType.FLOAT
DOUBLE = ir.DataType.DOUBLE


def constant(values: ArrayLike, dtype: ir.DataType = INT64) -> Value:
    return op.Constant(value=ir.tensor(np.asarray(values, dtype.numpy())))


def cast(values: Value, dtype: ir.DataType) -> Value:
    return values if values.dtype == dtype else op.Cast(values, to=dtype)


def length(values: Value, axis: int = 0) -> Value:
    """The extent of an axis, as a tensor of one number."""
    return op.Shape(values, start=axis, end=axis + 1)


def shape_of(*extents: Value | int) -> Value:
    return op.Concat(*(constant([extent]) if isinstance(extent, int) else extent for extent in extents), axis=0)


def reshape(values: Value, *extents: Value | int) -> Value:
    return op.Reshape(values, shape_of(*extents), allowzero=1)


def flat(values: Value) -> Value:
    return op.Reshape(values, constant([-1]))


def column(values: Value) -> Value:
    return op.Unsqueeze(values, constant([1]))


def full(shape: Value, value: float, dtype: ir.DataType = INT64) -> Value:
    return op.ConstantOfShape(shape, value=ir.tensor(np.asarray([value], dtype.numpy())))


def arange(count: Value) -> Value:
    return op.Range(constant(0), op.Squeeze(count), constant(1))


def part(values: Value, start: Value | int, end: Value | int = 2**62, axis: int = 0) -> Value:
    start, end = (constant([bound]) if isinstance(bound, int) else bound for bound in (start, end))
    return op.Slice(values, start, end, constant([axis]))


def at(values: Value, place: int, axis: int = 0) -> Value:
    return op.Gather(values, constant(place), axis=axis)


def pick(values: Value, places: Value) -> Value:
    """``values[places]`` where both are flat. `Gather` is several times slower at single numbers."""
    return op.GatherElements(values, places)


def count_each(targets: Value, outputs: Value) -> Value:
    """How often each of the numbers below `outputs` occurs among the flat targets."""
    return op.ScatterElements(full(outputs, 0), targets, full(length(targets), 1), reduction="add")


def true_places(mask: Value) -> Value:
    return flat(op.NonZero(mask))


def sorting(keys: Value) -> Value:
    """The order that sorts flat keys. `TopK` is defined to be stable."""
    return op.TopK(keys, length(keys), axis=0, largest=0)[1]


def count_true(mask: Value, axis: int) -> Value:
    return op.ReduceSum(op.Cast(mask, to=INT32), constant([axis]), keepdims=0)


def with_zero_row(features: Value, dtype: ir.DataType) -> Value:
    """The rows, and one of zeros for the index -1 to read."""
    return op.Concat(features, full(shape_of(1, length(features, 1)), 0, dtype), axis=0)


def wide(dtype: ir.DataType) -> ir.DataType:
    """The type in which features of this type are reduced."""
    if dtype.is_floating_point():
        return dtype if dtype == DOUBLE else FLOAT
    return INT64


def checked(values: Value, condition: Value, message: str) -> Value:
    """`values`, unless the single boolean is false: then the run fails at a node whose name has the message.

    ONNX has no assertion, but it does define an index out of range as an error.
    """
    zero = op.Gather(constant([0]), flat(op.Cast(op.Not(condition), to=INT64)))
    zero.producer().meta["check"] = message
    return op.Reshape(values, op.Add(op.Shape(values), zero), allowzero=1)
