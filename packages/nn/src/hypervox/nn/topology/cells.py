"""Sets of distinct cells."""

from collections.abc import Callable

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import CellSet
from hypervox.kernels.internals import build_for_cache

from .._arguments import PerAxis, per_axis
from .._checks import known_equal, require_rows
from .cache import WeakCache
from .coordinates import as_cells, check_coordinates, floored
from .geometry import coarser_spacing
from .sites import Sites


class Cells(Sites):
    """An immutable set of distinct cells, in the order of their features' rows.

    Args:
        coordinates: `(N, 1 + D)`, sample first. They are copied, and floats are floored. A cell that repeats is an
            error: see `distinct`. A `hypervox.kernels.CellSet` is taken as it is, unchecked.
        spacing: The distance between neighbouring cells, per axis. At 0 each cell is a whole sample.

    Attributes:
        cell_set: The coordinates with the permutation that sorts them, as `hypervox.kernels` takes them.
    """

    def __init__(self, coordinates: Tensor | CellSet, spacing: PerAxis = 1) -> None:
        if not isinstance(coordinates, CellSet):
            check_coordinates(coordinates)
            rows = coordinates.shape[0]
            coordinates = kernels.unique(as_cells(coordinates))[0]
            require_rows(coordinates.cells.shape[0], rows, "a set needs distinct cells, but there are {} in {} rows")
        super().__init__(coordinates.cells, per_axis(spacing, coordinates.cells.shape[1] - 1, "spacing", least=0))
        self.cell_set = coordinates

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
        kept = Cells(kernels.cell_set(self.coordinates.index_select(0, rows)), self.spacing)
        kept.descend_from(self)
        return kept, rows

    def blocks(self, stride: PerAxis) -> "Cells":
        """The blocks of `stride` cells that hold any of these, sorted. At stride 1 that is the set itself."""
        steps = per_axis(stride, self.dimension, "stride")
        if max(steps) == 1:
            return self
        spacing = coarser_spacing(self.spacing, steps)

        def build() -> Cells:
            found, parents = kernels.stride(self.coordinates, spacing)
            coarse = Cells(found, spacing)
            coarse.know_parents(self, parents)
            return coarse

        # Striding twice by 2 and once by 4 give the same cells, so the set that they began from keeps both.
        source = self._source.target()
        keeper = source if source is not None and source._blocks.get(self.spacing) is self else self
        return keeper._derived(keeper._blocks, spacing, build)

    def finer(self, spacing: tuple[int, ...]) -> "Cells | None":
        """The set of that spacing that this one was strided from, if there is one and it still lives."""
        for cells in self.lineage():
            found = cells if cells.spacing == spacing else cells._blocks.get(spacing)
            if isinstance(found, Cells):
                return found
        return None

    def rows_of(self, other: "Cells") -> Tensor:
        """The int32 row, in this set, of each cell of `other`, or -1."""
        check_comparable(self, other)

        def build() -> Tensor:
            centre = (0,) * self.dimension
            return kernels.neighbour_table(self.cell_set, other.cell_set, centre, (1,) * self.dimension)[:, 0]

        return other.cached("rows", build, self)

    def parents_of(self, fine: Sites, size: tuple[int, ...] | None = None) -> Tensor:
        """The int32 row, in this set, of the block that holds each row of `fine`, or -1.

        A block starts at its cell, and is as large as this set's spacing unless `size` is given.
        """
        check_comparable(self, fine)
        block = self.spacing if size is None else size
        return self.cached(
            ("parents", block), lambda: kernels.lookup(self.cell_set, floored(fine.coordinates, block)), fine
        ).int()

    def children_in(self, fine: Sites, size: tuple[int, ...] | None = None) -> tuple[Tensor, Tensor]:
        """The rows of `fine` in each block, as the `index` and `starts` of `hypervox.kernels.gather_reduce`."""
        block = self.spacing if size is None else size
        return self.cached(("children", block), lambda: kernels.segments(self.parents_of(fine, block), self.rows), fine)

    def know_parents(self, fine: Sites, parents: Tensor) -> None:
        """Cache the result of `parents_of`, where making this set gave it for free."""
        self.cached(("parents", self.spacing), lambda: parents, fine)

    def _converted(self, convert: Callable[[Tensor], Tensor]) -> "Cells":
        return Cells(CellSet(convert(self.cell_set.cells), convert(self.cell_set.order)), self.spacing)

    def __repr__(self) -> str:
        return f"Cells({self.rows} rows, spacing={self.spacing})"


def check_comparable(first: Sites, second: Sites) -> None:
    """Sets that were built apart may differ in what related ones share."""
    if first.dimension != second.dimension:
        raise ValueError(f"the coordinates have different dimensions: {first.dimension} and {second.dimension}")
    if first.coordinates.device != second.coordinates.device:
        devices = f"{first.coordinates.device} and {second.coordinates.device}"
        raise ValueError(f"the coordinates are on different devices: {devices}")


def union(first: Cells, *others: Cells) -> Cells:
    """The cells of all the sets, in order of first occurrence. When eager, that is `first` if it has them all.

    The union of two sets is built once for as long as it lives.
    """
    sets = [first, *(other for other in others if other is not first)]
    for other in sets[1:]:
        check_comparable(first, other)
        if other.spacing != first.spacing:
            raise ValueError(f"sets of different strides cannot be merged: {[list(cells.spacing) for cells in sets]}")

    def build() -> Cells:
        merged = Cells.distinct(torch.cat([cells.coordinates for cells in sets]), first.spacing)[0]
        merged.descend_from(first if all(cells.origin is first.origin for cells in sets) else merged)
        return first if known_equal(merged.rows, first.rows) else merged

    if len(sets) != 2:
        return first if len(sets) == 1 else build()
    # Weakly, or a sum that grows frame by frame would keep every stage.
    kept = first.cached("union", WeakCache, sets[1])
    return kept.get("cells", lambda: build_for_cache(build, (first.coordinates, sets[1].coordinates)))


def samples(sites: Sites) -> Cells:
    """One cell of spacing 0 for each sample that a set descends from, ascending. Global pooling writes there."""
    origin = sites.origin

    def build() -> Cells:
        found = sample_cells(origin.coordinates)
        found.descend_from(found)
        return found

    return origin.derived("samples", build)


def sample_cells(coordinates: Tensor) -> Cells:
    """One cell of spacing 0 for each sample in int32 `(N, 1 + D)` coordinates, in ascending order."""
    found, _ = kernels.stride(torch.nn.functional.pad(coordinates[:, :1], (0, 1)), (1,))
    return Cells(CellSet(torch.nn.functional.pad(found.cells, (0, coordinates.shape[1] - 2)), found.order), 0)
