"""Clocks for the host's share of a step on a GPU, with no GPU. Needs Triton 3.6 and numpy<2.4.

Triton's real launcher calls a driver that does nothing, on host tensors. Since no kernel runs, what the integer kernels
would write is first recorded in Triton's interpreter, by another process, and then copied into place off the clock.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
import triton
from torch import Tensor

from hypervox import kernels, nn
from hypervox.kernels import cuda
from tools.gpu.interpreter import quickened
from tools.gpu.stub import driver

from ..common import ROOT
from ..common.networks import IN_CHANNELS
from ..common.timing import Step
from .programs import MULTIPLES_OF_8, build, few_voxels

Tape = list[list[Tensor]]  # For each launch of an integer kernel, its tensors afterwards.


def _steps_of(program: str) -> dict[str, Step]:
    """In float16: inference casts the model, and training runs under autocast."""
    coordinates = few_voxels()
    features = torch.randn(len(coordinates), IN_CHANNELS)
    halved = features.half()
    net, forward = build(program, MULTIPLES_OF_8)
    frozen = build(program, MULTIPLES_OF_8)[0].eval().half()

    def train() -> None:
        with torch.autocast("cpu", torch.float16):
            out = forward(net, features, coordinates)
        torch.autograd.grad(out.float().square().sum(), list(net.parameters()))

    def inference(model: torch.nn.Module) -> Step:
        return torch.no_grad()(lambda: forward(model, halved, coordinates))

    fused = {"fused": inference(nn.fuse(net).half())} if program == "MinkUNet18" else {}
    return {"infer": inference(frozen), "train": train, **fused}


def _skip_the_peers_tuning() -> None:
    from spconv_triton.pytorch._impl import gemm

    gemm._multiprocessor_count = lambda device: 1
    tuner = triton.runtime.Autotuner
    tuner.prune_configs = lambda self, options: self.configs[:1]
    tuner._bench = lambda self, *arguments, **options: [0.0]
    tuner.check_disk_cache = lambda self, key, configs, tune: tune()


def _steps(programs: Sequence[str]) -> dict[str, Step]:
    """With one multiprocessor, a dozen voxels split as few loops as a real scan does."""
    torch.set_num_threads(1)
    if any(program.startswith("spconv_triton") for program in programs):
        _skip_the_peers_tuning()
    torch.Tensor.is_cuda = property(lambda tensor: True)
    for name, module in list(sys.modules.items()):
        if name.startswith(cuda.__name__) and hasattr(module, "card_of"):
            module.card_of = lambda device: cuda.runtime.Card(1, 9)
    return {f"{program} {name}": step for program in programs for name, step in _steps_of(program).items()}


def _tensors(arguments: Sequence[object]) -> tuple[list[Tensor], list[Tensor]]:
    """The integer tensors, and the floating-point ones."""
    found = [value.data for value in arguments if isinstance(value, Tensor)]
    return [t for t in found if not t.is_floating_point()], [t for t in found if t.is_floating_point()]


def _record(programs: Sequence[str]) -> dict[str, Tape]:
    kernel_class = quickened()
    interpret = kernel_class.run
    tapes: dict[str, Tape] = {}

    def launch(kernel: object, *arguments: object, **options: object) -> None:
        integers, floats = _tensors(arguments)
        if not floats:
            interpret(kernel, *arguments, **options)
            tapes[name].append([tensor.clone() for tensor in integers])

    kernel_class.run = launch
    with kernels.use_backend("triton"):
        for name, step in _steps(programs).items():
            tapes[name] = []
            step()
    return tapes


class _Player:
    def __init__(self) -> None:
        self.tape: Iterator[list[Tensor]] = iter(())
        self.off_the_clock = 0.0
        launcher = triton.runtime.driver.active.launcher_cls
        launch = launcher.__call__

        def launch_and_play(instance: object, *arguments: object) -> None:
            launch(instance, *arguments)
            self._play(arguments)

        launcher.__call__ = launch_and_play

    def _play(self, arguments: Sequence[object]) -> None:
        start = time.thread_time()
        integers, floats = _tensors(arguments)
        for tensor, values in () if floats else zip(integers, next(self.tape), strict=True):
            tensor.copy_(values)
        for tensor in floats:  # Whatever the memory held might be slow to compute with.
            tensor.zero_()
        self.off_the_clock += time.thread_time() - start

    def seconds(self, step: Step, tape: Tape) -> float:
        self.tape = iter(tape)
        self.off_the_clock = 0.0
        with kernels.use_backend("triton"):
            start = time.thread_time()
            step()
            return time.thread_time() - start - self.off_the_clock


def clocks(programs: Sequence[str], folder: Path) -> dict[str, Callable[[], float]]:
    """For each step of each program, a function that runs it and returns its seconds.

    The first call compiles. The process is fit for nothing else afterwards, and `folder` must last as long as it does.
    """
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "tapes.pt")
        command = [sys.executable, "-m", __name__, path, *programs]
        subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, cwd=ROOT, check=True)
        tapes = torch.load(path)
    driver.install("sm_90", folder)
    player = _Player()
    return {name: functools.partial(player.seconds, step, tapes[name]) for name, step in _steps(programs).items()}


if __name__ == "__main__":
    torch.save(_record(sys.argv[2:]), sys.argv[1])
