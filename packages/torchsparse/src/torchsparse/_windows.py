"""The windows of the convolutions, and the rules for the cells that they write."""

import functools
import itertools
import math

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.nn import topology
from hypervox.nn.topology import Cells, Geometry

from ._generation import IS_2_0, NEW
from .utils.utils import make_tensor

Triple = tuple[int, ...]


def taps(size: Triple, start: Triple) -> list[Triple]:
    """The offsets from ``-start``, in the order of the weights: x is fastest if their number is odd, and z if even."""
    if min(size) < 1:
        raise ValueError(f"a kernel's size must be positive, not {size}")
    axes = [range(-first, length - first) for length, first in zip(size, start, strict=True)]
    if math.prod(size) % 2:
        return [(x, y, z) for z, y, x in itertools.product(*axes[::-1])]
    return list(itertools.product(*axes))


def centre(size: Triple) -> Triple:
    return tuple((length - 1) // 2 for length in size)


def _window(size: Triple, stride: Triple, start: Triple, mirrored: bool) -> Geometry:
    if mirrored:
        return Geometry([(-x, -y, -z) for x, y, z in taps(size, start)], stride, contract=NEW)
    return Geometry(taps(size, (0, 0, 0)), stride, start, contract=NEW)


_remembered_window = functools.lru_cache(256)(_window)


def window(size: Triple, stride: Triple, start: Triple, mirrored: bool = False) -> Geometry:
    """The geometry whose taps begin `start` cells before the anchor, or the same with each offset negated."""
    return (_window if torch.compiler.is_compiling() else _remembered_window)(size, stride, start, mirrored)


def strided_range(spatial_range: Triple | None, size: Triple, stride: Triple, padding: Triple) -> Triple | None:
    """The samples, and the extent that a dense convolution leaves."""
    if spatial_range is None:
        return None
    axes = zip(spatial_range[1:], size, stride, padding, strict=True)
    return spatial_range[0], *((n + 2 * p - k) // s + 1 for n, k, s, p in axes)


def _row(values: Triple, cells: Cells) -> Tensor:
    return make_tensor(values, torch.int64, cells.coordinates.device)


def _least(cells: Cells) -> Tensor:
    return torch.nn.functional.pad(cells.coordinates[:, 1:], (0, 0, 0, 1), value=2**31 - 1).amin(0).long()


def _greatest(cells: Cells) -> Tensor:
    return torch.nn.functional.pad(cells.coordinates[:, 1:], (0, 0, 0, 1), value=-(2**31)).amax(0).long()


def _sorted_set(coordinates: Tensor, spacing: Triple) -> Cells:
    return Cells(kernels.stride(coordinates.int(), (1, 1, 1))[0], spacing)


def _towards_zero(cells: Cells, geometry: Geometry) -> Cells:
    spacing = geometry.coarser(cells.spacing)
    steps = _row((1, *spacing), cells)
    return _sorted_set(cells.coordinates.div(steps, rounding_mode="trunc") * steps, spacing)


def _from_the_least(cells: Cells, geometry: Geometry) -> Cells:
    least = _least(cells)
    return topology.covering(cells, geometry, torch.stack([least, torch.full_like(least, 2**31)]))


def _within_the_box(cells: Cells, geometry: Geometry) -> Cells:
    """The cells of a dense convolution. A bound that the geometry lacks comes from the batch's own box."""
    if geometry.low is not None and geometry.high is not None:
        return topology.covering(cells, geometry)
    size = tuple(step + 1 for step in geometry.offsets[-1])
    stride = _row(geometry.stride, cells)
    margin = _row(tuple(2 * p - (k - 1) for p, k in zip(geometry.padding, size, strict=True)), cells)
    if geometry.low is None:
        low = (_least(cells) - margin).div(stride, rounding_mode="trunc")
    else:
        low = _row(geometry.low, cells)
    high = (_greatest(cells) + margin) // stride + 1 if geometry.high is None else _row(geometry.high, cells)
    return topology.covering(cells, geometry, torch.stack([low, high]))


def is_block(size: Triple, stride: Triple) -> bool:
    return all(step == 1 or step == length for length, step in zip(size, stride, strict=True))


def floored_cells(cells: Cells, stride: Triple) -> Cells:
    """The blocks that hold a cell."""
    rule = _towards_zero if IS_2_0 else topology.strided
    return topology.plan(cells, window((1, 1, 1), stride, (0, 0, 0)), rule).target


def old_cells(cells: Cells, size: Triple, stride: Triple) -> Cells:
    """1.4's: blocks, or else each input plus offset on the coarse grid, from the batch's least coordinates on."""
    if is_block(size, stride):
        return floored_cells(cells, stride)
    return topology.plan(cells, window(size, stride, centre(size), mirrored=True), _from_the_least).target


def new_cells(
    cells: Cells, size: Triple, stride: Triple, padding: Triple, spatial_range: Triple | None, negative: bool
) -> Cells:
    """2.1's: those of a dense convolution over the input's `spatial_range`, or over the batch's box."""
    extent = strided_range(spatial_range, size, stride, padding)
    bounded = window(size, stride, padding).within(None if negative else 0, None if extent is None else extent[1:])
    return topology.plan(cells, bounded, _within_the_box).target


def _clamped(cells: Cells, geometry: Geometry) -> Cells:
    found = topology.spread(cells, geometry.within())
    if geometry.high is None:
        return found
    axes = found.coordinates[:, 1:].clamp(min=0).minimum(_row(geometry.high, cells) - 1)
    return _sorted_set(torch.cat([found.coordinates[:, :1], axes], 1), found.spacing)


def generated_cells(cells: Cells, size: Triple, stride: Triple, extent: Triple | None) -> Cells:
    """Each input times the stride plus each offset, moved into the result's range if it has one."""
    geometry = window(size, stride, centre(size)).within(None, None if extent is None else extent[1:])
    return topology.transposed_plan(cells, geometry, _clamped).target
