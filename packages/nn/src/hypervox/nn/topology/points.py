"""Continuous positions, the cells that hold them, and multilinear interpolation between the two."""

from collections.abc import Callable

import torch
from torch import Tensor

from hypervox import kernels

from .._arguments import PerAxis, per_axis
from .cells import Cells, check_comparable
from .coordinates import cells_of_points, check_coordinates, floored
from .sites import Sites

_MAX_DIMENSION = 16


def _corner_offsets(dimension: int) -> tuple[int, ...]:
    if dimension > _MAX_DIMENSION:
        raise ValueError(f"interpolation has 2**D corners, so D may be at most {_MAX_DIMENSION}, not {dimension}")
    return tuple(corner >> axis & 1 for corner in range(2**dimension) for axis in range(dimension))


class Points(Sites):
    """Immutable `(N, 1 + D)` positions, sample first, measured in cells. Several may share a cell.

    Args:
        positions: Floats or integers. They are not copied, and gradients reach them through `corners_in`.
        coordinates: The cells of spacing 1 that hold them, if those are known already.
        spacing: The tensor stride that a field on these points reports. It moves no point.
    """

    def __init__(self, positions: Tensor, coordinates: Tensor | None = None, spacing: PerAxis = 1) -> None:
        check_coordinates(positions, name="the points")
        spacing = per_axis(spacing, positions.shape[1] - 1, "tensor_stride")
        super().__init__(cells_of_points(positions) if coordinates is None else coordinates, spacing)
        self.positions = positions

    def _tensors(self) -> tuple[Tensor, ...]:
        return self.coordinates, self.positions

    def voxels(self, spacing: PerAxis = 1) -> Cells:
        """The cells of that spacing that hold a point, in order of first occurrence."""
        block = per_axis(spacing, self.dimension, "spacing", least=0)

        def build() -> Cells:
            cells, _, inverse = Cells.distinct(floored(self.coordinates, block), block)
            cells.know_parents(self, inverse)
            return cells

        return self._derived(self._blocks, block, build)

    def known_voxels(self) -> list[Cells]:
        """The sets that `voxels` has made so far."""
        return list(self._blocks.values())

    def surrounding(self) -> Cells:
        """The `2**D` cells of spacing 1 around each point, sorted."""
        unit = (1,) * self.dimension
        corners = _corner_offsets(self.dimension)
        return self.derived("surrounding", lambda: Cells(kernels.generate(self.coordinates, corners, unit, unit)))

    def corners_in(
        self, cells: Cells, dtype: torch.dtype = torch.float32, *, normalize: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The `(N, 2**D)` rows of the cells around each point, -1 where absent, and their multilinear weights.

        The first axis varies fastest. The weights are at least as wide as `dtype`. With `normalize`, those of the
        corners that exist sum to 1, unless they are all 0.
        """
        if self.positions.requires_grad:
            table, weights = self._corners(cells, dtype)
        else:
            table, weights = self.cached(("corners", dtype), lambda: self._corners(cells, dtype), cells)
        if not normalize:
            return table, weights
        present = weights.masked_fill(table < 0, 0)
        total = present.sum(1, keepdim=True)
        return table, present / total.masked_fill(total == 0, 1)

    def _corners(self, cells: Cells, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        points = self.positions
        check_coordinates(points, cells.dimension, "the points")
        if 0 in cells.spacing:
            raise ValueError("the result of global pooling has no extent to interpolate over")
        check_comparable(cells, self)
        base = floored(self.coordinates, cells.spacing)
        offsets = _corner_offsets(self.dimension)
        table = kernels.neighbour_table(cells.cell_set, kernels.cell_set(base), offsets, cells.spacing)
        dtype = torch.promote_types(torch.promote_types(points.dtype, dtype), torch.float32)
        # Axes come first while the weights are built, so that each step runs along whole rows.
        within = (points.to(dtype) if points.is_floating_point() else points) - base
        fractions = within.to(dtype).T.contiguous()
        weights = torch.ones_like(fractions[:1])
        for axis, step in enumerate(cells.spacing, 1):
            upper = weights * (fractions[axis] / step)
            weights = torch.cat([weights - upper, upper])
        return table, weights.T.contiguous()

    def _converted(self, convert: Callable[[Tensor], Tensor]) -> "Points":
        return Points(convert(self.positions), convert(self.coordinates), self.spacing)

    def __repr__(self) -> str:
        return f"Points({self.rows} rows)"
