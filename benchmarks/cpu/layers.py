"""Time the other layers beside a 3x3x3 convolution of the same width.

The times are median milliseconds. `cached` finds the layer's kernel map ready, `fresh` builds it, and
`training` is a forward and backward pass on a cached map. Interpolation has one point per voxel: those of a field, or
bare points, for which every call builds the map. `over_convolution` divides each time by the convolution's.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

from hypervox import nn

from ..common import Results, Row
from ..common.scans import add_scan

Layer = Callable[[nn.SparseTensor], nn.SparseTensor | Tensor]


def layers(channels: int, points: Tensor) -> dict[str, Layer]:
    """Each call makes a new field, which has no kernel map or neighbours cached yet."""
    field = nn.TensorField(points[:, :0], points)
    heads = 4 if channels % 4 == 0 else 1
    at_points = nn.PointConvolution(channels, channels, k=16, dimension=3).to(points.device)
    return {
        "convolution": nn.Convolution(channels, channels, 3, dimension=3).to(points.device),
        "channelwise": nn.ChannelwiseConvolution(channels, 3, dimension=3).to(points.device),
        "sum_pooling": nn.SumPooling(3, dimension=3),
        "average_pooling": nn.AvgPooling(3, dimension=3),
        "max_pooling": nn.MaxPooling(3, dimension=3),
        "max_pooling_2_stride_2": nn.MaxPooling(2, 2, dimension=3),
        "global_average": nn.GlobalAvgPooling(),
        "global_max": nn.GlobalMaxPooling(),
        "interpolation_at_field": lambda x: x.interpolate(field).F,
        "interpolation_at_bare_points": lambda x: x.features_at_coordinates(points),
        "window_attention_8": nn.WindowAttention(channels, heads, 8, 4, dimension=3).to(points.device),
        "serialized_attention_128": nn.SerializedAttention(channels, heads, 128).to(points.device),
        "point_convolution_16": lambda x: at_points(field.with_features(x.F)).F,
        "spikes_along_z": nn.LeakyIntegrateAndFire(axis=2),
    }


def milliseconds(layer: Layer, x: nn.SparseTensor, gradient: Tensor | None = None) -> float:
    synchronise = torch.cuda.synchronize if x.F.is_cuda else torch.cpu.synchronize
    x.F.grad = None
    synchronise()
    start = time.perf_counter()
    with torch.set_grad_enabled(gradient is not None):
        out = layer(x)
        if gradient is not None:
            features = out if isinstance(out, Tensor) else out.F
            features.backward(gradient[: len(features)])
    synchronise()
    return 1000 * (time.perf_counter() - start)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--channels", type=int, default=64)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--repeats", type=int, default=7)


def _one_round(named: dict[str, Layer], features: Tensor, cells: Tensor, gradient: Tensor) -> dict[str, Row]:
    times = {}
    for name, layer in named.items():
        x = nn.SparseTensor(features, cells)
        fresh = milliseconds(layer, x)
        cached = milliseconds(layer, x)
        milliseconds(layer, x, gradient)  # It builds the maps of the backward pass.
        times[name] = {"cached": cached, "fresh": fresh, "training": milliseconds(layer, x, gradient)}
    return times


def measure(cells: Tensor, channels: int, repeats: int) -> Row:
    torch.manual_seed(0)
    points = cells + torch.nn.functional.pad(torch.rand(len(cells), 3, device=cells.device) - 0.5, (1, 0))
    features = torch.randn(len(cells), channels, device=cells.device, requires_grad=True)
    gradient = torch.randn_like(features)
    runs = [_one_round(layers(channels, points), features, cells, gradient) for _ in range(1 + repeats)][1:]
    times = {
        name: {kind: round(statistics.median(run[name][kind] for run in runs), 2) for kind in kinds}
        for name, kinds in runs[0].items()
    }
    base = times["convolution"]
    ratios = {name: {kind: round(row[kind] / base[kind], 2) for kind in row} for name, row in times.items()}
    return {"voxels": len(cells), "channels": channels, "ms": times, "over_convolution": ratios}


def run(args: argparse.Namespace) -> Results:
    yield measure(torch.from_numpy(args.scan.coordinates(args.batch)).to(args.device), args.channels, args.repeats)
