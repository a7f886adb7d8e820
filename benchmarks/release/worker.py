"""One side of the comparison. It reads a request from each line of its input, and answers each with a line of JSON.

Both sides run this file, so it may use only what the release has too.
"""

import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from hypervox import kernels, nn

from ..common import Row
from ..common.hardware import describe_host
from ..common.scans import Scan, parse_scan
from ..common.timing import seconds
from ..common.workload import Workload
from ..host.programs import CONVOLUTIONAL


class Worker:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.clocks: dict[str, Callable[[], float]] = {}

    def describe(self) -> Row:
        return {
            "source": str(Path(nn.__file__).parent),
            "instruction_set": kernels.instruction_set(),
            **describe_host(),
        }

    def prepare_scan(self, flags: list[str], threads: int) -> dict[str, Row]:
        """Each step, run once, with the error of its output against float32's."""
        torch.set_num_threads(threads)
        scan = parse_scan(flags[0].removeprefix("--scan=")) if flags else Scan()
        work = Workload(scan.coordinates())
        models = {"fused": nn.fuse(work.net), "int8": nn.to_int8(work.net, [(work.features, work.coordinates)])}
        steps = {"infer": work.infer, "train": work.train}
        steps |= {name: functools.partial(work.infer, model) for name, model in models.items()}
        self.clocks = {name: functools.partial(seconds, step) for name, step in steps.items()}

        exact = work.infer()
        errors = {name: ((steps[name]() - exact).norm() / exact.norm()).item() for name in models}
        work.train()
        return {name: {"error": float(f"{errors[name]:.3g}")} if name in errors else {} for name in steps}

    def prepare_host(self) -> dict[str, Row]:
        """Each step, run once."""
        from ..host import replay  # It needs Triton.

        self.clocks = replay.clocks(CONVOLUTIONAL, self.folder)
        for clock in self.clocks.values():
            clock()
        return {name: {} for name in self.clocks}

    def count(self) -> list[Row]:
        from ..host import counts  # It needs Triton.

        return list(counts.count(CONVOLUTIONAL))

    def time(self, step: str) -> float:
        return self.clocks[step]()


def serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever a library prints must not be taken for an answer.
    with tempfile.TemporaryDirectory() as folder:
        worker = Worker(Path(folder))
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(worker, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    serve()
