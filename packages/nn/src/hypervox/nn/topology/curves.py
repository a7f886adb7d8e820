"""Orders of a set's cells along space-filling curves."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from hypervox import kernels

from .cells import Cells
from .coordinates import uploaded
from .runs import sample_bounds

Curve: TypeAlias = Literal["morton", "hilbert"]


def check_extent(cells: Cells) -> None:
    if 0 in cells.spacing:
        raise ValueError("the result of global pooling has no extent to order or to cut up")


def _steps_from_corner(cells: Cells) -> Tensor:
    """The int64 `(N, D)` cells, in steps from the least corner of their own sample."""
    places = cells.coordinates[:, 1:].long()
    starts = sample_bounds(cells)[0].long()
    owners = starts.scatter(0, cells.cell_set.order.long(), starts)  # A sample's start serves as its number.
    corners = torch.full_like(places, 2**31).scatter_reduce(0, owners[:, None].expand_as(places), places, "amin")
    return (places - corners.index_select(0, owners)) // uploaded(list(cells.spacing), places)


def _order(cells: Cells, curve: Curve, axes: tuple[int, ...]) -> Tensor:
    steps = cells.cached("steps from corner", lambda: _steps_from_corner(cells))
    columns = [cells.coordinates[:, 0].long(), *(steps[:, axis] for axis in axes)]
    return kernels.curve_order(torch.stack(columns, 1), curve)


def curve_order(cells: Cells, curve: Curve = "hilbert", axes: Sequence[int] | None = None) -> Tensor:
    """The int32 rows of a set, by ascending sample and then along a curve. It is cached on the set.

    The curve counts in cells of the set's spacing, from the least corner of each sample. `axes` is a permutation of the
    spatial axes, which gives another curve of the same kind; Morton's varies slowest along the first.

    >>> square = Cells(torch.tensor([[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]]))
    >>> curve_order(square, "morton").tolist(), curve_order(square, "hilbert").tolist()
    ([0, 1, 2, 3], [0, 2, 3, 1])
    """
    check_extent(cells)
    order = tuple(range(cells.dimension) if axes is None else axes)
    if sorted(order) != list(range(cells.dimension)):
        raise ValueError(f"axes must hold each of 0 to {cells.dimension - 1} once, not {list(order)}")
    return cells.cached(("curve", curve, order), lambda: _order(cells, curve, order))
