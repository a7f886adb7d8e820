"""Rows of features on a set of cells, where several rows may share a cell."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from hypervox import kernels

from .._arguments import PerAxis
from .._checks import OTHER_ROWS, known_equal, require, require_rows
from .cells import Cells
from .coordinates import uploaded
from .rows import take_rows


class Placement:
    """The cell of each row, for sparse tensors whose coordinates may repeat. It is immutable.

    A layer merges the rows of each cell, works on `cells`, and may then repeat its result for each row.

    Args:
        cells: The distinct cells.
        repeats: The first row of each cell, and the place in `cells` of each row. Without them, rows are cells.

    Attributes:
        coordinates: The int32 cell of each row.
        may_repeat: False if every row is known to have a cell of its own. A trace cannot know that of its input.

    >>> rows = Placement.of(torch.tensor([[0, 4], [0, 1], [0, 4]]))
    >>> rows.repeat(rows.merge(torch.tensor([[1.0], [2.0], [5.0]]), "sum")).tolist()
    [[6.0], [2.0], [6.0]]
    """

    def __init__(self, cells: Cells, repeats: tuple[Tensor, Tensor] | None = None) -> None:
        self.cells = cells
        self._repeats = repeats
        self.may_repeat = repeats is not None
        self.coordinates = cells.coordinates if repeats is None else cells.coordinates.index_select(0, repeats[1])

    @staticmethod
    def of(coordinates: Tensor, spacing: PerAxis = 1) -> "Placement":
        """The placement of `(N, 1 + D)` coordinates, which are copied. Its cells are in order of first occurrence."""
        cells, first, places = Cells.distinct(coordinates, spacing)
        return Placement(cells, None if known_equal(cells.rows, coordinates.shape[0]) else (first, places))

    def to(self, device: torch.device) -> "Placement":
        """The same placement on another device."""
        repeats = self._repeats and (self._repeats[0].to(device), self._repeats[1].to(device))
        return Placement(self.cells.to(device), repeats)

    def _int32_rows(self, which: int) -> Tensor:
        def build() -> Tensor:
            if self._repeats is None:
                return torch.arange(self.cells.rows, dtype=torch.int32, device=self.coordinates.device)
            return self._repeats[which].int()

        return self.cells.cached(("placement", which), build)

    def first_rows(self) -> Tensor:
        """The int32 first row of each cell."""
        return self._int32_rows(0)

    def places(self) -> Tensor:
        """The int32 place in `cells` of each row."""
        return self._int32_rows(1)

    def merge(self, features: Tensor, how: Literal["first", "last", "sum", "max"]) -> Tensor:
        """One row of features for each cell."""
        require_rows(features.shape[0], self.coordinates.shape[0], OTHER_ROWS)
        if not self.may_repeat:
            return features
        if how == "first":
            return take_rows(features, self.first_rows())
        rows, starts = self.cells.cached("rows of cells", lambda: kernels.segments(self.places(), self.cells.rows))
        if how == "last":
            return take_rows(features, rows.index_select(0, starts.narrow(0, 1, self.cells.rows) - 1))
        return kernels.gather_reduce(features, rows, starts, how)

    def repeat(self, features: Tensor) -> Tensor:
        """Give each row the features of its cell."""
        return take_rows(features, self.places()) if self.may_repeat else features

    def indices_in(self, shape: Sequence[int], error: str) -> tuple[Tensor, ...]:
        """The cells as indices of a dense array of `shape`, samples first. One that lies outside raises `error`."""
        cells = self.cells.coordinates.long()
        require(((cells >= 0) & (cells < uploaded(shape, cells))).all(), error)
        return cells.unbind(1)
