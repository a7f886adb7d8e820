"""Convolution."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.nn.topology import Geometry, Plan

from ... import _maps, _windows
from ..._generation import NEW
from ..._rows import Link, Rows
from ..._windows import Triple, centre, window
from ...tensor import SparseTensor
from ...utils.utils import PerAxis, make_ntuple
from .conv_config import setting
from .downsample import coarse_cells

__all__ = ["conv3d"]


class _Layer(NamedTuple):
    size: Triple
    stride: Triple
    padding: Triple
    mode: str | None  # As `coarse_cells` takes it.

    def geometry(self) -> Geometry:
        if not NEW or self.mode is not None:
            start = centre(self.size)
        elif max(self.stride) > 1:
            start = self.padding
        else:
            start = centre(self.size) if math.prod(self.size) % 2 else (0, 0, 0)
        return window(self.size, self.stride, start)


class _Target(NamedTuple):
    rows: Rows
    geometry: Geometry
    stride: Triple
    spatial_range: Triple | None


def _range(x: SparseTensor) -> Triple | None:
    return None if x.spatial_range is None else make_ntuple(x.spatial_range, 4)


def _down(x: SparseTensor, rows: Rows, layer: _Layer) -> _Target:
    size, stride, padding, mode = layer
    link = Link((x.s, size, stride), rows, layer.geometry(), _range(x))
    cells = coarse_cells(rows.cells, size, stride, padding, link.spatial_range, mode)
    _maps.leave(x, link)
    coarser = tuple(a * b for a, b in zip(x.s, stride, strict=True))
    extent = _windows.strided_range(link.spatial_range, size, stride, padding)
    return _Target(Rows.made(cells, link), link.geometry, coarser, extent)


def _finer(x: SparseTensor, layer: _Layer) -> Triple:
    return tuple(a // b for a, b in zip(x.s, layer.stride, strict=True))


def _up(x: SparseTensor, rows: Rows, layer: _Layer) -> _Target:
    if any(a % b for a, b in zip(x.s, layer.stride, strict=True)):
        raise ValueError(f"a tensor of stride {x.s} cannot be upsampled by {layer.stride}")
    link = _maps.way_back(x, rows, (_finer(x, layer), layer.size, layer.stride), layer.geometry())
    return _Target(link.fine, link.geometry, link.key[0], link.spatial_range)


def _generated(x: SparseTensor, rows: Rows, layer: _Layer) -> _Target:
    """As in the original, the range shrinks, and each new cell reads the inputs at its own place plus the offsets."""
    size, stride, padding, _ = layer
    extent = _windows.strided_range(_range(x), size, stride, padding)
    cells = _windows.generated_cells(rows.cells, size, stride, extent)
    return _Target(Rows.made(cells), window(size, stride, centre(size), mirrored=True), _finer(x, layer), extent)


def convolve(
    input: SparseTensor,
    weight: Tensor,
    bias: Tensor | None,
    kernel_size: PerAxis,
    stride: PerAxis,
    padding: PerAxis = 0,
    config: dict[str, Any] | None = None,
    transposed: bool = False,
    generative: bool = False,
    relu: bool = False,
) -> SparseTensor:
    """`conv3d` of either generation, and then a ReLU if asked."""
    if not isinstance(input, SparseTensor):
        raise TypeError(f"a convolution takes a torchsparse.SparseTensor, not {type(input).__name__}")
    mode = setting("downsample_mode", config) if NEW and setting("kmap_mode", config) == "hashmap" else None
    layer = _Layer(make_ntuple(kernel_size, 3), make_ntuple(stride, 3), make_ntuple(padding, 3), mode)
    if min(*layer.size, *layer.stride) < 1:
        raise ValueError(f"kernel_size and stride must be positive, not {layer.size} and {layer.stride}")
    x, feats = _maps.for_tracing(input), input.feats
    weight, bias = weight[None] if weight.dim() == 2 else weight, None if bias is None else bias.reshape(-1)
    if max(*layer.size, *layer.stride) == 1:
        return _maps.announce(x._like(kernels.convolution(feats, weight, bias=bias, relu=relu)))
    rows = _maps.rows_of(x)
    if transposed and generative:
        target = _generated(x, rows, layer)
    elif max(layer.stride) == 1:
        target = _Target(rows, layer.geometry(), x.s, x.spatial_range)
    else:
        target = _up(x, rows, layer) if transposed else _down(x, rows, layer)
    if NEW and feats.dtype != weight.dtype and torch.float16 in (feats.dtype, weight.dtype):  # As 2.1 does.
        feats, weight, bias = feats.half(), weight.half(), None if bias is None else bias.half()
    plan = Plan(rows.cells, target.rows.cells, target.geometry, bool(transposed))
    out = target.rows.per_row(plan.convolve(rows.per_cell(feats), weight, bias, relu=relu))
    return _maps.result(x, out, target.rows, target.stride, target.spatial_range)


if TYPE_CHECKING or NEW:

    def conv3d(
        input: SparseTensor,
        weight: Tensor,
        kernel_size: PerAxis,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        config: dict[str, Any] | None = None,
        transposed: bool = False,
        generative: bool = False,
        training: bool = False,
    ) -> SparseTensor:
        """`Conv3d` with a `(K, in, out)` weight, or `(in, out)` for one tap. `dilation` is ignored, as in the original.

        1.4 has no `padding`, `config`, `generative` or `training`.
        """
        return convolve(input, weight, bias, kernel_size, stride, padding, config, transposed, generative)

else:

    def conv3d(
        input: SparseTensor,
        weight: Tensor,
        kernel_size: PerAxis,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        transposed: bool = False,
    ) -> SparseTensor:
        """`Conv3d` with a `(K, in, out)` weight, or `(in, out)` for one tap. `dilation` is ignored."""
        return convolve(input, weight, bias, kernel_size, stride, transposed=transposed)
