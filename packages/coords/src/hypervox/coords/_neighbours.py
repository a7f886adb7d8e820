"""Finding cells, and their neighbours, in a set."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_cells, as_int32, as_offsets


class NeighbourPairs(NamedTuple):
    """The result of `neighbour_pairs`.

    Targets are taken in sorted order, in blocks. The pairs of block `b` and offset `k` run from ``starts[b * K + k]``
    to the next start. Pair `p` joins the source row ``sources[p]`` to the target row ``order[ranks[p]]``.
    """

    order: NDArray[np.int32]
    starts: NDArray[np.int64]
    sources: NDArray[np.int32]
    ranks: NDArray[np.int32]


def _sorted_set(cells: ArrayLike, order: ArrayLike | None, name: str) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    array = as_cells(cells, name)
    return array, _native.sort_order(array) if order is None else as_int32(order, "orders")


def neighbour_table(
    source: ArrayLike,
    target: ArrayLike,
    offsets: ArrayLike,
    *,
    source_order: ArrayLike | None = None,
    target_order: ArrayLike | None = None,
    threads: int = 1,
) -> NDArray[np.int32]:
    """Return the `(M, K)` table whose entry `[i, k]` is the row of ``target[i] + offsets[k]`` in `source`, or -1.

    `source` is `(N, D)` and distinct, `target` is `(M, D)` and `offsets` is `(K, D)`. Pass a set's `sort_order` to
    save sorting it again.

    >>> neighbour_table([[7], [8]], [[8]], [[-1], [0], [1]]).tolist()
    [[0, 1, -1]]
    """
    sources, targets = _sorted_set(source, source_order, "source"), _sorted_set(target, target_order, "target")
    return _native.neighbour_table(*sources, *targets, as_offsets(offsets, targets[0].shape[1]), threads)


def neighbour_pairs(
    source: ArrayLike,
    target: ArrayLike,
    offsets: ArrayLike,
    *,
    block_rows: int = 1024,
    source_order: ArrayLike | None = None,
    target_order: ArrayLike | None = None,
    threads: int = 1,
) -> NeighbourPairs:
    """List the entries of `neighbour_table` that are present, by block of `block_rows` sorted targets and by offset."""
    sources, targets = _sorted_set(source, source_order, "source"), _sorted_set(target, target_order, "target")
    moves = as_offsets(offsets, targets[0].shape[1])
    return NeighbourPairs(targets[1], *_native.neighbour_pairs(*sources, *targets, moves, block_rows, threads))


def lookup(cells: ArrayLike, queries: ArrayLike) -> NDArray[np.int32]:
    """Return the row of each of `(M, D)` queries among distinct `(N, D)` cells, or -1."""
    array = as_cells(queries, "queries")
    return neighbour_table(cells, array, np.zeros((1, array.shape[1]), np.int64))[:, 0]
