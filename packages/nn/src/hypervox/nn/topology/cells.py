"""Sets of distinct cells."""

from typing import Any

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import CellSet

from .._arguments import PerAxis, per_axis
from .._checks import known_equal, require_rows
from .coordinates import as_cells, check_coordinates, floored, moved
from .sites import Sites


class Cells(Sites):
    """An immutable set of distinct cells, in the order of their features' rows.

    Args:
        coordinates: `(N, 1 + D)`, sample first. They are copied, and floats are floored. A cell that repeats is an
            error: see `distinct`. A `hypervox.kernels.CellSet` is taken as it is, unchecked.
        spacing: The distance between neighbouring cells, per axis. At 0 each cell is a whole sample.
    """

    def __init__(self, coordinates: Tensor | CellSet, spacing: PerAxis = 1) -> None:
        if not isinstance(coordinates, CellSet):
            check_coordinates(coordinates)
            rows, coordinates = coordinates.shape[0], kernels.unique(as_cells(coordinates))[0]
            require_rows(coordinates.cells.shape[0], rows, "a set needs distinct cells, but there are {} in {} rows")
        super().__init__(coordinates.cells)
        self._sorted = coordinates
        self.spacing = per_axis(spacing, self.dimension, "spacing", least=0)

    @staticmethod
    def distinct(coordinates: Tensor, spacing: PerAxis = 1) -> tuple["Cells", Tensor, Tensor]:
        """Return the cells in order of first occurrence, the first row of each, and each row's place, both int64."""
        check_coordinates(coordinates)
        cells, index, inverse = kernels.unique(as_cells(coordinates))
        return Cells(cells, spacing), index, inverse

    def select(self, mask: Tensor) -> tuple["Cells", Tensor]:
        """Return the cells where a boolean `(N,)` mask is true, in their order, and their int32 rows."""
        if mask.dim() != 1:
            raise ValueError(f"the mask must have one value for each row, not the shape {tuple(mask.shape)}")
        require_rows(mask.shape[0], self.rows, "a mask of {} values does not match {} rows")
        rows = mask.to(self.coordinates.device).nonzero()[:, 0].int()
        return Cells(kernels.cell_set(self.coordinates.index_select(0, rows)), self.spacing), rows

    def rows_of(self, other: "Cells") -> Tensor:
        """The int32 row, in this set, of each cell of `other`, or -1."""
        origin, unit = (0,) * self.dimension, (1,) * self.dimension
        return other.cached(
            "rows", lambda: kernels.neighbour_table(self._sorted, other._sorted, origin, unit)[:, 0], self
        )

    def parents_of(self, fine: Sites, size: tuple[int, ...] | None = None) -> Tensor:
        """The int32 row, in this set, of the block that holds each row of `fine`, or -1.

        A block starts at its cell, and is as large as this set's spacing unless `size` is given.
        """
        block = self.spacing if size is None else size
        return self.cached(
            ("parents", block), lambda: kernels.lookup(self._sorted, floored(fine.coordinates, block)), fine
        ).int()

    def children_in(self, fine: Sites, size: tuple[int, ...] | None = None) -> tuple[Tensor, Tensor]:
        """The rows of `fine` in each block, as the `index` and `starts` of `hypervox.kernels.gather_reduce`."""
        block = self.spacing if size is None else size
        return self.cached(("children", block), lambda: kernels.segments(self.parents_of(fine, block), self.rows), fine)

    def _know_parents(self, fine: Sites, parents: Tensor) -> None:
        """Keep what making this set gave for free."""
        self.cached(("parents", self.spacing), lambda: parents, fine)

    def to(self, device: torch.device) -> "Cells":
        """The same set on another device."""
        return Cells(CellSet(moved(self._sorted.cells, device), moved(self._sorted.order, device)), self.spacing)

    def pin_memory(self) -> "Cells":
        """The same set in pinned memory."""
        return Cells(CellSet(self._sorted.cells.pin_memory(), self._sorted.order.pin_memory()), self.spacing)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self._sorted, self.spacing)

    def __repr__(self) -> str:
        return f"Cells({self.rows} rows, spacing={self.spacing})"


def union(first: Cells, *others: Cells) -> Cells:
    """The cells of all the sets, in order of first occurrence. When eager, that is `first` if it has them all."""
    if any(other.spacing != first.spacing for other in others):
        spacings = [list(cells.spacing) for cells in (first, *others)]
        raise ValueError(f"sets of different strides cannot be merged: {spacings}")
    merged = Cells.distinct(torch.cat([cells.coordinates for cells in (first, *others)]), first.spacing)[0]
    return first if known_equal(merged.rows, first.rows) else merged


def sample_cells(coordinates: Tensor) -> Cells:
    """One cell of spacing 0 for each sample in int32 `(N, 1 + D)` coordinates, in ascending order."""
    samples, _ = kernels.stride(torch.nn.functional.pad(coordinates[:, :1], (0, 1)), (1,))
    return Cells(CellSet(torch.nn.functional.pad(samples.cells, (0, coordinates.shape[1] - 2)), samples.order), 0)
