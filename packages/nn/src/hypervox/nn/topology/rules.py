"""Rules for the cells that a layer writes to. Each gives them sorted, and within the geometry's bounds."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import CellSet

from .cells import Cells
from .coordinates import as_cells, floored, negated, uploaded
from .geometry import Geometry, coarser_spacing

_UNBOUNDED = 2**31  # No int32 coordinate lies below its negative, or reaches it.

Rule: TypeAlias = Callable[[Cells, Geometry], Cells]
"""A function from the cells that a layer reads, and its geometry, to the cells that it writes."""


def check_dimension(cells: Cells, geometry: Geometry) -> None:
    if cells.dimension != geometry.dimension:
        raise ValueError(f"the layer has dimension {geometry.dimension}, but its input has {cells.dimension}")


def contracts(geometry: Geometry) -> bool:
    return geometry.contract and max(geometry.stride) > 1


def anchors(coarse: Cells, geometry: Geometry) -> CellSet:
    """A coarse set in the fine one's unit."""
    if not contracts(geometry):
        return coarse.cell_set

    def build() -> CellSet:
        wide = coarse.coordinates.long()
        return CellSet(as_cells(wide * uploaded([1, *geometry.stride], wide)), coarse.cell_set.order)

    return coarse.cached(("anchors", geometry.stride), build)


def _box(cells: Cells, geometry: Geometry, unit: Sequence[int]) -> Tensor | None:
    """The geometry's bounds times `unit`, if it has any, as `kernels.generate` takes them."""
    if geometry.low is None and geometry.high is None:
        return None
    low = geometry.low or (-_UNBOUNDED,) * geometry.dimension
    high = geometry.high or (_UNBOUNDED,) * geometry.dimension
    bounds = [bound * size for corner in (low, high) for bound, size in zip(corner, unit, strict=True)]
    return uploaded(bounds, cells.coordinates, torch.int64).view(2, -1)


def _anchor_unit(geometry: Geometry) -> tuple[int, ...]:
    """What a coarse cell is multiplied by to give its anchor."""
    return geometry.stride if geometry.contract else (1,) * geometry.dimension


def _coarse_cells(found: CellSet, fine: Cells, geometry: Geometry) -> Cells:
    """The coarse set of sorted anchors."""
    spacing = geometry.coarser(fine.spacing)
    if not contracts(geometry):
        return Cells(found, spacing)
    contracted = found.cells.div(uploaded([1, *geometry.stride], found.cells), rounding_mode="floor")
    coarse = Cells(CellSet(contracted, found.order), spacing)
    coarse.cached(("anchors", geometry.stride), lambda: found)
    return coarse


def strided(cells: Cells, geometry: Geometry) -> Cells:
    """The cells floored to the stride, whatever the window. At stride 1 that is the set itself, in its own order."""
    check_dimension(cells, geometry)
    box = _box(cells, geometry, _anchor_unit(geometry))
    if box is not None:
        step = coarser_spacing(cells.spacing, geometry.stride)
        ones = (1,) * cells.dimension
        found = kernels.generate(floored(cells.coordinates, step), (0,) * cells.dimension, ones, ones, box)
        return _coarse_cells(found, cells, geometry)
    if max(geometry.stride) == 1:
        return cells
    coarse = cells.blocks(geometry.stride)
    return _coarse_cells(coarse.cell_set, cells, geometry) if geometry.contract else coarse


def covering(cells: Cells, geometry: Geometry, box: Tensor | None = None) -> Cells:
    """Every coarse cell whose window holds one of the cells.

    A rule whose bounds depend on the data calls this with a `box`, which takes the place of the geometry's bounds: an
    int64 `(2, D)` tensor of the least coordinates, and of one more than the greatest.
    """
    check_dimension(cells, geometry)
    unit = _anchor_unit(geometry)
    box = _box(cells, geometry, unit) if box is None else box * uploaded(unit, box)
    step = coarser_spacing(cells.spacing, geometry.stride)
    found = kernels.generate(cells.coordinates, geometry.reach, negated(cells.spacing), step, box)
    return _coarse_cells(found, cells, geometry)


def spread(cells: Cells, geometry: Geometry) -> Cells:
    """Every fine cell in the window of one of the coarse cells: the rule of a transposed layer that makes its own."""
    check_dimension(cells, geometry)
    spacing = geometry.finer(cells.spacing)
    ones = (1,) * cells.dimension
    box = _box(cells, geometry, ones)
    return Cells(kernels.generate(anchors(cells, geometry).cells, geometry.reach, spacing, ones, box), spacing)
