"""Operators that make sets of coordinates: int32 `(N, 1 + D)`, batch first."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ._backends import backend_for, load_backend
from ._registry import define


class CellSet(NamedTuple):
    """Coordinates in the order of their features' rows, and the int32 permutation that sorts them."""

    cells: Tensor
    order: Tensor


def check_cells(cells: Tensor) -> None:
    if cells.dtype != torch.int32:
        raise TypeError(f"coordinates must be int32, not {cells.dtype}")
    if cells.dim() != 2 or cells.shape[1] < 2:
        raise ValueError(f"coordinates must have the shape (rows, 1 + dimension), not {tuple(cells.shape)}")


def check_offsets(cells: Tensor, offsets: Sequence[int], scale: Sequence[int]) -> None:
    check_cells(cells)
    dimension = cells.shape[1] - 1
    if len(scale) != dimension or not offsets or len(offsets) % dimension:
        raise ValueError(
            f"{dimension}-dimensional coordinates need {dimension} scales and {dimension} numbers per offset, "
            f"not {len(scale)} scales and {len(offsets)} numbers"
        )


def _check_step(cells: Tensor, step: Sequence[int]) -> None:
    check_cells(cells)
    if len(step) != cells.shape[1] - 1 or min(step) < 1:
        raise ValueError(f"the stride must be {cells.shape[1] - 1} positive integers, not {list(step)}")


def _new_set(cells: Tensor) -> Tensor:
    return cells.new_empty(torch.library.get_ctx().new_dynamic_size(), cells.shape[1])


def _in_sorted_order(cells: Tensor) -> CellSet:
    return CellSet(cells, torch.arange(cells.shape[0], dtype=torch.int32, device=cells.device))


def _fake_unique(cells: Tensor, backend: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    distinct = _new_set(cells)
    index, inverse = (cells.new_empty(rows.shape[0], dtype=torch.int64) for rows in (distinct, cells))
    return distinct, cells.new_empty(distinct.shape[0]), index, inverse


_sort_order = define(
    "sort_order(Tensor cells, str backend) -> Tensor",
    lambda cells, backend: load_backend(backend).sort_order(cells),
    lambda cells, backend: cells.new_empty(cells.shape[0]),
)
_unique = define(
    "unique(Tensor cells, str backend) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda cells, backend: load_backend(backend).unique(cells),
    _fake_unique,
)
_stride = define(
    "stride(Tensor cells, int[] step, str backend) -> (Tensor, Tensor)",
    lambda cells, step, backend: load_backend(backend).stride(cells, step),
    lambda cells, step, backend: (_new_set(cells), cells.new_empty(cells.shape[0], dtype=torch.int64)),
)
_generate = define(
    "generate(Tensor cells, int[] offsets, int[] scale, int[] step, str backend) -> Tensor",
    lambda cells, offsets, scale, step, backend: load_backend(backend).generate(cells, offsets, scale, step),
    lambda cells, offsets, scale, step, backend: _new_set(cells),
)


def cell_set(cells: Tensor) -> CellSet:
    """Pair `(N, 1 + D)` int32 coordinates, as they are, with the stable permutation that sorts them."""
    check_cells(cells)
    return CellSet(cells, _sort_order(cells, backend_for(cells.device)))


def unique(cells: Tensor) -> tuple[CellSet, Tensor, Tensor]:
    """Return the distinct coordinates in order of first occurrence, the first row of each, and each row's place."""
    check_cells(cells)
    distinct, order, index, inverse = _unique(cells, backend_for(cells.device))
    return CellSet(distinct, order), index, inverse


def stride(cells: Tensor, step: Sequence[int]) -> tuple[CellSet, Tensor]:
    """Return the distinct ``floor(cells / step) * step``, sorted, and each row's place among them."""
    _check_step(cells, step)
    coarse, parents = _stride(cells, step, backend_for(cells.device))
    return _in_sorted_order(coarse), parents


def generate(cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int]) -> CellSet:
    """Return the distinct ``cell + offset * scale`` that are multiples of `step`, sorted.

    `offsets` is flat, with `D` numbers per offset; `scale` and `step` have one per axis.
    """
    check_offsets(cells, offsets, scale)
    _check_step(cells, step)
    return _in_sorted_order(_generate(cells, offsets, scale, step, backend_for(cells.device)))
