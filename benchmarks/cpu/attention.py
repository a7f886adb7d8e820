"""Time attention, in inference and in a training step, each beside a yardstick that takes turns with it.

The yardstick of windows is a 3x3x3 convolution of the same cells and as many channels. That of patches is torch's own
attention, on a tensor that is already cut into patches. The groups and the kernel map are cached. A training step is a
forward and a backward pass. Times are median milliseconds, and `ratio` is the median of the rounds' ratios.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hypervox import nn

from ..common import Results, Row
from ..common.scans import add_scan
from ..common.timing import Step, in_turns, ratios


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument("--heads", type=int, default=4)
    parser.add_argument("--channels", type=int, default=16, help="of each head")
    parser.add_argument("--window", type=int, default=8)
    parser.add_argument("--patch", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=7)


def _three(shape: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    query, key, value = (torch.randn(shape, requires_grad=True) for _ in range(3))
    return query, key, value


def _steps(forward: Callable[[], Tensor], inputs: Sequence[Tensor]) -> dict[str, Step]:
    gradient = torch.randn_like(forward())
    return {"inference": torch.no_grad()(forward), "training": lambda: torch.autograd.grad(forward(), inputs, gradient)}


def _compared(ours: Step, yardstick: Step, repeats: int) -> Row:
    times = in_turns({"ms": ours, "yardstick_ms": yardstick}, repeats)
    medians = {name: round(1000 * statistics.median(taken), 1) for name, taken in times.items()}
    return {**medians, "ratio": round(statistics.median(ratios(*times.values())), 2)}


def run(args: argparse.Namespace) -> Results:
    torch.manual_seed(0)
    coordinates = torch.from_numpy(args.scan.coordinates())
    rows = len(coordinates)
    width = args.heads * args.channels
    x = nn.SparseTensor(torch.randn(rows, width, requires_grad=True), coordinates)
    convolution = nn.Convolution(width, width, 3, dimension=3)
    parts = _three((rows, args.heads, args.channels))
    cut = _three((-(-rows // args.patch), args.heads, args.patch, args.channels))
    cases = {
        "windows": (
            _steps(lambda: nn.topology.windows(x.cells, args.window).attend(*parts), parts),
            _steps(lambda: convolution(x).F, [x.F, *convolution.parameters()]),
        ),
        "patches": (
            _steps(lambda: nn.topology.patches(x.cells, args.patch).attend(*parts), parts),
            _steps(lambda: torch.nn.functional.scaled_dot_product_attention(*cut), cut),
        ),
    }
    for groups, (ours, yardstick) in cases.items():
        for step in ours:
            yield {"groups": groups, "step": step, "voxels": rows} | _compared(
                ours[step], yardstick[step], args.repeats
            )
