"""What the operators on coordinates share. Coordinates are int32 `(N, 1 + D)`, batch first."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._backends import backend_for
from .._values import CellSet

SETS = "Tensor source, Tensor source_order, Tensor target, Tensor target_order, int[] offsets, int[] scale"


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


def check_step(cells: Tensor, step: Sequence[int]) -> None:
    check_cells(cells)
    if len(step) != cells.shape[1] - 1 or min(step) < 1:
        raise ValueError(f"the stride must be {cells.shape[1] - 1} positive integers, not {list(step)}")


def fake_set(cells: Tensor) -> Tensor:
    return cells.new_empty(torch.library.get_ctx().new_dynamic_size(), cells.shape[1])


def in_sorted_order(cells: Tensor) -> CellSet:
    return CellSet(cells, torch.arange(cells.shape[0], dtype=torch.int32, device=cells.device))


def checked_backend(source: CellSet, target: CellSet, offsets: Sequence[int], scale: Sequence[int]) -> str:
    check_cells(source.cells)
    if source.cells.shape[1:] != target.cells.shape[1:]:
        raise ValueError(
            f"the sets differ in dimension: {tuple(source.cells.shape)} against {tuple(target.cells.shape)}"
        )
    if source.cells.device != target.cells.device:
        raise ValueError(f"the sets are on different devices: {source.cells.device} and {target.cells.device}")
    check_offsets(target.cells, offsets, scale)
    return backend_for(source.cells.device)
