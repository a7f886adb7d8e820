"""A set's cells as sequences along one axis."""

from typing import NamedTuple

import torch
from torch import Tensor

from hypervox import kernels

from .cells import Cells
from .curves import check_extent


class Timelines(NamedTuple):
    """The cells that differ on one axis alone, packed as in torch's `PackedSequence`.

    The first cells of all lines come first, longest line first, then the second cells of those with one, and so on.

    Attributes:
        order: int32 `(N,)`: the rows in that order.
        places: int32 `(N,)`: the place of each row in that order.
        counts: How many lines have a first cell, a second and so on.
        gaps: float32 `(N,)`, in that order: the steps since the line's cell before, or 0 for its first.
    """

    order: Tensor
    places: Tensor
    counts: list[int]
    gaps: Tensor


def _scattered(values: Tensor, places: Tensor) -> Tensor:
    return torch.empty_like(values).scatter_(0, places, values)


def _timelines(cells: Cells, axis: int) -> Timelines:
    columns = [column for column in range(1 + cells.dimension) if column != 1 + axis]
    keys = cells.coordinates[:, [*columns, 1 + axis]]
    by_line = kernels.cell_set(keys).order.long()
    keys = keys[by_line]
    turns = torch.arange(cells.rows, device=by_line.device)
    opens = (keys[:, :-1] != keys.roll(1, 0)[:, :-1]).any(1) | (turns == 0)
    lines = opens.cumsum(0) - 1
    ranks = turns - turns[opens][lines]  # Each cell's place within its line.
    counts = torch.bincount(ranks)
    longest_first = torch.bincount(lines).argsort(descending=True, stable=True).argsort()
    packed = (counts.cumsum(0) - counts)[ranks] + longest_first[lines]
    times = keys[:, -1].long()
    gaps = (times - times.roll(1)).masked_fill(opens, 0).float() / cells.spacing[axis]
    order = _scattered(by_line.int(), packed)
    return Timelines(order, _scattered(packed.int(), by_line), counts.tolist(), _scattered(gaps, packed))


def timelines(cells: Cells, axis: int = 0) -> Timelines:
    """The lines of a set along one of its spatial axes, for recurrent layers. They are cached on the set.

    >>> lines = timelines(Cells(torch.tensor([[0, 4, 1], [0, 0, 0], [0, 1, 1]])))
    >>> lines.order.tolist(), lines.counts, lines.gaps.tolist()
    ([2, 1, 0], [2, 1], [0.0, 0.0, 3.0])
    """
    check_extent(cells)
    if not -cells.dimension <= axis < cells.dimension:
        raise ValueError(f"there is no axis {axis} among {cells.dimension}")
    return cells.cached(("timelines", axis % cells.dimension), lambda: _timelines(cells, axis % cells.dimension))
