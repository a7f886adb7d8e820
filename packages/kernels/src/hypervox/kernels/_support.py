"""Whether the Triton kernels can run on a device."""

import importlib.util
import os
import shutil
import sys

import torch

OLDEST_CAPABILITY = (7, 5)
AMD_CARDS = ("gfx942",)
FULL_TRITON = (3, 6)  # The oldest that is known to compile every kernel for every card.


def triton_version() -> tuple[int, ...]:
    import triton

    return tuple(map(int, triton.__version__.split(".")[:2]))


def is_triton_early() -> bool:
    return triton_version() < FULL_TRITON


def _card_obstacle(device: torch.device) -> str | None:
    if device.type != "cuda":
        return "they need an NVIDIA or AMD GPU"
    if torch.version.hip:
        architecture = torch.cuda.get_device_properties(device).gcnArchName.partition(":")[0]
        return None if architecture in AMD_CARDS else f"on ROCm they need {' or '.join(AMD_CARDS)}, not {architecture}"
    if torch.cuda.get_device_capability(device) < OLDEST_CAPABILITY:
        return "they need compute capability {}.{}".format(*OLDEST_CAPABILITY)
    return None


def _has_compiler() -> bool:
    """Looks where Triton will. Starting it would not tell: its cache may hold its driver, but not our launchers."""
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return sys.platform == "win32" or any(map(shutil.which, names))  # The port to Windows brings its own.


def _start_triton() -> None:
    """Triton builds a module in C as it starts, for which it needs Python's headers and the driver's library."""
    import triton

    if isinstance(triton.language.zeros, triton.JITFunction):  # The interpreter has no driver.
        triton.runtime.driver.active.get_current_target()


def triton_obstacle(device: torch.device) -> str | None:
    """Why they cannot, or None."""
    if obstacle := _card_obstacle(device):
        return obstacle
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed"
    if not _has_compiler():
        return "Triton needs a C compiler: install gcc or clang, or name one in CC"
    try:
        _start_triton()
    except Exception as error:  # Its faults have no common type.
        cause = f"{type(error).__name__}: {error}"
        return f"Triton, which needs a working C compiler and Python's headers, cannot start: {cause}"
    if torch.version.hip and is_triton_early():
        return "on ROCm they need Triton {}.{} or later".format(*FULL_TRITON)
    return None
