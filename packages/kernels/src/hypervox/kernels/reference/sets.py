"""Sets of coordinates, by sorting."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._offsets import offset_rows, upload


def _sorting(cells: Tensor) -> Tensor:
    order = torch.arange(len(cells), device=cells.device)
    for column in reversed(cells.unbind(1)):
        order = order[column[order].argsort(stable=True)]
    return order


def sorted_groups(cells: Tensor) -> tuple[Tensor, Tensor]:
    """The first row of each distinct cell, in the cells' sorted order, and each row's place in that list."""
    order = _sorting(cells)
    opens_group = torch.ones_like(order, dtype=torch.bool)
    opens_group[1:] = (cells[order[1:]] != cells[order[:-1]]).any(1)
    return order[opens_group], torch.empty_like(order).scatter_(0, order, opens_group.cumsum(0) - 1)


def _narrow(cells: Tensor) -> Tensor:
    outside = cells != cells.int()
    if outside.any():
        raise ValueError(f"the new coordinate {int(cells[outside][0])} is outside the int32 range")
    return cells.int()


def sort_order(cells: Tensor) -> Tensor:
    return _sorting(cells).int()


def unique(cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    first_rows, groups = sorted_groups(cells)
    index, by_occurrence = first_rows.sort()
    order = by_occurrence.argsort()
    return cells[index].contiguous(), order.int(), index, order[groups]


def stride(cells: Tensor, step: Sequence[int]) -> tuple[Tensor, Tensor]:
    coarse = cells - cells % upload([1, *step], cells.device)
    first_rows, groups = sorted_groups(coarse)
    return _narrow(coarse[first_rows]).contiguous(), groups


def within(cells: Tensor, box: Tensor | None) -> Tensor:
    """The cells that lie in the box, if there is one."""
    if box is None:
        return cells
    inside = (cells[:, 1:] >= box[0]) & (cells[:, 1:] < box[1])
    return cells.index_select(0, inside.all(1).nonzero()[:, 0])


def generate(
    cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], box: Tensor | None = None
) -> Tensor:
    reached = (cells[:, None] + upload(offset_rows(offsets, scale), cells.device)).flatten(0, 1)
    aligned = reached[(reached % upload([1, *step], cells.device) == 0).all(1)]
    return within(_narrow(aligned[sorted_groups(aligned)[0]]).contiguous(), box)
