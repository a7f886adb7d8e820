"""Tensors as the plain buffers that the C++ takes."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hypervox import coords

from .. import _native
from .._registry import is_eager

_SMALLEST_POOLED = 2**17
_NUMPY_TYPES = {getattr(torch, name): np.dtype(name) for name in ("float32", "float64", "int32", "int64")}


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An uninitialised tensor. Large ones come from the pool, which spares them a page fault every 4 KiB."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_POOLED or dtype not in _NUMPY_TYPES:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.from_numpy(coords.allocate(size).view(_NUMPY_TYPES[dtype]).reshape(shape))


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """The C++ has float32 and float64; half types are widened, so they accumulate in float32."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def view(tensor: Tensor) -> Any:
    """The tensor as a NumPy array. `Tensor.numpy` would forbid resizing its storage for ever, as FSDP must."""
    if not tensor.is_cpu or tensor.dtype not in _NUMPY_TYPES:
        raise TypeError(f"the C++ back end cannot read a tensor of {tensor.dtype} on {tensor.device}")
    storage, layout = tensor.untyped_storage(), (tensor.storage_offset(), tensor.shape, tensor.stride())
    return _native.borrow(storage, storage.data_ptr(), storage.nbytes(), _NUMPY_TYPES[tensor.dtype], *layout)


def array(tensor: Tensor | None, dtype: torch.dtype | None = None) -> Any:
    """A C-ordered NumPy view of the tensor in `dtype`, or of a copy where there is no such view."""
    if tensor is None:
        return None
    if tensor.is_cpu and (tensor.is_neg() or not tensor.is_contiguous() or dtype not in (None, tensor.dtype)):
        tensor = empty(tensor.shape, dtype or tensor.dtype).copy_(tensor.detach())
    return view(tensor)


def as_tensor(values: object) -> Tensor:
    tensor = torch.from_numpy(values)
    # NumPy gives an empty array strides of 0, which tracing does not expect.
    return tensor if tensor.numel() else tensor.new_empty(tensor.shape)


def are_matrices(first: Tensor, *others: Tensor) -> bool:
    """Whether these are float32 or float64 matrices that the C++ may read, of one type and height."""
    return (
        first.dtype in (torch.float32, torch.float64)
        and is_eager(first, *others)
        and all(
            t.is_cpu and t.dtype == first.dtype and t.dim() == 2 and t.shape[0] == first.shape[0]
            for t in (first, *others)
        )
    )
