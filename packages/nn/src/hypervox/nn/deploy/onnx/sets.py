"""Sets of coordinates, by sorting. Here cells are *axes*: a flat int64 value for each column."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .nodes import (
    INT32,
    INT64,
    Value,
    arange,
    at,
    checked,
    column,
    constant,
    length,
    op,
    part,
    pick,
    sorting,
    true_places,
)


def axes_of(cells: Value) -> list[Value]:
    columns = op.Cast(op.Transpose(cells, perm=[1, 0]), to=INT64)
    return [at(columns, axis) for axis in range(cells.shape[1])]


def moves_of(offsets: Sequence[int], scale: Sequence[int]) -> NDArray[np.int64]:
    """The scaled offsets as `(K, 1 + D)` rows, with 0 for the batch."""
    if max(map(abs, offsets)) * max(map(abs, scale)) > 2**40:
        raise ValueError("an offset times its dilation and stride is beyond 2**40")
    return np.pad(np.reshape(offsets, (-1, len(scale))) * np.asarray(scale, np.int64), ((0, 0), (1, 0)))


def taken(axes: Sequence[Value], rows: Value) -> list[Value]:
    return [pick(axis, rows) for axis in axes]


def is_int32(values: Value) -> Value:
    return op.And(op.GreaterOrEqual(values, constant(-(2**31))), op.Less(values, constant(2**31)))


def _words(axes: Sequence[Value]) -> list[Value]:
    """Two axes of the int32 range fill a word exactly, so no extent is too large."""
    words = list(axes[: len(axes) % 2])
    for high in range(len(words), len(axes), 2):
        words.append(op.Add(op.Mul(axes[high], constant(2**32)), op.Add(axes[high + 1], constant(2**31))))
    return words


def _sorting(words: Sequence[Value]) -> Value:
    order = sorting(words[-1])
    for word in reversed(words[:-1]):
        order = pick(order, sorting(pick(word, order)))
    return order


def sorted_groups(axes: Sequence[Value]) -> tuple[Value, Value]:
    """The first row of each distinct cell, in the cells' sorted order, and each row's place in that list."""
    return groups_of(_words(axes))


def groups_of(words: Sequence[Value]) -> tuple[Value, Value]:
    """`sorted_groups` for columns of any type that `TopK` takes."""
    order = _sorting(words)
    repeats = functools.reduce(op.And, (op.Equal(part(word, 1), part(word, 0, -1)) for word in taken(words, order)))
    opens_group = op.Concat(op.GreaterOrEqual(part(order, 0, 1), constant(0)), op.Not(repeats), axis=0)
    places = op.Sub(op.CumSum(op.Cast(opens_group, to=INT64), constant(0)), constant(1))
    return pick(order, true_places(opens_group)), op.ScatterElements(places, order, places)


def _fitting(axes: Sequence[Value]) -> list[Value]:
    outside = op.NonZero(op.Not(functools.reduce(op.And, map(is_int32, axes))))
    fits = op.Equal(op.Size(outside), constant(0))
    return [axes[0], *(checked(axis, fits, "a new coordinate is outside the int32 range") for axis in axes[1:])]


def _cells(axes: Sequence[Value]) -> Value:
    return op.Cast(op.Concat(*map(column, axes), axis=1), to=INT32)


def sort_order(cells: Value, backend: str) -> Value:
    return op.Cast(_sorting(_words(axes_of(cells))), to=INT32)


def unique(cells: Value, backend: str) -> list[Value]:
    first_rows, groups = sorted_groups(axes_of(cells))
    is_first = op.Equal(pick(first_rows, groups), arange(length(groups)))
    index = true_places(is_first)
    order = pick(op.CumSum(op.Cast(is_first, to=INT64), constant(0), exclusive=1), first_rows)
    return [op.Gather(cells, index), op.Cast(order, to=INT32), index, pick(order, groups)]


def stride(cells: Value, step: Sequence[int], backend: str) -> list[Value]:
    batch, *axes = axes_of(cells)
    floors = [op.Sub(axis, op.Mod(axis, constant(size))) for axis, size in zip(axes, step, strict=True)]
    coarse = _fitting([batch, *floors])
    first_rows, groups = sorted_groups(coarse)
    return [_cells(taken(coarse, first_rows)), groups]


def generate(cells: Value, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], backend: str) -> Value:
    axes = axes_of(cells)
    moves = moves_of(offsets, scale)
    aligned = [
        op.Equal(op.Mod(axis, constant(size)), constant(-move[:, None] % size))
        for axis, move, size in zip(axes[1:], moves.T[1:], step, strict=True)
    ]
    found = op.NonZero(functools.reduce(op.And, aligned))
    reached = _fitting(moved(axes, at(found, 1), moves, at(found, 0)))
    return _cells(taken(reached, sorted_groups(reached)[0]))


def moved(axes: Sequence[Value], rows: Value, moves: NDArray[np.int64], taps: Value) -> list[Value]:
    """``cells[rows] + moves[taps]``."""
    return [
        op.Add(axis, pick(constant(move), taps)) if move.any() else axis
        for axis, move in zip(taken(axes, rows), moves.T, strict=True)
    ]
