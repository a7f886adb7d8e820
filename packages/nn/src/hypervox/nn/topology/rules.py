"""Rules for the cells that a layer writes to. Each gives them sorted, and within the geometry's bounds."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import CellSet

from .cells import Cells
from .coordinates import as_cells, negated, uploaded
from .geometry import Geometry, coarser_spacing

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
        return coarse._sorted

    def build() -> CellSet:
        wide = coarse.coordinates.long()
        return CellSet(as_cells(wide * uploaded([1, *geometry.stride], wide)), coarse._sorted.order)

    return coarse.cached(("anchors", geometry.stride), build)


def _is_bounded(geometry: Geometry) -> bool:
    return geometry.low is not None or geometry.high is not None


def _inside(cells: Tensor, geometry: Geometry) -> CellSet:
    """Those of the sorted cells that lie within the bounds."""
    axes = cells[:, 1:].long()
    keep = torch.ones_like(axes, dtype=torch.bool)
    if geometry.low is not None:
        keep = keep & (axes >= uploaded(list(geometry.low), axes))
    if geometry.high is not None:
        keep = keep & (axes < uploaded(list(geometry.high), axes))
    kept = cells.index_select(0, keep.all(1).nonzero()[:, 0])
    return CellSet(kept, torch.arange(kept.shape[0], dtype=torch.int32, device=kept.device))


def _coarse_cells(found: CellSet, fine: Cells, geometry: Geometry) -> Cells:
    """The coarse set of sorted anchors."""
    stride = uploaded([1, *geometry.stride], found.cells) if contracts(geometry) else None
    if stride is not None:
        found = CellSet(found.cells.div(stride, rounding_mode="floor"), found.order)
    if _is_bounded(geometry):
        found = _inside(found.cells, geometry)
    coarse = Cells(found, geometry.coarser(fine.spacing))
    if stride is not None:  # These cannot overflow, which spares a GPU the wait for that check.
        coarse.cached(("anchors", geometry.stride), lambda: CellSet(found.cells * stride, found.order))
    return coarse


def blocks(cells: Cells, stride: Sequence[int]) -> Cells:
    """The blocks of `stride` cells that hold any."""
    spacing = coarser_spacing(cells.spacing, stride)
    found, parents = kernels.stride(cells.coordinates, spacing)
    coarse = Cells(found, spacing)
    coarse._know_parents(cells, parents)
    return coarse


def strided(cells: Cells, geometry: Geometry) -> Cells:
    """The cells floored to the stride, whatever the window. At stride 1 that is the set itself, in its own order."""
    check_dimension(cells, geometry)
    if max(geometry.stride) == 1 and not _is_bounded(geometry):
        return cells
    coarse = blocks(cells, geometry.stride)
    return _coarse_cells(coarse._sorted, cells, geometry) if geometry.contract or _is_bounded(geometry) else coarse


def covering(cells: Cells, geometry: Geometry) -> Cells:
    """Every coarse cell whose window holds one of the cells."""
    check_dimension(cells, geometry)
    step = coarser_spacing(cells.spacing, geometry.stride)
    found = kernels.generate(cells.coordinates, geometry._reach, negated(cells.spacing), step)
    return _coarse_cells(found, cells, geometry)


def spread(cells: Cells, geometry: Geometry) -> Cells:
    """Every fine cell in the window of one of the coarse cells: the rule of a transposed layer that makes its own."""
    check_dimension(cells, geometry)
    spacing = geometry.finer(cells.spacing)
    found = kernels.generate(anchors(cells, geometry).cells, geometry._reach, spacing, (1,) * cells.dimension)
    return Cells(_inside(found.cells, geometry) if _is_bounded(geometry) else found, spacing)
