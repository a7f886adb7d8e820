"""The memory pool and thread team, which `hypervox.kernels` shares."""

import numpy as np
from numpy.typing import NDArray

from . import _native


def allocate(size: int) -> NDArray[np.uint8]:
    """Return `size` uninitialised bytes, aligned to 64, from a pool that reuses large blocks and their huge pages."""
    if size < 0:
        raise ValueError(f"size must not be negative, not {size}")
    return _native.allocate(size)


def empty_cache() -> None:
    """Return the idle memory of the CPU's pool to the system. Arrays and tensors that are in use stay as they are."""
    _native.empty_cache()


def native_runtime() -> object:
    """Return the capsule ``hypervox.runtime.v1``, through which another extension uses this pool and thread team."""
    return _native.runtime
