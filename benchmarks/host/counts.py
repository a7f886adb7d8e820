"""Kernel launches and waits for the device, counted on the imitated GPU. Needs Triton 3.6 and numpy<2.4.

The networks are narrow and have a dozen voxels. A torch operator counts as one launch, torch's batch norm as three, and
its sort as a radix sort's passes. `on_a_scan` counts each merge sort as the four launches that a large one takes, and
leaves out the launches that finish a split convolution, since a scan has the rows to fill a GPU without.
"""

import argparse
import math
from collections.abc import Callable, Sequence

import torch

from hypervox import nn
from tools.gpu import imitation
from tools.gpu.imitation_rules import Card, Event

from ..common import Results, Row
from ..common.networks import IN_CHANNELS, NETWORKS
from ..common.timing import Step
from .programs import CONVOLUTIONAL, PROGRAMS, build, few_voxels

AN_EIGHTH = {name: [width // 8 for width in network.WIDTHS] for name, network in NETWORKS.items()}
FREE = {"empty", "new_empty", "empty_like", "empty_strided", "_local_scalar_dense", "_unsafe_view", "lift_fresh"}


def launches(event: Event) -> int:
    if event.kind != "op":
        return int(event.kind == "launch")
    is_view, inputs, outputs = event.details
    if is_view or event.name in FREE or not any(math.prod(shape) for shape, _ in inputs + outputs):
        return 0
    return 5 + 2 * inputs[0][1] if event.name == "sort" else 3 if event.name.startswith("native_batch_norm") else 1


def counted(card: Card, step: Step) -> dict[str, int]:
    with card.recorded() as log:
        step()
    total = sum(map(launches, log))
    names = [event.name for event in log]
    on_a_scan = total + 3 * names.count("_merge_kernel") - names.count("_finish_kernel")
    return {"launches": total, "on_a_scan": on_a_scan, "waits": sum(event.kind == "wait" for event in log)}


def steps(program: str) -> dict[str, Step]:
    coordinates = few_voxels().cuda()
    features = torch.randn(len(coordinates), IN_CHANNELS, device="cuda")
    net, forward = build(program, AN_EIGHTH)
    net.cuda()

    def train() -> None:
        torch.autograd.grad(forward(net.train(), features, coordinates).square().sum(), list(net.parameters()))

    def inference(model: torch.nn.Module) -> Step:
        return torch.no_grad()(lambda: forward(model.eval(), features, coordinates))

    fused = {"fused": inference(nn.fuse(net))} if program == "MinkUNet18" else {}
    return {"train": train, "infer": inference(net), **fused}


def _integers_only(launch: Callable[..., None], kernel: object, arguments: Sequence[object], options: Row) -> None:
    """Interpreting the other kernels takes most of the time, and changes no count of a convolutional network."""
    if not any(isinstance(value, torch.Tensor) and value.is_floating_point() for value in arguments):
        launch(kernel, *arguments, **options)


def count(programs: Sequence[str]) -> Results:
    card = imitation.install()
    interpret_all = card.run
    torch.manual_seed(0)
    for program in programs:
        card.run = _integers_only if program in CONVOLUTIONAL else interpret_all
        for name, step in steps(program).items():
            yield {"program": program, "step": name, **counted(card, step)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)


def run(args: argparse.Namespace) -> Results:
    return count(args.programs)
