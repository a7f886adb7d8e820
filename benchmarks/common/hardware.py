"""What the results were measured on."""

import os
import platform
from pathlib import Path

import torch

from . import Row
from .timing import Step, median_seconds


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']})" if "cpu family" in fields else fields["model name"]


def describe_host() -> Row:
    return {"processor": processor(), "python": platform.python_version(), "torch": str(torch.__version__)}


def blas_variables() -> dict[str, str]:
    """These change the dense rate, and so every share."""
    return {name: value for name, value in os.environ.items() if name.startswith(("OPENBLAS_", "MKL_"))}


def finished(step: Step, device: str) -> Step:
    """The step, and then a wait until the device has done it."""
    return (lambda: (step(), torch.cuda.synchronize())) if device == "cuda" else step


def dense_rate(device: str = "cpu", dtype: torch.dtype | None = None) -> float:
    """FLOP/s of a large dense product. On a CPU it is always float32, by the faster of torch's and NumPy's BLAS."""
    on_gpu = device == "cuda"
    size = 8192 if on_gpu else 2048
    matrix = torch.randn(size, size, device=device, dtype=dtype if on_gpu else None)
    operands = [matrix] if on_gpu else [matrix, matrix.numpy()]
    return 2 * size**3 / min(median_seconds(finished(lambda m=m: m @ m, device), 5) for m in operands)
