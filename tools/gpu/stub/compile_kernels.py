"""Compile and launch every kernel and tile on the stub driver, and print a JSON record of each binary.

python -m tools.gpu.stub.compile_kernels CARD
"""

import functools
import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import cuda
from hypervox.kernels._values import Attention, Epilogue
from hypervox.kernels.cuda import products, runtime, tiles

from . import binaries, driver

CHANNELS = [*range(1, 129, 7), *range(8, 257, 8), 384, 512, 1024]
ROWS = (20000, 1, 17, 0)


def channels_of_each_tile(choose: Callable[[int, int], Any], dtype: torch.dtype) -> list[tuple[int, int]]:
    """The widest layer that gets each tile. bfloat16 has the tiles of float16, so only its largest is tried."""
    widest = {choose(*pair): pair for pair in itertools.product(sorted(CHANNELS), repeat=2)}
    return [max(widest.values())] if dtype == torch.bfloat16 else list(widest.values())


def launch_coordinates(rows: int) -> list[Tensor]:
    for columns in (2, 3, 5, 8, 4):
        cells, ones = torch.zeros(rows, columns, dtype=torch.int32), (1,) * (columns - 1)
        cuda.unique(cells[:0])  # It indexes with what its kernels wrote.
        cuda.stride(cells[: rows if columns <= 4 else 0], ones)  # So does a sort of more than two words.
        found = kernels.CellSet(cells, cells[:, 0].contiguous())
        for volume in (8, 27):
            parts = cuda.kernel_map(*found, *found, ones * volume, ones, True)
    return parts


def launch_products(rows: int, parts: list[Tensor], card: runtime.Card) -> None:
    for dtype, setting in [*((dtype, "highest") for dtype in products.TYPES), (torch.float32, "high")]:
        torch.set_float32_matmul_precision(setting)
        precision = products.precision_of(dtype, card)
        choose = functools.partial(tiles.convolution_tile, precision, generation=card.generation)
        for inputs, outputs in channels_of_each_tile(choose, dtype):
            features = torch.empty(rows + 1, inputs, dtype=dtype)[rows % 2 :][:rows]  # Aligned, or not.
            weight, bias = features.new_empty(27, inputs, outputs), features.new_empty(outputs)
            cuda.convolution(features, weight, None, None, False, parts, False)
            cuda.convolution(features, weight[:1], bias, features.new_empty(rows, outputs), True, [], True)
            cuda.convolution(features, features.new_empty(27, outputs, inputs).mT, None, None, False, parts, True)
        choose = functools.partial(tiles.gradient_tile, precision, generation=card.generation)
        for inputs, outputs in channels_of_each_tile(choose, dtype):
            features, gradient = torch.empty(rows, inputs, dtype=dtype), torch.empty(rows, outputs, dtype=dtype)
            cuda.weight_gradient(features, gradient, 27, parts, True)
            cuda.weight_gradient(features, gradient, 1, [], False)


def launch_bytes(rows: int, parts: list[Tensor]) -> None:
    for inputs, outputs in channels_of_each_tile(tiles.int8_tile, torch.int8):
        packed = cuda.pack_int8(torch.zeros(27, inputs, outputs, dtype=torch.int8), torch.zeros(inputs).int())
        codes, coding = cuda.recode(torch.empty(rows, inputs), None, torch.ones(2, inputs)), torch.ones(2, outputs)
        added = cuda.int8_convolution(codes, packed, Epilogue(*coding, None, None, False, coding), parts, False)
        cuda.int8_convolution(codes, packed, Epilogue(*coding, added, coding, True, None), parts, True)
        for encoding in (coding, None):
            cuda.recode(added, coding, encoding)


def launch_gathers(rows: int) -> None:
    table, starts = torch.zeros(rows, 8, dtype=torch.int32), torch.zeros(rows + 1, dtype=torch.int32)
    cuda.reverse_links(table, None, rows)
    narrow = [(torch.float32, 3), (torch.float32, 33), (torch.float64, 33)]
    for dtype, channels in [*((dtype, 16) for dtype in cuda.links.GATHER_TYPES), *narrow]:
        features = torch.empty(rows, channels, dtype=dtype)
        cuda.gather_sum(features, (table.flatten(), starts, None), None, None, True)
        cuda.gather_max(features, table, None, True)
        for per_channel in (False, True):
            cuda.gather_products(features, features, table, None, per_channel)


def launch_norms(rows: int) -> None:
    for dtype, channels in [*((dtype, 32) for dtype in products.TYPES), (torch.float32, 20)]:
        features = torch.ones(max(rows, 2), channels, dtype=dtype, requires_grad=True)
        state = [torch.ones(channels, requires_grad=learnt) for learnt in (False, False, True, True)]
        kernels.batch_norm(features, *state, training=True, residual=features, relu=True).sum().backward()
        with torch.no_grad():
            kernels.batch_norm(features, *state, relu=True)


def launch_attention(rows: int) -> None:
    """The widest head of a tile, with dropout, needs the most registers."""
    numbers = torch.zeros(rows, dtype=torch.int32)
    for dimension in (2, 3):
        cuda.curve_order(numbers, torch.zeros(rows, dimension, dtype=torch.int64), True)
    for dtype, setting, channels, dropout in [
        (torch.bfloat16, "highest", 64, 0.1),
        (torch.float16, "highest", 128, 0.1),
        (torch.float32, "highest", 64, 0.1),
        (torch.float32, "highest", 128, 0.1),
        (torch.float32, "high", 24, 0.0),
    ]:
        torch.set_float32_matmul_precision(setting)
        features = torch.empty(rows, 3, 2, channels, dtype=dtype).unbind(1)
        seed = torch.zeros(1, dtype=torch.int64) if dropout else None
        call = Attention(*features, numbers, numbers, None, None, seed, 1.0, dropout)
        out, log_sums = cuda.attention(call)
        cuda.attention_gradients(call, out, log_sums, out)


def survey(name: str, folder: Path) -> dict[str, Any]:
    launches, launch = driver.install(name, folder), runtime.launch
    records: dict[Any, dict[str, Any]] = {}

    def recorded(function: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
        variant = function.variants.get(function.variants.key(-1, arguments, options))
        before = launches.value
        launch(function, grid, *arguments, **options)
        compiled = function.warmup(*arguments, grid=grid, **(runtime.COMMON_OPTIONS | options))
        if compiled not in records:
            counts = {"launches": 0, "direct": 0, "direct_but_another": 0}
            records[compiled] = {**binaries.describe(compiled), "options": options, "first_rows": rows, **counts}
        records[compiled]["launches"] += launches.value - before
        if variant is not None:
            records[compiled]["direct" if variant.run is compiled.run else "direct_but_another"] += 1

    modules = [module for module_name, module in sys.modules.items() if module_name.startswith(cuda.__name__)]
    for module in modules:
        if hasattr(module, "launch"):
            module.launch = recorded
    torch.Tensor.new_empty = torch.Tensor.new_zeros  # No kernel runs, so the counts that launchers read must be 0.
    with kernels.use_backend("triton"):
        for rows in ROWS:
            parts = launch_coordinates(rows)
            launch_products(rows, parts, runtime.card_of(torch.device("cuda", 0)))
            launch_bytes(rows, parts)
            launch_gathers(rows)
            launch_norms(rows)
            launch_attention(rows)
    defined = sorted({kernel for module in modules for kernel in vars(module) if kernel.endswith("_kernel")})
    return {"card": name, "triton": triton.__version__, "defined": defined, "binaries": list(records.values())}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(survey(sys.argv[1], Path(scratch))))
