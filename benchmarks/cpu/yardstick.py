"""Time MinkUNet18 on a scan, through whichever library answers to an import name: ours, or the original.

Every step starts from raw coordinates, so it pays for its own kernel maps. `*_share` is the network's useful arithmetic
per second, over the rate of a dense matrix product in the same run. A training step counts as three forward passes.
A share can be compared across noisy machines; seconds cannot.
"""

import argparse
import contextlib
import importlib
import resource
import statistics
import warnings

import numpy as np
import torch

from ..common import Results, Row
from ..common.arithmetic import useful_flop
from ..common.hardware import dense_rate, finished
from ..common.libraries import LIBRARIES
from ..common.scans import add_scan
from ..common.timing import median_seconds, seconds
from ..common.workload import Workload

PASSES = {"infer": 1, "train": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--shuffle", action="store_true", help="rows in random order")
    parser.add_argument("--library", default="me", choices=LIBRARIES)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--amp", choices=["bfloat16", "float16"], help="autocast to this type")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-train", action="store_true")
    parser.add_argument("--fuse", action="store_true", help="apply hypervox.nn.fuse; implies --no-train")
    parser.add_argument("--instruction-set", help="make hypervox use this one, such as avx2")


def shares(row: Row) -> dict[str, float]:
    """From a result's arithmetic, times and dense rate."""
    return {
        f"{step}_share": round(passes * row["gflop"] / row[f"{step}_s"] / row["dense_gflops"], 4)
        for step, passes in PASSES.items()
        if f"{step}_s" in row
    }


@torch.no_grad()
def map_seconds(work: Workload) -> float:
    """What a one-channel 3x3x3 convolution of a new tensor takes beyond a repeat, which finds its kernel map cached."""
    convolution = work.net.library.submanifold(1, 1, 3, 0).to(work.device)
    gaps = []
    for _ in range(15):
        x = work.net.library.tensor(torch.ones_like(work.features[:, :1]), work.coordinates.clone(), None)
        step = finished(lambda x=x: convolution(x), work.device)
        gaps.append(seconds(step) - seconds(step))
    return statistics.median(gaps)


def measure(args: argparse.Namespace) -> dict[str, float]:
    coordinates = args.scan.coordinates(args.batch)
    if args.shuffle:
        coordinates = np.random.default_rng(0).permutation(coordinates)
    work = Workload(coordinates, args.library, args.device)
    autocast = getattr(torch, args.amp) if args.amp else None
    fused = importlib.import_module("hypervox.nn").fuse(work.net) if args.fuse else None
    steps = {"infer_s": lambda: work.infer(fused, autocast)}
    if not (args.no_train or args.fuse):
        steps["train_s"] = lambda: work.train(autocast)

    row = {"voxels": len(coordinates), "gflop": useful_flop(coordinates) / 1e9}
    row |= {name: median_seconds(finished(step, args.device), args.repeats) for name, step in steps.items()}
    row["peak_rss_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if args.library == "me":
        row["map_ms"] = 1000 * map_seconds(work)
    row["dense_gflops"] = dense_rate(args.device, autocast) / 1e9
    return row | shares(row)


def run(args: argparse.Namespace) -> Results:
    warnings.simplefilter("ignore")
    with contextlib.ExitStack() as stack:
        if args.instruction_set:
            stack.enter_context(importlib.import_module("hypervox.kernels").use_instruction_set(args.instruction_set))
        yield {"scene": args.scan.name, **{name: round(value, 4) for name, value in measure(args).items()}}
