"""Groups of rows that attend to one another: whole samples, windows in space, and patches along a curve."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hypervox import kernels

from .._arguments import PerAxis, per_axis
from .._checks import OTHER_ROWS, require_rows
from .cells import Cells
from .coordinates import uploaded
from .curves import Curve, check_extent, curve_order
from .runs import run_bounds, sample_bounds


class Groups(NamedTuple):
    """Row ``order[i]`` of a set attends to the rows ``order[starts[i]:ends[i]]``. All three are int32 `(N,)`."""

    order: Tensor
    starts: Tensor
    ends: Tensor

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, dropout: float = 0.0, *, scale: float | None = None
    ) -> Tensor:
        """`hypervox.kernels.attention` within each group, on `(N, heads, C)` tensors."""
        order, starts, ends = self
        for part in (query, key, value):
            require_rows(part.shape[0], order.shape[0], OTHER_ROWS)
        return kernels.attention(
            query, key, value, starts, ends, query_order=order, key_order=order, scale=scale, dropout=dropout
        )


def whole_samples(cells: Cells) -> Groups:
    """The cells of each sample as one group.

    >>> [part.tolist() for part in whole_samples(Cells(torch.tensor([[1, 0], [0, 5], [1, 2]])))]
    [[1, 0, 2], [0, 1, 1], [1, 3, 3]]
    """
    return Groups(cells.cell_set.order, *sample_bounds(cells))


def window_places(cells: Cells, size: PerAxis, shift: PerAxis = 0) -> tuple[Tensor, Tensor]:
    """The int64 `(N, D)` window of each cell, ``floor((cell / spacing + shift) / size)``, and its place in that."""
    check_extent(cells)
    places = cells.coordinates[:, 1:].long()
    sides = per_axis(size, cells.dimension, "size")
    moves = [move % side for move, side in zip(per_axis(shift, len(sides), "shift", -(2**31)), sides, strict=True)]
    steps = places // uploaded(list(cells.spacing), places) + uploaded(moves, places)
    return steps // uploaded(list(sides), places), steps % uploaded(list(sides), places)


def windows(cells: Cells, size: PerAxis, shift: PerAxis = 0) -> Groups:
    """The cells of each sample, in boxes `size` cells wide whose corners lie `shift` before the multiples of that.

    They are cached on the set.

    >>> line = Cells(torch.tensor([[0, 0], [0, 1], [0, 2], [0, 3]]))
    >>> windows(line, 2).starts.tolist(), windows(line, 2, shift=1).starts.tolist()
    ([0, 0, 2, 2], [0, 1, 1, 3])
    """

    def build() -> Groups:
        boxes = torch.cat([cells.coordinates[:, :1], window_places(cells, size, shift)[0].int()], 1)
        order = kernels.cell_set(boxes).order
        return Groups(order, *run_bounds(boxes.index_select(0, order)))

    name = per_axis(size, cells.dimension, "size"), per_axis(shift, cells.dimension, "shift", -(2**31))
    return cells.cached(("windows", *name), build)


def _patch_bounds(cells: Cells, length: int | Tensor) -> tuple[Tensor, Tensor]:
    first, last = sample_bounds(cells)
    places = torch.arange(cells.rows, dtype=torch.int32, device=first.device)
    starts = places - (places - first) % length
    ends = starts + (last - starts).clamp(max=length)
    return (ends - length).maximum(first), ends


def patches_along(cells: Cells, order: Tensor, size: int | Tensor) -> Groups:
    """The cells of each sample, cut into runs of `size` along an int32 `order` that is by ascending sample.

    A sample's last run borrows rows from the one before, to be as long. Those rows keep the results of their own run.
    A `size` that depends on the data is a positive int32 tensor with no axes, which is not read on the host.

    >>> line = Cells(torch.tensor([[0, 0], [0, 1], [0, 2]]))
    >>> [part.tolist() for part in patches_along(line, line.cell_set.order, 2)]
    [[0, 1, 2], [0, 0, 1], [2, 2, 3]]
    """
    if isinstance(size, Tensor):
        return Groups(order, *_patch_bounds(cells, size))
    length = min(per_axis(size, 1, "size")[0], 2**31 - 1)
    return Groups(order, *cells.cached(("patch bounds", length), lambda: _patch_bounds(cells, length)))


def patches(cells: Cells, size: int, curve: Curve = "hilbert", axes: Sequence[int] | None = None) -> Groups:
    """`patches_along` a set's `curve_order`. They are cached on the set."""
    order = curve_order(cells, curve, axes)
    name = ("patches", per_axis(size, 1, "size"), curve, None if axes is None else tuple(axes))
    return cells.cached(name, lambda: patches_along(cells, order, size))
