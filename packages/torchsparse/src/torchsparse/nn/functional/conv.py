"""Convolution."""

import math
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hypervox import kernels
from hypervox.nn.topology import Geometry, Plan

from ... import _maps, _windows
from ..._generation import NEW
from ..._rows import Link, Rows
from ..._windows import Triple, centre, window
from ...tensor import SparseTensor, with_feats
from ...utils.utils import PerAxis, make_divisible, make_ntuple
from .conv_config import Settings, setting
from .downsample import coarse_cells

__all__ = ["build_kernel_map", "conv3d", "transpose_kernel_map"]


class Layer(NamedTuple):
    """What decides which rows a convolution joins."""

    size: Triple
    stride: Triple
    padding: Triple
    mode: str | None  # As `coarse_cells` takes it.
    transposed: bool
    generative: bool

    @staticmethod
    def of(
        size: PerAxis, stride: PerAxis, padding: PerAxis, config: Settings | None, transposed: bool, generative: bool
    ) -> "Layer":
        mode = setting("downsample_mode", config) if NEW and setting("kmap_mode", config) == "hashmap" else None
        sizes = make_ntuple(size, 3), make_ntuple(stride, 3), make_ntuple(padding, 3)
        layer = Layer(*sizes, mode, bool(transposed), generative)
        if min(*layer.size, *layer.stride) < 1:
            raise ValueError(f"kernel_size and stride must be positive, not {layer.size} and {layer.stride}")
        return layer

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


def _down(x: SparseTensor, rows: Rows, layer: Layer) -> _Target:
    size, stride, padding, mode, *_ = layer
    link = Link((x.s, size, stride), rows, layer.geometry(), _range(x))
    cells = coarse_cells(rows.placement.cells, size, stride, padding, link.spatial_range, mode)
    _maps.leave(x, link)
    coarser = tuple(a * b for a, b in zip(x.s, stride, strict=True))
    extent = _windows.strided_range(link.spatial_range, size, stride, padding)
    return _Target(Rows.made(cells, link), link.geometry, coarser, extent)


def _finer(x: SparseTensor, layer: Layer) -> Triple:
    return tuple(a // b for a, b in zip(x.s, layer.stride, strict=True))


def _up(x: SparseTensor, rows: Rows, layer: Layer) -> _Target:
    if any(a % b for a, b in zip(x.s, layer.stride, strict=True)):
        raise ValueError(f"a tensor of stride {x.s} cannot be upsampled by {layer.stride}")
    link = _maps.way_back(x, rows, (_finer(x, layer), layer.size, layer.stride), layer.geometry())
    return _Target(link.fine, link.geometry, link.key[0], link.spatial_range)


def _generated(x: SparseTensor, rows: Rows, layer: Layer) -> _Target:
    """As in the original, the range shrinks, and each new cell reads the inputs at its own place plus the offsets."""
    size, stride, padding, *_ = layer
    extent = _windows.strided_range(_range(x), size, stride, padding)
    cells = _windows.generated_cells(rows.placement.cells, size, stride, extent)
    return _Target(Rows.made(cells), window(size, stride, centre(size), mirrored=True), _finer(x, layer), extent)


def _target(x: SparseTensor, rows: Rows, layer: Layer) -> _Target:
    if layer.transposed and layer.generative:
        return _generated(x, rows, layer)
    if max(layer.stride) == 1:
        return _Target(rows, layer.geometry(), x.s, x.spatial_range)
    return _up(x, rows, layer) if layer.transposed else _down(x, rows, layer)


def warn_of_dilation(dilation: PerAxis, kernel_size: PerAxis) -> None:
    if torch.compiler.is_compiling() or (isinstance(dilation, int) and dilation == 1):
        return
    axes = zip(make_ntuple(dilation, 3), make_ntuple(kernel_size, 3), strict=True)
    if any(gap != 1 and size > 1 for gap, size in axes):
        warnings.warn(f"dilation={dilation} is ignored, as in torchsparse: the taps are adjacent", stacklevel=3)


def convolve(input: SparseTensor, weight: Tensor, bias: Tensor | None, layer: Layer, relu: bool) -> SparseTensor:
    """`conv3d` of either generation, and then a ReLU if asked."""
    if not isinstance(input, SparseTensor):
        raise TypeError(f"a convolution takes a torchsparse.SparseTensor, not {type(input).__name__}")
    x = _maps.for_tracing(input)
    feats = input.feats
    weight = weight[None] if weight.dim() == 2 else weight
    bias = None if bias is None else bias.reshape(-1)
    if max(*layer.size, *layer.stride) == 1:
        return _maps.announce(with_feats(x, kernels.convolution(feats, weight, bias=bias, relu=relu)))
    rows = _maps.rows_of(x)
    target = _target(x, rows, layer)
    if NEW and feats.dtype != weight.dtype and torch.float16 in (feats.dtype, weight.dtype):  # As 2.1 does.
        feats = feats.half()
        weight = weight.half()
        bias = None if bias is None else bias.half()
    plan = Plan(rows.placement.cells, target.rows.placement.cells, target.geometry, layer.transposed)
    out = target.rows.placement.repeat(plan.convolve(rows.placement.merge(feats, "first"), weight, bias, relu=relu))
    return _maps.result(x, out, target.rows, target.stride, target.spatial_range)


def build_kernel_map(
    _coords: Tensor,
    input_node_num: int,
    kernel_size: PerAxis = 2,
    stride: PerAxis = 2,
    padding: PerAxis = 0,
    hashmap_keys: Tensor | None = None,
    hashmap_vals: Tensor | None = None,
    spatial_range: PerAxis | None = None,
    mode: str = "hashmap",
    dataflow: object = None,
    downsample_mode: str = "spconv",
    training: bool = False,
    ifsort: bool = False,
    generative: bool = False,
    split_mask_num: int = 1,
    split_mask_num_bwd: int = 1,
) -> dict[str, object]:
    """The rows that a convolution joins. The hash tables and the arguments that tune kernels are ignored.

    Returns:
        The output's `coords` and `spatial_range`; the `sizes` of input and output; `out_in_map`, the input row that
        each output row reads through each tap, or -1, padded to a multiple of 128 rows; and the same as `nbmaps`,
        pairs of input and output rows by tap, with their counts in `nbsizes`.
    """
    config = {"kmap_mode": mode, "downsample_mode": downsample_mode}
    layer = Layer.of(kernel_size, stride, padding, config, generative, generative)
    x = SparseTensor(_coords, _coords, 1, spatial_range)  # Its features are never read.
    rows = _maps.rows_of(x)
    target = _target(x, rows, layer)
    places = Plan(rows.placement.cells, target.rows.placement.cells, target.geometry, generative).table()
    table = functional.pad(rows.placement.first_rows(), (0, 1), value=-1)[places][target.rows.placement.places()]
    taps, outputs = (table.T >= 0).nonzero().unbind(1)
    return {
        "coords": target.rows.snapshot.tensor,
        "spatial_range": target.spatial_range,
        "sizes": (input_node_num, len(table)),
        "out_in_map": functional.pad(table, (0, 0, 0, make_divisible(len(table), 128) - len(table)), value=-1),
        "nbmaps": torch.stack([table[outputs, taps].long(), outputs], 1),
        "nbsizes": (table >= 0).sum(0),
    }


def transpose_kernel_map(kmap: dict[str, Any], *tuning: object, **named_tuning: object) -> dict[str, Any]:
    """Add `out_in_map_t` to a kernel map: the output row that reads each input row through each tap, or -1."""
    table = kmap["out_in_map"]
    outputs, taps = (table >= 0).nonzero().unbind(1)
    kmap["out_in_map_t"] = table.new_full((make_divisible(kmap["sizes"][0], 128), table.shape[1]), -1)
    kmap["out_in_map_t"][table[outputs, taps], taps] = outputs.int()
    return kmap


if TYPE_CHECKING or NEW:

    def conv3d(
        input: SparseTensor,
        weight: Tensor,
        kernel_size: PerAxis,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        config: Settings | None = None,
        transposed: bool = False,
        generative: bool = False,
        training: bool = False,
    ) -> SparseTensor:
        """`Conv3d` with a `(K, in, out)` weight, or `(in, out)` for one tap. `dilation` is ignored, as in the original.

        1.4 has no `padding`, `config`, `generative` or `training`.
        """
        warn_of_dilation(dilation, kernel_size)
        layer = Layer.of(kernel_size, stride, padding, config, transposed, generative)
        return convolve(input, weight, bias, layer, False)

else:

    def conv3d(
        input: SparseTensor,
        weight: Tensor,
        kernel_size: PerAxis,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        transposed: bool = False,
        epsilon: float = 0.0,
        mm_thresh: int = 0,
        kmap_mode: str = "hashmap",
    ) -> SparseTensor:
        """`Conv3d` with a `(K, in, out)` or `(in, out)` weight. `dilation` is ignored, as are 2.0's last three."""
        warn_of_dilation(dilation, kernel_size)
        return convolve(input, weight, bias, Layer.of(kernel_size, stride, 0, None, transposed, False), False)
