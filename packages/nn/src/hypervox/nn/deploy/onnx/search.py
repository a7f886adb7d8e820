"""Neighbour maps, by hashing. Sorting all the queries, or `Unique`, would take longer than the convolutions do.

The hash is linear, so a neighbour's is the cell's plus a constant. A bucket names one of its cells, which is compared
with the query. The few queries that fail there, in a bucket with further cells, are settled by a sort. So the result
is exact, and the graph has no loop.
"""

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
    column,
    constant,
    flat,
    full,
    length,
    op,
    part,
    pick,
    reshape,
    true_places,
)
from .sets import axes_of, is_int32, moved, moves_of, sorted_groups, taken

_BUCKETS_PER_CELL = 16
_PRIME = 2**31 - 1


def _hashed(axes: Sequence[Value], buckets: Value) -> Value:
    total = None
    for place, axis in enumerate(axes):
        term = op.Mul(axis, constant(pow(48271, place + 2, _PRIME)))
        total = op.Mod(term if total is None else op.Add(total, term), buckets)
    return total


def _sorted_lookup(source: Sequence[Value], rows: Value, queries: Sequence[Value]) -> Value:
    """Which of the source's `rows` holds each query, or -1."""
    joined = [op.Concat(own, asked, axis=0) for own, asked in zip(taken(source, rows), queries, strict=True)]
    first_rows, groups = sorted_groups(joined)
    count = length(rows)
    answers = op.Concat(rows, full(length(queries[0]), -1), axis=0)
    return pick(answers, pick(first_rows, part(groups, count)))


def _pairs(source: Sequence[Value], target: Sequence[Value], moves: NDArray[np.int64]) -> list[Value]:
    """The tap, the target row and the source row of each pair."""
    rows = arange(length(source[0]))
    buckets = op.Add(op.Mul(length(rows), constant(_BUCKETS_PER_CELL)), constant(1))
    homes = _hashed(source, buckets)
    owners = op.ScatterElements(full(buckets, -1, INT32), homes, op.Cast(rows, to=INT32), reduction="max")
    displaced = true_places(op.Not(op.Equal(op.Cast(pick(owners, homes), to=INT64), rows)))
    is_shared = op.ScatterElements(
        full(buckets, 0, INT32), pick(homes, displaced), full(length(displaced), 1, INT32), reduction="max"
    )

    # Negative indices count from the end, so a hash less another needs no second remainder.
    own = _hashed(target, buckets)
    back = _hashed([op.Mod(constant(-move), buckets) for move in moves.T], buckets)
    probes = op.Sub(op.Cast(own, to=INT32), column(op.Cast(back, to=INT32)))
    is_taken = op.Reshape(
        pick(op.GreaterOrEqual(owners, constant(0, INT32)), flat(probes)), op.Shape(probes), allowzero=1
    )
    hits = op.NonZero(is_taken)
    taps = at(hits, 0)
    targets = at(hits, 1)

    places = op.Sub(pick(own, targets), pick(back, taps))
    wanted = moved(target, targets, moves, taps)
    sources = op.Cast(pick(owners, places), to=INT64)
    is_same = functools.reduce(op.And, map(op.Equal, taken(source, sources), wanted))
    again = true_places(op.And(op.Not(is_same), op.Greater(pick(is_shared, places), constant(0, INT32))))
    again = pick(again, true_places(functools.reduce(op.And, map(is_int32, taken(wanted, again)))))
    settled = _sorted_lookup(source, displaced, taken(wanted, again))
    sources = op.ScatterElements(op.Where(is_same, sources, constant(-1)), again, settled)
    return taken([taps, targets, sources], true_places(op.GreaterOrEqual(sources, constant(0))))


def _by_tap(source: Value, target: Value, moves: NDArray[np.int64]) -> Value:
    """The int32 `(K, M)` source row that each target row reads through each tap, or -1."""
    volume = len(moves)
    rows = length(target)
    axes = axes_of(source)
    if source is target and volume > 1 and np.array_equal(moves[::-1], -moves):
        # A tap's pairs, turned round, are those of its negative.
        taps, targets, sources = _pairs(axes, axes, moves[: volume // 2])
        lists = [[taps, targets, sources], [op.Sub(constant(volume - 1), taps), sources, targets]]
        if volume % 2:
            lists.append([full(rows, volume // 2), arange(rows), arange(rows)])
        taps, targets, sources = (op.Concat(*parts, axis=0) for parts in zip(*lists, strict=True))
    else:
        taps, targets, sources = _pairs(axes, axes if source is target else axes_of(target), moves)
    empty = full(op.Mul(rows, constant(volume)), -1, INT32)
    return reshape(
        op.ScatterElements(empty, op.Add(op.Mul(taps, rows), targets), op.Cast(sources, to=INT32)), volume, rows
    )


def neighbour_table(
    source: Value,
    source_order: Value,
    target: Value,
    target_order: Value,
    offsets: Sequence[int],
    scale: Sequence[int],
    backend: str,
) -> Value:
    moves = moves_of(offsets, scale)
    by_tap = _by_tap(source, target, moves)
    table = op.Transpose(by_tap, perm=[1, 0])
    table.meta["by_tap"] = by_tap
    if source is target:
        table.meta["centre"] = next((tap for tap, move in enumerate(moves) if not move.any()), None)
    return table


def kernel_map(
    source: Value,
    source_order: Value,
    target: Value,
    target_order: Value,
    offsets: Sequence[int],
    scale: Sequence[int],
    training: bool,
    backend: str,
) -> list[Value]:
    """The reference back end's three parts, of which a convolution's translation reads only the table."""
    table = neighbour_table(source, source_order, target, target_order, offsets, scale, backend)
    return [table, op.Identity(table), op.Identity(table)]


def by_tap(table: Value) -> Value:
    """The transpose of an `(M, K)` table, with -1 for every absent entry."""
    if "by_tap" not in table.meta:
        table.meta["by_tap"] = op.Max(op.Transpose(table, perm=[1, 0]), constant(-1, INT32))
    return table.meta["by_tap"]
