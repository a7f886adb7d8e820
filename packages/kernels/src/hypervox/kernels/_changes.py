"""Noticing that tensors have changed, so that what was computed from them can be kept until they do.

Torch's version counter misses a write through `.data`, a fused optimizer's step and a batch norm's update of its
statistics. Its copy-on-write flag misses none of them, since torch clears that flag whenever it hands out a storage's
address for writing. A lazy clone sets the flag. Ours is dropped at once, so no memory is ever copied or moved.
"""

import threading
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from . import internals
from ._registry import PLAIN_TYPES, is_eager

_setting_flag = threading.Lock()


def _new_generation(tensor: Tensor) -> object | None:
    """Set the flag, and mark the storage with a new object. None if writes to it cannot be noticed."""
    if not is_eager(tensor):
        return None
    storage: Any = tensor.untyped_storage()
    if not storage.resizable():  # NumPy, a mapped file or another process shares it, and can write unseen.
        return None
    with _setting_flag:
        try:
            internals.lazy_clone(tensor)
        except RuntimeError:  # Its allocator, such as that of pinned memory, has no copy on write.
            return None
        # All watchers of a storage share its one flag, so the generation is kept on the storage too.
        storage.hypervox_generation = object()
        return storage.hypervox_generation


def stamp_of(tensors: Sequence[Tensor | None]) -> list[object] | None:
    """A value that stays equal for as long as the tensors do, found without reading them or waiting for a device.

    It is None if that cannot be known: under a tracer or a transform, and for memory that torch shares with NumPy, a
    file or another process. Some reads change it too, so take it after computing from the tensors.

    >>> import torch
    >>> weight = torch.ones(3)
    >>> before = stamp_of([weight])
    >>> stamp_of([weight]) == before, stamp_of([weight.data.mul_(2)]) == before
    (True, False)
    """
    if not is_eager():
        return None
    stamp: list[object] = []
    for tensor in tensors:
        if tensor is None:
            stamp.append(None)
            continue
        is_unwritten = type(tensor) in PLAIN_TYPES and internals.is_copy_on_write(tensor)
        generation = getattr(tensor.untyped_storage(), "hypervox_generation", None) if is_unwritten else None
        if generation is None and (generation := _new_generation(tensor)) is None:
            return None
        stamp.append((generation, tensor.shape, tensor.stride(), tensor.storage_offset()))
    return stamp
