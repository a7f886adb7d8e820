"""Time MinkUNet18 in float32, bfloat16 and int8 with each instruction set, and the starter model's network.

The contenders take turns in one process, and a gain is the median of the rounds' ratios.
"""

import argparse
import statistics

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from hypervox import kernels, nn, segment

from ..common import Results
from ..common.hardware import dense_rate
from ..common.scans import add_scan
from ..common.timing import Step, in_turns, median_seconds, ratios
from ..common.workload import Workload


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser)
    help = "a last + or - forces dot products on or off; none skips MinkUNet18"
    parser.add_argument("--instruction-sets", nargs="*", default=kernels.instruction_sets(), help=help)
    parser.add_argument("--rounds", type=int, default=5)


def gains(steps: dict[str, Step], rounds: int) -> dict[str, float]:
    """The first step's seconds, and how many times as fast each other is."""
    (name, base), *others = in_turns(steps, rounds).items()
    found = {f"{name}_s": base} | {other: ratios(base, times) for other, times in others}
    return {key: round(statistics.median(values), 3) for key, values in found.items()}


def minkunet(work: Workload, instruction_sets: list[str], rounds: int) -> Results:
    fused = nn.fuse(work.net)
    int8 = nn.to_int8(work.net, [(work.features, work.coordinates)])
    inference = {
        "fused_float32": lambda: work.infer(fused),
        "bfloat16": lambda: work.infer(fused, torch.bfloat16),
        "int8": lambda: work.infer(int8),
    }
    training = {"float32": work.train, "bfloat16": lambda: work.train(torch.bfloat16)}
    for name in instruction_sets:
        with kernels.use_instruction_set(name.rstrip("+-"), dot_products={"+": True, "-": False}.get(name[-1])):
            row = {"instruction_set": name, "tiles": kernels.narrow_instructions()}
            row["inference"] = gains(inference, rounds)
            if name == kernels.instruction_sets()[0]:
                row["training"] = gains(training, -(-rounds // 2))
        yield row


def starter_share(coordinates: Tensor, rounds: int) -> float:
    """The fused float32 network's share of the dense rate, kernel maps included."""
    backbone = segment.Model.load("aerial").network.backbone
    stem = next(layer for layer in backbone.modules() if isinstance(layer, nn.Convolution))
    features = torch.randn(len(coordinates), stem.in_channels)
    net = nn.fuse(backbone)
    with FlopCounterMode(display=False) as counter:
        net(nn.SparseTensor(features, coordinates))
    taken = median_seconds(lambda: net(nn.SparseTensor(features, coordinates)), 3 * rounds)
    return round(counter.get_total_flops() / taken / dense_rate(), 3)


def run(args: argparse.Namespace) -> Results:
    work = Workload(args.scan.coordinates())
    if args.instruction_sets:
        yield from minkunet(work, args.instruction_sets, args.rounds)
    yield {"voxels": len(work.coordinates), "starter_share": starter_share(work.coordinates, args.rounds)}
