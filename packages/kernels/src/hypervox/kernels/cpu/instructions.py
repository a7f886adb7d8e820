"""The vector instructions that the C++ kernels use."""

import contextlib
from collections.abc import Iterator

from .. import _native


def instruction_sets() -> list[str]:
    """Those of `avx512`, `avx2`, `neon` and `portable` that this processor runs, fastest first."""
    return _native.instruction_sets()


def instruction_set() -> str:
    """The instruction set in use."""
    return _native.instruction_set()


@contextlib.contextmanager
def use_instruction_set(name: str) -> Iterator[None]:
    """Make every thread use one of `instruction_sets`, to test or to time it."""
    previous = instruction_set()
    _native.select_instruction_set(name)
    try:
        yield
    finally:
        _native.select_instruction_set(previous)
