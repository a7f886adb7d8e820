"""Compile every kernel that the launchers can ask for, with no GPU, and print a JSON record of each.

The launchers and Triton's own specialisation run as they do on a card; only the driver is a stand-in, and nothing is
launched. Usage: compile_kernels.py CAPABILITY
"""

import functools
import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from hypervox import kernels
from hypervox.kernels import cuda
from hypervox.kernels.cuda import tiles
from hypervox.kernels.cuda.links import GATHER_TYPES
from hypervox.kernels.cuda.runtime import Card

PRECISIONS = [("half", torch.float16), ("half", torch.bfloat16), ("tf32", torch.float32), ("ieee", torch.float32)]
CHANNELS = [*range(1, 257), 384, 512, 1024]


def is_serialised(ptx):
    """Whether ptxas, as it says in a note, waits for each of Hopper's products before it starts the next."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [triton.knobs.nvidia.ptxas.path, "-v", "--gpu-name=sm_90a", "kernel.ptx"]
        return "serialized" in subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)


def describe(compiled, options):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as binary:
        binary.write(compiled.asm["cubin"])
        binary.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary.name], text=True)
    used = {name: int(value) for name, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", usage)}
    ptx = compiled.asm["ptx"]
    return {
        "kernel": compiled.name,
        "type": next(iter(compiled.src.signature.values())),
        "options": options,
        "registers": used["REG"],
        "spilled": used["STACK"] + used["LOCAL"],
        "shared": compiled.metadata.shared,
        "products": sorted(set(re.findall(r"\b(wgmma\.mma_async|mma\.sync)\S*?\.(f32|f16)\.(\w+)", ptx))),
        "operand_buffers": [
            int(n) for n in re.findall(r"local_alloc : \(\) -> !ttg.memdesc<(\d+)x\d+x\d+xb?f", compiled.asm["ttgir"])
        ],
        "copies_16_bytes": bool(re.search(r"cp\.async\.cg\.shared\.global", ptx)),
        "serialised": "wgmma" in ptx and is_serialised(ptx),
        "atomics": bool(re.search(r"\b(atom|red)\.", ptx)),
    }


@functools.cache
def channels_of_each_tile(choose, precision):
    return list({choose(precision, *pair): pair for pair in itertools.product(reversed(CHANNELS), repeat=2)}.values())


def launch_coordinates(rows):
    for columns in (2, 3, 4, 5, 8):
        cells, ones = torch.zeros(rows, columns, dtype=torch.int32), (1,) * (columns - 1)
        cuda.unique(cells[:0])  # It indexes with what its kernels wrote.
        cuda.stride(cells, ones)
        cuda.generate(cells, ones, ones, ones)
        found = kernels.cell_set(cells)
        for volume in (8, 27):
            parts = cuda.kernel_map(*found, *found, ones * volume, ones, True)
    return parts


def launch_products(rows, parts, convolution_tile):
    for precision, dtype in PRECISIONS:
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        for inputs, outputs in channels_of_each_tile(convolution_tile, precision):
            features = torch.empty(rows + 1, inputs, dtype=dtype)[rows % 2 :][:rows]  # Aligned, or not.
            weight, bias = features.new_empty(27, inputs, outputs), features.new_empty(outputs)
            cuda.convolution(features, weight, None, None, False, parts, False)
            cuda.convolution(features, weight[:1], bias, features.new_empty(rows, outputs), True, [], True)
        for inputs, outputs in channels_of_each_tile(tiles.gradient_tile, precision):
            features, gradient = torch.empty(rows, inputs, dtype=dtype), torch.empty(rows, outputs, dtype=dtype)
            cuda.weight_gradient(features, gradient, 27, parts, True)
            cuda.weight_gradient(features, gradient, 1, [], False)


def launch_gathers(rows):
    table, starts = torch.zeros(rows, 8, dtype=torch.int32), torch.zeros(rows + 1, dtype=torch.int32)
    cuda.reverse_links(table, None, rows)
    for dtype, channels in itertools.product(GATHER_TYPES, (3, 16, 33)):
        features = torch.empty(rows, channels, dtype=dtype)
        cuda.gather_sum(features, table.flatten(), starts, None, None, None, True)
        cuda.gather_max(features, table, None, True)
        for per_channel in (False, True):
            cuda.gather_products(features, features, table, None, per_channel)


def main():
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_target=lambda: target, get_current_device=int, get_current_stream=int)
    )
    card = Card(132, target.arch // 10)
    for name in ("convolution", "weight_gradient"):
        sys.modules[f"{cuda.__name__}.{name}"].card_of = lambda device: card
    convolution_tile = functools.partial(tiles.convolution_tile, generation=card.generation)
    records, run = {}, triton.JITFunction.run

    def compile_only(self, *arguments, grid, warmup, **options):
        compiled = run(self, *arguments, grid=grid, warmup=True, **options)
        if compiled not in records:
            records[compiled] = {**describe(compiled, options), "first_rows": rows}

    triton.JITFunction.run = compile_only
    torch.Tensor.new_empty = torch.Tensor.new_zeros  # No kernel runs, so the counts that launchers read must be 0.
    for rows in (20000, 1, 16, 17, 0):
        with kernels.use_backend("triton"):
            launch_products(rows, launch_coordinates(rows), convolution_tile)
            launch_gathers(rows)
    modules = [module for name, module in sys.modules.items() if name.startswith(cuda.__name__)]
    defined = {name for module in modules for name in vars(module) if name.endswith("_kernel")}
    print(json.dumps({"defined": sorted(defined), "compiled": list(records.values())}))


if __name__ == "__main__":
    main()
