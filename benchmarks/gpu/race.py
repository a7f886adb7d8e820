"""The race: one program in spconv's names, run on our front end and then on the peer, each in a process of its own.

Ours goes first, and leaves its weights and its outputs in files. The peer loads those weights, and checks its own
outputs against ours.
"""

import importlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import torch

from ..common import Results, Row
from ..common.networks import NETWORKS, Network, adopt_statistics
from .agreement import Output, agreement, in_order
from .measuring import TURNS, measure, profile
from .settings import Settings
from .steps import Step, inputs_of, network_of, steps_of


def _weights_path(settings: Settings, network: str) -> Path:
    return settings.work / f"{network} weights.pt"


def _output_path(settings: Settings, case: Row) -> Path:
    number = [scan.name for scan in settings.scans].index(case["scene"])
    return settings.work / "{} {network} {batch} {precision} {step}.pt".format(number, **case)


def _our_network(settings: Settings, name: str) -> Network:
    """With the statistics of a real input, which the CPU finds with nothing to compile."""
    net = network_of(settings, "spconv", name)
    path = _weights_path(settings, name)
    if not path.exists():
        with torch.no_grad():
            adopt_statistics(net, *inputs_of(settings, settings.scans[0], 1, "cpu"))
        torch.save(net.state_dict(), path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    net.load_state_dict(torch.load(path))
    return net


def _cases(
    settings: Settings, nets: dict[str, Network], precision: str, batch: int, device: str = "cuda"
) -> Iterator[tuple[Row, Step]]:
    for scan in settings.scans:
        scenes = [inputs_of(settings, scan, batch, device, turn) for turn in range(1 if settings.rehearsal else TURNS)]
        for network, net in nets.items():
            case = {"scene": scan.name, "network": network, "batch": batch, "precision": precision}
            for name, step in steps_of(net, scenes, precision).items():
                yield {**case, "step": name, "voxels": len(scenes[0].coordinates)}, step


def _first_output(step: Step) -> Output:
    output = step().output
    return in_order(output.indices, output.features)


def compile_ours(settings: Settings, network: str, precision: str) -> Results:
    """Fill Triton's cache on disk."""
    for batch in settings.batches:  # A small batch splits its products, which takes other kernels.
        scene = inputs_of(settings, settings.scans[0], batch)
        for step in steps_of(network_of(settings, "spconv", network), [scene], precision).values():
            step()
        yield {"batch": batch}


def ours(settings: Settings, batch: int) -> Results:
    nets = {name: _our_network(settings, name) for name in NETWORKS}
    for precision in settings.precisions:
        for case, step in _cases(settings, nets, precision, batch):
            try:
                torch.save(tuple(_first_output(step)), _output_path(settings, case))
                yield case | measure(step, bool(settings.rehearsal))
            except torch.OutOfMemoryError:
                yield case | {"out_of_memory": True}


def _import_peer(library: str, folder: str) -> None:
    found = importlib.import_module(library).__file__
    if not Path(found).is_relative_to(folder):
        raise SystemExit(f"{library} came from {found}, and not from the peer's folder {folder}")


def peer(
    settings: Settings, batch: int, library: str, folder: str, device: str, candidates: dict[str, list[int]]
) -> Results:
    """`candidates` are those of spconv-triton's kernels that have been compiled, for each precision."""
    if device == "cpu":  # Even on a CPU, spconv's backward pass asks torch for the current CUDA stream.
        importlib.import_module("tools.gpu.hardware").announce(settings.rehearsal)
    _import_peer(library, folder)
    nets = {name: network_of(settings, library, name) for name in NETWORKS}
    for name, net in nets.items():
        net.load_state_dict(torch.load(_weights_path(settings, name)))

    disagreements = 0
    for precision in settings.precisions:
        notes = {}
        if library == "spconv_triton":
            from .spconv_triton_tuning import tune_over  # Which imports it.

            notes["tuned"] = tune_over(settings, candidates.get(precision, [0]))
        for case, step in _cases(settings, nets, precision, batch, device):
            path = _output_path(settings, case)
            if not path.exists():  # Ours did not get this far.
                continue
            try:
                case |= agreement(Output(*torch.load(path)), _first_output(step), precision)
                disagreements += not case["agrees"]
                yield case | notes | measure(step, bool(settings.rehearsal))
            except torch.OutOfMemoryError:
                yield case | {"out_of_memory": True}
            path.unlink()
    if disagreements:
        raise SystemExit(f"our outputs and the peer's disagree in {disagreements} cases")


def profiles(settings: Settings) -> Results:
    """A stage apart, because a process that has been profiled launches more slowly ever after."""
    nets = {name: network_of(settings, "spconv", name) for name in NETWORKS}
    first_scan = settings._replace(scans=settings.scans[:1])
    for precision, batch in itertools.product(settings.precisions, settings.batches):
        for case, step in _cases(first_scan, nets, precision, batch):
            yield case | profile(step)
