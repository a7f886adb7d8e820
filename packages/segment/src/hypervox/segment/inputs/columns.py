"""Vertical columns of voxels, by which features find a point's surroundings."""

import torch
from torch import Tensor

from hypervox import kernels

# A column itself, and then the eight round it.
STEPS = [(x, y) for x in (0, -1, 1) for y in (0, -1, 1)]
OPPOSITES = [STEPS.index((-x, -y)) for x, y in STEPS]


class Columns:
    """The `M` square columns of `side` voxels that hold points. Each is merged from the rows of a finer level.

    Attributes:
        side: A power of two.
        cells: int32 `(M, 3)`: the sample, and x and y in columns.
        first_row: The first finer row of each column.
        of_row: The column of each finer column or, in the finest level, of each point.
        of_point: `(N,)`: the column of each point, or of each voxel if the finest level was made of voxels.
        is_present: `(9, M)`: which of the column itself and of its eight neighbours hold points.
        neighbours: `(9, M)`: those nine columns. An absent one is the column itself.
    """

    def __init__(self, cells: Tensor, side: int = 1, row_of_point: Tensor | None = None) -> None:
        """`cells` are int32 `(rows, 3)`: the sample, and x and y in columns of `side`. None is negative."""
        self.side = side
        found, self.first_row, self.of_row = kernels.unique(cells)
        self.of_point = self.of_row if row_of_point is None else self.of_row.index_select(0, row_of_point)
        self.cells = found.cells
        neighbours = kernels.neighbour_table(
            found, found, [axis for step in STEPS for axis in step], (1, 1)
        ).T.contiguous()
        self.is_present = neighbours >= 0
        self.neighbours = torch.where(self.is_present, neighbours, neighbours[:1]).long()

    def widened(self, side: int) -> "Columns":
        return Columns(plan_cells(self.cells, side // self.side), side, self.of_point)

    def around(self, values: Tensor) -> Tensor:
        """`(M,)` to `(9, M)`: each column's value, and its neighbours'. An absent neighbour gets the column's own."""
        return values.index_select(0, self.neighbours.flatten()).view_as(self.is_present)

    def at_points(self, values: Tensor) -> Tensor:
        """`(M,)` to `(N,)`: the value of each point's column."""
        return values.index_select(0, self.of_point)

    def least_of_rows(self, values: Tensor) -> Tensor:
        """`(M,)`: the least of the values of each column's finer rows."""
        return values.new_full(self.cells.shape[:1], torch.inf).scatter_reduce(0, self.of_row, values, "amin")

    def sum_of_points(self, values: Tensor) -> Tensor:
        """`(N,)` to `(M,)`: the sum over each column's points, in their order."""
        return values.new_zeros(self.cells.shape[:1]).scatter_reduce(0, self.of_point, values, "sum")


def plan_cells(cells: Tensor, ratio: int) -> Tensor:
    """The sample, and x and y in columns that are `ratio` times as wide as the cells."""
    return cells[:, :3].div(cells.new_tensor([1, ratio, ratio]), rounding_mode="trunc")


def column_levels(cells: Tensor, sides: tuple[int, ...]) -> dict[int, Columns]:
    """Columns by their side, from 1 upwards. `cells` are the points' int32 `(N, 3)` sample, x and y."""
    levels = [Columns(cells)]
    for side in sides:
        levels.append(levels[-1].widened(side))
    return {columns.side: columns for columns in levels}


def sum_of_nine(values: Tensor) -> Tensor:
    """`(9, M)` to `(1, M)`, in a fixed order. That of `Tensor.sum` depends on `M`, and so on the block."""
    if torch.compiler.is_compiling():  # an exported file has no blocks, and is written in half the time
        return values.sum(0, keepdim=True)
    first, second, third = values.chunk(3)
    first, second, third = (first + second).add_(third).chunk(3)
    return (first + second).add_(third)
