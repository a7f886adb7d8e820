"""The state that 2.1's tensors share."""

from enum import Enum
from typing import Any

__all__ = [
    "TensorCache",
    "TensorCacheMode",
    "clear_global_tensor_cache",
    "get_global_tensor_cache",
    "get_tensor_cache_mode",
    "set_global_tensor_cache",
    "set_tensor_cache_mode",
]


class TensorCache:
    """A tensor's `_caches`, on which programs may hang fields of their own.

    Attributes:
        cmaps: The coordinates and the spatial range at each stride.
        kmaps: The layers' own records. Hand it over or clear it, but do not read it.
        hashmaps: Always empty.
    """

    def __init__(self) -> None:
        self.cmaps: dict[Any, Any] = {}
        self.kmaps: dict[Any, Any] = {}
        self.hashmaps: dict[Any, Any] = {}


class TensorCacheMode(Enum):
    """Whether each new tensor gets a cache of its own, or the global one."""

    SEPARATE_TENSOR_CACHE = 0
    GLOBAL_TENSOR_CACHE = 1


_mode = TensorCacheMode.SEPARATE_TENSOR_CACHE
_global_cache: TensorCache | None = None


def get_tensor_cache_mode() -> TensorCacheMode:
    """The mode of this process."""
    return _mode


def set_tensor_cache_mode(mode: TensorCacheMode) -> None:
    """Set the mode of this process."""
    global _mode
    _mode = TensorCacheMode(mode)


def get_global_tensor_cache() -> TensorCache | None:
    """The global cache, if there is one."""
    return _global_cache


def set_global_tensor_cache(tensor_cache: TensorCache | None) -> None:
    """Replace the global cache."""
    global _global_cache
    _global_cache = tensor_cache


def clear_global_tensor_cache() -> None:
    """Forget the global cache."""
    set_global_tensor_cache(None)


def cache_for_new_tensor() -> TensorCache:
    if _mode is TensorCacheMode.SEPARATE_TENSOR_CACHE:
        return TensorCache()
    cache = _global_cache or TensorCache()
    set_global_tensor_cache(cache)
    return cache
