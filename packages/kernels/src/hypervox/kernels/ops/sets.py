"""The operators that make sets of cells. Coordinates are int32 `(N, 1 + D)`, batch first."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._backends import backend_for, load_backend, on_backend
from .._registry import define, is_eager, profiled
from .._values import CellSet
from ..reference.sets import within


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


def _in_sorted_order(cells: Tensor) -> CellSet:
    return CellSet(cells, torch.arange(cells.shape[0], dtype=torch.int32, device=cells.device))


def _fake_set(cells: Tensor, *_: object) -> Tensor:
    return cells.new_empty(torch.library.get_ctx().new_dynamic_size(), cells.shape[1])


def _fake_order(cells: Tensor, *_: object) -> Tensor:
    return cells.new_empty(cells.shape[0])


def _fake_unique(cells: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    distinct = _fake_set(cells)
    return distinct, _fake_order(distinct), _fake_order(distinct).long(), _fake_order(cells).long()


def _fake_stride(cells: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return _fake_set(cells), _fake_order(cells).long()


_sort_order = define("sort_order(Tensor cells, str backend) -> Tensor", on_backend("sort_order"), _fake_order)
_unique = define(
    "unique(Tensor cells, str backend) -> (Tensor, Tensor, Tensor, Tensor)", on_backend("unique"), _fake_unique
)
_stride = define(
    "stride(Tensor cells, int[] step, str backend) -> (Tensor, Tensor)", on_backend("stride"), _fake_stride
)
_generate = define(
    "generate(Tensor cells, int[] offsets, int[] scale, int[] step, str backend) -> Tensor",
    on_backend("generate"),
    _fake_set,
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


def generate(
    cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], box: Tensor | None = None
) -> CellSet:
    """Return the distinct ``cell + offset * scale`` that are multiples of `step`, sorted.

    `offsets` is flat, with `D` numbers per offset; `scale` and `step` have one per axis. With an int64 `(2, D)` `box`,
    only the cells with ``box[0] <= cell < box[1]`` are returned.
    """
    check_offsets(cells, offsets, scale)
    _check_step(cells, step)
    backend = backend_for(cells.device)
    if box is None:
        return _in_sorted_order(_generate(cells, offsets, scale, step, backend))
    if box.shape != (2, len(step)) or box.dtype != torch.int64 or box.device != cells.device:
        found = f"{box.dtype} of {tuple(box.shape)} on {box.device}"
        raise ValueError(f"the box must be int64 of the shape (2, {len(step)}) on {cells.device}, not {found}")
    if not is_eager(cells, box):
        return _in_sorted_order(within(_generate(cells, offsets, scale, step, backend), box))
    # The back end drops cells before it counts them, so a GPU is waited for once and not twice.
    with profiled("generate"):
        return _in_sorted_order(load_backend(backend).generate(cells, offsets, scale, step, box))
