"""The time, the memory and the kernels of a step on a GPU."""

import gc
import statistics
import time
from collections import Counter

import torch

from ..common import Row
from ..common.timing import Step

TURNS = 6  # Rotations of a scan, so that no step finds its kernel maps, or its sizes, left by the one before.
MOST_REPEATS = 4 * TURNS
ENOUGH_SECONDS = 0.4


def _seconds(step: Step) -> tuple[float, float]:
    """Until the host has asked for everything, and until the GPU has done it."""
    start = time.perf_counter()
    step()
    asked = time.perf_counter()
    torch.cuda.synchronize()
    return asked - start, time.perf_counter() - start


def measure(step: Step, is_rehearsal: bool) -> Row:
    """The median time, and the most that torch's allocator holds above the weights and the inputs."""
    for _ in range(0 if is_rehearsal else TURNS):  # Compiling and tuning happen here.
        _seconds(step)
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    runs = [_seconds(step) for _ in range(1 if is_rehearsal else TURNS)]
    while not is_rehearsal and len(runs) < MOST_REPEATS and sum(total for _, total in runs) < ENOUGH_SECONDS:
        runs += [_seconds(step) for _ in range(TURNS)]
    host, total = (round(1000 * statistics.median(column), 3) for column in zip(*runs, strict=True))
    peak = torch.cuda.max_memory_allocated() - held
    return {"ms": total, "host_ms": host, "repeats": len(runs), "peak_mb": round(peak / 2**20, 1)}


def profile(step: Step) -> Row:
    """What ran on the GPU."""
    step()
    with torch.profiler.profile() as profiler:
        step()
        torch.cuda.synchronize()
    on_gpu = [event for event in profiler.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    launched = [event for event in on_gpu if not event.is_user_annotation]
    microseconds: Counter[str] = Counter()
    for event in launched:
        microseconds[event.name[:70]] += round(event.time_range.elapsed_us())
    slowest = dict(microseconds.most_common(12))
    return {"launches": len(launched), "device_ms": microseconds.total() / 1000, "slowest_us": slowest}
