"""The cell of each row, where several rows may share one."""

from typing import Literal

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.nn.topology import Cells, take_rows


class Placement:
    """An immutable copy of a tensor's indices, as a set of cells.

    Attributes:
        cells: The distinct cells, in order of first occurrence.
        coordinates: The cell of each row.
        may_repeat: False if rows and cells are known to be the same.
    """

    def __init__(self, cells: Cells, first: Tensor | None = None, places: Tensor | None = None) -> None:
        self.cells, self._first, self._places = cells, first, places
        self.may_repeat = places is not None
        self.coordinates = cells.coordinates if places is None else cells.coordinates.index_select(0, places)

    @staticmethod
    def of(indices: Tensor) -> "Placement":
        cells, first, places = Cells.distinct(indices)
        distinct = not torch.compiler.is_compiling() and cells.rows == indices.shape[0]
        return Placement(cells) if distinct else Placement(cells, first, places)

    def describes(self, indices: Tensor) -> bool:
        return indices.device == self.coordinates.device and torch.equal(indices, self.coordinates)

    def _int32(self, name: str, rows: Tensor | None) -> Tensor:
        def build() -> Tensor:
            if rows is None:
                return torch.arange(self.cells.rows, dtype=torch.int32, device=self.coordinates.device)
            return rows.int()

        return self.cells.cached(name, build)

    def first_rows(self) -> Tensor:
        """The first row of each cell."""
        return self._int32("first rows", self._first)

    def places(self) -> Tensor:
        """The place in `cells` of each row."""
        return self._int32("places of rows", self._places)

    def _segments(self) -> tuple[Tensor, Tensor]:
        return self.cells.cached("rows of cells", lambda: kernels.segments(self.places(), self.cells.rows))

    def merge(self, features: Tensor, how: Literal["sum", "max", "last"]) -> Tensor:
        """One row for each cell."""
        if not self.may_repeat:
            return features
        rows, starts = self._segments()
        if how == "last":
            return take_rows(features, rows.index_select(0, starts.narrow(0, 1, self.cells.rows) - 1))
        return kernels.gather_reduce(features, rows, starts, how)

    def repeat(self, features: Tensor) -> Tensor:
        """Give each row the features of its cell."""
        return take_rows(features, self.places()) if self.may_repeat else features
