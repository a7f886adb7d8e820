"""Weights that are packed for the C++ tiles once, and not at each call."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .. import _native, internals


class _Packed(NamedTuple):
    stamp: tuple[object, ...]  # Changes with any edit or conversion that torch knows of.
    weights: object  # The packed form, which the C++ fills in.
    storage: torch.UntypedStorage  # Held, so that no other can take its address.


_kept = WeakIdKeyDictionary()


def keep_packed(weight: Tensor) -> Tensor:
    """Return a read-only snapshot of a weight for inference, which `convolution` on a CPU packs only once.

    `weight` itself is still packed at each call, so it follows every change. A fused optimizer, `.data` and NumPy all
    write without a trace, and proving a tensor unchanged takes longer than packing it. Never write to the snapshot:
    take another.
    """
    with torch.inference_mode(False):  # An inference tensor would count no edits.
        snapshot = weight.detach().clone()
    _kept[snapshot] = None
    return snapshot


def packed_form(weight: Tensor) -> object:
    """Where the C++ keeps the packed form of a snapshot. None for any other weight."""
    if weight not in _kept:
        return None
    stamp = (internals.edit_count(weight), weight.data_ptr(), weight.dtype, weight.shape, weight.stride())
    packed = _kept[weight]
    if packed is None or packed.stamp != stamp:
        packed = _kept[weight] = _Packed(stamp, _native.KeptWeights(), weight.untyped_storage())
    return packed.weights
