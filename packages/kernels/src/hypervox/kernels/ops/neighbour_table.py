"""The neighbours of one set in another, as a table."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._backends import load_backend
from .._registry import define
from .._values import CellSet
from ._cells import SETS, checked_backend
from .sort_order import cell_set


def _run(*inputs: Any) -> Tensor:
    *search, backend = inputs
    return load_backend(backend).neighbour_table(*search)


def _fake(source: Tensor, source_order: Tensor, target: Tensor, target_order: Tensor, *others: Any) -> Tensor:
    offsets, scale, _backend = others
    return target.new_empty(target.shape[0], len(offsets) // len(scale))


operator = define(f"neighbour_table({SETS}, str backend) -> Tensor", _run, _fake)


def neighbour_table(source: CellSet, target: CellSet, offsets: Sequence[int], scale: Sequence[int]) -> Tensor:
    """Return the int32 `(M, K)` table of the row of ``target[i] + offsets[k] * scale`` in `source`, or -1.

    `offsets` is flat, with `D` numbers per offset. The source's cells are distinct; the target's may repeat.
    """
    backend = checked_backend(source, target, offsets, scale)
    return operator(*source, *target, offsets, scale, backend)


def lookup(source: CellSet, queries: Tensor) -> Tensor:
    """Return the int32 row of each of `(M, 1 + D)` queries in `source`, or -1."""
    dimension = source.cells.shape[1] - 1
    return neighbour_table(source, cell_set(queries), (0,) * dimension, (1,) * dimension)[:, 0]
