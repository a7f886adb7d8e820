"""The order along a space-filling curve, by loops over as many levels as the cells fill. Cells are int64 `(D, N)`."""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnxscript import onnx_types, script

from .nodes import BOOL, DOUBLE, INT64, Value, at, constant, flat, full, length, op, shape_of
from .sets import sort_order

_Whole = onnx_types.INT64[...]  # type: ignore[misc, type-arg]
_POWERS = 2 ** np.arange(32)


@script(default_opset=op)
def _mirror_and_swap(steps: _Whole, count: _Whole, bit_of_turn: _Whole, axis_of_turn: _Whole, axes: _Whole) -> _Whole:
    """The first half of Skilling's method, in `count` turns. `axes` is the column of the axes' numbers."""
    for turn in range(count):  # type: ignore[call-overload]
        bit = op.Gather(bit_of_turn, turn)
        axis = op.Gather(axis_of_turn, turn)
        own = op.Gather(steps, axis)
        below = bit - op.Constant(value_int=1)
        mirrored = op.Cast(op.Cast(op.BitwiseAnd(own, bit), to=BOOL), to=INT64) * below
        swapped = op.BitwiseAnd(op.BitwiseXor(op.Gather(steps, 0), own), op.BitwiseXor(mirrored, below))
        steps = op.BitwiseXor(steps, op.Cast(axes == axis, to=INT64) * swapped)
        steps = op.BitwiseXor(steps, op.Cast(axes == op.Constant(value_int=0), to=INT64) * (mirrored + swapped))
    return steps


@script(default_opset=op)
def _interleave(words: _Whole, steps: _Whole, bits: _Whole, powers: _Whole, worths: _Whole) -> _Whole:
    for level in range(bits):  # type: ignore[call-overload]
        digits = op.Cast(op.Cast(op.BitwiseAnd(steps, op.Gather(powers, level)), to=BOOL), to=INT64)
        words = words + op.MatMul(op.Gather(worths, level), digits)
    return words


def _hilbert(steps: Value, bits: Value, dimension: int) -> Value:
    axes = np.arange(dimension)
    steps = op.Gather(steps, op.Mod(op.Add(constant(axes), bits), constant(dimension)))
    # The levels run from the highest that is filled down to 1, and each takes the axes in turn.
    count = op.Mul(op.Sub(bits, constant(1)), constant(dimension))
    turns = op.Range(constant(0), count, constant(1))
    levels = op.Sub(op.Sub(bits, constant(1)), op.Div(turns, constant(dimension)))
    axis_of_turn = op.Mod(turns, constant(dimension))
    steps = _mirror_and_swap(steps, count, op.Gather(constant(_POWERS), levels), axis_of_turn, constant(axes[:, None]))
    rows = [at(steps, 0)]
    for axis in range(1, dimension):
        rows.append(op.BitwiseXor(at(steps, axis), rows[-1]))
    parity = op.Div(rows[-1], constant(2))
    for shift in (1, 2, 4, 8, 16):
        parity = op.BitwiseXor(parity, op.Div(parity, constant(2**shift)))
    return op.BitwiseXor(op.Concat(*(op.Unsqueeze(row, constant([0])) for row in rows), axis=0), parity)


def _worths(dimension: int) -> NDArray[np.int64]:
    """`(levels, words, axes)`: what each bit is worth among `D` words of 32 bits, the highest first."""
    level, word, axis = np.indices((32, dimension, dimension))
    place = level * dimension + dimension - 1 - axis
    return np.where(place // 32 == dimension - 1 - word, _POWERS[place % 32], 0)


def curve_order(samples: Value, steps: Value, hilbert: bool, backend: str) -> Value:
    dimension = steps.shape[1]
    steps = op.BitwiseAnd(op.Transpose(steps, perm=[1, 0]), constant(2**32 - 1))
    greatest = op.ReduceMax(op.Cast(op.Concat(flat(steps), constant([1]), axis=0), to=DOUBLE), keepdims=0)
    bits = op.ReduceSum(op.Cast(op.LessOrEqual(constant(_POWERS, DOUBLE), greatest), to=INT64), keepdims=0)
    if hilbert:
        steps = _hilbert(steps, bits, dimension)
    lowest = full(shape_of(dimension, length(samples)), -(2**31))  # The sort takes columns of the int32 range.
    words = _interleave(lowest, steps, bits, constant(_POWERS), constant(_worths(dimension)))
    keys = op.Transpose(op.Concat(op.Unsqueeze(op.Cast(samples, to=INT64), constant([0])), words, axis=0), perm=[1, 0])
    keys.dtype = INT64
    keys.shape = ir.Shape([None, 1 + dimension])
    return sort_order(keys, backend)
