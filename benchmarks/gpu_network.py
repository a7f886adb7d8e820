"""The stages of gpu.py that run MinkUNet18. Each yields its results as it finds them."""

import argparse
import contextlib
import copy
import functools
import gc
import importlib
import platform
import statistics
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import network
import torch
import triton
import triton.testing
from scenes import load_points, voxel_coordinates
from torch import Tensor

from hypervox import kernels, nn

Results = Iterator[dict[str, Any]]
Step = Callable[[], list[Tensor]]


def device_of(args: argparse.Namespace) -> torch.device:
    return torch.device("cpu" if args.rehearse else "cuda")


def scenes(args: argparse.Namespace) -> Iterator[tuple[dict[str, Any], Tensor]]:
    """What names each scan and batch size, and its coordinates."""
    for path, voxel_size, units in args.scan or [(None, 0.05, 1)]:
        points = load_points(path and Path(path), float(units))
        for batch in args.batches:
            cells = voxel_coordinates(points[:: len(points) // 12 if args.rehearse else 1], float(voxel_size), batch)
            name = {"scene": Path(path).stem if path else "synthetic", "batch": batch, "voxels": len(cells)}
            yield name, torch.from_numpy(cells).to(device_of(args))


def steps(args: argparse.Namespace, engine: str, cells: Tensor, precision: str, fused: bool = False) -> dict[str, Step]:
    """Inference and a training step, each from raw coordinates. Half-precision inference casts the whole model,
    because spconv ignores autocast in evaluation."""
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    if args.rehearse:
        network.DOWN = network.UP = (8, 8, 8, 8)
    device, half = cells.device, precision == "float16"
    net = network.UNet(engine).to(device)
    features, labels = torch.randn(len(cells), 4, device=device), torch.randint(20, (len(cells),), device=device)

    def inference(model: torch.nn.Module) -> Step:
        dtype = torch.float16 if half else torch.float32
        model, inputs = model.to(dtype), features.to(dtype)
        return torch.no_grad()(lambda: [model(inputs, cells.clone())])

    def train() -> list[Tensor]:
        with torch.autocast(device.type, torch.float16, enabled=half):
            logits = net(features, cells.clone())
        loss = torch.nn.functional.cross_entropy(logits.float(), labels)
        return [logits.detach(), *torch.autograd.grad(loss, list(net.parameters()))]

    # spconv's builder holds a Python module, which cannot be copied.
    twin = copy.deepcopy(net, {id(net.layers): net.layers}).eval()
    found = {"infer_fused": inference(nn.fuse(twin))} if fused else {}
    return {"infer": inference(twin), "train": train, **found}


def measure(step: Step, rehearse: bool, repeats: int) -> dict[str, float]:
    """The median time, and the peak memory above what the weights and inputs hold."""

    def seconds() -> float:
        start = time.perf_counter()
        step()
        if not rehearse:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    first = seconds()
    if rehearse:
        return {"first_ms": 1000 * first, "ms": 1000 * first, "peak_mb": 0}
    seconds()
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    median = statistics.median(seconds() for _ in range(repeats))
    peak = torch.cuda.max_memory_allocated() - held
    return {"first_ms": round(1000 * first, 1), "ms": round(1000 * median, 3), "peak_mb": round(peak / 2**20, 1)}


def timings(args: argparse.Namespace, engine: str, precision: str, repeats: int, fused: bool = False) -> Results:
    for scene, cells in scenes(args):
        for name, step in steps(args, engine, cells, precision, fused).items():
            yield {**scene, "step": name, **measure(step, args.rehearse, repeats)}


def machine(args: argparse.Namespace) -> Results:
    if not args.rehearse and not torch.cuda.is_available():
        raise SystemExit("there is no GPU; pass --rehearse to run in Triton's interpreter")
    card = "none" if args.rehearse else torch.cuda.get_device_name()
    versions = {"python": platform.python_version(), "torch": torch.__version__, "triton": triton.__version__}
    yield {"card": card, "cards": torch.cuda.device_count(), **versions}


def ours(args: argparse.Namespace) -> Results:
    with kernels.use_backend("triton"):
        yield from timings(args, "me", args.precision, 15, fused=True)


def reference(args: argparse.Namespace) -> Results:
    with kernels.use_backend("reference"):
        yield from timings(args, "me", "float32", 3)


def _compile_share(shard: int, shards: int) -> None:
    """Make Triton's tuner compile every `shards`-th candidate into the cache on disk, and time none."""

    def run(self: Any, *arguments: Any, grid: Any, warmup: bool, **options: Any) -> None:
        for config in self.configs[shard::shards]:
            with contextlib.suppress(triton.TritonError):  # The tuner drops such candidates too.
                self.fn.run(*arguments, grid=grid, warmup=True, **options, **config.all_kwargs())
        if not self.base_fn.__module__.endswith("gemm"):  # Later kernels need real maps, but not real features.
            self.fn.run(*arguments, grid=grid, warmup=False, **options, **self.configs[0].all_kwargs())

    triton.runtime.Autotuner.run = run


def peer(args: argparse.Namespace) -> Results:
    importlib.import_module("spconv_triton.constants").SPCONV_ALLOW_TF32 = args.precision == "tf32"
    if args.rehearse:
        torch.Tensor.is_cuda = property(lambda tensor: True)  # It refuses CPU tensors, which the interpreter takes.
        importlib.import_module("spconv_triton.pytorch._impl.gemm")._multiprocessor_count = lambda device: 1
        triton.runtime.Autotuner.prune_configs = lambda self, options: self.configs[:1]
        triton.runtime.Autotuner._bench = lambda self, *arguments, **options: [0.0]
        triton.runtime.Autotuner.check_disk_cache = lambda self, key, configs, tune: tune()
    if args.shard:
        _compile_share(*args.shard)
        for step in steps(args, "spconv_triton", next(scenes(args))[1], args.precision).values():
            step()
        return
    # By default each of its candidates is timed for 125 ms, which would take four minutes.
    triton.testing.do_bench = functools.partial(triton.testing.do_bench, warmup=1, rep=4)
    yield from timings(args, "spconv_triton", args.precision, 15)


def waits(step: Step) -> dict[str, int]:
    """How often each line of code made the host wait for the device."""
    if not torch.cuda.is_available():
        return {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        caught.clear()
        step()
        torch.cuda.set_sync_debug_mode("default")
    return Counter(f"{Path(w.filename).name}:{w.lineno}" for w in caught if "synchroniz" in str(w.message))


def profile(step: Step, rehearse: bool) -> tuple[list[Tensor], dict[str, Any]]:
    """The step's results, and what ran on the device."""
    with torch.profiler.profile() as profiler:
        results = step()
        if not rehearse:
            torch.cuda.synchronize()
    place = torch.autograd.DeviceType.CPU if rehearse else torch.autograd.DeviceType.CUDA
    events = [event for event in profiler.events() if event.device_type == place]
    microseconds: Counter[str] = Counter()
    for event in events:
        microseconds[event.name[:70]] += round(event.time_range.elapsed_us())
    slowest = dict(microseconds.most_common(8))
    return results, {"launches": len(events), "device_ms": microseconds.total() / 1000, "slowest_us": slowest}


def checks(args: argparse.Namespace) -> Results:
    """MinkUNet18 has 5 sets. Inference may wait for those; training also for its 14 maps."""
    scene, cells = next(scenes(args))
    allowed, faults = {"infer": 5, "train": 5 + 14}, []
    with kernels.use_backend("reference"):
        expected = {name: step()[0] for name, step in steps(args, "me", cells, "float32").items()}
    with kernels.use_backend("triton"):
        for name, step in steps(args, "me", cells, args.precision).items():
            first = step()
            again, ran = profile(step, args.rehearse)
            repeatable, waited = all(map(torch.equal, first, again)), waits(step)
            error = ((first[0] - expected[name]).norm() / expected[name].norm()).item()
            yield {**scene, "step": name, "repeatable": repeatable, "error": error, "waits": waited, **ran}
            passed = {"repeatable": repeatable, "waits": sum(waited.values()) <= allowed[name], "error": error < 0.05}
            faults += [f"{name} {check}" for check, good in passed.items() if not good]
    if faults:
        raise SystemExit(f"these checks failed: {', '.join(faults)}")
