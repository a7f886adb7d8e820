"""Vertical columns of voxels, by which features find a point's surroundings."""

import torch
from torch import Tensor

from hypervox import kernels

# A column itself, and then the eight round it.
_AROUND = [step for x in (0, -1, 1) for y in (0, -1, 1) for step in (x, y)]


class Columns:
    """The `M` square columns of `side` voxels that hold points. Each is merged from the rows of a finer level.

    Attributes:
        side: A power of two.
        of_row: The column of each finer column or, in the finest level, of each point.
        of_point: `(N,)`: the column of each point.
        is_present: `(9, M)`: which of the column itself and of its eight neighbours hold points.
    """

    def __init__(self, cells: Tensor, side: int = 1, row_of_point: Tensor | None = None) -> None:
        """`cells` are int32 `(rows, 3)`: the sample, and x and y in columns of `side`. None is negative."""
        self.side = side
        found, _, self.of_row = kernels.unique(cells)
        self.of_point = self.of_row if row_of_point is None else self.of_row.index_select(0, row_of_point)
        self._cells = found.cells
        neighbours = kernels.neighbour_table(found, found, _AROUND, (1, 1)).T.contiguous()
        self.is_present = neighbours >= 0
        self._neighbours = torch.where(self.is_present, neighbours, neighbours[:1]).flatten()

    def widened(self, side: int) -> "Columns":
        ratio = self._cells.new_tensor([1, side // self.side, side // self.side])
        return Columns(self._cells.div(ratio, rounding_mode="trunc"), side, self.of_point)

    def around(self, values: Tensor) -> Tensor:
        """`(M,)` to `(9, M)`: each column's value, and its neighbours'. An absent neighbour gets the column's own."""
        return values.index_select(0, self._neighbours).view_as(self.is_present)

    def at_points(self, values: Tensor) -> Tensor:
        """`(M,)` to `(N,)`: the value of each point's column."""
        return values.index_select(0, self.of_point)

    def least_of_rows(self, values: Tensor) -> Tensor:
        """`(M,)`: the least of the values of each column's finer rows."""
        return values.new_full(self._cells.shape[:1], torch.inf).scatter_reduce(0, self.of_row, values, "amin")

    def sum_of_points(self, values: Tensor) -> Tensor:
        """`(N,)` to `(M,)`: the sum over each column's points, in their order."""
        return values.new_zeros(self._cells.shape[:1]).scatter_reduce(0, self.of_point, values, "sum")


def column_levels(cells: Tensor, sides: tuple[int, ...]) -> dict[int, Columns]:
    """Columns by their side, from 1 upwards. `cells` are the points' int32 `(N, 3)` sample, x and y."""
    levels = [Columns(cells)]
    for side in sides:
        levels.append(levels[-1].widened(side))
    return {columns.side: columns for columns in levels}


def sum_of_nine(values: Tensor) -> Tensor:
    """`(9, M)` to `(1, M)`, in a fixed order. That of `Tensor.sum` depends on `M`, and so on the block."""
    first, second, third = values.chunk(3)
    first, second, third = (first + second).add_(third).chunk(3)
    return (first + second).add_(third)
