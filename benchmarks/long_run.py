"""Resident memory over thousands of training steps on one shared coordinate manager. Linux only; prints JSON.

Each step has new synthetic coordinates of another size, and does arithmetic between tensors on different sets.
"""

import argparse
import json
import os
from pathlib import Path

import torch

from hypervox import nn


def resident_mb() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--points", type=int, default=4000, help="the most in a step")
    args = parser.parse_args()
    torch.manual_seed(0)
    manager = nn.CoordinateManager(3)

    def draw() -> nn.SparseTensor:
        rows = int(torch.randint(args.points // 2, args.points + 1, ()))
        cells = torch.randint(40, (rows, 4)) % torch.tensor([2, 40, 40, 4])
        return nn.SparseTensor(torch.randn(rows, 16), cells, coordinate_manager=manager)

    down, up = nn.Convolution(16, 16, 2, 2, dimension=3), nn.ConvolutionTranspose(16, 16, 2, 2, dimension=3)
    net = torch.nn.Sequential(down, nn.BasicBlock(16, 16, dimension=3), up)
    optimiser, fixed, found = torch.optim.SGD(net.parameters(), 0.01), draw(), {}
    for step in range(1, args.steps + 1):
        optimiser.zero_grad()
        (net(draw() + fixed) - fixed).F.square().mean().backward()
        optimiser.step()
        if step % max(1, args.steps // 5) == 0:
            found[step] = resident_mb()
    print(json.dumps({"resident_mb_by_step": found}))


if __name__ == "__main__":
    main()
