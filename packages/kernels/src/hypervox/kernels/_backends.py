"""Which implementation of the operators serves a device.

Operators take a back end's name as an argument, so that a traced program, and a backward pass on another thread, use
the one that built their maps.
"""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from ._support import triton_obstacle
from .internals import mark_constant

_PACKAGES = {"cpp": ".cpu", "reference": ".reference", "triton": ".cuda"}
_forced: str | None = None
_chosen: dict[torch.device, str] = {}


@functools.cache
def load_backend(name: str) -> ModuleType:
    """A subpackage with the functions of `reference`, which define the results."""
    if name not in _PACKAGES:
        raise ValueError(f"unknown back end {name!r}: choose from {', '.join(_PACKAGES)}")
    return importlib.import_module(_PACKAGES[name], __package__)


def on_backend(function: str) -> Callable[..., Any]:
    """The body of an operator that only calls `function` in the back end that its last argument names."""
    return lambda *inputs: getattr(load_backend(inputs[-1]), function)(*inputs[:-1])


@mark_constant
def _accelerator_backend(device: torch.device) -> str:
    if device not in _chosen:
        obstacle = triton_obstacle(device)
        _chosen[device] = "reference" if obstacle else "triton"
        if obstacle:
            message = f"hypervox has no fast kernels for {device} ({obstacle}); the slower reference runs instead"
            warnings.warn(message, stacklevel=3)
    return _chosen[device]


def backend_for(device: torch.device) -> str:
    """Name the back end that operators use on `device`."""
    if _forced is not None:
        return _forced
    return "cpp" if device.type == "cpu" else _accelerator_backend(device)


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Make every thread use the named back end for new sets and maps, to test it or to compare with it."""
    global _forced
    load_backend(name)
    previous = _forced
    _forced = name
    try:
        yield
    finally:
        _forced = previous
