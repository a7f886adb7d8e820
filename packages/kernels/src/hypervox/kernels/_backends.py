"""Which implementation of the operators serves a device.

A back end is a subpackage with one function per operator. Operators take its name as an argument, so that a traced
program, and a backward pass on another thread, use the one that built their maps.
"""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Iterator
from types import ModuleType

import torch

_PACKAGES = {"cpp": "cpu", "reference": "reference"}
_forced: str | None = None


@functools.cache
def load_backend(name: str) -> ModuleType:
    if name not in _PACKAGES:
        raise ValueError(f"unknown back end {name!r}: choose from {', '.join(_PACKAGES)}")
    return importlib.import_module(f"{__package__}.{_PACKAGES[name]}")


@functools.cache
def _accelerator_backend(device: torch.device) -> str:
    warnings.warn(f"hypervox has no fast kernels for {device}; the slower reference runs instead", stacklevel=2)
    return "reference"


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
    previous, _forced = _forced, name
    try:
        yield
    finally:
        _forced = previous
