"""Weights that are packed for the C++ tiles once, and not at each call."""

import threading

import numpy as np
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .. import _native
from .._changes import stamp_of
from .buffers import array, storage_type

_kept = WeakIdKeyDictionary()  # For each weight: its stamp, and what `packed_form` gave then.
_lock = threading.Lock()  # Torch would move a weight whose address one thread takes while another stamps it.


def keep_packed(weight: Tensor) -> Tensor:
    """Let `convolution` on a CPU keep the packed form of this very tensor, for inference, and return the tensor.

    It is packed again after any write, also one by a fused optimizer or through `.data`. A tensor that shares its
    memory with NumPy, a file or another process could change unseen, so it is still packed at each call.
    """
    _kept.setdefault(weight, (None, None))
    return weight


def packed_form(weight: Tensor) -> tuple[np.ndarray, object]:
    """The weight's values, and the place where the C++ keeps them packed, or None if it should not."""
    if weight not in _kept:
        return _values(weight), None
    with _lock:
        stamp, form = _kept[weight]
        if stamp is None or stamp != stamp_of([weight]):
            form = _values(weight), _native.KeptWeights()
            _kept[weight] = stamp_of([weight]), form  # Only now, since taking the weight's address changes its stamp.
    return form


def _values(weight: Tensor) -> np.ndarray:
    return array(weight.to(storage_type(weight.dtype)), any_strides=True)
