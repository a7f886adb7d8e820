"""The host's time for MinkUNet18's steps, ours beside spconv-triton's, with no GPU. Prints JSON. See gpu.md.

Triton's real launcher calls a driver that does nothing. The network is narrow and has a few voxels, so torch's own
operators cost only their dispatch. No kernel runs, so what the integer kernels would write is first recorded in the
interpreter, and then copied into place off the clock.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import network
import numpy as np
import torch
from torch import Tensor

from hypervox import kernels, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

ENGINES = ("me", "spconv_triton")
ROUNDS = 60


def steps(engine: str) -> dict[str, Callable[[], object]]:
    network.DOWN, network.UP = (8, 16, 8, 16), (16, 8, 8, 8)
    drawn = np.random.default_rng(0).integers(40, size=(12, 4)) * [0, 1, 1, 1]
    cells = torch.from_numpy(np.unique(drawn, axis=0)).int()
    features, labels = torch.randn(len(cells), 4), torch.randint(20, (len(cells),))
    net, half, narrow = network.UNet(engine), network.UNet(engine).eval().half(), features.half()

    def train() -> None:
        with torch.autocast("cpu", torch.float16):
            logits = net(features, cells.clone())
        torch.autograd.grad(torch.nn.functional.cross_entropy(logits.float(), labels), list(net.parameters()))

    found = {"infer": torch.no_grad()(lambda: half(narrow, cells.clone())), "train": train}
    if engine == "me":
        fused = nn.fuse(type("Narrow", (nn.models.MinkUNet18,), {"PLANES": network.DOWN + network.UP})(4, 20)).half()
        found["fused"] = torch.no_grad()(lambda: fused(nn.SparseTensor(narrow, cells.clone())))
    return {f"{engine} {name}": step for name, step in found.items()}


def all_steps() -> dict[str, Callable[[], object]]:
    """Both engines, on host tensors, with no tuning, and with as few split loops as on a real scan."""
    import triton
    from spconv_triton.pytorch._impl import gemm

    from hypervox.kernels import cuda

    torch.Tensor.is_cuda, gemm._multiprocessor_count = property(lambda tensor: True), lambda device: 1
    for name, module in list(sys.modules.items()):
        if name.startswith(cuda.__name__) and hasattr(module, "card_of"):
            module.card_of = lambda device: cuda.runtime.Card(1, 9)
    tuner = triton.runtime.Autotuner
    tuner.prune_configs = lambda self, options: self.configs[:1]
    tuner._bench = lambda self, *arguments, **options: [0.0]
    tuner.check_disk_cache = lambda self, key, configs, tune: tune()
    return {name: step for engine in ENGINES for name, step in steps(engine).items()}


def _tensors(arguments: tuple[Any, ...]) -> tuple[list[Tensor], list[Tensor]]:
    """The integer tensors, and the floating-point ones."""
    found = [value.data for value in arguments if isinstance(value, Tensor)]
    return [t for t in found if not t.is_floating_point()], [t for t in found if t.is_floating_point()]


def record(path: Path) -> None:
    from tools.gpu.interpreter import quickened

    kernel_class, tapes = quickened(), {}
    run = kernel_class.run

    def launch(kernel: Any, *arguments: Any, grid: Any, **options: Any) -> None:
        integers, floats = _tensors(arguments)
        if not floats:
            run(kernel, *arguments, grid=grid, **options)
            tape.append([tensor.clone() for tensor in integers])

    kernel_class.run = launch
    for name, step in all_steps().items():
        tape = tapes[name] = []
        step()
    torch.save(tapes, path)


def replay(path: Path) -> dict[str, Any]:
    import triton

    from tools.gpu import stub_driver

    stub_driver.install("sm_90", path.parent)
    launcher, tapes = triton.runtime.driver.active.launcher_cls, torch.load(path)
    call, clock, paused = launcher.__call__, time.thread_time, 0.0
    tape: Iterator[list[Tensor]] = iter(())

    def launch(self: Any, *arguments: Any) -> None:
        nonlocal paused
        call(self, *arguments)
        start = clock()
        integers, floats = _tensors(arguments)
        for tensor, values in () if floats else zip(integers, next(tape), strict=True):
            tensor.copy_(values)
        for tensor in floats:  # Whatever the memory held might be slow to compute with.
            tensor.zero_()
        paused += clock() - start

    launcher.__call__ = launch
    made = all_steps()
    times: dict[str, list[float]] = {name: [] for name in made}
    for _ in range(ROUNDS):
        for name, step in made.items():
            tape, paused, start = iter(tapes[name]), 0.0, clock()
            step()
            times[name].append(clock() - start - paused)
    ms = {name: round(1000 * float(np.median(seconds[1:])), 2) for name, seconds in times.items()}
    ratios = {step: round(ms[f"me {step}"] / ms[f"spconv_triton {step}"], 2) for step in ("infer", "train")}
    return {"triton": triton.__version__, "ms": ms, "ours_over_spconv_triton": ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    path = parser.parse_args().record
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, kernels.use_backend("triton"):
        if path:
            record(path)
            return
        path = Path(folder, "tapes.pt")
        subprocess.run(
            [sys.executable, __file__, "--record", path], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
        )
        print(json.dumps(replay(path)))


if __name__ == "__main__":
    main()
