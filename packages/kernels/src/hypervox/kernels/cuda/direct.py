"""Launching a compiled kernel again without Triton's search for it, which costs more than the launch.

This is the one file that leans on Triton's internals. The first launch of each variant goes through Triton, and so
does every launch on a version or a device for which this has not been checked.
"""

import operator
from collections.abc import Hashable, Sequence
from typing import Any

import triton
from triton.compiler import CompiledKernel

CHECKED_VERSIONS = ("3.6", "3.7", "3.8", "3.9")

_dtype = operator.attrgetter("dtype")


def _version() -> str:
    return ".".join(triton.__version__.split(".")[:2])


class Variant:
    """One binary, loaded on one device."""

    def __init__(self, compiled: Any, constants: Sequence[Any]) -> None:
        driver = triton.runtime.driver.active
        self.current_device, self.current_stream = driver.get_current_device, driver.get_current_stream
        self.device, self.knobs = self.current_device(), triton.knobs.runtime
        self.run, self.constants = compiled.run, constants
        self.binary = (compiled.function, compiled.packed_metadata, None, None, None)  # No metadata, and no hooks.

    def is_ready(self) -> bool:
        """False on another device, and while a profiler has hooks on Triton's launches."""
        enter, leave = self.knobs.launch_enter_hook, self.knobs.launch_exit_hook
        is_hooked = getattr(enter, "calls", enter) or getattr(leave, "calls", leave)
        return not is_hooked and self.current_device() == self.device

    def launch(self, grid: tuple[int, ...], arguments: tuple[Any, ...]) -> None:
        x, y, z, *_ = *grid, 1, 1
        self.run(x, y, z, self.current_stream(self.device), *self.binary, *arguments, *self.constants)


class Variants(dict[Hashable, Variant]):
    """A kernel's binaries, by everything on which Triton specialises it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.constants = [name for name in names if name.isupper()]
        self.pointers = [place for place, name in enumerate(names) if name.endswith("_ptr")]
        self.numbers = [place for place, name in enumerate(names) if not name.endswith("_ptr") and not name.isupper()]

    def key(self, device: int, arguments: tuple[Any, ...], options: dict[str, Any]) -> Hashable | None:
        """None for the rare launch with an unaligned pointer or a number beyond int32, which Triton must see."""
        tensors, numbers = [arguments[place] for place in self.pointers], [arguments[place] for place in self.numbers]
        addresses = 0
        for tensor in tensors:
            addresses |= tensor.data_ptr()
        if addresses % 16 or (numbers and not -(2**31) <= min(numbers) <= max(numbers) < 2**31):
            return None
        return device, *map(_dtype, tensors), *map(type, numbers), *options, *options.values()

    def keep(self, key: Hashable | None, compiled: object, options: dict[str, Any]) -> None:
        """Note what Triton has just launched on the current device."""
        if key is None or not isinstance(compiled, CompiledKernel) or compiled.function is None:
            return
        # For AMD's cards, Triton also specialises on the size of each buffer.
        if compiled.metadata.target.backend == "cuda" and _version() in CHECKED_VERSIONS:
            self[key] = Variant(compiled, [options[name] for name in self.constants])
