"""The stage that times MinkUNet18's layers in float16 with other tiles than `kernels.cuda.tiles` picks."""

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import triton
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import cuda
from hypervox.kernels.cuda import tiles as shipped

from ..common import Results
from .settings import Settings
from .steps import inputs_of

# The level of the U-Net, and the channels in and out.
LAYERS = ((0, 96, 96), (1, 32, 32), (2, 64, 64), (2, 128, 128), (3, 384, 256), (4, 256, 256))
CUBE = [step for offset in itertools.product((-1, 0, 1), repeat=3) for step in offset]
Candidate = tuple[int, Any]  # The rows of a map's tiles, and a tile.


def convolution_candidates() -> Iterator[Candidate]:
    for rows, inputs, outputs, ahead in itertools.product((64, 128), (32, 64), (32, 64, 128), (1, 2, 3)):
        yield rows, shipped.Tile(inputs, outputs, 4, ahead)
        if rows == 128 and outputs > 32:
            yield rows, shipped.Tile(inputs, outputs, 8, ahead, 128)


def gradient_candidates() -> Iterator[Candidate]:
    for inputs, outputs, pairs, ahead in itertools.product((32, 64, 128), (32, 64, 128), (32, 64), (2, 3)):
        yield (
            shipped.TILE_ROWS,
            shipped.GradientTile(inputs, outputs, pairs, 8 if inputs == outputs == 128 else 4, ahead),
        )


def forget_tiles() -> None:
    """The launchers keep each layer's tile. Their modules are hidden behind functions of the same names."""
    sys.modules[cuda.convolution.__module__]._options.cache_clear()
    sys.modules[cuda.weight_gradient.__module__]._layout.cache_clear()


def microseconds(call: Callable[[], Tensor], repeats: int = 5) -> float:
    """The device's own time: it is held up first, so that the host has queued every launch before they start."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(4 * 10**6)
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return round(1000 * start.elapsed_time(end) / repeats, 1)


def sweep_layer(cells: Tensor, level: int, in_channels: int, out_channels: int, most: int | None) -> Results:
    step, maps = (2**level,) * 3, {}
    found = kernels.stride(cells, step)[0]
    for rows in (64, 128):
        with mock.patch.object(shipped, "TILE_ROWS", rows):
            maps[rows] = kernels.kernel_map(found, found, CUBE, step, training=True).parts
    shapes = ((len(found.cells), in_channels), (len(found.cells), out_channels), (27, in_channels, out_channels))
    features, gradient, weight = (torch.randn(shape, device=cells.device).half() for shape in shapes)

    def convolve() -> Tensor:
        return cuda.convolution(features, weight, None, None, False, maps[shipped.TILE_ROWS], False)

    def differentiate() -> Tensor:
        return cuda.weight_gradient(features, gradient, 27, maps[shipped.TILE_ROWS], False)

    for chooser, call, candidates in (
        ("convolution_tile", convolve, convolution_candidates()),
        ("gradient_tile", differentiate, gradient_candidates()),
    ):
        expected, times, wrong = call().float(), {}, []
        for rows, tile in itertools.islice(candidates, most):
            if tile.inputs >= 2 * in_channels or tile.outputs >= 2 * out_channels:
                continue
            with mock.patch.multiple(shipped, TILE_ROWS=rows, **{chooser: lambda *_, tile=tile: tile}):
                forget_tiles()
                try:
                    error = (call() - expected).abs().max() / expected.abs().max()
                except triton.OutOfResources:
                    continue
                if error < 0.01:
                    times[f"{rows} rows, {tuple(tile)}"] = microseconds(call)
                else:
                    wrong.append(f"{rows} rows, {tuple(tile)}")
        forget_tiles()
        best = dict(sorted(times.items(), key=lambda item: item[1])[:4])
        layer = {"of": chooser, "rows": len(found.cells), "channels": [in_channels, out_channels]}
        yield {**layer, "shipped_us": microseconds(call), "best_us": best, "wrong": wrong}


def compile_candidates(settings: Settings) -> Results:
    """Fill Triton's cache on disk."""
    for _ in tiles(settings):
        yield from ()


def tiles(settings: Settings) -> Results:
    wrong = False
    for batch in settings.batches:
        cells = inputs_of(settings, settings.scans[0], batch).coordinates
        for layer in LAYERS[1:2] if settings.rehearsal else LAYERS:
            for result in sweep_layer(cells, *layer, 2 if settings.rehearsal else None):
                wrong |= bool(result["wrong"])
                yield {"batch": batch, **result}
    if wrong:
        raise SystemExit("some tiles gave wrong results")
