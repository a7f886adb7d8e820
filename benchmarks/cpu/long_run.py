"""Resident memory over thousands of training steps. Linux only.

Each step has new synthetic coordinates of another size, and does arithmetic with one tensor that lives for the whole
run. So memory would grow if a set kept what it had cached for sets that are gone.
"""

import argparse
import os
from pathlib import Path

import torch

from hypervox import nn

from ..common import Results


def resident_mb() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--points", type=int, default=4000, help="the most in a step")


def run(args: argparse.Namespace) -> Results:
    torch.manual_seed(0)

    def draw() -> nn.SparseTensor:
        rows = int(torch.randint(args.points // 2, args.points + 1, ()))
        cells = torch.randint(40, (rows, 4)) % torch.tensor([2, 40, 40, 4])
        return nn.SparseTensor(torch.randn(rows, 16), cells)

    net = torch.nn.Sequential(
        nn.Convolution(16, 16, 2, 2, dimension=3),
        nn.BasicBlock(16, 16, dimension=3),
        nn.ConvolutionTranspose(16, 16, 2, 2, dimension=3),
    )
    optimiser = torch.optim.SGD(net.parameters(), 0.01)
    fixed = draw()
    found = {}
    for step in range(1, args.steps + 1):
        optimiser.zero_grad()
        (net(draw() + fixed) - fixed).F.square().mean().backward()
        optimiser.step()
        if step % max(1, args.steps // 5) == 0:
            found[step] = resident_mb()
    yield {"resident_mb_by_step": found}
