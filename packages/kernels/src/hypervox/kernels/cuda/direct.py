"""Launching a compiled kernel again without Triton's search for it, which costs more than the launch.

This is the one file that leans on Triton's internals. The first launch of each variant goes through Triton, and so
does every launch on a version or a device for which this has not been checked.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import triton
from triton.compiler import CompiledKernel

from .._support import triton_version

CHECKED_VERSIONS = ((3, 6), (3, 7), (3, 8), (3, 9))

_dtype = operator.attrgetter("dtype")


def _picker(places: list[int]) -> Callable[[Sequence[object]], tuple[Any, ...]]:
    return operator.itemgetter(*places * (2 if len(places) == 1 else 1))  # A single place would give no tuple.


class Variant:
    """One binary, loaded on one device."""

    def __init__(self, compiled: CompiledKernel, constants: Sequence[object]) -> None:
        driver = triton.runtime.driver.active
        self.current_device = driver.get_current_device
        self.current_stream = driver.get_current_stream
        self.device = self.current_device()
        self.knobs = triton.knobs.runtime
        self.run = compiled.run
        self.constants = constants
        self.binary = (compiled.function, compiled.packed_metadata, None, None, None)  # No metadata, and no hooks.

    def launch(self, grid: tuple[int, ...], arguments: tuple[object, ...]) -> bool:
        """Says whether it could. It cannot from another device, or while a profiler has hooks on Triton's launches."""
        enter, leave = self.knobs.launch_enter_hook, self.knobs.launch_exit_hook
        if getattr(enter, "calls", enter) or getattr(leave, "calls", leave) or self.current_device() != self.device:
            return False
        height = grid[1] if len(grid) > 1 else 1
        self.run(grid[0], height, 1, self.current_stream(self.device), *self.binary, *arguments, *self.constants)
        return True


class Variants(dict[Hashable, Variant]):
    """A kernel's binaries, by everything on which Triton specialises it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.constants = [name for name in names if name.isupper()]
        self.numbers = [name for name in names if not name.isupper() and not name.endswith("_ptr")]
        self._tensors = _picker([place for place, name in enumerate(names) if name.endswith("_ptr")])
        self._numbers = _picker([names.index(name) for name in self.numbers])

    def key(self, device: int, arguments: tuple[object, ...], options: dict[str, int]) -> Hashable | None:
        """None for the rare launch with a number beyond int32, which Triton must see."""
        if max(self._numbers(arguments)) >= 2**31:
            return None
        return device, *map(_dtype, self._tensors(arguments)), *options.values()

    def keep(self, key: Hashable | None, compiled: object, options: dict[str, int]) -> None:
        """Note what Triton has just launched on the current device."""
        if key is None or not isinstance(compiled, CompiledKernel) or compiled.function is None:
            return
        # For AMD's cards, Triton also specialises on the size of each buffer.
        if compiled.metadata.target.backend == "cuda" and triton_version() in CHECKED_VERSIONS:
            self[key] = Variant(compiled, [options[name] for name in self.constants])
