"""MinkUNet18's steps on a GPU, and the stages of gpu.py that time ours. Each yields its results as it finds them."""

import argparse
import copy
import functools
import gc
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import network
import torch
from scenes import load_points, voxel_coordinates
from torch import Tensor

from hypervox import kernels, nn

Results = Iterator[dict[str, Any]]
Step = Callable[[], list[Tensor]]

MOST_REPEATS, FEWEST_REPEATS, ENOUGH_SECONDS = 15, 3, 0.4
REHEARSED_POINTS = 200
LOSS_SCALE = 1 / 64  # Of the sum over the voxels. Their mean would make float16 gradients underflow.


@functools.cache
def _cells(path: str | None, voxel_size: float, units: float, batch: int, rehearse: bool) -> Tensor:
    points = load_points(Path(path) if path else None, units)
    return torch.from_numpy(voxel_coordinates(points[: REHEARSED_POINTS if rehearse else None], voxel_size, batch))


def scenes(args: argparse.Namespace, device: str = "cuda") -> Iterator[tuple[dict[str, Any], Tensor]]:
    """What names each scan and batch size, and its coordinates."""
    scans = args.scan or [(None, 0.05, 1)]
    for batch in args.batches:
        for path, voxel_size, units in scans[:1] if args.rehearse else scans:
            cells = _cells(path, float(voxel_size), float(units), batch, args.rehearse)
            name = {"scene": Path(path).stem if path else "synthetic", "batch": batch, "voxels": len(cells)}
            yield name, cells.to(device)


def steps(args: argparse.Namespace, engine: str, cells: Tensor, precision: str) -> dict[str, Step]:
    """Inference and a training step, each from raw coordinates. They return the logits, and then any gradients.

    Half-precision inference casts the whole model, because spconv ignores autocast in evaluation.
    """
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    if args.rehearse:
        network.DOWN, network.UP = (16,), (8,)
    half, wide = precision == "float16", torch.float64 if precision == "float64" else torch.float32
    net = network.UNet(engine).to(cells.device, wide)
    features = torch.randn(len(cells), 4).to(cells.device, wide)
    labels = torch.randint(20, (len(cells),)).to(cells.device)

    def inference(model: torch.nn.Module) -> Step:
        dtype = torch.float16 if half else wide
        model, inputs = model.to(dtype), features.to(dtype)
        return torch.no_grad()(lambda: [model(inputs, cells.clone())])

    def train() -> list[Tensor]:
        # On the imitated card torch's own operators are the CPU's, and spconv leaves it to them to cast.
        on_cpu = half and args.rehearse and engine != "me"
        with torch.autocast("cuda", torch.float16, half), torch.autocast("cpu", torch.float16, on_cpu):
            logits = net(features, cells.clone())
        loss = LOSS_SCALE * torch.nn.functional.cross_entropy(logits.to(wide), labels, reduction="sum")
        return [logits.detach(), *torch.autograd.grad(loss, list(net.parameters()))]

    # spconv's builder holds a Python module, which cannot be copied.
    twin = copy.deepcopy(net, {id(net.layers): net.layers}).eval()
    fused = {"infer_fused": inference(nn.fuse(twin))} if engine == "me" else {}
    return {"infer": inference(twin), "train": train, **fused}


def _seconds(step: Callable[[], object], wait: Callable[[], None]) -> tuple[float, float]:
    """Until the host has asked for everything, and until it is all done."""
    start = time.perf_counter()
    step()
    asked = time.perf_counter()
    wait()
    return asked - start, time.perf_counter() - start


def median_times(step: Callable[[], object], wait: Callable[[], None], rehearse: bool) -> dict[str, float]:
    runs = [_seconds(step, wait)]
    while not rehearse and len(runs) < MOST_REPEATS:
        if len(runs) >= FEWEST_REPEATS and sum(total for _, total in runs) > ENOUGH_SECONDS:
            break
        runs.append(_seconds(step, wait))
    host, total = (round(1000 * statistics.median(column), 3) for column in zip(*runs, strict=True))
    return {"ms": total, "host_ms": host, "repeats": len(runs)}


def measure(step: Step, rehearse: bool) -> dict[str, float]:
    """The median time, and the peak memory above what the weights and inputs hold."""
    first = _seconds(step, torch.cuda.synchronize)[1]
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    times = median_times(step, torch.cuda.synchronize, rehearse)
    peak = torch.cuda.max_memory_allocated() - held
    return {**times, "first_ms": round(1000 * first, 1), "peak_mb": round(peak / 2**20, 1)}


def profile(step: Step) -> dict[str, Any]:
    """What ran on the device."""
    with torch.profiler.profile() as profiler:
        step()
        torch.cuda.synchronize()
    ran = [event for event in profiler.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    kernels_run = [event for event in ran if not event.is_user_annotation]
    microseconds: Counter[str] = Counter()
    for event in kernels_run:
        microseconds[event.name[:70]] += round(event.time_range.elapsed_us())
    slowest = dict(microseconds.most_common(12))
    return {"launches": len(kernels_run), "device_ms": microseconds.total() / 1000, "slowest_us": slowest}


def timings(args: argparse.Namespace, engine: str, precision: str, names: tuple[str, ...]) -> Results:
    for scene, cells in scenes(args):
        made = steps(args, engine, cells, precision)
        for name in names:
            try:
                yield {**scene, "precision": precision, "step": name, **measure(made[name], args.rehearse)}
            except torch.OutOfMemoryError:
                print(f"{name} in {precision} does not fit on this card: {scene}")


def ours(args: argparse.Namespace) -> Results:
    for precision in args.precisions:
        yield from timings(args, "me", precision, ("infer_fused", "infer", "train"))


def profiles(args: argparse.Namespace) -> Results:
    """A stage apart, because a process that has been profiled launches more slowly ever after."""
    scene, cells = next(scenes(args))
    for precision in args.precisions:
        for name, step in steps(args, "me", cells, precision).items():
            step()
            yield {**scene, "precision": precision, "step": name, **profile(step)}


def reference(args: argparse.Namespace) -> Results:
    with kernels.use_backend("reference"):
        yield from timings(args, "me", "float32", ("infer", "train"))
